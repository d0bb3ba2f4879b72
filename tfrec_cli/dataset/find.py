"""A dataset as the reading commands get it: its shards, and what its manifests agree on."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tfrec_cli import storage, values
from tfrec_cli.dataset.finder import Finder
from tfrec_cli.dataset.findings import Finding
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.dataset.shardfile import STDIN, Shard, is_pipe
from tfrec_cli.errors import TfrecError, UsageError
from tfrec_cli.listener import Listener
from tfrec_cli.sample import File
from tfrec_cli.text import some_of


@dataclass(frozen=True)
class DatasetOptions:
    dataset: values.Paths
    split: str | None = field(default=None, kw_only=True)
    max_record_size: str | int = field(default=values.MAX_RECORD_SIZE, kw_only=True)
    workers: int | None = field(default=None, kw_only=True)


@dataclass
class Dataset:
    name: str
    shards: list[Shard] = field(default_factory=list)
    manifests: list[Manifest] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    folders: dict[str, set[str]] = field(default_factory=dict)  # the file names in each

    @property
    def size(self) -> int:
        return sum(shard.file.size for shard in self.shards)

    @property
    def has_pipes(self) -> bool:
        return any(is_pipe(shard.file.path) for shard in self.shards)

    @property
    def manifest(self) -> Manifest | None:
        """The one description that holds for every shard, if there is one."""
        first = self.manifests[0] if self.manifests else None
        alike = all(first and m.classes == first.classes for m in self.manifests)
        return first if alike and all(shard.entry for shard in self.shards) else None

    @property
    def features(self) -> dict[str, dict[str, Any]]:
        """The features as all manifests describe them. They may differ in the pictures' sizes."""
        described = [manifest.features for manifest in self.manifests] if self.manifest else []
        if not described or any(_shapeless(d) != _shapeless(described[0]) for d in described):
            return {}
        merged = {key: dict(spec) for key, spec in described[0].items()}
        for key, spec in merged.items():
            if spec.get("shape"):
                sides = zip(
                    *(features[key].get("shape") or () for features in described), strict=False
                )
                spec["shape"] = [side[0] if len(set(side)) == 1 else None for side in sides]
        return merged


def _shapeless(features: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {key: spec | {"shape": None} for key, spec in features.items()}


def find_dataset(options: DatasetOptions) -> Dataset:
    """Find the shards. What is wrong with them as a set is left in `findings`."""
    arguments = values.paths(options.dataset)
    if not arguments:
        raise UsageError("no dataset is given")
    finder = Finder(values.byte_size("--max-record-size", options.max_record_size))
    for argument in arguments:
        finder.add(argument)
    name = (
        " ".join(arguments)
        if len(arguments) <= 3
        else f"{arguments[0]} and {len(arguments) - 1} more"
    )
    # A manifest that lies beside a file and does not list it says nothing about it.
    entries = {shard.entry for shard in finder.shards}
    manifests = [manifest for manifest in finder.manifests if entries.intersection(manifest.shards)]
    dataset = Dataset(name, finder.shards, manifests, finder.findings, finder.folders)
    if options.split and dataset.shards:
        _keep_split(dataset, values.split_name(options.split))
    return dataset


@contextlib.contextmanager
def open_dataset(
    options: DatasetOptions, listener: Listener, *, one_pass: bool = False
) -> Iterator[Dataset]:
    """For commands other than `verify`: stop if there is nothing to read, and warn of the rest."""
    dataset = find_dataset(options)
    for found in dataset.findings:
        if found.code in ("unfinished", "no-records"):
            raise TfrecError(str(found))
    if dataset.findings:
        first, *others = dataset.findings
        listener.note(f"{first}; tfrec verify lists {len(others):,} more" if others else str(first))
    with contextlib.nullcontext() if one_pass else pipes_copied(dataset):
        yield dataset


@contextlib.contextmanager
def pipes_copied(dataset: Dataset) -> Iterator[None]:
    """Give each pipe a temporary file, which can be read more than once and by any process."""
    with contextlib.ExitStack() as copies:
        for index, shard in enumerate(dataset.shards):
            if is_pipe(path := shard.file.path):
                import shutil
                import sys
                import tempfile

                copy = copies.enter_context(tempfile.NamedTemporaryFile())
                pipe = sys.stdin.buffer if path == STDIN else copies.enter_context(open(path, "rb"))
                shutil.copyfileobj(pipe, copy)
                copy.flush()
                file = File(copy.name, copy.tell(), os.stat(copy.name).st_mtime_ns)
                dataset.shards[index] = shard._replace(file=file)
        yield


def _keep_split(dataset: Dataset, split: str) -> None:
    def is_chosen(shard: Shard) -> bool:
        named = not shard.entry and storage.name_of(shard.name).startswith(
            (f"{split}-", f"{split}.")
        )
        return shard.split == split or named

    chosen = [shard._replace(split=split) for shard in dataset.shards if is_chosen(shard)]
    if not chosen:
        known = some_of(dict.fromkeys(shard.split for shard in dataset.shards))
        raise TfrecError(f'{dataset.name}: there is no split "{split}" (found: {known})')
    dataset.shards = chosen
