"""The base class of the feature kinds, and what each command hands to their methods."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from tfrec_cli.core.diagnostics import Fault, Problem, Report
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import STATED_SIZE, Array, Field, Label, Sample
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.boxscale import orientation_by_size
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.images.geometry import Geometry, Remnant, Size, Window, inverse_of, turned_size
from tfrec_cli.images.recipe import Recipe
from tfrec_cli.records.example import Example, Feature

if TYPE_CHECKING:
    from tfrec_cli.features.image.storage import ImageStorage
    from tfrec_cli.images.draw import Canvas
    from tfrec_cli.images.jpegcheck import JpegFault
    from tfrec_cli.images.quality import Grays

Encoded = Mapping[str, Sequence[Any]]  # for each role, its integers, floats or bytes
# Each label's id and name, or None to leave it out.
Classes = Mapping[Label, tuple[int, str] | None]
ALL_SOURCES = -1


class Carried(NamedTuple):
    """What the columns and further images of one source mean."""

    spec: RecordSpec
    keys: Mapping[str, str] = {}  # in the spec, of each field that has another there than its name


def classes_of_source(by_source: Mapping[int, Classes], source: int) -> Classes:
    return by_source[ALL_SOURCES if ALL_SOURCES in by_source else source]


class ConvertSettings(NamedTuple):
    """What holds for all samples of a split."""

    recipe: Recipe
    classes: Mapping[int, Classes]  # for ALL_SOURCES, or where their ids disagree, by source
    has_class_names: bool = False
    has_filenames: bool = False
    always_names: bool = False  # an image without a name gets its number for one
    stores_hash: bool = False
    last_given_id: int = 0  # samples without an image id are numbered from the next
    ids_per_copy: int = 0
    ids_per_tile: int = 0
    has_pairs: bool = False  # some samples have further images
    channels_first: bool | None = None  # of an image that is a .npy file
    carried: Mapping[int, Carried] = {}  # by source, if pixels change


@dataclass(slots=True)
class Conversion:
    """One sample on its way into a record. Its image sets what the other fields read here."""

    settings: ConvertSettings
    sample: Sample
    number: int  # in its source's split
    copy: int
    seed: str  # of its random transforms
    tally: Counter[str]  # counts over all samples, for `review` and `complete`
    size: Size = (0, 0)  # of the image as it is in its file
    orientation: int = 1  # its EXIF tag
    geometry: Geometry = dataclasses.field(default_factory=Geometry)
    shape: tuple[int, int, int, str] | None = None  # as stored: height, width, channels, format
    changes: list[Problem] = dataclasses.field(default_factory=list)
    not_stored: dict[str, int] = dataclasses.field(default_factory=dict)
    annotated_as: int | None = None  # the orientation of its annotations, once that is known
    tile: int | None = None  # its number, if the record is one tile of the image
    in_fractions: bool = False  # the unit of its objects, once the boxes are loaded
    drawn_size: Size | None = None  # likewise, if they were drawn on a resized copy of the image
    # Of pairs and cameras, by name.
    other_shapes: dict[str, tuple[Any, ...]] = dataclasses.field(default_factory=dict)
    loaded: dict[Field, Any] = dataclasses.field(default_factory=dict)  # its fields so far

    @property
    def classes(self) -> Classes:
        return classes_of_source(self.settings.classes, self.sample.source)

    def spec_of(self, name: str) -> FeatureSpec:
        """What a column or a further image means."""
        carried = self.settings.carried.get(self.sample.source)
        return carried.spec[carried.keys.get(name, name)] if carried else FeatureSpec(name)

    def omit(self, what: str, count: int = 1) -> None:
        """Count a part of the sample that its record lacks. `what` ends in a plural noun."""
        if count > 0:
            self.not_stored[what] = self.not_stored.get(what, 0) + count

    def tell(self, action: str, code: str, message: str) -> None:
        """Add a row to problems.jsonl, unless the sample turns out to be bad."""
        self.changes.append(self.sample.problem(action, code, message))

    def mend(self, action: str, code: str, message: str, remedy: str) -> None:
        """Tell of a fault in an object, unless `--bad-boxes fail` makes the sample bad for it."""
        if self.settings.recipe.fail_on_bad_boxes:
            raise SampleError(f"{message}; --bad-boxes fix {remedy}", code)
        self.tell(action, code, message)

    def suspect(self, fault: "JpegFault | None") -> None:
        if fault and fault.code == "corrupt-jpeg":
            raise SampleError(f"a JPEG that {fault.message}", fault.code)
        if fault:
            self.tell("suspect", fault.code, f"a JPEG that {fault.message}")

    def annotated_orientation(self, stated_size: Size | None) -> int:
        """The orientation in which the image was annotated. The annotation's size may tell."""
        if shown := stated_size and orientation_by_size(stated_size, self.size, self.orientation):
            self.annotated_as = shown
        elif self.annotated_as is None:
            self.annotated_as = self._assumed_orientation()
        return self.annotated_as

    def annotated_view(self) -> tuple[Size, int]:
        """The image's size as its objects were annotated, and the turn back to how it is stored."""
        orientation = self.annotated_orientation(self.sample.fields.get(STATED_SIZE))
        return self.drawn_size or turned_size(self.size, orientation), inverse_of(orientation)

    def _assumed_orientation(self) -> int:
        applies = self.settings.recipe.apply_exif
        if self.orientation != 1:
            guess = (
                "upright; --exif ignore takes it as stored"
                if applies
                else "as stored, because of --exif ignore"
            )
            tag = f"EXIF orientation {self.orientation}"
            message = f"{tag}: the annotator is taken to have seen it {guess}"
            self.tell("assumed", "exif-frame", message)
        return self.orientation if applies else 1


