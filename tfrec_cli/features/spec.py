"""The typed description of a dataset's features, as `resolve` has settled it."""

import dataclasses
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import Label
from tfrec_cli.core.text import as_text
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.tensorlayout import Level, TensorLayout

if TYPE_CHECKING:
    from tfrec_cli.features.image.storage import ImageStorage
    from tfrec_cli.records.example import Example

COLUMN, CONSTANT = "column", "constant"  # the roles of features that mean nothing to tfrec
MAPS = ("mask", "depth")  # the kinds of picture that are neither blended nor recoloured
PICTURES = ("image", *MAPS)
PAIR_ROLES = ("format", "dtype", "height", "width", "channels")  # these describe a further image
_DERIVED_ROLES = (
    *("format", "height", "width", "channels", "shape", "dtype", "colorspace", "sha256"),
    *("mask_format", "mask_dtype"),
)


class Hint(Flag):
    """What a key's name suggests. Code that changes a value by one checks the value first."""

    HEIGHT = auto()  # of an image, as are the next four
    WIDTH = auto()
    SHAPE = auto()
    DIGEST = auto()
    BYTE_COUNT = auto()
    OBJECT_COUNT = auto()
    GROUP_SIZES = auto()  # it may say how many values of another list each object has
    CLASSES = auto()  # it may repeat the record's classes
    DETECTOR_CLASSES = auto()  # as the Object Detection API reads them: needed, and from 1 on
    IMAGE_ID = auto()
    SUBJECT = auto()  # it may say which part of an image, or which question, a label is for
    MASK = auto()
    TRAINED_MASK = auto()  # DeepLab reads it as a mask, whatever it holds
    MAY_BE_NAN = auto()


class Doubt(NamedTuple):
    """Why a feature's kind is unknown."""

    matters_at: str  # "recolour", "resize", "move", "non-stretch", or "crop" if objects are lost
    cause: str
    kinds: tuple[str, ...]  # that it could have


class Coordinates(NamedTuple):
    """How a feature of the kind x, y or xy is read."""

    in_pixels: bool
    other_axis: str | None  # the key with the y of each x, or the reverse
    mirror_key: str  # whose values it gets in a mirror
    mirror_order: tuple[int, ...] | None  # the point that each becomes; empty if all stay


@dataclass(frozen=True)
class FeatureSpec:
    """One feature of a dataset's records."""

    key: str
    type: ValueType | None = None
    role: str | None = None
    is_list: bool = False  # even where a record has one value
    per_object: bool = False  # it has a value for each object in the image
    optional: bool = False
    image: str | None = None  # the key of the image that it belongs to, unless that is the first

    # Of an image or a mask, with None for a side that varies.
    encoding: str | None = None
    dtype: str | None = None
    shape: tuple[int | None, ...] | None = None
    # The keys that only its kind reads, or only a later tfrec.
    details: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    # The rest is not among a manifest's features.
    kind: str | None = None  # one of `values.KINDS`, where the role does not say it
    basis: str | None = None  # of the role or kind: "option", "name", "content" or a file
    doubt: Doubt | None = None
    hints: Hint = dataclasses.field(default=Hint(0))
    in_sequence: bool = False  # it is a feature list
    contradicts_image: bool = False  # it is named like a property of the image
    tensor_dtype: str | None = None  # if its values are from `tf.io.serialize_tensor`
    storage: "ImageStorage | None" = None
    coordinates: Coordinates | None = None
    layout: TensorLayout | None = None  # of the tensor that it is, or is a part of, if declared

    @property
    def name(self) -> str:
        """A declared tensor can take several keys, and has one name."""
        return self.layout.name if self.layout and self.layout.dtype else self.key

    @property
    def is_tensor(self) -> bool:
        """Whether it is declared with a shape or a dtype that its stored values lack."""
        own = self.layout
        is_plain = own and own.is_scalar and own.dtype in ("int64", "float32", "string")
        return bool(own and own.dtype and not is_plain)

    @property
    def per_step(self) -> bool:
        return self.in_sequence or bool(self.layout and self.layout.dtype and self.layout.per_step)

    @property
    def has_meaning(self) -> bool:
        """Whether tfrec knows what the feature is, and not only its type."""
        return self.role not in (None, COLUMN, CONSTANT)

    @property
    def follows_from_image(self) -> bool:
        """Whether an image file or an array says the same without it."""
        return self.role in _DERIVED_ROLES and not self.contradicts_image

    def has_fixed_length(self, shortest: int, longest: int) -> bool:
        """Whether a reader may rely on the one length that has been seen."""
        return shortest == longest > 0 and not self.per_object


