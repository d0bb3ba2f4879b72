"""`--where`, `--drop`, `--sample` and the groups of the splitter, for the samples of any source.

These see a sample as it would be stored if no option changed its pixels, keys or classes.
"""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress, repeat
from typing import Any, NamedTuple

from tfrec_cli.core.diagnostics import Listener, Problem, Report
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.hashes import Hashes
from tfrec_cli.core.sample import IMAGE, RECORD, RECORD_NUMBER
from tfrec_cli.core.text import as_bytes, some_of
from tfrec_cli.dataset.samplehashes import Section, State
from tfrec_cli.features.kind import Conversion, Encoded, FeatureKind
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.resolve import Declared, resolve
from tfrec_cli.ops.checks.record import ContentCheck
from tfrec_cli.ops.convert import sourcehashes
from tfrec_cli.ops.convert.design import Design
from tfrec_cli.ops.convert.encoder import Encoder
from tfrec_cli.ops.convert.feeds import Choice
from tfrec_cli.ops.convert.options import ParsedOptions
from tfrec_cli.ops.convert.work import SampleFeed, SampleWork
from tfrec_cli.ops.select.screen import PartBlock, Rules, Screen, run_on_parts
from tfrec_cli.ops.select.where import Place
from tfrec_cli.pipeline.executors.base import Executor, Tick
from tfrec_cli.pipeline.executors.running import run_all
from tfrec_cli.records.block import RecordBlock
from tfrec_cli.records.example import Example
from tfrec_cli.records.framing import FOOTER_SIZE, HEADER_SIZE
from tfrec_cli.records.parse import parse
from tfrec_cli.records.reader import runs_of
from tfrec_cli.sources.catalog import Catalog

_PART_SAMPLES, _PART_BYTES = 20_000, 64 << 20
_EXAMPLES = 8
_LEFT_OUT: tuple[State, State] = "unchosen", "dropped"
_LISTED_ROLES = ("filename", "label", "label_name", "synset", "column", "constant")


@dataclass(frozen=True)
class SamplePart:
    """Some of a feed's samples. They are taken out of it only on their way to a worker."""

    feed: SampleFeed
    start: int
    stop: int
    is_wanted = True

    @property
    def split(self) -> str:
        return self.feed.split

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def work(self) -> SampleWork:
        return self.feed.work(self.start, self.stop)

    def __reduce__(self) -> tuple[Any, ...]:
        return _SentPart, (self.split, self.work)

    def payloads(self) -> Iterator[bytes | SampleError]:
        return payloads_of(self.work)

    def blocks(self) -> Iterator[PartBlock]:
        return _blocks_of(self.payloads())

    def places(self) -> Iterator[Place]:
        yield from _places_of(self.work)

    def place(self, position: int) -> str:
        row = self.dropped(position, "", "", "")
        return ": ".join(filter(None, (row.origin, row.path, row.message.removesuffix(": "))))

    def dropped(self, position: int, name: str, code: str, message: str) -> Problem:
        row = self.feed.samples.problem(
            self.feed.entries[self.start + position], code, message, name
        )
        return row._replace(action="dropped")


class _SentPart(NamedTuple):
    """What a SamplePart becomes when it is pickled for a worker."""

    split: str
    work: SampleWork
    is_wanted: bool = True

    def payloads(self) -> Iterator[bytes | SampleError]:
        return payloads_of(self.work)

    def blocks(self) -> Iterator[PartBlock]:
        return _blocks_of(self.payloads())

    def places(self) -> Iterator[Place]:
        return _places_of(self.work)


def _places_of(work: SampleWork) -> Iterator[Place]:
    for sample in work.samples:
        yield sample.origin, sample.fields[RECORD_NUMBER]


def _blocks_of(payloads: Iterable[bytes | SampleError]) -> Iterator[PartBlock]:
    for run in runs_of(payloads, lambda one: (1, len(one) if isinstance(one, bytes) else 0)):
        errors = {row: one for row, one in enumerate(run) if isinstance(one, SampleError)}
        yield (
            RecordBlock.of_payloads([one if isinstance(one, bytes) else b"" for one in run]),
            errors,
        )


def payloads_of(work: SampleWork) -> Iterator[bytes | SampleError]:
    """One for each sample. Of its tiles, the largest is the likeliest to tell it from others."""
    no_tiles = SampleError("--empty-tiles keeps none of its tiles")
    for made in work.outcomes(Report(), hashes=False):
        outcome = max(made, key=len, default=no_tiles) if isinstance(made, list) else made
        yield outcome[HEADER_SIZE:-FOOTER_SIZE] if isinstance(outcome, bytes) else outcome


def parse_each(payloads: Iterable[bytes | SampleError]) -> Iterator[Example | None]:
    """None stands for a sample that gives no Example."""
    return (parse(one) if isinstance(one, bytes) else None for one in payloads)


def parts_of(feed: SampleFeed, workers: int) -> list[SamplePart]:
    by_bytes = len(feed) * _PART_BYTES // max(sum(feed.source_sizes()), 1)
    step = max(min(-(-len(feed) // (2 * workers)), _PART_SAMPLES, by_bytes), 1)
    return [SamplePart(feed, n, min(n + step, len(feed))) for n in range(0, len(feed), step)]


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


def hashes_of_samples(
    feed: SampleFeed, executor: Executor, listener: Listener, *, reads_files: bool = True
) -> Hashes:
    """Those of their sources. One that cannot be read has only zeros."""
    whole, parts = Hashes.empty(), parts_of(feed, executor.workers)
    for own in run_on_parts(partial(_hashes, reads_files), parts, executor, listener, "hashing"):
        whole.extend(own)
    whole.record.extend(repeat(0, len(feed)))
    return whole


def _hashes(reads_files: bool, part: SamplePart, tick: Tick) -> Hashes:
    hashes, work = Hashes.empty(), part.work
    listed = ((sample, sample.fields) for sample in work.samples)
    has_records = any(sample.source in work.encoder.forms for sample in work.samples)
    for sample, contents in work.fetched() if reads_files or has_records else listed:
        if isinstance(contents, SampleError):
            own = 0, 0, 0
        else:
            is_read = reads_files or RECORD in contents
            own = sourcehashes.of_sample(
                sample, contents if is_read else sample.fields, work.encoder
            )
        sourcehashes.add_to(hashes, own)
    tick(len(hashes.source))
    return hashes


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
