"""manifest.json: what a finished dataset holds. docs/output.md describes the format."""

import json
import os
import re
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import without_secrets
from tfrec_cli.core.typed import as_typed
from tfrec_cli.dataset.features import feature_as_json, feature_from_json
from tfrec_cli.dataset.history import Step
from tfrec_cli.dataset.migration import recipe_of_old
from tfrec_cli.dataset.recipe import DatasetRecipe
from tfrec_cli.features.spec import FeatureSpec
from tfrec_cli.records.crc import crc32c
from tfrec_cli.version import VERSION

FORMAT_VERSION = 2
# A tfrec that knows only version 1 would move the image and leave these as they are.
_ROLES_OF_VERSION_2 = ("polygon_x", "polygon_y")


class ShardEntry(NamedTuple):
    """One shard as the manifest lists it."""

    name: str
    split: str
    records: int
    bytes: int
    checksum: str


@dataclass(frozen=True)
class Manifest:
    """The content of manifest.json."""

    shards: list[ShardEntry] = field(default_factory=list)
    sidecars: list[str] = field(default_factory=list)
    compression: str = "none"
    schema: str | None = None
    classes: dict[str, int] = field(default_factory=dict)
    features: dict[str, FeatureSpec] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    problems: dict[str, int] = field(default_factory=dict)  # rows of problems.jsonl, by action
    not_stored: dict[str, int] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)  # as `--kind` gives them
    sidecar_checksums: dict[str, str] = field(default_factory=dict)  # to notice an edit
    recipe: DatasetRecipe = field(default_factory=DatasetRecipe)
    history: list[Step] = field(default_factory=list)

    @property
    def splits(self) -> dict[str, int]:
        records: dict[str, int] = {}
        for shard in self.shards:
            records[shard.split] = records.get(shard.split, 0) + shard.records
        return records

    @property
    def files(self) -> list[str]:
        return [shard.name for shard in self.shards] + self.sidecars

    def dumps(self) -> bytes:
        version = 2 if any(one.role in _ROLES_OF_VERSION_2 for one in self.features.values()) else 1
        head = {"format": "tfrec", "format_version": version, "tfrec_version": VERSION}
        totals = {"records": sum(self.splits.values()), "splits": self.splits}
        body = vars(self) | {
            "shards": [shard._asdict() for shard in self.shards],
            "features": {key: feature_as_json(spec) for key, spec in self.features.items()},
            "options": _without_secrets(self.options),
            "recipe": _without_secrets(_changed_fields(self.recipe)),
            "history": list(map(_changed_fields, self.history)),
        }
        body = {k: v for k, v in body.items() if v or k not in ("kinds", "sidecar_checksums")}
        return json.dumps(head | totals | body, indent=2).encode() + b"\n"


def _changed_fields(value: Any) -> Any:
    """A dataclass as JSON, without the fields that are at their defaults."""
    if isinstance(value, list):
        return list(map(_changed_fields, value))
    if not is_dataclass(value):
        return value
    defaults = {
        one.name: one.default_factory() if callable(one.default_factory) else one.default
        for one in fields(value)
    }
    return {
        name: _changed_fields(own) for name, own in vars(value).items() if own != defaults[name]
    }


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_secrets(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_secrets, value))
    return without_secrets(value) if isinstance(value, str) else value


def checksum_text(crc: int) -> str:
    return f"crc32c:{crc:08x}"


def sidecar_checksum(data: bytes) -> str:
    return checksum_text(crc32c(data))


def read_manifest(path: str) -> Manifest | None:
    """Return None if there is no such file, or if it belongs to another tool."""
    try:
        data = storage.read(path)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return None
    try:
        stored = json.loads(data)
        if not isinstance(stored, dict) or stored.get("format") != "tfrec":
            return None
        if stored["format_version"] > FORMAT_VERSION:
            raise TfrecError(f"{path}: written by a newer tfrec; upgrade to read it")
        return manifest_of(stored)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise TfrecError(f"{path}: the manifest is damaged: {cause}") from error


class _StoredShard(TypedDict):
    name: str
    split: str
    records: int
    bytes: int
    checksum: str


class _StoredManifest(TypedDict):
    shards: list[_StoredShard]
    sidecars: list[str]
    compression: Literal["none", "gzip", "zlib"]
    schema: str | None
    classes: dict[str, int]
    features: dict[str, dict[str, Any]]
    options: dict[str, Any]
    problems: dict[str, int]
    not_stored: NotRequired[dict[str, int]]
    kinds: NotRequired[dict[str, str]]
    sidecar_checksums: NotRequired[dict[str, str]]
    recipe: NotRequired[DatasetRecipe]
    history: NotRequired[list[Step]]


def manifest_of(document: Any) -> Manifest:
    stored = as_typed(document, _StoredManifest)
    parts: dict[str, Any] = {
        "shards": [ShardEntry(**shard) for shard in stored["shards"]],
        "features": {key: feature_from_json(key, one) for key, one in stored["features"].items()},
        "recipe": stored["recipe"] if "recipe" in stored else recipe_of_old(document),
    }
    manifest = Manifest(**{**stored, **parts})
    check_names(manifest.files)
    return manifest


def begins_like_manifest(path: str) -> bool:
    """Whether tfrec wrote a file, even if it is now cut short or of a later version."""
    return is_manifest_head(storage.read(path, 100))


def is_manifest_head(head: bytes) -> bool:
    return re.match(rb'\s*{\s*"format":\s*"tfrec"', head) is not None


def check_names(names: list[str]) -> None:
    """These names get deleted, so they must stay inside the dataset's folder."""
    for name in names:
        drive, parts = os.path.splitdrive(name)[0], name.replace(os.sep, "/").split("/")
        if drive or {"", ".", ".."}.intersection(parts):
            raise ValueError(f'"{name}" is not a file of the dataset')
