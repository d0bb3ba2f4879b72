"""A manifest's features as JSON, in the spelling that every release reads."""

from collections.abc import Mapping
from typing import Any

from tfrec_cli.features.spec import COLUMN, FeatureSpec
from tfrec_cli.schemas import OBJECT_PREFIXES

_PAIRED = "paired_"  # so that no reader takes such a role for the first image's


def feature_from_json(key: str, stored: Mapping[str, Any]) -> FeatureSpec:
    rest = dict(stored)
    role, is_list = rest.pop("role", None), bool(rest.pop("list", False))
    role = role.removeprefix(_PAIRED) if role and rest.get("image") else role
    per_object = rest.pop("per_object", _is_per_object_by_default(key, role, is_list))
    shape = rest.pop("shape", None)
    return FeatureSpec(
        key,
        role=role,
        is_list=is_list,
        per_object=per_object,
        shape=tuple(shape) if shape else None,
        optional=bool(rest.pop("optional", False)),
        **{name: rest.pop(name, None) for name in ("type", "image", "encoding", "dtype")},
        details=rest,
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
