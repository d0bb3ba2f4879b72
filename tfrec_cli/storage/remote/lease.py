"""A lock in an object store: a small object that its holder rewrites, with conditional writes.

No two clocks are compared. A lease has lapsed once a newcomer has watched it stay the same for
`LAPSE_SECONDS`. A holder that was only asleep learns of that before it commits.
"""

import contextlib
import enum
import errno
import os
import re
import tempfile
import threading
import time
from collections.abc import Callable
from typing import Self

from tfrec_cli.storage.base import Store
from tfrec_cli.storage.locks import locked

RENEWAL_SECONDS, LAPSE_SECONDS = 4, 25
_WATCH_SECONDS = 1
_OWNER = re.compile(rb"tfrec ([0-9a-f]{32}) ")


class Answer(enum.Enum):
    """What a store says to a conditional write."""

    WRITTEN = enum.auto()
    CONFLICT = enum.auto()
    NOT_SUPPORTED = enum.auto()


# It writes only if the object has this version, or for None, is absent.
WriteIf = Callable[[str, bytes, int | str | None], Answer]


class Lease:
    """Entering takes it, or raises BlockingIOError if a living run holds it."""

    def __init__(self, store: Store, write_if: WriteIf, path: str) -> None:
        self._store, self._write_if, self._path = store, write_if, path
        self._owner, self._renewals = os.urandom(16).hex(), 0
        self._is_held, self._turn, self._ended = False, threading.Lock(), threading.Event()
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # the sign only spares the next run a wait
                stack.callback(self._remove_sign_unless_held)
                stack.enter_context(locked(_sign_of(self._owner), create=True))
            self._is_held = self._take()
            self._stack = stack.pop_all()
        if self._is_held:
            threading.Thread(target=self._keep, name="tfrec-lease", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        with self._stack, self._turn, contextlib.suppress(OSError):  # else it stays, as if killed
            if self._is_held and self._read()[0] == self._owner:
                self._store.remove(self._path)
            self._is_held = False

    def _remove_sign_unless_held(self) -> None:
        if not self._is_held:
            _remove_sign(self._owner)

    def confirm(self) -> None:
        """Renew it, or raise if another run has taken it."""
        with self._turn:
            while self._is_held and not self._ended.is_set():
                owner, version = self._read()
                if owner != self._owner:
                    cause = "this run stalled, and another has taken over; let that one end"
                    raise OSError(errno.EBUSY, cause, self._path)
                if self._write(version) is not Answer.CONFLICT or self._read()[0] == self._owner:
                    return

    def _take(self) -> bool:
        """Return False if the store has no conditional writes."""
        owner, version = self._read()
        if version is not None and not _is_known_dead(owner):
            version = self._watch(version)
        answer = self._write(version)
        # A write whose answer was lost is repeated, and then conflicts with itself.
        if answer is Answer.CONFLICT and self._read()[0] != self._owner:
            raise BlockingIOError
        return answer is not Answer.NOT_SUPPORTED

    def _watch(self, version: int | str) -> int | str | None:
        """Wait until the lease lapses or is given up. Return the version that it then has."""
        deadline = time.monotonic() + LAPSE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(_WATCH_SECONDS)
            if not (file := self._store.stat(self._path)):
                return None
            if file.version != version:
                raise BlockingIOError
        return version

    def _keep(self) -> None:
        while not self._ended.wait(RENEWAL_SECONDS):
            with contextlib.suppress(OSError):  # the commit asks again
                self.confirm()

    def _read(self) -> tuple[str | None, int | str | None]:
        """The version comes first, so that a write on it fails if the owner has changed since."""
        with contextlib.suppress(FileNotFoundError):
            if file := self._store.stat(self._path):
                owner = _OWNER.match(self._store.read(self._path))
                return owner[1].decode() if owner else None, file.version
        return None, None

    def _write(self, version: int | str | None) -> Answer:
        self._renewals += 1  # S3's version is a digest of the content
        return self._write_if(
            self._path, f"tfrec {self._owner} {self._renewals}\n".encode(), version
        )


def _sign_of(owner: str) -> str:
    """A local file that the holder keeps locked, which shows its end to the same machine."""
    return os.path.join(tempfile.gettempdir(), f"tfrec-lease-{owner}")


def _remove_sign(owner: str) -> None:
    with contextlib.suppress(OSError):
        os.remove(_sign_of(owner))


def _is_known_dead(owner: str | None) -> bool:
    try:
        with locked(_sign_of(str(owner)), create=False):
            _remove_sign(str(owner))
    except OSError:
        return False
    return True
