"""A record's final keys: the schema's, those of other fields, then the user's changes."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import NamedTuple

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.renaming import Renaming
from tfrec_cli.core.sample import Field
from tfrec_cli.core.text import some_of, suggestion
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.spec import CONSTANT, FeatureSpec
from tfrec_cli.features.value import typed_values
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.schemas.keys import SCHEMAS, Schema

_SCHEMA_ROLES = {role for schema in SCHEMAS.values() for role in schema.keys}


@dataclass(frozen=True, kw_only=True)
class LayoutOptions:
    """The options that change a record's keys, as the user gives them."""

    rename: str | Iterable[str] | Mapping[str, str] = ()
    set: str | Iterable[str] | Mapping[str, str | bytes | int | float] = ()
    only: str | Iterable[str] = ()
    without: str | Iterable[str] = ()


class KeyChanges(NamedTuple):
    """LayoutOptions, parsed and checked."""

    renames: Mapping[str, str] = {}
    constants: Mapping[str, Feature] = {}
    only: Sequence[str] = ()
    without: Sequence[str] = ()
    earlier: Renaming = Renaming()  # of a dataset that grows, for the keys that these leave alone

    @classmethod
    def of(cls, options: LayoutOptions) -> "KeyChanges":
        pairs = values.assignments("--rename", options.rename)
        renames = {old: str(new) for old, new in pairs.items()}
        if not all(renames.values()):
            raise UsageError(
                "--rename: expected OLD=NEW; to leave a key out, use --only or --without"
            )
        settings = values.assignments("--set", options.set)
        constants = {key: _constant(key, value) for key, value in settings.items()}
        if clashes := sorted(constants.keys() & renames.values()):
            raise UsageError(f'--rename and --set both give a feature "{clashes[0]}"')
        return cls(renames, constants, values.names(options.only), values.names(options.without))

    def with_groups(self, keys: Collection[str]) -> "KeyChanges":
        """A name that is no key, such as `steps/observation`, stands for all keys under it."""

        def under(name: str, known: Collection[str]) -> list[str]:
            inner = [key for key in known if key.startswith(f"{name}/")]
            return [name] if name in known or not inner else inner

        renames = {
            key: new + key.removeprefix(old)
            for old, new in self.renames.items()
            for key in under(old, keys)
        }
        final = [*(renames.get(key, key) for key in keys), *self.constants]
        only, without = (
            [key for name in names for key in under(name, final)]
            for names in (self.only, self.without)
        )
        return self._replace(renames=renames, only=only, without=without)

    def with_types(self, dtypes: Mapping[str, str]) -> "KeyChanges":
        """A constant under a declared key gets that key's type."""
        return self._replace(
            constants={
                key: _typed(key, one, dtypes.get(key)) for key, one in self.constants.items()
            }
        )

    def final_keys(self, keys: Collection[str], listener: Listener) -> dict[str, str]:
        """The new key of each feature that stays. The constants are not among them."""
        _check_known("--rename", self.renames, keys)
        outcomes = {key: self.renames.get(key) or self.earlier(key) for key in keys}
        renamed = {key: new for key, new in outcomes.items() if new is not None}
        if twice := [key for key, count in Counter(renamed.values()).items() if count > 1]:
            raise UsageError(f'--rename: two features would be called "{twice[0]}"')
        known = [*(new or key for key, new in outcomes.items()), *self.constants]
        _check_known("--only", self.only, known)
        _check_known("--without", self.without, known)
        if known and not any(map(self.keeps, known)):
            raise UsageError("--without leaves no feature")
        for key in filter(self.keeps, sorted(self.constants.keys() & renamed.values())):
            listener.note(f'--set replaces the feature "{key}"')
        return {
            k: new for k, new in renamed.items() if self.keeps(new) and new not in self.constants
        }

    def keeps(self, key: str) -> bool:
        return key not in self.without and (not self.only or key in self.only)

    @property
    def kept_constants(self) -> dict[str, Feature]:
        return {key: feature for key, feature in self.constants.items() if self.keeps(key)}


