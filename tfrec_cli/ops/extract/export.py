"""The base class of the formats that `extract` writes, and the plainest of them: JSON Lines."""

import copy
import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Container, Iterable
from functools import lru_cache
from typing import IO, ClassVar, Generic, NamedTuple, Self, TypeVar

from tfrec_cli.core.errors import SampleError
from tfrec_cli.features.boxes import has_boxes
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.jsonvalues import json_record
from tfrec_cli.features.spec import MAPS, RecordSpec
from tfrec_cli.ops.extract.folder import Drafts, OutputFolder
from tfrec_cli.records.example import Example, Feature

Prepared = TypeVar("Prepared")


class ExportRecord(NamedTuple):
    """A record that was chosen for export."""

    number: int  # among all records read, whether or not `--where` keeps them
    split: str
    place: str
    parsed: Example | None
    payload: bytes

    @property
    def example(self) -> Example:
        if self.parsed is None:
            raise SampleError("it is not an Example; --as jsonl takes any payload")
        return self.parsed

    def without_content(self) -> "ExportRecord":
        return self._replace(parsed=None, payload=b"")


class Export(ABC, Generic[Prepared]):
    """One format of `extract --as`."""

    NOTED = 10
    unit = "image"  # what `faults` and `unwritten` count
    only_in_parent: ClassVar[tuple[str, ...]] = ()  # the attributes that `prepare` does not use

    def __init__(self) -> None:
        self.faults = 0
        self.unwritten = 0
        self.first_faults: list[str] = []
        self.notes: list[str] = []
        self.left_out: Counter[str] = Counter()  # the features that this format has no place for
        self.not_stored: Counter[str] = Counter()  # what else is lost, such as bits

    @abstractmethod
    def prepare(self, record: ExportRecord) -> Prepared:
        """The slow part, which may run in a worker, and so changes nothing here."""

    def for_workers(self) -> Self:
        detached = copy.copy(self)
        for name in self.only_in_parent:
            delattr(detached, name)
        return detached

    def drafts_in(self, folder: OutputFolder) -> Drafts | None:
        """Where workers put the files that they make, if they make any."""
        return None

    def packed(
        self, record: ExportRecord, prepared: Prepared, drafts: Drafts | None
    ) -> tuple[ExportRecord, Prepared]:
        """As little as `add` needs, for the way back from a worker."""
        return record.without_content(), prepared

    @abstractmethod
    def add(self, record: ExportRecord, prepared: Prepared) -> None:
        """Called in the records' order."""

    @abstractmethod
    def close(self) -> None: ...

    def abandon(self) -> None:
        """Called before the folder's files are closed, also after an error."""

    def account_for(
        self, example: Example, spec: RecordSpec, written: Container[str | None]
    ) -> None:
        """Count each feature that is not written, and does not follow from the image."""
        self.left_out.update(keys_left_out(example, spec, written))

    def report(self, record: ExportRecord, fault: str) -> None:
        self.faults += 1
        if self.faults <= self.NOTED:
            self.first_faults.append(f"{record.place}: {fault}")


@lru_cache(maxsize=64)
def has_geometry(spec: RecordSpec) -> bool:
    """Whether anything is for the pixels as they are stored, so that no reader may turn them."""
    return has_boxes(spec) or any(
        one.per_object or one.coordinates or one.role == "mask" or one.kind in MAPS
        for one in spec.specs.values()
    )


def keys_left_out(example: Example, spec: RecordSpec, written: Container[str | None]) -> list[str]:
    keys = (*example.filled_keys(), *(example.sequences or ()))
    return [key for key in keys if key not in written and not spec[key].follows_from_image]


def without_images(record: ExportRecord, images: Iterable[ImageStorage]) -> ExportRecord:
    """Each image's feature still holds something, so that it counts as filled."""
    features, sequences = dict(record.example.features), dict(record.example.sequences or {})
    for key in (image.key for image in images):
        if key in sequences:
            sequences[key] = []
        if any(record.example.values(key)):
            features[key] = Feature("bytes", [b"-"])
    return record._replace(parsed=Example(features, sequences or None), payload=b"")


class JsonLinesExport(Export[bytes]):
    """`--as jsonl`: every feature of every record, and any payload."""

    only_in_parent = ("_stream",)

    def __init__(self, stream: IO[bytes], spec: RecordSpec) -> None:
        super().__init__()
        self._stream, self._spec = stream, spec

    def prepare(self, record: ExportRecord) -> bytes:
        return json.dumps(json_record(record.parsed, record.payload, self._spec)).encode() + b"\n"

    def add(self, record: ExportRecord, prepared: bytes) -> None:
        self._stream.write(prepared)

    def close(self) -> None:
        self._stream.flush()
