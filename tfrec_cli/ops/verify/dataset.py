"""The content checks that need all shards: features, class names, duplicates and order."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from tfrec_cli.core.diagnostics import Finding, Findings, finding
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Label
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
from tfrec_cli.records.example import parse
from tfrec_cli.storage.textfiles import parse_json, read_text

_FEWEST_CHANGES_EXPECTED = 12  # below this, a shuffle can look sorted by chance
_SORTED_SHARE = 0.4  # of the changes that a shuffle would give


def check_whole_dataset(
    check: ContentCheck, shards: Sequence[ShardContent], findings: Findings
) -> None:
    has_examples = any(any(shard.signatures) for shard in shards)  # an empty payload parses too
    for shard in shards:
        findings.merge(shard.findings)
        if has_examples or check.described or check.expected:
            findings.merge(shard.unparsed)
    if not has_examples and any(shard.unparsed.summarised() for shard in shards):
        message = "no payload is an Example, so only the checksums were checked"
        findings.add(finding("not-examples", check.name, message))
    if check.expected is not None:
        findings.extend(_check_expected(check.name, check.expected, shards))
    spec = check.spec
    if spec is None:
        return

    findings.extend(_check_types(shards))
    findings.extend(_check_names(spec, shards))
    _check_duplicates(spec, shards, findings)
    if spec.images and has_examples and not any(shard.digests for shard in shards):
        message = f'"{spec.images[0].key}" is empty in every record'
        findings.add(finding("no-image", check.name, message))
    by_split: dict[str, list[ShardContent]] = defaultdict(list)
    for shard in shards:
        by_split[shard.shard.split].append(shard)
    for split, group in by_split.items():
        findings.extend(_check_presence(check, split, group))
        findings.extend(_check_order(split, group))


def _check_names(spec: RecordSpec, shards: Sequence[ShardContent]) -> Iterator[Finding]:
    yield from _ids_with_two_names(spec, shards)
    yield from _names_with_two_ids(shards)


def _ids_with_two_names(spec: RecordSpec, shards: Sequence[ShardContent]) -> Iterator[Finding]:
    mapped_names = set(spec.class_names.values())
    first_names: dict[int, tuple[str, str]] = {}
    for shard in shards:
        for (number, name), place in shard.namings.items():
            other, where = first_names.setdefault(number, (name, place.path))
            if other == name and name in mapped_names:
                other, where = spec.class_names[number], "the class map"
            if other != name:
                message = f'the label {number} is "{name}" here, and "{other}" in {where}'
                yield place.finding("label-conflict", message)


def _names_with_two_ids(shards: Sequence[ShardContent]) -> Iterator[Finding]:
    """Only between splits: one split can have two classes of a name, as ImageNet has "crane"."""
    ids: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))  # by name and split
    for shard in shards:
        for number, name in shard.namings:
            ids[name][shard.shard.split].add(number)
    for shard in shards:
        for (number, name), place in shard.namings.items():
            first_split, first_ids = next(iter(ids[name].items()))
            if first_ids.isdisjoint(ids[name][shard.shard.split]):
                there = f"{min(first_ids)} in {first_split}"
                message = f'"{name}" has the label {number} here, and {there}'
                yield place.finding("label-conflict", message)


def _check_order(split: str, shards: Sequence[ShardContent]) -> Iterator[Finding]:
    labelled = [shard for shard in shards if shard.labels.counts]
    runs = [shard.labels for shard in labelled]
    counts: Counter[Label] = Counter()
    for run in runs:
        counts.update(run.counts)
    total = counts.total()
    between_shards = sum(before.last != after.first for before, after in pairwise(runs))
    changes = between_shards + sum(run.changes for run in runs)
    expected = total - sum(count * count for count in counts.values()) / max(total, 1)
    if expected >= _FEWEST_CHANGES_EXPECTED and changes < _SORTED_SHARE * expected:
        message = (
            f"{split} is sorted by class: "
            f"the label changes {plural(changes, 'time')} in {total:,} records, "
            f"against about {expected:,.0f} if shuffled; tfrec shard --shuffle mends that"
        )
        yield finding("class-sorted", labelled[0].shard.name, message)


def _check_duplicates(spec: RecordSpec, shards: Sequence[ShardContent], findings: Findings) -> None:
    """Images are numbered through all shards, and sorting their digests brings twins together."""
    shards = [shard for shard in shards if shard.digests]
    if not shards:
        return
    digests = np.concatenate([np.frombuffer(shard.digests, np.uint64) for shard in shards])
    order = np.argsort(digests, kind="stable")
    repeats = np.flatnonzero(np.diff(digests[order]) == 0)
    originals, copies = order[repeats], order[repeats + 1]

    starts = np.cumsum([0, *(len(shard.digests) for shard in shards)])
    _, split_of_shard = np.unique([shard.shard.split for shard in shards], return_inverse=True)
    original_splits = split_of_shard[np.searchsorted(starts, originals, "right") - 1]
    copy_splits = split_of_shard[np.searchsorted(starts, copies, "right") - 1]
    is_leak = original_splits != copy_splits

    def place_of_image(image: int) -> RecordPlace:
        number = int(np.searchsorted(starts, image, "right")) - 1
        return _locate(shards[number], image - starts[number], spec)

    for code, chosen in (("duplicate", ~is_leak), ("split-leak", is_leak)):
        pairs = np.flatnonzero(chosen)
        shown = pairs[np.argsort(copies[pairs])][: Findings.SHOWN]
        for pair in shown:
            twin = place_of_image(originals[pair])
            named = f" ({twin.filename})" if twin.filename else ""
            message = f"the same image as record {twin.record} of {twin.path}{named}"
            findings.add(place_of_image(copies[pair]).finding(code, message))
        findings.add_unlisted(code, len(pairs) - len(shown))


def _locate(check: ShardContent, image: int, spec: RecordSpec) -> RecordPlace:
    """Read a record again for its offset and name, which are not kept for every record."""
    position, payload = check.shard.payload_at(check.digest_records[image])
    example = parse(payload)
    filename = spec.filename(example) if example else None
    return RecordPlace(check.shard.name, position.record, position.offset, filename)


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


def _check_expected(
    name: str, expected: dict[str, Expected], shards: Sequence[ShardContent]
) -> Iterator[Finding]:
    code, uses = "unexpected-features", _uses(shards)
    for key, kinds in uses.items():
        for kind, (_, place) in kinds.items():
            if key not in expected:
                yield place.finding(code, f'"{key}" is not expected')
            elif expected[key].kind not in (kind, NULL):
                yield place.finding(code, f'"{key}" is {kind}, not {expected[key].kind}')
    present, without = _presence(shards), _first_without(expected, shards)
    for key, (_, is_required) in sorted(expected.items()):
        if not present[key]:
            yield finding(code, name, f'"{key}" is expected, and in no record')
        elif is_required and (lacking := without.get(key)):
            yield lacking.finding(code, f'"{key}" is expected in every record, and missing here')


def _check_types(shards: Sequence[ShardContent]) -> Iterator[Finding]:
    for key, kinds in _uses(shards).items():
        usual = max(kinds, key=lambda kind: kinds[kind][0])
        for kind, (count, place) in kinds.items():
            if kind != usual:
                records = plural(count, "record")
                message = f'"{key}" is {kind} in {records}, and {usual} in the others'
                yield place.finding("feature-type", message)


def _check_presence(
    check: ContentCheck, split: str, shards: Sequence[ShardContent]
) -> Iterator[Finding]:
    total = sum(shard.signatures.total() for shard in shards)
    present = _presence(shards)
    keys = sorted({*present, *check.described})
    without, holders = _first_without(keys, shards), dict[str, RecordPlace]()
    for signature, _, first in _signatures(shards):
        for key, _ in signature:
            holders.setdefault(key, first)
    for key in keys:
        code = presence_fault(check, key, present[key], total)
        if not code or not (place := without.get(key)):
            continue
        records = f"of the {total:,} records of {split}"
        if code == "missing-feature":
            message = f'"{key}" is missing here, and from {total - present[key]:,} {records}'
            yield place.finding(code, message)
        else:
            message = f'"{key}" is here, but in only {present[key]:,} {records}'
            yield holders[key].finding(code, message)


def presence_fault(check: ContentCheck, key: str, present: int, total: int) -> str | None:
    """The code for a feature that is in `present` of a split's records."""
    described = check.described.get(key) or RecordSpec()[key]
    if described.per_object or described.optional or present == total:
        return None
    vital = [check.spec.key(role) for role in ("image", "label")] if check.spec else []
    is_needed = key in check.described or key in vital or present > total / 2
    return "missing-feature" if is_needed else "optional-feature"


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


def _first_without(keys: Iterable[str], shards: Sequence[ShardContent]) -> dict[str, RecordPlace]:
    """The first record that lacks a key, for each key that some record lacks."""
    places, in_all = dict[str, RecordPlace](), set(keys)
    for signature, _, place in _signatures(shards):
        lacking = in_all.difference(key for key, _ in signature)
        places |= dict.fromkeys(lacking, place)
        in_all -= lacking
    return places
