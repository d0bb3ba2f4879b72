"""The number of the epoch, which a data loader's workers must see even if they started earlier."""

import multiprocessing
import os
from multiprocessing.context import get_spawning_popen
from typing import Any


class SharedEpoch:
    """A number in memory that child processes share. Any other copy of it is on its own."""

    def __init__(self, epoch: int = 0, cell: Any = None, owner: int = 0) -> None:
        self._cell = multiprocessing.RawValue("q", epoch) if cell is None else cell
        self._owner = owner or os.getpid()

    def get(self) -> int:
        return int(self._cell.value)

    def set(self, epoch: int) -> None:
        if self._owner != os.getpid():  # a rank must not change the epoch of its siblings
            self._cell, self._owner = multiprocessing.RawValue("q"), os.getpid()
        self._cell.value = epoch

    def __reduce__(self) -> tuple[Any, ...]:
        """Shared memory can be pickled only for a process that is being started."""
        shared = (self._cell, self._owner) if get_spawning_popen() else ()
        return SharedEpoch, (self.get(), *shared)
