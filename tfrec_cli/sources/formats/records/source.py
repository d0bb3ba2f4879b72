"""Records as a source: any DATASET. Each is listed by its place, and read when its turn comes."""

from collections.abc import Iterator

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.dataset import names
from tfrec_cli.dataset.finder import (
    DatasetOptions,
    has_records,
    open_dataset,
)
from tfrec_cli.dataset.manifest import begins_like_manifest
from tfrec_cli.dataset.tfds.folders import only_tfds_folder
from tfrec_cli.sources.kind import (
    Certainty,
    Found,
    Match,
    Source,
    SourceKind,
)

_FILES_TRIED = 20


class RecordsSource(SourceKind):
    """TFRecord files, from tfrec or from anything else."""

    options = ("image_key", "mask_key", "label_key", "source_dtype", "shape", "polygons")

    def recognise(self, source: Source) -> Match | None:
        if not source.is_dir:
            file = storage.reader_for(source.path).stat(source.path)
            is_named = names.is_named_like_shard(storage.name_of(source.path))
            if not file:  # a pattern
                return Match(source.path, Certainty.FALLBACK)
            if has_records(file):
                return Match(source.path)
            return Match(source.path, Certainty.HINT) if is_named else None
        survey = source.survey
        if survey.images:  # records that lie among images are likelier to be made from them
            return None
        if not survey.others and storage.absolute(source.path) == source.out:
            is_dataset = storage.is_file(names.Place(source.path).manifest)
            return Match(source.path) if is_dataset else None  # it is refused as its own input
        near = [path for path in survey.files("", depth=1) if not _is_in_other_folder(path, source)]
        for path in near:
            name = storage.name_of(path)
            if names.is_journal(name) or (name == "manifest.json" and begins_like_manifest(path)):
                return Match(name)
        shards = [path for path in near if not names.is_sidecar(storage.name_of(path))]
        shards.sort(key=lambda path: not names.is_named_like_shard(storage.name_of(path)))
        files = filter(None, map(storage.reader_for(source.path).stat, shards[:_FILES_TRIED]))
        first = next(filter(has_records, files), None)
        sign = first.path if first else only_tfds_folder(source.path)
        return Match(storage.name_of(sign), Certainty.LIKELY) if sign else None

    def read(self, source: Source) -> Iterator[Found]:
        from tfrec_cli.sources.formats.records.listdataset import read_records

        paths, access = [source.path, *source.more_paths], source.records
        options = DatasetOptions(paths, max_record_size=access.max_record_size)
        with open_dataset(options, source.listener) as dataset:
            yield from read_records(dataset, source)


def _is_in_other_folder(path: str, source: Source) -> bool:
    """A DATASET has its shards at the top, or in folders that are named after splits."""
    folder = source.survey.relative(path).rpartition("/")[0]
    return bool(folder) and not values.split_of_folder(folder.removeprefix("Split-"))
