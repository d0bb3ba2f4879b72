"""What a source knows about one image before any pixel is read, and what can go wrong with it."""

import marshal
from typing import TYPE_CHECKING, Any, NamedTuple

from tfrec_cli.core.diagnostics import Problem

if TYPE_CHECKING:  # NumPy is imported only where it is used
    from numpy.typing import NDArray

    Array = NDArray[Any]
else:
    Array = Any

Label = str | int


class Blob(NamedTuple):
    path: str
    size: int
    version: int | str  # modification time or object tag: it changes when the content does


class Field(NamedTuple):
    """One thing that samples have, such as an image. `kind` names its feature kind."""

    kind: str | None  # None for what only informs other fields, and is not stored
    name: str


IMAGE, LABEL, MASK = Field("image", "image"), Field("label", "label"), Field("mask", "mask")
BOXES, OBJECT_MASKS = Field("boxes", "boxes"), Field("object_masks", "object_masks")
STATED_SIZE = Field(None, "stated_size")  # the image's width and height by its annotation
SOURCE_ID = Field(None, "source_id")  # the image's id in its annotation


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
    outline: str | None = None  # a COCO segmentation, as JSON


class BoxFormat(NamedTuple):
    """How a source spells its boxes."""

    convention: str  # "xywh", "xyxy" or "yolo", for the hint if most boxes are wrong
    relative: bool = False  # whether corners are fractions of the image, and not pixels


class Sample(NamedTuple):
    name: str  # stored as the file name, and the seed of its random transforms
    image: Blob | None
    label: Label | None = None
    origin: str = ""  # the annotation that mentions it, such as `labels.csv:14`
    columns: tuple[tuple[str, Any], ...] = ()
    mask: Blob | None = None
    boxes: tuple[Box, ...] = ()
    frame: tuple[int, int] | None = None  # the width and height that the annotation states
    source_id: str | None = None

    @property
    def fields(self) -> dict[Field, Any]:
        named: dict[Field, Any] = {IMAGE: self.image, LABEL: self.label, MASK: self.mask}
        named |= {BOXES: self.boxes or None}
        named |= {OBJECT_MASKS: tuple(box.outline for box in self.boxes) or None}
        named |= {STATED_SIZE: self.frame, SOURCE_ID: self.source_id}
        columns = {Field("value", name): cell for name, cell in self.columns}
        return {field: value for field, value in named.items() if value is not None} | columns

    @property
    def path(self) -> str:
        return self.image.path if self.image else ""

    def problem(self, action: str, code: str, message: str) -> Problem:
        return Problem(action, code, self.path, message, self.origin)

    @property
    def place(self) -> str:
        return ": ".join(filter(None, (self.origin, self.path)))

    def pack(self) -> bytes:
        """A third of the object's size. Format 2 gives equal bytes for equal values."""
        name, image, label, origin, columns, mask, boxes, frame, source_id = self
        files = image and tuple(image), mask and tuple(mask)
        plain_boxes = [tuple(box) for box in boxes]
        return marshal.dumps(
            (name, *files, label, origin, columns, plain_boxes, frame, source_id), 2
        )

    @classmethod
    def unpack(cls, packed: bytes) -> "Sample":
        """Undo `pack`. Packed samples pass between tfrec's own processes and are never stored."""
        name, image, mask, label, origin, columns, boxes, frame, source_id = marshal.loads(packed)
        image, mask = image and Blob(*image), mask and Blob(*mask)
        boxes = tuple(map(Box._make, boxes))
        return cls(name, image, label, origin, columns, mask, boxes, frame, source_id)
