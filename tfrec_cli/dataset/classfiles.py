"""Class maps as files: labels.txt, label_map.pbtxt, and the lists that `--classes` takes."""

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import as_bytes, valid_text
from tfrec_cli.dataset.classlists import Pairs, pairs_in_document, pairs_in_text, pairs_in_yaml
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.manifest import Manifest, read_manifest
from tfrec_cli.dataset.names import Place
from tfrec_cli.storage.textfiles import ONLY_UTF8, parse_json, read_text

LARGEST_LISTED_ID = 1_000_000
_ROLES_WITH_IDS = ("label", "object_label", "mask")
_PLACEHOLDER = re.compile(r"_unused_\d+")


class ClassFile(NamedTuple):
    """What a file says about classes."""

    classes: dict[str, int]
    aliases: dict[str, str]  # a label map's other name for a class, and the name in `classes`
    namings: frozenset[tuple[int, str]] = frozenset()  # a label map's ids with all their names


def read_classes(path: str, encoding: str | None = ONLY_UTF8) -> ClassFile:
    if (own := _own_classes(path)) is not None:
        found = ClassFile(own, {})
    elif storage.suffix_of(path) == ".pbtxt":
        found = parse_label_map(read_text(path, encoding), path)
    else:
        pairs = _pairs_in(read_text(path, encoding), path)
        found = ClassFile(_distinct((p for p in pairs if not is_placeholder(p[0])), path), {})
    if not found.classes:
        raise TfrecError(f"{path}: it names no classes")
    return found


def is_placeholder(name: str) -> bool:
    return _PLACEHOLDER.fullmatch(name) is not None


def _own_classes(path: str) -> dict[str, int] | None:
    """Those of a manifest, or of the labels.txt beside one, in which any line is a name."""
    name = re.sub(r"^labels(.*)\.txt$", r"manifest\1.json", storage.name_of(path))
    is_manifest, beside = name == storage.name_of(path), storage.join(storage.parent(path), name)
    # Another JSON file can be in another encoding, or be damaged in ways of its own.
    is_marked = (
        name.endswith(".json") and storage.is_file(beside) and b'"tfrec"' in storage.read(beside)
    )
    if not (is_marked and (manifest := read_manifest(beside))):
        return None
    classes = manifest.classes
    is_own = is_manifest or (_can_be_listed(classes) and storage.read(path) == label_lines(classes))
    return classes if is_own else None


def _pairs_in(text: str, path: str) -> Pairs:
    suffix = storage.suffix_of(path)
    if suffix == ".json":
        return pairs_in_document(parse_json(text, path), path)
    if suffix in (".yaml", ".yml"):
        return pairs_in_yaml(text, path)
    return pairs_in_text(text, path, is_table=suffix in (".csv", ".tsv"))


def _distinct(pairs: Iterable[tuple[str, int]], path: str) -> dict[str, int]:
    classes: dict[str, int] = {}
    names: dict[int, str] = {}
    for name, number in pairs:
        if name in classes:
            raise TfrecError(f'{path}: the class "{name}" is listed twice')
        if number in names:
            raise TfrecError(f'{path}: "{names[number]}" and "{name}" both have the id {number}')
        classes[name], names[number] = number, name
    return classes


@functools.cache
def _label_map_class() -> Any:
    from tfrec_cli.records.messages import message_class

    item = ["optional string name", "optional int64 id", "optional string display_name"]
    return message_class("LabelMap", {"Item": item, "LabelMap": ["repeated Item item"]})


def parse_label_map(text: str, path: str) -> ClassFile:
    from google.protobuf import text_format

    try:
        items = text_format.Parse(text, _label_map_class()(), allow_unknown_field=True).item
    except (text_format.Error, ValueError, RecursionError) as error:
        raise TfrecError(f"{path}: not a label map: {str(error)[:200]}") from error
    for item in items:
        if not item.HasField("id") or item.id < 0 or not (item.name or item.display_name):
            raise TfrecError(f"{path}: every item needs a name and an id that is not negative")
    shown = Counter(item.display_name for item in items)
    unique = {name for name, count in shown.items() if name and count == 1}
    names = [_name_of(item, unique) for item in items]
    aliases = {
        alias: name
        for item, name in zip(items, names, strict=True)
        for alias in {item.name, *unique.intersection([item.display_name])} - {"", name}
    }
    classes = _distinct(zip(names, (item.id for item in items), strict=True), path)
    namings = frozenset(
        (item.id, name) for item in items for name in (item.name, item.display_name)
    )
    return ClassFile(classes, aliases, namings)


def _name_of(item: Any, unique_display_names: Container[str]) -> str:
    """The name that people use. COCO's map has machine ids such as /m/01g317 in its place."""
    is_machine_id = item.name.startswith(("/m/", "/g/"))
    if not item.name or (is_machine_id and item.display_name in unique_display_names):
        return str(item.display_name)
    return str(item.name)


def class_sidecars(manifest: Manifest, place: Place) -> dict[str, bytes]:
    """The files that name the classes, for trainers that do not read a manifest."""
    classes, files = manifest.classes, {}
    if _can_be_listed(classes):
        files[place.sidecar("labels.txt")] = label_lines(classes)
    if classes and manifest.schema == "detection":
        files[place.sidecar("label_map.pbtxt")] = label_map(classes, _keypoints(manifest))
    return files


