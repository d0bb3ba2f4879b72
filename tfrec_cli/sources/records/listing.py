"""Listing one shard's records in a worker: their places and classes, in a few bytes each."""

import contextlib
import marshal
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Finding
from tfrec_cli.core.sample import (
    JOIN_KEY,
    LABEL,
    OBJECT_CLASSES,
    RECORD,
    RECORD_NUMBER,
    SOURCE_ID,
    Blob,
    Field,
    Sample,
)
from tfrec_cli.core.text import as_text
from tfrec_cli.dataset.shard import Shard, open_shard
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.infer.meanings import Trait, traits_of
from tfrec_cli.records.example import Example
from tfrec_cli.records.framing import HEADER_SIZE, OVERHEAD
from tfrec_cli.records.parse import parse
from tfrec_cli.sources.stored import Census, RecordForm, classes_of_objects, image_classes

_ROWS_PACKED_TOGETHER = 4096
_MOST_LATE_TRAITS = 64
_UNREADABLE_ROW = None, (), None, None


class ListingTask(NamedTuple):
    """One shard to list."""

    shard: Shard
    spec: RecordSpec
    copy: str  # where its records go, if they cannot be read at an offset where they are
    join_key: str | None
    seen: frozenset[Trait]  # in the records that the spec was inferred from
    is_from_pipe: bool
    takes_damage: bool
    tracks_ids: bool


class ListedShard(NamedTuple):
    """A shard's records."""

    path: str  # where they can be read at an offset
    packed_rows: list[bytes]
    census: Census
    difference: Finding | None  # from its manifest
    late: dict[Trait, Blob]  # the first payload with each trait that was not seen


def list_shard(task: ListingTask, tick: Callable[[int], None]) -> ListedShard:
    shard, census, packed, rows = task.shard, Census(), [], list[tuple[Any, ...]]()
    records, is_damaged, late = 0, False, dict[Trait, Blob]()
    with contextlib.ExitStack() as stack:
        reader = stack.enter_context(open_shard(shard, checksum=bool(shard.entry)))
        is_copied = reader.compression != "none" or task.is_from_pipe or bool(shard.file.member)
        path = task.copy if is_copied else shard.file.path
        copy = is_copied and stack.enter_context(storage.store_for(task.copy).create(task.copy))
        for block in reader.blocks():
            damages = {damage.record: damage for damage in block.bad_payloads()}
            if damages and not task.takes_damage:
                raise damages[min(damages)]
            is_damaged |= bool(damages)
            if copy:
                copy.write(memoryview(block.data)[block.bounds[0] : block.bounds[-1]])
            for number, payload in enumerate(block.payloads(), records):
                example = None if number in damages else parse(payload)
                rows.append(
                    (len(payload), *(_row(example, task, census) if example else _UNREADABLE_ROW))
                )
                if example and len(late) < _MOST_LATE_TRAITS:
                    for trait in traits_of(example, task.spec) - task.seen:
                        start = block.position(number - records).offset + HEADER_SIZE
                        late.setdefault(trait, Blob(path, len(payload), shard.file.version, start))
            records += block.records
            tick(block.records)
            if len(rows) >= _ROWS_PACKED_TOGETHER:
                packed.append(zlib.compress(marshal.dumps(rows), 1))
                rows = []
    packed.append(zlib.compress(marshal.dumps(rows), 1))
    difference = shard.difference(records, None if is_damaged else reader.crc)
    return ListedShard(path, packed, census, difference, late)


def _row(example: Example, task: ListingTask, census: Census) -> tuple[Any, ...]:
    spec, objects = task.spec, classes_of_objects(example, task.spec)
    census.add(example, spec)
    census.objects += len(objects)
    key = example.first(task.join_key)
    source_id = example.first(spec.key("source_id")) if task.tracks_ids else None
    texts = (as_text(one) if isinstance(one, bytes) else one for one in (key, source_id))
    return image_classes(example, spec), tuple(dict.fromkeys(objects)), *texts


def samples_of(
    listing: ListedShard, shard: Shard, form: RecordForm, split: str
) -> Iterator[Sample]:
    """An id that is no class, such as -1, is left for the worker to find."""
    offset, is_class = 0, form.is_class
    rows = (row for packed in listing.packed_rows for row in marshal.loads(zlib.decompress(packed)))
    for number, (size, label, objects, key, source_id) in enumerate(rows):
        place = Blob(listing.path, size + OVERHEAD, shard.file.version, offset)
        fields: dict[Field, Any] = {RECORD: place, RECORD_NUMBER: number}
        offset += place.size
        if isinstance(label, tuple):
            fields[LABEL] = tuple(filter(is_class, label))
        elif label is not None and is_class(label):
            fields[LABEL] = label
        if objects:
            fields[OBJECT_CLASSES] = tuple(filter(is_class, objects))
        if key is not None:
            fields[JOIN_KEY] = key
        if source_id is not None and str(source_id).isdecimal():
            fields[SOURCE_ID] = str(source_id)
        yield Sample("", fields, shard.name, split)
