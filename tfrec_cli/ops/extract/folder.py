"""The folder that `extract` fills. Names from records stay inside it and overwrite nothing."""

import contextlib
import os
import re
import shutil
import string
import tempfile
from collections.abc import Iterator, Mapping
from itertools import count
from typing import BinaryIO

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.text import some_of

_UNSAFE = re.compile(
    r'[/\\:*?"<>|\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]|^[. ]+|[. ]+$'
)
_LONGEST_NAME = 180  # bytes, leaving room for a suffix under the usual 255


def safe_name(text: object) -> str:
    """One harmless part of a path."""
    name = _UNSAFE.sub("_", str(text)) or "_"
    stem, suffix = os.path.splitext(name) if len(name) - name.rfind(".") <= 6 else (name, "")
    return stem.encode()[:_LONGEST_NAME].decode(errors="ignore") + suffix


class NameTemplate(string.Formatter):
    """`--name`. Fields are looked up whole, so a key may hold dots or slashes."""

    def __init__(self, template: str) -> None:
        self._template = template
        if {"", ".", ".."}.intersection(template.split("/")):
            raise UsageError(f'--name: "{template}" is not a path under DIR')

    def fill(self, fields: Mapping[str, object]) -> str:
        try:
            pieces = [
                text + ("" if name is None else safe_name(format(fields[name], spec or "")))
                for text, name, spec, _ in self.parse(self._template)
            ]
        except KeyError as error:
            raise UsageError(
                f"--name: there is no field {error} (there are: {some_of(fields, 30)})"
            ) from error
        except (ValueError, TypeError) as error:
            raise UsageError(f"--name: {error}") from error
        return "/".join(map(safe_name, "".join(pieces).split("/")))


class OutputFolder:
    """Creates files under DIR, and counts them."""

    def __init__(self, path: str) -> None:
        self.path, self.files = path, 0
        self._made: set[str] = set()

    def refuse_existing(self, name: str) -> None:
        if os.path.lexists(path := self._path_of(name)):
            raise TfrecError(
                f"{path} exists, and extract overwrites nothing; remove it or choose another DIR"
            )

    def create(self, name: str) -> BinaryIO:
        path = self._path_of(name)
        if (folder := os.path.dirname(path) or ".") not in self._made:
            root = os.path.realpath(self.path)
            if os.path.commonpath((root, os.path.realpath(folder))) != root:
                raise TfrecError(f"{folder} is a link that leads out of {self.path}")
            os.makedirs(folder, exist_ok=True)
            self._made.add(folder)
        self.refuse_existing(name)
        file = open(path, "xb")  # noqa: SIM115
        self.files += 1
        return file

    def write(self, name: str, data: bytes, index: int) -> str:
        """Write under this name or, if it is taken, with the record's index added. Return which."""
        free = next(
            one for one in _variants(name, index) if not os.path.lexists(self._path_of(one))
        )
        with self.create(free) as file:
            file.write(data)
        return free

    def _path_of(self, name: str) -> str:
        return os.path.join(self.path, name)


def _variants(name: str, index: int) -> Iterator[str]:
    stem, suffix = os.path.splitext(name)
    yield name
    yield f"{stem}-{index}{suffix}"
    for attempt in count(2):
        yield f"{stem}-{index}-{attempt}{suffix}"


@contextlib.contextmanager
def local_folder(out: str) -> Iterator[OutputFolder]:
    """A URL is filled from a temporary folder."""
    if not storage.is_url(out):
        yield OutputFolder(out)
        return
    store = storage.store_for(out)
    if any(store.entries(out)):
        raise TfrecError(f"{out} is not empty, and extract overwrites nothing")
    with tempfile.TemporaryDirectory() as local:
        yield OutputFolder(local)

        def upload(path: str) -> None:
            url = storage.join(out, os.path.relpath(path, local))
            with open(path, "rb") as source, store.create(url) as target:
                shutil.copyfileobj(source, target)

        paths = (os.path.join(top, name) for top, _, names in os.walk(local) for name in names)
        list(store.overlap(upload, paths))
