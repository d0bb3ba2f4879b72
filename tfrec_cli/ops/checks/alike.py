"""Small records that differ only in their raw pixels, so that one can be examined for all.

No check but `--lint` looks at the values of integer pixels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.records.columns import example_at, parse_columns
from tfrec_cli.records.example import Example


class AlikeRecords(NamedTuple):
    """Some records in a row."""

    models: dict[int, Example]  # by their place, those that are like no earlier one
    firsts: list[int]  # the place of each record's model
    pixels: list[bytes]


def alike_records(payloads: Sequence[bytes], spec: RecordSpec) -> AlikeRecords | None:
    if len(spec.images) != 1 or spec.masks or spec.key("file"):
        return None
    (image,) = spec.images
    if image.form != "raw" or image.dtype_key or np.dtype(image.dtype).kind not in "iu":
        return None
    columns = parse_columns(payloads)
    if not (columns and image.key in columns and columns[image.key].has_even_bytes):
        return None
    varying = (one for key, one in columns.items() if key != image.key and not one.is_constant)
    rows = zip(range(len(payloads)), *(one.hashable() for one in varying), strict=True)
    seen: dict[object, int] = {}
    firsts = [seen.setdefault(row[1:], row[0]) for row in rows]
    if len(seen) > len(payloads) / 2:
        return None
    models = {place: example_at(columns, place) for place in seen.values()}
    if any(image.stated_pixels(model) is None for model in models.values()):
        return None
    return AlikeRecords(models, firsts, columns[image.key].values.tolist())
