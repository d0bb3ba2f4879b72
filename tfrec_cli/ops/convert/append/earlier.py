"""The dataset that grows. Its records are read only for what its manifest and hashes lack."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.hashes import Hashes
from tfrec_cli.core.text import as_text, some_of
from tfrec_cli.core.values import PLAIN_ID
from tfrec_cli.dataset.finder import DatasetOptions, find_dataset
from tfrec_cli.dataset.firstrecords import first_blocks
from tfrec_cli.dataset.hashtable import completed
from tfrec_cli.dataset.manifest import Manifest, read_manifest
from tfrec_cli.dataset.names import Place
from tfrec_cli.dataset.samplehashes import Section, State, are_complete, sections_of
from tfrec_cli.dataset.spans import SpanReader
from tfrec_cli.editing.classcensus import Census, class_lookup
from tfrec_cli.editing.recordhashes import hashes_of_records
from tfrec_cli.features.boxes import box_unit
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.resolve import resolve_dataset
from tfrec_cli.ops.convert.options import ConvertOptions
from tfrec_cli.pipeline.executors.base import Executor
from tfrec_cli.pipeline.scan import results_of, scan
from tfrec_cli.records.block import Lookup, RecordBlock, record_blocks
from tfrec_cli.records.example import Example
from tfrec_cli.records.parse import parse

RawSize = tuple[int, ...]
_RECORDS_WITH_BOXES = 100


def refuse_if_impossible(options: ConvertOptions, place: Place) -> None:
    if options.overwrite:
        raise UsageError("give --append or --overwrite, not both")
    if options.limit:
        raise UsageError("--append --limit would add other samples at each run; use --sample")
    if place.file:
        raise UsageError(
            f"--append adds shards to a folder, and {place} is one file; "
            f"tfrec shard {place} -o DIR makes a folder of it"
        )
    if not (storage.is_file(place.manifest) or storage.is_file(place.journal)):
        raise TfrecError(
            f"--append: {place} holds no finished dataset with a manifest; leave out --append to "
            "start one, or give other records one with tfrec shard"
        )


def read_earlier(place: Place) -> Manifest:
    if storage.is_file(place.journal):
        raise TfrecError(f"{place} is unfinished; run its command again first")
    if not (manifest := read_manifest(place.manifest)):
        raise TfrecError(f"--append: {place.manifest} is not a manifest of tfrec's")
    stat = storage.store_for(place.folder).bulk_stat()
    needed = [shard.name for shard in manifest.shards]
    needed += (name for name in manifest.sidecars if name.startswith("index/"))
    if lost := [name for name in needed if not stat(place.path(name))]:
        raise TfrecError(f"--append: {place} has lost {some_of(lost, 3)}; see tfrec verify")
    return manifest


def raw_size(spec: RecordSpec, example: Example) -> RawSize:
    """What a record says of its first image's size, if that is raw and can vary."""
    return tuple(side for key in _size_keys(spec) for side in example.values(key))


def _size_keys(spec: RecordSpec) -> list[str | None]:
    raw = (one for one in spec.images[:1] if one.form != "encoded" and one.size_keys)
    return [key for one in raw for key in (*(one.size_keys or ()), one.channels_key)]


@dataclass
class RecordSurvey:
    """What some of the dataset's records show."""

    census: Census = field(default_factory=Census)
    source_ids: set[int] = field(default_factory=set)
    raw_sizes: set[RawSize] = field(default_factory=set)
    sections: list[Section] = field(default_factory=list)

    @classmethod
    def of(
        cls, blocks: Iterable[RecordBlock], spec: RecordSpec, split: str | None
    ) -> "RecordSurvey":
        """With a split, the records are hashed too."""
        survey, hashes, classes = cls(), Hashes.empty(), class_lookup(spec)
        sizes = Lookup(_size_keys(spec), partial(raw_size, spec))
        for block in blocks:
            survey.census.add(block, classes)
            survey.raw_sizes.update(filter(None, sizes.over(block)))
            survey.source_ids.update(_ids_in(block, spec))
            if split:
                hashes.extend(hashes_of_records(block, spec))
        survey.sections.append(Section(split or "", "stored", hashes))
        return survey

    def merge(self, other: "RecordSurvey") -> None:
        self.census.merge(other.census)
        self.source_ids |= other.source_ids
        self.raw_sizes |= other.raw_sizes
        self.sections += other.sections


def _ids_in(block: RecordBlock, spec: RecordSpec) -> Iterator[int]:
    stored = block.column(key).firsts() if (key := spec.key("source_id")) else ()
    texts = (as_text(one) if isinstance(one, bytes) else str(one) for one in stored)
    return map(int, filter(PLAIN_ID.fullmatch, texts))


def _survey(spec: RecordSpec, hashes_records: bool, reader: SpanReader) -> RecordSurvey:
    split = reader.shard.split if hashes_records else None
    return RecordSurvey.of(record_blocks(reader.checked()), spec, split)


def _refuse(difference: object) -> None:
    raise TfrecError(f"--append: {difference}; see tfrec verify")


class OldDataset:
    """The records that are there already."""

    def __init__(self, place: Place, size: int, executor: Executor, listener: Listener) -> None:
        found = find_dataset(DatasetOptions(place.folder, max_record_size=size))
        self.dataset = replace(found, shards=[shard for shard in found.shards if shard.entry])
        for shard in self.dataset.shards:
            if shard.entry and (difference := shard.difference(shard.entry.records)):
                _refuse(difference)
        self.spec = resolve_dataset(self.dataset, Overrides())
        self._executor, self._listener = executor, listener
        self._listed = sections_of(self.dataset)
        self._is_hashed = are_complete(self._listed, self.dataset)

    @cached_property
    def first(self) -> RecordSurvey:
        return RecordSurvey.of(map(RecordBlock.of, first_blocks(self.dataset)), self.spec, None)

    @cached_property
    def whole(self) -> RecordSurvey:
        read, whole = partial(_survey, self.spec, not self._is_hashed), RecordSurvey()
        shards, title = self.dataset.shards, "reading the dataset"
        scanned = scan(read, shards, self._executor, self._listener, title=title)
        for _, survey in results_of(scanned, _refuse):
            whole.merge(survey)
        return whole

    @cached_property
    def sections(self) -> list[Section]:
        return self._listed if self._is_hashed else completed(self._listed, self.whole.sections)

    def has(self, state: State) -> bool:
        return any(one.state == state and one.hashes.record for one in self.sections)

    @property
    def source_ids(self) -> set[int]:
        return self.whole.source_ids if self.spec.key("source_id") else set()

    @property
    def box_unit(self) -> str | None:
        """That of the first records with boxes. A tiny box in pixels looks like fractions."""
        payloads = (payload for shard in self.dataset.shards for _, payload in shard.payloads())
        examples = filter(None, map(parse, payloads))
        units = filter(None, (box_unit([one], self.spec.for_record(one)) for one in examples))
        return max(islice(units, _RECORDS_WITH_BOXES), default=None)

    @property
    def stored_classes(self) -> dict[str, int]:
        """Those that the records name, for a manifest without a class map."""
        has_names = self.spec.key("label_name") or self.spec.key("object_name")
        names = self.whole.census.class_names(self.spec) if has_names else self.spec.class_names
        return {names[number]: number for number in sorted(names)}
