"""Listing a dataset's records as the samples of a source."""

from collections import ChainMap
from collections.abc import Iterator
from functools import partial
from itertools import islice

from tfrec_cli import storage
from tfrec_cli.core.errors import Damage, TfrecError
from tfrec_cli.core.sample import CHECKSUM, JOIN_KEY, SOURCE_ID, Blob
from tfrec_cli.dataset.classfiles import refuse_mixed_classes
from tfrec_cli.dataset.finder import ShardSet, missing_shards
from tfrec_cli.dataset.firstrecords import first_examples
from tfrec_cli.dataset.hashtable import completed
from tfrec_cli.dataset.recordkeys import Numbering
from tfrec_cli.dataset.samplehashes import Section, State, are_complete, sections_of
from tfrec_cli.dataset.spans import Span
from tfrec_cli.editing.classcensus import Census
from tfrec_cli.editing.form import RecordForm, StoredRecords
from tfrec_cli.editing.recordclasses import RecordClasses, class_keys
from tfrec_cli.features.boxes import box_unit
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.resolve import Declared, ResolvedSpec, refuse_unknown_keys, resolve
from tfrec_cli.records.example import Example
from tfrec_cli.records.framing import HEADER_SIZE, OVERHEAD
from tfrec_cli.records.parse import parse
from tfrec_cli.sources.formats.records.fields import class_copies, declarations, form_of, formats_of
from tfrec_cli.sources.formats.records.listspan import (
    Listed,
    ListingPlan,
    list_span,
    records_of,
    with_texts,
)
from tfrec_cli.sources.kind import ClassName, Found, Source
from tfrec_cli.storage.archives import scratch_file

_SALVAGE = "tfrec shard --salvage keeps the records that are intact"
_Spans = list[tuple[Span, Listed]]
_MOST_LATE, _MOST_RELISTINGS, _MOST_OTHERS = 32, 2, 8


def read_records(dataset: ShardSet, source: Source) -> Iterator[Found]:
    refuse_mixed_classes(dataset)
    for shard in dataset.shards:
        source.records.versions.add(shard.file if shard.file.path == shard.name else None)
    sections = sections_of(dataset)
    examples, listing, spans = _resolve_and_list(
        dataset, source, not are_complete(sections, dataset)
    )
    if listing.hashes_records:  # another tool's records are first sources, and tfrec's are not
        state: State = "stored" if dataset.features or dataset.recipe.steps else "source"
        read = [Section(span.shard.split, state, listed.hashes) for span, listed in spans]
        sections = completed(sections, read)
    spec, census, by_split = listing.spec, Census(), dict[str, _Spans]()
    for span, listed in spans:
        census.merge(listed.census)
        by_split.setdefault(source.split or span.shard.split, []).append((span, listed))
    form = form_of(spec, census, examples)
    formats = formats_of(spec, examples)
    copies = class_copies(form, [*examples, *_of_other_classes(form, examples, spans)])
    numbering = Numbering((span.shard, len(listed.sizes)) for span, listed in spans)
    unit = box_unit(examples, spec)
    yield StoredRecords(form, census, dataset, formats, copies, unit, sections, numbering)
    yield from (ClassName(number, name, source.path) for number, name in form.class_names.items())
    yield from declarations(form, census, examples)
    for split, own in by_split.items():
        records = records_of(own, form, split)
        if listing.texts:
            yield from with_texts(records, own, list(listing.texts))
        elif len(records.table):
            yield records


def _of_other_classes(form: RecordForm, examples: list[Example], spans: _Spans) -> list[Example]:
    """Records that are sorted by class begin with only one, which shows nothing of other keys."""
    seen = {RecordClasses.of(form.spec, one) for one in examples}
    if len(seen) > 1 or not form.plain_keys:
        return []
    places: dict[RecordClasses, Blob] = {}
    for span, listed in spans:
        for classes, code in listed.classes.items():
            if classes not in seen and classes not in places and len(places) < _MOST_OTHERS:
                row = listed.codes.index(code)
                start = span.entry.offset + sum(listed.sizes[:row]) + HEADER_SIZE
                size = listed.sizes[row] - OVERHEAD
                places[classes] = Blob(listed.path, size, span.shard.file.version, start)
    return list(filter(None, map(parse, map(storage.read_blob, places.values()))))


def _resolve_and_list(
    dataset: ShardSet, source: Source, hashes_records: bool
) -> tuple[list[Example], ListingPlan, _Spans]:
    """Later records may show more keys, such as the first box after many backgrounds.

    The records are listed again if that changes where their classes are.
    """
    examples, overrides = first_examples(dataset), _overrides(source)
    spec = resolve(examples, Declared.of(dataset), overrides)
    plan = partial(_listing, dataset, source, hashes_records)
    listing = plan(spec)
    spans = _list(dataset, listing, source)
    for _ in range(_MOST_RELISTINGS):
        firsts = ChainMap(*(listed.late for _, listed in spans))
        places = dict.fromkeys(firsts[trait] for trait in sorted(firsts, key=str))
        late = list(filter(None, map(parse, map(storage.read_blob, islice(places, _MOST_LATE)))))
        before, examples = listing, examples + late
        listing = plan(spec := spec.extended(late) if late else spec)
        if (class_keys(spec), listing.texts) == (class_keys(before.spec), before.texts):
            break
        spans = _list(dataset, listing, source)
    for role, key in overrides.keys_by_role.items():
        refuse_unknown_keys(f"--{role}-key", [key], spec.specs)
    return examples, listing, spans


def _overrides(source: Source) -> Overrides:
    given = source.options
    return Overrides(
        image_key=given.image_key,
        mask_key=given.mask_key,
        label_key=given.label_key,
        kinds=given.kinds,
        shape=given.shape,
        dtype=given.source_dtype,
        max_pixels=source.records.max_pixels,
    )


def _listing(
    dataset: ShardSet, source: Source, hashes_records: bool, spec: ResolvedSpec
) -> ListingPlan:
    access, options, texts = source.records, source.options, {}
    scratch = access.scratch(shard.source_path for shard in dataset.shards)
    if options.join:
        key = options.on or "filename"
        texts[JOIN_KEY] = key if options.on and key in spec.specs else spec.key(key) or key
        texts[CHECKSUM] = ""
    pools = source.split and len({shard.split for shard in dataset.shards}) > 1
    if (access.tracks_ids or pools or options.join) and (id_key := spec.key("source_id")):
        texts[SOURCE_ID] = id_key
    copies = {shard.name: scratch_file(scratch, shard.name) for shard in dataset.shards}
    return ListingPlan(spec, copies, texts, access.takes_damage, hashes_records)


def _list(dataset: ShardSet, listing: ListingPlan, source: Source) -> _Spans:
    for lost in missing_shards(dataset):
        raise TfrecError(f"{lost}; {_SALVAGE}")
    try:
        scanned = source.records.scan(partial(list_span, listing), dataset.shards)
    except Damage as damage:
        advice = ", as does --drop payload-crc" if damage.code == "payload-crc" else ""
        raise TfrecError(f"{damage}; {_SALVAGE}{advice}") from damage
    for one in scanned:
        is_damaged = any(listed.is_damaged for _, listed in one.results)
        if difference := one.shard.difference(one.records, None if is_damaged else one.crc):
            raise TfrecError(f"{difference}; {_SALVAGE}")
    return [result for one in scanned for result in one.results]
