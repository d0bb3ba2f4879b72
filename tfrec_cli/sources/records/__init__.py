"""Records as a source: any DATASET. Each is listed by its place, and read when its turn comes."""

from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import Damage, TfrecError
from tfrec_cli.dataset import names
from tfrec_cli.dataset.classfiles import classes_of, refuse_mixed_classes
from tfrec_cli.dataset.examples import first_examples
from tfrec_cli.dataset.finder import (
    DatasetOptions,
    ShardSet,
    has_records,
    missing_shards,
    open_dataset,
)
from tfrec_cli.dataset.manifest import begins_like_manifest
from tfrec_cli.dataset.shard import is_pipe
from tfrec_cli.features.boxes import box_unit, has_boxes
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.infer import Overrides
from tfrec_cli.infer.meanings import has_roles, keys_in, keys_with_values, traits_of
from tfrec_cli.records.example import Example
from tfrec_cli.records.parse import parse
from tfrec_cli.sources.kind import (
    Certainty,
    ClassName,
    Found,
    Match,
    Source,
    SourceKind,
)
from tfrec_cli.sources.records.contents import (
    class_copies,
    declarations,
    form_of,
    formats_of,
    unnamed_maps,
)
from tfrec_cli.sources.records.listing import ListedShard, ListingTask, list_shard, samples_of
from tfrec_cli.sources.stored import Census, StoredRecords
from tfrec_cli.storage.archives import scratch_file

_SALVAGE = "tfrec shard --salvage keeps the records that are intact"
_FILES_TRIED, _MOST_LATE, _MOST_RELISTINGS = 20, 32, 2


class RecordsSource(SourceKind):
    """TFRecord files, from tfrec or from anything else."""

    options = ("image_key", "mask_key", "label_key", "source_dtype", "shape")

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
        return Match(storage.name_of(first.path), Certainty.LIKELY) if first else None

    def read(self, source: Source) -> Iterator[Found]:
        paths, access = [source.path, *source.more_paths], source.records
        options = DatasetOptions(paths, max_record_size=access.max_record_size)
        with open_dataset(options, source.listener) as dataset:
            yield from read_records(dataset, source)


def read_records(dataset: ShardSet, source: Source) -> Iterator[Found]:
    refuse_mixed_classes(dataset)
    examples, spec, listings = _infer_and_list(dataset, source)
    census = Census()
    for listing in listings:
        census.merge(listing.census)
    form = form_of(spec, census, examples)
    formats, copies = formats_of(spec, examples), class_copies(form, examples)
    yield StoredRecords(form, census, dataset, formats, copies, box_unit(examples, spec))
    yield from (ClassName(number, name, source.path) for number, name in form.class_names.items())
    yield from declarations(form, census, examples)
    for shard in dataset.shards:
        yield from samples_of(listings.pop(0), shard, form, source.split or shard.split)


def _is_in_other_folder(path: str, source: Source) -> bool:
    """A DATASET has its shards at the top, or in folders that are named after splits."""
    folder = source.survey.relative(path).rpartition("/")[0]
    return bool(folder) and not values.split_of_folder(folder.removeprefix("Split-"))


def _infer_and_list(
    dataset: ShardSet, source: Source
) -> tuple[list[Example], RecordSpec, list[ListedShard]]:
    """Infer the spec from the first records, and list all records.

    Both are repeated if later records show more, such as the first box after many backgrounds.
    """
    examples, overrides = first_examples(dataset), _overrides(source)
    is_mask_late = overrides.mask_key and overrides.mask_key not in keys_with_values(examples)
    early = replace(overrides, mask_key=None) if is_mask_late else overrides
    spec = _infer(dataset, examples, early)
    listings = _list(dataset, spec, examples, source)
    for _ in range(_MOST_RELISTINGS):
        late = _late_examples(listings)
        examples += late
        before = spec
        if late or is_mask_late:
            spec = _infer(dataset, examples, overrides)
        if spec.specs == before.specs:
            break
        listings = _list(dataset, spec, examples, source)
    return examples, spec, listings


def _overrides(source: Source) -> Overrides:
    given = source.options
    return Overrides(
        image_key=given.image_key,
        mask_key=given.mask_key,
        label_key=given.label_key,
        shape=given.shape,
        dtype=given.source_dtype,
        max_pixels=source.records.max_pixels,
    )


def _infer(dataset: ShardSet, examples: Sequence[Example], overrides: Overrides) -> RecordSpec:
    from tfrec_cli.infer.records import infer_records

    classes = classes_of(dataset)
    spec = infer_records(examples, dataset.features, classes, overrides)
    if not (spec.masks or has_roles(dataset.features)) and (maps := unnamed_maps(spec, examples)):
        spec = infer_records(
            examples, dataset.features, classes, replace(overrides, mask_key=maps[0])
        )
        spec.guesses = [*spec.guesses, f'"{maps[0]}" has few values, and is taken for a mask.']
    if has_boxes(spec) and not spec.key("object_area") and "objects/area" in keys_in(examples):
        area = replace(spec["objects/area"], role="object_area")  # TFDS has whole numbers here
        specs = spec.specs | {area.key: area}
        return RecordSpec(specs.values(), spec.class_names, spec.guesses, spec.undecided)
    return spec


def _late_examples(listings: Sequence[ListedShard]) -> list[Example]:
    """A record for each trait that the sampled records lack."""
    firsts = ChainMap(*(listing.late for listing in listings))
    places = dict.fromkeys(firsts[trait] for trait in sorted(firsts, key=str))
    return list(filter(None, (parse(storage.read_blob(one)) for one in islice(places, _MOST_LATE))))


def _list(
    dataset: ShardSet, spec: RecordSpec, examples: Sequence[Example], source: Source
) -> list[ListedShard]:
    access, options = source.records, source.options
    for lost in missing_shards(dataset, None):
        raise TfrecError(f"{lost}; {_SALVAGE}")
    scratch = access.scratch(shard.source_path for shard in dataset.shards)
    key = options.join and (options.on or spec.key("filename"))
    if key and key not in keys_in(examples):
        key = spec.key(key) or key
    seen = frozenset(trait for example in examples for trait in traits_of(example, spec))
    tasks = []
    for shard in dataset.shards:
        copy = scratch_file(scratch, shard.name)
        flags = is_pipe(shard.source_path), access.takes_damage, access.tracks_ids
        tasks.append(ListingTask(shard, spec, copy, key, seen, *flags))
    try:
        listings: list[ListedShard] = access.run(list_shard, tasks, lambda one: one.shard.name)
    except Damage as damage:
        advice = ", as does --drop payload-crc" if damage.code == "payload-crc" else ""
        raise TfrecError(f"{damage}; {_SALVAGE}{advice}") from damage
    for listing in listings:
        if listing.difference:
            raise TfrecError(f"{listing.difference}; {_SALVAGE}")
    return listings
