"""The findings of the content checks with their places, for `verify` and `inspect --html`."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import WARNING, Fault, Finding, Findings, Listener, finding
from tfrec_cli.core.sample import Array
from tfrec_cli.dataset.spans import Span
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.ops.checks import twins
from tfrec_cli.ops.checks.census import RecordCensus
from tfrec_cli.ops.checks.classnames import order_fault
from tfrec_cli.ops.checks.featurelayout import keys_in
from tfrec_cli.ops.checks.groups import group_records, with_grays
from tfrec_cli.ops.checks.ledger import UNPARSED, Ledger, Row, id_key, id_text
from tfrec_cli.ops.checks.near import near_pairs
from tfrec_cli.ops.checks.quality import poor_pictures
from tfrec_cli.ops.checks.record import ContentCheck
from tfrec_cli.ops.checks.suspects import Suspects
from tfrec_cli.records.block import RecordBlock
from tfrec_cli.records.example import Example
from tfrec_cli.records.parse import parse
from tfrec_cli.records.reader import Block, Position

if TYPE_CHECKING:
    from tfrec_cli.ops.model.files import ModelFiles

T = TypeVar("T")

_COUNT_THEMSELVES = ("missing-feature", "optional-feature", "feature-type", "unseen-class")


class ShardContent:
    """What checking one shard's records, or a span of them, gives."""

    def __init__(self, span: Span, like: Findings) -> None:
        """`like` only says which class of Findings to use."""
        self.span, self.ledger = span, Ledger(span.shard.split, span.shard.name)
        self.findings = like.fresh()
        self.unparsed = like.fresh()  # kept apart, as they count only where others are Examples

    def add(self, position: Position, payload: bytes, check: ContentCheck) -> RecordCheck | None:
        path, place = self.ledger.path, (position.record, position.offset)
        if (example := parse(payload)) is None:
            self.unparsed.add(UNPARSED.at(path, *place))
            return None
        record = self.ledger.add(example, check, place)
        for fault in record.found:
            self.findings.add(fault.at(path, *place, record.spec.filename(example)))
        return record

    def add_block(self, block: Block, check: ContentCheck, damaged: Collection[int]) -> None:
        """`damaged` has the numbers of the records to leave out."""
        records, spec = RecordBlock.of(block), check.spec
        counted = {one.key for one in check.layouts if one.class_count or not one.is_scalar}
        groups = None
        if spec and not (check.groups_of or damaged):
            groups = group_records(records, spec, counted)
            groups = with_grays(groups, records, spec) if groups and check.lint else groups
        if not (spec and groups):
            for position, payload in block.placed_payloads():
                if position.record not in damaged:
                    self.add(position, payload, check)
            return
        checked = {row: check.apply(model) for row, model in groups.models.items()}
        names = _texts(records, spec.key("filename"), None)
        ids = _texts(records, id_key(records.keys, spec), "")
        numbers = range(block.start.record, block.end.record)
        rows = list(zip(numbers, block.offsets(), names, ids, strict=True))
        self.ledger.add_groups(groups, checked, check, rows)
        if any(record.found for record in checked.values()):
            for first, (number, offset, name, _) in zip(groups.firsts, rows, strict=True):
                faults = checked[first].found
                self.findings.extend(
                    one.at(self.ledger.path, number, offset, name) for one in faults
                )

    def examples(self) -> Iterator[Example]:
        """Read the ledger's records again."""
        payloads = self.span.payloads_of(row.record for row in self.ledger.rows())
        return filter(None, (parse(payload) for _, payload in payloads))


def _texts(block: RecordBlock, key: str | None, absent: T) -> list[str | T]:
    if key is None:
        return [absent] * len(block)
    return [absent if one is None else id_text([one]) for one in block.column(key).firsts()]


class Judgement(NamedTuple):
    """What the checks across records give beside their findings."""

    leaked: dict[str, float]  # the share of each held-out split that another has too, if any
    suspects: Iterable[Finding]  # all of the model's, listed or not


def check_whole_dataset(
    check: ContentCheck,
    shards: Sequence[ShardContent],
    findings: Findings,
    listener: Listener,
    model: "ModelFiles | None",
) -> Judgement:
    census = RecordCensus([shard.ledger for shard in shards], check)
    for shard in shards:
        findings.merge(shard.findings)
        if census.has_examples or check.described or check.expected:
            findings.merge(shard.unparsed)
    if not census.has_examples and any(shard.unparsed.counts for shard in shards):
        message = "no payload is an Example, so only the checksums were checked"
        findings.add(finding("not-examples", check.name, message))
    if findings.lists_all:
        _list_each(census, findings)
    else:
        _list_first(census, findings)
    findings.extend(_of_no_record(census))
    if not census.size:
        return Judgement({}, ())
    leaks = np.zeros(census.size, bool)
    for pairs in _pairs_in(census, leaks, listener):
        _list_pairs(census, pairs, findings)
    for suspects in poor_pictures(census) if check.lint and check.spec else ():
        _list_suspects(census, suspects, findings)
    judged = []
    if model:
        from tfrec_cli.ops.model.judge import judged_by_model

        judged = list(judged_by_model(model, census, lambda n: shards[n].examples(), listener))
        for suspects in judged:
            _list_suspects(census, suspects, findings)
    shares = np.bincount(census.ranks, leaks) / np.bincount(census.ranks).clip(1)
    leaked = {
        split: share
        for split, share in zip(census.splits, shares.tolist(), strict=False)
        if share and not values.is_training(split)
    }
    return Judgement(leaked, chain.from_iterable(_findings_of(census, one) for one in judged))


