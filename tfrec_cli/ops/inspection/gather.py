"""Reading as much of a dataset as is quick, and tallying what is in it."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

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
from tfrec_cli.schemas.stats import Stats
from tfrec_cli.schemas.view import View

_RECORDS, _BYTES, _SHARDS = 100_000, 256 << 20, 32
_SMALL_DATASET = 64 << 20  # all of its shards are opened, however many
_COUNTED_BYTES = 1 << 30
_GUESSES = 200  # a guess for one record takes milliseconds
_KEPT_BYTES = 32 << 20


class Kept(NamedTuple):
    shard: Shard
    position: Position
    example: Example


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
    dataset: Dataset,
    view: View,
    limit: int | None,
    listener: Listener,
    audit: Audit | None,
    keep: int,
) -> Gathered:
    gathered = Gathered(view)
    if dataset.size <= _COUNTED_BYTES:
        gathered.records = {shard: _count(shard, gathered) for shard in dataset.shards}
    known = sum(gathered.records.values())
    shards = (
        dataset.shards
        if dataset.size <= _SMALL_DATASET or (limit or 0) >= known > 0
        else spread(dataset.shards, _SHARDS)
    )
    weights = [gathered.records.get(shard, shard.file.size) for shard in shards]
    listener.begin("reading", min(limit or _RECORDS, known or _RECORDS), "records")
    read_bytes, budget = 0.0, limit or _RECORDS
    for number, (shard, weight) in enumerate(zip(shards, weights, strict=True)):
        share = weight / max(sum(weights[number:]), 1)
        most_bytes = None if limit or dataset.size <= _BYTES else (_BYTES - read_bytes) * share
        most_kept = round((keep - len(gathered.kept)) / (len(shards) - number) + 0.49)
        read_bytes += _read(
            shard,
            gathered,
            round((budget - gathered.examined) * share),
            most_bytes,
            audit,
            most_kept,
            listener,
        )

    if not gathered.records:
        listed = all(shard.entry for shard in dataset.shards)
        gathered.records_source = "manifest" if listed else "estimated"
        per_byte = gathered.examined / max(read_bytes, 1)
        for shard in dataset.shards:
            gathered.records[shard] = (
                shard.entry.records if shard.entry else round(shard.file.size * per_byte)
            )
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


def _read(
    shard: Shard,
    gathered: Gathered,
    most: int,
    most_bytes: float | None,
    audit: Audit | None,
    most_kept: int,
    listener: Listener,
) -> float:
    """Tally a shard's first records, and return the stored bytes that they took."""
    checker = audit.begin(shard) if audit else None
    gathered.audits += filter(None, [checker])
    used = seen = 0
    try:
        with open_shard(shard) as reader:
            gathered.compressions[shard] = reader.compression
            for block in reader.blocks():
                seen, damages = block.end.record, {d.record: d for d in block.bad_payloads()}
                for index, payload in enumerate(block.between(0, most).payloads()):
                    position, used = block.position(index), used + 1
                    if position.record in damages:
                        gathered.findings.add(damage_finding(damages[position.record], shard))
                        continue
                    example = checker.add(position, payload) if checker else parse(payload)
                    _tally(example, len(payload), shard.split, gathered)
                    if example and used <= most_kept and position.offset < _KEPT_BYTES:
                        gathered.kept.append(Kept(shard, position, example))
                listener.advance(block.records)
                if seen >= most or (most_bytes is not None and block.end.offset > most_bytes):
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
    name = view.label_name(example)
    classes.update([name] if name is not None else (str(box.label) for box in view.boxes(example)))
    for image in view.images[:1]:
        for item in image.items(example)[:1]:
            with contextlib.suppress(SampleError):
                if image.storage != "encoded":
                    gathered.formats[f"raw {image.dtype}"] += 1
                    if image.shape or image.size_keys or gathered.formats.total() < _GUESSES:
                        height, width, channels, _ = image.raw_shape(example, image.flat(item))
                        gathered.sizes[width, height, channels] += 1
                    continue
                data = image.stored_bytes(item)
                gathered.formats[sniff(data) or "not an image"] += 1
                if header := probe.read_header(data, values.MAX_PIXELS, whole=False):
                    gathered.sizes[header[1:4]] += 1
                elif gathered.formats.total() < _GUESSES:
                    decoded = open_image(data, values.MAX_PIXELS)
                    gathered.sizes[decoded.width, decoded.height, len(decoded.getbands())] += 1
