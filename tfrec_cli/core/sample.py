"""What a source knows about a sample before any of its bytes are read."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.values import DEFAULT_SPLIT

if TYPE_CHECKING:  # NumPy is imported only where it is used
    from numpy.typing import NDArray

    Array = NDArray[Any]
else:
    Array = Any

Label = str | int


BARE = -1


class Member(NamedTuple):
    """Where a file lies inside another, such as an archive."""

    container: str
    offset: int
    size: int  # as it is stored
    method: int = BARE  # or a zip's method of compression, and then `offset` is of its header
    crc: int = 0


class Blob(NamedTuple):
    """Where some bytes are: a whole file, `size` bytes of it from `offset`, or a member of one."""

    path: str
    size: int
    version: int | str  # modification time or object tag: it changes when the content does
    offset: int | None = None
    member: Member | None = None  # with it, `path` is only the name that the user sees

    @property
    def stored_in(self) -> str:
        return self.member.container if self.member else self.path


class Deferred(NamedTuple):
    """A part of some files, such as one stream of an episode, that a worker reads in its turn."""

    reader: str  # as `module:function`; it is called with the files and the arguments
    files: tuple[Blob, ...]
    arguments: tuple[Any, ...] = ()  # of Python's built-in types


class Field(NamedTuple):
    """One thing that samples have, such as an image. `kind` names its feature kind."""

    kind: str | None  # None for what only informs other fields, and is not stored
    name: str


IMAGE, LABEL, MASK = Field("image", "image"), Field("label", "label"), Field("mask", "mask")
BOXES, OBJECT_MASKS = Field("boxes", "boxes"), Field("object_masks", "object_masks")
KEYPOINTS, POLYGONS = Field("keypoints", "keypoints"), Field("polygons", "polygons")
CLIP = Field("clip", "clip")
FILE, FILENAME = Field("file", "file"), Field("filename", "filename")
TILE_FIELDS = Field("value", "tile/x"), Field("value", "tile/y")  # a tile's corner in its image
STATED_SIZE = Field(None, "stated_size")  # the image's width and height by its annotation
REGIONS = Field(None, "regions")  # for a class mask: its parts that are no object
SOURCE_ID = Field(None, "source_id")  # the image's id in its annotation
# A sample that is a record already is read in a worker. Its origin is the name of its shard.
RECORD = Field(None, "record")  # the Blob of the framed record
RECORD_NUMBER = Field(None, "record_number")  # in its shard
OBJECT_CLASSES = Field(None, "object_classes")  # those that its objects have
JOIN_KEY = Field(None, "join_key")  # the value by which `--join` finds its row
CHECKSUM = Field(None, "checksum")  # of its payload, which that row may state
JOINED_OBJECTS = Field(None, "joined_objects")  # pairs of an object's number and its new class

BEFORE_JOIN = "before_join "  # and a field's kind and name: the value that `--join` has replaced


class Box(NamedTuple):
    """One object. Its corners are in the units of whoever holds it."""

    xmin: float
    ymin: float
    xmax: float
    ymax: float
    label: Label
    crowd: int = 0
    area: float | None = None
    difficult: int = 0
    truncated: int = 0
    view: str = "Unspecified"


class BoxFormat(NamedTuple):
    """How a source spells its boxes."""

    convention: str  # "xywh", "xyxy" or "yolo", for the hint if most boxes are wrong
    relative: bool = False  # whether corners are fractions of the image, and not pixels
    are_units_given: bool = False  # so boxes far outside are faults, however many there are


class Sample(NamedTuple):
    """What becomes one record. A field's value is a Blob, a Deferred, or what its kind says."""

    name: str  # stored as the file name, and the seed of its random transforms
    fields: dict[Field, Any]
    origin: str = ""  # the annotation that mentions it, such as `labels.csv:14`
    split: str = DEFAULT_SPLIT
    source: int = 0  # the number of its SOURCE argument, as each has its own class ids and units

    @property
    def file(self) -> Blob | None:
        """Its image's Blob, or else its first."""
        if isinstance(image := self.fields.get(IMAGE), Blob):
            return image
        return next(self.files, None)

    @property
    def files(self) -> Iterator[Blob]:
        """All that it is read from."""
        for value in self.fields.values():
            if isinstance(value, Blob):
                yield value
            elif isinstance(value, Deferred):
                yield from value.files

    def with_fields(self, more: Mapping[Field, Any]) -> "Sample":
        return self._replace(fields={**self.fields, **more})

    def problem(self, action: str, code: str, message: str) -> Problem:
        if (number := self.fields.get(RECORD_NUMBER)) is not None:
            return Problem.of_record(action, code, self.origin, number, self.name, message)
        return Problem(action, code, file.path if (file := self.file) else "", message, self.origin)
