"""A report about a dataset is written only where it replaces no part of that."""

from collections.abc import Iterable

from tfrec_cli import storage
from tfrec_cli.core.errors import UsageError
from tfrec_cli.dataset import names
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.manifest import begins_like_manifest


def refuse_name_of_shard(option: str, what: str, path: str) -> None:
    """The option's value may have been forgotten, so that it took the dataset's."""
    if names.is_named_like_shard(storage.name_of(path)):
        raise UsageError(f"{option} takes the name of the {what} to write, and {path} is a shard's")


def refuse_to_replace_input(
    option: str, what: str, path: str, dataset: ShardSet, others: Iterable[str] = ()
) -> None:
    if not (written := {entry.file for entry in storage.identities(path)}):
        return
    listed = [name for manifest in dataset.manifests for name in manifest.files]
    inputs = [*others, *(shard.source_path for shard in dataset.shards)]
    for folder in {storage.parent(shard.name) for shard in dataset.shards}:
        inputs += (storage.join(folder, name) for name in listed)
    for own in inputs:
        if any(entry.file in written for entry in storage.identities(own)):
            raise UsageError(f"{option} {path} would replace its own input, {own}")
    if (file := storage.store_for(path).stat(path)) and file.size and begins_like_manifest(path):
        raise UsageError(
            f"{option} takes the name of the {what} to write, and {path} is a manifest"
        )
