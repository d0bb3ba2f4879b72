"""The options that say where records go, and the last stage: from parts to a committed dataset."""

import math
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener, Problem, Report
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.hashes import Hashes
from tfrec_cli.core.text import by_count, some_of
from tfrec_cli.dataset import names
from tfrec_cli.dataset.classfiles import class_sidecars
from tfrec_cli.dataset.history import Step
from tfrec_cli.dataset.manifest import Manifest, ShardEntry, checksum_text, sidecar_checksum
from tfrec_cli.dataset.names import Place
from tfrec_cli.dataset.samplehashes import Section, hashes_file
from tfrec_cli.dataset.tfds.writing import folder_by_name
from tfrec_cli.pipeline.commit import Destination
from tfrec_cli.pipeline.executors.base import Executor
from tfrec_cli.pipeline.executors.running import run_all
from tfrec_cli.pipeline.journal import Move, Rename
from tfrec_cli.pipeline.parts import JoinTask, Receipt, join_parts
from tfrec_cli.pipeline.plan import ShardPlan
from tfrec_cli.pipeline.scheduler import ErrorPolicy, Scheduler
from tfrec_cli.pipeline.uptodate import with_step

DEFAULT_SHARD_SIZE = "200MB"
_STAGED_PROBLEMS = "0.file"


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    """The options that `convert` and `shard` share, as the user gives them."""

    name: str | None = None
    shards: int | None = None
    shard_size: str | int | None = None
    shard_name: str | None = None
    compression: str | None = None
    index: bool = False
    overwrite: bool = False
    seed: int = 0
    executor: str = "local"


class Sharding(NamedTuple):
    """`--shards` and `--shard-size`."""

    shards: int | None
    size: int

    @classmethod
    def of(cls, shards: int | None, size: str | int | None) -> "Sharding":
        values.at_least("--shards", shards, 1)
        if shards and size:
            raise UsageError("give --shards or --shard-size, not both")
        return cls(shards, values.byte_size("--shard-size", size or DEFAULT_SHARD_SIZE))

    def shard_count(self, split_bytes: float) -> int:
        return self.shards or max(math.ceil(split_bytes / self.size), 1)


class Output(NamedTuple):
    """OutputOptions, parsed and checked."""

    place: Place
    sharding: Sharding
    template: str
    compression: str
    with_index: bool
    name: str | None = None  # by which TFDS finds it

    @classmethod
    def of(cls, out: values.Path, options: OutputOptions, splits: Sequence[str] = ()) -> "Output":
        """`splits` are those that the options name."""
        path = values.path(out)
        if path in ("", "-"):
            raise UsageError("OUT is a folder or a file; records cannot go to standard output")
        place = Place.of(path)
        if options.name is not None and not place.file:
            place = Place(folder_by_name(path, options.name))
        sharding = Sharding.of(options.shards, options.shard_size)
        implied = place.implied_compression
        compression = values.choice("--compression", options.compression or implied or "none")
        if implied and compression != implied:
            raise UsageError(
                f"{place.file} is named as {implied}, but --compression is {compression}"
            )
        if place.file and ((options.shards or 1) > 1 or options.shard_size or options.shard_name):
            raise UsageError(f"{place.file} is one file; for several shards, give a folder as OUT")
        if options.index and compression != "none":
            raise UsageError("--index: readers seek by it, which needs uncompressed shards")
        template = options.shard_name or names.DEFAULT_SHARD_NAME
        output = cls(
            place,
            sharding._replace(shards=1) if place.file else sharding,
            template,
            compression,
            options.index,
            options.name,
        )
        output.shard_names(splits or [values.DEFAULT_SPLIT])
        return output

    def shard_names(self, splits: Sequence[str], records: Sequence[int] = ()) -> list[str]:
        """The name of each shard, given the split of each, and if known, its number of records."""
        totals, seen = Counter(splits), Counter[str]()
        if self.place.file:
            if len(totals) > 1:
                raise UsageError(
                    f"the splits {some_of(totals)} cannot go into one file; "
                    "give a folder as OUT, or one split"
                )
            return [self.place.file]
        found = []
        for split, count in zip(splits, records or [0] * len(splits), strict=True):
            numbers = {"index": seen[split], "total": totals[split], "count": count}
            found.append(names.shard_name(self.template, split, self.compression, **numbers))
            seen[split] += 1
        if len(set(found)) < len(found):
            raise UsageError(
                "--shard-name gives two shards one name; put {split} and {index} in it"
            )
        return found


