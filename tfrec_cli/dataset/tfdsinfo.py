"""What TFDS's own files say about the shards beside them."""

import contextlib
from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.storage.textfiles import parse_json, read_lines, read_text

INFO_FILE, FEATURES_FILE = "dataset_info.json", "features.json"
_USUAL_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_MALFORMED = (AttributeError, KeyError, IndexError, TypeError, ValueError)


def listed_shards(path: str) -> dict[str, int] | None:
    """The number of records of each shard, by its name. None if the file lists no TFRecords."""
    info = parse_json(read_text(path), path)
    # Hugging Face's file of this name has its splits in an object.
    if not (isinstance(info, dict) and isinstance(info.get("splits"), list)):
        return None
    if info.get("fileFormat", "tfrecord") != "tfrecord":
        return None
    try:
        return dict(one for split in info["splits"] for one in _shards_of(split, info)) or None
    except _MALFORMED as error:
        raise TfrecError(f"{path}: not a list of splits as TFDS writes it ({error!r})") from error


def _shards_of(split: Mapping[str, Any], info: Mapping[str, Any]) -> Iterator[tuple[str, int]]:
    lengths = split.get("shardLengths", [])
    if not isinstance(lengths, list):
        raise TypeError("shardLengths is no list")
    for number, length in enumerate(lengths):
        index, total = f"{number:05d}", f"{len(lengths):05d}"
        parts = {"DATASET": info.get("name", ""), "SPLIT": split["name"], "FILEFORMAT": "tfrecord"}
        parts |= {"SHARD_INDEX": index, "NUM_SHARDS": total, "SHARD_X_OF_Y": f"{index}-of-{total}"}
        name = split.get("filepathTemplate") or _USUAL_TEMPLATE
        for part, text in parts.items():
            name = name.replace(f"{{{part}}}", text)
        yield name, int(length)


class DeclaredFeatures(NamedTuple):
    """What features.json says that the records do not."""

    class_counts: dict[str, int]  # of each ClassLabel, by its key
    float_images: list[str]  # the keys of the images whose dtype is float32


def declared_features(folder: str, names: Container[str]) -> DeclaredFeatures:
    """`names` are the folder's files."""
    counts, floats = dict[str, int](), list[str]()
    with contextlib.suppress(TfrecError, RecursionError, *_MALFORMED):  # records read without it
        path = storage.join(folder, FEATURES_FILE)
        document = parse_json(read_text(path), path) if FEATURES_FILE in names else {}
        for key, feature in _nested(document, ""):
            if count := int(feature.get("classLabel", {}).get("numClasses", 0)):
                counts[key] = count
            if feature.get("image", {}).get("dtype") == "float32":
                floats.append(key)
        for key in counts:
            for name in (f"{key.replace('/', sign)}.labels.txt" for sign in ".-"):
                if name in names:  # as in TFDS, it overrides the number
                    counts[key] = len(read_lines(storage.join(folder, name)))
    return DeclaredFeatures(counts, floats)


def _nested(feature: Mapping[str, Any], key: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    yield key, feature
    if inner := feature.get("sequence", {}).get("feature"):
        yield from _nested(inner, key)
    for name, inner in feature.get("featuresDict", {}).get("features", {}).items():
        yield from _nested(inner, f"{key}/{name}" if key else name)