class RecordSpec:
    """What a dataset's records hold: a FeatureSpec for each key, and the names of the classes.

    Several keys can have one role. The first of them belongs to the first image.
    """

    def __init__(
        self,
        specs: Iterable[FeatureSpec] = (),
        class_names: Mapping[int, str] | None = None,
        guesses: Sequence[str] = (),
        undecided: Sequence[str] = (),
    ) -> None:
        self.specs = {spec.key: spec for spec in specs}
        self.class_names = class_names or {}
        self.guesses = guesses  # what was guessed, and how to override it
        self.undecided = undecided  # what could be images, and how to say so
        self._first_keys: dict[str | None, str] = {}
        self._by_role: dict[str | None, list[FeatureSpec]] = {}
        with_roles = [spec for spec in self.specs.values() if spec.role]
        for spec in sorted(with_roles, key=lambda spec: spec.image is not None):
            if spec.in_sequence and spec.role not in ("image", "mask", "file"):
                continue
            self._by_role.setdefault(spec.role, []).append(spec)
            if spec.image is None:
                self._first_keys.setdefault(spec.role, spec.key)
        self.images = [spec.storage for spec in self.with_role("image") if spec.storage]
        self.masks = [spec.storage for spec in self.with_role("mask") if spec.storage]
        self.pairs = [image for image in self.images[1:] if self.specs[image.key].image]

    def __repr__(self) -> str:
        return f"RecordSpec({list(self.specs.values())!r}, {self.class_names!r})"

    def __getitem__(self, key: str) -> FeatureSpec:
        return self.specs.get(key) or FeatureSpec(key)

    def for_record(self, example: "Example") -> "RecordSpec":
        """This spec, extended by whatever a record shows that the sampled ones did not."""
        return self

    def has_seen(self, keys: Iterable[str]) -> bool:
        """Whether the sampled records had values under all these keys."""
        return True

    @cached_property
    def steps(self) -> "RecordSpec":
        """What one step of the feature lists holds beside its pictures."""
        lists = (one for one in self.specs.values() if one.in_sequence and not one.storage)
        return RecordSpec(replace(one, in_sequence=False) for one in lists)

    @cached_property
    def objects(self) -> tuple[Level, ...]:
        """The declared sequence in which the boxes or their labels lie, if there is one."""
        layouts = (self[key].layout for key in self.keys(("boxes", "object_label")))
        return next((one.levels for one in layouts if one and one.levels), ())

    def among_objects(self, feature: FeatureSpec) -> bool:
        return bool(self.objects and feature.layout and feature.layout.levels[:1] == self.objects)

    @cached_property
    def has_steps(self) -> bool:
        """Whether it declares episodes, or other tensors with a time axis."""
        return any(one.layout and one.per_step for one in self.specs.values())

    @cached_property
    def doubtful(self) -> list[FeatureSpec]:
        return [one for one in self.specs.values() if one.doubt]

    @cached_property
    def points(self) -> list[FeatureSpec]:
        """The features of the kinds x, y and xy, but for feature lists."""
        return [one for one in self.specs.values() if one.coordinates and not one.in_sequence]

    @cached_property
    def sized(self) -> list[FeatureSpec]:
        """The features without a role that are named like an image's size."""
        sides = Hint.HEIGHT | Hint.WIDTH | Hint.SHAPE
        return [one for one in self.specs.values() if one.hints & sides and not one.has_meaning]

    def notes_on_maps(self, bases: Container[str | None] = ("name", "content")) -> list[str]:
        """A note for each picture that is moved as a map by a guess on one of these bases."""
        return [
            f'"{one.key}" is taken for {"a depth map" if one.kind == "depth" else "a mask"} by its '
            f"{one.basis}, and is never blended; if it is a photo, give it the kind image"
            for one in self.specs.values()
            if one.storage
            and one.basis in bases
            and (one.kind in MAPS or (one.role, one.basis) == ("mask", "name"))
        ]

    def refuse_gaps(self, example: "Example") -> None:
        """For a job that stacks or numbers frames, which must stay in step with the others."""
        if len(pictures := (*self.images, *self.masks)) > 1 or example.sequences:
            for one in (one for one in pictures if one.has_gaps(example)):
                raise SampleError(f'"{one.key}" is empty for some frames, so the rest would shift')

    def refuse_weak_guesses(self, spelled: Callable[[str], str] = str) -> None:
        """For a job that stores raw pixels anew, or trains on them."""
        for image in self.images:
            if image.needed_options:
                raise TfrecError(
                    f"{spelled(image.guess)} That guess is too weak to act on: if tfrec inspect "
                    f"--html shows it rightly, give {spelled(image.needed_options)}"
                )

    @cached_property
    def class_masks(self) -> "list[ImageStorage]":
        """The masks, or else the first further image that holds ids in one channel."""
        alone = (one for one in self.images[1:] if one not in self.pairs and one.channels == 1)
        return self.masks or [one for one in alone if self[one.key].kind == "mask"][:1]

    def of_pair(self, image: str) -> dict[str, str]:
        """The key of each feature of a further image, by its role."""
        return {str(one.role): one.key for one in self.specs.values() if one.image == image}

    def with_role(self, role: str) -> list[FeatureSpec]:
        return self._by_role.get(role, [])

    def key(self, role: str) -> str | None:
        return self._first_keys.get(role)

    def keys(self, roles: Iterable[str]) -> list[str]:
        return [key for key in map(self.key, roles) if key is not None]

    def values(self, example: "Example", role: str) -> list[Any]:
        """A role's values in one record, with bytes as text."""
        found = example.values(self.key(role))
        return [as_text(value) if isinstance(value, bytes) else value for value in found]

    def numbers(self, example: "Example", role: str) -> list[Any]:
        """A role's values, or none where a record has text in their place."""
        return [value for value in example.values(self.key(role)) if not isinstance(value, bytes)]

    def filename(self, example: "Example") -> str | None:
        return next(map(str, self.values(example, "filename")), None)

    def class_name(self, label: Label) -> str:
        return self.class_names.get(label, str(label)) if isinstance(label, int) else str(label)

    def explanations(self, *, scaled: bool = True) -> list[str]:
        """What was guessed, what could not be, and with `scaled`, how values become shades."""
        scales = [image.scale_explanation for image in self.images if scaled]
        return list(filter(None, (*self.guesses, *scales, *self.undecided)))

    def updated(self, changed: Iterable[FeatureSpec]) -> "RecordSpec":
        """A spec with these features added or replaced."""
        changed = list(changed)
        return RecordSpec((*self.specs.values(), *changed), self.class_names) if changed else self


