"""The failures of the stores' clients, as OSErrors that name the object and the cause."""

import contextlib
import errno
from collections.abc import Iterator

from tfrec_cli.storage.base import MissingBucket

_DENIALS = ("", "401", "403", "AccessDenied")  # other codes are about the credentials or the clock


def code_of(error: BaseException) -> str:
    """The store's own code for a failure, if the client has kept it."""
    response = getattr(error.__cause__ or error, "response", None)
    stated = response.get("Error", {}).get("Code") if isinstance(response, dict) else None
    return str(stated or getattr(error, "status", None) or getattr(error, "code", None) or "")


@contextlib.contextmanager
def as_os_error(path: str) -> Iterator[None]:
    """Each client has its own exception classes, and few of them name the object."""
    try:
        yield
    except Exception as error:
        code, cause = code_of(error), " ".join(str(error).split()) or type(error).__name__
        # The web's client says "not found" of any failure. Many servers say 403 of what is absent.
        status = getattr(error.__cause__, "status", 404)
        if isinstance(error, FileNotFoundError) and status < 500 and status != 429:
            if code == "NoSuchBucket":
                raise MissingBucket(errno.ENOENT, "No such bucket", path) from error
            raise FileNotFoundError(errno.ENOENT, "No such object or bucket", path) from error
        if isinstance(error, FileNotFoundError):
            code, cause = str(status), f"the server answers with {status}"
        is_denial = isinstance(error, PermissionError) or cause.startswith("Forbidden")
        if code in _DENIALS and (is_denial or code):
            raise PermissionError(
                errno.EACCES, f"Access denied ({cause.lstrip(', ')})", path
            ) from error
        if code == "400":  # the answer to a HEAD request has no words
            cause += "; have the credentials expired?"
        raise OSError(errno.EIO, cause if code in cause else f"{cause} ({code})", path) from error
