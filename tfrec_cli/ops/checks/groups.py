"""Grouping the records of a block that every check would judge alike, so that one stands for all.

No check but `--lint` looks at the values of integer pixels, at a file name or an id, or at a lone
number or word without a role.
"""

from collections.abc import Container
from typing import NamedTuple

import numpy as np

from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.spec import FeatureSpec, Hint, RecordSpec
from tfrec_cli.records.block import Column, RecordBlock, first_rows
from tfrec_cli.records.example import Example


class RecordGroups(NamedTuple):
    """The groups of one block."""

    models: dict[int, Example]  # the first record of each, by its row
    firsts: list[int]  # for each record, the row of its model
    images: Column


def group_records(
    block: RecordBlock, spec: RecordSpec, read: Container[str] = ()
) -> RecordGroups | None:
    """None where each record must be looked at. The caller `read`s the values of some more keys."""
    image = next(iter(spec.images), None)
    if spec.images[1:] or spec.masks or spec.key("file") or (image and not _is_opaque(image)):
        return None
    if not block.is_worth_columns:
        return None
    traits = []
    for key in block.keys:
        column = block.column(key)
        if image and key == image.key:
            if column.counts.max() > 1:
                return None
            traits.append(column.sizes * 8 + column.types + 1)
        elif key in read or not spec.has_seen([key]) or _is_read(column, spec[key]):
            traits.append(column.codes)
        else:
            traits.append((column.counts * 2 + (column.sizes > 0)) * 8 + column.types + 1)
    firsts = first_rows(len(block), traits).tolist()
    models = {row: block.example(row) or Example({}) for row in dict.fromkeys(firsts)}
    if image and any(
        image.items(one) and image.stated_pixels(one) is None for one in models.values()
    ):
        return None
    return RecordGroups(models, firsts, block.column(image.key if image else ""))


def _is_opaque(image: ImageStorage) -> bool:
    is_plain = image.form == "raw" and image.is_plain_raw and not image.dtype_key
    return is_plain and np.dtype(image.dtype).kind in "iu"


def _is_read(column: Column, spec: FeatureSpec) -> bool:
    if spec.has_meaning and spec.role not in ("filename", "source_id"):
        return True
    if spec.tensor_dtype or Hint.SUBJECT in spec.hints or column.counts.max() > 1:
        return True
    if "float" in column.type_counts and not np.isfinite(column.values("float")).all():
        return True
    if spec.has_meaning or "bytes" not in column.type_counts:
        return False
    words = b"".join(column.values("bytes"))
    return b" " in words or b"\0" in words
