"""Whether TFDS can read a record as its features.json describes it."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable

from tfrec_cli.core.errors import SampleError
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.features.numbers import report_non_finite
from tfrec_cli.features.steps import common_length
from tfrec_cli.features.tensorarrays import tensor_array
from tfrec_cli.features.tensorlayout import TensorLayout
from tfrec_cli.images import probe


def check_layouts(layouts: Iterable[TensorLayout], record: RecordCheck) -> None:
    lengths = defaultdict[str, dict[str, int]](dict)  # by time axis
    for layout in layouts:
        try:
            length = layout.length(record.example)
            if layout.per_step:
                lengths[layout.levels[0].key][layout.name] = length
            _check_values(layout, record)
        except SampleError as error:
            is_named = error.message.startswith('"')
            record.report(error.code, error.message if is_named else f'"{layout.name}": {error}')
    for own in lengths.values():
        try:
            common_length(own)
        except SampleError as error:
            record.report(error.code, error.message)


def _check_values(layout: TensorLayout, record: RecordCheck) -> None:
    spec, found = record.spec[layout.key], record.example.values(layout.key)
    if layout.encoding == "image":
        for data in found:
            _check_image(data, layout, record.max_pixels)
    elif layout.encoding != "none" and not spec.storage:  # pictures are checked as such
        array = tensor_array(record.example, layout)
        report_non_finite(layout.name, array, record)
    elif layout.class_count and (label := max(found, default=0)) >= layout.class_count:
        message = f"is {label}, and features.json gives it {layout.class_count:,} classes"
        if not (spec.has_meaning and record.spec.class_names):  # else the class map reports it
            record.report("label-range", f'"{layout.name}" {message}')


def _check_image(data: bytes, layout: TensorLayout, max_pixels: int) -> None:
    if not data:
        raise layout.misfit("has an empty value")
    header = None
    with contextlib.suppress(SampleError):  # that is a bad image
        header = probe.read_header(data, max_pixels, whole=False)
    if header and any(
        a not in (None, b)
        for a, b in zip(layout.shape, (header.height, header.width), strict=False)
    ):
        raise layout.misfit(f"is {header.height} x {header.width}")
