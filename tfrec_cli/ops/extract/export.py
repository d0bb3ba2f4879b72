"""The base class of the formats that `extract` writes, and the plainest of them: JSON Lines."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Container
from typing import IO, Generic, NamedTuple, TypeVar

from tfrec_cli.core.errors import SampleError
from tfrec_cli.features.jsonvalues import json_record
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.records.example import Example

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


class Export(ABC, Generic[Prepared]):
    """One format of `extract --as`."""

    NOTED = 10

    def __init__(self) -> None:
        self.faults = 0
        self.unwritten = 0  # images
        self.first_faults: list[str] = []
        self.notes: list[str] = []
        self.left_out: Counter[str] = Counter()  # the features that this format has no place for
        self.not_stored: Counter[str] = Counter()  # what else is lost, such as bits

    @abstractmethod
    def prepare(self, record: ExportRecord) -> Prepared:
        """The slow part, which runs in threads."""

    @abstractmethod
    def add(self, record: ExportRecord, prepared: Prepared) -> None:
        """Called in the records' order."""

    @abstractmethod
    def close(self) -> None: ...

    def account_for(
        self, example: Example, spec: RecordSpec, written: Container[str | None]
    ) -> None:
        """Count each feature that is not written, and does not follow from the image."""
        for key in (*example.filled_keys(), *(example.sequences or ())):
            if key not in written and not spec[key].follows_from_image:
                self.left_out[key] += 1

    def report(self, record: ExportRecord, fault: str) -> None:
        self.faults += 1
        if self.faults <= self.NOTED:
            self.first_faults.append(f"{record.place}: {fault}")


class JsonLinesExport(Export[bytes]):
    """`--as jsonl`: every feature of every record, and any payload."""

    def __init__(self, stream: IO[bytes], spec: RecordSpec) -> None:
        super().__init__()
        self._stream, self._spec = stream, spec

    def prepare(self, record: ExportRecord) -> bytes:
        return json.dumps(json_record(record.parsed, record.payload, self._spec)).encode() + b"\n"

    def add(self, record: ExportRecord, prepared: bytes) -> None:
        self._stream.write(prepared)

    def close(self) -> None:
        self._stream.flush()