class NothingWritten(TfrecError):
    """Every sample was skipped."""

    def __init__(self, problems: Sequence[Problem], *, were_tried: bool = True) -> None:
        message = "no records were written: every sample was skipped"
        super().__init__(message, [str(problem) for problem in problems[:10]])
        self.problems, self.were_tried = problems, were_tried


class Job(NamedTuple):
    """Everything that `write_dataset` needs to write one dataset."""

    shards: list[ShardPlan]
    step: Step
    draft: Manifest  # all but the files, and this step
    sections: Callable[[dict[str, Hashes]], list[Section]]  # given what each split has gained
    problems: list[Problem]  # found while planning
    policy: ErrorPolicy
    # Given the manifest of the shards: the final manifest, and any further files.
    finish: Callable[[Manifest], tuple[Manifest, dict[str, bytes]]]
    watch: Callable[[Report], None] = lambda _: None
    more_problems: Iterable[Problem] = ()  # too many to hold: they are read once
    earlier: Manifest = Manifest()  # the dataset that the shards are added to


def write_dataset(
    job: Job, output: Output, destination: Destination, executor: Executor, listener: Listener
) -> Manifest:
    """Encode, join and commit, inside a claimed destination."""
    place = output.place
    files = class_sidecars(job.draft, place)
    earlier = job.earlier
    splits = [entry.split for entry in earlier.shards] + [plan.feed.split for plan in job.shards]
    counts = [entry.records for entry in earlier.shards] + [p.stop - p.start for p in job.shards]
    planned = output.shard_names(splits, counts)
    later = [place.sidecar(name) for name in ("manifest.json", "problems.jsonl", names.HASHES_FILE)]
    later += map(names.index_name, planned if output.with_index else ())
    others = destination.check_room(planned, dict.fromkeys(later) | files)
    if others and not place.file:
        listener.note(f"{place.folder} also holds {some_of(others, 3)}, which stays")

    scheduler = Scheduler(
        job.shards, output.compression, output.with_index, place.staging, job.policy, job.watch
    )
    parts = scheduler.run(executor, listener)
    problems = job.problems + [p for shard in parts for part in shard for p in part.report.problems]
    if parts and not any(map(_records, parts)):
        raise NothingWritten(problems)
    entries, moves, renames = _join_shards(job.shards, parts, earlier.shards, output, executor)

    actions = _stage_problems(chain(job.more_problems, problems), earlier, place)
    not_stored = listener.not_stored + Counter(earlier.not_stored)
    for part in chain.from_iterable(parts):
        not_stored.update(part.report.not_stored)
    manifest, more_files = job.finish(
        replace(job.draft, shards=entries, problems=actions, not_stored=by_count(not_stored))
    )
    listing = dict.fromkeys([place.sidecar("problems.jsonl")] if actions else [])
    indexes = [names.index_name(entry.name) for entry in entries if output.with_index]
    hashes = hashes_file(job.sections(_hashes_by_split(job.shards, parts)))
    more_files[place.sidecar(names.HASHES_FILE)] = hashes
    sidecars = [*files, *listing, *more_files, *indexes]
    files |= more_files
    moves += (Move(_STAGED_PROBLEMS, name) for name in listing)
    paths = {new: place.path(old) for old, new in renames}
    paths |= {name: storage.join(place.staging, staged) for staged, name in moves}
    checksums = {
        name: sidecar_checksum(files[name] if name in files else storage.read(paths[name]))
        for name in sidecars
    }
    skipped = sum(part.report.errors for part in chain.from_iterable(parts))
    step = replace(job.step, samples=max(job.step.samples - skipped, 0))
    manifest = with_step(replace(manifest, sidecars=sidecars, sidecar_checksums=checksums), step)
    files[place.sidecar("manifest.json")] = manifest_bytes = manifest.dumps()
    for number, (name, data) in enumerate(files.items(), 1):
        storage.store_for(place.staging).write(storage.join(place.staging, f"{number}.file"), data)
        moves.append(Move(f"{number}.file", name))

    # Only now are all names known, and hours may have passed.
    destination.check_room(
        [entry.name for entry in entries], dict.fromkeys([*indexes, *listing]) | files
    )
    destination.commit(moves, manifest_bytes, job.step.fingerprint, renames)
    return manifest


