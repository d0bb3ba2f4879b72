"""ArrayRecord: the payloads as they are, in files that Grain reads at any index."""

import os
from typing import Any

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.imports import require
from tfrec_cli.ops.extract.containers.base import Container, ShardTask
from tfrec_cli.ops.extract.containers.columns import payloads_in
from tfrec_cli.pipeline.executors.base import Tick

# Grain reads one group for each record that it is asked for.
_OPTIONS = "group_size:1,uncompressed"


def _library() -> Any:
    return require("array_record.python.array_record_module", "arrayrecord", "--as arrayrecord")


class ArrayRecordContainer(Container):
    """A record for each record."""

    has_columns = False

    def __init__(self) -> None:
        _library()

    def shard_name(self, split: str, number: int, total: int) -> str:
        return f"{split}-{number:05d}-of-{total:05d}.array_record"

    def write(self, task: ShardTask, tick: Tick) -> int:
        try:
            writer = _library().ArrayRecordWriter(task.path, _OPTIONS)
            for span in task.spans:
                for payload in payloads_in(span, tick):
                    writer.write(payload)
            writer.close()
        except RuntimeError as error:
            raise TfrecError(f"{task.path}: {error}") from error
        return os.path.getsize(task.path)
