"""Looking once more at every file of the samples, before their records are committed."""

from collections.abc import Iterable

from tfrec_cli.pipeline.executors.base import Executor, Tick, no_tick
from tfrec_cli.pipeline.executors.running import run_all
from tfrec_cli.sources.samples import Samples
from tfrec_cli.storage.versions import refuse_changed

_PART_SAMPLES = 20_000


def refuse_changed_files(splits: Iterable[Samples], executor: Executor, *, is_remote: bool) -> None:
    """Each worker would have to list an object store's folders anew."""
    for samples in splits:
        rows = range(len(samples.sizes))
        if is_remote or len(rows) <= _PART_SAMPLES // 10:
            _check(samples, no_tick)
            continue
        step = min(-(-len(rows) // executor.workers), _PART_SAMPLES)
        parts = [samples.take(rows[start : start + step]) for start in rows[::step]]
        run_all(executor, _check, parts, lambda _: "the sources")


def _check(samples: Samples, _: Tick) -> None:
    """The version of a member or a range is its container's, which is watched on its own."""
    blobs = (file for sample in samples for file in sample.files)
    files = (one for one in blobs if not one.member and one.offset is None)
    refuse_changed(files, may_vanish=True)  # one that went before it was read is a bad sample
