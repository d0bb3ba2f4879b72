"""Reading the records that `--where` keeps."""

from collections.abc import Iterator

import numpy as np

from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import as_bytes, found_keys
from tfrec_cli.dataset.examples import place_of
from tfrec_cli.dataset.finder import Dataset
from tfrec_cli.features.boxes import object_names
from tfrec_cli.features.label import label_names_of, labels_of
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.ops.extract.export import ExportRecord
from tfrec_cli.records.example import Example, parse


def matching(
    dataset: Dataset, spec: RecordSpec, where: dict[str, str], listener: Listener
) -> Iterator[ExportRecord]:
    listed = sum(shard.entry.records for shard in dataset.shards if shard.entry)
    listener.begin("extracting", listed, "records")
    keys: set[str] = set()
    for record in _records(dataset, listener):
        if where and record.parsed:
            keys.update(record.parsed.features)
        if all(_holds(record, key, wanted, spec) for key, wanted in where.items()):
            yield record
        listener.advance(1)
    for key in where:
        if key not in keys and key != "split":
            raise TfrecError(f'--where: no record has "{key}" {found_keys(key, keys)}')


def _records(dataset: Dataset, listener: Listener) -> Iterator[ExportRecord]:
    number = 0
    for shard in dataset.shards:
        for position, payload in shard.payloads(listener.note):
            yield ExportRecord(
                number, shard.split, place_of(shard, position), parse(payload), payload
            )
            number += 1


def _holds(record: ExportRecord, key: str, wanted: str, spec: RecordSpec) -> bool:
    """A label also goes by its class's name."""
    example = record.parsed or Example({})
    if key == "split" and key not in example.features:
        return record.split == wanted
    if key == spec.key("label"):
        return wanted in (*map(str, labels_of(example, spec)), *label_names_of(example, spec))
    names = object_names(example, spec) if key == spec.key("object_label") else []
    return wanted in names or _has_value(example, key, wanted)


def _has_value(example: Example, key: str, wanted: str) -> bool:
    found, kind = example.values(key), values.type_of_text(wanted)
    if kind == "bytes" or (found and isinstance(found[0], bytes)):
        return as_bytes(wanted) in found
    if kind == "int64" and int(wanted) in found:
        return True
    with np.errstate(over="ignore"):  # records hold 32-bit floats
        return bool(found) and isinstance(found[0], float) and float(np.float32(wanted)) in found
