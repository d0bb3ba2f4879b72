"""Reading one of the two datasets: the digests of all records, and then more about a few."""

import hashlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import as_text
from tfrec_cli.dataset.examples import first_examples
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.features.jsonvalues import json_value
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.infer import Overrides
from tfrec_cli.infer.meanings import infer_meanings, keys_in
from tfrec_cli.ops.diff.pairing import Digests
from tfrec_cli.ops.select.where import key_for
from tfrec_cli.pipeline.executors import run_all
from tfrec_cli.pipeline.executors.base import Executor, R, Tick
from tfrec_cli.records.crc import crc32c
from tfrec_cli.records.example import Example, Feature, content_digest, contents_of
from tfrec_cli.records.parse import parse

_PAYLOAD = "(payload)"  # stands for the key of a record that is no Example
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


class _Task(NamedTuple):
    shard: Shard
    spec: RecordSpec
    key: str | None
    wanted: Any = ()  # the numbers of some of its records, in order


class _Read(NamedTuple):
    contents: "array[int]"
    keys: "array[int]"
    found: set[str]
    notes: list[str]


class Side:
    """One dataset. Its records are numbered through all its shards."""

    def __init__(self, dataset: ShardSet, executor: Executor, listener: Listener) -> None:
        self.dataset, self._executor, self._listener = dataset, executor, listener
        examples = first_examples(dataset)
        self._spec = infer_meanings(examples, dataset.features, {}, Overrides())
        self.keys = set(keys_in(examples))  # of all records, once they are read
        self._key: str | None = None
        self._starts = [0]

    def __len__(self) -> int:
        return self._starts[-1]

    def key_for(self, given: str | None) -> str | None:
        return key_for(given, self._spec, self.keys) if given else self._spec.key("filename")

    def read(self, key: str | None, splits: Mapping[str, int]) -> Digests:
        self._listener.begin(f"reading {self.dataset.name}", self.dataset.size, "B")
        shards, self._key = self.dataset.shards, key
        parts = self._run(_read, [_Task(shard, self._spec, key) for shard in shards])
        for part in parts:
            self.keys |= part.found
            for note in part.notes:
                self._listener.note(note)
        counts = [len(part.contents) for part in parts]
        self._starts = [0, *accumulate(counts)]
        contents = np.frombuffer(b"".join(part.contents for part in parts), np.uint64)
        keys = np.frombuffer(b"".join(part.keys for part in parts), np.uint64) if key else contents
        numbers = np.array([splits[shard.split] for shard in shards], np.uint32)
        return Digests(contents, keys, numbers.repeat(counts))

    def checksums(self, numbers: Array) -> dict[str, Array]:
        """For each key, a checksum in each of these records, with 0 where it is absent."""
        self._listener.begin("comparing features", 0, "B")
        order, done = np.argsort(numbers), 0
        columns: dict[str, Array] = defaultdict(lambda: np.zeros(len(numbers), np.uint32))
        tasks = self._tasks_for(numbers[order])
        for task, part in zip(tasks, self._run(_checksum_columns, tasks), strict=True):
            places = order[done : done + len(task.wanted)]
            done += len(task.wanted)
            while part:
                key, column = part.popitem()
                columns[key][places] = column
        return dict(columns)

    def previews(self, numbers: Iterable[int | None]) -> dict[int | None, Preview]:
        wanted = sorted({number for number in numbers if number is not None})
        parts = self._run(_previews, self._tasks_for(np.array(wanted, np.int64)))
        return dict(zip(wanted, (one for part in parts for one in part), strict=True))

    def _tasks_for(self, numbers: Array) -> list[_Task]:
        cuts = pairwise(np.searchsorted(numbers, self._starts))
        return [
            _Task(shard, self._spec, self._key, numbers[low:high] - start)
            for shard, start, (low, high) in zip(
                self.dataset.shards, self._starts, cuts, strict=False
            )
            if low < high
        ]

    def _run(self, function: Callable[[_Task, Tick], R], tasks: list[_Task]) -> list[R]:
        advance = self._listener.advance
        return run_all(self._executor, function, tasks, lambda task: task.shard.name, advance)


def _example(payload: bytes) -> Example:
    return parse(payload) or Example({_PAYLOAD: Feature("bytes", [payload])})


def _read(task: _Task, tick: Tick) -> _Read:
    read = _Read(array("Q"), array("Q"), set(), [])
    for _, payload in task.shard.payloads(read.notes.append):
        example = _example(payload)
        read.contents.append(content_digest(example))
        if len(read.found) < _MOST_KEYS:
            read.found.update(example.features, example.sequences or ())
        if task.key:  # a record without it is paired by its content
            own = [
                one if isinstance(one, bytes) else b"%r" % one for one in example.values(task.key)
            ]
            digest = hashlib.sha256(b"\0".join(own)).digest()[:8]
            read.keys.append(int.from_bytes(digest) if any(own) else read.contents[-1])
    tick(task.shard.file.size)
    return read


def _wanted(task: _Task) -> Iterator[tuple[int, Example]]:
    numbers = map(int, task.wanted)
    number = next(numbers)
    for position, payload in task.shard.payloads():
        if position.record == number:
            yield number, _example(payload)
            if (number := next(numbers, -1)) < 0:
                return


def _checksums(example: Example) -> dict[str, int]:
    """No checksum is 0, as that stands for an absent feature."""
    return {key: crc32c(content) or 1 for key, content in contents_of(example).items()}


def _checksum_columns(task: _Task, _: Tick) -> dict[str, Array]:
    columns: dict[str, Array] = defaultdict(lambda: np.zeros(len(task.wanted), np.uint32))
    for row, (_number, example) in enumerate(_wanted(task)):
        for key, checksum in _checksums(example).items():
            columns[key][row] = checksum
    return dict(columns)


def _previews(task: _Task, _: Tick) -> list[Preview]:
    found, shard, spec = [], task.shard, task.spec
    for number, example in _wanted(task):
        name = example.first(task.key)
        if name is not None:
            name = as_text(name[:300]) if isinstance(name, bytes) else str(name)
        values = {
            key: json_value(one, spec[key], brief=True) for key, one in example.features.items()
        }
        values |= {key: f"{len(steps):,} steps" for key, steps in (example.sequences or {}).items()}
        place = {"path": shard.name, "record": number, "split": shard.split}
        found.append(Preview(name, place, _checksums(example), values))
    return found
