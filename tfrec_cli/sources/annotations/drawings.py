"""From a labelling tool's annotation of each image to samples. The tools' readers share this."""

import json
import marshal
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import SampleError, TfrecError, UsageError, Way
from tfrec_cli.core.sample import IMAGE, LABEL, REGIONS, BoxFormat, Label, Sample
from tfrec_cli.core.text import by_count, counted, some_of
from tfrec_cli.features.label import LabelFormat
from tfrec_cli.images.geometry import Size
from tfrec_cli.sources.annotations.boxfields import SourceObject, declare_boxes, object_fields
from tfrec_cli.sources.annotations.shapes import (
    BOX,
    SKELETON,
    Figure,
    Shape,
    as_object,
    declared_skeleton,
    figures_of,
    point_names,
    skeleton_for,
)
from tfrec_cli.sources.annotations.statedsizes import with_box_scale
from tfrec_cli.sources.formats.folders import images_of
from tfrec_cli.sources.kind import (
    OUTLINE_OPTIONS,
    ClassName,
    Declaration,
    Found,
    Source,
    Unannotated,
)
from tfrec_cli.sources.spool import TemporaryValues

OPTIONS = ("images", *OUTLINE_OPTIONS, "keypoints", "masks", "pair")  # that all such tools take


class Drawing(NamedTuple):
    """One image, and what was drawn on it."""

    sample: Sample  # with only its image
    size: Size | None
    shapes: Sequence[Shape]
    tags: Sequence[str] = ()  # classes of the whole image
    address: str = ""  # what its tool calls the image, if two addresses may lead to one file


_Drawings = Sequence[tuple[Drawing, list[Figure]]]


def samples_of(
    found: Iterable[Drawing | Found],
    source: Source,
    classes: Sequence[str] = (),
    *,
    in_fractions: bool = False,
) -> Iterator[Found]:
    """Tags are the labels where nothing is drawn at all. `classes` are those that are declared."""
    with TemporaryValues() as outlines:
        yield from _samples(found, source, classes, outlines, in_fractions=in_fractions)


def _samples(
    found: Iterable[Drawing | Found],
    source: Source,
    classes: Sequence[str],
    outlines: TemporaryValues,
    *,
    in_fractions: bool,
) -> Iterator[Found]:
    drawings, kinds = list[tuple[Drawing, list[Figure]]](), Counter[str]()
    for one in found:
        if not isinstance(one, Drawing):
            yield one
            continue
        kinds.update(shape.kind for shape in one.shapes)
        shapes = (_put_aside(shape, outlines, source) for shape in one.shapes)
        drawings.append((one._replace(shapes=()), figures_of(shapes, source)))
    addresses: dict[str, dict[str, None]] = defaultdict(dict)
    for one, _ in drawings:
        addresses[one.sample.fields[IMAGE].path][one.address] = None
    for one, _ in drawings:
        if len(own := addresses[one.sample.fields[IMAGE].path]) > 1:
            message = f"this one file is all that was found for {some_of(own, 3)}"
            yield one.sample.problem("skipped", "ambiguous-file", message)
    drawings = [pair for pair in drawings if len(addresses[pair[0].sample.fields[IMAGE].path]) == 1]
    if any(figures for _, figures in drawings):
        _refuse_masks_of_boxes(drawings, source)
        yield from declare_boxes(source, BoxFormat("drawn", relative=in_fractions))
        samples = _with_objects(drawings, source, classes, outlines)
        yield from samples if in_fractions else with_box_scale(samples)
    elif (
        drawings
        and kinds
        and not (source.options.unannotated or any(one.tags for one, _ in drawings))
    ):
        listed = ", ".join(counted(count, kind) for kind, count in by_count(kinds).items())
        raise TfrecError(
            f"{source.path}: all that is drawn has no place in a record ({listed})",
            ways=[Way("to take the images alone", {"unannotated": "keep"})],
        )
    else:
        yield from _with_tags([one for one, _ in drawings], source, classes)


