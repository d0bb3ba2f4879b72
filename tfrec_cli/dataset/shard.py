"""Reading one TFRecord file, wherever it is and however it is compressed: whole, or in spans."""

import contextlib
import os
import sys
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from itertools import compress, count
from typing import BinaryIO, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Finding, finding
from tfrec_cli.core.errors import Damage, TfrecError
from tfrec_cli.core.sample import Blob
from tfrec_cli.dataset.manifest import ShardEntry, checksum_text
from tfrec_cli.records import compression
from tfrec_cli.records.crc import crc32c
from tfrec_cli.records.reader import START, Block, Position, Readable, checked, read_blocks

STDIN = "-"


def is_pipe(path: str) -> bool:
    return path == STDIN or not (
        storage.is_url(path) or os.path.isfile(path) or storage.is_mounted(path)
    )


class Shard(NamedTuple):
    """One TFRecord file of a dataset."""

    name: str  # as the user knows it: `file.path` differs for a copy of standard input
    file: Blob
    split: str
    max_record_size: int
    entry: ShardEntry | None = None
    open_copy: Callable[[int | None], BinaryIO] | None = None  # in place of `storage.open_blob`

    def moved_to(self, file: Blob) -> "Shard":
        return self._replace(file=file, open_copy=None)

    @property
    def source_path(self) -> str:
        """A path that leads to the user's file, even if that comes through standard input."""
        return "/dev/stdin" if self.name == "stdin" else self.name

    def blocks(self, note: Callable[[str], None] | None = None) -> Iterator[Block]:
        """All records, checked. Damage is raised, and a wrong manifest is noted."""
        records = 0
        with open_shard(self, checksum=bool(note and self.entry)) as reader:
            for block in checked(reader.blocks()):
                records += block.records
                yield block
        if note and (difference := self.difference(records, reader.crc)):
            note(str(difference))

    def payloads(
        self, note: Callable[[str], None] | None = None
    ) -> Iterator[tuple[Position, bytes]]:
        for block in self.blocks(note):
            yield from block.placed_payloads()

    def difference(self, records: int, crc: int | None = None) -> Finding | None:
        """How the whole file differs from its manifest. Skimming it gives no checksum."""
        found = {"records": records, "bytes": self.file.size}
        checksum = {} if crc is None else {"checksum": checksum_text(crc)}
        for name, value in (found | checksum).items() if self.entry else ():
            if value != (listed := getattr(self.entry, name)):
                message = f"{name}: {value}, but the manifest says {listed}"
                return finding("manifest-mismatch", self.name, message)
        return None

    def is_uncompressed(self) -> bool:
        with open_shard(self) as reader:
            return reader.compression == "none"

    def count_records(self) -> int:
        with open_shard(self) as reader:
            return sum(block.records for block in reader.blocks(skim=True))


class ShardReader:
    """An open shard. It recognises the compression, and can checksum the bytes that it reads."""

    def __init__(self, stream: BinaryIO, max_record_size: int, *, checksum: bool) -> None:
        self.crc = self.size = 0  # of the stored bytes read so far
        self._stream, self._max_record_size, self._checksum = stream, max_record_size, checksum
        self._unread = stream.read(compression.SNIFF_SIZE)
        while 0 < len(self._unread) < compression.SNIFF_SIZE and (more := stream.read(4096)):
            self._unread += more
        self.compression = compression.recognise(self._unread)
        self._inflater: compression.Inflater | None = None

    @property
    def gzip_members(self) -> int:
        return self._inflater.members if self._inflater else 0

    def read(self, size: int) -> bytes:
        """Read the file as it is stored."""
        if self._unread:
            data, self._unread = self._unread[:size], self._unread[size:]
        else:
            data = self._stream.read(size)
        self.size += len(data)
        if self._checksum:
            self.crc = crc32c(data, self.crc)
        return data

    def blocks(self, start: Position = START, *, skim: bool = False) -> Iterator[Block]:
        """Only an uncompressed file can be entered at `start`, or gains from `skim`."""
        source: Readable = self
        if self.compression != "none":
            source = self._inflater = compression.Inflater(self.read, self.compression)
        elif (skim or start != START) and self._stream.seekable():
            self._stream.seek(start.offset)
            source = self._stream
        return read_blocks(
            source, self._max_record_size, start, skim=skim and source is self._stream
        )


@contextlib.contextmanager
def open_shard(
    shard: Shard, *, checksum: bool = False, stop: int | None = None
) -> Iterator[ShardReader]:
    """Damage that is raised inside the block gets the file's name."""
    opened: contextlib.AbstractContextManager[BinaryIO]
    if shard.file.path == STDIN:
        opened = contextlib.nullcontext(sys.stdin.buffer)
    elif shard.open_copy:
        opened = shard.open_copy(stop)
    else:
        opened = storage.open_blob(shard.file, stop=stop)
    with opened as stream:
        try:
            yield ShardReader(stream, shard.max_record_size, checksum=checksum)
        except Damage as damage:
            raise damage.at(shard.name) from None


