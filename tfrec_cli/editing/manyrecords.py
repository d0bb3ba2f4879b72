"""Editing many records at once. Only the features that an edit reads or changes are decoded."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.diagnostics import Report
from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Sample
from tfrec_cli.decoded.restate import may_follow_objects
from tfrec_cli.editing.edits import Edits
from tfrec_cli.editing.form import RecordForm
from tfrec_cli.editing.onerecord import edited
from tfrec_cli.editing.recordclasses import RecordClasses, class_keys
from tfrec_cli.features.boxes import has_boxes
from tfrec_cli.features.kind import Conversion, ConvertSettings
from tfrec_cli.records.block import Lookup, RecordBlock
from tfrec_cli.records.example import Example, entry_of, joined_entries
from tfrec_cli.records.framing import frame
from tfrec_cli.records.reader import Block


class _Edited(NamedTuple):
    entries: Mapping[str, bytes]  # in place of those that were decoded
    is_changed: bool
    not_stored: Mapping[str, int]


class BlockEditor:
    """For edits of classes and keys. Records with equal classes are edited once."""

    def __init__(
        self, form: RecordForm, edits: Edits, settings: ConvertSettings, source: int
    ) -> None:
        self._form, self._edits, self._settings, self._source = form, edits, settings, source
        spec = form.spec
        read = [*class_keys(spec), *spec.keys(["synset"])] if edits.renumbers else []
        if edits.renumbers and (has_boxes(spec) or spec.key("object_label")):
            read += (key for key, one in spec.specs.items() if may_follow_objects(one))
        renamed = (key for key, new in edits.new_keys.items() if new is not None)
        self._decoded = dict.fromkeys((*read, *renamed, *edits.constants))
        self._dropped = edits.new_keys.keys() - self._decoded.keys()
        self._lookup = Lookup(self._decoded, self._edited)

    def records(self, block: Block, report: Report) -> list[bytes | None]:
        """Each framed record, or None where that takes more than this, or is an error."""
        framed: list[bytes | None] = list(block.framed())
        if any(self._edits):
            self._edit(RecordBlock.of(block), framed, report)
        return framed

    def _edit(self, block: RecordBlock, framed: list[bytes | None], report: Report) -> None:
        edits = list(self._lookup.over(block))
        for row in (*block.unparsed, *block.sequences):
            edits[row] = None
        loses_keys = np.zeros(len(block), bool)
        for key in self._dropped.intersection(block.keys):
            loses_keys |= block.column(key).is_present
        kept = set(block.keys) - self._decoded.keys() - self._dropped
        columns: dict[str, Iterable[bytes]] = {key: block.column(key).entries() for key in kept}
        for key in {key for one in edits if one for key in one.entries}:
            columns[key] = [one.entries.get(key, b"") if one else b"" for one in edits]
        rows = zip(*map(columns.__getitem__, sorted(columns)), repeat(b"", len(block)), strict=True)
        for row, (edit, entries, loses) in enumerate(
            zip(edits, rows, loses_keys.tolist(), strict=True)
        ):
            if not edit:
                framed[row] = None
            elif edit.is_changed or loses:
                framed[row] = frame(joined_entries(entries))
                if edit.not_stored:
                    report.omit(edit.not_stored)

    def _edited(self, example: Example) -> _Edited | None:
        fields = self._form.class_fields(RecordClasses.of(self._form.spec, example))
        sample = Sample("", fields, source=self._source)
        conversion = Conversion(self._settings, sample, 0, 0, "", Counter())
        try:
            new = edited(example, self._form, self._edits, conversion)
        except SampleError:
            return None
        entries = {key: entry_of(key, feature) for key, feature in new.features.items()}
        return _Edited(entries, new != example, conversion.not_stored)
