"""What some of a source's masks hold. They are decoded in the workers."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Array, Blob
from tfrec_cli.core.values import Colour
from tfrec_cli.images.formats import sniff
from tfrec_cli.sources.kind import Source

_MOST_COLOURS = 512
_RAMPS_OF_A_BLUR = 0.2  # pixels between their two neighbours in value, for each step in value
_NOISY_COLOURS, _SOLID_SHARE, _JPEG_ERROR = 16, 0.3, 48


class MaskEvidence(NamedTuple):
    """One mask of 8 bits. A gray value is a colour with three equal parts."""

    path: str
    pixels: dict[Colour, int]  # of the commonest colours
    solid: list[Colour]  # those that fill areas, and are not only on edges
    palette: dict[int, Colour]  # the entries in use
    is_jpeg: bool
    has_ramps: bool
    is_in_alpha: bool  # it has one colour, and alpha varies
    area: int = 2

    @property
    def is_painted(self) -> bool:
        return not self.palette and any(len(set(colour)) > 1 for colour in self.pixels)

    @property
    def is_smoothed(self) -> bool:
        """Without a filled area there is no edge, and ramps are only narrow stripes."""
        is_noisy = len(self.pixels) >= _NOISY_COLOURS and len(self.solid) <= 2
        return self.is_jpeg or (bool(self.solid) and (self.has_ramps or is_noisy))

    @property
    def values(self) -> set[int]:
        return set(self.palette) or {colour[0] for colour in self.pixels}


def gather_evidence(masks: Sequence[Blob], source: Source) -> list[MaskEvidence]:
    tasks = [(mask, source.records.max_pixels) for mask in masks]
    return list(filter(None, source.records.attempt(_evidence, tasks)))


def solid_pixels(masks: Sequence[MaskEvidence]) -> Counter[Colour]:
    """Of each colour, in the masks where it fills areas."""
    counts = Counter[Colour]()
    for mask in masks:
        counts.update({colour: mask.pixels[colour] for colour in mask.solid})
    return counts


def solid_colours(masks: Sequence[MaskEvidence]) -> list[Colour]:
    """In order, from black. Near ones are one, where JPEG or a blur may have made them."""
    found: list[Colour] = []
    has_noise = any(mask.is_jpeg or len(mask.pixels) >= _NOISY_COLOURS for mask in masks)
    for colour, _ in solid_pixels(masks).most_common():
        if not (has_noise and any(math.dist(colour, other) < _JPEG_ERROR for other in found)):
            found.append(colour)
    if len(found) == 1:  # thin lines fill no area
        seen = (colour for mask in masks for colour in mask.pixels)
        farthest = max(seen, key=lambda colour: math.dist(colour, found[0]))
        found += [farthest] if math.dist(farthest, found[0]) >= _JPEG_ERROR else []
    return sorted(found)


def _evidence(task: tuple[Blob, int], _: Any) -> MaskEvidence | None:
    """A mask that cannot be read is reported in its turn."""
    import numpy as np

    from tfrec_cli.images.decoders import open_image
    from tfrec_cli.images.maskcolours import packed_colours, unpack, used_palette

    try:
        data = storage.read_blob(task[0])
        image = open_image(data, task[1]) if sniff(data) else None
    except (TfrecError, OSError):
        return None
    if image is None or image.mode[0] not in "1LPR":
        return None
    if image.mode == "1":
        return MaskEvidence(task[0].path, {(0, 0, 0): 1, (1, 1, 1): 1}, [], {}, False, False, False)
    painted = packed_colours(image)
    is_in_alpha = image.mode in ("LA", "RGBA") and painted.min() == painted.max()
    if is_in_alpha := is_in_alpha and len(set(image.getchannel("A").getextrema())) > 1:
        painted = packed_colours(image.getchannel("A"))
    corner = painted[:-2, :-2]
    inner = corner[(corner == painted[2:, :-2]) & (corner == painted[:-2, 2:])]
    inside = dict(zip(*(one.tolist() for one in np.unique(inner, return_counts=True)), strict=True))
    colours, counts = np.unique(painted, return_counts=True)
    order = np.argsort(-counts, kind="stable")[:_MOST_COLOURS]
    common = dict(zip(colours[order].tolist(), counts[order].tolist(), strict=True))
    return MaskEvidence(
        task[0].path,
        {unpack(colour): count for colour, count in common.items()},
        [
            unpack(one)
            for one, count in common.items()
            if inside.get(one, 0) >= _SOLID_SHARE * count
        ],
        used_palette(image),
        sniff(data) == "jpeg",
        len(common) > 2 and _has_ramps(painted),
        is_in_alpha,
        painted.size,
    )


def _has_ramps(painted: Array) -> bool:
    """An exact edge is one step. A blurred one climbs through values that lie between."""
    import numpy as np

    ordered = painted.astype(np.int32)  # a blend of two packed colours lies between them
    steps = ramps = 0
    for axis in (0, 1):
        slopes = np.moveaxis(np.sign(np.diff(ordered, axis=axis)), axis, 0)
        steps += int(np.count_nonzero(slopes))
        ramps += int(np.count_nonzero(slopes[1:] * slopes[:-1] > 0))
    return ramps >= _RAMPS_OF_A_BLUR * steps > 0 and steps < painted.size * 0.9
