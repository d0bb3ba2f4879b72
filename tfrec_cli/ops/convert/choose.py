"""`--where`, `--drop`, `--sample` and the groups of the splitter, for the samples of any source.

These see a sample as it would be stored if no option changed its pixels, keys or classes.
"""

from array import array
from collections.abc import Iterator
from itertools import compress
from typing import Any

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.sample import IMAGE
from tfrec_cli.core.text import as_bytes, some_of
from tfrec_cli.dataset.samplehashes import Section, State
from tfrec_cli.features.kind import Conversion, Encoded, FeatureKind
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.resolve import Declared, resolve
from tfrec_cli.ops.checks.record import ContentCheck
from tfrec_cli.ops.convert.design import Design
from tfrec_cli.ops.convert.encoder import Encoder
from tfrec_cli.ops.convert.feeds import Choice
from tfrec_cli.ops.convert.options import ParsedOptions
from tfrec_cli.ops.convert.sampleparts import hashes_of_samples, parse_each, parts_of, payloads_of
from tfrec_cli.ops.convert.work import SampleFeed, SampleWork
from tfrec_cli.ops.select.screen import Rules, Screen
from tfrec_cli.pipeline.executors.base import Executor, Tick
from tfrec_cli.pipeline.executors.running import run_all
from tfrec_cli.records.example import Example
from tfrec_cli.sources.catalog import Catalog

_EXAMPLES = 8
_LEFT_OUT: tuple[State, State] = "unchosen", "dropped"
_LISTED_ROLES = ("filename", "label", "label_name", "synset", "column", "constant")


def select(
    choice: Choice,
    options: ParsedOptions,
    catalog: Catalog,
    plain: Design,
    executor: Executor,
    listener: Listener,
    *,
    hashes_left_out: bool,
) -> None:
    """Apply `--where`, `--drop` and `--sample` to a choice, and hash the splitter's groups."""
    max_pixels, name = options.recipe.max_pixels, some_of(options.source.paths, 3)
    check = ContentCheck(name, plain.spec, plain.features, max_pixels)
    if plain.description and catalog.stored:
        check = check._replace(layouts=plain.description.layouts)
    rules = Rules(options.selection, check, plain.types, options.splitting)
    if len(catalog.stored) == len(catalog.labels.sources) == 1:
        rules = rules._replace(numbering=catalog.stored[0].numbering)
    encoder = _only_for(rules, plain.encoder)
    parts = [
        part
        for split, members in choice.members.items()
        for part in parts_of(
            SampleFeed(split, catalog.splits[split].samples, members, encoder), executor.workers
        )
    ]
    if options.selection.codes and not plain.spec.images:
        first = [parts[0].feed.work(0, min(_EXAMPLES, len(parts[0])))]
        (examples,) = run_all(executor, _examples, first, lambda _: parts[0].place(0))
        declared = Declared(plain.features, plain.kinds, plain.classes, plain.description)
        spec = resolve(examples, declared, Overrides(max_pixels=max_pixels))
        rules = rules._replace(check=check._replace(spec=spec))
    screen = Screen(rules, parts, executor, listener, choice.divided)
    codes = {split: catalog.splits[split].label_codes for split in choice.members}
    screen.sample({s: array("i", map(codes[s].__getitem__, m)) for s, m in choice.members.items()})
    screen.refuse_if_empty(name)
    screen.account(listener)
    if hashes_left_out:
        choice.left_out += _left_out(screen, choice, catalog, plain.encoder, executor, listener)
    for split in choice.members:
        choice.keep(split, screen.flags_of(split))
    choice.lots = screen.lots(choice.divided)
    choice.dropped.append(screen.problems())


def _left_out(
    screen: Screen,
    choice: Choice,
    catalog: Catalog,
    encoder: Encoder,
    executor: Executor,
    listener: Listener,
) -> Iterator[Section]:
    """A file that `--where` has not taken is never read."""
    for split, members in choice.members.items():
        for state, flags in zip(_LEFT_OUT, screen.left_out(split), strict=True):
            if entries := array("q", compress(members, flags)):
                feed = SampleFeed(split, catalog.splits[split].samples, entries, encoder)
                is_read = state == "dropped"
                yield Section(
                    "", state, hashes_of_samples(feed, executor, listener, reads_files=is_read)
                )


def _examples(work: SampleWork, _: Tick) -> list[Example]:
    return list(filter(None, parse_each(payloads_of(work))))


class _NameKind(FeatureKind):
    """Stands in for an image of which only the name matters."""

    def encode(self, value: Any, conversion: Conversion) -> Encoded:
        return {"filename": [as_bytes(conversion.sample.name)]}


def _only_for(rules: Rules, encoder: Encoder) -> Encoder:
    """An encoder that opens no file, if the listing says all that the rules ask."""
    spec, keys = rules.spec, [key for one in rules.conditions for key in one.keys]
    keys += (reader.key for reader in rules.group_readers)
    if rules.selection.codes or encoder.forms:
        return encoder
    if any(spec[key].role not in (None, *_LISTED_ROLES) for key in keys):
        return encoder
    asked = {f for f, own in encoder.layout.keys.items() if any(k in keys for k, _ in own.values())}
    listed = {f for f in encoder.kinds if f.kind in ("label", "value", "filename")}
    kinds = {
        f: kind
        for f, kind in encoder.kinds.items()
        if f in listed or (f in asked and f.kind == "stream")
    }
    names = {IMAGE: _NameKind()} if IMAGE in encoder.kinds else {}
    return encoder._replace(kinds=kinds | names, reads_files=False, step_values=None)
