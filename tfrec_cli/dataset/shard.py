"""Reading one TFRecord file, wherever it is and however it is compressed."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import BinaryIO, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Finding, finding
from tfrec_cli.core.errors import Damage
from tfrec_cli.core.sample import Blob
from tfrec_cli.dataset.manifest import ShardEntry, checksum_text
from tfrec_cli.dataset.renamed import renamed
from tfrec_cli.records import compression
from tfrec_cli.records.crc import crc32c
from tfrec_cli.records.reader import START, Block, Position, Readable, checked, read_blocks

STDIN = "-"
OF_SHARDS = {"file": attrgetter("name"), "split": attrgetter("split")}  # for `count --by`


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

    def payloads(self) -> Iterator[tuple[Position, bytes]]:
        for block in self.blocks():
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

    def is_seekable(self) -> bool:
        """Whether it is cheap to read any part of it."""
        return storage.is_on_disk(self.file) and self.is_uncompressed()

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
        try:
            opened = storage.open_blob(shard.file, stop=stop)
        except FileNotFoundError:
            if not shard.entry:
                raise
            opened = storage.open_blob(renamed(shard.file, shard.entry), stop=stop)
    with opened as stream:
        try:
            yield ShardReader(stream, shard.max_record_size, checksum=checksum)
        except Damage as damage:
            raise damage.at(shard.name) from None