@dataclass(slots=True)
class RecordCheck:
    """One record under `verify --deep`, and what is found in it."""

    example: Example
    spec: RecordSpec
    max_pixels: int
    lint: bool = False
    image_size: Size | None = None  # once the image is checked
    grays: "Sequence[Grays]" = ()  # of its images, with `lint`
    found: list[Fault] = dataclasses.field(default_factory=list)
    namings: list[tuple[int, str]] = dataclasses.field(default_factory=list)  # class ids and names
    mask_pixels: Counter[int] = dataclasses.field(default_factory=Counter)  # of each class

    def report(self, code: str, message: str, *, is_mild: bool = False) -> None:
        """The code is one of `diagnostics.CODES`."""
        self.found.append(Fault(code, message, is_mild))


class Change(NamedTuple):
    """What a transform has done to a record's first image."""

    old_size: Size
    size: Size
    geometry: Geometry


class Masks(NamedTuple):
    """The decoded masks of one key. `convert` encodes them again, and a loader gives arrays."""

    storage: "ImageStorage"
    arrays: Iterable[Array]
    are_objects: bool = False


Restated = Mapping[str, Feature | Masks]


class ExportedFile(NamedTuple):
    """A file that `extract` names after the record's image."""

    folder: str
    suffix: str
    data: bytes


class ExportedFrames(NamedTuple):
    """Such a file for each frame of a clip."""

    files: Sequence[ExportedFile]


