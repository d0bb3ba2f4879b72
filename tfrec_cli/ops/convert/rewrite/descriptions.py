"""The features that describe an image, restated for the changed one: sizes, formats and hashes."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfrec_cli.features.restate import restate_size
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.ops.convert.rewrite.forms import ImageChange
from tfrec_cli.records.example import Example, Feature

_DIGEST_KEY = re.compile(r"hash|md5|sha_?\d|checksum|digest", re.IGNORECASE)
_LENGTH_KEY = re.compile(r"size|bytes|len", re.IGNORECASE)
_SIZE_KEY = re.compile(
    r"(?!.*(orig|source|object|box))(.*[/_.])?"
    r"(?:(?P<height>height|rows|h)|(?P<width>width|cols|columns|w)|(?P<both>shape|size|dims?))",
    re.IGNORECASE,
)
_DIGESTS = {16: "md5", 20: "sha1", 32: "sha256", 64: "sha512"}  # by their bytes


def descriptions(example: Example, spec: RecordSpec, main: ImageChange) -> dict[str, Feature]:
    """The features that state the image's size, format, type, length or hash."""
    cells: dict[str, Any] = {}
    restate_size(cells, example, spec, main.old_shape[1::-1], main.shape)
    if main.shape[2] == main.old_shape[2]:  # ImageNet's records say 3 for a gray photo
        cells.pop(str(spec.key("channels")), None)
    elif key := spec.key("colorspace"):
        cells[key] = [b"GRAY" if main.shape[2] < 3 else b"RGB"]
    if main.format != main.old_format and (key := spec.key("format")):
        is_upper = any(isinstance(one, bytes) and one.isupper() for one in example.values(key))
        cells[key] = [(main.format.upper() if is_upper else main.format).encode()]
    was = None if isinstance(main.old, bytes) else main.old.dtype.name
    if main.dtype and main.dtype != was and (key := spec.key("dtype")):
        cells[key] = [main.dtype.encode()]
    old = main.old if isinstance(main.old, bytes) else main.old.tobytes()
    for key, (_, found) in example.features.items():
        if len(found) != 1 or key in cells or spec[key].role in ("height", "width", "label"):
            continue
        if spec[key].role == "sha256":
            cells[key] = [hashlib.sha256(main.new).hexdigest().encode()]
        elif _DIGEST_KEY.search(key) and isinstance(found[0], bytes):
            cells[key] = [_digest_like(found[0], old, main.new)]
        elif _LENGTH_KEY.search(key) and found[0] == len(old):
            cells[key] = [len(main.new)]
    return as_features(cells, example)


def _digest_like(stored: bytes, old: bytes, new: bytes) -> bytes:
    """The new image's hash if `stored` is the old one's. Else it is about something else."""
    for size, name in _DIGESTS.items():
        if len(stored) in (size, 2 * size):
            before, after = (hashlib.new(name, one, usedforsecurity=False) for one in (old, new))
            if stored == before.digest():
                return after.digest()
            if stored.lower() == before.hexdigest().encode():
                return after.hexdigest().encode()
    return stored


def as_features(cells: dict[str, Any], example: Example) -> dict[str, Feature]:
    """The cells of the keys that the record has, in their old types."""
    features = {}
    for key, cell in cells.items():
        if (old := example.features.get(key)) and old.kind:
            features[key] = Feature(
                old.kind, list(map(round, cell)) if old.kind == "int64" else cell
            )
    return features


def other_sizes(
    example: Example, spec: RecordSpec, changes: Sequence[ImageChange]
) -> dict[str, Feature]:
    """The further features that are named like a size, and have that of one of the images."""
    found = {}
    for key, (kind, cell) in example.features.items():
        if spec[key].has_meaning or not (match := _SIZE_KEY.fullmatch(key)):
            continue
        packing = _packing(cell) if kind == "bytes" else None
        numbers = np.frombuffer(cell[0], packing).tolist() if packing else list(cell)
        resized = (_resized(numbers, match.lastgroup, change) for change in changes)
        if new := next(filter(None, resized), None):
            found[key] = Feature(kind, [np.array(new, packing).tobytes()] if packing else new)
    return found


def _packing(cell: Sequence[bytes]) -> str | None:
    """The dtype of a shape that is stored as an array's bytes."""
    if len(cell) != 1:
        return None
    if len(cell[0]) in (16, 24) and not any(cell[0][4:8]):
        return "<i8"
    return "<i4" if len(cell[0]) in (8, 12) else None


def _resized(numbers: list[Any], side: str | None, change: ImageChange) -> list[Any] | None:
    height, width, channels = change.old_shape
    new_height, new_width, new_channels = change.shape
    if side != "both":
        old, new = (height, new_height) if side == "height" else (width, new_width)
        return [new] if numbers == [old] else None
    if len(numbers) not in (2, 3):
        return None
    for old_pair, new_pair in (
        ([height, width], [new_height, new_width]),
        ([width, height], [new_width, new_height]),
    ):
        for start in range(len(numbers) - 1):  # the channels can be last or first
            if numbers[start : start + 2] == old_pair:
                rest = [new_channels if n == channels else n for n in numbers]
                return [*rest[:start], *new_pair, *rest[start + 2 :]]
    return None
