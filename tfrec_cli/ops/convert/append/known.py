"""Which samples the dataset has already, or has dropped: those whose source has a known hash."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, Way
from tfrec_cli.core.hashes import NO_NAME, Hashes
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import plural
from tfrec_cli.dataset.hashtable import (
    DROPPED,
    STORED,
    UNCHOSEN,
    HashTable,
    is_among,
    matches,
    narrowed,
)
from tfrec_cli.dataset.samplehashes import Section
from tfrec_cli.editing.recordhashes import hashes_of_records
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.ops.convert.append.earlier import OldDataset
from tfrec_cli.ops.convert.choose import SamplePart, hashes_of_samples, parts_of
from tfrec_cli.ops.convert.encoder import Encoder
from tfrec_cli.ops.convert.options import ConvertOptions
from tfrec_cli.ops.convert.work import SampleFeed
from tfrec_cli.pipeline.executors.base import Executor, Tick
from tfrec_cli.pipeline.executors.running import run_all


class NewSamples(NamedTuple):
    """The hashes of all samples that are offered, as rows of a `HashTable`."""

    rows: Array  # of their sources; `record` is that of a sample that is a record
    as_stored: list[Array]  # of the records that they may give, if the dataset knows only such
    by_size: Array  # what their sources' hashes are if a file goes by its size

    @property
    def forms(self) -> list[Array]:
        return [self.rows, *self.as_stored]

    def only(self, chosen: Array) -> "NewSamples":
        return NewSamples(
            self.rows[chosen], [one[chosen] for one in self.as_stored], self.by_size[chosen]
        )


def hash_samples(
    feeds: list[SampleFeed],
    inputs: HashTable,
    old: OldDataset,
    executor: Executor,
    listener: Listener,
) -> NewSamples:
    def rows_of(found: list[Hashes]) -> Array:
        return HashTable([Section("", "source", one) for one in found]).rows

    def sources(*, reads_files: bool) -> Array:
        return rows_of(
            [hashes_of_samples(f, executor, listener, reads_files=reads_files) for f in feeds]
        )

    def records(encoder: Encoder) -> Array:
        own = (SampleFeed(feed.split, feed.samples, feed.entries, encoder) for feed in feeds)
        parts = [part for feed in own for part in parts_of(feed, executor.workers)]
        listener.begin("comparing", sum(map(len, parts)), "samples")
        task = partial(_hashes_as_stored, old.spec)
        return rows_of(run_all(executor, task, parts, lambda p: p.place(0), listener.advance))

    rows, known = sources(reads_files=True), old.table.rows
    rows["record"] = np.where(rows["name"] == 0, rows["source"], 0)
    inputs.trace(rows)
    is_stored = (known["state"] == STORED).any() or (rows["state"] == STORED).any()
    as_stored = list(map(records, _variants(feeds[0].encoder))) if is_stored else []
    listed = sources(reads_files=False) if (known["state"] == UNCHOSEN).any() else rows
    return NewSamples(rows, as_stored, listed["source"])


def _hashes_as_stored(spec: RecordSpec, part: SamplePart, tick: Tick) -> Hashes:
    hashes = Hashes.empty()
    for block, _ in part.blocks():
        hashes.extend(hashes_of_records(block, spec))
        tick(len(block))
    return hashes


def _variants(encoder: Encoder) -> Iterator[Encoder]:
    """The ways in which a sample may have been stored: for training, or held out."""
    recipe = encoder.settings.recipe
    for one in {len(one.steps): one for one in (recipe, recipe.for_held_out_data())}.values():
        yield encoder._replace(settings=encoder.settings._replace(recipe=one))


def _name_and_image(rows: Array) -> Array:
    return np.where(rows["image"], rows["name"] ^ rows["image"], 0)


def _names(rows: Array) -> Array:
    return np.where(rows["name"] == NO_NAME, 0, rows["name"])


class KnownSamples:
    """Sorts the samples into those that are there, those that were dropped, and the new ones."""

    def __init__(self, new: NewSamples, table: HashTable, options: ConvertOptions) -> None:
        self._new, self._options = new, options
        self._records, states = table.rows[table.is_record], table.rows["state"]
        self.is_there = np.zeros(len(new.rows), bool)
        for rows in new.forms:
            self.is_there |= _are_paired(rows["source"], self._records["source"])
        self.is_namesake = is_among(_names(new.rows), self._records["name"]) & ~self.is_there
        if options.namesakes == "skip":
            self.is_there |= self.is_namesake
        self.was_dropped = np.zeros(len(new.rows), bool)
        if not options.with_dropped:
            dropped = table.rows["source"][states == DROPPED]
            for column in (rows[name] for rows in new.forms for name in ("source", "record")):
                self.was_dropped |= is_among(column, dropped)
            if not options.where:  # else that asks for them
                self.was_dropped |= is_among(new.by_size, table.rows["source"][states == UNCHOSEN])
        self.was_dropped &= ~self.is_there
        self.is_new = ~(self.is_there | self.was_dropped)

    def _have_name_and_image(self, known: Array) -> Array:
        pairs = (
            is_among(_name_and_image(rows), _name_and_image(known)) for rows in self._new.forms
        )
        return np.asarray(np.logical_or.reduce(list(pairs)) & self.is_new)

    def doubtful(self, *, changes_pixels: bool) -> Array:
        """Without the hash of both sources, a record that differs may be of the same sample."""
        is_stored = self._records["state"] == STORED
        known = (
            self._records if (self._new.rows["state"] == STORED).any() else self._records[is_stored]
        )
        by_name = is_among(_names(self._new.rows), known["name"]) & changes_pixels & self.is_new
        return np.asarray(
            (by_name | self._have_name_and_image(known)) & (not self._options.namesakes)
        )

    def notes(self) -> Iterator[str]:
        if count := int(self.was_dropped.sum()):
            yield (
                f"left out {plural(count, 'sample')} that an earlier step has dropped; "
                "--with-dropped adds such"
            )
        described = self._have_name_and_image(self._records) & self.is_namesake
        if count := int(described.sum()):
            yield (
                f"the source describes {plural(count, 'image')} of the dataset otherwise, and it "
                "now has both; --namesakes skip leaves such out, and convert --join changes labels"
            )
        is_copy = (
            is_among(self._new.rows["image"], self._records["image"]) & self.is_new & ~described
        )
        if (count := int(is_copy.sum())) and not self._options.drop:
            yield (
                f"the dataset has the images of {plural(count, 'new sample')} already; "
                "--drop duplicate,split-leak leaves such out"
            )
        if count := int((self.is_namesake & self.is_new & ~described).sum()):
            yield (
                f"the dataset has the names of {plural(count, 'new sample')} for other images; "
                "it now has both"
            )


def _are_paired(sources: Array, known: Array) -> Array:
    """A row that a table has three times, and the dataset twice, is there twice."""
    _, ranks, counts = matches(sources, narrowed(known, sources))
    return np.asarray((ranks < counts) & (sources != 0))


def doubt_about(first: str, count: int) -> TfrecError:
    return TfrecError(
        f"--append: {plural(count, 'sample')}, such as {first}, may be in the dataset already: "
        "the name is there, the record differs, and no hash of its source was kept",
        ways=[
            Way("to leave out samples whose names are there", {"namesakes": "skip"}),
            Way("to add them as new", {"namesakes": "add"}),
        ],
    )
