"""What a source knows about one image before any pixel is read, and what can go wrong with it."""

import marshal
from typing import TYPE_CHECKING, Any, NamedTuple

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
    def path(self) -> str:
        return self.image.path if self.image else ""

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
