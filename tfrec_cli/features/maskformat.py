"""How a source stores the classes in its masks."""

from collections.abc import Mapping
from typing import NamedTuple

from tfrec_cli.core.values import Colour

OTHER_COLOURS = "*"  # in `--map-mask`


class MaskFormat(NamedTuple):
    """A pixel goes through `colours`, or through `values` and `changes`, and then `ids`."""

    colours: Mapping[Colour, int] = {}  # the class of each, with `changes` made
    others: int | None = None  # the class of the colours that it lacks
    values: Mapping[int, int] = {}  # if any, the class of every value that a gray mask may have
    table: str = ""  # where these two are from
    is_guessed: bool = False  # the table was only found beside the masks
    are_painted: bool = False  # some masks have colours, so a gray one is painted too
    edges: str | None = None  # as `--mask-edges` says, or the evidence
    palette: Mapping[int, Colour] = {}  # of other masks, whose indices are classes
    is_in_alpha: bool = False
    scales: bool = False  # by `--scale-masks`
    changes: Mapping[int, int] = {}  # by `--map-mask`
    follows_classes: bool = False  # its classes are those of the class map, and get their ids
    ids: Mapping[int, int] = {}

    @property
    def new_values(self) -> dict[int, int]:
        """`changes` and `ids` as one step, without the values that stay."""
        both = {**self.ids, **{old: self.ids.get(new, new) for old, new in self.changes.items()}}
        return {old: new for old, new in both.items() if old != new}
