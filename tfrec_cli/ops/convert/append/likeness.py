"""Whether a sample shows the picture that the dataset has under its name, in other bytes.

A picture that was resized twice, or by other versions of the libraries, cannot be made again.
"""

import contextlib
from collections import defaultdict
from collections.abc import Container, Sequence
from itertools import chain

from tfrec_cli.core.errors import SampleError
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images.geometry import WHOLE
from tfrec_cli.images.pixels import as_array, eight_bit, with_color
from tfrec_cli.images.resize import resample
from tfrec_cli.ops.convert.choose import SamplePart, parse_each, parts_of
from tfrec_cli.ops.convert.work import SampleFeed
from tfrec_cli.pipeline.executors.base import Executor, Tick
from tfrec_cli.pipeline.executors.running import run_all
from tfrec_cli.records.example import Example
from tfrec_cli.records.parse import parse

Thumbnail = tuple[str, bytes]  # a record's name, and its picture in gray
_SIDES = 8, 8
_MOST_APART, _MOST_APART_ON_AVERAGE = 16, 4  # of 255: a little over what a second JPEG costs


def look_alike(
    feeds: Sequence[SampleFeed], dataset: ShardSet, spec: RecordSpec, executor: Executor
) -> list[bool]:
    """For each sample, whether a feed's record of it looks like a stored one of the same name."""
    made = []
    for feed in feeds:
        tasks = [(part, spec) for part in parts_of(feed, executor.workers)]
        made.append(list(chain(*run_all(executor, _of_samples, tasks, lambda t: t[0].place(0)))))
    names, stored = {name for name, _ in chain(*made)}, defaultdict(list)
    shards = [(shard, spec, names) for shard in dataset.shards]
    for name, picture in chain(*run_all(executor, _of_shard, shards, lambda t: t[0].name)):
        stored[name].append(picture)
    return [
        any(_are_close(picture, old) for name, picture in variants for old in stored[name])
        for variants in zip(*made, strict=True)
    ]


def _are_close(one: bytes, other: bytes) -> bool:
    if not one or len(one) != len(other):
        return False
    gaps = [abs(a - b) for a, b in zip(one, other, strict=True)]
    return max(gaps) <= _MOST_APART and sum(gaps) <= _MOST_APART_ON_AVERAGE * len(gaps)


def _of_samples(task: tuple[SamplePart, RecordSpec], _: Tick) -> list[Thumbnail]:
    part, spec = task
    examples = parse_each(part.payloads())
    return [_thumbnail(example or Example({}), spec) for example in examples]


def _of_shard(task: tuple[Shard, RecordSpec, Container[str]], _: Tick) -> list[Thumbnail]:
    shard, spec, names = task
    examples = filter(None, (parse(payload) for _, payload in shard.payloads()))
    return [_thumbnail(example, spec) for example in examples if spec.filename(example) in names]


def _thumbnail(example: Example, spec: RecordSpec) -> Thumbnail:
    name = spec.filename(example) or ""
    for image in spec.images[:1]:
        for item in image.items(example)[:1]:
            with contextlib.suppress(SampleError):
                pixels = with_color(eight_bit(image.viewable(image.pixels(example, item))), "gray")
                return name, as_array(resample(pixels, _SIDES, "area", WHOLE)).tobytes()
    return name, b""
