"""The typed description of a dataset's features, from its manifest or from inference."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

from tfrec_cli.core.sample import Label
from tfrec_cli.core.text import as_text
from tfrec_cli.core.values import ValueType

if TYPE_CHECKING:
    from tfrec_cli.features.image.storage import ImageStorage
    from tfrec_cli.records.example import Example

COLUMN, CONSTANT = "column", "constant"  # the roles of features that mean nothing to tfrec
# The Object Detection API and TFDS keep their lists of objects under these.
_OBJECT_PREFIXES = ("image/object/", "objects/")
_PAIRED = "paired_"  # in a manifest, so that no reader takes such a role for the first image's
_DERIVED_ROLES = (
    *("format", "height", "width", "channels", "shape", "dtype", "colorspace", "sha256"),
    *("mask_format", "mask_dtype"),
)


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
    # Learned from records, and not in a manifest.
    lengths: frozenset[int] = frozenset()
    has_nulls: bool = False
    is_false: bool = False  # it is named like a property of the image, and has other values
    tensor_dtype: str | None = None  # if its values are from `tf.io.serialize_tensor`
    storage: "ImageStorage | None" = None

    @classmethod
    def from_json(cls, key: str, stored: Mapping[str, Any]) -> "FeatureSpec":
        """Read a manifest's entry. With an empty one, only the key says anything."""
        rest = dict(stored)
        role, is_list = rest.pop("role", None), bool(rest.pop("list", False))
        role = role.removeprefix(_PAIRED) if role and rest.get("image") else role
        per_object = rest.pop("per_object", _is_usually_per_object(key, role, is_list))
        shape = rest.pop("shape", None)
        return cls(
            key,
            role=role,
            is_list=is_list,
            per_object=per_object,
            shape=tuple(shape) if shape else None,
            optional=bool(rest.pop("optional", False)),
            **{name: rest.pop(name, None) for name in ("type", "image", "encoding", "dtype")},
            details=rest,
        )

    def to_json(self) -> dict[str, Any]:
        role = _PAIRED + self.role if self.image and self.role else self.role
        stored: dict[str, Any] = {"type": self.type, "role": role}
        if self.is_list:
            stored["list"] = True
            if self.per_object != _is_usually_per_object(self.key, self.role, True):
                stored["per_object"] = self.per_object
        given = {"image": self.image, "encoding": self.encoding, "optional": self.optional}
        stored |= {name: value for name, value in given.items() if value}
        if self.shape or self.dtype:
            stored |= {"shape": self.shape and list(self.shape), "dtype": self.dtype}
        return stored | dict(self.details)

    @property
    def has_meaning(self) -> bool:
        """Whether tfrec knows what the feature is, and not only its type."""
        return self.role not in (None, COLUMN, CONSTANT)

    @property
    def follows_from_image(self) -> bool:
        """Whether an image file or an array says the same without it."""
        return self.role in _DERIVED_ROLES and not self.is_false

    @cached_property
    def is_ragged(self) -> bool:
        """Whether records can differ in their number of values."""
        return self.is_list or self.per_object or len(self.lengths) > 1

    @cached_property
    def is_scalar(self) -> bool:
        """Whether each record has one value."""
        return not (self.is_ragged or self.has_nulls) and self.lengths <= {1}

    def has_fixed_length(self, shortest: int, longest: int) -> bool:
        """Whether a reader may rely on the one length that has been seen."""
        return shortest == longest > 0 and not self.per_object


def _is_usually_per_object(key: str, role: str | None, is_list: bool) -> bool:
    return (is_list and role != COLUMN) or key.startswith(_OBJECT_PREFIXES)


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
        sampled_keys: frozenset[str] | None = None,
    ) -> None:
        self.specs = {spec.key: spec for spec in specs}
        self.class_names = class_names or {}
        self.guesses = guesses  # what inference guessed, and how to override it
        self.undecided = undecided  # what could be images, and how to say so
        self.sampled_keys = sampled_keys  # with a value in the records that roles were guessed from
        self._first_keys: dict[str | None, str] = {}
        self._by_role: dict[str | None, list[FeatureSpec]] = {}
        for spec in sorted(self.specs.values(), key=lambda spec: spec.image is not None):
            self._by_role.setdefault(spec.role, []).append(spec)
            if spec.image is None:
                self._first_keys.setdefault(spec.role, spec.key)
        self.images = [spec.storage for spec in self.with_role("image") if spec.storage]
        self.masks = [spec.storage for spec in self.with_role("mask") if spec.storage]
        self.pairs = [image for image in self.images[1:] if self.specs[image.key].image]

    def of_pair(self, image: str) -> dict[str, str]:
        """The key of each feature of a further image, by its role."""
        return {str(one.role): one.key for one in self.specs.values() if one.image == image}

    def __getitem__(self, key: str) -> FeatureSpec:
        return self.specs.get(key) or _undescribed(key)

    def with_role(self, role: str) -> list[FeatureSpec]:
        return self._by_role.get(role, [])

    def key(self, role: str) -> str | None:
        return self._first_keys.get(role)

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

    def updated(self, changed: Mapping[str, FeatureSpec]) -> "RecordSpec":
        """A spec with these features added or replaced, and the same class names."""
        return RecordSpec({**self.specs, **changed}.values(), self.class_names)

    def with_lengths(self, examples: Iterable["Example"]) -> "RecordSpec":
        """The same, with the types and numbers of values that some records have."""
        specs = dict(self.specs)
        for example in examples:
            for key, (value_type, found) in example.all_features():
                spec = specs.get(key) or _undescribed(key)
                if value_type is None:
                    specs[key] = replace(spec, has_nulls=True)
                elif len(found) not in spec.lengths:
                    lengths = spec.lengths | {len(found)}
                    known = None if spec.lengths == {0} else spec.type  # an empty list has any
                    specs[key] = replace(spec, type=known or value_type, lengths=lengths)
        return RecordSpec(specs.values(), self.class_names, self.guesses, self.undecided)


@functools.lru_cache(maxsize=1024)
def _undescribed(key: str) -> FeatureSpec:
    return FeatureSpec.from_json(key, {})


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
