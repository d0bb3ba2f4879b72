"""What a dataset's records mean: where their pictures, labels, boxes and masks are."""

import dataclasses
from typing import Any

from tfrec_cli.core import values
from tfrec_cli.core.sample import Box, Label
from tfrec_cli.core.text import as_text
from tfrec_cli.images.arrayfiles import read_mask
from tfrec_cli.images.scene import Marks
from tfrec_cli.infer.roles import CORNERS as CORNERS
from tfrec_cli.records.example import Example
from tfrec_cli.schemas.fields import ImageField
from tfrec_cli.schemas.packedlabels import is_one_hot, unpack_label

_SURELY_PIXELS = 2  # a corner beyond this is no fraction that has slipped


@dataclasses.dataclass(frozen=True)
class View:
    images: list[ImageField] = dataclasses.field(default_factory=list)
    mask: ImageField | None = None
    roles: dict[str, str] = dataclasses.field(default_factory=dict)  # role: key
    class_names: dict[int, str] = dataclasses.field(default_factory=dict)
    undecided: list[str] = dataclasses.field(default_factory=list)  # what could be pictures
    label_dtype: str | None = None  # if labels are an array's raw bytes

    @property
    def has_boxes(self) -> bool:
        return "xmin" in self.roles or "boxes" in self.roles

    @property
    def picture_fields(self) -> list[ImageField]:
        return [*self.images, self.mask] if self.mask else self.images

    def explanations(self, *, scaled: bool = True) -> list[str]:
        """What was guessed, what could not be, and with `scaled`, how values become shades."""
        guesses = [field.explanation for field in self.picture_fields]
        if self.label_dtype:
            key = self.roles["label"]
            guesses.append(f'"{key}" is read as the raw bytes of {self.label_dtype} values.')
        scales = [field.scale_explanation for field in self.images if scaled]
        return list(filter(None, guesses + scales + self.undecided))

    def values(self, example: Example, role: str) -> list[Any]:
        found = example.values(self.roles.get(role))
        return [as_text(value) if isinstance(value, bytes) else value for value in found]

    def numbers(self, example: Example, role: str) -> list[Any]:
        """A role's values, or none where a record has text in their place."""
        return [value for value in self.values(example, role) if not isinstance(value, str)]

    def filename(self, example: Example) -> str | None:
        return next(map(str, self.values(example, "filename")), None)

    def label(self, example: Example) -> Label | None:
        found = example.values(self.roles.get("label"))
        if len(found) != 1:
            return found.index(1) if is_one_hot(found) else None
        label = found[0]
        if isinstance(label, bytes):
            return unpack_label(label, self.label_dtype) if self.label_dtype else as_text(label)
        return int(label) if float(label).is_integer() else None

    def label_name(self, example: Example) -> str | None:
        """The class's name, from the record or the class map; or its id where it has none."""
        stored, label = self.values(example, "label_name"), self.label(example)
        if stored and stored[0]:
            return str(stored[0])
        return None if label is None else self.name_of(label)

    def name_of(self, label: Label) -> str:
        return self.class_names.get(label, str(label)) if isinstance(label, int) else str(label)

    def corner_lists(self, example: Example) -> list[list[float]]:
        if "boxes" in self.roles:
            flat = self.numbers(example, "boxes")
            return [flat[start::4] for start in (1, 0, 3, 2)]
        return [self.numbers(example, corner) for corner in CORNERS]

    def boxes(self, example: Example) -> tuple[Box, ...]:
        """The boxes as they are stored, each labelled with its class's name."""
        stored = list(map(str, self.values(example, "object_name")))
        mapped = list(map(self.name_of, self.values(example, "object_label")))
        boxes = []
        for index, corners in enumerate(zip(*self.corner_lists(example), strict=False)):
            names = [*stored[index : index + 1], *mapped[index : index + 1]]
            xmin, ymin, xmax, ymax = corners
            boxes.append(Box(xmin, ymin, xmax, ymax, next(filter(None, names), "object")))
        return tuple(boxes)

    def relative_boxes(self, example: Example, size: tuple[int, int]) -> tuple[Box, ...]:
        """The boxes as fractions of this width and height, also where they are stored in pixels."""
        boxes, (width, height) = self.boxes(example), size
        if not any(max(box[:4]) > _SURELY_PIXELS for box in boxes):
            return boxes
        return tuple(
            Box(box.xmin / width, box.ymin / height, box.xmax / width, box.ymax / height, box.label)
            for box in boxes
        )

    def marks(self, example: Example, size: tuple[int, int] | None = None) -> Marks:
        """With the image's width and height, the boxes are sure to be fractions."""
        items = self.mask.items(example) if self.mask else ()
        mask = self.mask.mask(example, items[0]) if self.mask and items else None
        boxes = self.relative_boxes(example, size) if size else self.boxes(example)
        stored = self.instance_masks.items(example)
        instances = tuple(read_mask(data, None, values.MAX_PIXELS) for data in stored)
        return Marks(boxes, mask, instances)

    @property
    def instance_masks(self) -> ImageField:
        return ImageField(self.roles.get("object_mask", "image/object/mask"), "encoded")