def _placed(fault: Fault, ledger: Ledger, row: Row) -> Finding:
    return fault.at(ledger.path, row.record, row.offset, row.filename)


def _list_first(census: RecordCensus, findings: Findings) -> None:
    """A fault that many records share is listed at the first, and its message counts them."""
    firsts: dict[Fault, tuple[Ledger, int]] = {}
    totals: Counter[Fault] = Counter()
    for ledger in census.ledgers:
        for mark, count, first in ledger.marks():
            for fault in census.faults[ledger.split].get(mark, ()):
                firsts.setdefault(fault, (ledger, first))
                totals[fault] += count
    for fault, (ledger, first) in firsts.items():
        total = totals[fault]
        if total > 1 and fault.code not in _COUNT_THEMSELVES:
            fault = fault._replace(message=f"{fault.message} (the first of {total:,} such records)")
        findings.add(_placed(fault, ledger, ledger.row(first)), total)


def _list_each(census: RecordCensus, findings: Findings) -> None:
    for ledger in census.ledgers:
        if not census.faults[ledger.split]:
            continue
        for row in ledger.rows():
            faults = census.faults_of(row, ledger.split)
            findings.extend(_placed(fault, ledger, row) for fault in faults)


def _of_no_record(census: RecordCensus) -> Iterator[Finding]:
    check, spec = census.check, census.check.spec
    for key in sorted((check.expected or {}).keys() - keys_in(census.tally)):
        yield finding("unexpected-features", check.name, f'"{key}" is expected, and in no record')
    if spec and spec.images and census.has_examples and not census.facts["image"].any():
        yield finding("no-image", check.name, f'"{spec.images[0].key}" is empty in every record')
    for split in census.tally:
        labelled = [one for one in census.ledgers if one.split == split and one.labels.counts]
        if fault := order_fault(split, [one.labels for one in labelled]):
            yield fault.at(labelled[0].path)


def _pairs_in(
    census: RecordCensus, leaks: Array, listener: Listener
) -> Iterator[twins.RecordPairs]:
    """It sets `leaks` for the records on both sides of a leak."""
    check, everyone = census.check, np.ones(census.size, bool)
    for number, groups in enumerate(census.groups):
        if note := twins.ungrouped_note(census, number):
            listener.note(note)
        across = twins.group_leaks(census, number, everyone)
        leaks |= across.sharing(groups)
        yield across
    if check.spec:
        yield from twins.conflicts(census, everyone)
        within, across = twins.copies(census)
        leaks |= across.sharing(census.facts["image"])
        yield from (within, across, twins.repeated_ids(census, everyone))
    if check.lint:
        within, across = near_pairs(census, everyone)
        originals, unlisted = twins.originals(census), ~leaks
        unlisted[across.records] = False
        leaks[across.records] = leaks[across.twins] = True
        named = twins.name_leaks(originals, census.ranks, everyone)
        leaks |= named.sharing(originals)
        yield from (within, across, named.only(unlisted[named.records]))


def _findings_of(census: RecordCensus, suspects: Suspects) -> Iterator[Finding]:
    for place, record in enumerate(map(int, suspects.records)):
        found = _placed(Fault(suspects.code, ""), *census.row(record))
        score = round(float(suspects.scores[place]), 3)
        yield found._replace(score=score, **suspects.describe(place)._asdict())


def _list_suspects(census: RecordCensus, suspects: Suspects, findings: Findings) -> None:
    findings.add_first(
        suspects.code, WARNING, len(suspects.records), _findings_of(census, suspects)
    )


def _list_pairs(census: RecordCensus, pairs: twins.RecordPairs, findings: Findings) -> None:
    severity = Fault(pairs.code, "", pairs.is_mild).severity
    findings.add_first(pairs.code, severity, len(pairs.records), _findings_of_pairs(census, pairs))


def _findings_of_pairs(census: RecordCensus, pairs: twins.RecordPairs) -> Iterator[Finding]:
    for place in range(len(pairs.records)):
        ledger, row = census.row(int(pairs.records[place]))
        other, twin = census.row(int(pairs.twins[place]))
        fault = pairs.fault(census, row, twin)
        named = f" ({twin.filename})" if twin.filename else ""
        message = f"{fault.message} record {twin.record} of {other.path}{named}"
        found = _placed(fault._replace(message=message), ledger, row)
        twin_place = {
            "path": other.path,
            "record": twin.record,
            "offset": twin.offset,
            "filename": twin.filename,
        }
        yield found._replace(twin=twin_place)
