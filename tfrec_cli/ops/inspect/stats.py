"""Reading as much of a dataset as is quick, and counting what is in it."""

import contextlib
import math
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Findings, Listener, damage_finding
from tfrec_cli.core.errors import Damage, SampleError
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.firstrecords import spread
from tfrec_cli.dataset.shard import Shard, open_shard
from tfrec_cli.dataset.spans import Span
from tfrec_cli.editing.recordclasses import class_keys, namings_in
from tfrec_cli.features.boxes import has_boxes, object_names
from tfrec_cli.features.image.maskchecks import check_class_masks
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.features.label import label_names_of
from tfrec_cli.features.profile import Profile
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.features.steps import streams_in
from tfrec_cli.images import probe
from tfrec_cli.images.decoders import open_image
from tfrec_cli.images.formats import sniff
from tfrec_cli.images.pixels import shape_of
from tfrec_cli.meaning.resolve import ResolvedSpec
from tfrec_cli.ops.checks.findings import ShardContent
from tfrec_cli.ops.checks.groups import RecordGroups, group_records
from tfrec_cli.ops.checks.marks import MOST_MASK_CLASSES
from tfrec_cli.ops.checks.record import ContentCheck
from tfrec_cli.ops.inspect.channels import ChannelStats
from tfrec_cli.ops.inspect.episodes import EpisodeStats
from tfrec_cli.ops.inspect.tally import Exhibit, PageFindings, PageTally
from tfrec_cli.records.block import Lookup, RecordBlock
from tfrec_cli.records.example import Example
from tfrec_cli.records.reader import Block, joined

_RECORDS, _BYTES, _SHARDS = 100_000, 256 << 20, 32
EVERY_RECORD = 1 << 50  # as a limit
_SMALL_DATASET = 64 << 20  # all of its shards are opened, however many
_COUNTED_BYTES = 1 << 30
_SLOW_SIZES = 200  # images that need a guess or a decoder to tell their size


class _Quota(NamedTuple):
    """One shard's part of what is read."""

    records: int
    bytes: float
    share: float  # of all shards that are read


@dataclass
class DatasetStats:
    """All that `inspect` counts while it reads."""

    spec: ResolvedSpec
    payloads: Profile = field(default_factory=Profile)
    compressions: dict[Shard, str] = field(default_factory=dict)
    records: dict[Shard, int] = field(default_factory=dict)
    records_source: str = "counted"  # or "manifest", or "estimated"
    examined: int = 0
    payload_sizes: Counter[int] = field(default_factory=Counter)
    sizes: Counter[tuple[int, int, int]] = field(default_factory=Counter)  # width, height, channels
    formats: Counter[str] = field(default_factory=Counter)
    classes: dict[str, Counter[str]] = field(default_factory=dict)  # by split
    mask_pixels: dict[str, Counter[int]] = field(default_factory=dict)  # likewise, with `channels`
    class_ids: dict[str, int] = field(default_factory=dict)  # as records give them beside names
    findings: Findings = field(default_factory=Findings)
    contents: list[ShardContent] = field(default_factory=list)
    ended: dict[Shard, int] = field(default_factory=dict)  # the records of those read to the end
    expected_records: float = 1  # about how many records will have been examined in the end
    episodes: EpisodeStats = field(default_factory=EpisodeStats)
    channels: ChannelStats | None = None
    tally: PageTally | None = None

    @property
    def is_sample(self) -> bool:
        return self.examined < sum(self.records.values())


def collect_stats(
    dataset: ShardSet,
    spec: ResolvedSpec,
    limit: int | None,
    listener: Listener,
    check: ContentCheck | None,
    channels: ChannelStats | None,
) -> DatasetStats:
    """With a content check, the records are checked too, and tallied for the page."""
    collected = DatasetStats(spec, channels=channels)
    if check:
        collected.tally, collected.findings = PageTally(), PageFindings()
    is_remote = any(storage.is_url(shard.file.path) for shard in dataset.shards)
    if dataset.size <= _COUNTED_BYTES and not is_remote:  # there, counting would fetch it all
        collected.records = {shard: _count(shard, collected, listener) for shard in dataset.shards}
    most_records = limit or _RECORDS
    most_bytes = math.inf if limit or dataset.size <= _BYTES else _BYTES
    known = sum(collected.records.values())
    wants_all = most_records > _RECORDS or (most_records >= known > 0 and most_bytes > _BYTES)
    is_small = dataset.size <= _SMALL_DATASET
    shards = dataset.shards if wants_all or is_small else spread(dataset.shards, _SHARDS)
    listener.begin("reading", min(most_records, known or most_records) % EVERY_RECORD, "records")

    stated = collected.records or _listed_records(dataset)
    chosen = set(shards)
    others = [shard for shard in dataset.shards if limit and shard not in chosen]
    bytes_read = 0.0
    for group in (shards, others):  # the first may hold fewer records than were asked for
        if collected.examined >= most_records:
            break
        weights = [stated.get(shard, shard.file.size) for shard in group]
        weight_left = sum_of_weights = sum(weights)
        for shard, weight in zip(group, weights, strict=True):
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


