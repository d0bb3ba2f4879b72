"""What the writers for `extract --as` have in common."""

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

from tfrec_cli.errors import SampleError
from tfrec_cli.records.example import Example

Prepared = TypeVar("Prepared")


class Record(NamedTuple):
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


class Format(ABC, Generic[Prepared]):
    NOTED = 10

    def __init__(self) -> None:
        self.faults = 0
        self.unwritten = 0  # pictures
        self.first_faults: list[str] = []
        self.left_out: set[str] = set()  # what this format has no place for

    @abstractmethod
    def prepare(self, record: Record) -> Prepared:
        """The slow part, which runs in threads."""

    @abstractmethod
    def add(self, record: Record, prepared: Prepared) -> None:
        """Called in the records' order."""

    @abstractmethod
    def close(self) -> None: ...

    def report(self, record: Record, fault: str) -> None:
        self.faults += 1
        if self.faults <= self.NOTED:
            self.first_faults.append(f"{record.place}: {fault}")
