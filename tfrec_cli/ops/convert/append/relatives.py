"""Where the dataset has relatives of new samples, and what `--drop` finds among its records."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple, TypeVar

import numpy as np

from tfrec_cli.core.diagnostics import QUALITY_CODES, RANKED_CODES, Fault, Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Array
from tfrec_cli.dataset.hashtable import HashTable, is_among
from tfrec_cli.ops.checks import twins
from tfrec_cli.ops.checks.census import RecordCensus
from tfrec_cli.ops.checks.ledger import Ledger
from tfrec_cli.ops.checks.near import near_pairs
from tfrec_cli.ops.checks.record import ContentCheck
from tfrec_cli.ops.convert.append.earlier import OldDataset
from tfrec_cli.ops.convert.append.known import NewSamples
from tfrec_cli.ops.convert.sampleparts import parts_of
from tfrec_cli.ops.convert.work import SampleFeed
from tfrec_cli.ops.select.conditions import Grouping
from tfrec_cli.ops.select.faults import add_to_ledger, ranked_faults
from tfrec_cli.ops.select.options import NEAR_DUPLICATE, NEAR_LEAK, Selection
from tfrec_cli.ops.select.screen import NO_GROUP, RecordPart, blocks_in, lots_of, run_on_parts
from tfrec_cli.ops.select.stored import span_parts
from tfrec_cli.ops.select.where import GroupReader, key_for
from tfrec_cli.pipeline.executors.base import Executor, Tick
from tfrec_cli.pipeline.plan import PIECE_BYTES
from tfrec_cli.pipeline.scan import index_shards

T = TypeVar("T")
CONFLICT = "conflicting-labels"
LOOKS_AT_RECORDS = NEAR_DUPLICATE, NEAR_LEAK, CONFLICT, *RANKED_CODES


class Relatives(NamedTuple):
    """Which of the new samples have a relative in one of the dataset's splits."""

    by_image: Array
    as_copy: Array  # by a name such as Roboflow's
    by_name: Array  # it binds only the splitter: each split of a source may have its own 0.jpg

    @classmethod
    def by_split(cls, new: NewSamples, table: HashTable) -> dict[str, "Relatives"]:
        found, names = {}, new.names
        for number, split in enumerate(table.splits):
            own = table.records[table.records["split"] == number]
            images = [is_among(one, np.r_[own["image"], own["stored"]]) for one in new.images]
            by_name = is_among(names, own["name"])
            found[split] = cls(np.logical_or.reduce(images), by_name & (names % 2 == 1), by_name)
        return found


class OldRecords:
    """Reads the dataset's records, for the groups and the checks of which it has no hashes."""

    def __init__(self, old: OldDataset, executor: Executor, listener: Listener) -> None:
        self._old, self._executor, self._listener = old, executor, listener

    @cached_property
    def _parts(self) -> list[RecordPart]:
        files = index_shards(self._old.dataset.shards, self._executor, self._listener, PIECE_BYTES)
        return [part for file in files for part in span_parts(file, self._executor)]

    def _run(
        self, function: Callable[[RecordPart, Tick], T], parts: Sequence[RecordPart]
    ) -> list[T]:
        return run_on_parts(function, parts, self._executor, self._listener, "comparing", "records")

    def _new_parts(self, feeds: Sequence[SampleFeed]) -> list[RecordPart]:
        return [part for feed in feeds for part in parts_of(feed, self._executor.workers)]

    def by_group(
        self, feeds: Sequence[SampleFeed], groupings: Sequence[Grouping]
    ) -> dict[str, Array]:
        """For each split, which of the feeds' samples are of a group that it has."""
        spec, keys = self._old.spec, self._old.dataset.recipe.keys
        readers = [
            GroupReader(one, key_for(keys(one.key) or one.key, spec, spec.specs), spec)
            for one in groupings
        ]
        for reader in (one for one in readers if one.key not in spec.specs):
            raise TfrecError(
                f'--append: the dataset lacks "{reader.grouping.key}", so nothing shows which '
                "split each group of --group-by is in; convert all of it again, and keep that key"
            )
        new = np.hstack(self._run(partial(_groups_in, readers), self._new_parts(feeds)))
        found = {
            split: np.zeros(new.shape[1], bool) for split in self._old.dataset.manifests[0].splits
        }
        parts = self._parts
        for part, old in zip(parts, self._run(partial(_groups_in, readers), parts), strict=True):
            for own, known in zip(new, old, strict=True):
                found[part.split] |= np.isin(own, known) & (own != NO_GROUP)
        return found

    def faults(
        self, feeds: Sequence[SampleFeed], targets: Array, selection: Selection, max_pixels: int
    ) -> Iterator[tuple[str, Array]]:
        """Codes of LOOKS_AT_RECORDS, each with the samples that have it through an old record.

        `targets` has the split that each sample is to go into.
        """
        check = ContentCheck.of(self._old.dataset, self._old.spec, max_pixels)
        near = [code for code in (NEAR_LEAK, NEAR_DUPLICATE) if code in selection.codes]
        lint, parts = not {*near, *QUALITY_CODES}.isdisjoint(selection.codes), self._parts
        check = check._replace(opens_records=True, lint=lint, lists_subjects=bool(selection.model))
        old_splits = np.array([part.split for part in parts], object).repeat(list(map(len, parts)))
        parts = parts + self._new_parts(feeds)
        census = RecordCensus(self._run(partial(_ledger_of, check, selection), parts), check)
        numbers = np.arange(len(old_splits), census.size)
        # The new samples may go into any split, so none of theirs excuses a poor picture.
        census.ranks = np.zeros(census.size, np.int32)
        for found in ranked_faults(census, selection, partial(blocks_in, parts), self._listener):
            yield found.code, np.isin(numbers, found.records)
        if CONFLICT in selection.codes:
            for pairs in twins.conflicts(census, np.ones(census.size, bool)):
                if selection.drops(Fault(CONFLICT, "", pairs.is_mild)):
                    yield CONFLICT, np.isin(numbers, pairs.records)
        # As two splits, of which the old one has priority.
        census.ranks = (np.arange(census.size) >= len(old_splits)).astype(np.int32)
        for split, code in product(dict.fromkeys(targets), near):
            is_compared = (old_splits == split) == (code == NEAR_DUPLICATE)
            _, across = near_pairs(census, np.r_[is_compared, targets == split])
            yield code, np.isin(numbers, across.records)


def _groups_in(readers: Sequence[GroupReader], part: RecordPart, tick: Tick) -> Array:
    """A row of hashes for each grouping."""
    lookups, found = [lots_of(reader, 0, part.split) for reader in readers], []
    for block, _ in part.blocks():
        found.append([np.fromiter(lookup.over(block), float) for lookup in lookups])
        tick(len(block))
    return np.hstack(found)


def _ledger_of(check: ContentCheck, selection: Selection, part: RecordPart, tick: Tick) -> Ledger:
    ledger = Ledger(part.split)
    for block, errors in part.blocks():
        add_to_ledger(block, errors, ledger, check, selection)
        tick(len(block))
    return ledger
