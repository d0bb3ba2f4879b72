"""Class maps as files: labels.txt, label_map.pbtxt, and the lists that `--classes` takes."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import as_bytes
from tfrec_cli.dataset.finder import Dataset
from tfrec_cli.dataset.manifest import Manifest, read_manifest
from tfrec_cli.dataset.names import Place
from tfrec_cli.storage.textfiles import read_lines, read_text

LARGEST_LISTED_ID = 1_000_000
_PLACEHOLDER = re.compile(r"_unused_\d+")


def read_classes(path: str, encoding: str | None = None) -> dict[str, int]:
    match storage.suffix_of(path):
        case ".pbtxt":
            classes = parse_label_map(read_text(path, encoding), path)
        case ".json":
            read_text(path)  # a missing file is an error here
            manifest = read_manifest(path)
            if manifest is None:
                raise TfrecError(f"{path}: not a manifest of tfrec's")
            classes = manifest.classes
        case _:
            classes = _parse_names(read_lines(path, encoding), path)
    if not classes:
        raise TfrecError(f"{path}: it names no classes")
    return classes


def _parse_names(lines: list[str], path: str) -> dict[str, int]:
    numbered = [re.fullmatch(r"([0-9]{1,9}):(.+)", line) for line in lines]
    if all(numbered):  # TF-Slim's form
        return _distinct(((m[2].strip(), int(m[1])) for m in numbered if m), path)
    pairs = ((name, number) for number, name in enumerate(lines))
    return _distinct((pair for pair in pairs if not _PLACEHOLDER.fullmatch(pair[0])), path)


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


def parse_label_map(text: str, path: str) -> dict[str, int]:
    from google.protobuf import text_format

    try:
        items = text_format.Parse(text, _label_map_class()(), allow_unknown_field=True).item
    except (text_format.Error, ValueError, RecursionError) as error:
        raise TfrecError(f"{path}: not a label map: {str(error)[:200]}") from error
    for item in items:
        if not item.HasField("id") or item.id < 0 or not (item.name or item.display_name):
            raise TfrecError(f"{path}: every item needs a name and an id that is not negative")
    return _distinct(((_name_of(item), item.id) for item in items), path)


def _name_of(item: Any) -> str:
    """The name that annotations use. COCO's map has machine ids such as /m/01g317 in its place."""
    if item.display_name and (not item.name or item.name.startswith(("/m/", "/g/"))):
        return str(item.display_name)
    return str(item.name)


def class_sidecars(manifest: Manifest, place: Place) -> dict[str, bytes]:
    """The files that name the classes, for trainers that do not read a manifest."""
    classes, files = manifest.classes, {}
    if classes and 0 <= max(classes.values()) <= LARGEST_LISTED_ID:
        files[place.sidecar("labels.txt")] = label_lines(classes)
    if classes and manifest.schema == "detection":
        files[place.sidecar("label_map.pbtxt")] = label_map(classes)
    return files


def label_map(classes: Mapping[str, int]) -> bytes:
    items = (f"item {{\n  id: {n}\n  name: {_quoted(name)}\n}}\n" for name, n in classes.items())
    return "".join(items).encode()


def _quoted(name: str) -> str:
    """A string in protobuf's text format, which holds only valid Unicode."""

    def escaped(character: str) -> str:
        if character in "'\\":
            return f"\\{character}"
        if character.isprintable():
            return character
        return "".join(f"\\{byte:03o}" for byte in character.encode())

    valid = name.encode(errors="backslashreplace").decode()
    return f"'{''.join(map(escaped, valid))}'"


def label_lines(classes: Mapping[str, int]) -> bytes:
    names = {number: " ".join(name.splitlines()) for name, number in classes.items()}
    lines = (names.get(number, f"_unused_{number}") for number in range(max(names) + 1))
    return as_bytes("\n".join(lines) + "\n")


def classes_of(dataset: Dataset) -> dict[str, int]:
    """The class map in a dataset's manifest, or in a label map that lies beside its shards."""
    if dataset.manifests:
        return dataset.manifest.classes if dataset.manifest else {}
    folder = storage.parent(dataset.shards[0].name)
    maps = [name for name in dataset.folders.get(folder, ()) if name.endswith("label_map.pbtxt")]
    try:
        return read_classes(storage.join(folder, maps[0])) if len(maps) == 1 else {}
    except TfrecError:  # the records are readable without it
        return {}
