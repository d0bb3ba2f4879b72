"""Which of a table's columns holds the image, the label, the mask, the split and the boxes."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tfrec_cli.core.errors import TfrecError, UsageError, Way
from tfrec_cli.core.text import some_of, suggestion
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.schemas.keys import (
    FILE_COLUMN_END,
    FILENAME_COLUMN,
    IMAGE_COLUMN_END,
    MODEL_KEYS,
    RECORD_PREFIX,
    SOURCE_ID_COLUMN,
)
from tfrec_cli.sources.files.locate import Locator, is_jpeg_name, is_mask_name
from tfrec_cli.sources.files.survey import is_video_name
from tfrec_cli.sources.formats.table.cells import spells_bytes
from tfrec_cli.sources.formats.table.labels import (
    FLAG_WAYS,
    LABEL_COLUMNS,
    LABEL_NAME_COLUMNS,
    NO_LABEL,
    are_all_flags,
    could_be_classes,
    holds_sentences,
    hot_columns,
    is_path,
    label_way,
    labels_fit_objects,
    refuse_lost_classes,
    refuse_unlikely_classes,
)
from tfrec_cli.sources.formats.table.nested import (
    ONE_CLASS,
    class_field,
    nested_boxes,
    object_field,
)
from tfrec_cli.sources.formats.table.parsing import (
    JsonTable,
    Table,
    TextTable,
    folded,
)
from tfrec_cli.sources.formats.table.runcolumns import holds_runs, without_order
from tfrec_cli.sources.formats.table.sides import NAMED_SIDES, sides_among
from tfrec_cli.sources.formats.table.unnamedboxes import (
    refuse_cells_of_coordinates,
    unnamed_corners,
)
from tfrec_cli.sources.kind import Source

# Folded names, the likeliest first.
_IMAGE = ("filename", "image", "imagepath", "filepath", "imagefile", "imagename", "imgpath", "img")
_MAYBE_IMAGE = ("path", "file", "imageid", "imgid", "id", "idcode", "name")
_MASK = ("mask", "maskpath", "maskfile", "maskfilename", "segmentation")
_LIKE_MASK = re.compile(
    r"(mask|label|annotation|seg(mentation)?|trimap|gt|groundtruth)s?(path|file|filename|name|map)?"
)
_EXTRACTED = ("label", "label_name", "mask", "objects")
IMAGE_COLUMNS = (*_IMAGE, *_MAYBE_IMAGE)
KNOWN_NAMES = frozenset(
    (*IMAGE_COLUMNS, *LABEL_COLUMNS, *LABEL_NAME_COLUMNS, *_MASK, "split", "xmin")
)
_FILES_TRIED, _LONGEST_PATH, _MOST_WAYS = 20, 1024, 4


class ColumnRoles(NamedTuple):
    """The columns of a table that mean something to tfrec."""

    image: str | None = None
    label: str | None = None
    label_name: str | None = None
    mask: str | None = None
    runs: str | None = None  # the mask as run lengths; `label` is then their class
    split: str | None = None
    corners: tuple[str, ...] = ()
    nested: str | None = None
    object_label: str | None = None  # the folded field of nested objects that is their class
    size: tuple[str, ...] = ()  # the image's width and height
    box_format: str = "xywh"
    hot: tuple[str, ...] = ()  # a column of 0 and 1 for each class; they stay features too
    filename: str | None = None  # what the image was called before `extract` wrote it
    source_id: str | None = None
    blank: str | None = None  # it only says that there is no label
    confidence: str | None = None  # Open Images has a row with 0 for a class that is not there
    paired: tuple[str, ...] = ()  # further images
    files: tuple[str, ...] = ()

    @property
    def has_boxes(self) -> bool:
        return bool(self.corners or self.nested)

    def others(self, table: Table) -> list[str]:
        """The columns that have no role."""
        single = self.image, self.label, self.label_name, self.mask, self.split, self.nested
        taken = {*single, *self.corners, *self.size, self.filename, self.source_id, self.blank}
        taken.update(self.paired, self.files, [self.runs])
        return [name for name in table.columns if name not in taken]


def pick(columns: Iterable[str], wanted: Iterable[str]) -> str | None:
    """The column that has the first of the wanted folded names."""
    by_folded = {folded(name): name for name in reversed(list(columns))}
    return next((by_folded[name] for name in wanted if name in by_folded), None)


def is_named_like_picture(column: str) -> bool:
    return folded(column) in _IMAGE or _LIKE_MASK.fullmatch(folded(column)) is not None


def choose_columns(table: Table, source: Source) -> ColumnRoles:
    """What the options name comes first. The rest is told from the names and the first rows."""
    options = source.options
    image, *paired = _all_named(table, options.image_column, "--image-column") or [""]
    inner = object_field(table, options.label_column)
    columns = ColumnRoles(
        image=image or None,
        label=None if inner else named_column(table, options.label_column, "--label-column"),
        object_label=inner,
        mask=named_column(table, without_order(options.mask_column)[0], "--mask-column"),
        split=named_column(table, options.split_column, "--split-column"),
        paired=tuple(paired),
        files=tuple(_all_named(table, options.file_column, "--file-column")),
    )
    if both := set(columns.files).intersection([image, *paired]):
        raise UsageError(f'"{both.pop()}" is given as a column of images and as one of files')
    if table.embedded:
        columns = _with_embedded(table, columns, source)
    elif is_from_extract(table):
        columns = _with_extracted_files(table, columns)
    if not columns.image and options.schema != "video":
        columns = columns._replace(image=_find_image(table, columns, source))
    if options.is_given("images") and columns.image in table.embedded:
        raise UsageError(f"--images would have no effect: {table.path} holds its images")
    if source.split and columns.split:
        raise UsageError(f"--split-column and {source.split}= both give the split of {table.path}")
    if not source.split and options.split_column is None:
        columns = columns._replace(split=pick(columns.others(table), ["split"]))
    if columns.mask and not columns.image:
        raise UsageError(f"{table.path}: --mask-column, but no column names images")
    if (columns.image or columns.files) and FILENAME_COLUMN in columns.others(table):
        columns = columns._replace(filename=FILENAME_COLUMN)
    if columns.image:
        if options.mask_column is None and not columns.mask:
            columns = columns._replace(mask=_find_mask(table, columns, source))
        columns = _with_boxes(table, _with_runs(table, columns, source))
        columns = _with_unnamed_boxes(table, columns, source)
        if columns.has_boxes and SOURCE_ID_COLUMN in table.columns:
            columns = columns._replace(source_id=SOURCE_ID_COLUMN)
    if options.label_column is None:
        columns = _with_named_classes(table, columns)
    if columns.image or columns.files:
        if options.label_column is None and not columns.label:
            columns = _with_label(table, columns, source)
            if columns.nested and not columns.label:
                columns = columns._replace(object_label=class_field(table, columns.nested))
        _explain_paths(table, columns, source)
    if folded(columns.label or "") == "labelname" and not columns.has_boxes:
        columns = columns._replace(confidence=pick(table.columns, ["confidence"]))
    if options.multi_label and (columns.corners or not (columns.label or columns.hot)):
        raise UsageError(
            f"{table.path}: --multi-label, but no column labels whole images; see --label-column"
        )
    return _with_box_format(table, columns, options.box_format)


def named_column(table: Table, name: str | None, option: str) -> str | None:
    """The column that an option names, or numbers from 1. An empty name says there is none."""
    if not name or name in table.columns:
        return name or None
    if found := pick(table.columns, [folded(name)]):
        return found
    if name.isdecimal() and 1 <= int(name) <= len(table.columns):
        return table.columns[int(name) - 1]
    raise TfrecError(
        f'{table.path}: no column "{name}" for {option} (found: {some_of(table.columns, 20)})'
        f"{suggestion(name, table.columns)}"
    )


def _all_named(table: Table, names: list[str], option: str) -> list[str]:
    return list(filter(None, (named_column(table, name, option) for name in names)))


def _with_embedded(table: Table, columns: ColumnRoles, source: Source) -> ColumnRoles:
    """Every column that holds files is stored. A gray one that is named like masks holds those."""
    free = [name for name in columns.others(table) if name in table.embedded]
    images = [name for name in free if table.embedded[name] != "file"]
    maps = [name for name in images if table.embedded[name] == "map"]
    masks = [name for name in maps if _LIKE_MASK.fullmatch(folded(name))]
    others = [name for name in images if name not in masks] or images
    image = columns.image or pick(others, _IMAGE)
    if table.names_files and not image:
        paths = [name for name in columns.others(table) if name not in table.embedded]
        paths = [name for name in paths if not _LIKE_MASK.fullmatch(folded(name))]
        found = (name for name in paths if _mostly(table, name, is_image_name))
        image = next((n for n in found if _name_files(table, _texts(table, n), source)), None)
    image = image or next(iter(others), None)
    if source.options.mask_column is None:
        columns = columns._replace(mask=next((name for name in masks if name != image), None))
    columns = columns._replace(image=image)
    rest = [name for name in columns.others(table) if name in free]
    return columns._replace(
        paired=(*columns.paired, *(name for name in rest if name in images)),
        files=(*columns.files, *(name for name in rest if name not in images)),
    )


def _with_runs(table: Table, columns: ColumnRoles, source: Source) -> ColumnRoles:
    given, order = without_order(source.options.mask_column)
    if columns.mask:
        is_text = columns.mask not in table.embedded
        if order is not None or (is_text and holds_runs(table, columns.mask, is_mask=True)):
            return columns._replace(mask=None, runs=columns.mask)
    elif given is None and not source.options.masks:
        for name in _candidates(table, columns):
            if holds_runs(table, name, is_mask=folded(name) in _MASK):
                return columns._replace(runs=name)
    return columns


def _with_unnamed_boxes(table: Table, columns: ColumnRoles, source: Source) -> ColumnRoles:
    is_named = bool(source.options.columns)
    has_label = source.options.label_column is not None or pick(table.columns, LABEL_COLUMNS)
    if (is_named and has_label) or columns.has_boxes or columns.runs or table.is_typed:
        return columns
    others = columns.others(table)
    if source.options.label_column is None and source.options.multi_label is None:
        refuse_cells_of_coordinates(table, str(columns.image), others)
    if are_all_flags(table, others[1:]):
        return columns
    if not (corners := unnamed_corners(table, str(columns.image), others, is_named=is_named)):
        return columns
    return columns._replace(corners=corners, box_format="xyxy")


def _with_extracted_files(table: Table, columns: ColumnRoles) -> ColumnRoles:
    others = [name for name in columns.others(table) if not name.startswith(RECORD_PREFIX)]
    images = [name for name in others if name.endswith(IMAGE_COLUMN_END)]
    files = [name for name in others if name.endswith(FILE_COLUMN_END)]
    return columns._replace(paired=(*columns.paired, *images), files=(*columns.files, *files))


def _with_named_classes(table: Table, columns: ColumnRoles) -> ColumnRoles:
    """A column whose file names its classes is the label, whatever it is called."""
    others = columns.others(table)
    named = [name for name in others if (name,) in table.class_names]
    if not named or (pick(others, LABEL_COLUMNS) and not pick(named, LABEL_COLUMNS)):
        return columns
    label = pick(named, LABEL_COLUMNS) or (named[0] if len(named) == 1 else None)
    if columns.has_boxes and any(len(field) > 1 for field in table.class_names):
        return columns  # the objects have classes of their own
    if not label:
        raise TfrecError(
            f"{table.path}: {some_of(named)} each hold classes",
            ways=[*map(label_way, named[:_MOST_WAYS]), NO_LABEL],
        )
    return columns._replace(label=label)


def _texts(table: Table, column: str) -> list[str]:
    """The different cells at the top of a column."""
    return list(dict.fromkeys(map(str, table.first_cells(column))))


def _mostly(table: Table, column: str, test: Callable[[str], bool]) -> bool:
    cells = _texts(table, column)
    return sum(map(test, cells)) > len(cells) / 2


def holds_images(table: Table) -> bool:
    """As bytes, base64 text or numbers, which is how `extract --as jsonl` writes them."""
    if any(spells_bytes(cell) for row in table.first_rows for cell in row.values()):
        return True
    if "file_name" in table.columns or not isinstance(table, JsonTable):
        return False
    cells = table.first_cells(pick(table.columns, ("image", "img")) or "")
    is_long = bool(cells) and all(len(str(cell)) > _LONGEST_PATH for cell in cells)
    return is_long or MODEL_KEYS["image"] in table.columns


def _find_image(table: Table, columns: ColumnRoles, source: Source) -> str | None:
    if holds_images(table):
        return None  # the rows hold the images themselves, and a file name is only a feature
    mask = source.options.mask_column
    candidates = [name for name in table.columns if folded(name) not in _MASK and name != mask]
    candidates = [name for name in candidates if name not in columns.files]
    if "file_name" in candidates and FILENAME_COLUMN in candidates:
        candidates.remove(FILENAME_COLUMN)
    if with_paths := [name for name in candidates if _mostly(table, name, is_image_name)]:
        return pick(with_paths, IMAGE_COLUMNS) or with_paths[0]

    if columns.files or table.embedded:
        return None

    # Without extensions, only the files can tell.
    likely = list(filter(None, (pick(candidates, [name]) for name in IMAGE_COLUMNS)))
    for name in dict.fromkeys(likely + candidates[:2]):
        if not _name_files(table, _texts(table, name), source):
            continue
        if _mostly(table, name, is_video_name):
            raise TfrecError(
                f'{table.path}: "{name}" names videos',
                ways=[
                    Way("to store their frames", {"schema": "video"}),
                    Way("to store the files as they are", {"file_column": [name]}),
                ],
            )
        position = table.columns.index(name)
        header_is_in_doubt = table.has_header and name not in likely
        if (
            isinstance(table, TextTable)
            and header_is_in_doubt
            and _name_files(table, [name], source)
        ):
            table.drop_header()
        return table.columns[position]

    # A "filename" can be that of a sound or a text.
    if by_name := pick(candidates, (name for name in _IMAGE if name != "filename")):
        return by_name  # every file will be reported missing
    if folder := source.options.images.for_split(source.split_for(table.path)):
        raise TfrecError(
            f"{table.path}: no column names files in {folder} "
            f"(found: {some_of(table.columns, 20)}); choose one with --image-column",
            ways=[
                Way(f'to look for the files that "{name}" names', {"image_column": name})
                for name in candidates[2:][:_MOST_WAYS]
                if _name_files(table, _texts(table, name), source)
            ],
        )
    return None


def _name_files(table: Table, cells: list[str], source: Source) -> bool:
    split, cells = source.split_for(table.path), cells[:_FILES_TRIED]
    folder = source.options.images.for_split(split)
    return Locator(source.files, table.path, split, folder, cells).hits > len(cells) / 4


def is_from_extract(table: Table) -> bool:
    """Its columns have their roles by their exact names, and all others are plain features."""
    is_json = isinstance(table, JsonTable)
    first, *others = table.columns or [""]
    has_files = first == "file_name" or first.endswith(FILE_COLUMN_END)
    return is_json and has_files and others[:1] == ["split"] and "label" in others


def _candidates(table: Table, columns: ColumnRoles) -> list[str]:
    """The columns that may still get a role."""
    others = columns.others(table)
    return [name for name in others if name in _EXTRACTED] if is_from_extract(table) else others


def _find_mask(table: Table, columns: ColumnRoles, source: Source) -> str | None:
    others = _candidates(table, columns)
    with_paths = [name for name in others if _mostly(table, name, is_mask_name)]
    if by_name := pick(others if source.options.masks else with_paths, _MASK):
        return by_name
    lossless = [name for name in with_paths if not _mostly(table, name, is_jpeg_name)]
    if not (table.has_header or source.options.columns):
        return next(iter(with_paths), None)
    return next((name for name in lossless if _LIKE_MASK.fullmatch(folded(name))), None)


def _explain_paths(table: Table, columns: ColumnRoles, source: Source) -> None:
    for name in columns.others(table):
        if _mostly(table, name, is_path):
            source.note(
                f'{table.path}: "{name}" is stored as text, and not the files that it names; '
                "--image-column, --mask-column and --file-column read them"
            )


def _with_boxes(table: Table, columns: ColumnRoles) -> ColumnRoles:
    others = _candidates(table, columns)
    if names := sides_among(set(map(folded, others))):
        corners = _pick_each(others, [[name] for name in names])
        columns = columns._replace(corners=corners, box_format=NAMED_SIDES[names])
    elif nested := nested_boxes(table, others):
        columns = columns._replace(nested=nested)
    else:
        return columns
    sides = [["width", "imagewidth"], ["height", "imageheight"]]
    return columns._replace(size=_pick_each(_candidates(table, columns), sides))


def _pick_each(columns: list[str], wanted: list[list[str]]) -> tuple[str, ...]:
    """A column for each list of names, or nothing if one is lacking."""
    found = tuple(filter(None, (pick(columns, names) for names in wanted)))
    return found if len(found) == len(wanted) else ()


def _with_box_format(table: Table, columns: ColumnRoles, given: str | None) -> ColumnRoles:
    if not given:
        return columns
    if not columns.has_boxes:
        raise TfrecError(
            f"{table.path}: --box-format, but no columns hold boxes; "
            "name them xmin, ymin, xmax, ymax"
        )
    return columns._replace(box_format=given)


def _with_label(table: Table, columns: ColumnRoles, source: Source) -> ColumnRoles:
    others = _candidates(table, columns)
    if is_from_extract(table) and all(row.get("label") is None for _, row in table.rows()):
        return columns._replace(blank="label")
    several = bool(source.options.multi_label)
    # `extract` writes several labels as two lists.
    takes_lists = several or {"file_name", "label", "label_name"} <= set(table.columns)
    usable = [
        name
        for name in others
        if could_be_classes(table, name, takes_lists=takes_lists or columns.has_boxes)
        or (columns.has_boxes and not _mostly(table, name, is_path))
    ]
    if label := pick(usable, (*LABEL_COLUMNS, *LABEL_NAME_COLUMNS)):
        columns = columns._replace(label=label)
        columns = columns._replace(label_name=pick(_candidates(table, columns), LABEL_NAME_COLUMNS))
        if columns.nested and not labels_fit_objects(table, columns.nested, label):
            return columns._replace(label=None, label_name=None)  # a plain feature, then
        return columns
    if not others or columns.nested or columns.runs:
        return columns
    are_flags = not table.has_header and bool(others[1:]) and are_all_flags(table, others)
    is_plain = (table.has_header or are_flags) and not columns.corners
    if is_plain and (hot := hot_columns(table, others, several=several)):
        source.note(f"{table.path}: labels come from the 1s in {some_of(hot)}; see --label-column")
        return columns._replace(hot=hot)
    if are_flags and not columns.corners:
        raise TfrecError(
            f"{table.path}: {some_of(others)} hold 0 and 1, and none has a name",
            ways=[*FLAG_WAYS, label_way(others[0])],
        )
    if others[0] in usable and (len(others) == 1 or not (table.has_header or columns.corners)):
        if not (several or columns.corners) and holds_sentences(table, others[0]):
            source.note(f'{table.path}: "{others[0]}" is stored as text; see --label-column')
            return columns
        if not several:
            refuse_unlikely_classes(table, others[0])
        if len(others) > 1 or table.has_header:
            source.note(f'{table.path}: labels come from "{others[0]}"; see --label-column')
        return columns._replace(label=others[0])
    if columns.corners:
        raise TfrecError(
            f"{table.path}: which column names the boxes' class ({some_of(others)})?",
            ways=[*map(label_way, usable[:_MOST_WAYS]), ONE_CLASS],
        )
    if not columns.mask:
        if not (source.options.join or source.options.masks or is_from_extract(table)):
            refuse_lost_classes(table, usable, source.split or columns.split)
        source.note(
            f"{table.path}: no column is taken for the class, so {some_of(others)} "
            "stay plain features; --label-column names one, and --multi-label takes "
            "columns of 0 and 1"
        )
    return columns
