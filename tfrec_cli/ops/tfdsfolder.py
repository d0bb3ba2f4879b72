"""Whether OUT gets TFDS's files: if they are asked for, or if an input has them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.dataset.tfds import writing
from tfrec_cli.dataset.tfds.description import TfdsDescription, merged_description
from tfrec_cli.dataset.tfds.editing import description_of
from tfrec_cli.dataset.tfds.splits import FEATURES_FILE, INFO_FILE
from tfrec_cli.pipeline.output import Output


def shared_description(datasets: Sequence[ShardSet]) -> TfdsDescription | None:
    """That of all these records, unless a manifest says more or `why_undescribed` has a reason."""
    if all(one.features for one in datasets) or why_undescribed(datasets):
        return None
    return merged_description([own for one in datasets for own in one.tfds_folders.values()])


def why_undescribed(datasets: Sequence[ShardSet]) -> str | None:
    for shard in (s for one in datasets for s in one.shards if not one.description_of(s)):
        return f"no {FEATURES_FILE} describes {shard.name}"
    try:
        merged_description([own for one in datasets for own in one.tfds_folders.values()])
    except TfrecError as error:
        return error.message
    return None


class TfdsFolder:
    """Settles before any work what is written. What is asked for and cannot be, stops the run."""

    def __init__(
        self, output: Output, inputs: Sequence[ShardSet], listener: Listener, asked_by: str | None
    ) -> None:
        self._output, self._inputs, self._listener = output, inputs, listener
        self._asked_by = asked_by or ("--name" if output.name else None)
        folders = (files for one in inputs for files in one.tfds_files.values())
        self._is_kept = any(files.shards or files.description for files in folders)
        self._files = [FEATURES_FILE, INFO_FILE] if self._asked_by or self._is_kept else []

    def check(
        self, description: TfdsDescription | None, draft: Manifest, splits: Iterable[str]
    ) -> None:
        """Without a description, the manifest's features give one."""
        output = self._output
        if output.place.file:
            self.give_up(["TFDS loads a folder; give a folder as OUT"])
        if description:
            self.give_up(writing.obstacles_in_classes(draft.classes))
        elif self._files:
            if self._is_kept and not draft.features:
                self.give_up([why_undescribed(self._inputs)])
            self.give_up(writing.obstacles_in_features(draft))
        obstacles = writing.obstacles_in_files(splits, output.template, output.compression)
        self.give_up(obstacles, keeps_features=bool(description))  # tfrec itself reads by them

    def give_up(self, obstacles: Iterable[str | None], *, keeps_features: bool = False) -> None:
        if not (self._files and (obstacle := next(filter(None, obstacles), None))):
            return
        if self._asked_by:
            raise UsageError(f"{self._asked_by}: {obstacle}")
        self._files, lost = self._files[:keeps_features], self._files[keeps_features:]
        self._listener.omit("TFDS files", len(lost))
        names, place = " and ".join(lost), self._output.place
        self._listener.note(f"TFDS cannot load {place}, which is left without {names}: {obstacle}")

    def files(self, description: TfdsDescription | None, manifest: Manifest) -> dict[str, bytes]:
        if not self._files:
            return {}
        if not description:
            description = description_of(manifest.features, manifest.classes)
            infos = (own.info for one in self._inputs for own in one.tfds_folders.values())
            description = replace(description, info={**next(infos, {}), **description.info})
        files, output = writing.feature_files(description), self._output
        if INFO_FILE not in self._files:
            return files
        where = output.place.folder, output.template, output.name
        return writing.info_file(description, manifest, *where) | files
