"""export.json: how the rows of an export stand for records, so that they convert back exactly."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.text import as_bytes, as_text
from tfrec_cli.core.typed import as_typed
from tfrec_cli.core.values import ValueType
from tfrec_cli.dataset.manifest import Manifest, manifest_of
from tfrec_cli.features.boxes import CORNERS
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.features.value import WIDTHS
from tfrec_cli.records.example import Example, Feature

OBJECTS = "objects"
MAIN_MEMBER = "."  # in a WebDataset sample, the file that has nothing but its extension
BOX_ROLES = (*CORNERS, "object_label")
_FORMAT, _VERSION = "tfrec-export", 1
_TYPES: dict[type, ValueType] = {
    **dict.fromkeys((bool, int), "int64"),
    **dict.fromkeys((str, bytes), "bytes"),
    float: "float",
}


class ExportColumn(NamedTuple):
    """The column of one feature."""

    name: str
    key: str
    type: ValueType
    is_list: bool
    # For bytes: "text", "image" (a file), or raw pixels as a "png" or "npy" file. Else "plain".
    form: str = "plain"
    member: str = ""  # in a WebDataset sample: "cls", or how its extension starts; else in the JSON
    is_typeless_if_null: bool = False  # and not absent: TFX writes a missing value so


@dataclass(frozen=True)
class ExportLayout:
    """The manifest of what was exported, with the export's shards, and each column's feature."""

    manifest: Manifest
    columns: Sequence[ExportColumn] = ()  # none where payloads are stored as they are
    boxes: Mapping[str, str] = field(default_factory=dict)  # by role, the keys that `objects` holds

    def dumps(self) -> bytes:
        document = {
            "format": _FORMAT,
            "format_version": _VERSION,
            "columns": [column._asdict() for column in self.columns],
            "boxes": self.boxes,
            "dataset": json.loads(self.manifest.dumps()),
        }
        return json.dumps(document, indent=2).encode() + b"\n"

    @cached_property
    def _by_name(self) -> dict[str, ExportColumn]:
        return {column.name: column for column in self.columns}

    @cached_property
    def _spec(self) -> RecordSpec:
        names = {number: name for name, number in self.manifest.classes.items()}
        return RecordSpec(self.manifest.features.values(), names)

    def features_of(self, row: Mapping[str, Any]) -> dict[str, Feature]:
        """A row's record. A column that has been added since becomes a feature too."""
        features = {one.key: Feature(None, []) for one in self.columns if one.is_typeless_if_null}
        for name, cell in row.items():
            if cell is not None and not (self.boxes and name == OBJECTS):
                column = self._by_name.get(name)
                features[column.key if column else name] = _feature(name, cell, column)
        if self.boxes and (objects := row.get(OBJECTS)) is not None:
            features |= unfolded(objects, Example(features), self.boxes)
        self._refuse_stale_names(Example(features))
        return features

    def _refuse_stale_names(self, example: Example) -> None:
        spec = self._spec
        for ids, names in (("label", "label_name"), ("object_label", "object_name")):
            pairs = zip(spec.values(example, ids), spec.values(example, names), strict=False)
            for number, name in pairs:
                if spec.class_names.get(number, name) != name:
                    raise SampleError(
                        f'the label {number} is "{spec.class_names[number]}", but '
                        f'"{spec.key(names)}" says "{name}"; change both, or remove that column'
                    )


def _feature(name: str, cell: Any, column: ExportColumn | None) -> Feature:
    if column and column.member == "cls" and isinstance(cell, bytes):
        text = as_text(cell).strip()
        cell = int(text) if values.type_of_text(text) == "int64" else text
    elif column and column.form in ("png", "npy") and isinstance(cell, bytes) and cell:
        cell = _raw_pixels(cell, column.form)
    items = cell if isinstance(cell, list) else [cell]
    if not all(type(item) in _TYPES for item in items):
        items = [json.dumps(cell, default=str)]
    types = {_TYPES[type(item)] for item in items}
    own = column.type if column else max(types, key=WIDTHS.index, default=WIDTHS[0])
    if own == "int64" and "float" in types and all(float(one).is_integer() for one in items):
        items, types = list(map(int, items)), {own}  # pandas has no integers with gaps
    if not types <= ({"int64", "float"} if own == "float" else {own}):
        raise SampleError(f'"{name}" was {own} when it was exported, and is {cell!r:.40} here')
    return Feature(own, [as_bytes(item) if isinstance(item, str) else item for item in items])


def _raw_pixels(data: bytes, form: str) -> bytes:
    from tfrec_cli.images.arrayfiles import read_image_array
    from tfrec_cli.images.pixels import as_array, decode

    if form == "npy":
        return read_image_array(data, False, values.MAX_PIXELS).tobytes()
    return as_array(decode(data, values.MAX_PIXELS)).tobytes()


def folded(example: Example, keys: Mapping[str, str]) -> dict[str, list[Any]] | None:
    """A record's boxes as Hugging Face has them: x, y, width and height in pixels."""
    if keys["xmin"] not in example.features:
        return None
    width, height = example.first(keys["width"]), example.first(keys["height"])
    corners = zip(*(example.values(keys[role]) for role in CORNERS), strict=True)
    boxes = [
        [x * width, y * height, (right - x) * width, (bottom - y) * height]
        for x, y, right, bottom in corners
    ]
    return {"bbox": boxes, "category": list(example.values(keys["object_label"]))}


def unfolded(objects: Any, example: Example, keys: Mapping[str, str]) -> dict[str, Feature]:
    width, height = example.first(keys["width"]), example.first(keys["height"])
    try:
        boxes = [
            (x / width, y / height, (x + across) / width, (y + down) / height)
            for x, y, across, down in objects["bbox"]
        ]
        labels = [int(label) for label, _ in zip(objects["category"], boxes, strict=True)]
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        raise SampleError(
            f'"{OBJECTS}" needs a bbox and a category for each object, and the size of the image',
            "bad-box",
        ) from error
    features = {
        keys[role]: Feature("float", [box[side] for box in boxes])
        for side, role in enumerate(CORNERS)
    }
    return features | {keys["object_label"]: Feature("int64", labels)}


def read_layout(path: str) -> ExportLayout | None:
    """Return None if the file belongs to another tool."""
    data = storage.read(path)
    if not re.match(rb'\s*{\s*"format":\s*"%s"' % _FORMAT.encode(), data):
        return None
    try:
        stored = json.loads(data)
        if stored["format_version"] > _VERSION:
            raise TfrecError(f"{path}: written by a newer tfrec; upgrade to read it")
        columns = [as_typed(tuple(ExportColumn(**one)), ExportColumn) for one in stored["columns"]]
        boxes = as_typed(stored["boxes"], dict[str, str])
        return ExportLayout(manifest_of(stored["dataset"]), columns, boxes)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise TfrecError(f"{path}: it is damaged ({error!r:.80})") from error
