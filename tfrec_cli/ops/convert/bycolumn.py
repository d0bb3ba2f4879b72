"""Making the records of plain values, one label and small raw pixels a column at a time."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.sample import IMAGE, LABEL, Field, Sample
from tfrec_cli.features.image.first import is_stored_unchanged
from tfrec_cli.features.spec import COLUMN
from tfrec_cli.features.value import is_blank, typed_values
from tfrec_cli.ops.convert.encoder import Encoder
from tfrec_cli.records.example import Feature, entry_of, joined_entries, lone_entries
from tfrec_cli.records.framing import OVERHEAD, frame
from tfrec_cli.sources.samples import SampleColumns, Samples

_LONE = {str, bytes, int, float, bool}


def can_encode_by_column(encoder: Encoder, samples: Samples) -> bool:
    if encoder.forms or encoder.settings.recipe.tiling:
        return False
    if isinstance(samples, SampleColumns):
        first = next(iter(samples.take([0]))).fields.get(IMAGE)
        if first is None or "image" not in encoder.layout.keys[IMAGE]:
            return False
        return is_stored_unchanged(first, encoder.settings.recipe)
    return all(field == LABEL or field.kind == "value" for field in encoder.kinds)


def records_by_column(
    encoder: Encoder, source: int, columns: Mapping[Field, Sequence[Any]], report: Report
) -> list[bytes] | None:
    """What `Encoder.record` gives for each row, or None if that has something to report."""
    count = len(next(iter(columns.values())))
    labels = columns.get(LABEL) or [None] * count
    if tuple in set(map(type, labels)) or not all(field.kind for field in columns):
        return None
    shared = {IMAGE: columns[IMAGE][0]} if IMAGE in columns else {}
    entries = _label_entries(encoder, Sample("", shared, source=source), labels, report)
    for field, cells in columns.items():
        if field == IMAGE:
            key, _ = encoder.layout.keys[IMAGE]["image"]
            entries[key] = lone_entries(key, "bytes", [pixels.tobytes() for pixels in cells])
        elif field != LABEL and (keys := encoder.layout.keys[field]):
            key, _ = keys[COLUMN]
            if key in entries:
                return None
            entries[key] = _value_entries(key, encoder.kinds[field].details.type, cells)
    rows = zip(*(entries[key] for key in sorted(entries)), repeat(b"", count), strict=True)
    records = list(map(frame, map(joined_entries, rows)))
    return records if max(map(len, records)) - OVERHEAD <= encoder.max_record_size else None


def _label_entries(
    encoder: Encoder, model: Sample, labels: Sequence[Any], report: Report
) -> dict[str, list[bytes]]:
    """These come with the features that all records have."""
    by_key: dict[str, dict[Any, bytes]] = {}
    for label in set(labels):
        sample = model if label is None else model.with_fields({LABEL: label})
        conversion = encoder.conversion(sample, 0, report)
        for key, feature in encoder.features(sample.fields, conversion).items():
            by_key.setdefault(key, {})[label] = entry_of(key, feature)
        encoder.take_note(conversion, report)
    return {key: list(map(own.get, labels, repeat(b""))) for key, own in by_key.items()}


def _value_entries(key: str, value_type: Any, cells: Sequence[Any]) -> list[bytes]:
    """An absent value has an entry of no bytes."""
    if not set(map(type, cells)) <= {*_LONE, type(None)}:
        return [
            b""
            if cell is None or is_blank(cell, value_type)
            else entry_of(key, Feature(value_type, typed_values(cell, value_type)))
            for cell in cells
        ]
    absent = {None} if value_type == "bytes" else {None, ""}
    filled = [cell for cell in cells if cell not in absent]
    found = lone_entries(key, value_type, typed_values(filled, value_type))
    if len(filled) == len(cells):
        return found
    rest = iter(found)
    return [b"" if cell in absent else next(rest) for cell in cells]
