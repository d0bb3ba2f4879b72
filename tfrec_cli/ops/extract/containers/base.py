"""What every container of `extract` is given, and what it does."""

from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

from tfrec_cli.dataset.shard import Span
from tfrec_cli.ops.extract.containers.columns import Rows, examples_in
from tfrec_cli.pipeline.executors.base import Tick
from tfrec_cli.records.example import Example


class ShardTask(NamedTuple):
    """One shard to write."""

    path: str
    first: int  # the number of its first record in the export
    spans: list[Span]
    rows: Rows | None

    def examples(self, tick: Tick) -> Iterator[Example]:
        return (example for span in self.spans for example in examples_in(span, tick))


class Container:
    """One container format. Making it raises if its library is not installed."""

    has_columns: ClassVar[bool] = True  # or it holds the payloads as they are

    def shard_name(self, split: str, number: int, total: int) -> str:
        raise NotImplementedError

    def sidecars(self, splits: Iterable[str]) -> dict[str, bytes]:
        return {}

    def write(self, task: ShardTask, tick: Tick) -> int:
        """Runs in a worker. Return the file's size."""
        raise NotImplementedError
