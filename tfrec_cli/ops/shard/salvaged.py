"""`shard --salvage`: copying a file's intact records to a clean one, and listing the losses."""

import contextlib
import mmap
import sys
import tempfile
from collections.abc import Iterator
from typing import IO

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import Damage
from tfrec_cli.core.sample import Blob
from tfrec_cli.dataset.shard import Shard, open_shard
from tfrec_cli.pipeline.executors.base import Tick
from tfrec_cli.records.compression import readable_beginning
from tfrec_cli.records.framing import HEADER_SIZE, OVERHEAD, header_for
from tfrec_cli.records.reader import BLOCK_SIZE, checked
from tfrec_cli.records.salvage import LostRange, salvage

_RESIDENT_BYTES = 64 << 20


def salvage_shard(shard_and_target: tuple[Shard, str], tick: Tick) -> tuple[Shard, list[Problem]]:
    shard, target = shard_and_target
    tick(shard.file.size)
    with contextlib.suppress(Damage), open_shard(shard) as reader:
        for _ in checked(reader.blocks()):
            pass
        return shard, []

    problems: list[Problem] = []
    with _plain_bytes(shard, problems) as plain, storage.store_for(target).create(target) as clean:
        if plain.seek(0, 2):
            with mmap.mmap(plain.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
                problems += _copy_intact(mapped, clean, shard.name)
        size = clean.tell()
    return shard.moved_to(Blob(target, size, 0))._replace(entry=None), problems


@contextlib.contextmanager
def _plain_bytes(shard: Shard, problems: list[Problem]) -> Iterator[IO[bytes]]:
    """The uncompressed bytes in a local file, where they can be searched."""
    with open_shard(shard) as reader:
        if reader.compression == "none" and not storage.is_url(shard.file.path):
            with open(shard.file.path, "rb") as file:
                yield file
            return
        with tempfile.TemporaryFile() as file:
            if reader.compression == "none":
                file.writelines(iter(lambda: reader.read(BLOCK_SIZE), b""))
            else:
                for data in readable_beginning(reader.read, reader.compression):
                    if data is None:
                        message = (
                            f"the {reader.compression} stream breaks after {file.tell():,} bytes; "
                            "what followed is lost"
                        )
                        problems.append(Problem("lost", "bad-compression", shard.name, message))
                    file.write(data or b"")
            file.flush()
            yield file


def _copy_intact(mapped: mmap.mmap, clean: IO[bytes], name: str) -> list[Problem]:
    problems, kept, released = [], 0, 0
    with memoryview(mapped) as data, contextlib.closing(salvage(data)) as findings:
        for found in findings:
            if isinstance(found, LostRange):
                message = f"bytes {found.start} to {found.end} are lost: {found.cause}"
                problems.append(Problem("lost", "damaged", name, message))
                continue
            clean.write(header_for(found.end - found.start - OVERHEAD))
            clean.write(data[found.start + HEADER_SIZE : found.end])
            record = f"the record at byte {found.start} (number {kept} of those kept)"
            if found.how == "mended":
                problems.append(Problem("mended", "header", name, f"{record} has a new header"))
            elif found.how == "scanned":
                message = f"{record} was found by scanning, and those after it follow from it"
                problems.append(Problem("scanned", "scanned", name, message))
            kept += 1
            if sys.platform != "win32" and found.end > released + _RESIDENT_BYTES:
                mapped.madvise(mmap.MADV_DONTNEED)
                released = found.end
    return problems
