"""The number of the epoch, which a data loader's workers must see even if they started earlier."""

import ctypes
import multiprocessing
import os
import sys
from multiprocessing.context import get_spawning_popen
from typing import Any
from weakref import WeakSet

_WATCHED, _FEW_REPEATS = 4096, 16


class _Cell(ctypes.Structure):
    """Workers count without a lock, as a lost count only delays the warning."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("epoch", "firsts", "repeats")),
        ("is_settled", ctypes.c_bool),  # an epoch has been set, or the lack of one was told
        ("seen", ctypes.c_bool * _WATCHED),
    )


def _new_cell(epoch: int | None) -> Any:
    return multiprocessing.RawValue(_Cell, epoch or 0, 0, 0, epoch is not None)


class SharedEpoch:
    """A number in memory that a process shares with its children. Any other copy is on its own.

    A child that sets it, or has children itself, is a rank and not a worker, and takes its own.
    """

    def __init__(self, epoch: int | None = None, cell: Any = None, owner: int = 0) -> None:
        self._cell = _new_cell(epoch) if cell is None else cell
        self._owner = owner or os.getpid()
        _EPOCHS.add(self)

    def get(self) -> int:
        return int(self._cell.epoch)

    def begins_to_repeat(self, item: int, items: int) -> bool:
        """Count a reading. It is true once, if a second pass comes and no epoch was ever set."""
        cell = self._cell
        watched, skipped = divmod(item, -(-items // _WATCHED))
        if cell.is_settled or skipped:
            return False
        if not cell.seen[watched]:
            cell.seen[watched], cell.firsts = True, cell.firsts + 1
            return False
        cell.repeats += 1
        cell.is_settled = cell.repeats >= max(cell.firsts // 2, min(items, _FEW_REPEATS))
        return bool(cell.is_settled)

    def _if_set(self) -> int | None:
        return self.get() if self._cell.is_settled else None

    def set(self, epoch: int) -> None:
        self.own()
        self._cell.epoch, self._cell.is_settled = epoch, True

    def own(self) -> None:
        if self._owner != os.getpid():
            self._cell, self._owner = _new_cell(self._if_set()), os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        """Shared memory can be pickled only for a process that is being started."""
        if not get_spawning_popen():
            return SharedEpoch, (self._if_set(),)
        self.own()
        return SharedEpoch, (None, self._cell, self._owner)


def _own_all() -> None:
    for epoch in list(_EPOCHS):
        epoch.own()


_EPOCHS: WeakSet[SharedEpoch] = WeakSet()
if sys.platform != "win32":
    os.register_at_fork(before=_own_all)
