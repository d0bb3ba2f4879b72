"""From the pixels of a mask's file to the classes that are stored."""

from collections.abc import Mapping

import numpy as np
from PIL import Image

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import plural, some_of
from tfrec_cli.core.values import Colour
from tfrec_cli.features.label import IGNORED_CLASS
from tfrec_cli.features.maskformat import MaskFormat
from tfrec_cli.images.arrayfiles import class_values, open_mask
from tfrec_cli.images.decoders import open_image
from tfrec_cli.images.formats import sniff
from tfrec_cli.images.maskcolours import (
    classes_of_colours,
    looked_up,
    nearest_classes,
    used_palette,
)


def read_classes(data: bytes, form: MaskFormat, mat_key: str | None, max_pixels: int) -> Array:
    is_blurred = form.edges and sniff(data) == "jpeg"
    mask = open_image(data, max_pixels) if is_blurred else open_mask(data, mat_key, max_pixels)
    return classes_in(mask, form)


def classes_in(mask: Array | Image.Image, form: MaskFormat) -> Array:
    """The class of each pixel.

    A gray mask holds class numbers, unless other masks are painted or all colours are gray.
    """
    if isinstance(mask, Image.Image):
        if form.is_in_alpha and mask.mode in ("LA", "RGBA"):
            mask = mask.getchannel("A")
        if form.edges == "snap" and mask.mode[0] in "1LPR":
            return remapped(nearest_classes(mask, form.colours, form.table), form.ids)
        if form.palette:
            _refuse_other_palette(used_palette(mask), form.palette)
    if form.colours and isinstance(mask, Image.Image) and mask.mode[0] in "1LPR":
        if mask.mode[0] in "1L":
            is_painted = form.are_painted or all(len(set(colour)) == 1 for colour in form.colours)
        else:
            is_painted = form.others is not None or not _holds_numbers(mask, form)
        if is_painted:
            return remapped(
                classes_of_colours(mask, form.colours, form.table, form.others), form.ids
            )
    classes = class_values(mask)
    if form.values:
        found, is_known = looked_up(classes, form.values)
        if not is_known.all():
            unknown = some_of(np.unique(classes[~is_known]).tolist())
            pixels = plural(int((~is_known).sum()), "pixel")
            raise SampleError(
                f"{pixels} have values that {form.table} lacks: {unknown}", "mask-range"
            )
        classes = found
    return remapped(classes, form.new_values)


def _refuse_other_palette(own: Mapping[int, Colour], usual: Mapping[int, Colour]) -> None:
    for index, colour in own.items():
        if usual.get(index, colour) != colour or (index not in usual and colour in usual.values()):
            raise SampleError(
                f"its palette gives the index {index} another colour than other masks do; "
                "--map-mask R,G,B=CLASS goes by the colours, and --map-mask 0=0 by the indices",
                "mask-colour",
            )


def _holds_numbers(mask: Image.Image, form: MaskFormat) -> bool:
    """Some tools write the classes' numbers into all three channels, or have another palette."""
    ids = {*form.colours.values(), IGNORED_CLASS}
    if not (found := [value for _, value in mask.getcolors(len(ids)) or ()]):
        return False
    if mask.mode == "P":
        flat = mask.getpalette() or []
        palette = dict(enumerate(zip(flat[0::3], flat[1::3], flat[2::3], strict=True)))
        indices = (value for value in found if isinstance(value, int))
        by_colour = {n: form.colours.get(palette.get(n, (0, 0, 0))) for n in indices}
        return form.is_guessed and all(
            n in ids and one in (n, None) for n, one in by_colour.items()
        )
    colours = {colour[:3] for colour in found if isinstance(colour, tuple)}
    are_numbers = all(len({*one}) == 1 and one[0] in ids for one in colours)
    return are_numbers and not colours <= form.colours.keys() and max(colours)[0] != IGNORED_CLASS


def remapped(classes: Array, changes: Mapping[int, int]) -> Array:
    if not changes:
        return classes
    found, is_known = looked_up(classes, changes)
    return np.where(is_known, found, classes)
