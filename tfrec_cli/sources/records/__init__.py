"""Records as a source: any DATASET. Each is listed by its place, and read when its turn comes."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import Damage, TfrecError
from tfrec_cli.core.sample import BOXES, IMAGE, LABEL, MASK, OBJECT_MASKS, BoxFormat, Field
from tfrec_cli.core.text import as_bytes
from tfrec_cli.dataset import names
from tfrec_cli.dataset.classfiles import classes_of, refuse_mixed_classes
from tfrec_cli.dataset.examples import first_examples
from tfrec_cli.dataset.finder import (
    Dataset,
    DatasetOptions,
    has_records,
    missing_shards,
    open_dataset,
)
from tfrec_cli.dataset.manifest import begins_like_manifest
from tfrec_cli.dataset.shard import is_pipe
from tfrec_cli.features.boxes import BoxesKind, has_boxes
from tfrec_cli.features.label import LabelFormat, has_label_lists
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.features.value import WIDTHS, ValueFormat
from tfrec_cli.images.formats import sniff
from tfrec_cli.infer import Overrides
from tfrec_cli.infer.meanings import keys_in
from tfrec_cli.records.example import Example
from tfrec_cli.sources.classes import distinct_names
from tfrec_cli.sources.kind import (
    Certainty,
    ClassName,
    Declaration,
    Found,
    Match,
    Source,
    SourceKind,
)
from tfrec_cli.sources.records.listing import ListedShard, ListingTask, list_shard, samples_of
from tfrec_cli.sources.stored import Census, RecordForm, StoredRecords

_SALVAGE = "tfrec shard --salvage keeps the records that are intact"
_BOX_ROLES = (*BoxesKind.roles, "boxes", "object_mask")
_FILES_TRIED = 20


class RecordsSource(SourceKind):
    """TFRecord files, from tfrec or from anything else."""

    options = ("image_key", "mask_key", "label_key", "source_dtype", "shape")
    gives_raw_pixels = True  # until a source shows that it holds image files

    def recognise(self, source: Source) -> Match | None:
        if not source.is_dir:
            file = storage.store_for(source.path).stat(source.path)
            is_named = names.is_named_like_shard(storage.name_of(source.path))
            return Match(source.path) if file and (is_named or has_records(file)) else None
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
        files = filter(None, map(storage.store_for(source.path).stat, shards[:_FILES_TRIED]))
        first = next(filter(has_records, files), None)
        return Match(storage.name_of(first.path), Certainty.LIKELY) if first else None

    def read(self, source: Source) -> Iterator[Found]:
        paths, access = [source.path, *source.more_paths], source.records
        options = DatasetOptions(paths, max_record_size=access.max_record_size)
        with open_dataset(options, source.listener) as dataset:
            refuse_mixed_classes(dataset)
            examples = first_examples(dataset)
            spec = _infer(dataset, examples, source)
            listings = _list(dataset, spec, keys_in(examples), source)
        census = Census()
        for listing in listings:
            census.merge(listing.census)
        form = _form(spec, census, examples)
        yield StoredRecords(form, census, dataset, _formats(spec, examples))
        yield from (
            ClassName(number, name, source.path) for number, name in form.class_names.items()
        )
        yield from _declarations(form, census)
        for shard in dataset.shards:
            yield from samples_of(listings.pop(0), shard, form, source.split or shard.split)


def _is_in_other_folder(path: str, source: Source) -> bool:
    """A DATASET has its shards at the top, or in folders that are named after splits."""
    folder = source.survey.relative(path).rpartition("/")[0]
    return bool(folder) and not values.split_of_folder(folder.removeprefix("Split-"))


def _infer(dataset: Dataset, examples: Sequence[Example], source: Source) -> RecordSpec:
    from tfrec_cli.infer.records import infer_records

    given = source.options
    overrides = Overrides(
        image_key=given.image_key,
        mask_key=given.mask_key,
        label_key=given.label_key,
        shape=given.shape,
        dtype=given.source_dtype,
        max_pixels=source.records.max_pixels,
    )
    spec = infer_records(examples, dataset.features, classes_of(dataset), overrides)
    if has_boxes(spec) and not spec.key("object_area") and "objects/area" in keys_in(examples):
        area = replace(spec["objects/area"], role="object_area")  # TFDS has whole numbers here
        specs = spec.specs | {area.key: area}
        return RecordSpec(specs.values(), spec.class_names, spec.guesses, spec.undecided)
    return spec


def _list(dataset: Dataset, spec: RecordSpec, keys: list[str], source: Source) -> list[ListedShard]:
    access, options = source.records, source.options
    for lost in missing_shards(dataset, None):
        raise TfrecError(f"{lost}; {_SALVAGE}")
    scratch = access.scratch(shard.source_path for shard in dataset.shards)
    key = options.join and (options.on or spec.key("filename"))
    if key and key not in keys:
        key = spec.key(key) or key
    tasks = []
    for shard in dataset.shards:
        copy = f"{scratch}/copy-{hashlib.sha256(as_bytes(shard.name)).hexdigest()[:20]}"
        is_passing = is_pipe(shard.source_path)
        flags = is_passing, access.takes_damage, access.tracks_ids
        tasks.append(ListingTask(shard, spec, copy, key, *flags))
    try:
        listings: list[ListedShard] = access.run(list_shard, tasks)
    except Damage as damage:
        advice = ", as does --drop payload-crc" if damage.code == "payload-crc" else ""
        raise TfrecError(f"{damage}; {_SALVAGE}{advice}") from damage
    for difference in filter(None, (listing.difference for listing in listings)):
        raise TfrecError(f"{difference}; {_SALVAGE}")
    return listings


def _form(spec: RecordSpec, census: Census, examples: Sequence[Example]) -> RecordForm:
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for (number, name), count in sorted(census.namings.items()):
        counts[number][name] = count
    usual = {number: names.most_common(1)[0][0] for number, names in counts.items()}
    mapped = set(spec.class_names.values())
    usual |= {n: spec.class_name(n) for n in counts if not mapped.isdisjoint(counts[n])}
    named = spec.class_names or {n: name for n, name in usual.items() if name and n >= 0}
    plain = tuple(key for key in sorted(census.types) if _is_plain(key, spec, examples))
    return RecordForm(spec, distinct_names(named), usual, bool(spec.class_names), plain)


def _is_plain(key: str, spec: RecordSpec, examples: Sequence[Example]) -> bool:
    """Whether a schema knows no better than to carry a feature along."""
    feature = spec[key]
    if feature.role == "synset":
        name = spec.key("label_name")
        return any(example.values(key) != example.values(name) for example in examples)
    if feature.storage:
        return feature.storage not in (*spec.images[:1], *spec.masks[:1])
    if feature.role in _BOX_ROLES:
        return not (has_boxes(spec) and spec.images)
    if feature.role in ("label", "label_name", "mask", "image"):
        return feature.role in ("mask", "image")  # they could not be read as such
    return not (feature.has_meaning and spec.images) or feature.is_false


def _formats(spec: RecordSpec, examples: Sequence[Example]) -> set[str]:
    if not spec.images or spec.images[0].form != "encoded":
        return {"raw"} if spec.images else set()
    starts = (spec.images[0].stored_bytes(item) for _, item in spec.images[0].samples(examples))
    return {sniff(start) or "bin" for start in starts} or {"jpeg"}


def _declarations(form: RecordForm, census: Census) -> Iterator[Declaration]:
    """The fields that the records have when they are laid out anew."""
    spec, fractions = form.spec, BoxFormat("xyxy", relative=True)
    if spec.images:
        yield Declaration(IMAGE, None, census.examples)
    if spec.masks:
        yield Declaration(MASK, None, census.present[spec.masks[0].key])
    if spec.images and has_boxes(spec):
        yield Declaration(BOXES, fractions)
        if spec.key("object_mask"):
            yield Declaration(OBJECT_MASKS, fractions)
    if has_label_lists(spec):
        yield Declaration(LABEL, LabelFormat(is_list=True))
    for key in form.plain_keys:
        widest = max(census.types[key], key=WIDTHS.index, default=WIDTHS[0])
        is_list = key in census.lists or spec[key].is_list or spec[key].per_object
        details = ValueFormat(widest, is_list, spec[key].per_object and has_boxes(spec))
        yield Declaration(Field("value", key), details, census.present[key])
