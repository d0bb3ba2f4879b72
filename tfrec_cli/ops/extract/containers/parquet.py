"""Parquet as Hugging Face publishes it: `datasets.load_dataset` takes the folder."""

import json
import os
from typing import Any

from tfrec_cli.core.imports import require
from tfrec_cli.core.text import valid_text
from tfrec_cli.dataset.classfiles import names_by_id
from tfrec_cli.dataset.exports import OBJECTS, ExportColumn
from tfrec_cli.ops.extract.containers.base import Container, ShardTask
from tfrec_cli.ops.extract.containers.columns import Rows
from tfrec_cli.pipeline.executors.base import Tick

_GROUP_BYTES, _GROUP_ROWS = 8 << 20, 10_000  # a reader holds one row group at a time
_DTYPES = {"int64": "int64", "float": "float32", "bytes": "binary"}
_IMAGE_FORMS = ("image", "png")
_Described = tuple[Any, Any]  # Arrow's type, and Hugging Face's


class ParquetContainer(Container):
    """A row for each record, and a column for each feature."""

    def __init__(self) -> None:
        require("pyarrow", "parquet", "--as parquet")

    def shard_name(self, split: str, number: int, total: int) -> str:
        return f"data/{split}-{number:05d}-of-{total:05d}.parquet"

    def write(self, task: ShardTask, tick: Tick) -> int:
        import pyarrow
        from pyarrow import parquet

        assert task.rows
        rows, schema = task.rows, _schema(task.rows)
        settings = {"use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
        with (
            open(task.path, "wb") as file,
            parquet.ParquetWriter(file, schema, compression=_codecs(rows), **settings) as writer,
        ):
            group, size = list[dict[str, Any]](), 0
            for example in task.examples(tick):
                if size > _GROUP_BYTES or len(group) == _GROUP_ROWS:
                    writer.write_table(pyarrow.Table.from_pylist(group, schema))
                    group, size = [], 0
                row = {OBJECTS: rows.objects(example)}
                for column, cell in rows.cells(example):
                    size += _size(cell)
                    if cell is not None and column.form in _IMAGE_FORMS:
                        is_named = column.form == "image" and column.name == "image"
                        name = rows.spec.filename(example) if is_named else None
                        cell = {"bytes": cell, "path": name and valid_text(name)}
                    row[column.name] = cell
                group.append(row)
            writer.write_table(pyarrow.Table.from_pylist(group, schema))
        return os.path.getsize(task.path)


def _codecs(rows: Rows) -> dict[str, str]:
    """A column that is not named stays uncompressed, as image files are compressed already."""
    plain = (column for column in rows.columns if column.form not in _IMAGE_FORMS)
    return {column.name + ".list.element" * column.is_list: "snappy" for column in plain}


def _size(cell: Any) -> int:
    if isinstance(cell, list):
        return sum(map(len, cell)) if cell and isinstance(cell[0], bytes | str) else 8 * len(cell)
    return len(cell) if isinstance(cell, bytes | str) else 8


def _schema(rows: Rows) -> Any:
    import pyarrow

    described = {column.name: _column(column, rows) for column in rows.columns}
    if rows.boxes:
        bbox = _list_of(_list_of(_value("float64")))
        category = _list_of(_integer(rows.boxes["object_label"], rows))
        struct = pyarrow.struct([("bbox", bbox[0]), ("category", category[0])])
        described[OBJECTS] = struct, {"bbox": bbox[1], "category": category[1]}
    features = {name: feature for name, (_, feature) in described.items()}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    return pyarrow.schema([(name, own) for name, (own, _) in described.items()], metadata)


def _column(column: ExportColumn, rows: Rows) -> _Described:
    import pyarrow

    if column.form in _IMAGE_FORMS:
        return pyarrow.struct([("bytes", "binary"), ("path", "string")]), {"_type": "Image"}
    item = _value("string" if column.form == "text" else _DTYPES[column.type])
    item = _integer(column.key, rows) if column.type == "int64" else item
    return _list_of(item) if column.is_list else item


def _integer(key: str, rows: Rows) -> _Described:
    own, feature = _value("int64")
    if key in rows.class_keys:
        feature = {"names": names_by_id(rows.classes), "_type": "ClassLabel"}
    return own, feature


def _value(dtype: str) -> _Described:
    import pyarrow

    return pyarrow.type_for_alias(dtype), {"dtype": dtype, "_type": "Value"}


def _list_of(item: _Described) -> _Described:
    import pyarrow

    return pyarrow.list_(item[0]), {"feature": item[1], "_type": "Sequence"}
