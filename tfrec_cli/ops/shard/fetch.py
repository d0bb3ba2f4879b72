"""`shard` reads its input twice, so it fetches remote shards into a copy that is nearer.

On one machine that is on the disk, where the sorting is done too. On a cluster it is in memory.
"""

import contextlib
import functools
import io
import shutil
import tempfile
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.sample import Blob
from tfrec_cli.core.text import human_size
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.pipeline.executors.base import Executor, Tick
from tfrec_cli.pipeline.executors.running import run_all
from tfrec_cli.storage.members import RangeReader

if TYPE_CHECKING:
    from tfrec_cli.pipeline.executors.ray import Held, RayExecutor

_ROOM = 3  # times the input: for its copy, its sorted records, and the shards on their way up
_INFLATION = 10  # a cautious guess, as compressed records are sorted unpacked
_PIECE_SIZE = 16 << 20


def _remote(dataset: ShardSet) -> dict[int, Shard]:
    return {n: shard for n, shard in enumerate(dataset.shards) if storage.is_url(shard.file.path)}


@contextlib.contextmanager
def copied_to_disk(
    dataset: ShardSet, scratch: str, executor: Executor, listener: Listener
) -> Iterator[str]:
    """Give the remote shards local copies, if there is room. Yield the folder for scratch files."""
    remote = _remote(dataset)
    if not (remote or storage.is_url(scratch)):
        yield scratch
        return
    free = shutil.disk_usage(tempfile.gettempdir()).free
    if dataset.size * _ROOM > free:
        listener.note(
            f"{tempfile.gettempdir()} has less than {human_size(dataset.size * _ROOM)} free, so "
            "the records cross the network more than once; TMPDIR names another folder"
        )
        yield scratch
        return
    with tempfile.TemporaryDirectory(prefix="tfrec-") as folder:
        tasks = [(shard, storage.join(folder, f"{n}.tfrecord")) for n, shard in remote.items()]
        listener.begin("fetching", sum(shard.file.size for shard in remote.values()), "B")
        copies = run_all(executor, _copy, tasks, lambda task: task[0].name, listener.advance)
        for number, copy in zip(remote, copies, strict=True):
            dataset.shards[number] = copy
        fits = dataset.size * _INFLATION < free or all(map(Shard.is_uncompressed, dataset.shards))
        yield storage.normal(folder) if fits and storage.is_url(scratch) else scratch


def _copy(shard_and_target: tuple[Shard, str], tick: Tick) -> Shard:
    shard, target = shard_and_target
    storage.copy(shard.file, target)
    tick(shard.file.size)
    return shard.moved_to(shard.file._replace(path=target, member=None))


def hold_in_cluster(dataset: ShardSet, executor: "RayExecutor", listener: Listener) -> None:
    """Give the remote shards copies in the cluster's shared memory, if there is room."""
    remote = _remote(dataset)
    if not (size := sum(shard.file.size for shard in remote.values())):
        return
    if size > executor.room():
        listener.note(
            f"Ray's object store has less than {human_size(size)} free, so "
            "the records cross the network more than once"
        )
        return
    pieces = {number: _pieces(shard.file) for number, shard in remote.items()}
    listener.begin("fetching", size, "B")
    tasks = [piece for some in pieces.values() for piece in some]
    held = iter(executor.hold(_read, tasks, listener.advance))
    for number, shard in remote.items():
        copy = _HeldCopy(shard.file, list(islice(held, len(pieces[number]))))
        dataset.shards[number] = shard._replace(open_copy=copy.open)


def _pieces(file: Blob) -> list[Blob]:
    return [
        file._replace(offset=start, size=min(_PIECE_SIZE, file.size - start))
        for start in range(0, file.size, _PIECE_SIZE)
    ]


def _read(piece: Blob, tick: Tick) -> bytes:
    tick(piece.size)
    return storage.read_blob(piece)


class _HeldCopy(NamedTuple):
    """A file in pieces. What is needed of a piece that was lost is read from the store again."""

    file: Blob
    pieces: "list[Held[bytes]]"

    def open(self, stop: int | None) -> BinaryIO:
        piece = functools.lru_cache(1)(lambda number: self.pieces[number]())
        original = functools.cache(lambda: storage.open_blob(self.file, stop=stop))

        def fetch(start: int, end: int) -> bytes:
            number, skipped = divmod(start, _PIECE_SIZE)
            if (data := piece(number)) is not None:
                return bytes(data[skipped : skipped + end - start])
            original().seek(start)
            return original().read(min(end - start, _PIECE_SIZE - skipped))

        return io.BufferedReader(RangeReader(fetch, self.file.size))