def _can_be_listed(classes: Mapping[str, int]) -> bool:
    return bool(classes) and 0 <= max(classes.values()) <= LARGEST_LISTED_ID


def _keypoints(manifest: Manifest) -> list[str]:
    """The Object Detection API refuses a label map that has a point under two classes."""
    specs = manifest.features.values() if len(manifest.classes) == 1 else ()
    return [
        name for one in specs if one.role == "keypoint_x" for name in one.details.get("names", ())
    ]


def label_map(classes: Mapping[str, int], keypoints: Sequence[str] = ()) -> bytes:
    points = "".join(
        f"  keypoints {{ id: {n} label: {_quoted(name)} }}\n" for n, name in enumerate(keypoints)
    )
    items = (
        f"item {{\n  id: {n}\n  name: {_quoted(name)}\n{points}}}\n" for name, n in classes.items()
    )
    return "".join(items).encode()


def _quoted(name: str) -> str:
    """A string in protobuf's text format, which holds only valid Unicode."""

    def escaped(character: str) -> str:
        if character in "'\\":
            return f"\\{character}"
        if character.isprintable():
            return character
        return "".join(f"\\{byte:03o}" for byte in character.encode())

    return f"'{''.join(map(escaped, valid_text(name)))}'"


def listed_name(name: str) -> str:
    """A name as a line of labels.txt."""
    return " ".join(valid_text(name).splitlines())


def label_lines(classes: Mapping[str, int]) -> bytes:
    return as_bytes("".join(f"{listed_name(name)}\n" for name in names_by_id(classes)))


def names_by_id(classes: Mapping[str, int]) -> list[str]:
    names = {number: name for name, number in classes.items()}
    return [names.get(number, f"_unused_{number}") for number in range(max(names) + 1)]


def classes_of(dataset: ShardSet) -> dict[str, int]:
    """The class map that holds for all of a dataset's shards, if there is one."""
    maps = _class_maps(dataset)
    is_partial = dataset.manifests and not dataset.is_listed
    if is_partial or _disagreement(maps):
        return {}
    merged = {name: number for classes in maps.values() for name, number in classes.items()}
    return dict(sorted(merged.items(), key=itemgetter(1)))


def refuse_mixed_classes(dataset: ShardSet) -> None:
    """For what pools records: their labels must mean the same."""
    features = [spec for manifest in dataset.manifests for spec in manifest.features.values()]
    has_ids = not features or any(spec.role in _ROLES_WITH_IDS for spec in features)
    if has_ids and (conflict := _disagreement(_class_maps(dataset))):
        raise TfrecError(
            f"the class maps disagree: {conflict}; convert the sources together, or each with "
            "the same --classes file"
        )
    for path, manifest in dataset.manifest_files.items():
        own_ids = any(spec.role in _ROLES_WITH_IDS for spec in manifest.features.values())
        if own_ids and not manifest.classes and any(one.classes for one in dataset.manifests):
            raise TfrecError(
                f"{path} has no names for its class ids, which need not be those of the other "
                "inputs; tfrec convert --classes FILE names them"
            )


def _class_maps(dataset: ShardSet) -> dict[str, dict[str, int]]:
    """The classes in each manifest, or beside other shards, by their file."""
    maps = {path: manifest.classes for path, manifest in dataset.manifest_files.items()}
    for folder, description in () if dataset.features else dataset.tfds_folders.items():
        if labels := next(iter(description.labels.values()), None):
            maps.pop(Place(folder).manifest, None)  # its classes may be those of a --label-key
            names = description.class_names().items()
            own = {name: number for number, name in names if not is_placeholder(name)}
            maps[storage.join(folder, labels.names_file)] = own
    return maps | {path: found.classes for path, found in _label_maps(dataset).items()}


def label_map_names(dataset: ShardSet) -> set[tuple[int, str]]:
    """Each id with each name that a label map beside the shards has for it."""
    return {naming for found in _label_maps(dataset).values() for naming in found.namings}


def _label_maps(dataset: ShardSet) -> dict[str, ClassFile]:
    maps = {}
    for folder in dict.fromkeys(storage.parent(s.name) for s in dataset.shards if not s.entry):
        found = [
            name for name in dataset.folders.get(folder, ()) if name.endswith("label_map.pbtxt")
        ]
        if len(found) == 1:
            path = storage.join(folder, found[0])
            with contextlib.suppress(TfrecError):  # the records are readable without it
                maps[path] = read_classes(path)
    return maps


def _disagreement(maps: Mapping[str, Mapping[str, int]]) -> str | None:
    names: dict[int, tuple[str, str]] = {}
    ids: dict[str, tuple[int, str]] = {}
    for path, classes in maps.items():
        for name, number in classes.items():
            other, where = names.setdefault(number, (name, path))
            if other != name:
                return f'{number} is "{other}" in {where} and "{name}" in {path}'
            first, where = ids.setdefault(name, (number, path))
            if first != number:
                return f'"{name}" is {first} in {where} and {number} in {path}'
    return None
