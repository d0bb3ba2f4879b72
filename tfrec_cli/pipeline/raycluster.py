"""The same tasks on an existing Ray cluster, whose nodes all see the sources and OUT."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tfrec_cli.errors import TfrecError
from tfrec_cli.extras import require
from tfrec_cli.pipeline.executor import Executor, Lost, R, T, Tick, no_tick


class RayExecutor(Executor):
    def __init__(self, workers: int | None) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        self._ray = ray = require("ray", "ray", "--executor ray")
        self._owns_connection = not ray.is_initialized()
        if self._owns_connection:
            address = os.environ.get("RAY_ADDRESS", "auto")
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
            except (ConnectionError, ValueError) as error:
                raise TfrecError(f"no Ray cluster answers at {address}; set RAY_ADDRESS") from error
        self.workers = workers or max(int(ray.cluster_resources().get("CPU", 1)), 1)
        self._call = ray.remote(max_retries=0)(_call)
        self._running: dict[Any, int] = {}

    def map(
        self, function: Callable[[T, Tick], R], items: Iterable[T], tick: Tick = no_tick
    ) -> Iterator[tuple[int, R | Lost]]:
        ray, waiting = self._ray, enumerate(items)
        try:
            while True:
                while len(self._running) < self.workers and (entry := next(waiting, None)):
                    self._running[self._call.remote(os.getcwd(), function, entry[1])] = entry[0]
                if not self._running:
                    return
                for finished in ray.wait(list(self._running), timeout=0.2)[0]:
                    number = self._running.pop(finished)
                    try:
                        result, error, done = ray.get(finished)
                    except ray.exceptions.RayTaskError as failure:
                        cause = f"{failure.cause!r}; is the same tfrec-cli installed on every node?"
                        raise TfrecError(f"a Ray task could not start: {cause}") from failure
                    except ray.exceptions.RayError as failure:
                        yield number, Lost(f"the worker died ({type(failure).__name__})")
                        continue
                    if error:
                        raise error
                    tick(done)
                    yield number, result
        finally:
            self._cancel()

    def _cancel(self) -> None:
        while self._running:
            self._ray.cancel(self._running.popitem()[0], force=True)

    def close(self) -> None:
        self._cancel()
        if self._owns_connection:
            self._owns_connection = False
            self._ray.shutdown()


def _call(
    folder: str, function: Callable[[T, Tick], R], item: T
) -> tuple[R | None, Exception | None, int]:
    with contextlib.suppress(OSError):  # it matters only to relative paths
        os.chdir(folder)
    ticks: list[int] = []
    try:
        return function(item, ticks.append), None, sum(ticks)
    except Exception as error:
        return None, error, 0
