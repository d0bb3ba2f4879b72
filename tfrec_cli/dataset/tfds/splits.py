"""dataset_info.json: the splits of a dataset, and the shards of each."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.storage.textfiles import parse_json, read_text

INFO_FILE, FEATURES_FILE = "dataset_info.json", "features.json"
MALFORMED = (AttributeError, KeyError, IndexError, TypeError, ValueError, RecursionError)
VERSION = re.compile(r"\d+\.\d+\.\d+")
_USUAL_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


class ListedShard(NamedTuple):
    """One shard as TFDS lists it."""

    split: str
    records: int


class TfdsInfo(NamedTuple):
    """What the file says."""

    document: Mapping[str, Any]
    shards: dict[str, ListedShard]  # by name


def read_info(path: str) -> TfdsInfo | None:
    """None if the file lists no TFRecords in its own folder."""
    info = parse_json(read_text(path), path)
    # Hugging Face's file of this name has its splits in an object.
    if not (isinstance(info, dict) and isinstance(info.get("splits"), list)):
        return None
    if info.get("fileFormat", "tfrecord") != "tfrecord":
        return None
    try:
        shards = dict(one for split in info["splits"] for one in _shards_of(split, info))
    except MALFORMED as error:
        raise TfrecError(f"{path}: not a list of splits as TFDS writes it ({error!r})") from error
    return TfdsInfo(info, shards) if shards and not any("/" in name for name in shards) else None


def _shards_of(
    split: Mapping[str, Any], info: Mapping[str, Any]
) -> Iterator[tuple[str, ListedShard]]:
    lengths = split.get("shardLengths", [])
    if not isinstance(lengths, list):
        raise TypeError("shardLengths is no list")
    if not re.fullmatch(r"\w[\w.-]*", split["name"]):
        raise ValueError(f"{split['name']} cannot name a split")
    for number, length in enumerate(lengths):
        index, total = f"{number:05d}", f"{len(lengths):05d}"
        parts = {"DATASET": info.get("name", ""), "SPLIT": split["name"], "FILEFORMAT": "tfrecord"}
        parts |= {"SHARD_INDEX": index, "NUM_SHARDS": total, "SHARD_X_OF_Y": f"{index}-of-{total}"}
        name = split.get("filepathTemplate") or _USUAL_TEMPLATE
        for part, text in parts.items():
            name = name.replace(f"{{{part}}}", text)
        yield name, ListedShard(split["name"], int(length))
