"""Which samples go into which split, and in what order."""

from array import array
from typing import TYPE_CHECKING

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import Sample
from tfrec_cli.core.text import some_of, suggestion
from tfrec_cli.ops.convert.design import RecordDesign
from tfrec_cli.ops.convert.encoder import Encoder
from tfrec_cli.ops.convert.options import ParsedOptions
from tfrec_cli.ops.convert.work import SampleFeed
from tfrec_cli.pipeline.output import Output
from tfrec_cli.pipeline.shuffle import arrange, divide, rng_for
from tfrec_cli.sources.catalog import Catalog, SampleList
from tfrec_cli.sources.classes import ClassMap

if TYPE_CHECKING:
    from tfrec_cli.sources.arrayrows import ArrayRows

    Members = tuple[SampleList | ArrayRows, array[int]]


def make_feeds(
    options: ParsedOptions, catalog: Catalog, design: RecordDesign, listener: Listener
) -> list[SampleFeed]:
    _reject_unknown_labels(catalog, design.class_map)
    feeds = []
    for split, (pool, members) in _split_members(
        catalog, options.output, options.seed, listener
    ).items():
        recipe, copies = design.settings.recipe, options.copies
        if values.is_held_out(split) and any(step.is_random for step in recipe.steps):
            listener.note(f"random transforms and --copies leave {split} alone")
            recipe, copies = recipe.for_held_out_data(), 1
        rng = rng_for(options.seed, split) if options.shuffle else None
        entries = arrange(members, rng, options.limit, copies)
        encoder = Encoder(
            design.kinds,
            design.layout,
            design.settings._replace(recipe=recipe),
            options.seed,
            copies,
            options.max_record_size,
        )
        feeds.append(SampleFeed(split, pool, entries, encoder))
    return feeds


def _reject_unknown_labels(catalog: Catalog, class_map: ClassMap) -> None:
    faults = {}
    for label in catalog.labels.keys() - class_map.labels.keys():
        name = catalog.names.get(label, str(label)) if isinstance(label, int) else label
        near = suggestion(name, class_map.classes) or f" ({some_of(class_map.classes)})"
        faults[label] = f'the label "{name}" is not in --classes{near}'
    if not faults:
        return
    for split, pool in list(catalog.splits.items()):
        if not isinstance(pool, SampleList):
            raise TfrecError(f"{pool.name}: {min(faults.values())}")
        catalog.splits[split] = known = SampleList()
        for index, code in enumerate(pool.label_codes):
            sample = Sample.unpack(pool.take([index])[0])
            labels = (sample.label, *(box.label for box in sample.boxes))
            if fault := next((faults[label] for label in labels if label in faults), None):
                catalog.reject(SampleError(fault, "unknown-label"), sample.path, sample.origin)
            else:
                known.append(sample, code)


def _split_members(
    catalog: Catalog, output: Output, seed: int, listener: Listener
) -> "dict[str, Members]":
    divided = output.split_to_divide(catalog.splits, listener)
    found: dict[str, Members] = {}
    for split, pool in catalog.splits.items():
        if split == divided:
            dealt = divide(pool.label_codes, output.shares, seed)
            found |= {name: (pool, members) for name, members in dealt.items()}
        else:
            found[split] = pool, array("q", range(len(pool)))
    if empty := [split for split, (_, members) in found.items() if not members]:
        listener.note(f"no samples are left for {some_of(empty)}")
    usual = {name: rank for rank, name in enumerate(values.USUAL_SPLITS)}
    ordered = sorted(found, key=lambda split: usual.get(split, len(usual)))
    return {split: found[split] for split in ordered if split not in empty}
