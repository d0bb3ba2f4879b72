"""The check of what a source's masks hold: it settles how they are read, or stops."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from tfrec_cli.core.errors import TfrecError, UsageError, Way
from tfrec_cli.core.sample import MASK, Blob
from tfrec_cli.core.text import colour_text, some_of
from tfrec_cli.core.values import Colour
from tfrec_cli.features.maskformat import OTHER_COLOURS
from tfrec_cli.sources.kind import Source
from tfrec_cli.sources.masks.colourtables import ColourTable, parse_colour
from tfrec_cli.sources.masks.evidence import (
    MaskEvidence,
    gather_evidence,
    solid_colours,
    solid_pixels,
)
from tfrec_cli.sources.sampling import spread

BLACK, WHITE = (0, 0, 0), (255, 255, 255)
_MASKS_OPENED, _MOST_CLASSES, _JPEG_ERROR = 12, 64, 16
_LEAST_PAINT, _MOST_PAINT = 0.002, 0.85  # shares of all pixels
_AS_STORED = {"map_mask": ["0=0"]}


class MaskVerdict(NamedTuple):
    """What the evidence adds to the options."""

    table: ColourTable | None = None  # for colours that nothing names
    snaps_to: Sequence[Colour] = ()
    palette: Mapping[int, Colour] = {}
    is_in_alpha: bool = False


def check_masks(
    masks: Sequence[Blob], source: Source, *, has_colours: bool, has_labels: bool
) -> MaskVerdict:
    """`masks` are a large sample. `has_colours` says that a table or an option lists them."""
    options = source.options
    if options.mask_edges == "snap" and not (has_colours or options.map_mask):
        raise UsageError("--mask-edges snap needs the values or colours: see --map-mask")
    seen = gather_evidence(spread(masks, _MASKS_OPENED), source)
    verdict = MaskVerdict(is_in_alpha=any(one.is_in_alpha for one in seen))
    smoothed = [one for one in seen if one.is_smoothed]
    is_settled = options.mask_edges or (has_colours and OTHER_COLOURS in options.map_mask)
    if not is_settled and len(smoothed) > len(seen) / 4:
        if not has_colours and _are_black_and_white_jpegs(seen):
            source.note_once("JPEG blurs the masks, so each pixel becomes black or white again")
            return verdict._replace(snaps_to=(BLACK, WHITE))
        raise _smoothed(smoothed[0], masks, source, has_colours=has_colours)
    if has_colours and OTHER_COLOURS in options.map_mask:
        _refuse_mistyped_colours(masks, source)
    if has_colours or options.mask_edges == "snap":
        return verdict
    if any(one.is_painted for one in seen):
        return verdict._replace(table=_table_of_colours(masks, source, has_labels=has_labels))
    if any(old == new for old, new in options.map_mask.items()):  # the values are meant
        return verdict
    _refuse_two_foregrounds(seen, source)
    return verdict._replace(palette=_shared_palette(seen, masks, source))


def _are_black_and_white_jpegs(seen: Sequence[MaskEvidence]) -> bool:
    found = solid_colours(seen)
    are_ends = len(found) == 2 and max(map(math.dist, found, (BLACK, WHITE))) < _JPEG_ERROR
    return are_ends and all(one.is_jpeg for one in seen if one.is_smoothed)


def _smoothed(
    example: MaskEvidence, masks: Sequence[Blob], source: Source, *, has_colours: bool
) -> TfrecError:
    cause = "is a JPEG" if example.is_jpeg else "has smoothed edges"
    ways, snap = [], {"mask_edges": "snap"}
    if has_colours:
        ways.append(Way("to give each pixel the nearest listed colour", snap))
    elif paint := _paint_over_photos(seen := gather_evidence(masks, source)):
        listed = [f"{colour_text(colour)}={number}" for number, colour in enumerate(paint, 1)]
        way = Way("to make all other colours the class 0", {"map_mask": [*listed, "*=0"]})
        return TfrecError(f"the mask {example.path} is painted over a picture", ways=[way])
    elif 1 < len(found := solid_colours(seen)) <= _MOST_CLASSES:
        are_gray = all(len(set(colour)) == 1 for colour in found)
        olds = (str(one[0]) if are_gray else colour_text(one) for one in found)
        changes = {old: str(new) for new, old in enumerate(olds)} | source.options.map_mask
        options = {**snap, "map_mask": [f"{old}={new}" for old, new in changes.items()]}
        ways.append(Way("to give each pixel the nearest of these values", options))
    if not (has_colours or example.is_painted):
        ways.append(Way("to store all values, as for a matte", {"mask_edges": "keep"}))
    return TfrecError(
        f"the mask {example.path} {cause}, so it has values between those of its classes", ways=ways
    )


def _paint(seen: Sequence[MaskEvidence]) -> dict[Colour, float]:
    """The colours that fill areas, with their shares. A sky does too, but has shades around it."""
    counts, area = solid_pixels(seen), sum(one.area for one in seen)

    def is_paint(colour: Colour) -> bool:
        shades = sum(n for one, n in counts.items() if math.dist(one, colour) < _JPEG_ERROR)
        return counts[colour] > max(_LEAST_PAINT * area, shades / 2)

    return {colour: counts[colour] / area for colour in filter(is_paint, solid_colours(seen))}


def _paint_over_photos(seen: Sequence[MaskEvidence]) -> list[Colour]:
    """If the rest is too much to be the edges of the paint."""
    is_exact = any(one.is_painted for one in seen) and not any(one.is_jpeg for one in seen)
    paint = _paint(seen) if is_exact else {}
    return list(paint) if sum(paint.values()) < _MOST_PAINT else []


def _refuse_mistyped_colours(masks: Sequence[Blob], source: Source) -> None:
    """With a class for all other colours, one that is mistyped would vanish into it."""
    given, seen = source.options.map_mask, gather_evidence(masks, source)
    listed = {parse_colour(old): old for old in given if "," in old}
    found = {colour for one in seen for colour in one.pixels}
    absent = [old for colour, old in listed.items() if colour not in found]
    unlisted = [one for one in _paint(seen) if one not in listed and one != BLACK]
    if absent and unlisted:
        meant = min(unlisted, key=partial(math.dist, parse_colour(absent[0]) or BLACK))
        mended = [
            f"{colour_text(meant) if old == absent[0] else old}={new}" for old, new in given.items()
        ]
        kept = [f"{old}={new}" for old, new in given.items()]
        kept += (f"{colour_text(one)}={given[OTHER_COLOURS]}" for one in unlisted)
        raise TfrecError(
            f"--map-mask: no mask that was opened has {absent[0]}, "
            f"and {colour_text(meant)} fills areas",
            ways=[
                Way(f"if {colour_text(meant)} is meant", {"map_mask": mended}),
                Way("if it is one of the other colours", {"map_mask": kept}),
            ],
        )


def _all_colours(masks: Sequence[Blob], source: Source) -> list[Colour]:
    return sorted({colour for one in gather_evidence(masks, source) for colour in one.pixels})


def _table_of_colours(masks: Sequence[Blob], source: Source, *, has_labels: bool) -> ColourTable:
    """Each colour is a class with its own name, as a folder is."""
    colours, options = _all_colours(masks, source), source.options
    if len(colours) > _MOST_CLASSES:
        raise TfrecError(
            f"the masks, such as {masks[0].path}, have over {_MOST_CLASSES} colours; name the "
            "class of each with --mask-colors FILE",
            ways=list(_ways_to_pictures(source)),
        )
    if has_labels or options.classes or options.map_mask:
        raise TfrecError(
            f"the masks, such as {masks[0].path}, have colours whose classes are unknown; "
            "--mask-colors FILE names them",
            ways=[_way_by_colour(colours, "to number the colours")],
        )
    names = [f"#{bytes(colour).hex()}" for colour in colours]
    source.note_once(
        "each colour of the masks is a class; --mask-colors FILE names and numbers them"
    )
    ids = {colour: number for number, colour in enumerate(colours)}
    return ColourTable("the sample of masks", dict(enumerate(names)), ids)


def _ways_to_pictures(source: Source) -> Iterator[Way]:
    options, purpose = source.options, 'to store them as they are, as "regions"'
    texts = [re.sub(f"^{MASK.name}=", "regions=", text) for text in options.match_texts]
    if texts != options.match_texts:
        yield Way(purpose, {"match": texts})
    elif len(folders := options.masks.paths) == 1 and not options.pair:
        yield Way(purpose, {"masks": (), "pair": [f"regions={folders[0]}"]})


def _way_by_colour(colours: Iterable[Colour], purpose: str) -> Way:
    return Way(purpose, {"map_mask": [f"{colour_text(one)}={n}" for n, one in enumerate(colours)]})


def _refuse_two_foregrounds(seen: Sequence[MaskEvidence], source: Source) -> None:
    """Some binary masks have 1 where others have 255, which trainers ignore."""
    by_top = {max(one.values): one for one in seen if max(one.values)}
    is_binary = all(one.values <= {0, 1} or one.values <= {0, 255} for one in seen)
    if source.options.map_mask or not is_binary or 255 not in by_top:
        return
    if 1 in by_top:
        cause = f"{by_top[1].path} has 1 for its foreground, and {by_top[255].path} has 255"
    elif source.options.schema == "deeplab":
        cause = f"the foreground of {by_top[255].path} is 255, which this schema ignores"
    else:
        return
    ways = Way("to make 255 the class 1", {"map_mask": ["255=1"]}), Way("to keep 255", _AS_STORED)
    raise TfrecError(cause, ways=ways)


def _shared_palette(
    seen: Sequence[MaskEvidence], masks: Sequence[Blob], source: Source
) -> dict[int, Colour]:
    """The indices are the classes only if each has one colour, and each colour one index."""
    firsts: dict[int | Colour, tuple[object, MaskEvidence]] = {}
    for mask in seen:
        for index, colour in mask.palette.items():
            for key, value in ((index, colour), (colour, index)):
                other, first = firsts.setdefault(key, (value, mask))
                is_shared = list(mask.palette.values()).count(colour) > 1
                if other != value and first is not mask and not (key is colour and is_shared):
                    colours = _all_colours(masks, source)
                    by_colour = [_way_by_colour(colours, "to go by the colours")]
                    raise TfrecError(
                        f"{some_of((first.path, mask.path))}: their palettes disagree on which "
                        "colour has which index",
                        ways=[
                            *(by_colour if len(colours) <= _MOST_CLASSES else ()),
                            Way("to go by the indices", _AS_STORED),
                        ],
                    )
    return {index: colour for mask in seen for index, colour in mask.palette.items()}
