"""Grouping the records of a block that every check would judge alike, so that one stands for all.

No check looks at a file name or an id, or at a lone number or word without a role. Only `--lint`
looks at the values of integer pixels, and it does so for all of a block at once.
"""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.features.image.lint import may_be_blank, shades_of
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.spec import FeatureSpec, Hint, RecordSpec
from tfrec_cli.images.quality import SIDE, Grays, in_gray
from tfrec_cli.records.block import Column, RecordBlock, first_rows
from tfrec_cli.records.example import Example


class RecordGroups(NamedTuple):
    """The groups of one block."""

    models: dict[int, Example]  # the first record of each, by its row
    firsts: list[int]  # for each record, the row of its model
    images: Column
    grays: Sequence[tuple[Array, Grays]] = ()  # for `--lint`: some rows, and their pictures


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


def with_grays(groups: RecordGroups, block: RecordBlock, spec: RecordSpec) -> RecordGroups | None:
    """A picture that may be blank stands only for itself."""
    if not spec.images:
        return groups
    image, count, firsts = spec.images[0], len(block), np.array(groups.firsts)
    items, by_layout = groups.images.firsts(), dict[tuple[tuple[int, ...], ...], list[int]]()
    for row, model in groups.models.items():
        if (like := image.stated_pixels(model)) is not None:
            by_layout.setdefault((like.shape, like.strides), []).append(row)
    is_flat, stacks = np.zeros(count, bool), []
    for (shape, strides), models in by_layout.items():
        if min(shape[:2]) > SIDE:
            return None
        rows = np.flatnonzero(np.isin(firsts, models))
        data = b"".join([items[row] for row in rows.tolist()])
        dtype, steps = np.dtype(image.dtype).newbyteorder("<"), (len(data) // len(rows), *strides)
        stack = in_gray(np.ndarray((len(rows), *shape), dtype, data, strides=steps)).transpose(
            1, 2, 0
        )
        stacks.append((rows, Grays(stack, (shape[1], shape[0]), shades_of(image, spec))))
        is_flat[rows] = may_be_blank(stack)
    parted = first_rows(count, [firsts, is_flat * np.arange(1, count + 1)]).tolist()
    known = groups.models
    own = {n: known.get(n) or block.example(n) or Example({}) for n in dict.fromkeys(parted)}
    return RecordGroups(own, parted, groups.images, stacks)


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