def _hashes_by_split(plans: list[ShardPlan], parts: list[list[Receipt]]) -> dict[str, Hashes]:
    """They are moved out of the reports, so that they are held only once."""
    found: dict[str, Hashes] = defaultdict(Hashes.empty)
    for plan, shard in zip(plans, parts, strict=True):
        for part in shard:
            found[plan.feed.split].extend(part.report.hashes)
            part.report.hashes = Hashes.empty()
    return found


def _stage_problems(problems: Iterator[Problem], earlier: Manifest, place: Place) -> dict[str, int]:
    """Write the rows of problems.jsonl, if there are any, and count them by action."""
    store, old_path = storage.store_for(place.folder), place.path(place.sidecar("problems.jsonl"))
    has_rows = bool(earlier.problems) and storage.is_file(old_path)
    if not ((first := list(islice(problems, 1))) or has_rows):
        return {}
    actions = Counter(earlier.problems if has_rows else {})
    with store.create(storage.join(place.staging, _STAGED_PROBLEMS)) as file:
        if has_rows:
            with store.open(old_path) as old_rows:
                shutil.copyfileobj(old_rows, file)
        for problem in chain(first, problems):
            actions[problem.action] += 1
            file.write(problem.json_line())
    return dict(actions)


def _join_shards(
    plans: list[ShardPlan],
    parts: list[list[Receipt]],
    earlier: list[ShardEntry],
    output: Output,
    executor: Executor,
) -> tuple[list[ShardEntry], list[Move], list[Rename]]:
    """Join the parts of each shard that has records. Earlier shards come first in their splits."""
    filled = [number for number, shard in enumerate(parts) if _records(shard)]
    splits = [entry.split for entry in earlier] + [plans[number].feed.split for number in filled]
    counts = [entry.records for entry in earlier] + [_records(parts[number]) for number in filled]
    staging, final_names = output.place.staging, output.shard_names(splits, counts)
    tasks = [JoinTask(parts[n], output.compression, staging, output.with_index) for n in filled]
    joined = run_all(executor, join_parts, tasks, lambda task: task.staging)
    kept = list(zip(earlier, final_names, strict=False))
    entries = [entry._replace(name=name) for entry, name in kept]
    renames = [Rename(entry.name, name) for entry, name in kept]
    if {old for old, new in renames if old != new}.intersection(final_names):
        raise TfrecError(f"{output.place}: --shard-name would give one shard another's old name")
    if output.with_index:
        renames += [Rename(*map(names.index_name, pair)) for pair in renames]
    shard_moves, index_moves = [], []
    new = zip(final_names[len(kept) :], splits[len(kept) :], tasks, joined, strict=True)
    for name, split, task, done in new:
        records = _records(task.parts)
        entries.append(ShardEntry(name, split, records, done.size, checksum_text(done.crc)))
        shard_moves.append(Move(done.name, name))
        if done.index_name:
            index_moves.append(Move(done.index_name, names.index_name(name)))
    ranks = {split: rank for rank, split in enumerate(dict.fromkeys(splits))}
    entries.sort(key=lambda entry: ranks[entry.split])
    return entries, shard_moves + index_moves, renames


def _records(parts: list[Receipt]) -> int:
    return sum(part.records for part in parts)
