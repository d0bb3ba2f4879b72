"""Judging a dataset: its framing and checksums, its shards as a set, and on request its content."""

import os
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import (
    ERROR,
    WARNING,
    Finding,
    Findings,
    Listener,
    damage_finding,
    finding,
    no_records,
)
from tfrec_cli.core.errors import Damage, describe_os_error
from tfrec_cli.core.resources import worker_count
from tfrec_cli.dataset.finder import Dataset, DatasetOptions, find_dataset, pipes_copied
from tfrec_cli.dataset.shard import Shard, ShardReader, open_shard
from tfrec_cli.infer import Overrides
from tfrec_cli.ops.verify.ranges import check_in_ranges, is_divisible
from tfrec_cli.pipeline.executors import WORTH_WORKERS, each_shard, make_executor
from tfrec_cli.pipeline.executors.base import Tick
from tfrec_cli.records.reader import Block

if TYPE_CHECKING:
    from tfrec_cli.ops.verify.records import ContentCheck, ShardContent

_TICK_BYTES = 32 << 20


@dataclass(frozen=True)
class VerifyOptions(DatasetOptions, Overrides):
    """The options of `verify`."""

    deep: bool = field(default=False, kw_only=True)
    strict: bool = field(default=False, kw_only=True)
    expect_count: int | None = field(default=None, kw_only=True)
    expect_features: values.Path | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class VerifyResult:
    """What `verify` found. It is true if the dataset passes."""

    ok: bool
    records: int
    files: int
    findings: list[Finding]
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.ok


class _ShardReport(NamedTuple):
    records: int
    findings: Findings
    content: "ShardContent | None"


def run(options: VerifyOptions, listener: Listener) -> VerifyResult:
    if not options.deep:
        options.refuse_overrides("only --deep looks at images and labels")
    dataset, findings = find_dataset(options), Findings()
    for found in dataset.findings:
        findings.add(found)
    if options.deep or options.expect_features:
        reports = _check_with_content(dataset, options, findings, listener)
    else:
        reports = _check_framing(dataset, options.workers, listener)
    for report in reports:
        findings.merge(report.findings)

    records = sum(report.records for report in reports)
    if not records and not any(found.severity == ERROR for found in findings.summarised()):
        findings.add(no_records(dataset.name))
    if options.expect_count not in (None, records):
        message = f"{records:,} records, where {options.expect_count:,} are expected"
        findings.add(finding("unexpected-count", dataset.name, message))
    listed = findings.summarised()
    failing = (ERROR, WARNING) if options.strict else (ERROR,)
    ok = not any(found.severity in failing for found in listed)
    return VerifyResult(ok, records, len(dataset.shards), listed, listener.notes)


def _check_framing(dataset: Dataset, workers: int | None, listener: Listener) -> list[_ShardReport]:
    reports, shards, workers = [], list(dataset.shards), worker_count(workers)
    if len(shards) < workers and (large := list(filter(is_divisible, shards))):
        listener.begin("reading", dataset.size, "B")
        with make_executor("local", workers) as executor:
            for shard in large:
                if whole := check_in_ranges(shard, executor, listener.advance):
                    report = _ShardReport(whole.records, Findings(), None)
                    report.findings.extend(
                        filter(None, [shard.difference(whole.records, whole.crc)])
                    )
                    reports.append(report)
                    shards.remove(shard)
    rest = replace(dataset, shards=shards)
    slow = rest.size > WORTH_WORKERS
    checked = each_shard(partial(_check_shard, None), rest, workers, listener, worth_workers=slow)
    return reports + [report for _, report in checked]


def _check_with_content(
    dataset: Dataset, options: VerifyOptions, findings: Findings, listener: Listener
) -> list[_ShardReport]:
    from tfrec_cli.ops.verify.dataset import check_whole_dataset

    with pipes_copied(dataset):
        check = _plan_content_check(dataset, options, listener)
        check_shard, slow = partial(_check_shard, check), dataset.size > WORTH_WORKERS // 16
        checked = each_shard(check_shard, dataset, options.workers, listener, worth_workers=slow)
        reports = [report for _, report in checked]
        check_whole_dataset(
            check, [report.content for report in reports if report.content], findings
        )
    return reports


def _plan_content_check(
    dataset: Dataset, options: VerifyOptions, listener: Listener
) -> "ContentCheck":
    from tfrec_cli.infer.records import infer_dataset
    from tfrec_cli.ops.verify.dataset import read_expected_features
    from tfrec_cli.ops.verify.records import ContentCheck

    expected = (
        read_expected_features(os.fspath(options.expect_features))
        if options.expect_features
        else None
    )
    spec = infer_dataset(dataset, options) if options.deep and dataset.shards else None
    if spec and spec.images:
        for explanation in spec.explanations():
            listener.note(explanation)
    check = ContentCheck(dataset.name, spec, dataset.features, expected, options.max_pixels)
    return check.with_annotations() if spec else check


def _check_shard(check: "ContentCheck | None", shard: Shard, tick: Tick) -> _ShardReport:
    findings, records, told = Findings(), 0, 0
    content = check.begin(shard) if check else None
    try:
        with open_shard(shard, checksum=shard.entry is not None) as reader:
            for block in reader.blocks():
                records += block.records
                _check_block(block, shard, findings, content)
                if reader.size > told + _TICK_BYTES:
                    tick(reader.size - told)
                    told = reader.size
    except Damage as damage:
        findings.add(damage_finding(damage, shard.name))
    except OSError as error:
        findings.add(finding("unreadable", shard.name, error.strerror or describe_os_error(error)))
    else:
        _check_whole_file(shard, reader, records, findings)
    tick(max(shard.file.size - told, 0))
    return _ShardReport(records, findings, content)


def _check_block(
    block: Block, shard: Shard, findings: Findings, content: "ShardContent | None"
) -> None:
    damaged = set()
    for damage in block.bad_payloads():
        findings.add(damage_finding(damage, shard.name))
        damaged.add(damage.record)
    if content:
        for index, payload in enumerate(block.payloads()):
            if (position := block.position(index)).record not in damaged:
                content.add(position, payload)


def _check_whole_file(shard: Shard, reader: ShardReader, records: int, findings: Findings) -> None:
    if not findings.summarised():  # damage would fail the manifest's checksum too
        findings.extend(filter(None, [shard.difference(records, reader.crc)]))
    if reader.gzip_members > 1:
        message = (
            f"{reader.gzip_members} gzip members, of which TensorFlow may read only the first; "
            "tfrec shard writes one"
        )
        findings.add(finding("gzip-members", shard.name, message))
    if not records:
        findings.add(finding("empty-shard", shard.name, "it holds no records"))
