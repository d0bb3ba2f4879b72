"""A record's final keys: the schema's, those of other fields, then --rename, --set and --only."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.sample import Field
from tfrec_cli.core.text import some_of, suggestion
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.spec import CONSTANT, FeatureSpec
from tfrec_cli.features.value import typed_values
from tfrec_cli.records.example import Feature
from tfrec_cli.schemas import SCHEMAS, Schema

_SCHEMA_ROLES = {role for schema in SCHEMAS.values() for role in schema.keys}


@dataclass(frozen=True, kw_only=True)
class LayoutOptions:
    """The options that change a record's keys, as the user gives them."""

    rename: str | Iterable[str] | Mapping[str, str] = ()
    set: str | Iterable[str] | Mapping[str, str | bytes | int | float] = ()
    only: str | Iterable[str] = ()


class KeyChanges(NamedTuple):
    """LayoutOptions, parsed and checked."""

    renames: dict[str, str]
    constants: dict[str, Feature]
    only: list[str]

    @classmethod
    def of(cls, options: LayoutOptions) -> "KeyChanges":
        pairs = values.assignments("--rename", options.rename)
        renames = {old: str(new) for old, new in pairs.items()}
        if not all(renames.values()):
            raise UsageError("--rename: expected OLD=NEW; to leave a key out, use --only")
        settings = values.assignments("--set", options.set)
        constants = {key: _constant(key, value) for key, value in settings.items()}
        if clashes := sorted(constants.keys() & renames.values()):
            raise UsageError(f'--rename and --set both give a feature "{clashes[0]}"')
        return cls(renames, constants, values.names(options.only))


class Layout(NamedTuple):
    """Where in a record each role of each field goes."""

    keys: dict[Field, dict[str, tuple[str, ValueType | None]]]  # the key and type, by role
    defaults: dict[str, Feature]  # the constants, and an empty list for each property of objects


def lay_out(
    fields: Mapping[Field, Mapping[str, FeatureSpec]],
    schema: Schema,
    changes: KeyChanges,
    listener: Listener,
) -> tuple[Layout, dict[str, FeatureSpec]]:
    """Give keys to the roles of some fields. Return the layout, and the spec of each key."""
    owners = _first_keys(fields, schema, listener)
    _check_known("--rename", changes.renames, owners)
    renamed = [changes.renames.get(key, key) for key in owners]
    if twice := [key for key, count in Counter(renamed).items() if count > 1]:
        raise UsageError(f'--rename: two features would be called "{twice[0]}"')
    owners = dict(zip(renamed, owners.values(), strict=True))
    _check_known("--only", changes.only, owners | changes.constants)

    layout, specs = Layout({field: {} for field in fields}, {}), {}
    for key in sorted(set(changes.only) or {*owners, *changes.constants}):
        if key in changes.constants:
            if key in owners:
                listener.note(f'--set replaces the feature "{key}"')
            layout.defaults[key] = changes.constants[key]
            specs[key] = FeatureSpec(key, changes.constants[key].kind, CONSTANT)
            continue
        field, role = owners[key]
        specs[key] = spec = replace(fields[field][role], key=key)
        if role in schema.fixed or spec.per_object:
            layout.defaults[key] = Feature(spec.type, schema.fixed.get(role, []))
        if role not in schema.fixed:
            layout.keys[field][role] = key, spec.type
    return layout, specs


def _first_keys(
    fields: Mapping[Field, Mapping[str, FeatureSpec]], schema: Schema, listener: Listener
) -> dict[str, tuple[Field, str]]:
    """The field and role of each key. A kind that no schema knows goes by its field's name."""
    placed = {role: field for field, roles in fields.items() for role in roles}
    owners = {key: (placed[role], role) for role, key in schema.keys.items() if role in placed}
    taken = set(owners)
    for field, roles in fields.items():
        if _SCHEMA_ROLES.isdisjoint(roles):
            name = f"table/{field.name}" if field.name in taken else field.name
            if name != field.name:
                listener.note(
                    f'the column "{field.name}" is stored as "{name}", as the schema has that key'
                )
            main, *others = roles
            owners |= {name: (field, main)} | {f"{name}/{role}": (field, role) for role in others}
    return owners


def _constant(key: str, value: object) -> Feature:
    if isinstance(value, bytes):
        return Feature("bytes", [value])
    if not isinstance(value, str | Real):
        raise UsageError(f'--set: "{key}" must be a number or text, not {value!r:.60}')
    text = str(int(value) if isinstance(value, bool) else value)
    value_type = values.type_of_text(text)
    return Feature(value_type, typed_values(text, value_type))


def _check_known(option: str, keys: Iterable[str], known: Mapping[str, object]) -> None:
    for key in keys:
        if key not in known:
            raise UsageError(
                f'{option}: there is no feature "{key}" (there are: {some_of(known, 30)})'
                f"{suggestion(key, known)}"
            )
