"""`batches`: records as NumPy arrays for training, decoded ahead in background threads."""

import contextlib
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, count, islice
from random import Random
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli import values
from tfrec_cli.dataset.find import Dataset, DatasetOptions, open_dataset
from tfrec_cli.dataset.shardfile import Shard
from tfrec_cli.errors import SampleError, TfrecError, UsageError
from tfrec_cli.images import probe
from tfrec_cli.images.pixels import Array, as_array, eight_bit, is_plain_jpeg, shape_of, with_color
from tfrec_cli.images.render import open_jpeg
from tfrec_cli.images.scene import Marks, Scene
from tfrec_cli.images.transforms import Step, gives_floats, parse_steps, run_steps
from tfrec_cli.listener import Listener
from tfrec_cli.ops.count import count_shards
from tfrec_cli.ops.firstlook import first_examples, parsed, place_of, view_of
from tfrec_cli.ops.plain import Warner
from tfrec_cli.pipeline.order import chance_for
from tfrec_cli.records.example import Example
from tfrec_cli.records.reader import Position
from tfrec_cli.schemas.fields import ImageField
from tfrec_cli.schemas.overrides import Overrides
from tfrec_cli.schemas.stats import Stats, is_per_object
from tfrec_cli.schemas.view import CORNERS, View
from tfrec_cli.threads import map_ahead, worker_count

Batch = dict[str, Array]
_DTYPES = {"int64": np.int64, "float": np.float32, "bytes": object, None: object}


@dataclass(frozen=True)
class BatchOptions(DatasetOptions, Overrides):
    batch_size: int
    shuffle_buffer: int = field(default=0, kw_only=True)
    seed: int = field(default=0, kw_only=True)
    epochs: int | None = field(default=1, kw_only=True)
    drop_remainder: bool = field(default=False, kw_only=True)
    resize: str | int | Sequence[int] | None = field(default=None, kw_only=True)
    fit: str = field(default="stretch", kw_only=True)
    interpolation: str = field(default="bilinear", kw_only=True)
    color: str | None = field(default=None, kw_only=True)
    transforms: str | Iterable[str] = field(default=(), kw_only=True)
    part: tuple[int, int] = field(default=(0, 1), kw_only=True)


class _Raw(NamedTuple):
    shard: Shard
    position: Position
    payload: bytes
    seed: str


def run(options: BatchOptions, _: Listener) -> Generator[Batch, None, None]:
    values.at_least("batch_size", options.batch_size, 1)
    values.at_least("shuffle_buffer", options.shuffle_buffer, 0)
    values.at_least("epochs", options.epochs, 0)
    if not 0 <= options.part[0] < options.part[1]:
        raise UsageError(f"part is (rank, world) with 0 <= rank < world, not {options.part}")
    fit = values.choice("fit", options.fit, values.FITS)
    interpolation = values.choice("interpolation", options.interpolation, values.INTERPOLATIONS)
    return _batches(options, parse_steps(options.transforms, options.resize, fit, interpolation))


def _batches(options: BatchOptions, steps: tuple[Step, ...]) -> Generator[Batch, None, None]:
    with open_dataset(options, Warner()) as dataset:
        collator = _Collator(dataset, options, steps)
        yield from map_ahead(
            collator.collate, _groups(dataset, options), worker_count(options.workers)
        )


def _groups(dataset: Dataset, options: BatchOptions) -> Iterator[list[_Raw]]:
    rank, world = options.part
    counts = (
        count_shards(dataset, 1, Listener()).values() if world > 1 else [0] * len(dataset.shards)
    )
    numbered = list(
        zip(range(len(dataset.shards)), dataset.shards, accumulate(counts, initial=0), strict=False)
    )
    for epoch in count() if options.epochs is None else range(options.epochs):
        chance = chance_for(options.seed, epoch, rank)
        order = chance.sample(numbered, len(numbered)) if options.shuffle_buffer > 1 else numbered
        records: Iterator[_Raw] = (
            _Raw(shard, position, payload, f"{options.seed}/{epoch}/{number}/{position.record}")
            for number, shard, first in order
            for position, payload in shard.payloads()
            if (first + position.record) % world == rank
        )
        records = (
            _shuffled(records, options.shuffle_buffer, chance)
            if options.shuffle_buffer > 1
            else records
        )
        any_batch = False
        while len(group := list(islice(records, options.batch_size))) >= (
            options.batch_size if options.drop_remainder else 1
        ):
            any_batch = True
            yield group
        if not any_batch:  # endless epochs of nothing would never return
            return


def _shuffled(records: Iterator[_Raw], size: int, chance: Random) -> Iterator[_Raw]:
    buffer = list(islice(records, size))
    for record in records:
        slot = chance.randrange(size)
        yield buffer[slot]
        buffer[slot] = record
    chance.shuffle(buffer)
    yield from buffer