class Layout(NamedTuple):
    """Where in a record each role of each field goes."""

    keys: dict[Field, dict[str, tuple[str, ValueType | None]]]  # the key and type, by role
    defaults: dict[str, Feature]  # the constants, and an empty list for each property of objects
    feature_lists: frozenset[str] = frozenset()  # the keys that have a step for each value

    def example(self, features: dict[str, Feature]) -> Example:
        lists = {key: features.pop(key) for key in self.feature_lists if key in features}
        steps = {key: [Feature(kind, [one]) for one in own] for key, (kind, own) in lists.items()}
        return Example(features, steps or None)

    def main_key(self, field: Field) -> str:
        """The key of a field's values; any further ones describe them."""
        key, _ = next(iter(self.keys[field].values()))
        return key


def lay_out(
    fields: Mapping[Field, Mapping[str, FeatureSpec]],
    schema: Schema,
    changes: KeyChanges,
    listener: Listener,
) -> tuple[Layout, dict[str, FeatureSpec]]:
    """Give keys to the roles of some fields. Return the layout, and the spec of each key."""
    owners = _default_keys(fields, schema, listener)
    owners = {new: owners[key] for key, new in changes.final_keys(owners, listener).items()}
    keys = {owner: key for key, owner in owners.items()}
    layout, specs = Layout({field: {} for field in fields}, changes.kept_constants), {}
    for key in sorted((*owners, *layout.defaults)):
        if key not in owners:
            specs[key] = FeatureSpec(key, changes.constants[key].kind, CONSTANT)
            continue
        field, role = owners[key]
        spec = fields[field][role]
        if spec.image and not (image := keys.get((field, "image"))):
            continue  # it would describe an image that is left out
        specs[key] = spec = replace(spec, key=key, image=spec.image and image)
        is_fixed = role in schema.fixed and not spec.image
        if is_fixed or spec.per_object:
            layout.defaults[key] = Feature(spec.type, schema.fixed.get(role, []))
        if not is_fixed:
            layout.keys[field][role] = key, spec.type
    lists = frozenset(key for key, spec in specs.items() if spec.in_sequence)
    return layout._replace(feature_lists=lists), specs


def _default_keys(
    fields: Mapping[Field, Mapping[str, FeatureSpec]], schema: Schema, listener: Listener
) -> dict[str, tuple[Field, str]]:
    """The field and role of each key. A kind that no schema knows goes by its field's name."""
    by_name = {
        field: None
        for field, roles in fields.items()
        if _SCHEMA_ROLES.isdisjoint(roles) or any(spec.image for spec in roles.values())
    }
    placed = {role: f for f, roles in fields.items() if f not in by_name for role in roles}
    owners = {key: (placed[role], role) for role, key in schema.keys.items() if role in placed}
    for field in by_name:
        name = field.name
        while name in owners:
            name = f"table/{name}"
        if name != field.name:
            listener.note(
                f'the column "{field.name}" is stored as "{name}", as the schema has that key'
            )
        main, *others = fields[field]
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


def _typed(key: str, constant: Feature, dtype: str | None) -> Feature:
    (value,) = constant.values
    if not dtype or dtype == "string":
        return Feature("bytes", typed_values(value, "bytes")) if dtype else constant
    if dtype == "bool" and isinstance(value, bytes):
        value = {b"true": 1, b"false": 0}.get(value.lower(), value)
    is_float = "float" in dtype
    if isinstance(value, bytes) or not (is_float or float(value).is_integer()):
        raise UsageError(f'--set: "{key}" is {dtype}, and cannot hold that value')
    return Feature("float", [float(value)]) if is_float else Feature("int64", [int(value)])


def _check_known(option: str, keys: Iterable[str], known: Collection[str]) -> None:
    for key in keys:
        if key not in known:
            raise UsageError(
                f'{option}: there is no feature "{key}" (there are: {some_of(known, 30)})'
                f"{suggestion(key, known)}"
            )
