"""`Dataset`: records by their number, for PyTorch's `DataLoader` and for Grain."""

import mmap
import operator
import os
import warnings
import weakref
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any, SupportsIndex

from numpy.typing import DTypeLike

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import WarningListener
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.resources import map_ahead, worker_count
from tfrec_cli.dataset.classfiles import classes_of
from tfrec_cli.dataset.firstrecords import parsed
from tfrec_cli.dataset.offsets import listed_offsets, skimmed_offsets
from tfrec_cli.dataset.renamed import renamed
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.loader.blocks import BlockDecoder
from tfrec_cli.loader.collate import Collator
from tfrec_cli.loader.epoch import SharedEpoch
from tfrec_cli.loader.keywords import options_from
from tfrec_cli.loader.options import (
    LoaderOptions,
    decoders_for,
    open_files,
    record_seed,
    refuse_unfit,
)
from tfrec_cli.loader.parts import RecordParts, too_short
from tfrec_cli.loader.plain import PlainRecords
from tfrec_cli.loader.rows import RowDecoder
from tfrec_cli.loader.shares import share_of
from tfrec_cli.loader.templates import Templates
from tfrec_cli.meaning.overrides import Kinds, Overrides
from tfrec_cli.records.example import Example
from tfrec_cli.records.framing import FOOTER_SIZE, HEADER_SIZE, is_whole_record, unframed
from tfrec_cli.records.reader import Position, damage_in
from tfrec_cli.storage.openfiles import close_all, read_at

_IMAGE_OPTIONS = (
    *("resize", "interpolation", "color", "transforms", "steps", "keys"),
    *(option.name for option in fields(Overrides)),
)
_REPEATS = (
    "records are read again with the same random transforms, because set_epoch was never called; "
    "call dataset.set_epoch(epoch) before each epoch, or set_epoch(0) once if this is meant"
)


class Dataset:
    """Uncompressed shards as a sequence of records, each read and checked when it is asked for.

    A record is a dict, as one row of `batches` would be, and the keywords are those of `batches`.
    With `decode=False` it is as `read` gives it, and with `parse=False` it is the payload.
    With `steps=N` it has an item for each run of N steps of an episode or a clip.
    `transform` is called on each record last, and what it returns is the item.
    `classes` has the id of each class name.
    """

    def __init__(
        self,
        dataset: values.Paths,
        *,
        split: values.Splits = None,
        resize: str | int | Sequence[int] | None = None,
        fit: str = "stretch",
        interpolation: str = "bilinear",
        color: str | None = None,
        transforms: str | Iterable[str] = (),
        transform: Callable[[Any], Any] | None = None,
        seed: int = 0,
        part: tuple[int, int] = (0, 1),
        steps: int | None = None,
        keys: str | Iterable[str] | None = None,
        decode: bool = True,
        parse: bool = True,
        image_key: str | None = None,
        mask_key: str | None = None,
        label_key: str | None = None,
        kinds: Kinds = None,
        shape: str | Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        mask_dtype: DTypeLike | None = None,
        max_pixels: int = values.MAX_PIXELS,
        max_record_size: str | int = values.MAX_RECORD_SIZE,
        workers: int | None = None,
    ) -> None:
        options = options_from(LoaderOptions, locals())
        if not (transform is None or callable(transform)):
            raise UsageError("transform is a function of a record; tfrec's own go in transforms")
        self._transform = transform
        changes, warner = options.checked_steps(), WarningListener()
        if not (decode and parse):
            _refuse_image_options(options)
        found = open_files(options, warner)
        refuse_unfit(found, options)
        self._offsets = list(map_ahead(_offsets_of, found.shards, worker_count(workers)))
        self._reader: PlainRecords | tuple[RowDecoder, Collator] | None = None
        self._parts: RecordParts | None = None
        if parse and decode:
            decoder, collator, self._parts = decoders_for(found, options, changes, warner)
            self._reader = decoder, collator
            self._templates = Templates(BlockDecoder(*self._reader).variation)
        elif parse:
            self._reader = PlainRecords(found, ())
            self._templates = Templates(self._reader.variation)
        self.classes = classes_of(found)
        counts = [len(offsets) - 1 for offsets in self._offsets]
        for shard, records in zip(found.shards, counts, strict=True):
            if difference := shard.difference(records):
                warner.note(str(difference))
        self._shards, self._seed = found.shards, options.seed
        self._arguments = f"{found.name!r}, split={split!r}, part={tuple(options.part)}"
        self._fetchers = list(map(_Fetcher, found.shards))
        weakref.finalize(self, close_all)
        self._starts = list(accumulate(counts, initial=0))
        self._first_windows: Sequence[int] = range(self._starts[-1] + 1)  # of each record
        if self._parts and options.steps:
            count = partial(_count_windows, self._parts)
            files = zip(found.shards, self._offsets, strict=True)
            windows = list(chain.from_iterable(map_ahead(count, files, worker_count(workers))))
            self._first_windows = array("q", accumulate(windows, initial=0))
            if short := windows.count(0):
                warner.note(too_short(short, options.steps))
            self._arguments += f", steps={options.steps}"
        self._numbers = share_of(self._first_windows[-1], options.part)
        is_trained_on = not all(values.is_held_out(shard.split) for shard in found.shards)
        is_random = is_trained_on and any(step.is_random for step in changes)
        self._epoch = SharedEpoch() if is_random else None

    def set_epoch(self, epoch: int) -> None:
        """Draw the random transforms anew. Workers that are already running follow."""
        if self._epoch:
            self._epoch.set(epoch)

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        """Grain compares it to tell whether a checkpoint is of this source."""
        return f"<Dataset({self._arguments}) of {len(self):,} records>"

    def __getitem__(self, index: SupportsIndex) -> Any:
        try:
            overall = self._numbers[operator.index(index)]
        except IndexError:
            raise IndexError(f"there is no record {index} among {len(self):,}") from None
        if self._epoch and self._epoch.begins_to_repeat(overall - self._numbers[0], len(self)):
            warnings.warn(_REPEATS, stacklevel=2)
        item = self._item(overall)
        return item if self._transform is None else self._transform(item)

    def _item(self, overall: int) -> Any:
        start = 0
        if self._parts:
            window, overall = overall, bisect_right(self._first_windows, overall) - 1
            start = window - self._first_windows[overall]
        number = bisect_right(self._starts, overall) - 1
        record, offsets = overall - self._starts[number], self._offsets[number]
        offset = offsets[record]
        size = offsets[record + 1] - offset
        data = self._fetchers[number].read(offset, size)
        if self._parts and len(data) == size and is_whole_record(data):
            place = self._shards[number], Position(record, offset)
            example = self._parts.example(memoryview(data)[HEADER_SIZE:-FOOTER_SIZE], *place, start)
            return self._decoded(example, number, place[1], start)
        if len(data) != size or (payload := unframed(data)) is None:
            raise damage_in(data, size, Position(record, offset)).at(self._shards[number].name)
        if not self._reader:
            return payload
        if found := self._templates.read(payload):
            return found
        shard, position = self._shards[number], Position(record, offset)
        example = parsed(payload, shard, position)
        if isinstance(self._reader, PlainRecords):
            found = self._reader.record(example)
        else:
            found = self._decoded(example, number, position, 0)
        self._templates.learn(payload, example, found)
        return found

    def _decoded(self, example: Example, shard: int, position: Position, step: int) -> Any:
        assert isinstance(self._reader, tuple)
        (decoder, collator), epoch = self._reader, self._epoch
        seed = record_seed(self._seed, epoch.get(), shard, position.record, step) if epoch else ""
        return collator.item(decoder.row_at(example, self._shards[shard], position, seed))


