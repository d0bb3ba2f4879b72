"""Which keys of anyone's records hold the label, the file name, the size and the boxes."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tfrec_cli.features.boxes import CORNERS
from tfrec_cli.features.label import is_one_hot, unpack_label
from tfrec_cli.features.ragged import partial_kinds
from tfrec_cli.features.spec import PAIR_ROLES, FeatureSpec, RecordSpec
from tfrec_cli.records.example import Example
from tfrec_cli.records.tensors import read_tensor
from tfrec_cli.schemas.keys import MODEL_KEYS

_Column = list[Sequence[Any]]  # one feature's values in each record
_LONGEST_NAME, _LARGEST_LABEL = 300, 1 << 20
_FIRST_IMAGES = {"image", MODEL_KEYS["image"]}
_PACKED_DTYPES = ("float64", "float32", "int64", "int32", "uint8")


def _one_each(column: _Column) -> bool:
    return all(len(found) <= 1 for found in column)


def _are_shapes(column: _Column) -> bool:
    return all(len(found) in (2, 3) for found in column)


def _are_names(column: _Column) -> bool:
    return all(len(name) < _LONGEST_NAME and b"\0" not in name for row in column for name in row)


def _are_labels(column: _Column) -> bool:
    """One class for each record: not a mask, a list of tags or a quantity."""
    firsts = [found[0] for found in column if found]
    if firsts and isinstance(firsts[0], bytes):
        return _one_each(column) and (
            _are_names(column)
            or packed_dtype(column) is not None
            or _are_tensors_of_classes(firsts)
        )
    if _one_each(column):
        return all(float(first).is_integer() for first in firsts)
    return all(map(is_one_hot, column))


def _are_tensors_of_classes(blobs: Sequence[bytes]) -> bool:
    return all(
        tensor
        and (
            tensor.dtype == "string"
            or unpack_label(bytes(tensor.content), tensor.dtype) is not None
        )
        for tensor in (read_tensor(blob) if len(blob) < _LARGEST_LABEL else None for blob in blobs)
    )


class _Rule(NamedTuple):
    kinds: tuple[str, ...]
    patterns: tuple[str, ...]  # for the key, the likeliest first
    fits: Callable[[_Column], bool] = bool


_OWNER = r"((image|img|im)[/_.]?)?"
_ANY_OWNER = r"(?!.*(object|box|mask))(.*[/_]|orig|original)"  # perhaps of something else
_HEIGHT, _WIDTH = "(height|h|(n|num)?_?rows?)", "(width|w|(n|num)?_?col(umn)?s?)"
_CLASS_NAME = r"(label|class|category)[/_]?(name|text|str)"
_RULES = {
    "height": _Rule(
        ("int64",), (_OWNER + "height", _OWNER + _HEIGHT, _ANY_OWNER + "(height|h|rows)"), _one_each
    ),
    "width": _Rule(
        ("int64",), (_OWNER + "width", _OWNER + _WIDTH, _ANY_OWNER + "(width|w|cols)"), _one_each
    ),
    "channels": _Rule(("int64",), (_OWNER + "((n|num)_?)?(channels?|depth|c|d|bands)",), _one_each),
    "shape": _Rule(("int64",), (r"(?!.*mask).*(shape|dims?)", _OWNER + "size"), _are_shapes),
    "dtype": _Rule(("bytes",), (_OWNER + "dtype",)),
    "mask_dtype": _Rule(("bytes",), ("mask[/_]?dtype",)),
    "format": _Rule(("bytes",), (_OWNER + "format",), _are_names),
    "label": _Rule(
        ("int64", "bytes", "float"),
        (
            r"labels?",
            r"class|target|y",
            r"(?!.*(object|box|mask)).*(label|class|category)(s|_?id|_?idx|_?index|s?_raw)?",
        ),
        _are_labels,
    ),
    "label_name": _Rule(("bytes",), (r"(?!.*object).*" + _CLASS_NAME,), _are_names),
    "filename": _Rule(("bytes",), (r".*file_?(name|path)", _OWNER + "(name|path|id)"), _are_names),
    **{
        corner: _Rule(("float", "int64"), (rf"(.*[/_])?{corner[0]}_?{corner[1:]}s?",))
        for corner in CORNERS
    },
    "boxes": _Rule(("float",), ("objects/bbox",)),  # as TFDS has them
    "object_area": _Rule(("int64", "float"), ("objects/area",)),
    "object_label": _Rule(("int64",), (r".*objects?/(.*/)?label",)),
    "object_name": _Rule(("bytes",), (r".*objects?/(.*/)?" + _CLASS_NAME,), _are_names),
}


def packed_dtype(labels: Sequence[Sequence[Any]]) -> str | None:
    """The widest dtype under which every label is a class id, unless they are text or numbers."""
    blobs = [found[0] for found in labels if len(found) == 1 and isinstance(found[0], bytes)]
    is_binary = any(min(blob[:_LARGEST_LABEL], default=32) < 9 for blob in blobs)
    if not is_binary or len(set(map(len, blobs))) != 1:
        return None
    for dtype in _PACKED_DTYPES:
        if all(unpack_label(blob, dtype) is not None for blob in blobs):
            return dtype
    return None


def tensor_dtypes(examples: Sequence[Example]) -> dict[str, str]:
    """The dtype of each feature whose values are all from `tf.io.serialize_tensor`."""
    found: dict[str, set[str | None]] = defaultdict(set)
    for example in examples:
        for key, (kind, blobs) in example.all_features():
            if kind == "bytes" and None not in found[key]:
                found[key].update(
                    one and one.dtype for one in map(read_tensor, filter(None, blobs))
                )
    return {
        key: dtype for key, dtypes in found.items() if len(dtypes) == 1 and (dtype := dtypes.pop())
    }


def guess_roles(examples: Sequence[Example]) -> dict[str, str]:
    """The role of each key that has one, by its name and its values."""
    columns: dict[tuple[str, str], _Column] = {}
    for example in examples:
        for key, (kind, found) in example.features.items():
            if kind:
                columns.setdefault((key, kind), []).append(found)
    keys = {key for key, _ in columns}
    # Images are found by their content, whatever their keys.
    roles = {
        role: key
        for role, key in MODEL_KEYS.items()
        if key in keys and role not in ("image", "mask")
    }
    shortest_first = sorted(columns, key=lambda column: (len(column[0]), column))  # the most exact
    for role, rule in _RULES.items():
        matches = (
            key
            for pattern in rule.patterns
            for key, kind in shortest_first
            if key not in roles.values()
            and kind in rule.kinds
            and re.fullmatch(pattern, key.lower())
            and rule.fits(columns[key, kind])
        )
        if role not in roles and (match := next(matches, None)):
            roles[role] = match
    return {key: role for role, key in roles.items()}


def with_guessed_roles(
    spec: RecordSpec, examples: Sequence[Example], keys: Collection[str]
) -> RecordSpec:
    """Give some keys the roles that no other has."""
    spec = spec.updated(
        replace(spec[key], role=role, is_list=spec[key].is_list or role in CORNERS, basis="name")
        for key, role in guess_roles(examples).items()
        if key in keys and not (spec.key(role) or spec[key].has_meaning)
    )
    return spec.updated(_further_images(spec, keys))


def without_partial_boxes(spec: RecordSpec) -> RecordSpec:
    """A corner needs the other three, an area needs a box, and a ragged list its counts."""
    idle = [] if all(map(spec.key, CORNERS)) else spec.keys(CORNERS)
    if not (spec.key("boxes") or len(spec.keys(CORNERS)) == len(CORNERS)):
        idle += spec.keys(["object_area"])
    # Asking the kinds imports all of them, and only a guessed role can be taken back.
    is_guessed = any(o.per_object and o.has_meaning and not o.type for o in spec.specs.values())
    for kind in partial_kinds(spec) if is_guessed else ():
        idle += spec.keys(kind.roles)
    return spec.updated(
        replace(spec[key], role=None, is_list=False) for key in idle if not spec[key].type
    )


def _further_images(spec: RecordSpec, keys: Collection[str]) -> Iterator[FeatureSpec]:
    """Those that tfrec has stored beside a first image, in shards that have lost their manifest."""
    if _FIRST_IMAGES.isdisjoint(spec.specs):
        return
    for image in sorted(set(keys) - _FIRST_IMAGES):
        own = {f"{image}/{role}": role for role in PAIR_ROLES if f"{image}/{role}" in keys}
        is_whole = set(own.values()) >= set(PAIR_ROLES) - {"dtype"}
        if is_whole and spec.key("height") not in own and "mask" not in image:
            for key, role in (own | {image: "image"}).items():
                yield replace(spec[key], role=role, image=image, basis="name")
