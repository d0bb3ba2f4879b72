"""The part of each record that a loader decodes: some of its keys, and a window of its steps."""

from collections.abc import Collection, Sequence

from tfrec_cli.core.errors import SampleError, TfrecError, UsageError
from tfrec_cli.core.text import found_keys, plural
from tfrec_cli.dataset.firstrecords import parsed, place_of
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.features.spec import MAPS, FeatureSpec, RecordSpec
from tfrec_cli.features.steps import between_steps, count_steps, streams_in
from tfrec_cli.records.example import Example
from tfrec_cli.records.reader import Position
from tfrec_cli.records.skim import copied, skimmed


def names_under(key: str, spec: RecordSpec) -> set[str]:
    """A key such as `steps/observation` stands for all features under it."""
    names = {one.name for one in spec.specs.values()}
    return {key} & names or {name for name in names if name.startswith(f"{key}/")}


def chosen_names(spec: RecordSpec, keys: Sequence[str]) -> set[str]:
    for key in (key for key in keys if not names_under(key, spec)):
        known = sorted({one.name for one in spec.specs.values()})
        raise UsageError(f'keys: no feature "{key}" {found_keys(key, known)}')
    return {name for key in keys for name in names_under(key, spec)}


def narrowed(spec: RecordSpec, names: Collection[str], *, moves: bool) -> RecordSpec:
    """With only these features, and what it takes to read them and to move them as usual."""
    chosen = [one for one in spec.specs.values() if one.name in names]
    follow = (one for one in chosen if _follows_first_image(one, spec))
    needs_first = any(moves or one.storage for one in follow)
    pictures = [one.storage for one in chosen if one.storage] + spec.images[:needs_first]
    needed = {key for one in pictures for key in (one.key, *one.describing_keys)}
    needed |= {one.coordinates.other_axis or "" for one in chosen if one.coordinates}
    needed |= {one.coordinates.mirror_key for one in chosen if one.coordinates}

    def is_kept(one: FeatureSpec) -> bool:
        is_light = one.has_meaning and not (one.storage or one.role in ("file", "object_mask"))
        return one.name in names or one.key in needed or (is_light and needs_first)

    return RecordSpec(filter(is_kept, spec.specs.values()), spec.class_names)


def _follows_first_image(one: FeatureSpec, spec: RecordSpec) -> bool:
    if one.storage:
        return one.role != "image" or one.kind in MAPS or bool(one.image or one.doubt)
    is_place = one.coordinates or one.per_object or one.doubt or one in spec.sized
    return bool(is_place or one.follows_from_image or one.role in ("xmin", "xmax", "ymin", "ymax"))


class RecordParts:
    """Takes from a payload what a spec describes, and with `steps`, so many steps of that."""

    def __init__(self, whole: RecordSpec, spec: RecordSpec, steps: int | None) -> None:
        self.steps, self._keys, self._streams = steps, frozenset(spec.specs), streams_in(spec)
        streams = self._streams or streams_in(whole)
        if steps and not streams:
            raise TfrecError("steps: the records are no episodes or clips, and have no steps")
        self._counters = sorted(streams, key=lambda one: bool(one.storage))[
            :1
        ]  # it is skimmed quickest

    def count_windows(self, payload: memoryview, shard: Shard, position: Position) -> int:
        assert self.steps
        keys = [
            key for one in self._counters for key in (one.layout.keys if one.layout else [one.key])
        ]
        length = self._count(
            self._skimmed(payload, keys, shard, position), self._counters, shard, position
        )
        return max(length - self.steps + 1, 0)

    def example(self, payload: memoryview, shard: Shard, position: Position, start: int) -> Example:
        example = self._skimmed(payload, self._keys, shard, position)
        if self.steps and self._streams:
            if self._count(example, self._streams, shard, position) < start + self.steps:
                raise TfrecError(f"{place_of(shard, position)}: it changed while it was read")
            example = between_steps(example, self._streams, start, start + self.steps)
        return copied(example)

    def _skimmed(
        self, payload: memoryview, keys: Collection[str], shard: Shard, position: Position
    ) -> Example:
        if example := skimmed(payload, keys):
            return example
        features, lists = parsed(bytes(payload), shard, position)  # which words the error
        lists = lists and {key: one for key, one in lists.items() if key in keys}
        return Example({key: one for key, one in features.items() if key in keys}, lists)

    def _count(
        self, example: Example, streams: Sequence[FeatureSpec], shard: Shard, position: Position
    ) -> int:
        try:
            return count_steps(example, streams)
        except SampleError as error:
            raise TfrecError(
                f"{place_of(shard, position)}: {error}; keys= leaves a feature out"
            ) from error


def too_short(count: int, steps: int) -> str:
    return f"left out {plural(count, 'record')} with fewer than {steps:,} steps"
