"""Masks that are painted in colours: from each colour to its class."""

from collections.abc import Mapping

import numpy as np
from PIL import Image

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import colour_text, plural, some_of
from tfrec_cli.core.values import Colour

_WIDEST_EDGE, _FARTHEST = 6, 48  # in pixels, and in the space of colours
VOID = 255  # Pascal VOC's palette index for the pixels of no class


def packed_colours(image: Image.Image) -> Array:
    """Each pixel's red, green and blue as one number. Alpha is ignored."""
    pixels = np.asarray(image.convert("RGBA") if image.mode != "RGBA" else image)
    return np.asarray(pixels.view("<u4")[..., 0] & 0xFFFFFF)


def pack(colour: Colour) -> int:
    return int.from_bytes(bytes(colour), "little")


def unpack(packed: int) -> Colour:
    return packed & 0xFF, packed >> 8 & 0xFF, packed >> 16


def used_palette(image: Image.Image) -> dict[int, Colour]:
    if image.mode != "P":
        return {}
    flat = [*(image.getpalette() or []), *bytes(3 * 256)]
    indices = (index for index, count in enumerate(image.histogram()) if count)
    return {n: (flat[3 * n], flat[3 * n + 1], flat[3 * n + 2]) for n in indices}


def nearest_classes(image: Image.Image, colours: Mapping[Colour, int], table: str) -> Array:
    """An area of one colour that is far from all is no blurred edge, but a class of its own."""
    painted = packed_colours(image)
    present, places = np.unique(painted, return_inverse=True)
    parts = present.astype("<u4").view(np.uint8).reshape(-1, 1, 4)[..., :3].astype(np.int32)
    distances = np.square(parts - np.array(list(colours))).sum(axis=2)
    places, step = places.reshape(painted.shape), _WIDEST_EDGE
    corner = places[:-step, :-step]
    is_area = (corner == places[step:, :-step]) & (corner == places[:-step, step:])
    is_area &= (corner == places[step:, step:]) & (corner == places[1:, 1:][: 1 - step, : 1 - step])
    far = corner[is_area & (distances.min(axis=1) > _FARTHEST**2)[corner]]
    if len(far) >= step**2:
        colour = colour_text(unpack(int(present[np.bincount(far).argmax()])))
        message = (
            f"it has an area of {colour}, which {table} lacks; --map-mask {colour}=CLASS adds it"
        )
        raise SampleError(message, "mask-colour")
    return np.asarray(np.array(list(colours.values()), np.int32)[distances.argmin(axis=1)][places])


def classes_of_colours(
    image: Image.Image, colours: Mapping[Colour, int], table: str, others: int | None
) -> Array:
    """`table` names the place of the colours, for the error about one that it lacks."""
    painted = packed_colours(image)
    classes, is_known = looked_up(painted, {pack(one): n for one, n in colours.items()})
    if image.mode == "P":
        is_void = ~is_known & (np.asarray(image) == VOID)
        classes[is_void], is_known = VOID, is_known | is_void
    if is_known.all():
        return classes
    if others is not None:
        return np.where(is_known, classes, others)
    unknown, counts = np.unique(painted[~is_known], return_counts=True)
    listed = (
        f"{colour_text(unpack(int(unknown[n])))} ({plural(int(counts[n]), 'pixel')})"
        for n in np.argsort(-counts, kind="stable")
    )
    raise SampleError(
        f"it has {plural(len(unknown), 'colour')} that {table} lacks: {some_of(listed, 3)}; "
        "--map-mask R,G,B=CLASS adds one, and '*=CLASS' all others",
        "mask-colour",
    )


def looked_up(values: Array, table: Mapping[int, int]) -> tuple[Array, Array]:
    """What a table has for each value, and where it has anything."""
    keys = np.array(sorted(table))
    places = np.minimum(np.searchsorted(keys, values), len(keys) - 1)
    found = np.array([table[key] for key in keys.tolist()], np.int32)
    return found[places], keys[places] == values
