"""The features that state an image's size, restated for the changed image."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any

from tfrec_cli.features.spec import Hint, RecordSpec
from tfrec_cli.images.frames import Shape
from tfrec_cli.records.example import Example, Feature

Resized = tuple[Shape, Shape]  # before and after
_SIDES = ("height", "width", "channels")


def restated_sizes(
    example: Example, spec: RecordSpec, shapes: Mapping[str, Resized]
) -> dict[str, Feature]:
    """`shapes` has those of each picture by its key, with the first image first."""
    old, new = next(iter(shapes.values()))
    by_role = {role: [side] for role, side in zip(_SIDES, new, strict=True)}
    if stored := list(example.values(spec.key("shape"))):
        is_width_first = stored[:2] == [old[1], old[0]] and old[0] != old[1]  # as in Pillow
        by_role["shape"] = list((new[1], new[0], new[2]) if is_width_first else new)[: len(stored)]
    cells: dict[str | None, Sequence[Any]] = {
        key: cell
        for role, cell in by_role.items()
        if (key := spec.key(role)) and spec[key].follows_from_image
    }
    for pair in (one.key for one in spec.pairs if one.key in shapes):
        keys = map(spec.of_pair(pair).get, _SIDES)
        cells |= {key: [side] for key, side in zip(keys, shapes[pair][1], strict=True)}
    return example.retyped(cells) | other_sizes(example, spec, list(shapes.values()))


def other_sizes(
    example: Example, spec: RecordSpec, shapes: Sequence[Resized]
) -> dict[str, Feature]:
    """The features without a role that are named like a size, and have that of an image."""
    found = {}
    for own in spec.sized:
        kind, cell = example.features.get(own.key, (None, ()))
        packing = _packing(cell) if kind == "bytes" else None
        numbers = list(struct.unpack(packing, cell[0]) if packing else cell)
        if new := next(filter(None, (_resized(numbers, own.hints, *one) for one in shapes)), None):
            found[own.key] = Feature(kind, [struct.pack(packing, *new)] if packing else new)
    return found


def sizes_of_steps(
    example: Example, spec: RecordSpec, shapes: Sequence[Resized]
) -> dict[str, list[Feature]]:
    """The same for feature lists."""
    lists = example.sequences or {}
    return {
        key: [other_sizes(Example({key: step}), spec, shapes).get(key, step) for step in lists[key]]
        for key in (own.key for own in spec.sized if own.key in lists)
    }


def _packing(cell: Sequence[bytes]) -> str | None:
    """The format of a shape that is stored as an array's bytes."""
    if len(cell) != 1:
        return None
    if len(cell[0]) in (16, 24) and not any(cell[0][4:8]):
        return f"<{len(cell[0]) // 8}q"
    return f"<{len(cell[0]) // 4}i" if len(cell[0]) in (8, 12) else None


def _resized(numbers: list[Any], hints: Hint, old: Shape, new: Shape) -> list[Any] | None:
    if Hint.SHAPE not in hints:
        side = 0 if Hint.HEIGHT in hints else 1
        return [new[side]] if numbers == [old[side]] else None
    if len(numbers) not in (2, 3):
        return None
    for old_pair, new_pair in ((old[:2], new[:2]), (old[1::-1], new[1::-1])):
        for start in range(len(numbers) - 1):  # the channels can be last or first
            if tuple(numbers[start : start + 2]) == old_pair:
                rest = [new[2] if n == old[2] else n for n in numbers]
                return [*rest[:start], *new_pair, *rest[start + 2 :]]
    return None
