"""Opening one TFRecord file, wherever it is and however it is compressed."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.errors import Damage
from tfrec_cli.core.sample import Blob
from tfrec_cli.dataset.manifest import ShardEntry
from tfrec_cli.records import compression
from tfrec_cli.records.crc import crc32c
from tfrec_cli.records.reader import START, Block, Position, Readable, checked, read_blocks

STDIN = "-"


def is_pipe(path: str) -> bool:
    return path == STDIN or not (storage.is_url(path) or os.path.isfile(path))


class Shard(NamedTuple):
    """One TFRecord file of a dataset."""

    name: str  # as the user knows it: `file.path` differs for a copy of standard input
    file: Blob
    split: str
    max_record_size: int
    entry: ShardEntry | None = None

    def payloads(self) -> Iterator[tuple[Position, bytes]]:
        """Every payload with its position. Any damage is raised."""
        with open_shard(self) as reader:
            for block in checked(reader.blocks()):
                for index, payload in enumerate(block.payloads()):
                    yield block.position(index), payload

    def count_records(self) -> int:
        with open_shard(self) as reader:
            return sum(block.records for block in reader.blocks(skim=True))

    def payload_at(self, record: int) -> tuple[Position, bytes]:
        with open_shard(self) as reader:
            block = next(block for block in reader.blocks() if block.end.record > record)
        wanted = block.between(record, record + 1)
        return wanted.start, wanted.payloads()[0]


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
def open_shard(shard: Shard, *, checksum: bool = False) -> Iterator[ShardReader]:
    """Damage that is raised inside the block gets the file's name."""
    path = shard.file.path
    opened = (
        contextlib.nullcontext(sys.stdin.buffer)
        if path == STDIN
        else storage.store_for(path).open(path)
    )
    with opened as stream:
        try:
            yield ShardReader(stream, shard.max_record_size, checksum=checksum)
        except Damage as damage:
            raise damage.at(shard.name) from None
