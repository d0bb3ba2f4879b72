"""The page's pictures. Masks are painted into them, and boxes are left for the page to lay over."""

import base64
import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array, Label
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.dataset.spans import Span
from tfrec_cli.features import kinds_in
from tfrec_cli.features.boxes import as_fractions, corners_of
from tfrec_cli.features.label import NO_CLASS, label_name_of
from tfrec_cli.features.mask import mask_of
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.features.steps import between_steps, streams_in
from tfrec_cli.images.draw import Canvas, colour_of, drawable
from tfrec_cli.images.geometry import WHOLE, Window
from tfrec_cli.images.pixels import Pixels, encode, shape_of, stretched
from tfrec_cli.ops.inspect.tally import Exhibit
from tfrec_cli.records.example import Example
from tfrec_cli.records.parse import parse

_TINY_SIDE = 100  # a smaller picture is kept exactly, and shown with sharp pixels
_MARGIN, _NARROWEST_VIEW = 1.4, 48  # of a close-up: times its box, and in pixels
_MOST_BOXES = 300
_QUALITY = 78


class Overlay(NamedTuple):
    """A box, in hundredths of its picture."""

    left: float
    top: float
    width: float
    height: float
    caption: str
    colour: str
    stands_out: bool


@dataclass
class Thumbnail:
    """An exhibit as the page shows it."""

    place: str
    split: str
    name: str | None = None
    label: str | None = None
    source: str | None = None  # a data URL
    fault: str = "no image"  # why there is none
    size: str = ""
    aspect: float = 1
    is_tiny: bool = False
    boxes: list[Overlay] = field(default_factory=list)


class _PageCanvas(Canvas):
    """Keeps the boxes apart, and tints only what the exhibit is about."""

    def __init__(self, pixels: Pixels, thumbnail: int, tinted: Label | None) -> None:
        super().__init__(pixels, thumbnail)
        self.outlines: list[tuple[Window, str, Label]] = []
        self._tinted = tinted

    def tint(self, region: Array, label: Label) -> None:
        if self._tinted in (None, label):
            super().tint(region, label)

    def outline(self, corners: Window, caption: str, label: Label) -> None:
        self.outlines.append((corners, caption, label))


def css_colour(label: Label) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour_of(label))


def pictures_of(
    sides: Mapping[Exhibit, int], shards: Iterable[Shard], whole: RecordSpec
) -> dict[Exhibit, Thumbnail]:
    """Read each shard once. `sides` gives the longest side that each picture may have."""
    wanted: dict[str, dict[int, list[Exhibit]]] = defaultdict(lambda: defaultdict(list))
    for exhibit in sides:
        wanted[exhibit.path][exhibit.record].append(exhibit)
    pictures = {}
    for shard in (one for one in shards if one.name in wanted):
        for record, example in _examples(shard, wanted[shard.name]):
            spec, decoded = whole.for_record(example), dict[tuple[int, int | None], Pixels]()
            for exhibit in wanted[shard.name][record]:
                place = f"{storage.name_of(shard.name)}, record {record}"
                place += "" if exhibit.step is None else f", step {exhibit.step}"
                name, label = spec.filename(example), label_name_of(example, spec)
                pictures[exhibit] = picture = Thumbnail(place, shard.split, name, label)
                try:
                    _paint(picture, exhibit, sides[exhibit], example, spec, decoded)
                except SampleError as error:
                    picture.fault = str(error)
    return pictures


def _examples(shard: Shard, records: Iterable[int]) -> Iterator[tuple[int, Example]]:
    for record, payload in Span(shard).payloads_of(records):
        if example := parse(payload):
            yield record, example


def _paint(
    picture: Thumbnail,
    exhibit: Exhibit,
    side: int,
    example: Example,
    spec: RecordSpec,
    decoded: dict[tuple[int, int | None], Pixels],
) -> None:
    image = spec.images[exhibit.image]
    if (step := exhibit.step) is not None:
        example = between_steps(example, streams_in(spec), step, step + 1)
    if not (items := image.items(example)):
        return
    if (exhibit.image, step) not in decoded:
        decoded[exhibit.image, step] = stretched(image.viewable(image.pixels(example, items[0])))
    pixels = decoded[exhibit.image, step]
    height, width, _ = shape_of(pixels)
    view = WHOLE
    if exhibit.is_close_up:
        box = as_fractions(corners_of(example, spec), (width, height))[exhibit.boxes[0]]
        view = _view_of(drawable(box), width, height)
    share = max((view[2] - view[0]) * width, (view[3] - view[1]) * height) / max(width, height)
    canvas = _PageCanvas(pixels, round(side / share), exhibit.label)
    if not exhibit.image:
        _draw(canvas, exhibit, example, spec)
    scale = np.array(canvas.size * 2)
    edges = np.r_[np.floor(view * scale)[:2], np.ceil(view * scale)[2:]]
    shown = canvas.finish().crop(tuple(edges))
    picture.is_tiny = max(shown.size) < _TINY_SIDE
    image_format = "png" if picture.is_tiny else "jpeg"
    data, _ = encode(shown, image_format, _QUALITY)
    picture.source = f"data:image/{image_format};base64,{base64.b64encode(data).decode()}"
    picture.size, picture.aspect = f"{width}\u00d7{height}", shown.width / shown.height
    picture.boxes = list(_overlays(canvas, exhibit, edges / scale))


def _draw(canvas: Canvas, exhibit: Exhibit, example: Example, spec: RecordSpec) -> None:
    """A mask that cannot be read is among the findings."""
    for kind in reversed(kinds_in(spec)):
        with contextlib.suppress(SampleError):
            kind.draw(example, spec, canvas)
    if exhibit.label in NO_CLASS and spec.masks:  # these are tinted only when asked for
        with contextlib.suppress(SampleError):
            if (mask := mask_of(example, spec)) is not None:
                canvas.tint(canvas.fitted(mask) == exhibit.label, exhibit.label)


def _view_of(box: Window, width: int, height: int) -> Window:
    """A square around a box, as far as the image has room for it."""
    side = max((box[2] - box[0]) * width * _MARGIN, (box[3] - box[1]) * height * _MARGIN)
    across, down = (min(max(side, _NARROWEST_VIEW) / whole, 1) for whole in (width, height))
    left = min(max((box[0] + box[2] - across) / 2, 0), 1 - across)
    top = min(max((box[1] + box[3] - down) / 2, 0), 1 - down)
    return left, top, min(left + across, 1), min(top + down, 1)


def _overlays(canvas: _PageCanvas, exhibit: Exhibit, view: Array) -> Iterator[Overlay]:
    origin, extent = view[:2], view[2:] - view[:2]
    for number, (corners, caption, label) in enumerate(canvas.outlines):
        is_meant = number in exhibit.boxes or label == exhibit.label
        if is_meant or not (exhibit.is_close_up or number >= _MOST_BOXES):
            start, end = 100 * (np.reshape(drawable(corners), (2, 2)) - origin) / extent
            left, top, width, height = np.r_[start, end - start].round(2).tolist()
            stands_out = is_meant and not exhibit.is_close_up
            yield Overlay(left, top, width, height, caption, css_colour(label), stands_out)
