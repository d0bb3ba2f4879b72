"""Whether the records agree on their features, with each other and with `--expect-features`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tfrec_cli.dataset.findings import Finding, finding
from tfrec_cli.errors import TfrecError
from tfrec_cli.ops.audit.records import NULL, Audit, Expected, ShardAudit, Signature, Spot
from tfrec_cli.schemas.stats import is_per_object
from tfrec_cli.storage.textfiles import parse_json, read_text
from tfrec_cli.text import plural


def read_expected_features(path: str) -> dict[str, Expected]:
    document = parse_json(read_text(path), path)
    try:
        features = document.get("features", document) | document.get("feature_lists", {})
        return {
            key: Expected(
                kind=NULL if spec.get("types") == [] else spec["type"],
                is_required=spec.get("presence", 1) == 1 and not is_per_object(key),
            )
            for key, spec in features.items()
        }
    except (AttributeError, KeyError, TypeError) as error:
        raise TfrecError(f"{path}: expected the output of tfrec inspect --json") from error


def check_expected(
    name: str, expected: dict[str, Expected], shards: Sequence[ShardAudit]
) -> Iterator[Finding]:
    code, uses = "unexpected-features", _uses(shards)
    for key, kinds in uses.items():
        for kind, (_, spot) in kinds.items():
            if key not in expected:
                yield spot.finding(code, f'"{key}" is not expected')
            elif expected[key].kind not in (kind, NULL):
                yield spot.finding(code, f'"{key}" is {kind}, not {expected[key].kind}')
    present = _presence(shards)
    for key, (_, is_required) in sorted(expected.items()):
        if not present[key]:
            yield finding(code, name, f'"{key}" is expected, and in no record')
        elif is_required and (lacking := _first_without(key, shards)):
            yield lacking.finding(code, f'"{key}" is expected in every record, and missing here')


def check_types(shards: Sequence[ShardAudit]) -> Iterator[Finding]:
    for key, kinds in _uses(shards).items():
        usual = max(kinds, key=lambda kind: kinds[kind][0])
        for kind, (count, spot) in kinds.items():
            if kind != usual:
                records = plural(count, "record")
                message = f'"{key}" is {kind} in {records}, and {usual} in the others'
                yield spot.finding("feature-type", message)


def check_presence(audit: Audit, split: str, shards: Sequence[ShardAudit]) -> Iterator[Finding]:
    total = sum(shard.signatures.total() for shard in shards)
    present = _presence(shards)
    vital = [audit.view.roles.get(role) for role in ("image", "label")] if audit.view else []
    for key in sorted({*present, *audit.described}):
        may_be_absent = is_per_object(key) or audit.described.get(key, {}).get("optional")
        if may_be_absent or not (spot := _first_without(key, shards)):
            continue
        records = f"of the {total:,} records of {split}"
        if key in audit.described or key in vital or present[key] > total / 2:
            message = f'"{key}" is missing here, and from {total - present[key]:,} {records}'
            yield spot.finding("missing-feature", message)
        else:
            holder = next(spot for kinds, _, spot in _signatures(shards) if key in dict(kinds))
            message = f'"{key}" is here, but in only {present[key]:,} {records}'
            yield holder.finding("optional-feature", message)


def _signatures(shards: Sequence[ShardAudit]) -> Iterator[tuple[Signature, int, Spot]]:
    """Each set of keys and types that occurs, with its number of records and the first of them."""
    for shard in shards:
        for signature, count in shard.signatures.items():
            yield signature, count, shard.first_with[signature]


def _uses(shards: Sequence[ShardAudit]) -> dict[str, dict[str, tuple[int, Spot]]]:
    """For each key and type, the number of records and the first of them. Nulls fit any type."""
    uses: dict[str, dict[str, tuple[int, Spot]]] = defaultdict(dict)
    for signature, count, spot in _signatures(shards):
        for key, kind in signature:
            if kind != NULL:
                before, first = uses[key].get(kind, (0, spot))
                uses[key][kind] = before + count, first
    return uses


def _presence(shards: Sequence[ShardAudit]) -> Counter[str]:
    present: Counter[str] = Counter()
    for signature, count, _ in _signatures(shards):
        present.update({key: count for key, _ in signature})
    return present


def _first_without(key: str, shards: Sequence[ShardAudit]) -> Spot | None:
    lacking = (spot for signature, _, spot in _signatures(shards) if key not in dict(signature))
    return next(lacking, None)
