"""Reading as much of a dataset as is quick, and tallying what is in it."""

import contextlib
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tfrec_cli import values
from tfrec_cli.dataset.find import Dataset
from tfrec_cli.dataset.findings import Findings
from tfrec_cli.dataset.shardfile import Shard, open_shard
from tfrec_cli.errors import Damage, SampleError
from tfrec_cli.images import probe
from tfrec_cli.images.formats import sniff
from tfrec_cli.images.opening import open_image
from tfrec_cli.listener import Listener
from tfrec_cli.ops.audit.records import Audit, ShardAudit
from tfrec_cli.ops.firstlook import spread
from tfrec_cli.ops.verify import damage_finding
from tfrec_cli.records.example import Example, parse
from tfrec_cli.records.reader import Position
from tfrec_cli.schemas.fields import ImageField
from tfrec_cli.schemas.stats import Stats
from tfrec_cli.schemas.view import View

_RECORDS, _BYTES, _SHARDS = 100_000, 256 << 20, 32
_SMALL_DATASET = 64 << 20  # all of its shards are opened, however many
_COUNTED_BYTES = 1 << 30
_SLOW_SIZES = 200  # pictures that need a guess or a decoder to tell their size
_THUMBNAILS, _KEPT_BYTES = 48, 32 << 20


class Kept(NamedTuple):
    shard: Shard
    position: Position
    example: Example


class _Quota(NamedTuple):
    """One shard's part of what is read."""

    records: int
    bytes: float
    thumbnails: int


@dataclass
class Gathered:
    view: View
    stats: Stats = field(default_factory=Stats)
    compressions: dict[Shard, str] = field(default_factory=dict)
    records: dict[Shard, int] = field(default_factory=dict)
    records_source: str = "counted"  # or "manifest", or "estimated"
    examined: int = 0
    payload_sizes: Counter[int] = field(default_factory=Counter)
    sizes: Counter[tuple[int, int, int]] = field(default_factory=Counter)  # width, height, channels
    formats: Counter[str] = field(default_factory=Counter)
    classes: dict[str, Counter[str]] = field(default_factory=dict)  # by split
    findings: Findings = field(default_factory=Findings)
    audits: list[ShardAudit] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)


def gather(
    dataset: Dataset, view: View, limit: int | None, listener: Listener, audit: Audit | None
) -> Gathered:
    """With an audit, the records are checked too, and the first are kept for thumbnails."""
    gathered = Gathered(view)
    if dataset.size <= _COUNTED_BYTES:
        gathered.records = {shard: _count(shard, gathered) for shard in dataset.shards}
    most_records = limit or _RECORDS
    most_bytes = math.inf if limit or dataset.size <= _BYTES else _BYTES
    known = sum(gathered.records.values())
    wants_all = most_records > _RECORDS or (most_records >= known > 0 and most_bytes > _BYTES)
    is_small = dataset.size <= _SMALL_DATASET
    shards = dataset.shards if wants_all or is_small else spread(dataset.shards, _SHARDS)
    listener.begin("reading", min(most_records, known or most_records), "records")

    weights = [gathered.records.get(shard, shard.file.size) for shard in shards]
    weight_left, bytes_read = sum(weights), 0.0
    for number, (shard, weight) in enumerate(zip(shards, weights, strict=True)):
        share = weight / max(weight_left, 1)
        weight_left -= weight
        quota = _Quota(
            records=round((most_records - gathered.examined) * share),
            bytes=(most_bytes - bytes_read) * share,
            thumbnails=math.ceil((_THUMBNAILS - len(gathered.kept)) / (len(shards) - number)),
        )
        bytes_read += _read(shard, quota, gathered, audit, listener)
    if not gathered.records:
        _estimate(dataset, gathered, bytes_read)
    return gathered


def _count(shard: Shard, gathered: Gathered) -> int:
    records = 0
    try:
        with open_shard(shard) as reader:
            gathered.compressions[shard] = reader.compression
            for block in reader.blocks(skim=True):
                records += block.records
    except Damage as damage:
        gathered.findings.add(damage_finding(damage, shard))
    return records


def _estimate(dataset: Dataset, gathered: Gathered, bytes_read: float) -> None:
    is_listed = all(shard.entry for shard in dataset.shards)
    gathered.records_source = "manifest" if is_listed else "estimated"
    per_byte = gathered.examined / max(bytes_read, 1)
    for shard in dataset.shards:
        estimate = round(shard.file.size * per_byte)
        gathered.records[shard] = shard.entry.records if shard.entry else estimate


def _read(
    shard: Shard, quota: _Quota, gathered: Gathered, audit: Audit | None, listener: Listener
) -> float:
    """Tally a shard's first records, and return the stored bytes that they took."""
    checker = audit.begin(shard) if audit else None
    if checker:
        gathered.audits.append(checker)
    used = seen = 0
    try:
        with open_shard(shard) as reader:
            gathered.compressions[shard] = reader.compression
            for block in reader.blocks():
                seen = block.end.record
                damages = {damage.record: damage for damage in block.bad_payloads()}
                for index, payload in enumerate(block.between(0, quota.records).payloads()):
                    position, used = block.position(index), used + 1
                    if position.record in damages:
                        gathered.findings.add(damage_finding(damages[position.record], shard))
                        continue
                    example = checker.add(position, payload) if checker else parse(payload)
                    _tally(example, len(payload), shard.split, gathered)
                    is_early = used <= quota.thumbnails and position.offset < _KEPT_BYTES
                    if checker and example and is_early:
                        gathered.kept.append(Kept(shard, position, example))
                listener.advance(block.records)
                if seen >= quota.records or block.end.offset > quota.bytes:
                    break
    except Damage as damage:
        if shard not in gathered.records:  # else counting has reported it
            gathered.findings.add(damage_finding(damage, shard))
    gathered.examined += used
    return reader.size * used / max(seen, 1)


def _tally(example: Example | None, size: int, split: str, gathered: Gathered) -> None:
    gathered.stats.add(example)
    gathered.payload_sizes[size] += 1
    if example is None:
        return
    view, classes = gathered.view, gathered.classes.setdefault(split, Counter())
    if (name := view.label_name(example)) is not None:
        classes[name] += 1
    elif view.has_boxes:
        classes.update(str(box.label) for box in view.boxes(example))
    if view.images and (items := view.images[0].items(example)):
        with contextlib.suppress(SampleError):  # judging images is for verify --deep
            _tally_image(example, view.images[0], items[0], gathered)


def _tally_image(example: Example, image: ImageField, item: Any, gathered: Gathered) -> None:
    may_be_slow = gathered.formats.total() < _SLOW_SIZES
    if image.storage != "encoded":
        gathered.formats[f"raw {image.dtype}"] += 1
        if image.shape or image.size_keys or may_be_slow:
            shape = image.raw_shape(example, image.flat(item))
            gathered.sizes[shape.width, shape.height, shape.channels] += 1
        return
    data = image.stored_bytes(item)
    gathered.formats[sniff(data) or "not an image"] += 1
    if header := probe.read_header(data, values.MAX_PIXELS, whole=False):
        gathered.sizes[header.width, header.height, header.channels] += 1
    elif may_be_slow:
        decoded = open_image(data, values.MAX_PIXELS)
        gathered.sizes[decoded.width, decoded.height, len(decoded.getbands())] += 1