def _listed_records(dataset: ShardSet) -> dict[Shard, int]:
    """Those of each shard by a manifest or TFDS's list, if that has them all."""
    listed = {
        shard: records
        for shard in dataset.shards
        if (records := shard.entry.records if shard.entry else dataset.records_by_tfds(shard))
        is not None
    }
    return listed if len(listed) == len(dataset.shards) else {}


def _estimate(dataset: ShardSet, collected: DatasetStats, bytes_read: float) -> None:
    listed = _listed_records(dataset)
    collected.records_source = "manifest" if listed else "estimated"
    per_byte = collected.examined / max(bytes_read, 1)
    for shard in dataset.shards:
        estimate = listed.get(shard, round(shard.file.size * per_byte))
        collected.records[shard] = shard.entry.records if shard.entry else estimate


def _read(
    shard: Shard,
    quota: _Quota,
    collected: DatasetStats,
    check: ContentCheck | None,
    listener: Listener,
) -> float:
    """Tally a shard's first records, and return the stored bytes that they took."""
    checker = ShardContent(Span(shard), collected.findings) if check else None
    if checker:
        collected.contents.append(checker)
    used = seen = 0
    try:
        with open_shard(shard, checksum=bool(shard.entry)) as reader:
            collected.compressions[shard] = reader.compression
            for block in joined(_within(quota, reader.blocks())):
                if not seen and block.records:
                    collected.expected_records = _expected_records(shard, block, quota, collected)
                seen, wanted = block.end.record, block.between(0, quota.records)
                used += wanted.records
                _tally_block(
                    wanted, shard, collected, (checker, check) if checker and check else None
                )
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


def _within(quota: _Quota, blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        yield block
        if block.end.record >= quota.records or block.end.offset > quota.bytes:
            return


def _expected_records(shard: Shard, first: Block, quota: _Quota, collected: DatasetStats) -> float:
    """The number of records that are examined in all, if the other shards are like this one."""
    size = first.end.offset / first.records
    held = collected.records.get(shard, shard.file.size / size)
    return max(min(quota.records, quota.bytes / size, held) / max(quota.share, 1e-9), 1)


def _tally_block(
    block: Block,
    shard: Shard,
    collected: DatasetStats,
    checker: tuple[ShardContent, ContentCheck] | None,
) -> None:
    damages = list(block.bad_payloads())
    collected.findings.extend(damage_finding(damage, shard.name) for damage in damages)
    rows = np.delete(np.arange(block.records), [one.record - block.start.record for one in damages])
    if not len(records := RecordBlock.of(block).take(rows)):
        return
    collected.spec = spec = collected.spec.extended_by(records)
    collected.payloads.merge(Profile.of(records, with_values=True))
    sizes, counts = np.unique(records.sizes, return_counts=True)
    collected.payload_sizes.update(dict(zip(sizes.tolist(), counts.tolist(), strict=True)))
    names = Lookup(class_keys(spec), partial(_class_names, spec, collected.class_ids)).over(records)
    collected.classes.setdefault(shard.split, Counter()).update(chain.from_iterable(names))
    streams = streams_in(spec)
    if not (checker or streams) and spec.images and (groups := group_records(records, spec)):
        _tally_groups(groups, collected)
        return
    for row, number in enumerate(rows.tolist() if checker or spec.images or streams else ()):
        position = block.position(number)
        record = checker and checker[0].add(position, records.payload(row), checker[1])
        exhibit = Exhibit(shard.name, position.record)
        if example := record.example if record else records.example(row):
            _tally_images(example, collected)
            if collected.channels and spec.masks:
                pixels = collected.mask_pixels.setdefault(shard.split, Counter())
                pixels.update(record.mask_pixels if record else _mask_pixels(example, spec, pixels))
            collected.episodes.add(example, streams, exhibit)
        if record and collected.tally:
            collected.tally.add(record, exhibit, shard.split, collected.expected_records)


def _class_names(spec: RecordSpec, ids: dict[str, int], example: Example) -> list[str]:
    """It adds their ids to `ids`."""
    ids.update((name, number) for number, name in namings_in(example, spec) if name)
    return label_names_of(example, spec) or (object_names(example, spec) if has_boxes(spec) else [])


def _tally_images(example: Example, collected: DatasetStats) -> None:
    for image in collected.spec.images[:1]:
        if items := image.items(example):
            with contextlib.suppress(SampleError):  # judging images is for verify --deep
                _tally_image(example, image, items[0], collected, 1)
                _measure_channels(example, image, items, collected)


def _mask_pixels(example: Example, spec: RecordSpec, so_far: Counter[int]) -> Counter[int]:
    record = RecordCheck(example, spec, spec.masks[0].max_pixels)
    for masks in spec.masks if spec.class_names or len(so_far) <= MOST_MASK_CLASSES else ():
        check_class_masks(masks, record)
    return record.mask_pixels


def _tally_groups(groups: RecordGroups, collected: DatasetStats) -> None:
    image = collected.spec.images[0]
    with_images = {row: model for row, model in groups.models.items() if image.items(model)}
    for first, times in Counter(groups.firsts).items():
        if first in with_images:
            model = with_images[first]
            _tally_image(model, image, image.items(model)[0], collected, times)
    if collected.channels:
        for first, pixels in zip(groups.firsts, groups.images.firsts(), strict=True):
            if first in with_images:
                _measure_channels(with_images[first], image, [pixels], collected)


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
