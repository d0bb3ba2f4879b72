"""The same tasks on an existing Ray cluster, whose nodes all see the sources and OUT."""

import contextlib
import logging
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any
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

_CONNECT_SECONDS = 10
_GRACE_SECONDS = 0.5
_POLL_SECONDS = 0.2  # Python hears signals only between two waits


class RayExecutor(Executor):
    """Runs each item as a Ray task."""

    def __init__(self, workers: int | None) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        self._ray = ray = require("ray", "ray", "--executor ray")
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            _connect(ray, os.environ.get("RAY_ADDRESS") or "auto")
        self.workers = workers or max(int(ray.cluster_resources().get("CPU", 1)), 1)
        self._call = ray.remote(max_retries=0)(_call)  # retries are ours, as on one machine
        self._running: dict[Any, int] = {}

    def map(
        self, function: Callable[[T, Tick], R], items: Iterable[T], tick: Tick = no_tick
    ) -> Iterator[tuple[int, R | WorkerDeath]]:
        ray, waiting = self._ray, enumerate(items)
        try:
            while True:
                while len(self._running) < self.workers and (entry := next(waiting, None)):
                    number, item = entry
                    self._running[self._call.remote(VERSION, os.getcwd(), function, item)] = number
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
        try:
            result, error, done = self._ray.get(task)
        except self._ray.exceptions.RayTaskError as failure:
            raise TfrecError(
                f"a Ray task could not start; install tfrec-cli {VERSION} on every node",
                str(failure.cause).strip().splitlines()[-1:],
            ) from failure
        except self._ray.exceptions.RayError as failure:
            return WorkerDeath(f"the worker died ({type(failure).__name__})")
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


def _connect(ray: Any, address: str) -> None:
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        # Ray itself would keep trying a dead address for many minutes.
        head = urlsplit(address if "://" in address else f"//{address}")
        if head.port:
            socket.create_connection((head.hostname, head.port), _CONNECT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError) as error:
        raise TfrecError(
            f"no Ray cluster answers at {address}; set RAY_ADDRESS to its head's HOST:PORT"
        ) from error
    except RuntimeError as error:  # such as another version of Ray or Python
        raise TfrecError(f"the Ray cluster at {address} cannot be used: {error}") from error
    finally:
        if on_sigterm is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray puts in a handler of its own


def _call(
    version: str, folder: str, function: Callable[[T, Tick], R], item: T
) -> tuple[R | WorkerDeath | None, Exception | None, int]:
    """The result, the error and the progress. Ray would wrap an error that is raised."""
    if version != VERSION:
        raise TfrecError(f"{socket.gethostname()} has tfrec-cli {VERSION}")
    with contextlib.suppress(OSError):  # it matters only to relative paths
        os.chdir(folder)
    ticks: list[int] = []
    try:
        return function(item, ticks.append), None, sum(ticks)
    except MemoryError:
        return OUT_OF_MEMORY, None, 0
    except Exception as error:
        return None, error, 0
