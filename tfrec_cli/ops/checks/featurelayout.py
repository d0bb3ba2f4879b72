"""Judging the records' features: which are there, of what type, and how long."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from tfrec_cli.core.diagnostics import Fault
from tfrec_cli.core.text import plural
from tfrec_cli.meaning import keynames
from tfrec_cli.ops.checks.marks import (
    NULL,
    OTHER_SIZE,
    VALUES,
    Judged,
    Keys,
    Length,
    Mark,
    Tally,
    marks_in,
)
from tfrec_cli.ops.checks.record import ContentCheck, Expected

_USUAL, _NEARLY_ALL = 0.9, 0.99  # shares of the records
_FEWEST_TO_JUDGE = 4
_SHORTEST_VECTOR = 16


def judge_layout(check: ContentCheck, tally: Tally) -> Judged:
    types = _types(tally)
    yield from _judge_types(types, tally)
    for split, counts in tally.items():
        yield from _judge_presence(check, split, counts)
    yield from _judge_lengths(check, types, tally)


def _is_declared(key: str, check: ContentCheck) -> bool:
    """Each record is then held to that, and not to what most records have."""
    return bool(check.opens_records and check.spec and check.spec[key].layout)


def _types(tally: Tally) -> dict[str, Counter[str]]:
    """For each key, the number of records with each type. A null fits any."""
    types: dict[str, Counter[str]] = defaultdict(Counter)
    for counts in tally.values():
        for keys, count in marks_in(counts, Keys):
            for key, kind in sorted(keys.types):
                if kind != NULL:
                    types[key][kind] += count
    return types


def _judge_types(types: Mapping[str, Counter[str]], tally: Tally) -> Judged:
    faults = {}
    for key, kinds in types.items():
        (usual, _), *others = kinds.most_common()
        for kind, count in others:
            message = f'"{key}" is {kind} in {plural(count, "record")}, and {usual} in the others'
            faults[key, kind] = Fault("feature-type", message)
    for split, counts in tally.items():
        for keys, _ in marks_in(counts, Keys):
            yield from ((split, keys, faults[one]) for one in sorted(faults.keys() & keys.types))


def _presence(counts: Counter[Mark]) -> Counter[str]:
    present: Counter[str] = Counter()
    for keys, count in marks_in(counts, Keys):
        present.update({key: count for key, _ in keys.types})
    return present


def keys_in(tally: Tally) -> set[str]:
    return {key for counts in tally.values() for key in _presence(counts)}


def _judge_presence(check: ContentCheck, split: str, counts: Counter[Mark]) -> Judged:
    layouts, present = marks_in(counts, Keys), _presence(counts)
    total = sum(count for _, count in layouts)
    records = f"of the {total:,} records of {split}"
    essential = [check.spec.key(role) for role in ("image", "label")] if check.spec else []
    needed, rare = {}, {}
    for key in {*present, *check.described}:
        described = check.described.get(key) or keynames.by_name(key)
        if described.per_object or described.optional or present[key] == total:
            continue
        if _is_declared(key, check):
            continue
        if key in check.described or key in essential or present[key] > total / 2:
            message = f'"{key}" is missing here, and from {total - present[key]:,} {records}'
            needed[key] = Fault("missing-feature", message)
        else:
            message = f'"{key}" is here, but in only {present[key]:,} {records}'
            rare[key] = Fault("optional-feature", message)
    for keys, _ in layouts:
        own = {key for key, _ in keys.types}
        yield from ((split, keys, needed[key]) for key in sorted(needed.keys() - own))
        yield from ((split, keys, rare[key]) for key in sorted(own.intersection(rare)))


def _lengths(counts: Counter[Mark]) -> list[tuple[Mark, Length, int]]:
    """Each length with the mark that stands for it, and its number of records."""
    found: list[tuple[Mark, Length, int]] = [(one, one, n) for one, n in marks_in(counts, Length)]
    for keys, count in marks_in(counts, Keys):
        found += ((keys, Length(key, 1, VALUES), count) for key in sorted(keys.singles))
    return found


def _judge_lengths(check: ContentCheck, types: Mapping[str, Counter[str]], tally: Tally) -> Judged:
    sizes: dict[tuple[str, str], dict[str, Counter[int]]] = defaultdict(dict)  # and then by split
    for split, counts in tally.items():
        for _, (key, size, unit), count in _lengths(counts):
            sizes[key, unit].setdefault(split, Counter())[size] += count
    faults = {}
    for (key, unit), by_split in sizes.items():
        for split, own in () if _is_declared(key, check) else by_split.items():
            if (reference := _reference_for(own, list(by_split.values()))) is None:
                continue
            for odd in (Length(key, size, unit) for size in own if size != _usual(reference)):
                faults[split, odd] = _odd_length(odd, reference, check, "float" in types[key])
    if not faults:
        return
    for split, counts in tally.items():
        for mark, length, _ in _lengths(counts):
            if fault := faults.get((split, length)):
                yield split, mark, fault


def _usual(sizes: Counter[int]) -> int | None:
    """The length of nearly all records, or in a small set, of all but one."""
    (size, count), total = sizes.most_common(1)[0], sizes.total()
    is_usual = total >= _FEWEST_TO_JUDGE and count >= min(_USUAL * total, total - 1)
    return size if is_usual and size not in (0, OTHER_SIZE) else None


def _reference_for(own: Counter[int], splits: list[Counter[int]]) -> Counter[int] | None:
    """The lengths to compare a split with: those of all splits, of the largest, or its own."""
    largest = [max(splits, key=Counter.total), own] if _usual(own) else []
    return next(filter(_usual, (sum(splits, Counter[int]()), *largest)), None)


def _odd_length(odd: Length, reference: Counter[int], check: ContentCheck, is_float: bool) -> Fault:
    """Lists of words or objects may vary, so they get a warning. A cut vector is an error."""
    (usual, count), total = reference.most_common(1)[0], reference.total()
    if described := check.described.get(odd.key):
        is_error = not (described.is_list or described.optional)
    else:
        is_vector = is_float and usual >= _SHORTEST_VECTOR and odd.size % usual != 0
        is_error = is_vector and count >= min(_NEARLY_ALL * total, total - 1)
    message = f'"{odd.key}" has {_amount(odd)} here, and {usual:,} in {plural(count, "record")}'
    is_mild = not is_error or odd.unit != VALUES
    return Fault("odd-length", message, is_mild)


def _amount(length: Length) -> str:
    is_known = length.size != OTHER_SIZE
    return plural(length.size, length.unit) if is_known else f"another number of {length.unit}s"


def judge_expected(expected: Mapping[str, Expected], tally: Tally) -> Judged:
    """A feature that is in no record at all is left to the caller, as it has no place."""
    anywhere = keys_in(tally)
    required = {key for key in anywhere if key in expected and expected[key].is_required}
    never_null = {key for key, one in expected.items() if one.length and not one.is_feature_list}
    for split, counts in tally.items():
        found: list[tuple[Mark, str]] = []
        for keys, _ in marks_in(counts, Keys):
            for key, kind in sorted(keys.types):
                if kind != NULL and key not in expected:
                    found.append((keys, f'"{key}" is not expected'))
                elif kind != NULL and expected[key].kind not in (kind, NULL):
                    found.append((keys, f'"{key}" is {kind}, not {expected[key].kind}'))
            held = {key for key, kind in keys.types if kind != NULL or key not in never_null}
            for key in sorted(required - held):
                found.append((keys, f'"{key}" is expected in every record, and missing here'))
        for mark, length, _ in _lengths(counts):
            wanted = expected[length.key].length if length.key in expected else None
            if length.unit == VALUES and wanted not in (None, length.size):
                found.append((mark, f'"{length.key}" has {_amount(length)}, not {wanted:,}'))
        yield from ((split, mark, Fault("unexpected-features", text)) for mark, text in found)