def _put_aside(shape: Shape, outlines: TemporaryValues, source: Source) -> Shape:
    """Outlines would be most of the memory."""
    if not (shape.outline and source.options.outline_fields):
        return shape._replace(outline=())
    return shape._replace(outline=[outlines.put(marshal.dumps(list(shape.outline)))])


def _fetched(figure: Figure, outlines: TemporaryValues) -> Figure:
    parts = [
        one._replace(outline=marshal.loads(outlines.get(one.outline[0]))) if one.outline else one
        for one in figure.parts
    ]
    return figure._replace(parts=parts)


def _refuse_masks_of_boxes(drawings: _Drawings, source: Source) -> None:
    options = source.options
    kinds = (one.kind for _, figures in drawings for own in figures for one in own.parts)
    if options.may_paint_masks and not options.asks_for_outlines and set(kinds) <= {BOX, SKELETON}:
        raise UsageError(
            f"--schema {options.schema} needs masks or outlines, and {source.path} has only boxes",
            ways=[Way("to paint each box whole", {"polygons": True})],
        )


def _with_objects(
    drawings: _Drawings, source: Source, classes: Sequence[str], outlines: TemporaryValues
) -> Iterator[Found]:
    everything = [one for _, figures in drawings for one in figures if one.fill is None]
    posed = (one for one in everything if one.points and not declared_skeleton(one))
    loose = skeleton_for(name for figure in posed for name in point_names(figure))
    used = dict.fromkeys(figure.label for figure in everything)
    names = (name for name in classes if name not in loose.names or name in used)
    ids = _numbered([*names, *used], 1) if classes else {}
    yield from (ClassName(number, name, source.path) for name, number in ids.items())
    for (sample, size, _, tags, _), figures in drawings:
        source.omit("tags", len(tags))
        objects, regions = list[SourceObject](), []
        try:
            for one in (_fetched(figure, outlines) for figure in figures):
                if one.fill is not None:
                    regions.append((len(objects), one.fill, json.dumps(one.parts[0].outline)))
                elif own := as_object(one, ids.get(one.label, one.label), loose, source):
                    objects.append(own)
        except SampleError as error:
            yield sample.problem("skipped", error.code, str(error))
            continue
        fields = object_fields(source, objects, size) | ({REGIONS: regions} if regions else {})
        whole = sample.with_fields(fields)
        yield whole if objects else Unannotated(whole, "it has no objects", default="keep")


def _with_tags(
    drawings: Sequence[Drawing], source: Source, classes: Sequence[str]
) -> Iterator[Found]:
    used = [tag for one in drawings for tag in one.tags]
    ids = _numbered([*classes, *used], 0) if classes and used else {}
    yield from (ClassName(number, name, source.path) for name, number in ids.items())
    if is_list := any(len(set(one.tags)) > 1 for one in drawings):
        yield Declaration(LABEL, LabelFormat(is_list=True))
    for sample, _, _, tags, _ in drawings:
        labels: tuple[Label, ...] = tuple(ids.get(tag, tag) for tag in dict.fromkeys(tags))
        if labels:
            yield sample.with_fields({LABEL: labels if is_list else labels[0]})
        else:
            yield Unannotated(sample, "nothing is drawn on it, and it has no tag")


def _numbered(names: Iterable[str], first: int) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names), first)}


def other_images(source: Source, described: Container[str], reason: str) -> Iterator[Found]:
    """The images in a source's folder that no annotation file is about, by absolute path."""
    if not source.is_dir:
        return
    for folder, name, image in images_of(source, notes_others=False):
        if isinstance(image, Problem):
            yield image
        elif storage.absolute(image.path) not in described:
            sample = Sample(name, {IMAGE: image}, split=source.split_within(folder))
            yield Unannotated(sample, reason)


def json_files(source: Source) -> list[str]:
    paths = source.survey.files(".json") if source.is_dir else [source.path]
    return [path for path in paths if storage.suffix_of(path) == ".json"]
