"""A manifest's features as JSON, in the spelling that every release reads."""

from collections.abc import Mapping
from typing import Any, TypedDict

from tfrec_cli.core import values
from tfrec_cli.core.typed import as_typed
from tfrec_cli.core.values import ValueType
from tfrec_cli.features.spec import COLUMN, FeatureSpec
from tfrec_cli.schemas.keys import OBJECT_PREFIXES

_PAIRED = "paired_"  # so that no reader takes such a role for the first image's


class _StoredFeature(TypedDict, total=False):
    type: ValueType | None
    role: str | None
    list: bool
    per_object: bool
    optional: bool
    image: str | None
    encoding: str | None
    dtype: str | None
    shape: tuple[int | None, ...] | None
    names: tuple[str, ...]  # this and the next stay in the details, for the keypoints
    flip_idx: tuple[int, ...] | None


def feature_from_json(key: str, document: Mapping[str, Any]) -> FeatureSpec:
    stored = as_typed(document, _StoredFeature)
    role, is_list = stored.get("role"), stored.get("list", False)
    role = role.removeprefix(_PAIRED) if role and stored.get("image") else role
    if stored.get("dtype") not in (None, *values.DTYPES):
        raise ValueError(f'"{key}" has the dtype {stored["dtype"]}')
    details = document.keys() - (stored.keys() - {"names", "flip_idx"})
    return FeatureSpec(
        key,
        stored.get("type"),
        role,
        is_list,
        per_object=stored.get("per_object", _is_per_object_by_default(key, role, is_list)),
        optional=stored.get("optional", False),
        image=stored.get("image"),
        encoding=stored.get("encoding"),
        dtype=stored.get("dtype"),
        shape=stored.get("shape") or None,
        details={name: value for name, value in document.items() if name in details},
    )


def feature_as_json(spec: FeatureSpec) -> dict[str, Any]:
    role = _PAIRED + spec.role if spec.image and spec.role else spec.role
    stored: dict[str, Any] = {"type": spec.type, "role": role}
    if spec.is_list:
        stored["list"] = True
        if spec.per_object != _is_per_object_by_default(spec.key, spec.role, True):
            stored["per_object"] = spec.per_object
    given = {"image": spec.image, "encoding": spec.encoding, "optional": spec.optional}
    stored |= {name: value for name, value in given.items() if value}
    if spec.shape or spec.dtype:
        stored |= {"shape": spec.shape and list(spec.shape), "dtype": spec.dtype}
    return stored | dict(spec.details)


def _is_per_object_by_default(key: str, role: str | None, is_list: bool) -> bool:
    return (is_list and role != COLUMN) or key.startswith(OBJECT_PREFIXES)
