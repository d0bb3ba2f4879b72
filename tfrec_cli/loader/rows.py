"""From records to a batch: each is decoded into a row, and the rows are joined into arrays."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import some_of
from tfrec_cli.dataset.examples import place_of
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.features import kinds_in
from tfrec_cli.features.boxes import corners_of, has_boxes, in_pixels, with_fractions
from tfrec_cli.features.image.paired import holds_maps
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.kind import FeatureKind
from tfrec_cli.features.restate import may_hold_coordinates, restate_annotations, restate_size
from tfrec_cli.features.spec import COLUMN, RecordSpec
from tfrec_cli.images import probe
from tfrec_cli.images.geometry import Geometry, Size, show_different_parts
from tfrec_cli.images.pixels import (
    as_array,
    is_plain_jpeg,
    is_sixteen_bit,
    shape_of,
    with_color,
    with_depth,
)
from tfrec_cli.images.scene import Partner, Scene
from tfrec_cli.images.transforms import Transform, gives_floats, open_jpeg, run_steps
from tfrec_cli.infer.late import LateAnnotations, RecordMeaning
from tfrec_cli.records.columns import FeatureColumn
from tfrec_cli.records.example import Example
from tfrec_cli.records.reader import Position
from tfrec_cli.records.tensors import read_tensor

Row = dict[str, Any]  # a list of values, or an image's array, for each key
Batch = dict[str, Array]
_DTYPES: dict[object, Any] = {"int64": np.int64, "float": np.float32, "bytes": object}
_SCALARS: dict[type, Any] = {int: np.int64, float: np.float32, bytes: bytes}
_KINDS = {int: "int64", float: "float", bytes: "bytes"}
_NO_BOXES = Geometry()


class RowDecoder:
    """Decodes and transforms a record's images, and lets each kind of feature follow them."""

    def __init__(
        self,
        spec: RecordSpec,
        examples: Sequence[Example],
        steps: tuple[Transform, ...],
        color: str | None,
        max_pixels: int,
        warn: Callable[[str], None],
    ) -> None:
        self.spec, self._warn = spec, warn
        kinds = {key: found.kind for example in examples for key, found in example.features.items()}
        self._unmoved = [key for key in kinds if may_hold_coordinates(key, kinds[key], spec, kinds)]
        self._tensors = [
            key
            for key, one in spec.specs.items()
            if one.tensor_dtype
            and not one.storage
            and all(len(example.values(key)) <= 1 for example in examples)
        ]
        self._annotations, self.steps = LateAnnotations(spec, max_pixels), steps
        self._held_out_steps = tuple(step for step in steps if not step.is_random)
        self.gives_floats = any(map(gives_floats, steps))
        self.is_changed = bool(steps or color)
        self._colors = {
            image.key: color or _usual_color(image, examples, spec) for image in spec.images
        }
        self._maps = {image.key for image in spec.pairs if holds_maps(spec[image.key])}
        self._colors |= dict.fromkeys(self._maps, "keep")

    def color_of(self, image: ImageStorage) -> str:
        return self._colors[image.key]

    @property
    def changes_only_images(self) -> bool:
        """Whether a row is the record's own values, but for its images and what describes them."""
        restated = (k for k in kinds_in(self.spec) if type(k).restate is not FeatureKind.restate)
        has_annotations = any(self.spec.key(role) for kind in restated for role in kind.roles)
        return not (has_annotations or has_boxes(self.spec) or self._tensors)

    def row_at(self, example: Example, shard: Shard, position: Position, seed: str) -> Row:
        """The row, or an error that names the record."""
        try:
            return self.row(example, shard.split, seed)
        except SampleError as error:
            raise TfrecError(f"{place_of(shard, position)}: {error}") from error

    def row(self, example: Example, split: str, seed: str) -> Row:
        row: Row = {key: found.values for key, found in example.features.items() if found.kind}
        for key, features in (example.sequences or {}).items():
            row[key] = [feature.values for feature in features]
        for key in filter(row.__contains__, self._tensors):
            row[key] = _tensor_cell(key, row[key])
        meaning, steps = self._annotations.meaning_of(example), self.steps
        spec = meaning.spec
        if steps and values.is_held_out(split):
            steps = self._held_out_steps
        pairs = {
            image: Partner(self._open(example, image, items[0], ()), image.key in self._maps)
            for image in spec.pairs
            if len(items := image.items(example)) == 1
        }
        geometry, first = _NO_BOXES, None
        for image in spec.images:
            if image in pairs:
                continue
            is_main = image is spec.images[0]
            opened = [self._open(example, image, item, steps) for item in image.items(example)]
            if not (opened or is_main):
                row[image.key] = None
                continue
            if not opened:
                raise SampleError(f'it has no image under "{image.key}"')
            relative = None
            if is_main and has_boxes(spec):
                relative = with_fractions(example, spec, opened[0].size) if steps else None
                geometry = Geometry(corners_of(relative or example, spec))
            if geometry.objects:  # distorted-crop looks at the boxes, so every image needs them
                opened = [scene._replace(geometry=geometry) for scene in opened]
            if is_main and pairs:
                opened[0] = opened[0].with_partners(pairs.values())
            scenes = [run_steps(scene, steps, seed) for scene in opened]
            row[image.key] = self._pixels(image, scenes)
            if is_main:
                self._restate(row, relative or example, meaning, opened[0].size, scenes[0])
                for pair, partner in zip(pairs, scenes[0].partners, strict=True):
                    self._restate_pair(row, spec, pair, partner.scene)
                first = opened[0].size, scenes[0].geometry
            elif first and show_different_parts(first, (opened[0].size, scenes[0].geometry)):
                self._warn(
                    f'"{image.key}" and "{spec.images[0].key}" are of two scales, and show '
                    "different parts of the scene; resize them before they are cropped or padded"
                )
            if relative:
                in_pixels(row, example, spec, scenes[0].size)
        return row

    def _open(
        self, example: Example, image: ImageStorage, item: Any, steps: Sequence[Transform]
    ) -> Scene:
        color = self._colors[image.key]
        if image.form != "encoded":
            stored = image.pixels(example, item)
            if color != "keep" and (bands := shape_of(stored)[2]) > 4:
                self._warn(f'"{image.key}" has {bands} bands, and color= takes the first 3 for RGB')
            return Scene.of(with_color(stored, color))
        data = image.stored_bytes(item)
        header = probe.read_header(data, image.max_pixels, whole=False)
        if header and is_plain_jpeg(header) and image.dtype == "uint8":
            scene = open_jpeg(data, header, steps, color)
            return scene._replace(pixels=with_color(scene.pixels, color))
        pixels = image.pixels(example, item)
        if is_sixteen_bit(pixels) != (image.dtype == "uint16"):
            self._warn(f'"{image.key}" mixes 8 and 16 bits, and all are scaled to {image.dtype}')
        return Scene.of(with_color(with_depth(pixels, image.dtype), color))

    def _pixels(self, image: ImageStorage, scenes: list[Scene]) -> Any:
        frames = [as_array(scene.pixels) for scene in scenes]
        if len({frame.shape for frame in frames}) > 1:
            raise SampleError(f'the pictures under "{image.key}" differ in shape; pass resize=')
        pixels = np.stack(frames) if len(frames) > 1 or image.in_sequence else frames[0]
        return pixels.astype(np.float32) if self.gives_floats else pixels

    def _restate_pair(self, row: Row, spec: RecordSpec, image: ImageStorage, scene: Scene) -> None:
        row[image.key] = pixels = self._pixels(image, [scene])
        cells = dict(zip(("height", "width", "channels"), pixels.shape, strict=True))
        cells["dtype"] = pixels.dtype.name.encode()
        row |= {
            key: [cells[role]] for role, key in spec.of_pair(image.key).items() if role in cells
        }

    def _restate(
        self, row: Row, example: Example, meaning: RecordMeaning, old_size: Size, scene: Scene
    ) -> None:
        """Update the other features to match the transformed image."""
        spec, sizes = meaning.spec, (old_size if self.is_changed else None, scene.size)
        if self.is_changed:
            restate_size(row, example, spec, old_size, shape_of(scene.pixels))
            if self.gives_floats and (key := spec.key("dtype")):
                row[key] = [b"float32"]
        geometry = restate_annotations(row, example, spec, meaning.kinds, scene.geometry, sizes)
        if not geometry.steps:
            return
        unmoved = self._unmoved + [
            key
            for key in meaning.late_keys
            if key not in self._unmoved
            and may_hold_coordinates(key, example.features[key].kind, spec, example.features)
        ]
        if unmoved:
            self._warn(f"{some_of(unmoved)}: given as stored, and not moved with the image")