class _Collator:
    def __init__(self, dataset: Dataset, options: BatchOptions, steps: tuple[Step, ...]) -> None:
        self._view, self._steps = view_of(dataset, options), steps
        self._stats, examples = Stats(), first_examples(dataset)
        for example in examples:
            self._stats.add(example)
        self._lists = {key for key, spec in dataset.features.items() if spec.get("list")}
        if steps and not self._view.images:
            raise TfrecError(
                f"{dataset.name}: no images were found to resize or transform", self._view.undecided
            )
        for image in self._view.images:
            if image.guessed:
                Warner().note(image.explanation)
        chosen = options.color and values.choice("color", options.color, values.COLORS)
        self._colors = {
            image.key: chosen or _usual_color(image, examples, dataset)
            for image in self._view.images
        }

    def collate(self, group: list[_Raw]) -> Batch:
        rows = []
        for shard, position, payload, seed in group:
            try:
                rows.append(self._row(parsed(payload, shard, position), shard.split, seed))
            except SampleError as error:
                raise TfrecError(f"{place_of(shard, position)}: {error}") from error
        return {
            key: self._column(key, [row.get(key) for row in rows])
            for key in {key: None for row in rows for key in row}
        }

    def _row(self, example: Example, split: str, seed: str) -> dict[str, Any]:
        row: dict[str, Any] = {
            key: feature.values for key, feature in example.features.items() if feature.kind
        }
        for key, features in (example.sequences or {}).items():
            row[key] = [feature.values for feature in features]
        view = self._view
        steps = tuple(s for s in self._steps if not (s.is_random and values.is_held_out(split)))
        for image in view.images:
            is_main = image is view.images[0]
            marks = (
                _numbered_marks(view, example)
                if is_main and (view.mask or view.has_boxes)
                else Marks()
            )
            scenes = [
                run_steps(self._scene(example, image, item, marks, steps), steps, seed)
                for item in image.items(example)
            ]
            if not scenes:
                raise SampleError(f'it has no image under "{image.key}"')
            pixels = [as_array(scene.pixels) for scene in scenes]
            row[image.key] = np.stack(pixels) if len(pixels) > 1 or image.in_sequence else pixels[0]
            if any(map(gives_floats, steps)):
                row[image.key] = row[image.key].astype(np.float32)
            if is_main:
                _restate(row, view, scenes[0], marks, moved=bool(steps))
        return row

    def _scene(
        self, example: Example, image: ImageField, item: Any, marks: Marks, steps: tuple[Step, ...]
    ) -> Scene:
        color = self._colors[image.key]
        if image.storage != "encoded":
            return Scene.of(with_color(image.pixels(example, item), color), marks)
        header = probe.read_header(data := image.stored_bytes(item), values.MAX_PIXELS, whole=False)
        if header and is_plain_jpeg(header):
            scene = open_jpeg(data, header, steps, color)
            return Scene(with_color(scene.pixels, color), marks, scene.size, scene.extent)
        return Scene.of(with_color(eight_bit(image.pixels(example, item)), color), marks)

    def _column(self, key: str, cells: list[Any]) -> Array:
        """One array where the records agree in shape, else an array of an array for each."""
        stats = self._stats.features.get(key) or self._stats.sequences.get(key)
        if key in (picture.key for picture in self._view.picture_fields):
            shapes = {None if cell is None else cell.shape for cell in cells}
            if len(shapes) > 1:
                raise TfrecError(
                    f'"{key}" differs in shape within a batch '
                    f"({', '.join(sorted(map(str, shapes))[:3])}); pass resize=, or color="
                )
            return np.stack(cells)
        dtype: Any = _DTYPES[stats.kind if stats else None]
        is_regular = stats and stats.shortest == stats.longest and key in self._stats.features
        if is_regular and key not in self._lists and not is_per_object(key):
            with contextlib.suppress(ValueError, TypeError):  # later records may differ after all
                if (column := np.array(cells, dtype)).ndim == 2:
                    return column[:, 0] if column.shape[1] == 1 else column
        column = np.empty(len(cells), object)
        for index, cell in enumerate(cells):
            try:
                column[index] = (
                    cell if isinstance(cell, np.ndarray) else np.array(cell or [], dtype)
                )
            except ValueError:
                column[index] = cell
        return column


def _usual_color(image: ImageField, examples: list[Example], dataset: Dataset) -> str:
    """Encoded images can mix gray, colour and alpha, and a batch needs one kind."""
    if image.storage != "encoded":
        return "keep"
    if shape := dataset.features.get(image.key, {}).get("shape"):
        return "gray" if shape[2] == 1 else "rgb"
    with contextlib.suppress(SampleError):
        if all(
            shape_of(image.pixels(e, item))[2] == 1 for e in examples for item in image.items(e)[:1]
        ):
            return "gray"
    return "rgb"


def _numbered_marks(view: View, example: Example) -> Marks:
    """Each box is labelled with its number, to tell afterwards which objects a crop has kept."""
    marks = view.marks(example)
    areas = view.values(example, "object_area")
    boxes = tuple(
        box._replace(label=n, area=1.0 if areas else None) for n, box in enumerate(marks.boxes)
    )
    return Marks(boxes, marks.mask, marks.instances)


def _restate(row: dict[str, Any], view: View, scene: Scene, before: Marks, *, moved: bool) -> None:
    """Make the masks, sizes and boxes in a row describe the picture as it now is."""
    roles, marks = view.roles, scene.marks
    if view.mask:
        row[view.mask.key] = marks.mask
    if moved:
        height, width, channels = shape_of(scene.pixels)
        old_area = (
            row.get(roles.get("height", ""), [height])[0]
            * row.get(roles.get("width", ""), [width])[0]
        )
        row |= {
            roles[role]: [side]
            for role, side in (("height", height), ("width", width), ("channels", channels))
            if role in roles
        }
        for role, key in roles.items():
            if role.startswith("object_") and len(row.get(key, ())) == len(before.boxes):
                row[key] = [row[key][box.label] for box in marks.boxes]
        if areas := row.get(roles.get("object_area", "")):
            row[roles["object_area"]] = [
                a * (b.area or 0) * height * width / old_area
                for a, b in zip(areas, marks.boxes, strict=False)
            ]
        if "boxes" in roles:
            row[roles["boxes"]] = [box[i] for box in marks.boxes for i in (1, 0, 3, 2)]
        row |= {
            roles[corner]: [box[i] for box in marks.boxes]
            for i, corner in enumerate(CORNERS)
            if corner in roles
        }
    if "object_mask" in roles:
        row[roles["object_mask"]] = np.array(marks.instances, np.uint8).reshape(
            -1, *shape_of(scene.pixels)[:2]
        )
