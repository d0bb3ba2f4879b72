"""The exceptions that tfrec raises on purpose. Each message names the place and the cause."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple


class Way(NamedTuple):
    """One way past a stop. The command line prints it as a whole command."""

    purpose: str  # such as "to read the folders as classes"
    # The keywords that change; None removes one. A reader's `source` is for its own SOURCE alone.
    options: Mapping[str, Any]

    def __str__(self) -> str:
        keywords = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        return f"  {self.purpose}: {keywords}"


class TfrecError(Exception):
    """The data is bad or the work failed. `details` has a line for each of several faults."""

    def __init__(self, message: str, details: Sequence[str] = (), ways: Sequence[Way] = ()) -> None:
        super().__init__(message)
        self.message, self.details, self.ways = message, details, ways

    def __str__(self) -> str:
        return "\n".join((*self.details, self.message, *map(str, self.ways)))


class UsageError(TfrecError, ValueError):
    """The options are wrong, whatever the data."""


class SampleError(TfrecError):
    """One sample cannot be stored. `--on-error` decides whether the run goes on without it."""

    def __init__(self, message: str, code: str = "bad-image") -> None:
        super().__init__(message)
        self.code = code


class Damage(TfrecError):
    """A TFRecord stream breaks at a known record. The layer that opened it fills in `path`."""

    def __init__(self, code: str, record: int, offset: int, cause: str, path: str = "") -> None:
        super().__init__(f"{path}: record {record} at byte {offset}: {cause}")
        self.args = code, record, offset, cause, path  # to cross from a worker to its parent
        self.code, self.record, self.offset, self.cause = code, record, offset, cause

    def at(self, path: str) -> "Damage":
        return Damage(self.code, self.record, self.offset, self.cause, path)


@contextlib.contextmanager
def errors_about(what: str) -> Iterator[None]:
    """A SampleError in the block begins with `what`."""
    try:
        yield
    except SampleError as error:
        raise SampleError(f"{what}: {error}", error.code) from error


def describe_os_error(error: OSError) -> str:
    cause = error.strerror or str(error) or type(error).__name__
    return f"{error.filename}: {cause}" if error.filename else cause
