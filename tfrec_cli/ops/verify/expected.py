"""What `--expect-count` and `--expect-features` ask for."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Finding, finding
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.text import some_of
from tfrec_cli.storage.textfiles import parse_json, read_text

if TYPE_CHECKING:
    from tfrec_cli.ops.checks.record import Expected

Counts = int | str | Iterable[str] | Mapping[str, int] | None
_ALL = ""


def expected_counts(given: Counts, only_splits: Collection[str]) -> dict[str, int]:
    """By split, with the total under the empty name."""
    if isinstance(given, Mapping):
        items = [f"{split}={count}" for split, count in given.items()]
    else:
        given = f"{given:.15g}" if isinstance(given, int | float) else given
        listed = [given] if isinstance(given, str) else map(str, given or ())
        items = [item for text in listed for item in re.split(r",(?=[^,]*=)", text)]
    counts: dict[str, int] = {}
    for item in items:
        name, _, number = (part.strip() for part in item.rpartition("="))
        split = values.split_name(name) if "=" in item else _ALL
        if not re.fullmatch(r"\+?[0-9]+(_[0-9]+)*", number):
            raise UsageError(f'--expect-count: expected N or SPLIT=N, not "{item}"')
        if split in counts:
            raise UsageError(f"--expect-count: {split or 'the total'} is given twice")
        if split and only_splits and split not in only_splits:
            raise UsageError(
                f"--expect-count: {split} is not read with --split {some_of(only_splits)}"
            )
        counts[split] = int(number)
    return counts


def count_findings(
    expected: Mapping[str, int], splits: Mapping[str, int], name: str
) -> Iterator[Finding]:
    for split, count in expected.items():
        found = splits.get(split, 0) if split else sum(splits.values())
        if found == count:
            continue
        message = f"{found:,} records{split and f' in {split}'}, where {count:,} are expected"
        if split and split not in splits:
            message += f" (the splits are: {some_of(splits)})"
        yield finding("unexpected-count", name, message)


def read_expected_features(path: str) -> "dict[str, Expected]":
    document = parse_json(read_text(path), path)
    try:
        lists = document.get("feature_lists", {})
        return {
            key: _expected(key, entry)._replace(is_feature_list=key in lists)
            for key, entry in (document.get("features", document) | lists).items()
        }
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise TfrecError(f"{path}: expected the output of tfrec inspect --json") from error


def _expected(key: str, entry: Mapping[str, Any]) -> "Expected":
    from tfrec_cli.dataset.features import feature_from_json
    from tfrec_cli.features.boxes import lists_objects
    from tfrec_cli.ops.checks.marks import NULL
    from tfrec_cli.ops.checks.record import Expected

    feature = feature_from_json(key, {"role": entry.get("role")})
    shortest, longest = map(int, entry.get("length", (0, 0)))
    is_fixed = feature.has_fixed_length(shortest, longest) and not lists_objects(feature)
    return Expected(
        kind=NULL if entry.get("types") == [] else entry["type"],
        is_required=entry.get("presence", 1) == 1 and not feature.per_object,
        length=longest if is_fixed else None,
    )
