"""LeRobot's Parquet files, which are written as the episodes come."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from tfrec_cli.core.imports import require
from tfrec_cli.core.sample import Array
from tfrec_cli.ops.extract.folder import OutputFolder

FILE_PATH = "chunk-{chunk_index:03d}/file-{file_index:03d}"
FILES_IN_A_CHUNK, TABLE_MEGABYTES = 1000, 100
_ROW_GROUP_BYTES = 4 << 20


def arrow(module: str = "") -> Any:
    return require(f"pyarrow.{module}".rstrip("."), "parquet", "--as lerobot")


def place_of_file(number: int) -> dict[str, int]:
    chunk, file = divmod(number, FILES_IN_A_CHUNK)
    return {"chunk_index": chunk, "file_index": file}


def arrow_column(values: Array) -> Any:
    """The first axis has the rows."""
    pa = arrow()
    cells = pa.array(values.ravel(), pa.string() if values.dtype == object else None)
    for side in reversed(values.shape[1:]):
        cells = pa.FixedSizeListArray.from_arrays(cells, side)
    return cells


def steps_table(columns: Mapping[str, Array]) -> Any:
    """As in LeRobot's files, a step of several axes has an array type of Hugging Face's."""
    pa, fields = arrow(), []
    cells = list(map(arrow_column, columns.values()))
    for (name, values), own in zip(columns.items(), cells, strict=True):
        if len(shape := values.shape[1:]) < 2:
            fields.append(pa.field(name, own.type))
            continue
        lists = pa.from_numpy_dtype(values.dtype)
        for _ in shape:
            lists = pa.list_(lists)
        extension = {
            "ARROW:extension:name": f"datasets.features.features.Array{len(shape)}DExtensionType",
            "ARROW:extension:metadata": json.dumps([shape, values.dtype.name]),
        }
        fields.append(pa.field(name, lists, metadata=extension))
    cells = [own.cast(field.type) for own, field in zip(cells, fields, strict=True)]
    return pa.Table.from_arrays(cells, schema=pa.schema(fields))


class TableFiles:
    """The files of one table, under one folder. What is added at once stays in one file."""

    def __init__(self, folder: OutputFolder, name: str) -> None:
        self._folder, self._name = folder, name
        self._number, self._size = 0, 0
        self._waiting: list[Any] = []
        self._waiting_size = 0
        self._writer: Any = None

    @property
    def place(self) -> dict[str, int]:
        """That of the file which the next rows go to, as the episodes' table has it."""
        return {f"{self._name}/{key}": value for key, value in place_of_file(self._number).items()}

    def add(self, table: Any) -> None:
        self._waiting.append(table)
        # A column of a few cells takes more memory than its values do.
        self._waiting_size += table.nbytes + 1024 * table.num_columns
        if self._waiting_size >= _ROW_GROUP_BYTES:
            self._flush()
        if self._size >= TABLE_MEGABYTES << 20:
            self.close()

    def _flush(self) -> None:
        table = arrow().concat_tables(self._waiting).combine_chunks()
        if not self._writer:
            path = FILE_PATH.format_map(place_of_file(self._number))
            self._file = self._folder.create(f"{self._name}/{path}.parquet")
            self._writer = arrow("parquet").ParquetWriter(self._file, table.schema)
        self._writer.write_table(table)
        self._waiting, self._waiting_size, self._size = [], 0, self._size + table.nbytes

    def close(self) -> None:
        if self._waiting:
            self._flush()
        self.abandon()
        self._number, self._size = self._number + 1, 0

    def abandon(self) -> None:
        """A writer that is left open would write to its closed file when it is collected."""
        if self._writer:
            self._writer.close()
            self._file.close()
        self._writer = None


def tasks_table(tasks: Sequence[str]) -> Any:
    """LeRobot reads it with pandas, and needs the text to be the index."""
    pa = arrow()
    numbers, texts = pa.array(range(len(tasks)), pa.int64()), pa.array(tasks, pa.string())
    types = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
    columns = [
        {"name": key, "field_name": key, "pandas_type": own, "numpy_type": numpy, "metadata": None}
        for key, (own, numpy) in types.items()
    ]
    pandas = json.dumps({"index_columns": ["task"], "column_indexes": [], "columns": columns})
    return pa.table({"task_index": numbers, "task": texts}, metadata={"pandas": pandas})
