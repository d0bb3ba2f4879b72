"""VGG Image Annotator 1 and 2: its JSON export, and its project file."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError, TfrecError, Way
from tfrec_cli.core.sample import IMAGE, Sample
from tfrec_cli.core.text import some_of
from tfrec_cli.features.keypoints import VISIBLE
from tfrec_cli.sources.annotations import shapes
from tfrec_cli.sources.annotations.boxfields import BOX_FIELDS, UNNAMED_CLASS, omit_other_fields
from tfrec_cli.sources.annotations.descriptions import Descriptions
from tfrec_cli.sources.annotations.drawings import (
    OPTIONS,
    Drawing,
    json_files,
    other_images,
    samples_of,
)
from tfrec_cli.sources.annotations.shapes import Shape
from tfrec_cli.sources.files.locate import PATHS_TRIED, Locator, rejection
from tfrec_cli.sources.files.survey import FILES_PEEKED, HEAD_SIZE, as_ascii
from tfrec_cli.sources.kind import Certainty, Found, Match, Source, SourceKind
from tfrec_cli.storage.textfiles import parse_json

_SIGN = re.compile(
    rb'"(_via_settings|_via_img_metadata|shape_attributes|file_attributes|base64_img_data)"\s*:'
)
_PROPERTIES = frozenset(BOX_FIELDS) - {"area"}
_MOST_WAYS = 5
_Attributes = Mapping[str, Sequence[str]]  # those that are set. A checkbox has several values


class ViaSource(SourceKind):
    """One JSON file, or a folder with some."""

    options = OPTIONS
    borrows = ("label_column",)

    def recognise(self, source: Source) -> Match | None:
        first = next(filter(_is_via, json_files(source)[:FILES_PEEKED]), None)
        return Match(storage.name_of(first), Certainty.CLEAR) if first else None

    def read(self, source: Source) -> Iterator[Found]:
        paths = list(filter(_is_via, json_files(source))) if source.is_dir else [source.path]
        if not paths:
            raise TfrecError(f"{source.path}: no JSON file of VGG Image Annotator's here")
        return samples_of(_drawings(paths, source), source)


def _is_via(path: str) -> bool:
    head = as_ascii(storage.read(path, HEAD_SIZE))
    return head.startswith((b"{", b"[")) and bool(_SIGN.search(head))


class _Image(NamedTuple):
    key: str
    name: str
    attributes: _Attributes
    regions: list[tuple[Any, _Attributes]]  # each with its shape


def _drawings(paths: list[str], source: Source) -> Iterator[Drawing | Found]:
    by_file = {path: _images_in(path, source) for path in paths}
    images = [image for own in by_file.values() for image in own]
    of_regions = [attributes for image in images for _, attributes in image.regions]
    chosen = _class_attribute(of_regions or [image.attributes for image in images], source)
    tag = None if of_regions else chosen
    descriptions, described = Descriptions.among(source, paths), set()
    for path, own in by_file.items():
        split, names = source.split_for(path), [image.name for image in own[:PATHS_TRIED]]
        locator = Locator(source.files, path, split, source.options.images.for_split(split), names)
        for key, name, attributes, regions in own:
            origin = f"{path}: {name}"
            try:
                sample = Sample(name, {IMAGE: (file := locator.find(name))}, origin, split)
                described.add(storage.absolute(file.path))
                if descriptions.is_copy(sample, path, (attributes, regions)):
                    continue
                drawn = [_shape(*region, chosen, source) for region in regions]
            except SampleError as error:
                yield rejection(error, "", origin)
                continue
            omit_other_fields(source, attributes, {tag} if tag else set())
            yield Drawing(sample, None, drawn, attributes.get(tag, ()) if tag else (), key)
    yield from other_images(source, described, "no JSON file describes it")


def _images_in(path: str, source: Source) -> list[_Image]:
    source.used(path)
    document = parse_json(source.text(path), path)
    declared = _at(document, "_via_attributes")
    images = []
    for key, entry in _items(_at(document, "_via_img_metadata", default=document)):
        if not (isinstance(name := _at(entry, "filename"), str) and name):
            raise TfrecError(
                f'{path}: not VGG Image Annotator\'s layout: "{key:.60}" has no "filename"'
            )
        if address := re.match(r"https?://[^/]*/([^?#]*)", name):  # it is never fetched
            name = unquote(address[1])
        regions = [
            (
                _at(one, "shape_attributes"),
                _attributes(_at(one, "region_attributes"), _at(declared, "region")),
            )
            for _, one in _items(entry.get("regions"))
        ]
        attributes = _attributes(entry.get("file_attributes"), _at(declared, "file"))
        images.append(_Image(key, name, attributes, regions))
    return images


def _at(entry: Any, key: str, default: Any = None) -> Any:
    return entry.get(key, default) if isinstance(entry, dict) else default


def _items(entries: Any) -> Iterable[tuple[str, Any]]:
    """Version 1 has an object with numbers for keys, where version 2 has a list."""
    if isinstance(entries, list):
        return ((str(number), entry) for number, entry in enumerate(entries))
    return entries.items() if isinstance(entries, dict) else ()


def _attributes(given: Any, declared: Any) -> _Attributes:
    """An option whose id is a number is called by its description, which a project has."""
    found = {}
    for name, value in _items(given):
        options = _at(_at(declared, name), "options")
        ticked = [one for one, on in value.items() if on] if isinstance(value, dict) else [value]
        texts = filter(None, (str(one).strip() for one in ticked if one is not None))
        if own := [str((text.isdecimal() and _at(options, text)) or text) for text in texts]:
            found[name] = own
    return found


def _class_attribute(attributes: Sequence[_Attributes], source: Source) -> str | None:
    """VIA has no classes, only attributes that its user makes up."""
    names = list(dict.fromkeys(name for own in attributes for name in own))
    given, candidates = source.options.label_column, [n for n in names if n not in _PROPERTIES]
    if given is not None and given in ("", *names):
        return given or None
    if given is None and len(candidates) < 2:
        return next(iter(candidates), None)
    ways = []
    for name in candidates[:_MOST_WAYS]:
        values = dict.fromkeys(value[:30] for own in attributes for value in own.get(name, ()))
        purpose = f'to take "{name}" for the class ({some_of(values, 3)})'
        ways.append(Way(purpose, {"label_column": name}))
    cause = f'no attribute "{given}" is set' if given else "several attributes could be the class"
    raise TfrecError(
        f"{source.path}: {cause} (there are: {some_of(names, 20) or 'none'})",
        ways=[*ways, Way("to take none of them", {"label_column": ""})],
    )


def _shape(geometry: Any, attributes: _Attributes, chosen: str | None, source: Source) -> Shape:
    shape = _geometry(geometry)
    label, *more = attributes.get(chosen, [""]) if chosen else [UNNAMED_CLASS]
    if shape.corners and not label:
        raise SampleError(f'a region has no "{chosen}", which is the class', "bad-box")
    source.omit("further region labels", len(more))
    omit_other_fields(source, attributes, {*_PROPERTIES, chosen or ""})
    properties = {
        name: attributes[name][0] for name in _PROPERTIES - {chosen} if name in attributes
    }
    return shape._replace(label=label, properties=properties)


def _geometry(given: Any) -> Shape:
    def read(*names: str) -> list[float]:
        return shapes.numbers(*(_at(given, name) for name in names))

    match kind := _at(given, "name"):
        case "rect":
            x, y, width, height = read("x", "y", "width", "height")
            return shapes.rectangle((x, y, x + width, y + height))
        case "circle":
            x, y, radius = read("cx", "cy", "r")
            return shapes.ellipse((x, y), (radius, radius), kind="circles")
        case "ellipse":
            x, y, across, down = read("cx", "cy", "rx", "ry")
            (radians,) = shapes.numbers(given.get("theta") or 0)
            return shapes.ellipse((x, y), (across, down), math.degrees(radians))
        case "polygon":
            xs, ys = ([n for _, n in _items(given.get(f"all_points_{axis}"))] for axis in "xy")
            if len(xs) != len(ys):
                raise SampleError(f"a polygon has {len(xs)} x and {len(ys)} y", "bad-box")
            corners = shapes.places(list(map(list, zip(xs, ys, strict=True))), 1)
            return shapes.polygon_or_line(corners)
        case "point":
            x, y = read("cx", "cy")
            return Shape(shapes.POINTS, points=[("", x, y, VISIBLE)])
        case "polyline":
            return Shape("polylines")
    raise SampleError(f"a region has the unknown shape {kind!r:.40}", "bad-box")
