"""What a dataset's records mean: where their pictures, labels, boxes and masks are."""

import dataclasses
from typing import Any

from tfrec_cli import values
from tfrec_cli.images.arrayfiles import read_mask
from tfrec_cli.images.scene import Marks
from tfrec_cli.records.example import Example
from tfrec_cli.sample import Box, Label
from tfrec_cli.schemas.fields import ImageField
from tfrec_cli.text import as_text

CORNERS = ("xmin", "ymin", "xmax", "ymax")


@dataclasses.dataclass(frozen=True)
class View:
    images: list[ImageField] = dataclasses.field(default_factory=list)
    mask: ImageField | None = None
    roles: dict[str, str] = dataclasses.field(default_factory=dict)  # role: key
    class_names: dict[int, str] = dataclasses.field(default_factory=dict)
    undecided: list[str] = dataclasses.field(
        default_factory=list
    )  # what could be pictures, and how to say so

    @property
    def has_boxes(self) -> bool:
        return "xmin" in self.roles or "boxes" in self.roles

    @property
    def picture_fields(self) -> list[ImageField]:
        return [*self.images, *filter(None, [self.mask])]

    def explanations(self, *, scaled: bool = True) -> list[str]:
        """What was guessed, what could not be, and with `scaled`, how values become shades."""
        guesses = [field.explanation for field in self.picture_fields]
        scales = [field.scale_explanation for field in self.images if scaled]
        return list(filter(None, guesses + scales + self.undecided))

    def values(self, example: Example, role: str) -> list[Any]:
        found = example.values(self.roles.get(role))
        return [as_text(value) if isinstance(value, bytes) else value for value in found]

    def filename(self, example: Example) -> str | None:
        return next(map(str, self.values(example, "filename")), None)

    def label(self, example: Example) -> Label | None:
        found = self.values(example, "label")
        if len(found) > 1 and not isinstance(found[0], str):  # one-hot
            return found.index(max(found))
        if found and isinstance(found[0], float):
            return int(found[0]) if found[0].is_integer() else None
        return found[0] if found else None

    def label_name(self, example: Example) -> str | None:
        """The class's name, from the record or the class map; or its id where it has none."""
        stored, label = self.values(example, "label_name"), self.label(example)
        return (
            str(stored[0])
            if stored and stored[0]
            else None
            if label is None
            else self.name_of(label)
        )

    def name_of(self, label: Label) -> str:
        return self.class_names.get(label, str(label)) if isinstance(label, int) else label

    def corner_lists(self, example: Example) -> list[list[float]]:
        if "boxes" in self.roles:
            flat = self.values(example, "boxes")
            return [flat[start::4] for start in (1, 0, 3, 2)]
        return [self.values(example, corner) for corner in CORNERS]

    def boxes(self, example: Example) -> tuple[Box, ...]:
        """The boxes as they are stored, each labelled with its class's name."""
        names, ids = self.values(example, "object_name"), self.values(example, "object_label")
        names = names or list(map(self.name_of, ids))
        corners = zip(*self.corner_lists(example), strict=False)
        return tuple(
            Box(xmin, ymin, xmax, ymax, names[i] if i < len(names) else "object")
            for i, (xmin, ymin, xmax, ymax) in enumerate(corners)
        )

    def marks(self, example: Example) -> Marks:
        items = self.mask.items(example) if self.mask else ()
        mask = self.mask.mask(example, items[0]) if self.mask and items else None
        stored = [
            data
            for data in example.values(self.roles.get("object_mask"))
            if isinstance(data, bytes) and data
        ]
        instances = tuple(read_mask(data, None, values.MAX_PIXELS) for data in stored)
        return Marks(self.boxes(example), mask, instances)
