"""Running the tasks that write a job's shards, until every part is there or too many fail."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.causes import lines_by_cause
from tfrec_cli.core.diagnostics import Listener, Problem, Report
from tfrec_cli.core.errors import TfrecError, UsageError, Way
from tfrec_cli.core.text import plural
from tfrec_cli.pipeline.executors.base import Executor, Tick, WorkerDeath
from tfrec_cli.pipeline.executors.running import ATTEMPTS
from tfrec_cli.pipeline.parts import Receipt, Task, run_task, try_work
from tfrec_cli.pipeline.plan import ShardPlan, ShardRange, Work, cut_tasks
from tfrec_cli.pipeline.staging import Staging

_SKIPPING = {"on_error": "skip", "max_errors": None}
_WAYS = {"mask-size": Way("to stretch each mask over its image", {"scale_masks": True})}
# These can be cured without a change to the file's size or time.
_PASSING_FAULTS = ("missing-file", "unreadable", "crash")


def missing_files_advice(problems: Iterable[Problem]) -> str:
    is_missing = any(problem.code == "missing-file" for problem in problems)
    return "; --images DIR says where the files are" if is_missing else ""


class ErrorPolicy:
    """`--on-error` and `--max-errors`: counts skipped samples, and raises if there are too many."""

    def __init__(
        self, on_error: str | None = None, max_errors: int | None = None, *, has_option: bool = True
    ) -> None:
        self._has_option = has_option  # `shard` never skips a record
        values.at_least("--max-errors", max_errors, 0)
        default = "fail" if max_errors is None else "skip"
        self._skips = values.choice("--on-error", on_error or default) == "skip"
        if max_errors and not self._skips:
            raise UsageError("--max-errors limits --on-error skip, and has no meaning with fail")
        self._limit = math.inf if self._skips else 0
        if max_errors is not None:
            self._limit = max_errors
        self._errors: list[Problem] = []

    @property
    def still_allowed(self) -> float:
        return self._limit - len(self._errors)

    def admit(self, problems: Iterable[Problem], ways: Iterable[Way] = ()) -> None:
        """`ways` would mend their cause, and are offered before the one that skips them.

        They are gone through only if the run stops, as finding them may list folders.
        """
        self._errors += (problem for problem in problems if problem.is_error)
        if self.still_allowed >= 0:
            return
        errors = self._errors
        if not self._has_option:
            raise TfrecError(str(errors[0]))
        advice = f"; that is over --max-errors {self._limit}" if self._skips else ""
        ways = list(ways)
        advice += "" if ways else missing_files_advice(errors)
        mending = (_WAYS[code] for code in _WAYS.keys() & {error.code for error in errors})
        ways = [*ways, *mending, Way("to leave such samples out, and list them", _SKIPPING)]
        if len(errors) == 1:
            raise TfrecError(f"{errors[0]}{advice}", ways=ways)
        message = f"{plural(len(errors), 'sample')} cannot be stored{advice}"
        raise TfrecError(message, lines_by_cause(errors), ways)


def _do_nothing(_item: None, _tick: Tick) -> None:
    pass


class Scheduler:
    """Runs a job's tasks. Reuses finished parts, retries lost ones, and finds a sample that
    crashes its worker.
    """

    def __init__(
        self,
        shards: Sequence[ShardPlan],
        compression: str,
        with_index: bool,
        staging: str,
        policy: ErrorPolicy,
        watch: Callable[[Report], None],
    ) -> None:
        self._shards, self._compression, self._staging = shards, compression, staging
        self._with_index, self._policy, self._watch = with_index, policy, watch
        self._receipts: list[Receipt] = []
        self._crashes: dict[tuple[int, int], Problem] = {}  # by shard and position

    def run(self, executor: Executor, listener: Listener) -> list[list[Receipt]]:
        """Return the receipts of each shard's parts, in order."""
        self._reuse()
        reused = sum(r.cut.stop - r.cut.start for r in self._receipts)
        if reused:
            listener.note(f"resuming: {plural(reused, 'record')} from an earlier run are reused")
        listener.begin("writing", sum(plan.stop - plan.start for plan in self._shards), "records")
        listener.advance(reused)

        smallest = storage.store_for(self._staging).smallest_part
        cuts = list(cut_tasks(self._shards, list(self._gaps()), executor.workers, smallest))
        failures = dict.fromkeys(cuts, 0)
        while cuts:
            lost: dict[ShardRange, str] = {}
            for number, outcome in executor.map(run_task, map(self._task, cuts), listener.advance):
                if isinstance(outcome, WorkerDeath):
                    lost[cuts[number]] = outcome.cause
                elif isinstance(outcome, Report):
                    self._policy.admit(outcome.problems)
                else:
                    self._accept(outcome)
            for cut, cause in lost.items():
                failures[cut] += 1
                if failures[cut] > 1 and self._find_crashing_record(cut, executor):
                    # If the task dies again, look for the next such record at once.
                    failures[cut] = 1
                elif failures[cut] > ATTEMPTS:
                    raise TfrecError(
                        f"{cause} again and again, and no one file is the cause; "
                        "if memory is short, lower --workers"
                    )
                else:
                    listener.note(f"{cause}; trying its task again")
            cuts = list(lost)
        parts: list[list[Receipt]] = [[] for _ in self._shards]
        for receipt in sorted(self._receipts, key=lambda receipt: receipt.cut):
            parts[receipt.cut.shard].append(receipt)
        return parts

    def _accept(self, receipt: Receipt) -> None:
        self._policy.admit(receipt.report.problems)
        self._watch(receipt.report)
        self._receipts.append(receipt)

    def _task(self, cut: ShardRange) -> Task:
        plan, start = self._shards[cut.shard], cut.start
        works: list[Work | Problem] = []
        for shard, position in sorted(self._crashes):
            if shard == cut.shard and cut.start <= position < cut.stop:
                works += plan.feed.work(start, position), self._crashes[shard, position]
                start = position + 1
        works.append(plan.feed.work(start, cut.stop))
        opens = cut.start == plan.start
        closes = opens and cut.stop == plan.stop
        return Task(
            cut,
            works,
            opens,
            closes,
            plan.step,
            self._compression,
            self._with_index,
            self._staging,
            self._policy.still_allowed,
        )

    def _reuse(self) -> None:
        """Keep the parts that an earlier run finished and that would come out the same today."""
        store, staging = storage.store_for(self._staging), Staging(self._staging)
        paths = {name: staging.path(name) for name in staging.names()}
        found = []
        receipt_paths = [path for name, path in paths.items() if name.endswith(".receipt")]
        for data in store.overlap(storage.read, receipt_paths):
            with contextlib.suppress(ValueError, TypeError):
                found.append(Receipt.loads(data))
        stat, reached = store.bulk_stat(), dict[int, int]()
        for receipt in sorted(found, key=lambda receipt: receipt.cut):
            shard, start, stop = receipt.cut
            part = stat(paths[receipt.part]) if receipt.part in paths else None
            if not part or part.size < receipt.size or start < reached.get(shard, 0):
                continue
            sizes = stat(f"{part.path}.index") if self._with_index else None
            if self._with_index and not (sizes and sizes.size == 8 * receipt.records):
                continue
            if self._still_holds(receipt):
                if part.size > receipt.size:  # an earlier run had begun to join the shard onto it
                    store.concatenate([(part.path, receipt.size)], b"")
                self._accept(receipt)
                reached[shard] = stop
        kept = {r.part + suffix for r in self._receipts for suffix in ("", ".index", ".receipt")}
        staging.remove_stale(kept)

    def _still_holds(self, receipt: Receipt) -> bool:
        shard, start, stop = receipt.cut
        if shard >= len(self._shards):
            return False
        plan = self._shards[shard]
        piece_starts = range(plan.start, plan.stop, plan.step)
        return (
            start in piece_starts
            and (stop in piece_starts or stop == plan.stop)
            and not any(problem.code in _PASSING_FAULTS for problem in receipt.report.problems)
            and self._task(receipt.cut).digest() == receipt.digest
        )

    def _gaps(self) -> Iterator[ShardRange]:
        done = {(r.cut.shard, r.cut.start): r.cut.stop for r in self._receipts}
        starts: dict[int, list[int]] = {}
        for shard, start in sorted(done):
            starts.setdefault(shard, []).append(start)
        for shard, plan in enumerate(self._shards):
            position = plan.start
            for start in (*starts.get(shard, ()), plan.stop):
                if position < start:
                    yield ShardRange(shard, position, start)
                position = done.get((shard, start), start)

    def _find_crashing_record(self, cut: ShardRange, executor: Executor) -> bool:
        """Halve a task until one record is left that crashes a worker on its own."""
        feed = self._shards[cut.shard].feed
        known = [
            p for shard, p in self._crashes if shard == cut.shard and cut.start <= p < cut.stop
        ]
        start, stop = max(known, default=cut.start - 1) + 1, cut.stop

        def death(start: int, stop: int) -> WorkerDeath | None:
            ((_, outcome),) = executor.map(try_work, [feed.work(start, stop)])
            return outcome if isinstance(outcome, WorkerDeath) else None

        while stop - start > 1:
            middle = (start + stop) // 2
            start, stop = (start, middle) if death(start, middle) else (middle, stop)
        # It must kill twice, so that a machine that is lost just now gets no sound file skipped.
        lost = death(start, stop) if start < stop else None
        if not (lost and death(start, stop)):
            return False
        if not any(outcome is None for _, outcome in executor.map(_do_nothing, [None])):
            raise TfrecError(f"{lost.cause}, even with nothing to do; no file is the cause")
        problem = feed.blame(start, f"each time that it was read, {lost.cause}")
        if self._policy.still_allowed < 1:
            self._policy.admit([problem])
        self._crashes[cut.shard, start] = problem
        return True
