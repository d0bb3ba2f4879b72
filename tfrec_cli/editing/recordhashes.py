"""The hashes of records whose sources are not known: each stands for its own source."""

from array import array
from collections.abc import Iterable, Iterator
from itertools import repeat

import numpy as np

from tfrec_cli.core.hashes import Hashes, hash_of, name_hash
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import as_text
from tfrec_cli.features.spec import CONSTANT, RecordSpec
from tfrec_cli.records.block import RecordBlock
from tfrec_cli.records.example import content_digest

_OWN_ROLES = ("source_id", CONSTANT)  # they do not make a sample another one


def hashes_of_records(block: RecordBlock, spec: RecordSpec) -> Hashes:
    """A source's hash is the sum of its features', as protobuf writes those in any order."""
    records, sources = array("Q", map(hash_of, block.payloads())), np.zeros(len(block), np.uint64)
    for key in (key for key in block.keys if spec[key].role not in _OWN_ROLES):
        sources += _hashes(block.column(key).entries())
    for row in block.sequences:
        sources[row] = content_digest(example) if (example := block.example(row)) else 0
    sources = np.where(sources, sources, records)
    names = array("Q", map(name_hash, names_in(block, spec)))
    images = array("Q", _hashes(images_in(block, spec)).tobytes())
    return Hashes(records, array("Q", sources.tobytes()), names, images, array("Q"))


def _hashes(items: Iterable[bytes]) -> Array:
    found = np.fromiter(map(hash_of, items), np.uint64)
    found[found == hash_of(b"")] = 0
    return found


def names_in(block: RecordBlock, spec: RecordSpec) -> Iterator[str]:
    names = block.column(key).firsts() if (key := spec.key("filename")) else repeat("", len(block))
    return (as_text(one) if isinstance(one, bytes) else "" for one in names)


def images_in(block: RecordBlock, spec: RecordSpec) -> Iterable[bytes]:
    """The bytes of each record's first image, or of its frames, or else of its file."""
    if spec.images and spec.images[0].in_sequence:
        examples = map(block.example, range(len(block)))
        clips = (spec.images[0].items(one) if one else () for one in examples)
        return (
            b"".join(f if isinstance(f, bytes) else array("d", f) for f in one) for one in clips
        )
    if not (key := spec.images[0].key if spec.images else spec.key("file")):
        return repeat(b"", len(block))
    column = block.column(key)
    return map(b"".join, column.lists()) if column.type == "bytes" else column.packed()
