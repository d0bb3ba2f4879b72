"""`--join`: a table whose rows replace or add features of the samples that they name."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, TfrecError, UsageError, Way
from tfrec_cli.core.sample import (
    BEFORE_JOIN,
    CHECKSUM,
    JOIN_KEY,
    JOINED_OBJECTS,
    LABEL,
    OBJECT_CLASSES,
    RECORD,
    RECORD_NUMBER,
    SOURCE_ID,
    Field,
    Sample,
)
from tfrec_cli.core.text import plural, some_of, suggestion
from tfrec_cli.dataset.recordkeys import ONE_DATASET, RECORD_KEY, Numbering
from tfrec_cli.editing.form import StoredRecords
from tfrec_cli.features.label import JOINED, LabelFormat, has_label_lists
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.features.value import ValueFormat
from tfrec_cli.schemas.keys import MODEL_KEYS, OBJECT_PREFIXES, SCHEMAS
from tfrec_cli.sources.classes import is_fraction, whole_number
from tfrec_cli.sources.formats.table.boxcolumns import box_columns
from tfrec_cli.sources.formats.table.cells import ColumnType, flat_cell
from tfrec_cli.sources.formats.table.columnroles import IMAGE_COLUMNS, KNOWN_NAMES, pick
from tfrec_cli.sources.formats.table.labels import LABEL_COLUMNS, LABEL_NAME_COLUMNS, tags_in
from tfrec_cli.sources.formats.table.parsing import Cells, folded, open_table
from tfrec_cli.sources.kind import Declaration, Source
from tfrec_cli.sources.namematch import lines_for, normalised, told_apart

_LABELS = ("label", "labels", "class", "category", "classid", "labelid", *LABEL_NAME_COLUMNS)
_FILENAME_KEYS = (None, *(schema.keys["filename"] for schema in SCHEMAS.values()))
_SOURCE_ID_KEYS = ("source_id", MODEL_KEYS["source_id"])
_SPLIT = Field(None, "split")
NOTE, OBJECT_COLUMN, CHECKSUM_COLUMN = "#", "object_index", "#checksum"
_OBJECT = "object"  # the kind of a change to the class of the object that it numbers
_MOST_LISTED, _NAMES_KEPT = 10, 5000


class _Change(NamedTuple):
    value: Any
    place: str


class Join:
    """All tables of `--join`. They may not disagree."""

    def __init__(self, source: Source) -> None:
        self._source, self._has_labels = source, False
        self._tables = [_JoinedTable(path, source) for path in source.options.join]
        self._types: dict[Field, ColumnType] = defaultdict(ColumnType)

    def fit_to(self, stored: StoredRecords) -> None:
        made = [one.recipe.reading for one in stored.dataset.manifests]
        for table in self._tables:
            table.give_roles(stored.form.spec, stored.form.plain_keys)
            table.number_by(stored)
            table.has_label_lists |= has_label_lists(stored.form.spec)
            table.separators.update(filter(None, (one.get("multi_label") for one in made)))

    def apply(self, sample: Sample) -> Sample:
        changes: dict[Field, _Change] = {}
        for table in self._tables:
            for field, change in table.changes(sample):
                if str((first := changes.setdefault(field, change)).value) != str(change.value):
                    raise TfrecError(f'{change.place}: {first.place} gives another "{field.name}"')
        self._has_labels |= LABEL in sample.fields
        fields = {f: value for f, value in sample.fields.items() if f not in (JOIN_KEY, CHECKSUM)}
        if objects := [
            (int(f.name), changes.pop(f).value) for f in list(changes) if f.kind == _OBJECT
        ]:
            fields[JOINED_OBJECTS] = tuple(objects)
            fields[OBJECT_CLASSES] = *fields[OBJECT_CLASSES], *(label for _, label in objects)
        for field, (value, place) in changes.items():
            if field.kind:
                fields[Field(None, f"{BEFORE_JOIN}{field.kind} {field.name}")] = fields.get(field)
            fields[field] = value
            if field.kind == "value":
                try:
                    self._types[field].add(value, place)
                except SampleError as error:
                    raise TfrecError(f"{place}: {error}") from error
        return sample._replace(split=fields.pop(_SPLIT, sample.split), fields=fields)

    def finish(self, *, has_boxes: bool) -> Iterator[Declaration]:
        for table in self._tables:
            if has_boxes:
                table.refuse_box_columns(has_labels=self._has_labels)
            table.refuse_unmatched()
        for field, column in self._types.items():
            if surprise := column.surprise(field.name):
                self._source.note(surprise)
            yield column.declaration(field)
        if any(table.has_label_lists and table.label_column for table in self._tables):
            yield Declaration(LABEL, LabelFormat(is_list=True))

    @property
    def formats(self) -> dict[str, ValueFormat]:
        """The type of each plain column that has a value somewhere."""
        return {field.name: one.declaration(field).details for field, one in self._types.items()}


class _JoinedTable:
    """One table's rows by their keys. An empty cell changes nothing."""

    def __init__(self, path: str, source: Source) -> None:
        options = source.options
        self.path, self._on, self._source = path, options.on, source
        if not storage.is_file(self.path):
            raise TfrecError(f"--join: {self.path}: no such file")
        plain = replace(source, options=options._replace(columns=[]))
        self._table = open_table(
            self.path, plain, {*KNOWN_NAMES, folded(self._on or RECORD_KEY)}, may_be_empty=True
        )
        first, *others = self._table.columns or [""]
        self._columns = [first, *(one for one in others if not one.startswith(NOTE))]
        self._key_column = self._find_key_column()
        self._objects: dict[str, list[tuple[int, int, Cells]]] = defaultdict(list)  # with lines
        self._rows = self._read_rows()
        self._numbering: Numbering | None = None
        self._owners: dict[str, tuple[str, str]] = {}  # the name and the place of what rows match
        self._passed_over: dict[str, str] = {}  # the rows that a more exact one has beaten
        self._names: set[str] = set()  # of some samples, for a suggestion
        self.label_column: str | None = None
        self._split_column: str | None = None
        self._has_roles = False
        self._keys: dict[str, str] = {}  # the feature of each column
        self.has_label_lists = bool(options.multi_label)
        self.separators: set[str] = set()  # at which the records' own labels were cut

    def _find_key_column(self) -> str:
        table, on = self._table, self._on
        if not table.has_header:
            raise TfrecError(f"{self.path}: --join needs a first row that names the columns")
        wanted = [folded(on), folded(on.rpartition("/")[2])] if on else []
        if on in _FILENAME_KEYS:
            wanted += (folded(MODEL_KEYS["filename"]), *IMAGE_COLUMNS)
        column = on if on in table.columns else pick(self._columns, wanted)
        if not (column or on) and (column := pick(self._columns, [RECORD_KEY])):
            self._on = RECORD_KEY
        if not column:
            what = f'"{on}"' if on else "of file names"
            raise UsageError(
                f"{self.path} has no column {what} (there are: {some_of(table.columns, 20)}); "
                f"--on names the feature and column{suggestion(on or '', table.columns)}",
                ways=[Way(f'to match rows by "{one}"', {"on": one}) for one in table.columns[:3]],
            )
        if len(table.columns) < 2:
            raise TfrecError(f'{self.path}: it has no column but "{column}", so nothing to join')
        return column

    def _read_rows(self) -> dict[str, tuple[int, Cells]]:
        rows: dict[str, tuple[int, Cells]] = {}
        read = {*self._columns, self._key_column, CHECKSUM_COLUMN}
        for line, row in self._table.rows_or_errors():
            if isinstance(row, SampleError):
                raise TfrecError(f"{self.path}:{line}: {row}")
            cells = {
                name: cell.strip() if isinstance(cell, str) else cell for name, cell in row.items()
            }
            cells = {
                name: cell
                for name, cell in cells.items()
                if cell not in ("", None) and (name in read or not name.startswith(NOTE))
            }
            if (key := cells.pop(self._key_column, None)) is None:
                raise TfrecError(f'{self.path}:{line}: its "{self._key_column}" is empty')
            if OBJECT_COLUMN in cells:
                cells = self._take_object(self._normalised(key), line, cells)
            first, known = rows.setdefault(self._normalised(key), (line, cells))
            if any(str(known.setdefault(name, cell)) != str(cell) for name, cell in cells.items()):
                raise TfrecError(f'{self.path}:{line}: line {first} says otherwise about "{key}"')
        return rows

    def _take_object(self, key: str, line: int, cells: Cells) -> Cells:
        """Keep a row that is about one object. Return what it says of the record."""
        number = whole_number(text := str(cells.pop(OBJECT_COLUMN)))
        if number is None or number < 0:
            raise TfrecError(f'{self.path}:{line}: "{text}" is no object\'s number, from 0')
        of_record = {name: cells.pop(name) for name in (CHECKSUM_COLUMN,) if name in cells}
        self._objects[key].append((line, number, cells))
        return of_record

    def _normalised(self, key: Any) -> str:
        return normalised(key, is_path=self._on in _FILENAME_KEYS)

    def give_roles(self, spec: RecordSpec, plain_keys: Collection[str]) -> None:
        """Find the columns of labels and splits. A plain feature of the same name comes first."""
        if self._has_roles:
            return
        by_folded = {folded(key): key for key in (*spec.specs, *plain_keys)}
        columns = [one for one in self._columns if one not in (self._key_column, OBJECT_COLUMN)]
        for column in columns:
            # It goes to the feature whose key differs only in case or punctuation, unless
            # another column has exactly that key.
            key = by_folded.get(folded(column), column)
            self._keys[column] = column if key in columns or column in plain_keys else key
        free = [column for column in columns if self._keys[column] not in plain_keys]
        own = [folded(spec.key(role) or MODEL_KEYS[role]) for role in ("label", "label_name")]
        labels = [column for column in free if folded(column) in (*own, *_LABELS)]
        if len(labels) > 1:
            raise TfrecError(
                f"{self.path}: {' and '.join(labels[:2])} could both be the label; keep one of them"
            )
        self.label_column, self._split_column = next(iter(labels), None), pick(free, ["split"])
        self._has_roles = True
        if labels and labels[0] != "label":
            self._source.note(f'{self.path}: "{labels[0]}" replaces the label')

    def changes(self, sample: Sample) -> Iterator[tuple[Field, _Change]]:
        if not self._has_roles:
            plain_keys = [field.name for field in sample.fields if field.kind == "value"]
            self.give_roles(RecordSpec(), plain_keys)
        if (name := self._key_of(sample)) is None or not (key := self._match(name, sample)):
            return
        line, cells = self._rows[key]
        place = f"{self.path}:{line}"
        try:
            for column, cell in cells.items():
                if column == CHECKSUM_COLUMN:
                    _refuse_other_record(key, str(cell), sample)
                elif column == self._split_column:
                    yield _SPLIT, _Change(values.split_name(str(cell)), place)
                elif column == self.label_column:
                    yield LABEL, _Change(self._label(cell, sample), place)
                else:
                    value = flat_cell(cell, is_typed=self._table.is_typed)
                    yield Field("value", self._keys[column]), _Change(value, place)
            for line, number, cells in self._objects.get(key, ()):
                place = f"{self.path}:{line}"
                for label in self._object_labels(cells, sample):
                    yield Field(_OBJECT, str(number)), _Change(label, place)
        except (SampleError, UsageError) as error:
            raise TfrecError(f"{place}: {error}") from error

    def _object_labels(self, cells: Cells, sample: Sample) -> Iterator[str]:
        if OBJECT_CLASSES not in sample.fields:
            raise SampleError(
                f"{OBJECT_COLUMN} numbers the objects of a record, and this sample "
                + ("has none" if RECORD in sample.fields else "is not one yet; convert it first")
            )
        for column, cell in cells.items():
            if column != self.label_column:
                raise SampleError(f'of an object only the label can be mended, and not "{column}"')
            yield _one_class(cell)

    def number_by(self, stored: StoredRecords) -> None:
        if self._on != RECORD_KEY or self._source.options.on in stored.form.spec.specs:
            return
        if self._numbering:
            raise UsageError(f"--join: {ONE_DATASET}")
        self._numbering = stored.numbering

    def _numbering_of(self, sample: Sample) -> Numbering | None:
        return self._numbering if RECORD in sample.fields else None

    def _key_of(self, sample: Sample) -> str | None:
        if numbering := self._numbering_of(sample):
            return numbering.key(sample.origin, sample.fields[RECORD_NUMBER])
        if RECORD in sample.fields:
            value = sample.fields.get(JOIN_KEY)
        elif (column := Field("value", self._on or "")) in sample.fields:
            value = sample.fields[column]
        elif self._on in _FILENAME_KEYS:
            value = sample.name or None
        else:
            by_key = {"label": LABEL, **dict.fromkeys(_SOURCE_ID_KEYS, SOURCE_ID)}
            value = sample.fields.get(by_key.get(str(self._on), JOIN_KEY))
        return None if value is None else self._normalised(value)

    def _match(self, name: str, sample: Sample) -> str | None:
        if len(self._names) < _NAMES_KEPT:
            self._names.add(name)
        place, keys = self._rows_for(name, sample)
        if not keys:
            return None
        key = keys[0]
        self._passed_over |= dict.fromkeys(keys[1:], f'it and "{key}" both match {name}')
        if (owner := self._owners.setdefault(key, (name, place))) != (name, place):
            line, both = self._rows[key][0], told_apart(owner, (name, place))
            raise TfrecError(f'{self.path}:{line}: "{key}" can be {both}; give the whole name')
        return key

    def _rows_for(self, name: str, sample: Sample) -> tuple[str, list[str]]:
        """What tells a sample from its namesakes, and the keys that match it, most exact first."""
        if numbering := self._numbering_of(sample):
            spellings = numbering.spellings(sample.origin, sample.fields[RECORD_NUMBER])
            return "", [one for one in spellings if one in self._rows]
        if self._on not in _FILENAME_KEYS:
            return "", [name] if name in self._rows else []
        # Sources and splits may each have a file of this name, so a row may say more.
        place = f"{sample.split}/{name}"
        keys = lines_for(place, self._rows)
        file = None if RECORD in sample.fields else sample.file
        if file and f"/{(path := self._normalised(file.path))}".endswith(f"/{name}"):
            place, keys = path, lines_for(path, self._rows) + keys
        elif sample.source:
            place += f" in source {sample.source + 1}"
        return place, sorted(dict.fromkeys(keys), key=name.__contains__)

    def _label(self, cell: Any, sample: Sample) -> str | tuple[str, ...]:
        if self.has_label_lists or isinstance(sample.fields.get(LABEL), tuple):
            tags = tags_in(cell, self._source.options.multi_label or ",")
            for separator in () if isinstance(cell, list) else sorted(self.separators):
                tags = [part for tag in tags for part in tags_in(tag, separator)]
            return tuple(JOINED + str(tag) for tag in tags if tag != "")
        return _one_class(cell)

    def refuse_box_columns(self, *, has_labels: bool) -> None:
        """Where only objects have classes, a column of classes is meant for them."""
        filled = {name for _, cells in self._rows.values() for name in cells}
        of_images = [one for one in self._keys if one in filled and not has_labels]
        columns = [one for one in of_images if one == self.label_column]
        columns += (one for one in self._keys if one.startswith(OBJECT_PREFIXES))
        columns += (one for one in of_images if folded(one) in LABEL_COLUMNS)
        if columns := list(dict.fromkeys(columns + box_columns(list(self._keys)))):
            raise TfrecError(
                f"--join cannot mend boxes, and {self.path} seems to, with {some_of(columns)}; "
                "mend their annotations, which extract --as coco writes, or rename the columns to "
                f"add them as features of the image. A row with {OBJECT_COLUMN} mends one's class"
            )

    def refuse_unmatched(self) -> None:
        unmatched = [key for key in self._rows if key not in self._owners]
        if unmatched and not self._names:
            lack = f'no sample has "{self._on}"' if self._on else "the samples have no file names"
            raise TfrecError(
                f"--join: {lack}; --on names the feature to match, or for records, {RECORD_KEY}"
            )
        for key in unmatched:
            if key in self._passed_over:
                raise TfrecError(f"{self.path}:{self._rows[key][0]}: {self._passed_over[key]}")
        if unmatched:
            lines = [
                f'{self.path}:{self._rows[key][0]}: "{key}"{suggestion(key, self._names)}'
                for key in unmatched[:_MOST_LISTED]
            ]
            raise TfrecError(
                f"--join: no sample is matched by {plural(len(unmatched), 'row')} of {self.path}; "
                "mend or remove such rows",
                lines,
            )


def _one_class(cell: Any) -> str:
    if isinstance(cell, list | dict) or is_fraction(str(cell)):
        raise SampleError(f"{cell!s:.40} is not one class")
    return JOINED + str(cell)


def _refuse_other_record(key: str, checksum: str, sample: Sample) -> None:
    if sample.fields.get(CHECKSUM, checksum) != checksum.lower():
        raise SampleError(
            f"{key} is not the record that this row was written for, as {CHECKSUM_COLUMN} shows; "
            "apply the table to the very dataset that was verified"
        )
