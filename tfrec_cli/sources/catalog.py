"""Where sources put what they find: samples by split, packed small, and what they learn of them."""

import hashlib
from array import array
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener, Problem
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import (
    BOXES,
    IMAGE,
    LABEL,
    MASK,
    OBJECT_MASKS,
    Blob,
    BoxFormat,
    Field,
    Label,
    Sample,
)
from tfrec_cli.features import feature_kind
from tfrec_cli.features.kind import FeatureKind
from tfrec_cli.features.value import ValueFormat
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.locate import FileFinder, MaskFolder, MissingFile
from tfrec_cli.sources.source import SourceOptions, split_paths
from tfrec_cli.sources.survey import is_junk

if TYPE_CHECKING:
    from tfrec_cli.sources.arrayrows import ArrayRows
    from tfrec_cli.sources.table.cells import ColumnType

NO_LABEL = -1


class SampleList:
    """Samples in one buffer, at about 150 bytes each."""

    def __init__(self) -> None:
        self.label_codes = array("i")  # what `--split-ratio` balances
        self.sizes = array("q")
        self._packed = bytearray()
        self._bounds = array("q", [0])

    def __len__(self) -> int:
        return len(self.sizes)

    def append(self, sample: Sample, label_code: int) -> None:
        self._packed += sample.pack()
        self._bounds.append(len(self._packed))
        self.label_codes.append(label_code)
        self.sizes.append(sample.image.size if sample.image else 1)

    def take(self, indices: Sequence[int]) -> list[bytes]:
        with memoryview(self._packed) as packed:
            return [bytes(packed[self._bounds[i] : self._bounds[i + 1]]) for i in indices]

    def fingerprint(self) -> str:
        return hashlib.sha256(self._packed).hexdigest()


