"""The options that say how a split is divided, as given and as parsed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.text import some_of
from tfrec_cli.ops.select.conditions import Grouping, parse_groupings
from tfrec_cli.ops.select.options import SelectionOptions

_MOST_FOLDS = 100


@dataclass(frozen=True, kw_only=True)
class SplitOptions(SelectionOptions):
    """The options of `convert` and `shard` that choose records and deal them out."""

    split_ratio: str | Mapping[str, float] | None = None
    split_by: str | None = None
    folds: int | None = None


_Options = TypeVar("_Options", bound=SplitOptions)


def with_folds_as_shares(options: _Options) -> _Options:
    if (folds := options.folds) is None:
        return options
    if options.split_ratio:
        raise UsageError("give --split-ratio or --folds, not both")
    if not 2 <= folds <= _MOST_FOLDS:
        raise UsageError(f"--folds runs from 2 to {_MOST_FOLDS}, not {folds}")
    return replace(options, folds=None, split_ratio={f"fold{n}": 1 / folds for n in range(folds)})


class Splitting(NamedTuple):
    """SplitOptions, parsed and checked. It is false if nothing is divided."""

    shares: dict[str, float]
    seed: int
    groupings: tuple[Grouping, ...]  # those of `--group-by`, or that of `--split-by`
    by_hash: bool

    @classmethod
    def of(cls, options: SplitOptions) -> "Splitting":
        shares = values.split_shares(options.split_ratio) if options.split_ratio else {}
        if not options.split_by:
            groupings = parse_groupings(options.group_by) if shares else ()
            return cls(shares, options.seed, groupings, by_hash=False)
        if not shares:
            raise UsageError("--split-by needs the shares, such as --split-ratio train=0.8,val=0.2")
        return cls(shares, options.seed, (Grouping.of("--split-by", options.split_by),), True)

    def __bool__(self) -> bool:
        return bool(self.shares)

    @property
    def keeps_groups(self) -> bool:
        """Whether `--group-by` bears on it."""
        return bool(self.shares) and not self.by_hash

    def split_to_divide(self, splits: Iterable[str], listener: Listener) -> str | None:
        """The only split, or else the training split."""
        splits = list(splits)
        if not (self.shares and splits):
            return None
        if len(splits) == 1:
            return splits[0]
        others = [split for split in splits if split != "train"]
        if "train" not in splits or self.shares.keys() & others:
            raise UsageError(
                f"--split-ratio: the data already has the splits {some_of(splits)}; "
                "give the one to divide on its own, or pool them with convert data=DATASET"
            )
        listener.note(f"--split-ratio divides train, and leaves {some_of(others)} alone")
        return "train"
