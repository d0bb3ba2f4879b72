"""What a dataset holds already, in 32 bytes a record, so that `--append` adds nothing twice."""

import hashlib
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.diagnostics import Listener, Problem
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import as_bytes, plural
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.firstrecords import parsed
from tfrec_cli.dataset.spans import SpanReader
from tfrec_cli.editing.classcensus import Census, class_lookup
from tfrec_cli.features.boxes import box_unit
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.resolve import resolve_dataset
from tfrec_cli.ops.checks.record import image_digest
from tfrec_cli.ops.convert.append.likeness import look_alike
from tfrec_cli.ops.convert.choose import SamplePart, parse_each, parts_of
from tfrec_cli.ops.convert.encoder import Encoder
from tfrec_cli.ops.convert.feeds import Choice
from tfrec_cli.ops.convert.work import SampleFeed
from tfrec_cli.ops.select.options import DUPLICATE, LEAK
from tfrec_cli.pipeline.executors.base import Executor, Tick
from tfrec_cli.pipeline.executors.running import run_all
from tfrec_cli.pipeline.scan import results_of, scan
from tfrec_cli.records.block import RecordBlock
from tfrec_cli.records.example import Example, content_digest
from tfrec_cli.records.reader import joined
from tfrec_cli.sources.catalog import PLAIN_ID, Catalog
from tfrec_cli.sources.samples import Samples

RawSize = tuple[int, ...]
_NAME, _IMAGE, _BOTH, _WHOLE = range(4)  # digests: name, image, these two, all features
_OWN_ROLES = ("source_id", "constant")  # they do not make a sample another one


def _digests(example: Example, spec: RecordSpec) -> tuple[int, ...]:
    features = {k: v for k, v in example.features.items() if spec[k].role not in _OWN_ROLES}
    whole = content_digest(example._replace(features=features))
    name, content = _name_digest(spec.filename(example)), image_digest(example, spec) or whole
    return name, content, name ^ content, whole


def _name_digest(name: str | None) -> int:
    return int.from_bytes(hashlib.sha256(as_bytes(name or "")).digest()[:8])


def raw_sizes(example: Example, spec: RecordSpec) -> Iterator[RawSize]:
    """What a record says of its first image's size, if that is raw and can vary."""
    for image in spec.images[:1]:
        if image.form != "encoded" and image.size_keys and image.items(example):
            keys = (*image.size_keys, image.channels_key)
            yield tuple(side for key in keys for side in example.values(key))


class _Summary(NamedTuple):
    digests: "array[int]"
    source_ids: set[int]
    census: Census
    box_units: set[str | None]
    raw_sizes: set[RawSize]


def _summarise(spec: RecordSpec, reader: SpanReader) -> _Summary:
    summary, classes = (
        _Summary(array("Q"), set(), Census(), set(), set()),
        class_lookup(spec),
    )
    for block in joined(reader.checked()):
        summary.census.add(RecordBlock.of(block), classes)
        for position, payload in block.placed_payloads():
            example = parsed(payload, reader.shard, position)
            summary.digests.extend(_digests(example, spec))
            summary.box_units.add(box_unit([example], spec.for_record(example)))
            if len(summary.raw_sizes) < 2:
                summary.raw_sizes.update(raw_sizes(example, spec))
            ids = map(str, spec.values(example, "source_id"))
            summary.source_ids.update(map(int, filter(PLAIN_ID.fullmatch, ids)))
    return summary


def _refuse(difference: str) -> None:
    raise TfrecError(f"--append: {difference}; see tfrec verify")


