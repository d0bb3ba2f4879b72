"""Listing records in a worker: their places and classes, in a few bytes each."""

import contextlib
import marshal
import zlib
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli import storage
from tfrec_cli.core.hashes import Hashes
from tfrec_cli.core.sample import CHECKSUM, SOURCE_ID, Blob, Field, Sample
from tfrec_cli.core.text import as_text
from tfrec_cli.dataset.recordkeys import checksum_of
from tfrec_cli.dataset.shard import Shard, is_pipe
from tfrec_cli.dataset.spans import Span, SpanReader
from tfrec_cli.editing.classcensus import Census, class_lookup
from tfrec_cli.editing.form import RecordForm
from tfrec_cli.editing.recordclasses import RecordClasses
from tfrec_cli.editing.recordhashes import hashes_of_records
from tfrec_cli.meaning.resolve import ResolvedSpec, Trait
from tfrec_cli.records.block import Lookup, RecordBlock
from tfrec_cli.records.framing import HEADER_SIZE, OVERHEAD
from tfrec_cli.records.reader import Block, joined
from tfrec_cli.sources.samples import RecordList

_MOST_LATE_TRAITS = 64


class ListingPlan(NamedTuple):
    """How the records are listed."""

    spec: ResolvedSpec
    copies: Mapping[str, str]  # where a shard's records go if they cannot be read at an offset
    texts: Mapping[Field, str]  # the keys whose first values the samples need
    takes_damage: bool
    hashes_records: bool


class Listed(NamedTuple):
    """The records of one span."""

    path: str  # where they can be read at an offset
    sizes: "array[int]"  # with their framing
    codes: "array[int]"  # of each one's classes
    classes: dict[RecordClasses, int]
    texts: list[bytes]  # for each block, packed
    census: Census
    late: dict[Trait, Blob]  # the first payload with each trait that the spec has not seen
    hashes: Hashes
    is_damaged: bool = False


def list_span(task: ListingPlan, reader: SpanReader) -> Listed:
    shard, lookup = reader.shard, class_lookup(task.spec)
    listed = Listed(shard.file.path, array("q"), array("i"), {}, [], Census(), {}, Hashes.empty())
    with contextlib.ExitStack() as stack:
        copy = None
        for block in joined(reader.blocks()):
            is_unplaced = reader.compression != "none" or is_pipe(shard.source_path)
            if not copy and (is_unplaced or shard.file.member):
                listed = listed._replace(path=task.copies[shard.name])
                copy = stack.enter_context(storage.store_for(listed.path).create(listed.path))
            if copy:
                copy.write(memoryview(block.data)[block.bounds[0] : block.bounds[-1]])
            records = RecordBlock.of(block)
            listed.sizes.extend((records.sizes + OVERHEAD).tolist())
            if damages := list(block.bad_payloads()):
                if not task.takes_damage:
                    raise damages[0].at(shard.name)
                listed = listed._replace(is_damaged=True)
                records = records.without([one.record - block.start.record for one in damages])
            _add(records, block, lookup, task, listed, shard)
    return listed


def _add(
    records: RecordBlock,
    block: Block,
    lookup: Lookup[RecordClasses],
    task: ListingPlan,
    listed: Listed,
    shard: Shard,
) -> None:
    codes = listed.classes
    listed.codes.extend(
        codes.setdefault(one, len(codes)) for one in listed.census.add(records, lookup)
    )
    if task.hashes_records:
        listed.hashes.extend(hashes_of_records(records, task.spec))
    if task.texts:
        columns = [
            map(checksum_of, records.payloads())
            if field == CHECKSUM
            else records.column(key).firsts()
            for field, key in task.texts.items()
        ]
        listed.texts.append(zlib.compress(marshal.dumps(list(zip(*columns, strict=True))), 1))
    for trait, row in task.spec.new_traits_in(records).items():
        if len(listed.late) < _MOST_LATE_TRAITS:
            start, size = block.position(row).offset + HEADER_SIZE, int(records.sizes[row])
            listed.late.setdefault(trait, Blob(listed.path, size, shard.file.version, start))


def records_of(spans: Sequence[tuple[Span, Listed]], form: RecordForm, split: str) -> RecordList:
    tables, classes, shards = [], dict[int, dict[Field, Any]](), {}
    for number, (span, listed) in enumerate(spans):
        table = np.zeros(len(listed.sizes), RecordList.COLUMNS)
        table["shard"], table["size"] = number, listed.sizes
        table["number"] = np.arange(len(table)) + span.start
        table["offset"] = table["size"].cumsum() - table["size"] + span.entry.offset
        table["classes"] = np.array(listed.codes) + len(classes)
        classes |= enumerate(map(form.class_fields, listed.classes), len(classes))
        shards[number] = Blob(listed.path, 0, span.shard.file.version), span.shard.name
        tables.append(table)
    return RecordList(split, np.concatenate(tables), shards, classes)


def with_texts(
    samples: Iterable[Sample], spans: Sequence[tuple[Span, Listed]], fields: Sequence[Field]
) -> Iterator[Sample]:
    """For `--join`, and for ids that must stay unique."""
    packed = (one for _, listed in spans for one in listed.texts)
    rows = chain.from_iterable(marshal.loads(zlib.decompress(one)) for one in packed)
    for sample, row in zip(samples, rows, strict=True):
        for field, value in zip(fields, row, strict=True):
            text = as_text(value) if isinstance(value, bytes) else value
            if field != SOURCE_ID and text is not None:
                sample.fields[field] = text
            elif field == SOURCE_ID and str(text).isdecimal():
                sample.fields[field] = str(text)
        yield sample
