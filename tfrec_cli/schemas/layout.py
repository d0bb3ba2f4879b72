"""A record's final keys: the schema's, a table's other columns, then --rename, --set and --only."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from tfrec_cli.core import values
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.text import as_bytes, some_of, suggestion
from tfrec_cli.records.example import Feature
from tfrec_cli.schemas import models, simple
from tfrec_cli.schemas.schema import Features, Item, Schema

SCHEMAS: dict[str, Schema] = {
    "simple": simple.SCHEMA,
    "imagenet": models.IMAGENET,
    "detection": models.DETECTION,
    "deeplab": models.DEEPLAB,
}


@dataclass(frozen=True, kw_only=True)
class LayoutOptions:
    rename: str | Iterable[str] | Mapping[str, str] = ()
    set: str | Iterable[str] | Mapping[str, str | bytes | int | float] = ()
    only: str | Iterable[str] = ()


class ColumnKey(NamedTuple):
    key: str
    kind: values.ValueType
    is_list: bool


class Layout(NamedTuple):
    schema: str
    renames: dict[str, str]
    constants: Features
    only: tuple[str, ...]
    columns: Mapping[str, ColumnKey] = {}

    @classmethod
    def of(cls, options: LayoutOptions) -> "Layout":
        pairs = values.assignments("--rename", options.rename)
        renames = {old: str(new) for old, new in pairs.items()}
        if not all(renames.values()):
            raise UsageError("--rename: expected OLD=NEW; to leave a key out, use --only")
        settings = values.assignments("--set", options.set)
        constants = {key: _constant(key, value) for key, value in settings.items()}
        if clashes := sorted(constants.keys() & renames.values()):
            raise UsageError(f'--rename and --set both give a feature "{clashes[0]}"')
        return cls("simple", renames, constants, tuple(values.names(options.only)))

    def features(self, item: Item, cells: Iterable[tuple[str, Any]] = ()) -> Features:
        features = SCHEMAS[self.schema].build(item)
        for name, cell in cells:
            column = self.columns.get(name)
            if column and (cell != "" or column.kind == "bytes"):
                features[column.key] = typed_feature(cell, column.kind)
        if self.renames:
            features = {self.renames.get(key, key): value for key, value in features.items()}
        features |= self.constants
        if self.only:
            return {key: features[key] for key in self.only if key in features}
        return features

    def describe(self, model: Item) -> dict[str, dict[str, Any]]:
        """Each final key's type and role, given an item with every part. Checks the options too."""
        schema = SCHEMAS[self.schema]
        specs: dict[str, dict[str, Any]] = {}
        for key, feature in schema.build(model).items():
            specs[key] = {"type": feature.kind, "role": schema.roles[key]}
            specs[key] |= {"list": True} if key.startswith("image/object/") else {}
        for column in self.columns.values():
            specs[column.key] = {"type": column.kind, "role": "column"}
            specs[column.key] |= {"list": True} if column.is_list else {}
        _check_known("--rename", self.renames, specs)
        renamed = [self.renames.get(key, key) for key in specs]
        if twice := [key for key in renamed if renamed.count(key) > 1]:
            raise UsageError(f'--rename: two features would be called "{twice[0]}"')
        specs = dict(zip(renamed, specs.values(), strict=True))
        specs |= {
            key: {"type": value.kind, "role": "constant"} for key, value in self.constants.items()
        }
        _check_known("--only", self.only, specs)
        return {key: specs[key] for key in sorted(set(self.only) or specs)}


def _constant(key: str, value: object) -> Feature:
    if isinstance(value, bytes):
        return Feature("bytes", [value])
    if not isinstance(value, str | Real):
        raise UsageError(f'--set: "{key}" must be a number or text, not {value!r:.60}')
    text = str(int(value) if isinstance(value, bool) else value)
    return typed_feature(text, values.type_of_text(text))


def typed_feature(cell: Any, kind: values.ValueType) -> Feature:
    cells = cell if isinstance(cell, list) else [cell]
    if kind == "bytes":
        return Feature(kind, [c if isinstance(c, bytes) else as_bytes(str(c)) for c in cells])
    return Feature(kind, list(map(int if kind == "int64" else float, cells)))


def _check_known(option: str, keys: Iterable[str], known: Mapping[str, object]) -> None:
    for key in keys:
        if key not in known:
            raise UsageError(
                f'{option}: there is no feature "{key}" (there are: {some_of(known, 30)})'
                f"{suggestion(key, known)}"
            )
