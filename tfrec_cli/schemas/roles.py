"""Which keys of anyone's records hold the label, the file name, the size and the boxes."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tfrec_cli.records.example import Example
from tfrec_cli.schemas.models import ROLES

_OWNER = r"((image|img|im|orig|original)[/_.]?)?"
# role: the type of its values, and patterns for its key, the likeliest first
_PATTERNS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "height": (
        ("int64",),
        (_OWNER + "(height|h|n?_?rows)", r"(?!.*(object|box|mask)).*[/_]height"),
    ),
    "width": (
        ("int64",),
        (_OWNER + "(width|w|n?_?col(umn)?s)", r"(?!.*(object|box|mask)).*[/_]width"),
    ),
    "channels": (("int64",), (_OWNER + "((n|num)_?)?(channels?|depth|c|d|bands)",)),
    "shape": (("int64",), (r"(?!.*mask).*(shape|dims?)", _OWNER + "size")),
    "dtype": (("bytes",), (_OWNER + "dtype",)),
    "label": (
        ("int64", "bytes", "float"),
        (
            r"labels?",
            r"class|target|y",
            r"(?!.*(object|box|name|text|raw|mask)).*(label|class|category)(s|_?id)?",
        ),
    ),
    "label_name": (("bytes",), (r"(?!.*object).*(label|class|category)[/_]?(name|text|str)",)),
    "filename": (("bytes",), (r".*file_?(name|path)", _OWNER + "(name|path|id)")),
    **{
        corner: (("float", "int64"), (rf"(.*[/_])?{corner[0]}_?{corner[1:]}s?",))
        for corner in ("xmin", "ymin", "xmax", "ymax")
    },
    "boxes": (("float",), (r"objects/bbox",)),  # TFDS: ymin, xmin, ymax, xmax for each object
    "object_label": (("int64",), (r".*objects?/(.*/)?label",)),
}


def find_roles(
    examples: Sequence[Example], described: Mapping[str, Mapping[str, Any]]
) -> dict[str, str]:
    """Map each role to its key: by the manifest where there is one, else by the keys' names."""
    if described:
        return {str(spec.get("role")): key for key, spec in described.items()}
    present = {key: f for example in examples for key, f in example.features.items() if f.kind}
    roles = {
        role: key for key, role in ROLES.items() if key in present and role not in ("image", "mask")
    }
    for role, (kinds, patterns) in _PATTERNS.items():
        free = [
            key
            for key in sorted(present)
            if key not in roles.values() and present[key].kind in kinds
        ]
        fitting = [key for key in free if _fits(role, present[key].values)]
        matches = (
            key for pattern in patterns for key in fitting if re.fullmatch(pattern, key.lower())
        )
        if role not in roles and (key := next(matches, None)):
            roles[role] = key
    if not all(corner in roles for corner in ("xmin", "ymin", "xmax", "ymax")):
        roles = {role: key for role, key in roles.items() if role[1:] not in ("min", "max")}
    return roles


def _fits(role: str, sample: Sequence[Any]) -> bool:
    if role == "shape":
        return len(sample) in (2, 3)
    if role in ("height", "width", "channels"):
        return len(sample) == 1
    if role in ("label", "label_name", "filename") and sample and isinstance(sample[0], bytes):
        return (
            len(sample[0]) < 300 and b"\0" not in sample[0]
        )  # else it is a mask, or packed numbers
    return role != "label" or len(sample) <= 1 or sum(sample) == max(sample) == 1
