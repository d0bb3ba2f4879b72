"""The checks that need all shards at once: features, class names, duplicates and order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from tfrec_cli.dataset.findings import Findings, finding
from tfrec_cli.dataset.shardfile import Shard
from tfrec_cli.errors import TfrecError
from tfrec_cli.ops.audit.records import Audit, ShardAudit, Spot
from tfrec_cli.records.example import parse
from tfrec_cli.sample import Label
from tfrec_cli.schemas.stats import is_per_object
from tfrec_cli.schemas.view import View
from tfrec_cli.storage.textfiles import parse_json, read_text
from tfrec_cli.text import plural

_FEWEST_CHANGES_EXPECTED = 12  # below this, a shuffle can look sorted by chance


def read_expected_features(path: str) -> dict[str, str]:
    document = parse_json(read_text(path), path)
    try:
        features = document.get("features", document) | document.get("feature_lists", {})
        return {key: spec["type"] or "null" for key, spec in features.items()}
    except (AttributeError, KeyError, TypeError) as error:
        raise TfrecError(f"{path}: expected the output of tfrec inspect --json") from error


def judge_whole(audit: Audit, shards: Sequence[ShardAudit], findings: Findings) -> None:
    parsed = sum(shard.signatures.total() for shard in shards)
    by_split: dict[str, list[ShardAudit]] = {}
    for shard in shards:
        by_split.setdefault(shard.shard.split, []).append(shard)
        findings.merge(shard.findings)
        if parsed or audit.described or audit.expected:
            findings.merge(shard.unparsed)
    if not parsed and any(shard.others for shard in shards):
        findings.add(
            finding(
                "not-examples",
                audit.name,
                "no payload is an Example, so only the checksums were checked",
            )
        )
    if audit.expected is not None:
        _check_expected(audit, shards, findings)
    if audit.view is None:
        return
    _check_types(shards, findings)
    _check_names(audit.view, shards, findings)
    _check_duplicates(audit.view, shards, findings)
    if audit.view.images and parsed and not any(shard.pictured for shard in shards):
        findings.add(
            finding(
                "no-image", audit.name, f'"{audit.view.images[0].key}" is empty in every record'
            )
        )
    for split, group in by_split.items():
        _check_presence(audit, split, group, findings)
        _check_order(split, group, findings)


def _kinds_of_record(shards: Sequence[ShardAudit]) -> Iterator[tuple[dict[str, str], int, Spot]]:
    """Each set of keys and types that occurs, with its number of records and the first of them."""
    for shard in shards:
        for signature, count in shard.signatures.items():
            yield dict(signature), count, shard.first_with[signature]


def _check_expected(audit: Audit, shards: Sequence[ShardAudit], findings: Findings) -> None:
    expected, seen = audit.expected or {}, set[str]()
    reported = set()
    for kinds, _, spot in _kinds_of_record(shards):
        seen.update(kinds)
        for key, kind in kinds.items():
            wanted = expected.get(key)
            if "null" not in (kind, wanted) and kind != wanted and key not in reported:
                reported.add(key)
                message = (
                    f'"{key}" is {kind}, not {wanted}' if wanted else f'"{key}" is not expected'
                )
                findings.add(spot.finding("unexpected-features", message))
    for key in sorted(expected.keys() - seen):
        findings.add(
            finding("unexpected-features", audit.name, f'"{key}" is expected, and in no record')
        )


def _check_types(shards: Sequence[ShardAudit], findings: Findings) -> None:
    counts: dict[str, Counter[str]] = {}
    spots: dict[tuple[str, str], Spot] = {}
    for shard in shards:
        for signature, count in shard.signatures.items():
            for key, kind in signature:
                if kind != "null":
                    counts.setdefault(key, Counter())[kind] += count
                    spots.setdefault((key, kind), shard.first_with[signature])
    for key, kinds in counts.items():
        (usual, _), *others = kinds.most_common()
        for kind, count in others:
            message = f'"{key}" is {kind} in {plural(count, "record")}, and {usual} in the others'
            findings.add(spots[key, kind].finding("feature-type", message))


def _check_presence(
    audit: Audit, split: str, shards: Sequence[ShardAudit], findings: Findings
) -> None:
    total = sum(shard.signatures.total() for shard in shards)
    present: Counter[str] = Counter()
    for kinds, count, _ in _kinds_of_record(shards):
        present.update(dict.fromkeys(kinds, count))
    vital = [audit.view.roles.get(role) for role in ("image", "label")] if audit.view else []
    for key in sorted({*present, *audit.described}):
        spec = audit.described.get(key)
        if present[key] == total or is_per_object(key) or (spec and spec.get("optional")):
            continue
        is_usual = spec is not None or key in vital or present[key] > total / 2
        spot = next(spot for kinds, _, spot in _kinds_of_record(shards) if key not in kinds)
        message = (
            f'"{key}" is missing here, '
            f"and from {total - present[key]:,} of the {total:,} records of {split}"
        )
        findings.add(spot.finding("missing-feature" if is_usual else "optional-feature", message))


def _check_names(view: View, shards: Sequence[ShardAudit], findings: Findings) -> None:
    name_of: dict[int, tuple[str, str]] = {}
    id_of: dict[str, tuple[int, str]] = {}
    namings: dict[str, set[tuple[int, str]]] = {}
    for shard in shards:
        namings.setdefault(shard.shard.split, set()).update(shard.namings)
    for shard in shards:
        for (number, name), spot in shard.namings.items():
            other_name, where = name_of.setdefault(number, (name, spot.path))
            other_number, split = id_of.setdefault(name, (number, shard.shard.split))
            mapped = view.class_names.get(number, name)
            if other_name != name:
                message = f'the label {number} is "{name}" here, and "{other_name}" in {where}'
            elif mapped != name and name in view.class_names.values():
                message = f'the label {number} is "{name}" here, and "{mapped}" in the class map'
            # One split can have two classes of one name, as ImageNet has "crane".
            elif (
                other_number != number
                and (other_number, name) not in namings[shard.shard.split]
                and (number, name) not in namings[split]
            ):
                message = f'"{name}" has the label {number} here, and {other_number} in {split}'
            else:
                continue
            findings.add(spot.finding("label-conflict", message))


def _check_duplicates(view: View, shards: Sequence[ShardAudit], findings: Findings) -> None:
    if not any(shard.digests for shard in shards):
        return
    digests = np.concatenate([np.frombuffer(shard.digests, np.uint64) for shard in shards])
    splits = list(dict.fromkeys(shard.shard.split for shard in shards))
    ends = np.cumsum([len(shard.digests) for shard in shards])
    order = np.argsort(digests, kind="stable")
    repeats = np.flatnonzero(np.diff(digests[order]) == 0)
    earlier, later = order[repeats], order[repeats + 1]
    split_of_shard = np.array([splits.index(shard.shard.split) for shard in shards])
    same_split = np.equal(
        *(split_of_shard[np.searchsorted(ends, side, "right")] for side in (earlier, later))
    )

    def spot_of(index: int) -> Spot:
        number = int(np.searchsorted(ends, index, "right"))
        shard = shards[number]
        return _locate(shard.shard, shard.digest_records[index - ends[number]], view)

    for code, chosen in (("duplicate", same_split), ("split-leak", ~same_split)):
        pairs = sorted(zip(later[chosen][: Findings.SHOWN], earlier[chosen], strict=False))
        for number, (index, twin_index) in enumerate(pairs, 1):
            twin = spot_of(twin_index)
            named = f" ({twin.filename})" if twin.filename else ""
            found = spot_of(index).finding(
                code, f"the same image as record {twin.record} of {twin.path}{named}"
            )
            findings.add(found, 1 + (int(chosen.sum()) - number if number == len(pairs) else 0))


def _locate(shard: Shard, record: int, view: View) -> Spot:
    """Read a record again for its offset and name, which are not kept for every record."""
    position, payload = shard.payload_at(record)
    example = parse(payload)
    return Spot(shard.name, *position, view.filename(example) if example else None)


def _check_order(split: str, shards: Sequence[ShardAudit], findings: Findings) -> None:
    labelled = [shard for shard in shards if shard.labels]
    counts = sum((shard.labels for shard in labelled), Counter[Label]())
    total = counts.total()
    changes = sum(shard.label_changes for shard in labelled)
    changes += sum(a.label_ends[1] != b.label_ends[0] for a, b in pairwise(labelled))
    expected = total - sum(count * count for count in counts.values()) / max(total, 1)
    if expected >= _FEWEST_CHANGES_EXPECTED and changes < expected / 2.5:
        message = (
            f"{split} is sorted by class: "
            f"the label changes {plural(changes, 'time')} in {total:,} records, "
            f"against about {expected:,.0f} if shuffled; tfrec shard --shuffle mends that"
        )
        findings.add(finding("class-sorted", labelled[0].shard.name, message))
