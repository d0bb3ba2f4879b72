"""Which samples go into which split, and in what order."""

from array import array

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.text import some_of, suggestion
from tfrec_cli.ops.convert.design import RecordDesign
from tfrec_cli.ops.convert.encoder import Encoder
from tfrec_cli.ops.convert.options import ParsedOptions
from tfrec_cli.ops.convert.work import SampleFeed
from tfrec_cli.pipeline.output import Output
from tfrec_cli.pipeline.shuffle import arrange, divide, rng_for
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classes import ClassMap
from tfrec_cli.sources.samples import Samples

_Members = tuple[Samples, "array[int]"]  # the numbers of those samples that are in a split


def make_feeds(
    options: ParsedOptions, catalog: Catalog, design: RecordDesign, listener: Listener
) -> list[SampleFeed]:
    _reject_unknown_labels(catalog, design.class_map)
    feeds = []
    for split, (samples, members) in _split_members(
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
        feeds.append(SampleFeed(split, samples, entries, encoder))
    return feeds


def _reject_unknown_labels(catalog: Catalog, class_map: ClassMap) -> None:
    faults = {}
    for label in catalog.labels.codes.keys() - class_map.labels.keys():
        name = catalog.labels.names.get(label, str(label)) if isinstance(label, int) else label
        near = suggestion(name, class_map.classes) or f" ({some_of(class_map.classes)})"
        faults[label] = f'the label "{name}" is not in --classes{near}'
    if faults:
        catalog.reject_labels(faults)


def _split_members(
    catalog: Catalog, output: Output, seed: int, listener: Listener
) -> dict[str, _Members]:
    divided = output.split_to_divide(catalog.splits, listener)
    found: dict[str, _Members] = {}
    for split, (samples, label_codes) in catalog.splits.items():
        if split == divided:
            dealt = divide(label_codes, output.shares, seed)
            found |= {name: (samples, members) for name, members in dealt.items()}
        else:
            found[split] = samples, array("q", range(len(label_codes)))
    if empty := [split for split, (_, members) in found.items() if not members]:
        listener.note(f"no samples are left for {some_of(empty)}")
    usual = {name: rank for rank, name in enumerate(values.USUAL_SPLITS)}
    ordered = sorted(found, key=lambda split: usual.get(split, len(usual)))
    return {split: found[split] for split in ordered if split not in empty}
