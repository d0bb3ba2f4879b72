"""`Dataset`: records by their number, for PyTorch's `DataLoader` and for Grain."""

import operator
import os
import weakref
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import accumulate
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
from tfrec_cli.loader.plain import PlainRecords
from tfrec_cli.loader.rows import RowDecoder
from tfrec_cli.loader.shares import share_of
from tfrec_cli.loader.templates import Templates
from tfrec_cli.meaning.overrides import Kinds, Overrides
from tfrec_cli.records.framing import unframed
from tfrec_cli.records.reader import Position, damage_in
from tfrec_cli.storage.openfiles import close_all, read_at

_IMAGE_OPTIONS = (
    *("resize", "interpolation", "color", "transforms"),
    *(option.name for option in fields(Overrides)),
)


class Dataset:
    """Uncompressed shards as a sequence of records, each read and checked when it is asked for.

    A record is a dict, as one row of `batches` would be, and the keywords are those of `batches`.
    With `decode=False` it is as `read` gives it, and with `parse=False` it is the payload.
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
        seed: int = 0,
        part: tuple[int, int] = (0, 1),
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
        steps, warner = options.checked_steps(), WarningListener()
        if not (decode and parse):
            _refuse_image_options(options)
        found = open_files(options, warner)
        refuse_unfit(found, options)
        self._offsets = list(map_ahead(_offsets_of, found.shards, worker_count(workers)))
        self._reader: PlainRecords | tuple[RowDecoder, Collator] | None = None
        if parse and decode:
            self._reader = decoders_for(found, options, steps, warner)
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
        self._numbers = share_of(self._starts[-1], options.part)
        self._epoch = SharedEpoch() if any(step.is_random for step in steps) else None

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
        number = bisect_right(self._starts, overall) - 1
        record, offsets = overall - self._starts[number], self._offsets[number]
        offset = offsets[record]
        size = offsets[record + 1] - offset
        data = self._fetchers[number].read(offset, size)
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
            decoder, collator = self._reader
            seed = record_seed(self._seed, self._epoch.get(), number, record) if self._epoch else ""
            found = collator.item(decoder.row_at(example, shard, position, seed))
        self._templates.learn(payload, example, found)
        return found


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


def _offsets_of(shard: Shard) -> Sequence[int]:
    return listed_offsets(shard) or skimmed_offsets(shard)


def _refuse_image_options(options: LoaderOptions) -> None:
    defaults = LoaderOptions(options.dataset)
    for name in _IMAGE_OPTIONS:
        if getattr(options, name) not in (getattr(defaults, name), []):
            raise UsageError(f"{name} would have no effect: no image is decoded")