class _Fetcher:
    """Gives some bytes of a shard, by their offset and size, in any process."""

    def __init__(self, shard: Shard) -> None:
        self._file, self._entry = (
            shard.file._replace(path=storage.absolute(shard.file.path)),
            shard.entry,
        )
        self._is_remote, self._reader = storage.is_url(shard.file.path), os.urandom(8)

    def read(self, offset: int, size: int) -> bytes:
        try:
            if self._is_remote:
                return storage.read_blob(self._file._replace(offset=offset, size=size))
            return read_at(self._file.path, self._reader, offset, size)
        except FileNotFoundError:
            if not self._entry:
                raise
        self._file = renamed(self._file, self._entry)
        return self.read(offset, size)


def _count_windows(parts: RecordParts, file: tuple[Shard, Sequence[int]]) -> list[int]:
    """Of a local file, only the pages that are skimmed are read."""
    shard, offsets = file
    places = [(Position(n, start), stop) for n, (start, stop) in enumerate(pairwise(offsets))]
    payloads: Iterator[bytes | memoryview] = (payload for _, payload in shard.payloads())
    if places and storage.is_on_disk(shard.file):
        with open(shard.file.path, "rb") as stream:
            whole = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
        payloads = (whole[at.offset + HEADER_SIZE : stop - FOOTER_SIZE] for at, stop in places)
    pairs = zip(payloads, places, strict=True)
    return [parts.count_windows(memoryview(one), shard, at) for one, (at, _) in pairs]


def _offsets_of(shard: Shard) -> Sequence[int]:
    return listed_offsets(shard) or skimmed_offsets(shard)


def _refuse_image_options(options: LoaderOptions) -> None:
    defaults = LoaderOptions(options.dataset)
    for name in _IMAGE_OPTIONS:
        if getattr(options, name) not in (getattr(defaults, name), []):
            raise UsageError(f"{name} would have no effect: no image is decoded")