def _make_digests(task: tuple[SamplePart, RecordSpec], tick: Tick) -> "array[int]":
    (part, spec), digests = task, array("Q")
    for example in parse_each(part.payloads()):
        digests.extend(_digests(example, spec) if example else (0,) * 4)
    tick(len(digests) // 4)
    return digests


def _table(digests: Iterable["array[int]"]) -> Array:
    return np.frombuffer(bytearray().join(digests), np.uint64).reshape(-1, 4)


class KnownRecords:
    """The records of the dataset that grows."""

    def __init__(self, dataset: ShardSet, executor: Executor, listener: Listener) -> None:
        self._dataset, self._executor, self._listener = dataset, executor, listener
        self.spec, self._census = resolve_dataset(dataset, Overrides()), Census()
        read = partial(_summarise, self.spec)
        scanned = scan(read, dataset.shards, executor, listener, title="reading the dataset")
        summaries = [summary for _, summary in results_of(scanned, _refuse)]
        self.source_ids = set[int]().union(*(one.source_ids for one in summaries))
        units = {unit for one in summaries for unit in one.box_units if unit}
        self.box_unit = max(units, default=None)  # a tiny box in pixels looks like fractions
        sizes = set[RawSize]().union(*(one.raw_sizes for one in summaries))
        self.raw_size = sizes.pop() if len(sizes) == 1 else None  # if all records have the same
        for one in summaries:
            self._census.merge(one.census)
        self._columns = _table(one.digests for one in summaries).T.copy()
        self._columns.sort()  # each kind of digest on its own

    @property
    def features(self) -> dict[str, FeatureSpec]:
        """The keys and types, for a dataset whose manifest has none."""
        census = self._census
        keys = {*census.types, *(census.sequences or ())}
        return {
            key: FeatureSpec(
                key,
                min(census.types.get(key, ()), default=None),
                optional=census.present[key] < census.examples,
            )
            for key in sorted(keys)
        }

    @property
    def classes(self) -> dict[str, int]:
        names = self._census.class_names(self.spec)
        return {names[number]: number for number in sorted(names)}

    @property
    def label_width(self) -> int:
        return self._census.label_width

    def _has(self, kind: int, digests: Array) -> Array:
        column = self._columns[kind]
        return np.asarray(column[np.searchsorted(column, digests) % len(column)] == digests)

    def leave_out(
        self, choice: Choice, catalog: Catalog, encoder: Encoder, codes: Sequence[str]
    ) -> int:
        """Take the samples that are there already out of a choice, and count them."""
        drops_twins, tally = bool({DUPLICATE, LEAK}.intersection(codes)), Counter[str]()
        for split, members in choice.members.items():
            samples = catalog.splits[split].samples
            suspects = np.ones(len(members), bool)
            if self.spec.key("filename") and not drops_twins:  # only a known name needs a look
                names = np.fromiter((_name_digest(one.name) for one in samples), np.uint64)[members]
                suspects = (names == _name_digest("")) | self._has(_NAME, names)
            entries = array("q", np.asarray(members)[suspects].tobytes())
            found = np.zeros((4, len(entries)), bool)
            if entries:
                for variant in _variants(encoder):
                    table = self._digests_of_samples(SampleFeed(split, samples, entries, variant))
                    found |= [self._has(kind, table[:, kind]) for kind in range(4)]
            doubtful = found[_NAME] & ~found[_BOTH]
            if self.spec.key("filename") and _changes_pixels(encoder) and doubtful.any():
                own = array("q", np.asarray(entries)[doubtful].tobytes())
                feeds = [SampleFeed(split, samples, own, one) for one in _variants(encoder)]
                alike = look_alike(feeds, self._dataset, self.spec, self._executor)
                found[_BOTH, doubtful] = found[_WHOLE, doubtful] = alike
                tally["alike"] += sum(alike)
            is_twin = found[_IMAGE] & ~found[_BOTH] & drops_twins
            tally["there"] += int(found[_BOTH].sum())
            tally["otherwise"] += int((found[_BOTH] & ~found[_WHOLE]).sum())
            if self.spec.key("filename"):
                tally["same name"] += int((found[_NAME] & ~found[_BOTH] & ~is_twin).sum())
            choice.dropped.append(_twins(samples, np.asarray(entries)[is_twin], codes))
            suspects[suspects] = found[_BOTH] | is_twin
            choice.keep(split, (~suspects).tobytes())
        self._note_outcomes(tally)
        return tally["there"]

    def _digests_of_samples(self, feed: SampleFeed) -> Array:
        self._listener.begin("comparing", len(feed), "samples")
        tasks = [(part, self.spec) for part in parts_of(feed, self._executor.workers)]
        advance = self._listener.advance
        made = run_all(self._executor, _make_digests, tasks, lambda t: t[0].place(0), advance)
        return _table(made)

    def _note_outcomes(self, tally: Counter[str]) -> None:
        if count := tally["otherwise"]:
            self._listener.note(
                f"the dataset keeps its own labels and features for {plural(count, 'image')} that "
                "the source describes otherwise; convert --join changes them"
            )
        if count := tally["alike"]:
            self._listener.note(
                f"{plural(count, 'sample')} with other bytes than the dataset's, but the same name "
                "and look, count as there already"
            )
        if count := tally["same name"]:
            self._listener.note(
                f"the dataset has the names of {plural(count, 'new sample')} for other images; "
                "it now has both"
            )


def _changes_pixels(encoder: Encoder) -> bool:
    recipe = encoder.settings.recipe
    return bool(recipe.steps) or recipe.encoding == "jpeg" or recipe.color != "keep"


def _variants(encoder: Encoder) -> Iterator[Encoder]:
    """The ways in which a sample may have been stored: for training, held out, or as it came."""
    recipe = encoder.settings.recipe
    recipes = [recipe, recipe.for_held_out_data()]
    if encoder.forms:
        recipes.append(recipe._replace(steps=()))
    distinct = {len(one.steps): one for one in recipes}
    for one in distinct.values():
        yield encoder._replace(settings=encoder.settings._replace(recipe=one))


def _twins(samples: Samples, numbers: Array, codes: Sequence[str]) -> Iterator[Problem]:
    code = DUPLICATE if DUPLICATE in codes else LEAK
    for number in numbers.tolist():
        row = samples.problem(number, code, "the dataset has the same image under another name")
        yield row._replace(action="dropped")
