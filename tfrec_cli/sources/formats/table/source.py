"""Tables as a source: CSV, TSV, JSON Lines, path lists and Hugging Face metadata."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError, UsageError, Way
from tfrec_cli.core.sample import IMAGE, Field, Sample
from tfrec_cli.core.text import as_text, some_of
from tfrec_cli.dataset.shard import is_pipe
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.annotations.descriptions import Descriptions
from tfrec_cli.sources.annotations.statedsizes import with_box_scale
from tfrec_cli.sources.files.survey import (
    HEAD_SIZE,
)
from tfrec_cli.sources.formats.folders import class_names, could_be_class_folders
from tfrec_cli.sources.formats.table.cells import ColumnType
from tfrec_cli.sources.formats.table.columnroles import KNOWN_NAMES
from tfrec_cli.sources.formats.table.finding import (
    TABLE_SUFFIXES,
    tables_anywhere,
    tables_at_top,
)
from tfrec_cli.sources.formats.table.labels import FLAG_WAYS
from tfrec_cli.sources.formats.table.parsing import Table, folded, open_table
from tfrec_cli.sources.formats.table.pixels import PixelTable
from tfrec_cli.sources.formats.table.rows import rows_of, table_of_rows
from tfrec_cli.sources.formats.table.runcolumns import with_class_apart
from tfrec_cli.sources.formats.table.tosamples import Mentions, TableReader
from tfrec_cli.sources.kind import (
    OUTLINE_OPTIONS,
    Certainty,
    Found,
    Match,
    Source,
    SourceKind,
    ambiguity,
)
from tfrec_cli.sources.layouts.splitlists import is_plain_list


class TableSource(SourceKind):
    """Tables with a row for each sample, or for each box. They share their columns' types."""

    options: ClassVar[tuple[str, ...]] = (
        *("columns", "image_column", "label_column", "mask_column", "split_column", "multi_label"),
        *("box_format", "images", *OUTLINE_OPTIONS, "masks", "pair", "file_column"),
        *("shape", "channels_first"),
    )
    labels_may_be_ids = True

    def __init__(self) -> None:
        self._types: dict[Field, ColumnType] = defaultdict(ColumnType)
        self._mentions, self._mask_values = Mentions(), dict[str, int]()
        self._hot, self._not_hot = set[str](), set[str]()

    def recognise(self, source: Source) -> Match | None:
        if not source.is_dir:
            is_table = storage.suffix_of(source.path) in TABLE_SUFFIXES
            doubt = _doubt_about_regions(source.path)
            return Match(source.path, Certainty.LIKELY, doubt) if is_table else None
        paths = tables_at_top(source.survey)
        if not (names := list(map(storage.name_of, paths))):
            return None
        ways = []
        doubt, classes = _doubt_about_regions(paths[0]), class_names(source)
        if not names[0].startswith("metadata.") and could_be_class_folders(classes):
            if all(is_plain_list(path, source) for path in paths):  # they can only give splits
                return None
            if len(names) == 1 and _only_numbers_folders(source, names[0], sorted(classes)):
                return None
            doubt = ambiguity(source, {"table": names[0], "folders": some_of(sorted(classes), 3)})
            ways = [
                Way(f"to take the labels in {names[0]}", {"from_": "table"}),
                Way("to take the folders for classes", {"from_": "folders"}),
            ]
        # Detection sets bring lists of their own.
        if tables := [name for name in names if not name.endswith(".txt")]:
            return Match(tables[0], Certainty.SURE, doubt, ways)
        return Match(names[0], Certainty.LIKELY, doubt, ways)

    def read(self, source: Source) -> Iterator[Found]:
        paths = [source.path]
        if source.is_dir and not (paths := tables_at_top(source.survey) or tables_anywhere(source)):
            raise TfrecError(f"{source.path}: no table names its images; give the file itself")
        options = source.options
        named = (
            *options.image_column,
            *options.file_column,
            options.label_column,
            options.mask_column,
        )
        known_names = KNOWN_NAMES | {folded(name) for name in named if name}
        rows = rows_of(source)
        if options.is_given("channels_first") and not (options.shape or rows):
            flag = options.flag("channels_first")
            raise UsageError(f"{flag} does not apply to {source.path} without --shape")
        rivals = (
            Descriptions(source, partial(_ways_past_rivals, source, paths)) if paths[1:] else None
        )
        for path in paths:
            if rows:
                table: Table = table_of_rows(rows, source)
            else:
                table = with_class_apart(open_table(path, source, known_names))
            if options.shape and options.is_given("shape"):
                table = PixelTable(table, source, options.shape)
            found = self.read_table(source, table, source.split_for(table.path))
            yield from _without_copies(found, path, rivals) if rivals else found
        self.note_surprises(source)

    def read_table(self, source: Source, table: Table, split: str) -> Iterator[Found]:
        reader = TableReader(source, table, split, self._types, self._mentions, self._mask_values)
        hot, plain = reader.flag_columns()
        self._hot |= hot
        self._not_hot |= plain
        if both := sorted(self._hot & self._not_hot):
            raise TfrecError(
                f"{table.path}: {some_of(both)} have one 1 in each row of some tables, and not of "
                "others",
                ways=FLAG_WAYS,
            )
        return with_box_scale(reader.read()) if reader.has_stated_sizes else reader.read()

    def note_surprises(self, source: Source) -> None:
        for field, column in self._types.items():
            if surprise := column.surprise(field.name):
                source.note_once(surprise)

    def finish(self) -> Iterator[Found]:
        yield from self._mentions.other_images()
        yield from (column.declaration(field) for field, column in self._types.items())


def _without_copies(found: Iterator[Found], path: str, rivals: Descriptions) -> Iterator[Found]:
    for one in found:
        if not (
            isinstance(one, Sample)
            and IMAGE in one.fields
            and rivals.is_copy(one, path, one.fields)
        ):
            yield one


def _ways_past_rivals(source: Source, tables: list[str], *rivals: str) -> list[Way]:
    ways = [source.way_without(source.survey.relative(one)) for one in reversed(rivals)]
    return [*ways, Way("to store such an image once for each table", {"source": tables})]


def _doubt_about_regions(path: str) -> str | None:
    is_csv = (
        storage.suffix_of(path) in (".csv", ".tsv") and storage.is_file(path) and not is_pipe(path)
    )
    head = storage.read(path, HEAD_SIZE) if is_csv else b""
    if b"annotation_id" in head and b'original_width"":' in head:
        return f"{path} is Label Studio's CSV, whose cells hold regions; export it as JSON"
    return None


def _only_numbers_folders(source: Source, name: str, classes: list[str]) -> bool:
    """Whether a table gives each image the id that its folder would, and says nothing else."""
    path = storage.join(source.path, name)
    if not (name.lower().endswith(".csv") and storage.is_file(path)):
        return False
    rows = [line.split(",") for line in as_text(storage.read(path)).split()]
    rows = rows[1:] if rows and not is_image_name(rows[0][0]) else rows
    ids = {one: [str(number)] for number, one in enumerate(classes)}
    is_same = len(rows) == source.survey.total and all(
        cells == ids.get(storage.name_of(storage.parent(image))) for image, *cells in rows
    )
    if is_same:
        source.used(path)
        source.note(f"{path} only numbers the class folders, so these give the classes")
    return is_same
