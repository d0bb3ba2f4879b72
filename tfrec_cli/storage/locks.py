"""A lock on a local file. It ends with its process, and does not stop the file's removal."""

import contextlib
import errno
import os
import sys
from collections.abc import Iterator

_NOT_SUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EINVAL)


@contextlib.contextmanager
def where_supported() -> Iterator[None]:
    """Some network and FUSE file systems can neither lock a file nor sync a folder."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NOT_SUPPORTED:
            raise


if sys.platform == "win32":
    import msvcrt

    _READ_AND_WRITE, _SHARE_ALL, _OPEN_EXISTING, _OPEN_ALWAYS = 0xC0000000, 7, 3, 4
    _LOCKED_BYTE = 1 << 40  # past the file's end, as nobody else may read or write a locked byte

    def _open_removable(path: str, *, create: bool) -> int:
        """Python's own `open` would keep the file from being removed."""
        import ctypes
        from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID

        create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
        create_file.argtypes = LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE
        create_file.restype = HANDLE
        manner = _OPEN_ALWAYS if create else _OPEN_EXISTING
        handle = create_file(path, _READ_AND_WRITE, _SHARE_ALL, None, manner, 0, None)
        if handle == HANDLE(-1).value:
            code = ctypes.get_last_error()
            raise OSError(None, ctypes.FormatError(code), path, code)
        return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)

    @contextlib.contextmanager
    def _held(path: str, *, create: bool) -> Iterator[int]:
        with open(_open_removable(path, create=create), "r+b", buffering=0) as file:
            file.seek(_LOCKED_BYTE)
            try:
                with where_supported():
                    msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            except PermissionError as error:
                raise BlockingIOError from error
            try:
                yield file.fileno()
            finally:
                with contextlib.suppress(OSError):  # closing frees it too, but not at once
                    msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    @contextlib.contextmanager
    def _held(path: str, *, create: bool) -> Iterator[int]:
        with open(path, "ab" if create else "r+b") as file:  # NFS locks only what is open to write
            with where_supported():
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            try:
                yield file.fileno()
            finally:
                with where_supported():
                    fcntl.flock(file, fcntl.LOCK_UN)  # forked workers share the descriptor


@contextlib.contextmanager
def locked(path: str, *, create: bool) -> Iterator[None]:
    with _held(path, create=create) as descriptor:
        if os.fstat(descriptor).st_nlink == 0:  # its owner has just removed it
            raise BlockingIOError
        yield