@dataclass(frozen=True)
class FeatureKind:
    """How one kind of feature is converted, moved, checked, drawn and exported.

    A kind needs `roles` and `encode`. It overrides the other methods where it has work for them.
    It never changes: what it learns from a source gives a new one.
    """

    roles: ClassVar[Mapping[str, ValueType]] = {}  # the features that it stores, the main one first
    per_object: ClassVar[bool] = False  # if so, its value has a cell for each box
    # For a role that has any number of values for an object, the role that has those numbers.
    counted_by: ClassVar[Mapping[str, str]] = {}
    shown_as: ClassVar[Mapping[str, str]] = {}  # by role, the `--kind` that it moves like
    is_bulky: ClassVar[bool] = False  # if so, its values wait for their turn in a file
    has_masks: ClassVar[bool] = False  # if so, a loader decodes it even where nothing moves
    has_frames: ClassVar[bool] = False  # if so, it transforms and encodes pictures of its own
    blank: ClassVar[Any] = None  # if not None, the value of a sample that lacks the field
    default_details: ClassVar[Any] = None

    name: str = ""  # of its field
    details_of: Mapping[int, Any] = dataclasses.field(default_factory=dict)  # by source

    @property
    def details(self) -> Any:
        """The last that were declared."""
        return next(reversed(list(self.details_of.values())), self.default_details)

    def declared(self, details: Any, source: int) -> Self:
        """With what a source says about all values of a field, such as their unit."""
        others = {number: one for number, one in self.details_of.items() if number != source}
        return replace(self, details_of=others | {source: details})

    def observed(self, value: Any, source: int) -> Self:
        """With what one sample's value shows. For `per_object` kinds."""
        return self

    def continued(self, earlier: RecordSpec) -> Self:
        """With the details of the existing records, when a dataset is appended to."""
        return self

    def labels(self, value: Any) -> Iterable[Label]:
        """The classes that a sample's value names. They all go into one class map."""
        return ()

    def identity(self, value: Any, name_of: Callable[[Label], str]) -> Any:
        """Like `pack`, for the hash of a sample. Classes go by name, as ids can change."""
        return self.pack(value)

    def pack(self, value: Any) -> Any:
        """A sample's value in Python's built-in types, which the catalog stores compactly."""
        return value

    def unpack(self, packed: Any) -> Any:
        return packed

    def describe(self, settings: ConvertSettings, *, optional: bool) -> dict[str, FeatureSpec]:
        """The spec of each role that will be stored. The schema gives them their keys."""
        lists = self.per_object  # a sample without objects gets empty ones
        return {
            role: FeatureSpec(role, value_type, role, lists, lists, optional and not lists)
            for role, value_type in self.roles.items()
        }

    def load(self, value: Any, conversion: Conversion) -> Any:
        """Check a sample's value, and line it up with the image. A Blob arrives as its bytes."""
        return value

    def extents(self, cells: Sequence[Any]) -> Sequence[Window | None]:
        """Where each object lies, if that may be beyond its box and is quick to tell."""
        return ()

    def remnant(self, cell: Any, geometry: Geometry) -> Remnant | None:
        """What crops leave of an object, if its box does not tell that."""
        return None

    def shows_object(self, value: Any, geometry: Geometry) -> bool:
        """Whether the new image has an object by this value, although it may have no box."""
        return False

    def move(self, value: Any, geometry: Geometry) -> Any:
        """Follow the image through its transforms. A `per_object` kind gets one cell."""
        return value

    def encode(self, value: Any, conversion: Conversion) -> Encoded:
        raise NotImplementedError

    def review(self, report: Report, *, is_final: bool) -> None:
        """Raise if the samples so far show that the whole source is being misread."""

    def complete(self, spec: FeatureSpec, report: Report, settings: ConvertSettings) -> FeatureSpec:
        """Add to a spec what is known only when all samples are converted."""
        return spec

    def is_in(self, spec: RecordSpec) -> bool:
        """Whether some records have this kind. The methods below are called only if so."""
        return any(map(spec.key, self.roles))

    def decode(self, example: Example, spec: RecordSpec, size: Size | None) -> Any:
        """A record's value, for `move`. `size` is its image's, or None if nothing will move."""

    def restate(self, value: Any, example: Example, spec: RecordSpec, change: Change) -> Restated:
        """The features that hold a moved value, in place of the record's own."""
        return {}

    def declaration(self, examples: Sequence[Example], spec: RecordSpec) -> Any:
        """What `declared` gets when records are laid out anew. For a kind beside the boxes."""

    def as_given(self, example: Example, spec: RecordSpec, size: Size) -> Any:
        """Likewise, a record's value as `load` takes it. Places are fractions of the image."""
        return self.decode(example, spec, size)

    def check(self, record: RecordCheck) -> None:
        """Report what is wrong with a record."""

    def draw(self, example: Example, spec: RecordSpec, canvas: "Canvas") -> None:
        """Draw for `extract --draw` and `inspect --html`."""

    def export(self, example: Example, spec: RecordSpec) -> dict[str, Any]:
        """Cells for metadata.jsonl. An ExportedFile is written, and its cell is its path."""
        return {}

    def export_objects(
        self, example: Example, spec: RecordSpec, size: Size
    ) -> dict[str, Sequence[Any]]:
        """For each property under its name in COCO, a value for each object, in pixels."""
        return {}
