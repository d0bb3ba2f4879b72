"""The same tasks on an existing Ray cluster, whose nodes all see the sources and OUT."""

import contextlib
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.imports import require
from tfrec_cli.pipeline.executors.base import (
    OUT_OF_MEMORY,
    Executor,
    R,
    T,
    Tick,
    WorkerDeath,
    no_tick,
)
from tfrec_cli.version import VERSION

Held = Callable[[], R | None]  # gets a result from the cluster's memory, unless it has been lost

_CONNECT_SECONDS = 10
_GRACE_SECONDS = 0.5
_POLL_SECONDS = 0.2  # Python hears signals only between two waits
_MOST_SHARED, _MOST_LINES = 16, 8
_DEATHS = {  # all other failures are Ray's own, and say nothing about the task
    *("WorkerCrashedError", "OutOfMemoryError", "NodeDiedError"),
    *("LocalRayletDiedError", "ObjectLostError"),
}


class _Needs(NamedTuple):
    """What a node must have in common with the machine that runs the command."""

    version: str
    folder: str  # the current one
    paths: list[str]


class RayExecutor(Executor):
    """Runs each item as a Ray task."""

    is_local = False

    def __init__(self, workers: int | None) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        # Under `uv run`, Ray would send the current folder, data and all, to every node.
        os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
        self._ray = ray = require("ray", "ray", "--executor ray")
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            _print_events(ray, False)
            _connect(ray, os.environ.get("RAY_ADDRESS") or "auto")
        # Retries are ours, as on one machine.
        self._call = ray.remote(max_retries=0)(_call)
        self._call_and_hold = ray.remote(max_retries=0, num_returns=2)(_call_and_hold)
        self._running: dict[Any, int] = {}
        self._shared: dict[str, str] = {}  # one path in each folder
        self.workers = workers or int(ray.cluster_resources().get("CPU", 0))
        if not self.workers:
            self.close()
            raise TfrecError(
                "the Ray cluster has no CPUs to run tasks on; add a node, or if it scales itself, "
                "say with -j how many to ask for"
            )

    def require_shared(self, paths: Iterable[str]) -> None:
        for path in paths:
            if len(self._shared) < _MOST_SHARED and os.path.exists(path):
                self._shared.setdefault(
                    path if os.path.isdir(path) else os.path.dirname(path), path
                )

    def map(
        self, function: Callable[[T, Tick], R], items: Iterable[T], tick: Tick = no_tick
    ) -> Iterator[tuple[int, R | WorkerDeath]]:
        return self._run(lambda needs, item: self._call.remote(needs, function, item), items, tick)

    def room(self) -> int:
        """How many bytes `hold` can keep."""
        return int(self._ray.available_resources().get("object_store_memory", 0))

    def hold(
        self, function: Callable[[T, Tick], R], items: Sequence[T], tick: Tick = no_tick
    ) -> list[Held[R]]:
        """Like `map`, but the results stay on the nodes, for later tasks to get."""
        held: list[Held[R]] = []

        def start(needs: _Needs, item: T) -> Any:
            task, result = self._call_and_hold.remote(needs, function, item)
            held.append(partial(_get_held, result))
            return task

        for _ in self._run(start, items, tick):
            pass
        return held

    def _run(
        self, start: Callable[[_Needs, T], Any], items: Iterable[T], tick: Tick
    ) -> Iterator[tuple[int, Any]]:
        ray, waiting = self._ray, enumerate(items)
        needs = _Needs(VERSION, os.getcwd(), list(self._shared.values()))
        try:
            while True:
                while len(self._running) < self.workers and (entry := next(waiting, None)):
                    number, item = entry
                    self._running[start(needs, item)] = number
                if not self._running:
                    return
                finished, _ = ray.wait(list(self._running), timeout=_POLL_SECONDS)
                for task in finished:
                    yield self._running.pop(task), self._outcome(task, tick)
        except KeyboardInterrupt:
            if self._owns_connection:  # its tasks end with it
                self._running.clear()
            raise
        finally:
            self._cancel()

    def _outcome(self, task: Any, tick: Tick) -> Any:
        failures = self._ray.exceptions
        try:
            result, error, done = self._ray.get(task)
        except failures.RayTaskError as failure:
            raise TfrecError(
                f"a Ray task could not start; install tfrec-cli {VERSION} on every node",
                str(failure.cause).strip().splitlines()[-1:],
            ) from failure
        except failures.RayError as failure:
            if _DEATHS.intersection(kind.__name__ for kind in type(failure).__mro__):
                return WorkerDeath(f"the worker died ({type(failure).__name__})")
            raise _failure_of_ray("Ray could not run a task", failure) from failure
        if error:
            raise error
        tick(done)
        return result

    def _cancel(self) -> None:
        # Ray aborts this process if a task ends just as it is cancelled, so short ones may finish.
        tasks, self._running = list(self._running), {}
        if tasks:
            _, unfinished = self._ray.wait(tasks, num_returns=len(tasks), timeout=_GRACE_SECONDS)
            for task in unfinished:
                self._ray.cancel(task, force=True)

    def close(self) -> None:
        self._cancel()
        if self._owns_connection:
            self._owns_connection = False
            self._ray.shutdown()
            _print_events(self._ray, True)


