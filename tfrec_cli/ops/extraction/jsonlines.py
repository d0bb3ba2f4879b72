"""`extract --as jsonl`: every feature of every record, and any payload."""

import json
from typing import IO

from tfrec_cli.ops.extraction.format import Format, Record
from tfrec_cli.ops.jsonrecord import json_record


class JsonLines(Format[bytes]):
    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__()
        self._stream = stream

    def prepare(self, record: Record) -> bytes:
        return json.dumps(json_record(record.parsed, record.payload)).encode() + b"\n"

    def add(self, record: Record, prepared: bytes) -> None:
        self._stream.write(prepared)

    def close(self) -> None:
        self._stream.flush()
