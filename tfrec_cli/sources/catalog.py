"""Collecting what the sources yield: the samples of each split, and what is known about them."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import SampleError, TfrecError, UsageError
from tfrec_cli.core.sample import (
    BOXES,
    CLIP,
    FILENAME,
    IMAGE,
    LABEL,
    MASK,
    RECORD,
    SOURCE_ID,
    Blob,
    Deferred,
    Field,
    Sample,
)
from tfrec_cli.core.values import DEFAULT_SPLIT, PLAIN_ID, split_of_file
from tfrec_cli.dataset.recipe import DatasetRecipe
from tfrec_cli.editing.form import StoredRecords
from tfrec_cli.features import FEATURE_KINDS, feature_kind
from tfrec_cli.features.kind import FeatureKind
from tfrec_cli.features.label import as_tuple
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.classes import SeenLabels, SourceLabels
from tfrec_cli.sources.files.survey import MASK_FOLDER
from tfrec_cli.sources.join import Join
from tfrec_cli.sources.kind import ClassName, Declaration, Found, Source, SourceKind, Unannotated
from tfrec_cli.sources.layouts.companions import MATCHED, Companions, SampleCompleter
from tfrec_cli.sources.layouts.splitlists import SplitLists
from tfrec_cli.sources.masks.maskclasses import MaskClasses
from tfrec_cli.sources.samples import (
    RecordList,
    SampleChain,
    SampleColumns,
    SampleList,
    SampleRun,
    Samples,
    labels_in,
)
from tfrec_cli.sources.spool import SampleSpool
from tfrec_cli.storage.versions import FileTally

_NO_LABEL = -1
_LABELS_REMEMBERED = 4096


class SplitSamples(NamedTuple):
    """The samples of one split."""

    samples: Samples
    label_codes: "array[int]"  # what `--sample` balances


def _reads_labels(source: Source) -> bool:
    """From the files that `--match` names."""
    return not source.options.companions.keys().isdisjoint((LABEL.name, BOXES.name))


def _splits_by_name(sources: Sequence[Source]) -> dict[int, str]:
    """Among sources whose names give several splits, as `seg_train` and `seg_test` do."""
    names = (storage.name_of(storage.absolute(source.path)) for source in sources)
    found = [one.split or split_of_file(name) for one, name in zip(sources, names, strict=True)]
    is_meant = len(set(found) - {None}) > 1
    return {number: split for number, split in enumerate(found) if split and is_meant}


class Catalog:
    """All that a run's sources hold. `--masks` and `--unannotated` apply here, to every kind."""

    def __init__(
        self,
        sources: Sequence[Source],
        kind_names: Sequence[str],
        kinds: Mapping[str, SourceKind],
        taken_ids: Set[int],
    ) -> None:
        """`taken_ids` are those of the images of a dataset that grows."""
        source = sources[0]  # for what they all share
        self.splits: dict[str, SplitSamples] = {}  # once it is closed
        self._parts: dict[str, tuple[list[Samples], array[int]]] = {}
        pairs = zip(sources, map(kinds.__getitem__, kind_names), strict=True)
        self.labels = SeenLabels(
            [SourceLabels(s.path, k.labels_may_be_ids or _reads_labels(s)) for s, k in pairs]
        )
        self._code_of = lru_cache(_LABELS_REMEMBERED, typed=True)(self.labels.code_of)
        self.stored: dict[int, StoredRecords] = {}  # the sources that are records, by number
        self.join = Join(source) if source.options.join else None
        self.sources_of: dict[str, set[int]] = defaultdict(set)  # by split
        self.fields: dict[Field, FeatureKind] = {}
        self._counts: Counter[Field] = Counter()  # of the samples that have each field
        self._blanks: Counter[Field] = Counter()  # of those among them with an empty cell
        self._unlisted: set[tuple[int, Field]] = set()  # what a source's records have inside
        self.problems: list[Problem] = []
        self.total = self.unannotated = self.objects = self._source = 0
        self.has_filenames = self.repeats_ids = False
        self.loose_file = ""  # the path of some sample's file that lies in no container
        self.mask_sources: set[int] = set()
        self.sources_with = defaultdict[Field, set[int]](set)  # some value of each bulky field
        self.spool = SampleSpool(source.records)
        self.suffixes: dict[Field, set[str]] = defaultdict(set)  # of each field's files
        self.source_ids: dict[str, set[int]] = defaultdict(lambda: set(taken_ids))  # by split
        self._options, self._listener = source.options, source.listener
        self._files, self._ledger = source.files, source.ledger
        folders: dict[tuple[str, str], Companions] = {}
        self._completers = [SampleCompleter(one, folders) for one in sources]
        self._lists = [SplitLists(one) if one.options.split_list else None for one in sources]
        self._shared_files: set[int] = set()  # their hashes
        self._described: set[int] = set()  # hashes of the images that have boxes
        self._boxes_of: dict[int, tuple[int, int]] = {}  # a source, and the hash of its boxes
        self.sample_counts, self.fields_of = Counter[int](), defaultdict[int, set[Field]](set)
        schemas = {kinds[name].schema for name in kind_names}
        if len(schemas) > 1:
            names = " and ".join(dict.fromkeys(kind_names))
            raise TfrecError(f"{names} give records of different layouts; convert them apart")
        self.own_schema = schemas.pop()  # if no other has a place for these samples
        self._kind_names, self._excluded = kind_names, [one.excluded for one in sources]
        self.file_tallies = [FileTally() for _ in sources]  # of their samples
        self.mask_classes = list(map(MaskClasses, sources))
        self._named_splits = _splits_by_name(sources)
        for number, (completer, lists) in enumerate(
            zip(self._completers, self._lists, strict=True)
        ):
            for found in (*completer.declarations(), *(lists.problems if lists else ())):
                self.add(found, number)

    @property
    def has_only_records(self) -> bool:
        return len(self.stored) == len(self.labels.sources)

    def read_as(self, kind: str) -> bool:
        return kind in self._kind_names

    def add(self, found: Found, source: int) -> None:
        self._source = source
        match found:
            case Sample():
                self._add_sample(found)
            case SampleRun():
                self._add_run(found)
            case SampleColumns():
                self._add_columns(found)
            case RecordList():
                self._add_records(found)
            case Unannotated():
                if not self._is_mask(found.sample) and self._keeps(found):
                    self._add_sample(found.sample, is_kept=True)
            case Problem():
                self._add_problem(found)
                self.unannotated += found.code == "unannotated"
            case ClassName():
                self.labels.sources[source].name_class(*found)
            case Declaration():
                self._declare(found)
            case StoredRecords():
                self._add_stored(found)

    def count(self, field: Field) -> int:
        """The samples that will store a field. A column of numbers has no place for a blank."""
        is_text = not self._blanks[field] or self.fields[field].details.type == "bytes"
        return self._counts[field] - (0 if is_text else self._blanks[field])

    @property
    def has_only_raw_pixels(self) -> bool:
        """Whether the images are arrays, and none is an image file."""
        are_arrays = {suffix.lower() for suffix in self.suffixes[IMAGE]} <= {"npy"}
        return are_arrays and bool(IMAGE in self.fields or self.stored)

    @property
    def recipes(self) -> list[DatasetRecipe]:
        """What each source has been through already."""
        stored = map(self.stored.get, range(len(self.labels.sources)))
        return [one.dataset.recipe if one else DatasetRecipe() for one in stored]

    def add_to_all(self, fields: Iterable[Field], details: object, option: str) -> None:
        """Declare fields that an option will give to every record."""
        for field in fields:
            if field in self.fields:
                raise UsageError(f'{option} stores "{field.name}", and the source has it already')
            self._declare(Declaration(field, details, self.total))

    def rename_split(self, old: str, new: str) -> None:
        self.splits[new], self.source_ids[new] = self.splits.pop(old), self.source_ids[old]

    def kinds(self) -> dict[Field, FeatureKind]:
        """The kind of each field, in the order in which they are converted."""
        order = list(FEATURE_KINDS)
        if IMAGE in self.fields and FILENAME in self.fields:
            raise TfrecError(
                "some samples have an image and others only a file; convert them apart"
            )
        return dict(sorted(self.fields.items(), key=lambda item: order.index(str(item[0].kind))))

    def _add_stored(self, stored: StoredRecords) -> None:
        spec = stored.form.spec
        self.stored[self._source] = stored
        self.labels.sources[self._source].is_stored = True
        self.labels.sources[self._source].may_be_ids = False
        self.objects += stored.census.objects
        self.has_filenames |= bool(spec.images and spec.key("filename"))
        self.suffixes[IMAGE] |= stored.formats - {"raw"}
        self.mask_classes[self._source].follow(stored.dataset.recipe)
        if self.join:
            self.join.fit_to(stored)

    def _add_sample(self, sample: Sample, *, is_kept: bool = False) -> None:
        """`is_kept` says that `--unannotated` has been asked about it."""
        matched = sample.fields.pop(MATCHED, {})
        if self._options.exclude and self._is_excluded(sample):  # an annotation may name it
            return
        lists, splits = self._lists[self._source], [sample.split]
        if lists and (file := sample.file):
            splits = lists.of(file.path)
            if not splits:
                self.add(
                    sample.problem("left out", "unannotated", "no list names it"), self._source
                )
        for split in splits:
            own = sample if split == sample.split else sample._replace(split=split)
            try:
                whole, lack = self._completers[self._source].completed(own, matched)
                if whole and (not lack or is_kept or self._keeps(Unannotated(whole, lack))):
                    self._refuse_second_description(whole)
                    self._store(whole)
            except SampleError as error:
                self._add_problem(sample.problem("skipped", error.code, str(error)))

    def _is_excluded(self, sample: Sample) -> bool:
        file = sample.file
        return bool(file and storage.absolute(file.path) in self._excluded[self._source])

    def _refuse_second_description(self, sample: Sample) -> None:
        if BOXES in sample.fields and (file := sample.file) and sample.name:
            if (key := hash((self._source, sample.split, sample.name, file))) in self._described:
                raise SampleError("another annotation describes this image too", "ambiguous-file")
            self._described.add(key)
            if len(self._completers) > 1:  # each record would lack the objects of the other
                place, said = (
                    hash((sample.split, storage.absolute(file.path), file.offset)),
                    hash(repr(sample.fields[BOXES])),
                )
                first = self._boxes_of.setdefault(place, (self._source, said))
                if first[0] != self._source and first[1] != said:
                    raise SampleError(
                        "another source gives this image other boxes", "ambiguous-file"
                    )

    def _store(self, sample: Sample) -> None:
        if sample.name and IMAGE not in sample.fields:
            sample = sample.with_fields({FILENAME: None})
        if self._source:
            sample = sample._replace(source=self._source)
        if (split := self._split_for(sample.split)) != sample.split:
            sample = sample._replace(split=split)
        if self.join:
            for label in as_tuple(sample.fields.get(LABEL)):  # a class keeps its id, even if empty
                self._code_of(label, self._source)
            sample = self.join.apply(sample)
        if SOURCE_ID in sample.fields:
            sample = self._with_unique_id(sample)
        self._count(sample.fields, 1)
        for field, value in sample.fields.items():
            if isinstance(value, Blob):
                if field != RECORD:
                    if not storage.is_in_row(value):
                        self._ledger.add(value.path)
                        self.file_tallies[self._source].add(value)
                    if not value.member and value.offset is None:
                        self.loose_file = value.path
                    if field == MASK:
                        self.mask_classes[self._source].see(value)
                    self.suffixes[field].add(value.path.rpartition(".")[2])
            elif isinstance(value, Deferred):
                self._add_shared_files(value.files)
                if field == CLIP and is_image_name(path := value.files[0].path):
                    self.suffixes[IMAGE].add(path.rpartition(".")[2])
            elif field.kind == "value" and value == "":
                self._blanks[field] += 1
        samples, codes = self._list_of(sample.split)
        samples.append(self._spooled(sample) if BOXES in sample.fields else sample)
        codes.append(self._last_new_label(sample))
        if boxes := sample.fields.get(BOXES):
            self.objects += len(boxes)
            for field, value in sample.fields.items():
                if field.kind and self.fields[field].per_object:
                    self.fields[field] = self.fields[field].observed(value, self._source)
        self.has_filenames |= IMAGE in sample.fields
        self._listener.advance(1)

    def _spooled(self, sample: Sample) -> Sample:
        own = {}
        for field, value in sample.fields.items():
            if field.kind and (kind := self.fields[field]).is_bulky:
                own[field] = self.spool.put(kind.pack(value))
                if any(value):
                    self.sources_with[field].add(self._source)
        return sample.with_fields(own) if own else sample

    def _add_shared_files(self, files: Iterable[Blob]) -> None:
        """Many samples may lie in one file, and it counts once."""
        for file in files:
            if (mark := hash(file)) not in self._shared_files and not storage.is_in_row(file):
                self._shared_files.add(mark)
                self._ledger.add(file.path)
                self.file_tallies[self._source].add(file)
                if not file.member and file.offset is None:
                    self.loose_file = file.path

    def _add_run(self, run: SampleRun) -> None:
        self._count((), len(run.origins))
        for field, cells in run.columns.items():
            self._count_field(field, len(cells) - cells.count(None))
            self._blanks[field] += cells.count("")
        labels = dict.fromkeys(run.columns.get(LABEL, ()))
        code_of = {label: self.labels.code_of(label, self._source) for label in labels}
        for split in dict.fromkeys(run.splits):
            own, (samples, codes) = run.of_split(split), self._list_of(split)
            samples.extend(own, self._source)
            unlabelled = repeat(_NO_LABEL, len(own.origins))
            codes.extend(map(code_of.__getitem__, own.columns[LABEL]) if labels else unlabelled)
        self._listener.advance(len(run.origins))

    def _list_of(self, split: str) -> tuple[SampleList, "array[int]"]:
        parts, codes = self._parts_of(split)
        if not (parts and isinstance(last := parts[-1], SampleList)):
            parts.append(last := SampleList())
        return last, codes

    def _split_for(self, split: str) -> str:
        """A sample without a split takes the one in its source's name."""
        return self._named_splits.get(self._source, split) if split == DEFAULT_SPLIT else split

    def _parts_of(self, split: str) -> tuple[list[Samples], "array[int]"]:
        split = self._split_for(split)
        if split not in self._parts:
            self._parts[split] = [], array("i")
        self.sources_of[split].add(self._source)
        return self._parts[split]

    def close(self) -> None:
        """All sources have been read."""
        if self.join:
            for declaration in self.join.finish(has_boxes=BOXES in self.fields):
                self._declare(declaration)
        for field, kind in self.fields.items():
            if kind.is_bulky:  # records have theirs inside
                self.sources_with[field] |= kind.details_of.keys() & self.stored.keys()
        if MASK in self.fields:
            self._settle_masks()
        for split, (parts, codes) in self._parts.items():
            samples = SampleChain(parts) if len(parts) > 1 else parts[0]
            self.splits[split] = SplitSamples(samples, codes)

    def _settle_masks(self) -> None:
        for number, masks in enumerate(self.mask_classes):
            labels = self.labels.sources[number]
            mask_format = masks.settle(labels)
            self.fields[MASK] = self.fields[MASK].declared(mask_format, number)
            labels.are_of_masks = mask_format.follows_classes
            if mask_format.follows_classes:
                for label in labels.names:
                    self.labels.code_of(label, number)

    def _last_new_label(self, sample: Sample) -> int:
        """The code of the sample's label that was the last to appear, and so is likely rare."""
        codes = map(self._code_of, labels_in(sample, self.fields), repeat(self._source))
        return max(codes, default=_NO_LABEL)

    def _add_problem(self, problem: Problem) -> None:
        self.problems.append(problem)
        is_absent = problem.code == "missing-file" and problem.origin  # else it is a dead link
        if problem.path and not is_absent:
            self._ledger.add(problem.path)

    def _is_mask(self, sample: Sample) -> bool:
        """A mask that lies among the images has no annotation, but is no background either."""
        if sample.origin or not (file := sample.file):  # an annotation names it as an image
            return False
        folder = storage.name_of(storage.parent(file.path))
        is_among_masks = MASK_FOLDER.fullmatch(folder) and storage.suffix_of(file.path) == ".png"
        return bool(is_among_masks) or self._files.is_mask_of_neighbour(file.path)

    def _with_unique_id(self, sample: Sample) -> Sample:
        """Evaluation joins detections to images by a number. Without one, a sample gets its own."""
        given, taken = sample.fields[SOURCE_ID], self.source_ids[sample.split]
        if not PLAIN_ID.fullmatch(given):
            self._listener.omit("non-numeric image ids")
        elif int(given) in taken:
            self.repeats_ids = True
            message = f"another image of {sample.split} has the id {given}, so it gets a new one"
            self.problems.append(sample.problem("mended", "source-id", message))
        else:
            taken.add(int(given))
            return sample
        return sample._replace(fields={f: v for f, v in sample.fields.items() if f != SOURCE_ID})

    def _add_columns(self, samples: SampleColumns) -> None:
        if self.join:
            raise TfrecError(f"--join: the rows of {samples.name} have no names to match")
        self._count(samples.columns, len(samples.rows))
        codes = array("i", [_NO_LABEL]) * len(samples.rows)
        if labels := samples.columns.get(LABEL):
            code_of = {
                label: self._last_new_label(Sample("", {LABEL: label}))
                for label in dict.fromkeys(labels)
            }
            codes = array("i", map(code_of.__getitem__, labels))
        parts, all_codes = self._parts_of(samples.split)
        parts.append(replace(samples, source=self._source))
        all_codes.extend(codes)

    def _add_records(self, records: RecordList) -> None:
        rows, code_of = records.table["classes"].tolist(), {}
        for row, count in Counter(rows).items():
            self._count(records.classes[row], count)
            code_of[row] = self._last_new_label(Sample("", dict(records.classes[row])))
        parts, codes = self._parts_of(records.split)
        parts.append(replace(records, source=self._source))
        codes.extend(map(code_of.__getitem__, rows))

    def _count(self, fields: Iterable[Field], samples: int) -> None:
        self.total += samples
        self.sample_counts[self._source] += samples
        for field in fields:
            self._count_field(field, samples)

    def _count_field(self, field: Field, samples: int) -> None:
        if (self._source, field) not in self._unlisted:  # else its declaration has counted them
            self._counts[field] += samples
        if field.kind and field not in (own := self.fields_of[self._source]):
            own.add(field)
            if field == MASK:
                self.mask_sources.add(self._source)
            if field not in self.fields:
                self.fields[field] = feature_kind(field.kind, field.name)

    def _declare(self, declaration: Declaration) -> None:
        field, details, unlisted = declaration
        if field not in self.fields:
            self.fields[field] = feature_kind(str(field.kind), field.name)
        if field == MASK:  # it is settled when all is listed
            self.mask_classes[self._source].declared = details
            self.mask_sources.add(self._source)
        else:
            self.fields[field] = self.fields[field].declared(details, self._source)
        if unlisted:
            self._counts[field] += unlisted
            self._unlisted.add((self._source, field))

    def _keeps(self, unannotated: Unannotated) -> bool:
        sample, reason, default = unannotated
        policy = self._options.unannotated or default
        problem = sample.problem("left out", "unannotated", reason)
        if policy == "fail":
            raise TfrecError(f"{problem}; --unannotated keep or skip lets it pass")
        if policy == "skip":
            self._add_problem(problem)
        self.unannotated += 1
        return policy == "keep"
