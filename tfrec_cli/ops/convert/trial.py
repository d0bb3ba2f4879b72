"""Trying a few samples unchanged, to see what their columns and further images hold."""

from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from tfrec_cli import storage
from tfrec_cli.core.sample import RECORD, Field, Sample
from tfrec_cli.features.kind import Carried
from tfrec_cli.features.spec import COLUMN, FeatureSpec, RecordSpec
from tfrec_cli.features.value import typed_values
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.resolve import Declared, resolve
from tfrec_cli.ops.convert.design import Design
from tfrec_cli.ops.convert.sampleparts import parse_each, payloads_of
from tfrec_cli.ops.convert.work import SampleFeed, SampleWork
from tfrec_cli.pipeline.executors.base import Executor, Tick
from tfrec_cli.pipeline.executors.running import run_all
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.records.framing import FOOTER_SIZE, HEADER_SIZE
from tfrec_cli.records.parse import parse
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.samples import Samples

_SAMPLES = 16  # for each field


def tried(
    catalog: Catalog,
    fields: Sequence[Field],
    kinds: Mapping[str, str],
    plain: Design,
    executor: Executor,
) -> Carried:
    keys = {f.name: plain.encoder.layout.main_key(f) for f in fields}
    stated = {keys[name]: kind for name, kind in kinds.items() if name in keys}
    works = []
    for split, (samples, _) in catalog.splits.items():
        if entries := _entries_showing(samples, fields):
            works.append(SampleFeed(split, samples, entries, plain.encoder).work(0, len(entries)))
    overrides = Overrides(kinds=stated, max_pixels=plain.encoder.settings.recipe.max_pixels)
    task = works, Declared(plain.features), overrides
    (spec,) = run_all(executor, _resolved, [task], lambda _: "the first samples")
    return Carried(spec, keys)


def _resolved(task: tuple[list[SampleWork], Declared, Overrides], _: Tick) -> RecordSpec:
    works, declared, overrides = task
    examples = filter(None, parse_each(chain.from_iterable(map(payloads_of, works))))
    return resolve(list(examples), declared, overrides)


def resolve_joined(catalog: Catalog, overrides: Overrides) -> None:
    """Add to the specs of the sources that are records what the columns of `--join` mean."""
    formats = catalog.join.formats if catalog.join else {}
    for number, stored in catalog.stored.items():
        spec = stored.form.spec
        new = {
            key: FeatureSpec(key, one.type, COLUMN)
            for key, one in formats.items()
            if key not in spec.specs
        }
        examples = []
        for sample in _showing(catalog, [Field("value", key) for key in new]):
            if sample.source == number and (example := _with_columns(sample, new)):
                examples.append(example)
        resolved = resolve(examples, Declared(spec.specs | new), overrides)
        spec = spec.updated(resolved[key] for key in new)
        catalog.stored[number] = stored._replace(form=stored.form._replace(spec=spec))


def _showing(catalog: Catalog, fields: Sequence[Field]) -> Iterator[Sample]:
    for samples, _ in catalog.splits.values() if fields else ():
        yield from samples.take(_entries_showing(samples, fields))


def _with_columns(sample: Sample, columns: Mapping[str, FeatureSpec]) -> Example | None:
    example = parse(storage.read_blob(sample.fields[RECORD])[HEADER_SIZE:-FOOTER_SIZE])
    for key, spec in columns.items():
        if example and spec.type and (cell := sample.fields.get(Field("value", key))) is not None:
            example.features[key] = Feature(spec.type, typed_values(cell, spec.type))
    return example


def _entries_showing(samples: Samples, fields: Sequence[Field]) -> "array[int]":
    """The first few samples that have each field."""
    wanted, entries = Counter(dict.fromkeys(fields, _SAMPLES)), array("q")
    for number, sample in enumerate(samples):
        if not (wanted := +wanted):
            break
        if shown := [field for field in wanted if sample.fields.get(field, "") != ""]:
            wanted.subtract(shown)
            entries.append(number)
    return entries
