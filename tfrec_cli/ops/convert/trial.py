"""Trying a few samples unchanged, to see what their columns and further images hold."""

from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

from tfrec_cli.core.sample import RECORD, Field
from tfrec_cli.features.kind import Carried
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.resolve import Declared, resolve
from tfrec_cli.ops.convert.choose import parse_each, payloads_of
from tfrec_cli.ops.convert.design import Design
from tfrec_cli.ops.convert.work import SampleFeed, SampleWork
from tfrec_cli.pipeline.executors.base import Executor, Tick
from tfrec_cli.pipeline.executors.running import run_all
from tfrec_cli.sources.catalog import Catalog

_FIRST_SAMPLES, _OF_EACH_FIELD = 16, 4


def tried(
    catalog: Catalog,
    fields: Sequence[Field],
    kinds: Mapping[str, str],
    plain: Design,
    executor: Executor,
) -> Carried:
    keys = {f.name: next(iter(plain.encoder.layout.keys[f].values()))[0] for f in fields}
    stated = {keys[name]: kind for name, kind in kinds.items() if name in keys}
    wanted, works = Counter(dict.fromkeys(fields, _OF_EACH_FIELD)), list[SampleWork]()
    for split, (samples, _) in catalog.splits.items():
        entries = array("q")
        for number, sample in enumerate(samples):
            if number >= _FIRST_SAMPLES and not +wanted:
                break
            shown = [f for f in +wanted if sample.fields.get(f, "") != ""]
            if RECORD not in sample.fields and (shown or number < _FIRST_SAMPLES):
                wanted.subtract(shown)
                entries.append(number)
        if entries:
            works.append(SampleFeed(split, samples, entries, plain.encoder).work(0, len(entries)))
    overrides = Overrides(kinds=stated, max_pixels=plain.encoder.settings.recipe.max_pixels)
    task = works, Declared(plain.features), overrides
    (spec,) = run_all(executor, _resolved, [task], lambda _: "the first samples")
    return Carried(spec, keys)


def _resolved(task: tuple[list[SampleWork], Declared, Overrides], _: Tick) -> RecordSpec:
    works, declared, overrides = task
    examples = filter(None, parse_each(chain.from_iterable(map(payloads_of, works))))
    return resolve(list(examples), declared, overrides)
