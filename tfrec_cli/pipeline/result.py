"""What `convert` and `shard` report, and what they record of their options."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from tfrec_cli.core import values
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.dataset.names import Place
from tfrec_cli.pipeline.parts import library_versions

_NOT_ABOUT_CONTENT = (
    *("source", "dataset", "out", "workers", "executor"),
    *("overwrite", "append", "dry_run", "on_error", "max_errors"),
)
_PATHS = ("images", "masks", "labels", "pair", "mask_colors", "classes", "join", "split_list")
_USUALLY_ONE = ("image_column", "join", "split", "group_by")  # one is recorded as a string


@dataclass(frozen=True, kw_only=True)
class WriteResult:
    """What `shard` returns. `convert` adds to it."""

    out: str
    records: int
    splits: dict[str, int]
    shards: int
    bytes: int
    compression: str
    classes: dict[str, int]
    problems: dict[str, int] = field(default_factory=dict)  # rows of problems.jsonl, by action
    problems_file: str | None = None
    not_stored: dict[str, int] = field(default_factory=dict)
    up_to_date: bool = False  # OUT held the result already
    notes: list[str] = field(default_factory=list)


def summary_of(manifest: Manifest, place: Place) -> dict[str, Any]:
    return {
        "out": str(place),
        "records": sum(manifest.splits.values()),
        "splits": manifest.splits,
        "shards": len(manifest.shards),
        "bytes": sum(shard.bytes for shard in manifest.shards),
        "compression": manifest.compression,
        "classes": manifest.classes,
        "problems": manifest.problems,
        "not_stored": manifest.not_stored,
        "problems_file": place.path(place.sidecar("problems.jsonl")) if manifest.problems else None,
    }


def recorded_options(options: Any) -> dict[str, Any]:
    """The seed, and each option that shapes the records and is not at its default."""
    given = ((option, getattr(options, option.name)) for option in fields(options))
    return {
        option.name.rstrip("_"): _plain(
            _alone(value) if option.name in _USUALLY_ONE else value, is_path=option.name in _PATHS
        )
        for option, value in given
        if option.name not in _NOT_ABOUT_CONTENT
        and (value != option.default or option.name == "seed")
    }


def _alone(value: Any) -> Any:
    return value[0] if isinstance(value, tuple) and len(value) == 1 else value


def _plain(value: Any, *, is_path: bool) -> Any:
    if isinstance(value, str | os.PathLike):
        return values.path(value) if is_path else os.fspath(value)
    if isinstance(value, Mapping):
        return {key: _plain(item, is_path=is_path) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [_plain(item, is_path=is_path) for item in value]
    return value if isinstance(value, int | float | None) else str(value)


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(ascii((library_versions(), parts)).encode()).hexdigest()