class OffsetIndex(NamedTuple):
    """Record records_at[i] of a shard starts at offsets[i]. The last pair is the file's end.

    With `kept` it stands for only those records, and their sizes are estimates.
    """

    shard: Shard
    compression: str
    records_at: "array[int]"
    offsets: "array[int]"
    difference: Finding | None = None  # from its manifest
    kept: "array[int] | None" = None
    is_unread: bool = False

    @classmethod
    def by_manifest(cls, shard: Shard) -> "OffsetIndex":
        """For an uncompressed shard that is not read now. Its span checks the manifest."""
        assert shard.entry
        ends = array("q", [0, shard.entry.records]), array("q", [0, shard.file.size])
        return cls(shard, "none", *ends, is_unread=True)

    def only(self, flags: bytes) -> "OffsetIndex":
        return self._replace(kept=array("q", compress(count(), flags)))

    @property
    def records(self) -> int:
        return self.records_at[-1] if self.kept is None else len(self.kept)

    @property
    def size(self) -> int:
        return self.offsets[-1] * self.records // max(self.records_at[-1], 1)

    def span(self, start: int, stop: int) -> "Span":
        flags = None
        if self.kept is not None:
            chosen = self.kept[start:stop]
            start, stop = chosen[0], chosen[-1] + 1
            flags = bytearray(stop - start)
            for record in chosen:
                flags[record - start] = 1
        mark = bisect_right(self.records_at, start) - 1
        if self.compression != "none":
            return Span(self.shard, START, start, stop, flags)
        entry = Position(self.records_at[mark], self.offsets[mark])
        end = self.offsets[min(bisect_left(self.records_at, stop), len(self.offsets) - 1)]
        return Span(self.shard, entry, start, stop, flags, end)

    def payloads(self) -> Iterator[tuple[Position, bytes]]:
        """Each payload that is kept, checked, with its position."""
        if not self.records:
            return
        span = self.span(0, self.records)
        for block in span.checked_blocks():
            for position, payload in block.placed_payloads():
                if span.holds(position.record):
                    yield position, payload

    def bytes_before(self, record: int) -> float:
        if self.kept is not None:
            return self.size * record / self.records
        mark = min(bisect_right(self.records_at, record), len(self.records_at) - 1)
        (low, high), (start, end) = (
            self.records_at[mark - 1 : mark + 1],
            self.offsets[mark - 1 : mark + 1],
        )
        return start + (end - start) * (record - low) / (high - low)


def index_offsets(shard_and_spacing: tuple[Shard, int], tick: Callable[[int], None]) -> OffsetIndex:
    shard, spacing = shard_and_spacing
    records_at, offsets, end = array("q", [0]), array("q", [0]), START
    with open_shard(shard, checksum=bool(shard.entry)) as reader:
        for block in reader.blocks(skim=not shard.entry):
            end = block.end
            while offsets[-1] + spacing <= end.offset:
                index = bisect_right(block.bounds, offsets[-1] + spacing - block.start.offset - 1)
                records_at.append(block.position(index).record)
                offsets.append(block.position(index).offset)
    if end.record > records_at[-1]:
        records_at.append(end.record)
        offsets.append(end.offset)
    tick(shard.file.size)
    difference = shard.difference(end.record, reader.crc)
    return OffsetIndex(shard, reader.compression, records_at, offsets, difference)


class Span(NamedTuple):
    """A shard's records from `start` up to `stop`. Reading begins at `entry`."""

    shard: Shard
    entry: Position
    start: int
    stop: int
    flags: bytearray | None = None  # for each of them, whether it is one of the span's
    end: int | None = None  # an offset at which they are over

    @property
    def records(self) -> int:
        return self.stop - self.start if self.flags is None else self.flags.count(1)

    def holds(self, record: int) -> bool:
        return self.flags is None or bool(self.flags[record - self.start])

    def checked_blocks(self) -> Iterator[Block]:
        """Like `blocks`, but a bad payload among the span's own records is raised."""
        for block in self.blocks():
            for damage in block.bad_payloads():
                if self.holds(damage.record):
                    raise damage.at(self.shard.name)
            yield block

    def framed(self) -> Iterator[bytes]:
        """The records as they are stored, each with both CRCs checked."""
        for block in self.checked_blocks():
            if self.flags is None:
                yield from block.framed()
            else:
                first = block.start.record - self.start
                yield from compress(block.framed(), self.flags[first : first + block.records])

    def blocks(self) -> Iterator[Block]:
        """All records from `start` up to `stop`. Their payloads are not checked."""
        reached = self.entry.record
        with open_shard(self.shard, stop=self.end) as reader:
            for block in reader.blocks(self.entry):
                if (wanted := block.between(self.start, self.stop)).records:
                    yield wanted
                if (reached := block.end.record) >= self.stop:
                    return
        raise TfrecError(
            f"{self.shard.name}: it changed while it was read, and ends at record {reached}"
        )
