"""Stopping at a `--where` that names what is not there, and saying why no record has passed."""

from collections.abc import Collection, Iterator, Sequence

from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import found_keys, plural, some_of, suggestion
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.ops.select.comparing import AMBIGUOUS, COMPARED, INCOMPARABLE
from tfrec_cli.ops.select.conditions import ORDERINGS, Condition, as_number
from tfrec_cli.ops.select.where import (
    CLASS_ROLES,
    SPLIT,
    Evidence,
    as_float32,
    key_for,
    lists_names,
    must_match,
)
from tfrec_cli.sources.namematch import normalised, told_apart

_MOST_LISTED = 10


def refuse_mistakes(
    conditions: Sequence[Condition], evidence: Evidence, spec: RecordSpec, known: Collection[str]
) -> None:
    """Stop at a key, class or split that is not there, once all records have been tested."""
    for number, condition in enumerate(conditions):
        key, is_class = condition.key, spec[condition.key].role in CLASS_ROLES
        if key not in evidence.keys and key != SPLIT:
            raise TfrecError(f'--where: no record has "{key}" {found_keys(key, known)}')
        if condition.other:
            _refuse_comparison(number, condition, evidence, known)
            continue
        _refuse_key_as_text(condition, evidence, spec, known)
        _refuse_unmatched(number, condition, evidence, spec)
        words = [text for text in condition.wanted if as_number(text) is None]
        if condition.operator == "=":  # one reading of the value is enough
            is_met = any((key, word) in evidence.found for word in words)
            words = [] if is_met or len(words) < len(condition.wanted) else words[-1:]
        if condition.operator == "~" or not words:
            continue
        names = {*evidence.texts.get(key, ()), *(spec.class_names.values() if is_class else ())}
        has_names = not all(map(values.is_number, names))
        if key in evidence.numbers and (condition.operator in ORDERINGS or not has_names):
            raise TfrecError(f'--where: "{key}" holds numbers, and "{words[0]}" is none')
        unknown = [
            word for word in words if word not in names and (key, word) not in evidence.found
        ]
        is_named = is_class or (key == SPLIT and key not in evidence.keys)
        if unknown and is_named and condition.operator not in ORDERINGS:
            noun = "class" if is_class else SPLIT
            raise TfrecError(
                f'--where: there is no {noun} "{unknown[0]}" (found: {some_of(sorted(names), 20)})'
                f"{suggestion(unknown[0], names)}"
            )


def _refuse_comparison(
    number: int, condition: Condition, evidence: Evidence, known: Collection[str]
) -> None:
    key, other = condition.keys
    if other not in evidence.keys and other != SPLIT:
        word = "not in" if condition.is_negated else "in"
        raise TfrecError(
            f'--where: no record has "{other}" {found_keys(other, known)}',
            [f"for the text itself, write '{key} {word} {{{other}}}'"]
            * (condition.operator == "="),
        )
    if (number, AMBIGUOUS) in evidence.compared:
        raise TfrecError(
            f"--where: in {condition.text}, a number can be a class's name or its id; "
            "write label_name or label_id"
        )
    if (number, INCOMPARABLE) in evidence.compared and (number, COMPARED) not in evidence.compared:
        raise TfrecError(
            f'--where: of "{key}" and "{other}", one holds numbers and the other words; '
            "{label} compares with ids, and with names where the classes have them"
        )


def _refuse_key_as_text(
    condition: Condition, evidence: Evidence, spec: RecordSpec, known: Collection[str]
) -> None:
    """`pred!=label` holds for every record, and is hardly meant so."""
    if condition.operator not in ("=", *ORDERINGS):
        return
    key, word = condition.key, condition.wanted[-1]
    is_key = key_for(word, spec, known) in (*evidence.keys, *known) and as_number(word) is None
    is_class = spec[key].role in CLASS_ROLES and word in spec.class_names.values()
    if is_key and not (is_class or (key, word) in evidence.found):
        start = condition.text.rpartition(word)[0]
        raise TfrecError(
            f'--where: "{word}" is a feature, and no value of "{key}"; '
            f"to compare the two, write '{start}{{{word}}}'"
        )


def _refuse_unmatched(
    number: int, condition: Condition, evidence: Evidence, spec: RecordSpec
) -> None:
    by_name, is_strict = lists_names(condition, spec), must_match(condition, spec)
    missed = []
    for line in condition.wanted if by_name or is_strict else ():
        if by_name:
            found = evidence.matches.get((number, normalised(line, is_path=True)))
        else:
            value = as_number(line)
            forms = (line,) if value is None else (line, value, as_float32(value))
            found = () if any((number, form) in evidence.matches for form in forms) else None
        if found and len(found) > 1:
            raise TfrecError(f'--where: "{line}" can be {told_apart(*found)}; give the whole name')
        missed += [line] * (found is None)
    if is_strict and len(missed) > (len(condition.wanted) - 1) * (condition.operator == "="):
        texts, file = evidence.texts.get(condition.key, ()), condition.file
        advice = f"; write @?{file} if it also lists others" if file else ""
        advice = advice or "; write it as SPLIT/NUMBER, counted from 0" * condition.by_place
        lines = f"{plural(len(missed), 'line')} of {file}" if file else some_of(missed[-3:])
        raise TfrecError(
            f'--where: no "{condition.key}" matches {lines}{advice}',
            [f'"{line}"{suggestion(line, texts)}' for line in missed[:_MOST_LISTED]],
        )


def why_none_holds(conditions: Sequence[Condition], evidence: Evidence) -> Iterator[str]:
    failing = [one for number, one in enumerate(conditions) if not evidence.held[number]]
    for condition in failing:
        key, texts = condition.key, evidence.texts.get(condition.key, set())
        remark = f'none has {condition.text}: "{key}"'
        if condition.other:
            yield f"none has {condition.text}"
        elif key in evidence.numbers:
            least, most = evidence.numbers[key]
            yield f"{remark} runs from {least:.7g} to {most:.7g}"
        else:
            near = suggestion(condition.wanted[0], texts) if condition.wanted else ""
            yield f"{remark} holds {some_of(sorted(texts), 5) or 'nothing'}{near}"
    if not failing:
        yield "each --where holds for some, and none has them all; for either, use 'KEY in a,b'"
