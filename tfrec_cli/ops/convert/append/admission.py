"""Which of the samples that are offered go into a dataset that grows, and into which split."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import repeat

import numpy as np

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import CODES, RANKED_CODES
from tfrec_cli.core.errors import TfrecError, Way
from tfrec_cli.core.sample import Array
from tfrec_cli.dataset.hashtable import HashTable, as_hashes
from tfrec_cli.dataset.recipe import DROPPED
from tfrec_cli.dataset.samplehashes import Section
from tfrec_cli.ops.convert.append.earlier import OldDataset
from tfrec_cli.ops.convert.append.known import KnownSamples, hash_samples
from tfrec_cli.ops.convert.append.relatives import CONFLICT, LOOKS_AT_RECORDS, OldRecords, Relatives
from tfrec_cli.ops.convert.feeds import Choice, Members
from tfrec_cli.ops.convert.options import ParsedOptions
from tfrec_cli.ops.convert.run import Setting
from tfrec_cli.ops.convert.sampleparts import SamplePart
from tfrec_cli.ops.convert.work import SampleFeed
from tfrec_cli.ops.select.options import DUPLICATE, GROUP_LEAK, LEAK, NEAR_DUPLICATE, NEAR_LEAK
from tfrec_cli.ops.split.deal import Earlier

_FOR_NAMESAKES = (
    Way("to leave out samples whose names are there", {"namesakes": "skip"}),
    Way("to add them as new, beside the old records", {"namesakes": "add"}),
)
_MESSAGES = {
    DUPLICATE: "the dataset has the same image in this split",
    LEAK: "the dataset has the same image, or a copy of it, in another split",
    GROUP_LEAK: "the dataset has its group in another split",
    NEAR_DUPLICATE: "its image looks the same as one that the dataset has in this split",
    NEAR_LEAK: "its image looks the same as one that the dataset has in another split",
    CONFLICT: "the dataset has the same image with another label",
    **{code: CODES[code][1] for code in RANKED_CODES},
}


class Admission:
    """Its arrays have an item for each sample of the choice, one split after another."""

    def __init__(
        self,
        setting: Setting,
        parsed: ParsedOptions,
        old: OldDataset,
        choice: Choice,
        feed_of: Callable[[Members], SampleFeed],
        inputs: HashTable,
    ) -> None:
        self._options, _, _, executor, self._listener = setting
        self._parsed, self._old, self._choice, self._feed_of = parsed, old, choice, feed_of
        self._records = OldRecords(old, executor, self._listener)
        self._new = hash_samples(self._feeds(), inputs, old, executor, self._listener)
        self._table = self._new.rows_like_them(old)

    def _feeds(self) -> list[SampleFeed]:
        return [self._feed_of(pair) for pair in self._choice.members.items() if pair[1]]

    def _origins(self) -> Array:
        members = self._choice.members
        return np.array(list(members), object).repeat(list(map(len, members.values())))

    def _keep(self, flags: Array) -> None:
        origins, self._new = self._origins(), self._new.only(flags)
        for split in self._choice.members:
            self._choice.keep(split, flags[origins == split].tobytes())

    def _positions(self, chosen: Array) -> Iterator[tuple[SamplePart, int]]:
        origins = self._origins()
        for feed in self._feeds():
            part = SamplePart(feed, 0, len(feed))
            yield from zip(repeat(part), np.flatnonzero(chosen[origins == feed.split]).tolist())

    def _name_of_first(self, chosen: Array) -> str:
        part, position = next(self._positions(chosen))
        return part.place(position)

    def leave_out_known(self, *, changes_pixels: bool) -> int:
        """Return the number of those that the dataset has."""
        known = KnownSamples(self._new, self._table, self._options)
        spec = self._old.spec
        has_more = bool(spec.images[1:] or (spec.images and spec.key("file")))
        for flags, cause in known.doubts(changes_pixels=changes_pixels, has_more_files=has_more):
            if flags.any():
                raise self._stop(flags, f": {cause}", _FOR_NAMESAKES)
        is_asked = self._options.with_dropped or self._parsed.selection
        is_old_source = known.is_there.any() and known.is_new.any()
        if DROPPED in self._old.dataset.recipe.unknown and is_old_source and not is_asked:
            raise TfrecError(
                f"--append: {self._name_of_first(known.is_new)} may be one of the samples that an "
                "older tfrec has left out of the dataset; give that --drop or --where again",
                ways=[Way("to add all that the dataset lacks", {"with_dropped": True})],
            )
        for note in known.notes(self._origins(), are_clips=self._parsed.reading.schema == "video"):
            self._listener.note(note)
        self._keep(known.is_new)
        return int(known.is_there.sum())

    @cached_property
    def _relatives(self) -> dict[str, Relatives]:
        return Relatives.by_split(self._new, self._table)

    @cached_property
    def _by_group(self) -> dict[str, Array]:
        splitting = self._parsed.splitting
        groupings = (
            splitting.groupings if splitting.keeps_groups else self._parsed.selection.groupings
        )
        return self._records.by_group(self._feeds(), groupings) if groupings else {}

    def for_splitter(self) -> Earlier:
        """A sample goes where its relatives are. A namesake counts if it has no other, nor two."""
        shares, splits = self._parsed.splitting.shares, self._old.dataset.manifests[0].splits
        bound = {
            split: one.by_image | one.as_copy | self._by_group.get(split, False)
            for split, one in self._relatives.items()
        }
        is_free = ~np.logical_or.reduce(list(bound.values()))
        is_free &= sum(one.by_name.astype(int) for one in self._relatives.values()) == 1
        is_divided = self._origins() == self._choice.divided
        relatives = {
            split: (bound[split] | one.by_name & is_free)[is_divided]
            for split, one in self._relatives.items()
            if split in shares
        }
        return Earlier(splits, relatives)

    def leave_out_faults(self, dealt: Mapping[str, bytes]) -> dict[str, bytes]:
        """Apply `--drop` against the old records, and stop at a leak. Return what is left dealt."""
        targets = self._origins()
        divided = np.flatnonzero(targets == self._choice.divided)
        for split, own in dealt.items():
            targets[divided[np.frombuffer(own, bool)]] = split
        is_left, codes = np.ones(len(targets), bool), self._parsed.selection.codes
        faults = sorted(self._faults(targets), key=lambda fault: fault[0] not in codes)
        for code, flags in faults:
            if code in codes:
                self._drop(flags & is_left, code)
                is_left &= ~flags
            elif code != DUPLICATE and (leaks := flags & is_left).any():
                raise self._leak(leaks, code, targets)
        self._keep(is_left)
        return {split: (targets == split)[divided][is_left[divided]].tobytes() for split in dealt}

    def _faults(self, targets: Array) -> Iterator[tuple[str, Array]]:
        for split, one in self._relatives.items():
            yield LEAK, (one.by_image | one.as_copy) & (targets != split)
            yield DUPLICATE, one.by_image & (targets == split)
        for split, flags in self._by_group.items():
            yield GROUP_LEAK, flags & (targets != split)
        if set(LOOKS_AT_RECORDS).intersection((selection := self._parsed.selection).codes):
            max_pixels = self._parsed.recipe.max_pixels
            yield from self._records.faults(self._feeds(), targets, selection, max_pixels)

    def _drop(self, flags: Array, code: str) -> None:
        rows = [part.dropped(n, "", code, _MESSAGES[code]) for part, n in self._positions(flags)]
        self._choice.dropped.append(rows)
        self._choice.left_out.append(Section("", "dropped", as_hashes(self._new.rows, flags)))

    def _leak(self, flags: Array, code: str, targets: Array) -> TfrecError:
        changes = {"drop": [*values.names(self._options.drop), code]}
        cause = f" would go into {targets[flags.argmax()]}, and {_MESSAGES[code]}"
        return self._stop(flags, cause, [Way("to leave such samples out, and list them", changes)])

    def _stop(self, flags: Array, cause: str, ways: Sequence[Way]) -> TfrecError:
        more = f"; that holds for {flags.sum():,} samples" if flags.sum() > 1 else ""
        return TfrecError(f"--append: {self._name_of_first(flags)}{cause}{more}", ways=ways)
