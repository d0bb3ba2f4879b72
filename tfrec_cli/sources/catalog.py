"""Collecting what the sources yield: the samples of each split, and what is known about them."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import BOXES, IMAGE, LABEL, MASK, SOURCE_ID, Blob, Field, Label, Sample
from tfrec_cli.features import FEATURE_KINDS, feature_kind
from tfrec_cli.features.kind import FeatureKind
from tfrec_cli.sources.classes import SeenLabels
from tfrec_cli.sources.kind import ClassName, Declaration, Found, Source, SourceKind, Unannotated
from tfrec_cli.sources.locate import MaskFolder
from tfrec_cli.sources.samples import SampleColumns, SampleList, labels_in
from tfrec_cli.sources.survey import MASK_FOLDER

_NO_LABEL = -1
_PLAIN_ID = re.compile("[0-9]{1,100}")


class SplitSamples(NamedTuple):
    """The samples of one split."""

    samples: SampleList | SampleColumns
    label_codes: "array[int]"  # what `--split-ratio` balances


class Catalog:
    """All that a run's sources hold. `--masks` and `--unannotated` apply here, to every kind."""

    def __init__(self, source: Source, kinds: Sequence[SourceKind]) -> None:
        """`source` is any of the run's sources, for what they share."""
        self.splits: dict[str, SplitSamples] = {}
        self.labels = SeenLabels(may_be_ids=any(kind.labels_may_be_ids for kind in kinds))
        self.fields: dict[Field, FeatureKind] = {}
        self.counts: Counter[Field] = Counter()  # of the samples that have each field
        self.problems: list[Problem] = []
        self.total = self.unannotated = self.objects = 0
        self.has_filenames = False
        self.has_only_raw_pixels = all(kind.gives_raw_pixels for kind in kinds)
        self.suffixes: dict[Field, set[str]] = defaultdict(set)  # of each field's files
        self.source_ids: dict[str, set[int]] = defaultdict(set)  # by split
        self._options, self._listener = source.options, source.listener
        self._files, self._ledger = source.files, source.ledger
        self._mask_folder = cache(partial(MaskFolder, files=source.files))

    def add(self, found: Found) -> None:
        match found:
            case Sample():
                self._add_sample(found)
            case SampleColumns():
                self._add_columns(found)
            case Unannotated():
                if not self._is_mask(found.sample) and self._keeps(found):
                    self._add_sample(found.sample)
            case Problem():
                self._add_problem(found)
                self.unannotated += found.code == "unannotated"
            case ClassName():
                self.labels.name_class(*found)
            case Declaration():
                self._declare(found)

    def kinds(self) -> dict[Field, FeatureKind]:
        """The kind of each field, in the order in which they are converted."""
        order = list(FEATURE_KINDS)
        return dict(sorted(self.fields.items(), key=lambda item: order.index(str(item[0].kind))))

    def reject_labels(self, faults: Mapping[Label, str]) -> None:
        """Make a problem of each sample that has one of these labels."""
        for split, (samples, codes) in list(self.splits.items()):
            if isinstance(samples, SampleColumns):
                raise TfrecError(f"{samples.name}: {min(faults.values())}")
            kept, kept_codes = SampleList(), array("i")
            for sample, code in zip(samples, codes, strict=True):
                if unknown := [one for one in labels_in(sample, self.fields) if one in faults]:
                    fault = faults[unknown[0]]
                    self.problems.append(sample.problem("skipped", "unknown-label", fault))
                else:
                    kept.append(sample)
                    kept_codes.append(code)
            self.splits[split] = SplitSamples(kept, kept_codes)

    def _add_sample(self, sample: Sample) -> None:
        folder = self._options.masks and self._options.masks.for_split(sample.split)
        if folder and IMAGE in sample.fields and MASK not in sample.fields:
            masks, image = self._mask_folder(folder), sample.fields[IMAGE]
            if masks.holds(image.path) and self._files.is_mask_of_neighbour(image.path):
                return
            try:
                mask = masks.mask_for(image)
            except SampleError as error:
                self._add_problem(sample.problem("skipped", error.code, str(error)))
                return
            if mask:
                sample = sample.with_fields({MASK: mask})
            elif not self._keeps(Unannotated(sample, f"no mask in {folder}")):
                return
        if sample.split not in self.splits:
            self.splits[sample.split] = SplitSamples(SampleList(), array("i"))
        samples, codes = self.splits[sample.split]
        if not isinstance(samples, SampleList):
            raise TfrecError(f'the split "{sample.split}" cannot hold both arrays and files')
        if SOURCE_ID in sample.fields:
            sample = self._with_unique_id(sample)
        self._count(sample.fields, 1)
        samples.append(sample)
        for field, value in sample.fields.items():
            if isinstance(value, Blob):
                self._ledger.add(value.path)
                self.suffixes[field].add(value.path.rpartition(".")[2])
        codes.append(self._rarest(sample))
        self.objects += len(sample.fields.get(BOXES, ()))
        self.has_filenames |= IMAGE in sample.fields
        self._listener.advance(1)

    def _rarest(self, sample: Sample) -> int:
        """The code of the sample's label that was the last to appear."""
        return max(map(self.labels.code_of, labels_in(sample, self.fields)), default=_NO_LABEL)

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
        if not _PLAIN_ID.fullmatch(given):
            self._listener.omit("non-numeric image ids")
        elif int(given) in taken:
            message = f"another image of {sample.split} has the id {given}, so it gets a new one"
            self.problems.append(sample.problem("mended", "source-id", message))
        else:
            taken.add(int(given))
            return sample
        return sample._replace(fields={f: v for f, v in sample.fields.items() if f != SOURCE_ID})

    def _add_columns(self, samples: SampleColumns) -> None:
        if samples.split in self.splits:
            raise TfrecError(
                f'{samples.name}: the split "{samples.split}" already has an array; '
                "give each its own SPLIT=PATH"
            )
        self._count(samples.columns, len(samples.rows))
        codes = array("i", [_NO_LABEL]) * len(samples.rows)
        if labels := samples.columns.get(LABEL):
            code_of = {
                label: self._rarest(Sample("", {LABEL: label})) for label in dict.fromkeys(labels)
            }
            codes = array("i", map(code_of.__getitem__, labels))
        self.splits[samples.split] = SplitSamples(samples, codes)

    def _count(self, fields: Iterable[Field], samples: int) -> None:
        self.total += samples
        for field in fields:
            self.counts[field] += samples
            if field.kind and field not in self.fields:
                self.fields[field] = feature_kind(field.kind)

    def _declare(self, declaration: Declaration) -> None:
        field, details, filled = declaration
        if field not in self.fields:
            self.fields[field] = feature_kind(str(field.kind))
        self.fields[field].declare(details)
        if filled is not None:
            self.counts[field] = filled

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
