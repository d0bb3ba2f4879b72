"""Masks that are painted in colours: from each colour to its class."""

from collections.abc import Mapping

import numpy as np
from PIL import Image

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import plural, some_of

Colour = tuple[int, int, int]
VOID = 255  # Pascal VOC's palette index for the pixels of no class


def packed_colours(image: Image.Image) -> Array:
    """Each pixel's red, green and blue as one number. Alpha is ignored."""
    pixels = np.asarray(image.convert("RGBA") if image.mode != "RGBA" else image)
    return np.asarray(pixels.view("<u4")[..., 0] & 0xFFFFFF)


def pack(colour: Colour) -> int:
    return int.from_bytes(bytes(colour), "little")


def classes_of_colours(image: Image.Image, colours: Mapping[Colour, int], table: str) -> Array:
    """`table` names the place of the colours, for the error about one that it lacks."""
    painted = packed_colours(image)
    classes, is_known = looked_up(painted, {pack(one): n for one, n in colours.items()})
    if image.mode == "P":
        is_void = ~is_known & (np.asarray(image) == VOID)
        classes[is_void], is_known = VOID, is_known | is_void
    if is_known.all():
        return classes
    unknown, counts = np.unique(painted[~is_known], return_counts=True)
    listed = (
        f"{','.join(map(str, int(unknown[n]).to_bytes(3, 'little')))} "
        f"({plural(int(counts[n]), 'pixel')})"
        for n in np.argsort(-counts, kind="stable")
    )
    raise SampleError(
        f"it has {plural(len(unknown), 'colour')} that {table} lacks: {some_of(listed, 3)}; "
        "--map-mask R,G,B=CLASS adds one",
        "mask-colour",
    )


def looked_up(values: Array, table: Mapping[int, int]) -> tuple[Array, Array]:
    """What a table has for each value, and where it has anything."""
    keys = np.array(sorted(table))
    places = np.minimum(np.searchsorted(keys, values), len(keys) - 1)
    found = np.array([table[key] for key in keys.tolist()], np.int32)
    return found[places], keys[places] == values
