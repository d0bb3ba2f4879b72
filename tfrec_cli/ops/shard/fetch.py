"""`shard` reads its input twice, and may sort it. On one machine, that is done on its disk."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.text import human_size
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.pipeline.executors import run_all
from tfrec_cli.pipeline.executors.base import Executor, Tick

_ROOM = 3  # times the input: for its copy, its sorted records, and the shards on their way up
_INFLATION = 10  # a cautious guess, as compressed records are sorted unpacked


@contextlib.contextmanager
def kept_local(
    dataset: ShardSet, scratch: str, executor: Executor, listener: Listener
) -> Iterator[str]:
    """Give the remote shards local copies, if there is room. Yield the folder for scratch files."""
    remote = [n for n, shard in enumerate(dataset.shards) if storage.is_url(shard.file.path)]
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
        tasks = [(dataset.shards[n], storage.join(folder, f"{n}.tfrecord")) for n in remote]
        listener.begin("fetching", sum(shard.file.size for shard, _ in tasks), "B")
        copies = run_all(executor, _fetch, tasks, lambda task: task[0].name, listener.advance)
        for number, copy in zip(remote, copies, strict=True):
            dataset.shards[number] = copy
        fits = dataset.size * _INFLATION < free or all(map(Shard.is_uncompressed, dataset.shards))
        yield storage.normal(folder) if fits and storage.is_url(scratch) else scratch


def _fetch(shard_and_target: tuple[Shard, str], tick: Tick) -> Shard:
    shard, target = shard_and_target
    storage.copy(shard.file.stored_in, target)
    tick(shard.file.size)
    return shard._replace(file=shard.file._replace(path=target, member=None))
