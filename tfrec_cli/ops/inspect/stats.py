"""Reading as much of a dataset as is quick, and counting what is in it."""

import contextlib
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Findings, Listener, damage_finding
from tfrec_cli.core.errors import Damage, SampleError
from tfrec_cli.core.values import ValueType
from tfrec_cli.dataset.examples import spread
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.shard import Shard, open_shard
from tfrec_cli.features.boxes import has_boxes, object_names
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.jsonvalues import brief_value
from tfrec_cli.features.label import label_names_of
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images import png, probe
from tfrec_cli.images.decoders import open_image
from tfrec_cli.images.formats import sniff
from tfrec_cli.images.pixels import shape_of
from tfrec_cli.ops.checks.alike import alike_records
from tfrec_cli.ops.checks.listing import ShardContent
from tfrec_cli.ops.checks.record import ContentCheck
from tfrec_cli.ops.inspect.channels import ChannelStats
from tfrec_cli.ops.inspect.tally import Exhibit, PageTally
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.records.parse import parse
from tfrec_cli.records.reader import Block

_BYTES_PER_VALUE = {"float": 4, "int64": 2}  # varints: roughly
_RECORDS, _BYTES, _SHARDS = 100_000, 256 << 20, 32
_SMALL_DATASET = 64 << 20  # all of its shards are opened, however many
_COUNTED_BYTES = 1 << 30
_START_BYTES, _SMALLEST_IMAGE_FILE = 4096, 24
_SLOW_SIZES = 200  # images that need a guess or a decoder to tell their size


@dataclass
class FeatureStats:
    """One feature's types, lengths and bytes in the records that were read."""

    kinds: Counter[ValueType] = field(default_factory=Counter)
    present: int = 0
    shortest: int = sys.maxsize
    longest: int = 0
    size: int = 0
    has_blanks: bool = False  # some value is b""
    first: Sequence[Any] = ()  # with a description in place of a large value
    start: bytes = b""  # of the first value that is bytes
    depths: set[int] = field(default_factory=set)  # the bits of its values, if they are image files
    has_negatives: bool = False

    @property
    def kind(self) -> ValueType | None:
        return self.kinds.most_common(1)[0][0] if self.kinds else None

    def add(self, steps: list[Feature], times: int) -> None:
        """Add one record's feature, or all the steps of its feature list."""
        for kind, found in steps:
            if kind is None:
                continue
            self.kinds[kind] += times
            self.shortest = min(self.shortest, len(found))
            self.longest = max(self.longest, len(found))
            if not self.first:
                self.first = list(map(_small, found))
                self.start = found[0][:_START_BYTES] if found and kind == "bytes" else b""
            if kind != "bytes":
                self.size += len(found) * _BYTES_PER_VALUE[kind] * times
                self.has_negatives |= kind == "int64" and bool(found) and min(found) < 0
                continue
            for blob in found:
                self.size += len(blob) * times
                self.has_blanks |= not blob
                if len(blob) > _SMALLEST_IMAGE_FILE:
                    self.depths.add(16 if png.is_deep(blob) else 8)
        self.present += times * (not steps or any(step.kind for step in steps))


def _small(value: Any) -> Any:
    return brief_value(value) if isinstance(value, bytes) and len(value) > _START_BYTES else value


@dataclass
class PayloadStats:
    """How many payloads are of each message, and the statistics of their features."""

    examples: int = 0
    sequence_examples: int = 0
    others: int = 0
    features: dict[str, FeatureStats] = field(default_factory=lambda: defaultdict(FeatureStats))
    sequences: dict[str, FeatureStats] = field(default_factory=lambda: defaultdict(FeatureStats))

    @property
    def parsed(self) -> int:
        return self.examples + self.sequence_examples

    @property
    def payload(self) -> str:
        if not (self.features or self.sequences) or self.others > self.parsed:
            return "other"
        return "sequence_example" if self.sequence_examples else "example"

    def add(self, example: Example | None, times: int) -> None:
        if example is None:
            self.others += times
            return
        self.examples += times * (example.sequences is None)
        self.sequence_examples += times * (example.sequences is not None)
        for key, feature in example.features.items():
            self.features[key].add([feature], times)
        for key, steps in (example.sequences or {}).items():
            self.sequences[key].add(steps, times)


class _Quota(NamedTuple):
    """One shard's part of what is read."""

    records: int
    bytes: float
    share: float  # of all shards that are read


