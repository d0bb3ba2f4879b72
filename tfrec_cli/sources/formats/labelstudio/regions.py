"""The results of one Label Studio annotation, as shapes in fractions of the image."""

from collections.abc import Iterator
from typing import Any

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.keypoints import VISIBLE
from tfrec_cli.images.formats import check_pixel_count
from tfrec_cli.images.geometry import Size
from tfrec_cli.sources.annotations import shapes
from tfrec_cli.sources.annotations.boxfields import UNNAMED_CLASS, stated_size
from tfrec_cli.sources.annotations.shapes import Shape
from tfrec_cli.sources.formats.labelstudio.tasks import Entry, geometry_of
from tfrec_cli.sources.kind import Source

_CHANNELS = 4


def questions_in(results: Any) -> set[str]:
    """The names of the controls whose choices are about the whole image."""
    entries = (one for one in _items(results) if isinstance(one, dict))
    answers = ((one, one["value"]) for one in entries if isinstance(one.get("value"), dict))
    return {
        str(one.get("from_name"))
        for one, value in answers
        if any(_choices(value)) and not geometry_of(value)
    }


def read_results(
    results: Any, asks_several: bool, source: Source
) -> tuple[Size | None, list[Shape], list[str]]:
    """The stated size, the shapes and the tags. With `asks_several`, a tag names its question."""
    size, drawn, tags, images = None, [], list[str](), set()
    for region_id, parts in _regions(results, source):
        first, values = parts[0], [one["value"] for one in parts]
        choices = [choice for value in values for choice in _choices(value)]
        if not geometry_of(values[0]):
            tags += (f"{first.get('from_name')}/{one}" if asks_several else one for one in choices)
            if not choices:
                drawn.append(Shape(f"{first.get('type', 'other')!s:.40} results"))
            continue
        images.add(ascii((first.get("to_name"), first.get("item_index"))))
        own = stated_size(first.get("original_width"), first.get("original_height"))
        cells = (cell for value in values for key, cell in value.items() if key.endswith("labels"))
        labels = [str(name) for cell in cells for name in _items(cell)]
        label, *more = dict.fromkeys(labels + choices or [UNNAMED_CLASS])
        source.omit("further region labels", len(more))
        source.omit("region texts", sum("text" in value for value in values))
        shape = _in_fractions(_geometry(values[0], label, own, source), own or (1, 1))
        group = str(first.get("parentID")) if shape.points and first.get("parentID") else region_id
        drawn.append(shape._replace(label=label, group=group))
        size = size or own
    if len(images) > 1:
        raise SampleError("its regions are drawn on several images", "bad-row")
    return size, drawn, tags


def _regions(results: Any, source: Source) -> Iterator[tuple[str, list[Entry]]]:
    """The results of one region share its id and its place. A script may repeat an id."""
    if not (isinstance(results, list) and all(isinstance(one, dict) for one in results)):
        raise SampleError('its "result" is not a list of objects', "bad-json")
    by_id: dict[str, dict[str, list[Entry]]] = {}
    for number, result in enumerate(results):
        if isinstance(result.get("value"), dict):
            places = by_id.setdefault(str(result.get("id") or ("#", number)), {})
            places.setdefault(geometry_of(result["value"]), []).append(result)
        else:
            source.omit(f"{result.get('type', 'other')!s:.40} results")
    for region_id, places in by_id.items():
        unplaced = places.pop("", [])
        if not places:
            yield from ((region_id, [one]) for one in unplaced)
        for number, parts in enumerate(places.values()):
            yield (f"{region_id}#{number}", parts) if number else (region_id, parts + unplaced)


def _items(cell: Any) -> list[Any]:
    if isinstance(cell, list):
        return cell
    return [cell] if cell else []


def _choices(value: Entry) -> Iterator[str]:
    """A choice in a tree is a path."""
    for one in (*_items(value.get("choices")), *_items(value.get("taxonomy"))):
        yield "/".join(map(str, _items(one)))


def _geometry(value: Entry, label: str, size: Size | None, source: Source) -> Shape:
    """In pixels, as a box is turned there. All numbers but the angle are percentages."""
    across, down = (side / 100 for side in size or (1, 1))
    (degrees,) = shapes.numbers(value.get("rotation") or 0)
    if not size and (degrees % 180 or "rle" in value):
        raise SampleError("a turned or painted region has no original_width", "bad-box")
    if "rle" in value and size:
        from tfrec_cli.sources.masks.idmasks import patch_of

        check_pixel_count(*size, source.records.max_pixels)
        return patch_of(_brush_strokes(value["rle"], size)) or Shape("empty masks")
    if "points" in value:
        points = [(x * across, y * down) for x, y in shapes.places(value["points"], 1)]
        return shapes.polygon_or_line(points)
    x, y = shapes.numbers(value.get("x"), value.get("y"))
    x, y = x * across, y * down
    if "radiusX" in value:
        radii = shapes.numbers(value["radiusX"], value.get("radiusY"))
        return shapes.ellipse((x, y), (radii[0] * across, radii[1] * down), degrees)
    if "height" in value:
        width, height = shapes.numbers(value.get("width"), value["height"])
        return shapes.rectangle((x, y, x + width * across, y + height * down), degrees, (x, y))
    return Shape(shapes.POINTS, points=[(label, x, y, VISIBLE)])


def _in_fractions(shape: Shape, size: Size) -> Shape:
    """Fractions fit a resized copy of the image too. A patch keeps its pixels and their size."""
    width, height = size
    if corners := shape.corners:
        corners = corners[0] / width, corners[1] / height, corners[2] / width, corners[3] / height
    outline = [
        piece | {"size": [height, width]}
        if isinstance(piece, dict)
        else [number / size[place % 2] for place, number in enumerate(piece)]
        for piece in shape.outline
    ]
    points = [(name, x / width, y / height, seen) for name, x, y, seen in shape.points]
    return shape._replace(corners=corners, outline=outline, points=points)


def _brush_strokes(packed: Any, size: Size) -> Array:
    """Runs over RGBA bytes, packed in bits. A pixel is painted if it is at least half opaque."""
    import numpy as np

    position = 0

    def take(count: int) -> int:
        nonlocal position
        position += count
        if position > len(bits):
            raise ValueError("it is cut short")
        return int(bits[position - count : position], 2)

    try:
        bits = "".join(f"{byte:08b}" for byte in bytes(_items(packed)))
        total, word_size, widths = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
        if total != size[0] * size[1] * _CHANNELS:
            raise ValueError("it is not of the image's size")
        words, filled = np.zeros(total, np.uint8), 0
        while filled < total:
            repeats, length = take(1), take(widths[take(2)]) + 1
            run = take(word_size) if repeats else [take(word_size) for _ in range(length)]
            words[filled : filled + length] = run
            filled += length
    except (ValueError, TypeError, OverflowError) as error:
        raise SampleError(f"a brush's rle cannot be read: {error}", "bad-mask") from error
    alpha = words[_CHANNELS - 1 :: _CHANNELS].reshape(size[::-1])
    return np.asarray(alpha > alpha.max() // 2)
