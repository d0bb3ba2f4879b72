"""Judging a dataset: its framing and checksums, its shards as a set, and on request its content."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import (
    CODES,
    ERROR,
    LINT_CODES,
    MODEL_CODES,
    Finding,
    Findings,
    Listener,
    damage_finding,
    finding,
    no_records,
    unknown_code,
)
from tfrec_cli.core.errors import Damage, UsageError, describe_os_error
from tfrec_cli.core.text import plural, some_of
from tfrec_cli.dataset.finder import DatasetOptions, ShardSet, find_dataset, pipes_copied
from tfrec_cli.dataset.recordkeys import Numbering
from tfrec_cli.dataset.reports import refuse_name_of_shard, refuse_to_replace_input
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.dataset.spans import SpanReader
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.ops.select.conditions import parse_groupings
from tfrec_cli.ops.verify.expected import (
    Counts,
    count_findings,
    expected_counts,
    read_expected_features,
)
from tfrec_cli.ops.verify.ranges import check_in_ranges, is_divisible
from tfrec_cli.pipeline.executors.base import Executor
from tfrec_cli.pipeline.scan import Scanned, reading_executor, scan
from tfrec_cli.records.reader import joined

if TYPE_CHECKING:
    from tfrec_cli.ops.checks.findings import ShardContent
    from tfrec_cli.ops.checks.record import ContentCheck

_FIRST_OF_CONTENT = "bad-payload"  # in CODES


@dataclass(frozen=True)
class VerifyOptions(DatasetOptions, Overrides):
    """The options of `verify`."""

    deep: bool = field(default=False, kw_only=True)
    lint: bool = field(default=False, kw_only=True)
    model: values.Path | None = field(default=None, kw_only=True)
    fixes: values.Path | None = field(default=None, kw_only=True)
    strict: bool = field(default=False, kw_only=True)
    expect_count: Counts = field(default=None, kw_only=True)
    expect_features: values.Path | None = field(default=None, kw_only=True)
    group_by: str | Iterable[str] | None = field(default=None, kw_only=True)
    ignore: str | Iterable[str] = field(default=(), kw_only=True)
    all_findings: bool = field(default=False, kw_only=True)
    junit: values.Path | None = field(default=None, kw_only=True)
    executor: str = field(default="local", kw_only=True)

    @property
    def is_deep(self) -> bool:
        return self.deep or self.is_lint

    @property
    def is_lint(self) -> bool:
        return self.lint or bool(self.model)

    @property
    def checked_codes(self) -> list[str]:
        codes = list(CODES)
        asked = {
            **dict.fromkeys(codes[codes.index(_FIRST_OF_CONTENT) :], self.is_deep),
            **dict.fromkeys(LINT_CODES, self.is_lint),
            **dict.fromkeys(MODEL_CODES, self.model),
            "unexpected-count": self.expect_count not in (None, ()),
            "unexpected-features": self.expect_features,
            "group-leak": self.group_by,
        }
        return [code for code in codes if asked.get(code, True)]


@dataclass(frozen=True)
class VerifyResult:
    """What `verify` found. It is true if the dataset passes."""

    ok: bool
    records: int
    files: int
    findings: list[Finding]
    notes: list[str]
    splits: dict[str, int]  # the records of each
    counts: dict[str, int]  # the findings of each code, listed or not
    leaked: dict[str, float]  # the share of each held-out split

    def __bool__(self) -> bool:
        return self.ok


class _ShardReport(NamedTuple):
    shard: Shard
    records: int
    findings: Findings


class _SpanReport(NamedTuple):
    findings: Findings
    content: "ShardContent | None"
    has_ended: bool


def run(options: VerifyOptions, listener: Listener) -> VerifyResult:
    with streamed(options, listener) as (result, findings):
        return replace(result, findings=list(findings))


@contextlib.contextmanager
def streamed(
    options: VerifyOptions, listener: Listener
) -> Iterator[tuple[VerifyResult, Iterator[Finding]]]:
    """The result, and apart from it the findings, which may be too many to hold."""
    if not options.is_deep:
        unused = replace(options, label_key=None) if options.group_by else options
        unused.refuse_overrides("only --deep looks at images and labels")
    ignored, expected = _ignored(options), expected_counts(options.expect_count, options.splits)
    if junit := options.junit and values.path(options.junit):
        from tfrec_cli.ops.verify.junit import Outcome, remove_earlier_report, write_junit

        refuse_name_of_shard("--junit", "report", junit)
        remove_earlier_report(junit)
    if fixes := options.fixes and values.path(options.fixes):
        if not options.model:
            raise UsageError(f"--fixes lists the suspects of --model, such as {values.USUAL_MODEL}")
        if storage.suffix_of(fixes) != ".csv":
            raise UsageError(f"--fixes writes a CSV file, and {fixes} is not named like one")
    dataset = find_dataset(options)
    if junit:
        others = [values.path(options.expect_features)] if options.expect_features else []
        refuse_to_replace_input("--junit", "report", junit, dataset, others)
    with _findings_for(options) as findings:
        splits, leaked, numbering = _check(dataset, options, findings, listener)
        has_errors = any(one == ERROR and code not in ignored for code, one in findings.counts)
        if not splits.total() and not has_errors and ("no-records", ERROR) not in findings.counts:
            findings.add(no_records(dataset.name))
        findings.extend(count_findings(expected, splits, dataset.name))
        counts, failed = _tally(findings, ignored, options.strict, listener)
        if junit:
            outcome = Outcome(options.checked_codes, counts, failed, ignored)
            write_junit(junit, dataset.name, outcome, _with_keys(findings, numbering))
        files, notes = len(dataset.shards), listener.notes
        result = VerifyResult(
            not failed, splits.total(), files, [], notes, dict(splits), counts, leaked
        )
        yield result, (one for one in _with_keys(findings, numbering) if one.code not in ignored)


def _with_keys(findings: Findings, numbering: Numbering | None) -> Iterator[Finding]:
    for found in findings.listed():
        if (
            numbering
            and found.record is not None
            and not found.filename
            and found.path in numbering
        ):
            found = found._replace(record_key=numbering.key(found.path, found.record))
        yield found


def _ignored(options: VerifyOptions) -> set[str]:
    codes = {word.lower() for word in values.names(options.ignore)}
    for word in sorted(codes - CODES.keys()):
        raise unknown_code("--ignore", word, CODES)
    return codes


@contextlib.contextmanager
def _findings_for(options: VerifyOptions) -> Iterator[Findings]:
    if not options.all_findings:
        yield Findings()
        return
    import tempfile

    from tfrec_cli.ops.verify.spool import SpooledFindings

    with tempfile.TemporaryDirectory(prefix="tfrec-") as folder:
        yield SpooledFindings(folder)


def _tally(
    findings: Findings, ignored: set[str], is_strict: bool, listener: Listener
) -> tuple[dict[str, int], set[str]]:
    """The number of findings of each code that counts, and the codes that fail the run."""
    counts, hidden, failed = Counter[str](), Counter[str](), set()
    for (code, severity), count in findings.counts.items():
        (hidden if code in ignored else counts)[code] += count
        if code not in ignored and (is_strict or severity == ERROR):
            failed.add(code)
    if hidden:
        listed = some_of((f"{code} {count:,}" for code, count in hidden.items()), len(hidden))
        listener.note(f"--ignore hides {plural(hidden.total(), 'finding')}: {listed}")
    return dict(counts), failed


def _check(
    dataset: ShardSet, options: VerifyOptions, findings: Findings, listener: Listener
) -> tuple[Counter[str], dict[str, float], Numbering | None]:
    """Read everything. Return each split's records, the leaked shares, and the records' keys."""
    findings.extend(dataset.findings)
    if options.is_deep or options.expect_features or options.group_by is not None:
        reports, leaked, numbering = _check_with_content(dataset, options, findings, listener)
    else:
        reports, leaked, numbering = _check_framing(dataset, options, findings, listener), {}, None
    splits = Counter(dict.fromkeys((shard.split for shard in dataset.shards), 0))
    for report in reports:
        findings.merge(report.findings)
        splits[report.shard.split] += report.records
        listed = dataset.records_by_tfds(report.shard)
        if listed not in (None, report.records) and not any(
            one == ERROR for _, one in report.findings.counts
        ):
            message = f"records: {report.records}, but dataset_info.json says {listed}"
            findings.add(finding("manifest-mismatch", report.shard.name, message))
    return splits, leaked, numbering


def _check_framing(
    dataset: ShardSet, options: VerifyOptions, findings: Findings, listener: Listener
) -> list[_ShardReport]:
    reports, shards = [], list(dataset.shards)
    tasks = None if any(map(is_divisible, shards)) else len(shards)
    with reading_executor(
        options.executor, options.workers, dataset, work="framing", tasks=tasks
    ) as executor:
        if len(shards) < executor.workers and (large := list(filter(is_divisible, shards))):
            listener.begin("reading", dataset.size, "B")
            for shard in large:
                if whole := check_in_ranges(shard, executor, listener.advance):
                    report = _ShardReport(shard, whole.records, findings.fresh())
                    if difference := shard.difference(whole.records, whole.crc):
                        report.findings.add(difference)
                    reports.append(report)
                    shards.remove(shard)
        return reports + _check_shards(None, shards, findings, executor, listener)[0]


def _check_shards(
    check: "ContentCheck | None",
    shards: list[Shard],
    findings: Findings,
    executor: Executor,
    listener: Listener,
) -> "tuple[list[_ShardReport], list[ShardContent]]":
    like = findings.fresh() if executor.is_local else findings.in_memory()
    function, reports, contents = partial(_check_span, check, like), [], list["ShardContent"]()
    for scanned in scan(function, shards, executor, listener, divides=bool(check)):
        own, spans = findings.fresh(), [report for _, report in scanned.results]
        for report in spans:
            own.merge(report.findings)
        if all(report.has_ended for report in spans):
            _check_whole_file(scanned, own)
        reports.append(_ShardReport(scanned.shard, scanned.records, own))
        contents += (report.content for report in spans if report.content)
    return reports, contents


def _check_with_content(
    dataset: ShardSet, options: VerifyOptions, findings: Findings, listener: Listener
) -> tuple[list[_ShardReport], dict[str, float], Numbering]:
    from tfrec_cli.ops.checks.findings import check_whole_dataset

    model = None
    if options.model:
        from tfrec_cli.ops.model.files import find_model

        model = find_model(values.path(options.model), listener)
    with pipes_copied(dataset):
        check = _plan_content_check(dataset, options, listener)
        with reading_executor(
            options.executor, options.workers, dataset, work="parsing"
        ) as executor:
            reports, contents = _check_shards(check, dataset.shards, findings, executor, listener)
        leaked, suspects = check_whole_dataset(check, contents, findings, listener, model)
        numbering = Numbering((report.shard, report.records) for report in reports)
        if options.fixes:
            from tfrec_cli.ops.verify.fixes import write_fixes

            ignored, path = _ignored(options), values.path(options.fixes)
            rows = [one for one in suspects if one.code not in ignored]
            write_fixes(path, rows, contents, numbering)
            advice = "; correct it, and apply it with convert --join" if rows else ""
            listener.note(f"wrote {plural(len(rows), 'suspect')} to {path}{advice}")
        return reports, leaked, numbering


def _plan_content_check(
    dataset: ShardSet, options: VerifyOptions, listener: Listener
) -> "ContentCheck":
    from tfrec_cli.meaning.resolve import resolve_dataset
    from tfrec_cli.ops.checks.record import ContentCheck

    path = options.expect_features
    expected = read_expected_features(values.path(path)) if path else None
    spec = resolve_dataset(dataset, options) if options.is_deep and dataset.shards else None
    if spec and spec.images:
        for explanation in spec.explanations():
            listener.note(explanation)
    elif spec and not spec.key("file"):
        listener.note("no images were found, so none is checked, and no duplicate is looked for")
    check = ContentCheck.of(dataset, spec, options.max_pixels)._replace(expected=expected)
    if (groupings := parse_groupings(options.group_by)) and dataset.shards:
        from tfrec_cli.ops.select.stored import group_readers

        check = check._replace(groups_of=group_readers(dataset, groupings, options))
    return check._replace(
        opens_records=True, lint=options.is_lint, lists_subjects=bool(options.model)
    )


def _check_span(check: "ContentCheck | None", like: Findings, reader: SpanReader) -> _SpanReport:
    findings, content, name, has_ended = like.fresh(), None, reader.shard.name, False
    if check:
        from tfrec_cli.ops.checks.findings import ShardContent

        content = ShardContent(reader.span, like)
    try:
        for block in joined(reader.blocks()) if check else reader.blocks():
            damages = list(block.bad_payloads())
            findings.extend(damage_finding(damage, name) for damage in damages)
            if content and check:
                content.add_block(block, check, {damage.record for damage in damages})
        has_ended = True
    except Damage as damage:
        findings.add(damage_finding(damage, name))
    except OSError as error:
        findings.add(finding("unreadable", name, error.strerror or describe_os_error(error)))
    for found in (findings, *((content.findings, content.unparsed) if content else ())):
        found.put_away()
    return _SpanReport(findings, content, has_ended)


def _check_whole_file(scanned: Scanned[_SpanReport], findings: Findings) -> None:
    is_sound, name = not findings.counts, scanned.shard.name
    if is_sound and scanned.difference:  # damage would fail the manifest's checksum too
        findings.add(scanned.difference)
    if scanned.gzip_members > 1:
        message = (
            f"{scanned.gzip_members} gzip members, of which TensorFlow may read only the first; "
            "tfrec shard writes one"
        )
        findings.add(finding("gzip-members", name, message))
    if not scanned.records:
        findings.add(finding("empty-shard", name, "it holds no records"))
