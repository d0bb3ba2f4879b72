"""Where each record of an uncompressed shard starts: by its index file, or by skimming it.

An index file has DALI's format: the offset and the whole size of each record, a line each.
"""

import contextlib
from array import array
from collections.abc import Iterable
from itertools import accumulate

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.dataset.names import index_name
from tfrec_cli.dataset.shard import Shard, open_shard
from tfrec_cli.records.framing import HEADER_SIZE, OVERHEAD, checked_length

_PLACES_TRIED = 4


def write_index(sizes: Iterable[int], path: str) -> None:
    offset = 0
    with storage.store_for(path).create(path) as index:
        for size in sizes:
            index.write(b"%d %d\n" % (offset, size))
            offset += size


def index_path(shard: Shard) -> str:
    name = shard.entry.name if shard.entry else storage.name_of(shard.file.path)
    return shard.file.path.removesuffix(name) + index_name(name)


def listed_offsets(shard: Shard) -> "array[int] | None":
    """The offsets in the shard's index file, and its end, if it has one that fits it."""
    with contextlib.suppress(OSError, ValueError, OverflowError):
        numbers = array(_type_code(shard), map(int, storage.read(index_path(shard)).split()))
        offsets = array(numbers.typecode, accumulate(sizes := numbers[1::2], initial=0))
        is_whole = offsets[:-1] == numbers[::2] and offsets[-1] == shard.file.size
        is_whole = is_whole and (not shard.entry or shard.entry.records == len(sizes))
        # The index of a shard that was shuffled since has the same total.
        tried = {(len(sizes) - 1) * n // (_PLACES_TRIED - 1) for n in range(_PLACES_TRIED)}
        if sizes and is_whole and all(_size_at(shard, offsets[n]) == sizes[n] for n in tried):
            return offsets if min(sizes) >= OVERHEAD else None
    return None


def skimmed_offsets(shard: Shard) -> "array[int]":
    offsets = array(_type_code(shard), [0])
    with open_shard(shard) as reader:
        if reader.compression != "none":
            raise TfrecError(
                f"{shard.name}: it is compressed with {reader.compression}, so a record cannot be "
                "read on its own; tfrec shard --compression none unpacks it, and `batches` "
                "reads it as it is"
            )
        for block in reader.blocks(skim=True):
            offsets.extend(map(block.start.offset.__add__, block.bounds[1:]))
    return offsets


def _type_code(shard: Shard) -> str:
    return "I" if shard.file.size < 1 << 32 else "Q"


def _size_at(shard: Shard, offset: int) -> int | None:
    length = checked_length(storage.read_blob(shard.file._replace(offset=offset, size=HEADER_SIZE)))
    return None if length is None else length + OVERHEAD
