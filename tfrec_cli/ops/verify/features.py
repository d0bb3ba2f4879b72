"""Whether the records agree on their features, with each other and with `--expect-features`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.findings import Finding, finding
from tfrec_cli.core.text import plural
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.ops.verify.records import (
    NULL,
    ContentCheck,
    Expected,
    RecordPlace,
    ShardContent,
    Signature,
)
from tfrec_cli.storage.textfiles import parse_json, read_text


def read_expected_features(path: str) -> dict[str, Expected]:
    document = parse_json(read_text(path), path)
    try:
        features = document.get("features", document) | document.get("feature_lists", {})
        return {
            key: Expected(
                kind=NULL if spec.get("types") == [] else spec["type"],
                is_required=spec.get("presence", 1) == 1 and not RecordSpec()[key].per_object,
            )
            for key, spec in features.items()
        }
    except (AttributeError, KeyError, TypeError) as error:
        raise TfrecError(f"{path}: expected the output of tfrec inspect --json") from error


def check_expected(
    name: str, expected: dict[str, Expected], shards: Sequence[ShardContent]
) -> Iterator[Finding]:
    code, uses = "unexpected-features", _uses(shards)
    for key, kinds in uses.items():
        for kind, (_, place) in kinds.items():
            if key not in expected:
                yield place.finding(code, f'"{key}" is not expected')
            elif expected[key].kind not in (kind, NULL):
                yield place.finding(code, f'"{key}" is {kind}, not {expected[key].kind}')
    present = _presence(shards)
    for key, (_, is_required) in sorted(expected.items()):
        if not present[key]:
            yield finding(code, name, f'"{key}" is expected, and in no record')
        elif is_required and (lacking := _first_without(key, shards)):
            yield lacking.finding(code, f'"{key}" is expected in every record, and missing here')


def check_types(shards: Sequence[ShardContent]) -> Iterator[Finding]:
    for key, kinds in _uses(shards).items():
        usual = max(kinds, key=lambda kind: kinds[kind][0])
        for kind, (count, place) in kinds.items():
            if kind != usual:
                records = plural(count, "record")
                message = f'"{key}" is {kind} in {records}, and {usual} in the others'
                yield place.finding("feature-type", message)


def check_presence(
    audit: ContentCheck, split: str, shards: Sequence[ShardContent]
) -> Iterator[Finding]:
    total = sum(shard.signatures.total() for shard in shards)
    present, described = _presence(shards), RecordSpec(audit.described.values())
    vital = [audit.spec.key(role) for role in ("image", "label")] if audit.spec else []
    for key in sorted({*present, *audit.described}):
        may_be_absent = described[key].per_object or described[key].optional
        if may_be_absent or not (place := _first_without(key, shards)):
            continue
        records = f"of the {total:,} records of {split}"
        if key in audit.described or key in vital or present[key] > total / 2:
            message = f'"{key}" is missing here, and from {total - present[key]:,} {records}'
            yield place.finding("missing-feature", message)
        else:
            holder = next(place for kinds, _, place in _signatures(shards) if key in dict(kinds))
            message = f'"{key}" is here, but in only {present[key]:,} {records}'
            yield holder.finding("optional-feature", message)


def _signatures(shards: Sequence[ShardContent]) -> Iterator[tuple[Signature, int, RecordPlace]]:
    """Each set of keys and types that occurs, with its number of records and the first of them."""
    for shard in shards:
        for signature, count in shard.signatures.items():
            yield signature, count, shard.first_with[signature]


def _uses(shards: Sequence[ShardContent]) -> dict[str, dict[str, tuple[int, RecordPlace]]]:
    """For each key and type, the number of records and the first of them. Nulls fit any type."""
    uses: dict[str, dict[str, tuple[int, RecordPlace]]] = defaultdict(dict)
    for signature, count, place in _signatures(shards):
        for key, kind in signature:
            if kind != NULL:
                before, first = uses[key].get(kind, (0, place))
                uses[key][kind] = before + count, first
    return uses


def _presence(shards: Sequence[ShardContent]) -> Counter[str]:
    present: Counter[str] = Counter()
    for signature, count, _ in _signatures(shards):
        present.update({key: count for key, _ in signature})
    return present


def _first_without(key: str, shards: Sequence[ShardContent]) -> RecordPlace | None:
    lacking = (place for signature, _, place in _signatures(shards) if key not in dict(signature))
    return next(lacking, None)
