"""Bringing the shards' audits together, and running the checks that need all of them."""

from collections import defaultdict
from collections.abc import Sequence

from tfrec_cli.dataset.findings import Findings, finding
from tfrec_cli.ops.audit import features, labels
from tfrec_cli.ops.audit.duplicates import check_duplicates
from tfrec_cli.ops.audit.features import read_expected_features as read_expected_features
from tfrec_cli.ops.audit.records import Audit, ShardAudit


def judge_whole(audit: Audit, shards: Sequence[ShardAudit], findings: Findings) -> None:
    has_examples = any(any(shard.signatures) for shard in shards)  # an empty payload parses too
    for shard in shards:
        findings.merge(shard.findings)
        if has_examples or audit.described or audit.expected:
            findings.merge(shard.unparsed)
    if not has_examples and any(shard.unparsed.summarised() for shard in shards):
        message = "no payload is an Example, so only the checksums were checked"
        findings.add(finding("not-examples", audit.name, message))
    if audit.expected is not None:
        findings.extend(features.check_expected(audit.name, audit.expected, shards))
    view = audit.view
    if view is None:
        return

    findings.extend(features.check_types(shards))
    findings.extend(labels.check_names(view, shards))
    check_duplicates(view, shards, findings)
    if view.images and has_examples and not any(shard.digests for shard in shards):
        message = f'"{view.images[0].key}" is empty in every record'
        findings.add(finding("no-image", audit.name, message))
    by_split: dict[str, list[ShardAudit]] = defaultdict(list)
    for shard in shards:
        by_split[shard.shard.split].append(shard)
    for split, group in by_split.items():
        findings.extend(features.check_presence(audit, split, group))
        findings.extend(labels.check_order(split, group))
