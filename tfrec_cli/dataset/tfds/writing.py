"""The files with which TFDS loads a dataset, by its folder or by its name."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.text import as_bytes, valid_text
from tfrec_cli.dataset.classfiles import LARGEST_LISTED_ID, label_lines
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.dataset.tfds.description import METADATA_FILE, TfdsDescription
from tfrec_cli.dataset.tfds.featuretree import tree_of
from tfrec_cli.dataset.tfds.splits import FEATURES_FILE, INFO_FILE, VERSION
from tfrec_cli.records.framing import OVERHEAD

_NAME = re.compile("[a-z][a-z0-9_]*")  # TFDS changes capitals when it looks a name up
_POSITION = "{index}-of-{total}"
_FIRST_VERSION = "1.0.0"
# What stays true of a part of the records, or of changed ones.
_KEPT = (
    *("name", "version", "description", "citation", "releaseNotes", "location"),
    *("redistributionInfo", "disableShuffling"),
)


def folder_by_name(out: str, name: str) -> str:
    """Where `tfds.builder(name, data_dir=out)` looks. OUT may spell a part of that way itself."""
    if not _NAME.fullmatch(name):
        raise UsageError(f'--name: TFDS needs small letters, digits and "_", not "{name}"')
    last = storage.name_of(out := storage.normal(out))
    if VERSION.fullmatch(last):
        return out
    return storage.join(out, *([] if last == name else [name]), _FIRST_VERSION)


def obstacles_in_files(splits: Iterable[str], template: str, compression: str) -> Iterator[str]:
    """Why TFDS would not load such shards."""
    for split in splits:
        if split == "all" or not re.fullmatch(r"[\w-]+", split, re.ASCII):
            yield f'TFDS cannot have a split named "{split}"'
    if compression != "none":
        yield "TFDS cannot read compressed shards; leave out --compression"
    fields = re.findall(r"\{index\}-of-\{total\}|\{split\}|[{}]", template)
    if sorted(fields) != [_POSITION, "{split}"]:
        yield f"--shard-name must hold {{split}} and {_POSITION}, once each"


def obstacles_in_features(manifest: Manifest) -> Iterator[str]:
    """Why features.json cannot say what a manifest does."""
    if not manifest.features:
        yield "nothing describes these records' features; add --schema"
    if manifest.schema == "video":
        yield "TFDS cannot read SequenceExamples"
    for key, feature in manifest.features.items():
        if feature.encoding == "raw":
            yield "TFDS decodes only JPEG and PNG; use --encoding png"
        if feature.optional:
            yield lacking(key)
    yield from obstacles_in_classes(manifest.classes)


def lacking(key: str) -> str:
    return (
        f'TFDS needs every feature in every record, and some lack "{key}"; '
        f"leave it out with --without {key}, or convert those samples separately"
    )


def obstacles_in_classes(classes: dict[str, int]) -> Iterator[str]:
    """TFDS numbers the names by their lines, which it trims, and it drops blank ones."""
    if any(not 0 <= number <= LARGEST_LISTED_ID for number in classes.values()):
        yield f"class ids must run from 0 to {LARGEST_LISTED_ID:,}"
    elif any(valid_text(name) != name for name in classes):
        yield "a class name is not UTF-8; see --text-encoding"
    elif classes:
        lines = Counter(map(str.strip, label_lines(classes).decode().splitlines()))
        for name in (name for name, count in lines.items() if not name or count > 1):
            yield f'TFDS needs class names that differ by more than spaces: "{name}"'


def feature_files(description: TfdsDescription) -> dict[str, bytes]:
    files = {FEATURES_FILE: _json(tree_of([one.path for one in description.features]))}
    for one in (one for one in description.features if one.class_names):
        files[one.names_file] = as_bytes("".join(f"{name}\n" for name in one.class_names))
    return files | ({METADATA_FILE: description.metadata} if description.metadata else {})


def info_file(
    description: TfdsDescription, manifest: Manifest, folder: str, template: str, name: str | None
) -> dict[str, bytes]:
    old = description.info
    info = {"name": "tfrec_dataset", "version": _FIRST_VERSION, "fileFormat": "tfrecord"}
    info |= {key: old[key] for key in _KEPT if key in old}
    info |= _identity_by_folder(folder, old.get("configName")) | ({"name": name} if name else {})
    rest: dict[str, Any] = {"splits": [_split(one, manifest, template) for one in manifest.splits]}
    names = {node.name for one in description.features for node in one.path[1:2]}
    if (supervised := old.get("supervisedKeys")) and names.issuperset(_texts_in(supervised)):
        rest["supervisedKeys"] = supervised
    return {INFO_FILE: _json(info | rest)}


def _identity_by_folder(folder: str, config: str | None) -> dict[str, str]:
    """TFDS finds a dataset at NAME/VERSION or NAME/CONFIG/VERSION, and holds it to these."""
    *_, third, second, version = "", "", *storage.absolute(folder).split("/")
    if not VERSION.fullmatch(version):
        return {}
    name, found = (third, {"configName": second}) if second == config else (second, {})
    return {"version": version, **found, **({"name": name} if _NAME.fullmatch(name) else {})}


def _texts_in(document: Any) -> list[Any]:
    if not isinstance(document, list | Mapping):
        return [document]
    items = document.values() if isinstance(document, Mapping) else document
    return [text for item in items for text in _texts_in(item)]


def _split(name: str, manifest: Manifest, template: str) -> dict[str, Any]:
    shards = [shard for shard in manifest.shards if shard.split == name]
    in_their_words = template.replace(_POSITION, "{SHARD_X_OF_Y}").replace("{split}", "{SPLIT}")
    return {
        "name": name,
        "shardLengths": [str(shard.records) for shard in shards],
        "numBytes": str(sum(shard.bytes - OVERHEAD * shard.records for shard in shards)),
        "filepathTemplate": in_their_words,
    }


def _json(document: Mapping[str, Any]) -> bytes:
    return json.dumps(document, indent=2).encode()
