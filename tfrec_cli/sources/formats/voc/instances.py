"""`--instance-masks` for Pascal VOC: each object's mask, from SegmentationObject."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from tfrec_cli import storage
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import BOXES, IMAGE, MASK, STATED_SIZE, Blob, Box, BoxFormat, Sample
from tfrec_cli.features.label import NO_CLASS
from tfrec_cli.features.maskformat import MaskFormat
from tfrec_cli.images.geometry import Window, intersection_over_union
from tfrec_cli.sources.annotations.boxfields import (
    SourceObject,
    declare_boxes,
    make_box,
    object_fields,
)
from tfrec_cli.sources.kind import ClassName, Found, Source, Unannotated
from tfrec_cli.sources.masks.colourtables import read_table, table_near
from tfrec_cli.sources.masks.idmasks import IdMask, Instance, find_instances

_MIN_IOU = 0.2  # of a box and the box around its mask
_IOU_TOLERANCE = 0.1  # the order of the XML is kept if it fits only this much worse


def with_instances(
    found: Iterable[Found], mask_for: Callable[[str], Blob | None], source: Source
) -> Iterator[Found]:
    """An object has its class from the XML, or where there is none, from SegmentationClass."""
    yield from declare_boxes(source, BoxFormat("xyxy"))
    samples, masks, class_format = [], [], None
    for one in found:
        if not isinstance(one, Sample):
            yield one
            continue
        try:
            ids = mask_for(one.fields[IMAGE].path)
        except SampleError as error:
            yield one.problem("skipped", error.code, str(error))
            continue
        classes = one.fields.pop(MASK, None)
        if classes and not class_format:
            class_format, names = _class_format(classes, source)
            yield from names
        if ids:
            samples.append(one)
            masks.append(IdMask(ids, classes, class_format or MaskFormat()))
        else:
            bare = one._replace(fields={IMAGE: one.fields[IMAGE]})
            yield Unannotated(bare, "it has no mask in SegmentationObject")
    for sample, own in zip(samples, find_instances(masks, source), strict=True):
        try:
            if isinstance(own, SampleError):
                raise own
            objects = _objects(sample.fields.get(BOXES), own.objects, source)
        except SampleError as error:
            yield sample.problem("skipped", error.code, str(error))
        else:
            size = sample.fields.get(STATED_SIZE, own.size)
            yield sample.with_fields(object_fields(source, objects, size))


def _class_format(mask: Blob, source: Source) -> tuple[MaskFormat, list[ClassName]]:
    given, encoding = source.options.mask_colors, source.options.text_encoding
    if not (path := given or table_near(storage.parent(mask.path))):
        return MaskFormat(), []
    table = read_table(path, encoding)
    names = [ClassName(number, name, table.path) for number, name in table.names.items()]
    return MaskFormat(table.colours, table=table.path, is_guessed=not given), names


def _objects(
    boxes: Sequence[Box] | None, instances: Sequence[Instance], source: Source
) -> list[SourceObject]:
    if not boxes:
        known = [
            one for one in instances if one.label is not None and one.label not in NO_CLASS[1:]
        ]
        source.omit("classless object masks", len(instances) - len(known))
        return [
            SourceObject(make_box(shape.corners or (), "xyxy", label or 0, {}), shape.outline)
            for _, label, shape in known
        ]
    matches = _matches(boxes, [one.shape.corners or (0, 0, 0, 0) for one in instances])
    for number, box in enumerate(boxes):
        if number not in matches:
            cause = f"SegmentationObject has no mask that fits box {number} ({box.label})"
            raise SampleError(cause, "bad-mask")
    source.omit("boxless object masks", len(instances) - len(boxes))
    return [SourceObject(box, instances[matches[n]].shape.outline) for n, box in enumerate(boxes)]


def _matches(boxes: Sequence[Box], frames: Sequence[Window]) -> dict[int, int]:
    """VOC numbers the masks in the order of the XML. Where another fits better, that is taken."""
    overlaps = {
        (first, second): intersection_over_union(box[:4], frame)
        for first, box in enumerate(boxes)
        for second, frame in enumerate(frames)
    }
    matches: dict[int, int] = {}
    for (box, frame), share in sorted(overlaps.items(), key=lambda item: -item[1]):
        if share >= _MIN_IOU and box not in matches and frame not in matches.values():
            matches[box] = frame
    in_order = [overlaps.get((number, number), 0) for number in range(len(boxes))]
    best = sum(map(overlaps.__getitem__, matches.items()))
    fits = min(in_order) >= _MIN_IOU and sum(in_order) >= best - _IOU_TOLERANCE
    return {number: number for number in range(len(boxes))} if fits else matches
