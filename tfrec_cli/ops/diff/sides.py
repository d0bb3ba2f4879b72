"""Reading one of the two datasets: the digests of all records, and then more about a few."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import as_text
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.spans import Span, SpanReader
from tfrec_cli.features.jsonvalues import json_value
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.resolve import resolve_dataset
from tfrec_cli.ops.diff.digests import PAYLOAD, digests_of, feature_digests
from tfrec_cli.ops.diff.pairing import Digests
from tfrec_cli.ops.select.where import key_for
from tfrec_cli.pipeline.executors.base import Executor, R, Tick
from tfrec_cli.pipeline.executors.running import run_all
from tfrec_cli.pipeline.scan import results_of, scan
from tfrec_cli.records.block import RecordBlock, record_blocks
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.records.parse import parse

_MOST_KEYS = 10_000


class Preview(NamedTuple):
    """One record, short enough to be shown."""

    name: str | None
    place: dict[str, Any]
    checksums: dict[str, int]
    values: dict[str, Any]

    def differences(self, new: "Preview") -> dict[str, dict[str, Any]]:
        keys = sorted(self.checksums.keys() | new.checksums.keys())
        return {
            key: {"old": self.values.get(key), "new": new.values.get(key)}
            for key in keys
            if self.checksums.get(key) != new.checksums.get(key)
        }


class _Wanted(NamedTuple):
    span: Span
    rows: Array  # some of its records, in order, counted from its start


class _Read(NamedTuple):
    contents: bytes
    keys: bytes
    found: set[str]


class Side:
    """One dataset. Its records are numbered through all its shards."""

    def __init__(self, dataset: ShardSet, executor: Executor, listener: Listener) -> None:
        self.dataset, self._executor, self._listener = dataset, executor, listener
        self._spec = resolve_dataset(dataset, Overrides(), opens_images=False)
        self.keys = set(self._spec.specs)  # of all records, once they are read
        self._key: str | None = None
        self._spans: list[Span] = []
        self._starts = [0]

    def __len__(self) -> int:
        return self._starts[-1]

    def key_for(self, given: str | None) -> str | None:
        return key_for(given, self._spec, self.keys) if given else self._spec.key("filename")

    def read(self, key: str | None, splits: Mapping[str, int]) -> Digests:
        title, listener, self._key = f"reading {self.dataset.name}", self._listener, key
        scanned = scan(
            partial(_read, key), self.dataset.shards, self._executor, listener, title=title
        )
        results = results_of(scanned, listener.note)
        self._spans, parts = [span for span, _ in results], [part for _, part in results]
        self.keys.update(*(part.found for part in parts))
        counts = [len(part.contents) // 8 for part in parts]
        self._starts = [0, *accumulate(counts)]
        contents = np.frombuffer(b"".join(part.contents for part in parts), np.uint64)
        keys = np.frombuffer(b"".join(part.keys for part in parts), np.uint64) if key else contents
        numbers = np.array([splits[span.shard.split] for span in self._spans], np.uint32)
        return Digests(contents, keys, numbers.repeat(counts))

    def checksums(self, numbers: Array) -> dict[str, Array]:
        """For each key, a checksum in each of these records, with 0 where it is absent."""
        self._listener.begin("comparing features", 0, "B")
        order, done = np.argsort(numbers), 0
        columns: dict[str, Array] = defaultdict(lambda: np.zeros(len(numbers), np.uint32))
        tasks = self._tasks_for(numbers[order])
        for task, part in zip(tasks, self._run(_checksum_columns, tasks), strict=True):
            places = order[done : done + len(task.rows)]
            done += len(task.rows)
            while part:
                key, column = part.popitem()
                columns[key][places] = column
        return dict(columns)

    def previews(self, numbers: Iterable[int | None]) -> dict[int | None, Preview]:
        wanted = sorted({number for number in numbers if number is not None})
        parts = self._run(
            partial(_previews, self._spec, self._key), self._tasks_for(np.array(wanted, np.int64))
        )
        return dict(zip(wanted, (one for part in parts for one in part), strict=True))

    def _tasks_for(self, numbers: Array) -> list[_Wanted]:
        cuts = zip(
            self._spans,
            self._starts,
            pairwise(np.searchsorted(numbers, self._starts)),
            strict=False,
        )
        return [
            _Wanted(span, numbers[low:high] - start)
            for span, start, (low, high) in cuts
            if low < high
        ]

    def _run(self, function: Callable[[_Wanted, Tick], R], tasks: list[_Wanted]) -> list[R]:
        advance = self._listener.advance
        return run_all(self._executor, function, tasks, lambda task: task.span.shard.name, advance)


def _read(key: str | None, reader: SpanReader) -> _Read:
    contents, keys, found = bytearray(), bytearray(), set[str]()
    for block in record_blocks(reader.checked()):
        digests = feature_digests(block)
        whole = sum(digests.values(), np.zeros(len(block), np.uint64))
        contents += whole.tobytes()
        found.update(digests if len(found) < _MOST_KEYS else ())
        if key:  # a record without it is paired by its content
            names = list(map(_name, block.column(key).lists()))
            keys += np.where(list(map(bool, names)), digests_of(names), whole).tobytes()
    return _Read(bytes(contents), bytes(keys), found)


def _name(found: list[Any]) -> bytes:
    parts = [one if isinstance(one, bytes) else b"%r" % one for one in found]
    return b"\0".join(parts) if any(parts) else b""


def _blocks(wanted: _Wanted) -> Iterator[RecordBlock]:
    rows, done = wanted.rows.astype(np.int64), 0
    for block in record_blocks(wanted.span.checked_blocks()):
        low, high = rows.searchsorted([done, done + len(block)])
        if low < high:
            yield block.take(rows[low:high] - done)
        if (done := done + len(block)) > rows[-1]:
            return


def _checksum_columns(wanted: _Wanted, _: Tick) -> dict[str, Array]:
    columns: dict[str, Array] = defaultdict(lambda: np.zeros(len(wanted.rows), np.uint32))
    done = 0
    for block in _blocks(wanted):
        for key, digests in feature_digests(block).items():
            columns[key][done : done + len(block)] = digests
        done += len(block)
    return dict(columns)


def _previews(spec: RecordSpec, key: str | None, wanted: _Wanted, _: Tick) -> list[Preview]:
    found, shard = [], wanted.span.shard
    payloads = (block.payload(row) for block in _blocks(wanted) for row in range(len(block)))
    for row, payload in zip(wanted.rows.tolist(), payloads, strict=True):
        example = parse(payload) or Example({PAYLOAD: Feature("bytes", [payload])})
        if isinstance(name := example.first(key), bytes):  # an image is no name
            name = None if b"\0" in name else as_text(name[:300])
        elif name is not None:
            name = str(name)
        values = {k: json_value(one, spec[k], brief=True) for k, one in example.features.items()}
        values |= {k: f"{len(steps):,} steps" for k, steps in (example.sequences or {}).items()}
        place = {"path": shard.name, "record": wanted.span.start + row, "split": shard.split}
        digests = feature_digests(RecordBlock.of_payloads([payload]))
        found.append(Preview(name, place, {k: int(one[0]) for k, one in digests.items()}, values))
    return found
