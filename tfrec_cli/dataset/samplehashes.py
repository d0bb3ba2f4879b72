"""samples.hashes: the source of each record, and the samples that were left out on purpose.

A line of JSON lists the sections. Their columns follow, as little-endian numbers of 64 bits.
"""

import json
from array import array
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypedDict

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.hashes import Hashes
from tfrec_cli.core.typed import as_typed
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.manifest import Manifest, sidecar_checksum
from tfrec_cli.dataset.names import is_hashes_name

# "source": a record, with the name and image of its source. "stored": with its own, if any.
# "dropped": a sample that was removed. "unchosen": one that `--where` has not taken from a source.
State = Literal["source", "stored", "dropped", "unchosen"]


class Section(NamedTuple):
    """The samples of one split that are in one state."""

    split: str
    state: State
    hashes: Hashes


class _Head(TypedDict):
    split: str
    state: State
    rows: int
    columns: list[Literal["record", "source", "name", "image", "stored"]]


def hashes_file(sections: Sequence[Section]) -> bytes:
    heads, data = [], list["array[int]"]()
    for split, state, hashes in (one for one in sections if one.hashes.record):
        columns = {"record": hashes.record}
        if hashes.source and hashes.source != hashes.record:
            columns["source"] = hashes.source
        columns |= {name: own for name in Hashes._fields[2:] if any(own := getattr(hashes, name))}
        heads.append(
            {"split": split, "state": state, "rows": len(hashes.record), "columns": [*columns]}
        )
        data += columns.values()
    head = json.dumps({"format": "tfrec-hashes", "sections": heads}).encode()
    return b"".join((head, b"\n", *data))


def sections_of(dataset: ShardSet) -> list[Section]:
    listed = dataset.manifest_files.items()
    return [section for path, manifest in listed for section in _read(path, manifest)]


def are_complete(sections: Sequence[Section], dataset: ShardSet) -> bool:
    """Whether they have the name and the image of every record. `shard` looks into none."""
    named = (one.hashes.name for one in sections if one.state in ("source", "stored"))
    listed = sum(sum(manifest.splits.values()) for manifest in dataset.manifests)
    return dataset.is_listed and sum(len(names) for names in named if all(names)) == listed


def _read(manifest_path: str, manifest: Manifest) -> list[Section]:
    """The file may be absent, as after a copy of the shards and the manifest alone."""
    name = next(filter(is_hashes_name, manifest.sidecars), "")
    path = storage.join(storage.parent(manifest_path), name)
    if not (name and storage.is_file(path)):
        return []
    data = storage.read(path)
    try:
        if sidecar_checksum(data) != manifest.sidecar_checksums.get(name):
            raise ValueError("its checksum is not the manifest's")
        return list(_sections_in(data))
    except (ValueError, KeyError, TypeError) as error:
        raise TfrecError(f"{path} is damaged: {error}; remove it to go on without") from error


def _sections_in(data: bytes) -> Iterator[Section]:
    start = data.index(b"\n") + 1
    for head in as_typed(json.loads(data[:start])["sections"], list[_Head]):
        hashes = Hashes.empty()
        for name in head["columns"]:
            column: array[int] = getattr(hashes, name)
            column.frombytes(memoryview(data)[start : (start := start + 8 * head["rows"])])
            if len(column) != head["rows"]:
                raise ValueError("it is cut short")
        yield Section(head["split"], head["state"], hashes)
