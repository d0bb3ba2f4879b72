"""The number of the epoch, which a data loader's workers must see even if they started earlier."""

import multiprocessing
import os
import sys
from multiprocessing.context import get_spawning_popen
from typing import Any
from weakref import WeakSet


class SharedEpoch:
    """A number in memory that a process shares with its children. Any other copy is on its own.

    A child that sets it, or has children itself, is a rank and not a worker, and takes its own.
    """

    def __init__(self, epoch: int = 0, cell: Any = None, owner: int = 0) -> None:
        self._cell = multiprocessing.RawValue("q", epoch) if cell is None else cell
        self._owner = owner or os.getpid()
        _EPOCHS.add(self)

    def get(self) -> int:
        return int(self._cell.value)

    def set(self, epoch: int) -> None:
        self.own()
        self._cell.value = epoch

    def own(self) -> None:
        if self._owner != os.getpid():
            self._cell, self._owner = multiprocessing.RawValue("q", self.get()), os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        """Shared memory can be pickled only for a process that is being started."""
        if not get_spawning_popen():
            return SharedEpoch, (self.get(),)
        self.own()
        return SharedEpoch, (self.get(), self._cell, self._owner)


def _own_all() -> None:
    for epoch in list(_EPOCHS):
        epoch.own()


_EPOCHS: WeakSet[SharedEpoch] = WeakSet()
if sys.platform != "win32":
    os.register_at_fork(before=_own_all)