def _tensor_cell(key: str, blobs: Sequence[Any]) -> Any:
    """A lone serialized tensor as its array or its string. Lists of them stay as they are."""
    if len(blobs) != 1 or not isinstance(blobs[0], bytes) or not blobs[0]:
        return blobs
    if not (tensor := read_tensor(blobs[0])):
        raise SampleError(f'"{key}" is not a serialized tensor, as it is in the first records')
    return [bytes(tensor.content)] if tensor.dtype == "string" else tensor.array()


def _usual_color(image: ImageStorage, examples: Sequence[Example], spec: RecordSpec) -> str:
    """Encoded images can mix gray, colour and alpha, and a batch needs one kind."""
    if image.form != "encoded":
        return "keep"
    if shape := spec[image.key].shape:
        return "gray" if shape[2] == 1 else "rgb"
    images = (image.pixels(e, item) for e in examples for item in image.items(e)[:1])
    with contextlib.suppress(SampleError):  # it is raised again when its record's turn comes
        if all(shape_of(pixels)[2] == 1 for pixels in images):
            return "gray"
    return "rgb"


class Collator:
    """Joins rows into batches. The first records settle which keys are ragged, for all batches."""

    def __init__(self, spec: RecordSpec, examples: Sequence[Example]) -> None:
        self._spec = spec.with_lengths(examples)
        self._sequences = {key for example in examples for key in example.sequences or ()}
        present = Counter(
            key for one in examples for key, found in one.features.items() if found.kind
        )
        rare = [one.key for one in spec.with_role(COLUMN) if one.optional and not present[one.key]]
        self._keys = [*present, *rare]
        self._optional = {key for key in self._keys if present[key] < len(examples)}
        self._even = {  # the keys whose equally long lists make one array
            key
            for key in present.keys() - self._optional - self._sequences
            if not (self._spec[key].is_ragged or self._spec[key].storage)
        }

    def keys_of(self, rows: list[Row]) -> Iterable[str]:
        return dict.fromkeys(chain(*rows, self._keys))

    def is_optional(self, key: str) -> bool:
        return key in self._optional

    def collate(self, rows: list[Row]) -> Batch:
        return {
            key: self._column(key, [row.get(key) for row in rows]) for key in self.keys_of(rows)
        }

    def item(self, row: Row) -> Row:
        """A row as it would be inside a batch."""
        return {key: self.cell(key, row.get(key)) for key in self.keys_of([row])}

    def cell(self, key: str, cell: Any) -> Any:
        if isinstance(cell, np.ndarray):
            return cell.copy()[()]  # PyTorch wants arrays that can be written to
        if cell and key in self._even and len(cell) == 1 and type(cell[0]) in _SCALARS:
            return _SCALARS[type(cell[0])](cell[0])
        return self._column(key, [cell])[0]

    def stored_column(self, key: str, stored: FeatureColumn) -> Array:
        if key not in self._even or not (width := stored.width):
            return self._column(key, stored.lists())
        found = stored.values.astype(_DTYPES[stored.kind], copy=False)
        return found.reshape(-1, width) if width > 1 else found

    def repeated(self, key: str, cell: Any, count: int) -> Array:
        if key in self._even and cell:
            return self._joined(key, [cell]).repeat(count, axis=0)
        return self._column(key, [cell] * count)

    def _column(self, key: str, cells: list[Any]) -> Array:
        if self._spec[key].storage:
            is_absent = key in self._optional or any(cell is None for cell in cells)
            return _array_of_arrays(cells) if is_absent else _stacked(key, cells)
        if self._spec[key].tensor_dtype and all(isinstance(cell, np.ndarray) for cell in cells):
            is_even = key not in self._optional and len({cell.shape for cell in cells}) == 1
            return np.stack(cells) if is_even else _array_of_arrays(cells)
        if any(isinstance(cell, np.ndarray) for cell in cells):  # the masks of objects
            return _array_of_arrays(cells)
        cells = [cell or [] for cell in cells]
        if key in self._sequences or any(isinstance(cell[0], list) for cell in cells if cell):
            return _array_of_arrays([self._joined(key, steps) for steps in cells])
        if self._spec[key].is_ragged or key in self._optional:
            dtype = self._dtype(key, cells)
            return _array_of_arrays([np.array(cell, dtype) for cell in cells])
        return self._joined(key, cells)

    def _joined(self, key: str, cells: list[list[Any]]) -> Array:
        """One array if the lists are equally long, with single values out of their lists."""
        dtype, lengths = self._dtype(key, cells), set(map(len, cells))
        if len(lengths) > 1:
            return _array_of_arrays([np.array(cell, dtype) for cell in cells])
        joined = np.array(cells, dtype)
        return joined[:, 0] if lengths == {1} else joined

    def _dtype(self, key: str, cells: list[list[Any]]) -> Any:
        kinds = {_KINDS[type(cell[0])] for cell in cells if cell}
        if len(kinds) > 1:
            raise TfrecError(
                f'"{key}" is {" and ".join(sorted(kinds))} within a batch; '
                "tfrec verify --deep names the records"
            )
        return _DTYPES.get(kinds.pop() if kinds else self._spec[key].type, object)


def _stacked(key: str, images: list[Array]) -> Array:
    if len(shapes := {image.shape for image in images}) > 1:
        raise TfrecError(
            f'"{key}" differs in shape within a batch ({some_of(sorted(shapes), 3)}); '
            "pass resize=, or color="
        )
    return np.stack(images)


def _array_of_arrays(cells: Sequence[Any]) -> Array:
    """`np.array` would merge arrays that happen to be equally long."""
    column = np.empty(len(cells), object)
    for index, cell in enumerate(cells):
        column[index] = cell
    return column
