"""Whether ids and class names agree everywhere, and whether the classes are mixed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tfrec_cli.dataset.findings import Finding, finding
from tfrec_cli.ops.audit.records import ShardAudit
from tfrec_cli.sample import Label
from tfrec_cli.schemas.view import View
from tfrec_cli.text import plural

_FEWEST_CHANGES_EXPECTED = 12  # below this, a shuffle can look sorted by chance
_SORTED_SHARE = 0.4  # of the changes that a shuffle would give


def check_names(view: View, shards: Sequence[ShardAudit]) -> Iterator[Finding]:
    yield from _ids_with_two_names(view, shards)
    yield from _names_with_two_ids(shards)


def _ids_with_two_names(view: View, shards: Sequence[ShardAudit]) -> Iterator[Finding]:
    mapped_names = set(view.class_names.values())
    first_names: dict[int, tuple[str, str]] = {}
    for shard in shards:
        for (number, name), spot in shard.namings.items():
            other, where = first_names.setdefault(number, (name, spot.path))
            if other == name and name in mapped_names:
                other, where = view.class_names[number], "the class map"
            if other != name:
                message = f'the label {number} is "{name}" here, and "{other}" in {where}'
                yield spot.finding("label-conflict", message)


def _names_with_two_ids(shards: Sequence[ShardAudit]) -> Iterator[Finding]:
    """Only between splits: one split can have two classes of a name, as ImageNet has "crane"."""
    ids: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))  # by name and split
    for shard in shards:
        for number, name in shard.namings:
            ids[name][shard.shard.split].add(number)
    for shard in shards:
        for (number, name), spot in shard.namings.items():
            first_split, first_ids = next(iter(ids[name].items()))
            if first_ids.isdisjoint(ids[name][shard.shard.split]):
                there = f"{min(first_ids)} in {first_split}"
                message = f'"{name}" has the label {number} here, and {there}'
                yield spot.finding("label-conflict", message)


def check_order(split: str, shards: Sequence[ShardAudit]) -> Iterator[Finding]:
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