@dataclass
class DatasetStats:
    """All that `inspect` counts while it reads."""

    spec: RecordSpec
    payloads: PayloadStats = field(default_factory=PayloadStats)
    compressions: dict[Shard, str] = field(default_factory=dict)
    records: dict[Shard, int] = field(default_factory=dict)
    records_source: str = "counted"  # or "manifest", or "estimated"
    examined: int = 0
    payload_sizes: Counter[int] = field(default_factory=Counter)
    sizes: Counter[tuple[int, int, int]] = field(default_factory=Counter)  # width, height, channels
    formats: Counter[str] = field(default_factory=Counter)
    classes: dict[str, Counter[str]] = field(default_factory=dict)  # by split
    findings: Findings = field(default_factory=Findings)
    contents: list[ShardContent] = field(default_factory=list)
    ended: dict[Shard, int] = field(default_factory=dict)  # the records of those read to the end
    expected_records: float = 1  # about how many records will have been examined in the end
    channels: ChannelStats | None = None
    tally: PageTally | None = None


def collect_stats(
    dataset: ShardSet,
    spec: RecordSpec,
    limit: int | None,
    listener: Listener,
    check: ContentCheck | None,
    channels: ChannelStats | None,
) -> DatasetStats:
    """With a content check, the records are checked too, and tallied for the page."""
    collected = DatasetStats(spec, channels=channels, tally=PageTally() if check else None)
    is_remote = any(storage.is_url(shard.file.path) for shard in dataset.shards)
    if dataset.size <= _COUNTED_BYTES and not is_remote:  # there, counting would fetch it all
        collected.records = {shard: _count(shard, collected, listener) for shard in dataset.shards}
    most_records = limit or _RECORDS
    most_bytes = math.inf if limit or dataset.size <= _BYTES else _BYTES
    known = sum(collected.records.values())
    wants_all = most_records > _RECORDS or (most_records >= known > 0 and most_bytes > _BYTES)
    is_small = dataset.size <= _SMALL_DATASET
    shards = dataset.shards if wants_all or is_small else spread(dataset.shards, _SHARDS)
    listener.begin("reading", min(most_records, known or most_records), "records")

    weights = [collected.records.get(shard, shard.file.size) for shard in shards]
    weight_left = sum_of_weights = sum(weights)
    bytes_read = 0.0
    for shard, weight in zip(shards, weights, strict=True):
        share = weight / max(weight_left, 1)
        weight_left -= weight
        quota = _Quota(
            records=round((most_records - collected.examined) * share),
            bytes=(most_bytes - bytes_read) * share,
            share=weight / max(sum_of_weights, 1),
        )
        bytes_read += _read(shard, quota, collected, check, listener)
    if not collected.records and len(collected.ended) == len(dataset.shards):
        collected.records = collected.ended
    if not collected.records:
        _estimate(dataset, collected, bytes_read)
    return collected


def _count(shard: Shard, collected: DatasetStats, listener: Listener) -> int:
    records = 0
    try:
        with open_shard(shard) as reader:
            collected.compressions[shard] = reader.compression
            for block in reader.blocks(skim=True):
                records += block.records
    except Damage as damage:
        collected.findings.add(damage_finding(damage, shard.name))
    else:
        if difference := shard.difference(records):
            listener.note(str(difference))
    return records


def _estimate(dataset: ShardSet, collected: DatasetStats, bytes_read: float) -> None:
    is_listed = all(shard.entry for shard in dataset.shards)
    collected.records_source = "manifest" if is_listed else "estimated"
    per_byte = collected.examined / max(bytes_read, 1)
    for shard in dataset.shards:
        estimate = round(shard.file.size * per_byte)
        collected.records[shard] = shard.entry.records if shard.entry else estimate