def merged_features(datasets: Sequence[Mapping[str, FeatureSpec]]) -> dict[str, FeatureSpec]:
    """What is true of several datasets together, whose keys have the same meanings."""
    merged = {}
    for key in dict.fromkeys(chain(*datasets)):
        specs = [features[key] for features in datasets if key in features]
        first, *others = specs
        is_rare = len(specs) < len(datasets) and not first.per_object
        spec = replace(first, optional=is_rare or any(one.optional for one in specs))
        if all(one.shape for one in specs):
            sides = zip(*(one.shape or () for one in specs), strict=False)
            spec = replace(spec, shape=tuple(s[0] if len(set(s)) == 1 else None for s in sides))
        if any(one.encoding != first.encoding for one in others):
            spec = replace(spec, encoding="mixed")
        if any(one.dtype != first.dtype for one in others):
            spec = replace(spec, dtype="uint8" if first.role == "image" else None)
        merged[key] = replace(spec, is_list=any(one.is_list for one in specs))
    return merged


class UnknownKind(TfrecError):
    """A transform has met a feature that it might make untrue."""

    for_loaders = ""  # the same in the words of the Python API

    @classmethod
    def of(cls, spec: FeatureSpec) -> "UnknownKind":
        assert spec.doubt
        key, (_, cause, kinds) = spec.key, spec.doubt
        start = f'"{key}" {cause}, and the change could make it untrue; say which it is with'
        error = cls(
            f"{start} --kind {key}={'|'.join(kinds)}, or leave it out with --without {spec.name}"
        )
        error.for_loaders = f"{start} kinds={{{key!r}: {' or '.join(map(repr, kinds))}}}"
        return error
