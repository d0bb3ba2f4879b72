"""Judging the records' classes: their names, which splits have them, and their order."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Fault
from tfrec_cli.core.sample import Label
from tfrec_cli.core.text import plural
from tfrec_cli.features.label import IGNORED_CLASS
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.ops.checks.ledger import LabelRuns
from tfrec_cli.ops.checks.marks import ClassUse, IgnoreUse, Judged, Naming, Tally, marks_in
from tfrec_cli.ops.checks.record import ContentCheck

_FEWEST_CHANGES_EXPECTED = 12  # below this, a shuffle can look sorted by chance
_SORTED_SHARE = 0.4  # of the changes that a shuffle would give


def judge_classes(check: ContentCheck, tally: Tally) -> Judged:
    assert check.spec
    misnamed = _misnamed(check, tally)
    for split, counts in tally.items():
        yield from ((split, one, fault) for one, fault in misnamed.items() if one in counts)
    yield from _names_with_two_ids(tally, misnamed)
    yield from _ignored_foreground(check.spec, tally)
    if check.lint:
        yield from _unseen(check.spec, tally)


def _misnamed(check: ContentCheck, tally: Tally) -> dict[Naming, Fault]:
    """The pairs of an id and a name that disagree with the class map, or else with most records."""
    assert check.spec
    names: dict[int, Counter[str]] = defaultdict(Counter)
    for counts in tally.values():
        for (number, name), count in marks_in(counts, Naming):
            names[number][name] += count
    class_names, faults = check.spec.class_names, {}
    mapped = set(class_names.values())
    for number, used in names.items():
        right, where = used.most_common(1)[0][0], "other records"
        if number in class_names:
            right, where = class_names[number], "the class map"
        for name in used:
            if name != right and (number, name) not in check.other_names:
                # No trainer looks a name up in a manifest, as detectors do in a label map.
                is_mild = bool(check.described) and len(used) == 1 and name not in mapped
                message = f'the label {number} is "{name}" here, and "{right}" in {where}'
                faults[Naming(number, name)] = Fault("label-conflict", message, is_mild)
    return faults


def _names_with_two_ids(tally: Tally, misnamed: dict[Naming, Fault]) -> Judged:
    """Only between splits: one split can have two classes of a name, as ImageNet has "crane"."""
    ids: dict[str, dict[str, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
    for split, counts in tally.items():
        for naming, count in marks_in(counts, Naming):
            if naming not in misnamed:
                ids[naming.name][split][naming.number] += count
    for name, by_split in ids.items():
        largest, usual = max(by_split.items(), key=lambda item: item[1].total())
        for split, own in by_split.items():
            if not usual.keys().isdisjoint(own):
                continue
            for number in own:
                message = f'"{name}" has the label {number} here, and {min(usual)} in {largest}'
                yield split, Naming(number, name), Fault("label-conflict", message)


def _ignored_foreground(spec: RecordSpec, tally: Tally) -> Judged:
    """Where some mask has 255 beside classes, it does mean "ignore"."""
    if IGNORED_CLASS in spec.class_names or any(IgnoreUse(True) in one for one in tally.values()):
        return
    message = (
        f"its mask has only the values 0 and {IGNORED_CLASS}, and trainers such as DeepLab ignore "
        f"{IGNORED_CLASS}; make the foreground 1"
    )
    yield from ((split, IgnoreUse(False), Fault("mask-ignored", message)) for split in tally)


def _unseen(spec: RecordSpec, tally: Tally) -> Judged:
    trained = list(filter(values.is_training, tally))
    seen = {use for split in trained for use, _ in marks_in(tally[split], ClassUse)}
    roles = {use.role for use in seen}
    for split in filter(values.is_held_out, tally):
        names = {naming.number: naming.name for naming, _ in marks_in(tally[split], Naming)}
        for use, count in marks_in(tally[split], ClassUse):
            if use.role in roles and use not in seen:
                name = class_text(use.label, {**names, **spec.class_names})
                records = f"{plural(count, 'record')} of {split}"
                message = f"the class {name} is in {records}, and in none of {', '.join(trained)}"
                yield split, use, Fault("unseen-class", message)


def class_text(label: Label, names: dict[int, str]) -> str:
    if isinstance(label, str):
        return f'"{label}"'
    return f'{label} ("{names[label]}")' if label in names else str(label)


def order_fault(split: str, runs: Sequence[LabelRuns]) -> Fault | None:
    """`runs` are those of the split's shards that have labels."""
    counts: Counter[Label] = Counter()
    for run in runs:
        counts.update(run.counts)
    total = counts.total()
    between_shards = sum(before.last != after.first for before, after in pairwise(runs))
    changes = between_shards + sum(run.changes for run in runs)
    expected = total - sum(count * count for count in counts.values()) / max(total, 1)
    if expected < _FEWEST_CHANGES_EXPECTED or changes >= _SORTED_SHARE * expected:
        return None
    message = (
        f"{split} is sorted by class: "
        f"the label changes {plural(changes, 'time')} in {total:,} records, "
        f"against about {expected:,.0f} if shuffled; tfrec shard --shuffle mends that"
    )
    return Fault("class-sorted", message)
