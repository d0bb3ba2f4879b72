"""Judging a dataset: its framing and checksums, its shards as a set, and on request its content."""

import contextlib
import os
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from tfrec_cli import values
from tfrec_cli.dataset.find import Dataset, DatasetOptions, find_dataset, pipes_copied
from tfrec_cli.dataset.findings import ERROR, WARNING, Finding, Findings, finding
from tfrec_cli.dataset.manifest import checksum_text
from tfrec_cli.dataset.shardfile import Shard, ShardReader, open_shard
from tfrec_cli.errors import Damage, describe_os_error
from tfrec_cli.listener import Listener
from tfrec_cli.ops.eachshard import each_shard
from tfrec_cli.pipeline.executor import Tick
from tfrec_cli.schemas.overrides import Overrides

if TYPE_CHECKING:
    from tfrec_cli.ops.audit.records import Audit, ShardAudit

_WORTH_WORKERS = 32 << 20
_TICK_BYTES = 32 << 20


@dataclass(frozen=True)
class VerifyOptions(DatasetOptions, Overrides):
    deep: bool = field(default=False, kw_only=True)
    strict: bool = field(default=False, kw_only=True)
    expect_count: int | None = field(default=None, kw_only=True)
    expect_features: values.Path | None = field(default=None, kw_only=True)
    max_pixels: int = field(default=values.MAX_PIXELS, kw_only=True)


@dataclass(frozen=True)
class Verified:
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
    content: "ShardAudit | None"


def run(options: VerifyOptions, listener: Listener) -> Verified:
    dataset, findings = find_dataset(options), Findings()
    for found in dataset.findings:
        findings.add(found)
    reads_content = bool(options.deep or options.expect_features)
    with pipes_copied(dataset) if reads_content else contextlib.nullcontext():
        audit = _plan_audit(dataset, options, listener) if reads_content else None
        slow = dataset.size > (_WORTH_WORKERS // 16 if audit else _WORTH_WORKERS)
        check = partial(_check_shard, audit)
        reports = list(each_shard(check, dataset, options.workers, listener, worth_workers=slow))
        for _, report in reports:
            findings.merge(report.findings)
        if audit:
            from tfrec_cli.ops.audit.whole import judge_whole

            judge_whole(
                audit, [report.content for _, report in reports if report.content], findings
            )

    records = sum(report.records for _, report in reports)
    if not records and not any(found.severity == ERROR for found in findings.summarised()):
        findings.add(
            finding(
                "no-records",
                dataset.name,
                "there are no records; did the step that writes them fail?",
            )
        )
    if options.expect_count not in (None, records):
        message = f"{records:,} records, where {options.expect_count:,} are expected"
        findings.add(finding("unexpected-count", dataset.name, message))
    listed = findings.summarised()
    failing = (ERROR, WARNING) if options.strict else (ERROR,)
    ok = not any(found.severity in failing for found in listed)
    return Verified(ok, records, len(dataset.shards), listed, listener.notes)


def _plan_audit(dataset: Dataset, options: VerifyOptions, listener: Listener) -> "Audit":
    from tfrec_cli.ops.audit.records import Audit
    from tfrec_cli.ops.audit.whole import read_expected_features
    from tfrec_cli.ops.firstlook import view_of

    expected = (
        read_expected_features(os.fspath(options.expect_features))
        if options.expect_features
        else None
    )
    view = view_of(dataset, options) if options.deep and dataset.shards else None
    for explanation in view.explanations() if view and view.images else ():
        listener.note(explanation)
    return Audit(dataset.name, view, dataset.features, expected, options.max_pixels)


def _check_shard(audit: "Audit | None", shard: Shard, tick: Tick) -> _ShardReport:
    findings, records, told = Findings(), 0, 0
    content = audit.begin(shard) if audit else None
    try:
        with open_shard(shard, checksum=shard.entry is not None) as reader:
            for block in reader.blocks():
                records += block.records
                damaged = set()
                for damage in block.bad_payloads():
                    findings.add(damage_finding(damage, shard))
                    damaged.add(damage.record)
                for index, payload in enumerate(block.payloads()) if content else ():
                    if content and (position := block.position(index)).record not in damaged:
                        content.add(position, payload)
                if reader.size > told + _TICK_BYTES:
                    tick(-told + (told := reader.size))
        _check_whole_file(shard, reader, records, findings)
    except Damage as damage:
        findings.add(damage_finding(damage, shard))
    except OSError as error:
        findings.add(finding("unreadable", shard.name, error.strerror or describe_os_error(error)))
    tick(max(shard.file.size - told, 0))
    return _ShardReport(records, findings, content)


def damage_finding(damage: Damage, shard: Shard) -> Finding:
    return finding(damage.code, shard.name, damage.cause, damage.record, damage.offset)


def _check_whole_file(shard: Shard, reader: ShardReader, records: int, findings: Findings) -> None:
    if shard.entry and not findings.summarised():
        found = {"records": records, "bytes": reader.size, "checksum": checksum_text(reader.crc)}
        for name, value in found.items():
            if value != (listed := getattr(shard.entry, name)):
                findings.add(
                    finding(
                        "manifest-mismatch",
                        shard.name,
                        f"{name}: {value}, but the manifest says {listed}",
                    )
                )
                break
    if reader.gzip_members > 1:
        message = (
            f"{reader.gzip_members} gzip members, of which TensorFlow may read only the first; "
            "tfrec shard writes one"
        )
        findings.add(finding("gzip-members", shard.name, message))
    if not records:
        findings.add(finding("empty-shard", shard.name, "it holds no records"))