def _read(
    shard: Shard,
    quota: _Quota,
    collected: DatasetStats,
    check: ContentCheck | None,
    listener: Listener,
) -> float:
    """Tally a shard's first records, and return the stored bytes that they took."""
    checker = ShardContent(shard, collected.findings) if check else None
    if checker:
        collected.contents.append(checker)
    used = seen = 0
    try:
        with open_shard(shard, checksum=bool(shard.entry)) as reader:
            collected.compressions[shard] = reader.compression
            for block in reader.blocks():
                if not seen and block.records:
                    collected.expected_records = _expected_records(shard, block, quota, collected)
                seen = block.end.record
                damages = {damage.record: damage for damage in block.bad_payloads()}
                payloads = block.between(0, quota.records).payloads()
                if not (checker or damages) and _tally_alike(payloads, shard.split, collected):
                    used, payloads = used + len(payloads), []
                for index, payload in enumerate(payloads):
                    position, used = block.position(index), used + 1
                    if position.record in damages:
                        collected.findings.add(damage_finding(damages[position.record], shard.name))
                        continue
                    record = checker.add(position, payload, check) if checker and check else None
                    example = record.example if record else parse(payload)
                    _tally(example, len(payload), shard.split, collected)
                    if record and collected.tally:
                        exhibit = Exhibit(shard.name, position.record)
                        collected.tally.add(
                            record, exhibit, shard.split, collected.expected_records
                        )
                    del record, example, payload  # or a large one is held while the next is read
                del payloads
                listener.advance(block.records)
                if seen >= quota.records or block.end.offset > quota.bytes:
                    break
            else:
                collected.ended[shard] = seen
    except Damage as damage:
        if shard not in collected.records:  # else counting has reported it
            collected.findings.add(damage_finding(damage, shard.name))
    else:
        counted = collected.records.get(shard, collected.ended.get(shard))
        is_whole = reader.size == shard.file.size and seen == counted
        difference = shard.difference(seen, reader.crc) if is_whole else None
        if difference:
            listener.note_once(str(difference))
    collected.examined += used
    return reader.size * used / max(seen, 1)


def _expected_records(shard: Shard, first: Block, quota: _Quota, collected: DatasetStats) -> float:
    """The number of records that are examined in all, if the other shards are like this one."""
    size = first.end.offset / first.records
    held = collected.records.get(shard, shard.file.size / size)
    return max(min(quota.records, quota.bytes / size, held) / max(quota.share, 1e-9), 1)


def _tally(example: Example | None, size: int, split: str, collected: DatasetStats) -> None:
    _tally_features(example, size, split, collected, 1)
    if example and collected.spec.images and (items := collected.spec.images[0].items(example)):
        with contextlib.suppress(SampleError):  # judging images is for verify --deep
            _tally_image(example, collected.spec.images[0], items[0], collected, 1)
            _measure_channels(example, collected.spec.images[0], items, collected)


def _tally_alike(payloads: list[bytes], split: str, collected: DatasetStats) -> bool:
    """Tally all of a block at once, or none of it."""
    if not (alike := alike_records(payloads, collected.spec)):
        return False
    (image,) = collected.spec.images
    sizes = map(len, payloads)
    for (first, size), times in Counter(zip(alike.firsts, sizes, strict=True)).items():
        _tally_features(alike.models[first], size, split, collected, times)
        _tally_image(alike.models[first], image, alike.pixels[first], collected, times)
    if collected.channels:
        for first, pixels in zip(alike.firsts, alike.pixels, strict=True):
            _measure_channels(alike.models[first], image, [pixels], collected)
    return True


def _tally_features(
    example: Example | None, size: int, split: str, collected: DatasetStats, times: int
) -> None:
    collected.payloads.add(example, times)
    collected.payload_sizes[size] += times
    if example is None:
        return
    spec, classes = collected.spec, collected.classes.setdefault(split, Counter())
    names = label_names_of(example, spec)
    for name in names or (object_names(example, spec) if has_boxes(spec) else ()):
        classes[name] += times


def _measure_channels(
    example: Example, image: ImageStorage, frames: Sequence[Any], collected: DatasetStats
) -> None:
    if not (collected.channels and collected.sizes):
        return
    width, height, _ = next(iter(collected.sizes))
    is_file = image.form == "encoded"
    # Guessing each shape is slow, so it counts as a huge image.
    area = width * height * len(frames) if is_file or image.states_size else sys.maxsize
    if collected.channels.wants(area, collected.expected_records):
        for frame in frames:
            collected.channels.add(image.pixels(example, frame), is_file=is_file)


def _tally_image(
    example: Example, image: ImageStorage, item: Any, collected: DatasetStats, times: int
) -> None:
    may_be_slow = collected.formats.total() < _SLOW_SIZES
    if image.form != "encoded":
        collected.formats[f"raw {image.dtype}"] += times
        if image.states_size or may_be_slow:
            height, width, channels = shape_of(image.pixels(example, item))
            collected.sizes[width, height, channels] += times
        return
    data = image.stored_bytes(item)
    collected.formats[sniff(data) or "not an image"] += times
    if header := probe.read_header(data, image.max_pixels, whole=False):
        collected.sizes[header.width, header.height, header.channels] += times
    elif may_be_slow:
        decoded = open_image(data, image.max_pixels)
        collected.sizes[decoded.width, decoded.height, len(decoded.getbands())] += times