def _print_events(ray: Any, is_wanted: bool) -> None:
    """Ray prints the loss of a node to stdout, among the results, and has no option against it."""
    ray._private.worker._worker_logs_enabled = is_wanted


def _lines_of(error: Exception) -> list[str]:
    return [line.strip() for line in str(error).splitlines() if line.strip()][-_MOST_LINES:]


def _failure_of_ray(what: str, error: Exception) -> TfrecError:
    return TfrecError(
        f"{what} ({type(error).__name__}); Ray's own words are above", _lines_of(error)
    )


def _connect(ray: Any, address: str) -> None:
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        # Ray itself would keep trying a dead address for many minutes.
        head = urlsplit(address if "://" in address else f"//{address}")
        if head.port:
            socket.create_connection((head.hostname, head.port), _CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except ray.exceptions.RayError as error:  # such as a missing token
        raise _failure_of_ray(f"the Ray cluster at {address} cannot be used", error) from error
    except (OSError, ValueError) as error:
        raise TfrecError(
            f"no Ray cluster answers at {address}; set RAY_ADDRESS to its head's HOST:PORT",
            _lines_of(error),
        ) from error
    except RuntimeError as error:  # such as another version of Ray or Python
        raise TfrecError(f"the Ray cluster at {address} cannot be used: {error}") from error
    finally:
        if on_sigterm is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray puts in a handler of its own


def _call(
    needs: _Needs, function: Callable[[T, Tick], R], item: T
) -> tuple[R | WorkerDeath | None, Exception | None, int]:
    """The result, the error and the progress. Ray would wrap an error that is raised."""
    if needs.version != VERSION:
        raise TfrecError(f"{socket.gethostname()} has tfrec-cli {VERSION}")
    with contextlib.suppress(OSError):  # it matters only to relative paths
        os.chdir(needs.folder)
    ticks: list[int] = []
    try:
        for path in needs.paths:
            if not os.path.exists(path):
                raise TfrecError(
                    f"{path} is not there on {socket.gethostname()}; "
                    "on a cluster, give a URL or a path that all nodes share"
                )
        return function(item, ticks.append), None, sum(ticks)
    except MemoryError:
        return OUT_OF_MEMORY, None, 0
    except Exception as error:
        return None, error, 0


def _call_and_hold(
    needs: _Needs, function: Callable[[T, Tick], R], item: T
) -> tuple[tuple[None, Exception | None, int], R | None]:
    """The result is an object of its own, so that it need not travel with the error."""
    result, error, done = _call(needs, function, item)
    return (None, error, done), None if isinstance(result, WorkerDeath) else result


def _get_held(reference: Any) -> Any:
    import ray

    with contextlib.suppress(ray.exceptions.RayError):
        return ray.get(reference)
