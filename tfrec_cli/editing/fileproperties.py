"""The features that state an image's format, type, length or hash, restated for the new image."""

import hashlib
from collections.abc import Sequence
from typing import Any

from tfrec_cli.features.spec import Hint, RecordSpec
from tfrec_cli.images.formats import StoredImage
from tfrec_cli.records.example import Example, Feature

_DIGESTS = {16: "md5", 20: "sha1", 32: "sha256", 64: "sha512"}  # by their bytes


def descriptions(
    example: Example, spec: RecordSpec, old: StoredImage, new: StoredImage
) -> dict[str, Feature]:
    cells: dict[str | None, Sequence[Any]] = {}
    if new.channels == old.channels:  # ImageNet's records say 3 for a gray photo
        cells[spec.key("channels")] = example.values(spec.key("channels"))
    else:
        cells[spec.key("colorspace")] = [b"GRAY" if new.channels < 3 else b"RGB"]
    if new.format != old.format and (key := spec.key("format")):
        is_upper = any(isinstance(one, bytes) and one.isupper() for one in example.values(key))
        cells[key] = [(new.format.upper() if is_upper else new.format).encode()]
    if new.dtype and new.dtype != old.dtype:
        cells[spec.key("dtype")] = [new.dtype.encode()]
    for key, (_, found) in example.features.items():
        own = spec[key]
        if len(found) != 1 or key in cells or own.role in ("height", "width", "label"):
            continue
        if own.role == "sha256":
            cells[key] = [hashlib.sha256(new.data).hexdigest().encode()]
        elif Hint.DIGEST in own.hints and isinstance(found[0], bytes):
            cells[key] = [_digest_like(found[0], old.data, new.data)]
        elif Hint.BYTE_COUNT in own.hints and found[0] == len(old.data):
            cells[key] = [len(new.data)]
    return example.retyped(cells)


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
