"""Which samples the dataset has already, or has dropped: those whose source has a known hash."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.hashes import NO_NAME, Hashes
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import plural
from tfrec_cli.core.values import is_held_out
from tfrec_cli.dataset.hashtable import (
    DROPPED,
    STORED,
    UNCHOSEN,
    HashTable,
    is_among,
    matches,
    table_near,
)
from tfrec_cli.dataset.samplehashes import Section
from tfrec_cli.editing.recordhashes import hashes_of_records
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.ops.convert.append.earlier import OldDataset
from tfrec_cli.ops.convert.encoder import Encoder
from tfrec_cli.ops.convert.options import ConvertOptions
from tfrec_cli.ops.convert.sampleparts import SamplePart, hashes_of_samples, parts_of
from tfrec_cli.ops.convert.work import SampleFeed
from tfrec_cli.ops.select.screen import run_on_parts
from tfrec_cli.pipeline.executors.base import Executor, Tick


class NewSamples(NamedTuple):
    """The hashes of all samples that are offered, as rows of a `HashTable`."""

    rows: Array  # of their sources; `record` is that of a sample that is a record
    as_stored: list[Array]  # of the records that they may give, where sources cannot tell
    by_size: Array  # what their sources' hashes are if a file goes by its size

    @property
    def forms(self) -> list[Array]:
        return [self.rows, *self.as_stored]

    @property
    def images(self) -> list[Array]:
        return [self.rows["stored"], *(rows["image"] for rows in self.forms)]

    @property
    def names(self) -> Array:
        """0 for a sample without one."""
        return np.where(self.rows["name"] == NO_NAME, 0, self.rows["name"])

    def share_name_and_image(self, records: Array) -> Array:
        """Which have those of a record, and another source."""
        known = np.concatenate([_with_names(records, records[one]) for one in ("image", "stored")])
        shares = _any(is_among(_with_names(self.rows, one), known) for one in self.images)
        return np.asarray(shares & ~is_among(self.rows["source"], records["source"]))

    def rows_like_them(self, old: OldDataset) -> HashTable:
        columns = (rows[name] for rows in self.forms for name in Hashes._fields)
        return table_near(old.sections, [self.by_size, *columns])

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
        task = partial(_hashes_as_stored, old.spec)
        return rows_of(run_on_parts(task, parts, executor, listener, "comparing"))

    rows = sources(reads_files=True)
    rows["record"] = np.where(rows["name"] == 0, rows["source"], 0)
    inputs.trace(rows)
    listed = sources(reads_files=False) if old.has("unchosen") else rows
    new = NewSamples(rows, [], listed["source"])
    is_stored = old.has("stored") or (rows["state"] == STORED).any()
    if is_stored or new.share_name_and_image(new.rows_like_them(old).records).any():
        return new._replace(as_stored=list(map(records, _variants(feeds[0].encoder))))
    return new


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


def _with_names(rows: Array, images: Array) -> Array:
    return np.where(images, rows["name"] ^ images, 0)


class KnownSamples:
    """Sorts the samples into those that are there, those that were dropped, and the new ones."""

    def __init__(self, new: NewSamples, table: HashTable, options: ConvertOptions) -> None:
        self._new, self._options, self._table = new, options, table
        self._records = records = table.records
        self.is_there = _any(_are_paired(rows["source"], records["source"]) for rows in new.forms)
        self._has_name = is_among(new.names, records["name"])
        self.is_there |= _any(_are_paired(rows["record"], records["record"]) for rows in new.forms)
        self._is_described = new.share_name_and_image(records)
        if options.namesakes == "skip":
            self.is_there |= self._has_name | self._is_described
        self.was_dropped = self._were_dropped() & ~self.is_there & (not options.with_dropped)
        self.is_new = ~(self.is_there | self.was_dropped)

    def _were_dropped(self) -> Array:
        new, rows = self._new, self._table.rows
        dropped, unchosen = (rows["source"][rows["state"] == one] for one in (DROPPED, UNCHOSEN))
        found = [is_among(one[name], dropped) for one in new.forms for name in ("source", "record")]
        is_asked = bool(self._options.where)
        return _any([*found, is_among(new.by_size, unchosen) & (not is_asked)])

    def doubts(self, *, changes_pixels: bool, has_more_files: bool) -> Iterator[tuple[Array, str]]:
        """The new samples that may be meant to replace a record, or be its source, and why.

        One image with two partners, or with two other files, is two samples.
        """
        if self._options.namesakes:
            return
        yield (
            self._is_described & self.is_new & (not has_more_files),
            "the dataset has its name and image, from another source or annotation",
        )
        is_stored = (self._records["state"] == STORED) | (self._new.rows["state"] == STORED).any()
        by_name = is_among(self._new.names, self._records["name"][is_stored])
        yield (
            by_name & self.is_new & changes_pixels,
            "the dataset has its name, and no hash shows whether from this source",
        )

    def notes(self, given_splits: Array, *, are_clips: bool) -> Iterator[str]:
        if count := int(self.was_dropped.sum()):
            yield (
                f"left out {plural(count, 'sample')} that an earlier step has dropped; "
                "--with-dropped adds such"
            )
        for split in filter(is_held_out, dict.fromkeys(given_splits)):
            others = [number for number, own in enumerate(self._table.splits) if own != split]
            elsewhere = self._records["source"][np.isin(self._records["split"], others)]
            is_moved = is_among(self._new.rows["source"], elsewhere) & (given_splits == split)
            if count := int(is_moved.sum()):
                yield (
                    f"the source has {plural(count, 'sample')} in {split} that the dataset keeps "
                    "in another split; convert --join moves samples"
                )
        is_copy = is_among(self._new.rows["image"], self._records["image"]) & self.is_new
        if (count := int(is_copy.sum())) and not self._options.drop:
            yield (
                f"the dataset has the images of {plural(count, 'new sample')} already; "
                "--drop duplicate,split-leak leaves such out"
            )
        count = int((self._has_name & self.is_new & ~is_copy).sum())
        if count and are_clips:  # they are named after their videos
            yield f"the dataset has other clips of the videos of {plural(count, 'new sample')}"
        elif count:
            yield (
                f"the dataset has the names of {plural(count, 'new sample')} for other images; "
                "it now has both"
            )


def _any(flags: Iterable[Array]) -> Array:
    return np.asarray(np.logical_or.reduce(list(flags)))


def _are_paired(sources: Array, known: Array) -> Array:
    """A row that a table has three times, and the dataset twice, is there twice."""
    _, ranks, counts = matches(sources, known)
    return np.asarray((ranks < counts) & (sources != 0))