class Catalog:
    def __init__(self, options: SourceOptions, listener: Listener) -> None:
        self.splits: dict[str, SampleList | ArrayRows] = {}
        self.labels: dict[Label, int] = {}  # each label that occurs, and its code
        self.names: dict[int, str] = {}  # the names that the source gives to its integer labels
        self.labels_may_be_ids = False  # they are text from a file, such as "3"
        self.columns: dict[str, ColumnType] = {}
        self.problems: list[Problem] = []
        self.added = self.labelled = self.masked = self.unannotated = 0
        self.has_images = self.has_boxes = self.has_filenames = self.relative_boxes = False
        self.box_format = "xyxy"
        self.files = FileFinder(options.text_encoding)
        self.note = listener.note
        self.mask_folders = dict(split_paths(options.masks))
        self._listener, self._instance_masks = listener, options.instance_masks
        self.has_only_raw_pixels = False
        self._policy = options.unannotated and values.choice("--unannotated", options.unannotated)
        self._listed_masks: dict[str, MaskFolder] = {}
        self._mentioned: set[int] = set()
        self._mentioned_folders: dict[str, str] = {}

    def add(self, split: str, sample: Sample) -> None:
        folder = self.mask_folders.get(split) or self.mask_folders.get(None)
        if folder and (image := sample.image) and not sample.mask:
            try:
                sample = sample._replace(mask=self._mask_for(image, folder))
            except SampleError as error:
                self.reject(error, image.path, sample.origin)
                return
            if not sample.mask and not self.keeps_unannotated(sample, f"no mask in {folder}"):
                return
        samples = self.splits.get(split)
        if samples is None:
            samples = self.splits[split] = SampleList()
        if not isinstance(samples, SampleList):
            raise TfrecError(f'the split "{split}" cannot hold both arrays and files')
        codes = [self.code_of(box.label) for box in sample.boxes]
        if sample.label is not None:
            self.labelled += 1
            codes = [self.code_of(sample.label)]
        samples.append(sample, max(codes, default=NO_LABEL))  # the last to appear is the rarest
        self.added += 1
        self.masked += sample.mask is not None
        if sample.image:
            self.has_images = self.has_filenames = True
        self._listener.advance(1)

    @property
    def total(self) -> int:
        return self.added

    @property
    def fields(self) -> dict[Field, Any]:
        """Each field that some sample has, with its details."""
        boxes = BoxFormat(self.box_format, self.relative_boxes)
        present = {
            IMAGE: self.has_images,
            MASK: self.masked,
            OBJECT_MASKS: self.has_boxes and self._instance_masks,
            BOXES: self.has_boxes,
            LABEL: self.labelled,
        }
        found: dict[Field, Any] = {field: boxes for field, is_there in present.items() if is_there}
        for name, column in self.columns.items():
            value_type = column.kind if column.filled else "bytes"
            found[Field("value", name)] = ValueFormat(value_type, column.is_list)
        return found

    @property
    def counts(self) -> Counter[Field]:
        counts = Counter({LABEL: self.labelled, MASK: self.masked})
        for name, column in self.columns.items():
            is_text = column.kind == "bytes" or not column.filled
            counts[Field("value", name)] = column.seen if is_text else column.filled
        return counts

    def kinds(self) -> dict[Field, FeatureKind]:
        return {one: feature_kind(str(one.kind), details) for one, details in self.fields.items()}

    def note_once(self, text: str) -> None:
        if text not in self._listener.notes:
            self.note(text)

    def code_of(self, label: Label) -> int:
        return self.labels.setdefault(label, len(self.labels))

    def expect_boxes(self, box_format: str, *, relative: bool = False) -> None:
        if self.has_boxes and relative != self.relative_boxes:
            raise TfrecError(
                "one source has its boxes in pixels and another in fractions; "
                "convert them separately"
            )
        self.has_boxes, self.box_format, self.relative_boxes = True, box_format, relative

    def mention(self, file: Blob, split: str | None = None) -> bool:
        """Remember a file that a table names, and an image's split. Say whether it is new."""
        is_new = hash(file.path) not in self._mentioned
        self._mentioned.add(hash(file.path))
        if split:
            self._mentioned_folders.setdefault(storage.parent(file.path), split)
        return is_new

    def add_unmentioned(self) -> None:
        """Account for the images that lie among those of the tables and are in none of them."""
        for folder, split in self._mentioned_folders.items():
            for name in storage.store_for(folder).entries(folder)[1]:
                path = storage.join(folder, name)
                if hash(path) in self._mentioned or not is_image_name(name) or is_junk(name):
                    continue
                sample = Sample(self.files.readable(name), self.files.stat(path))
                if sample.image and self.keeps_unannotated(sample, "no row names it"):
                    self.add(split, sample)
        self._mentioned.clear()

    def name_class(self, number: int, name: str, place: str) -> None:
        if self.names.setdefault(number, name) != name:
            raise TfrecError(
                f'{place}: the id {number} is "{name}" here but "{self.names[number]}" elsewhere; '
                "convert each file on its own, with one --classes file for all"
            )

    def keeps_unannotated(self, sample: Sample, reason: str, default: str = "skip") -> bool:
        """Count an image without annotation, and say whether `--unannotated` keeps it."""
        policy = self._policy or default
        if policy == "fail":
            raise TfrecError(f"{sample.place}: {reason}; --unannotated keep or skip lets it pass")
        if policy == "skip":
            self.leave_out(sample, reason)
        else:
            self.unannotated += 1
        return policy == "keep"

    def leave_out(self, sample: Sample, reason: str) -> None:
        self.unannotated += 1
        path = sample.image.path if sample.image else ""
        self.problems.append(Problem("left out", "unannotated", path, reason, sample.origin))

    def reject(self, error: SampleError, path: str, origin: str = "") -> None:
        path = error.path if isinstance(error, MissingFile) else path
        self.problems.append(Problem("skipped", error.code, path, str(error), origin))

    def listed_file(self, path: str) -> Blob | None:
        """A file that a folder has just listed. It can still be a link to nothing."""
        file = self.files.stat(path)
        if not file:
            self.reject(MissingFile(path), path)
        return file

    def _mask_for(self, image: Blob, folder: str) -> Blob | None:
        if folder not in self._listed_masks:
            self._listed_masks[folder] = MaskFolder(folder, self.files)
        return self._listed_masks[folder].mask_for(image)
