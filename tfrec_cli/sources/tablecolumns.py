"""Which of a table's columns holds the image, the label, the mask, the split and the boxes."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from tfrec_cli.errors import TfrecError
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.locate import Locator, is_mask_name
from tfrec_cli.sources.source import SourceOptions, path_for
from tfrec_cli.sources.tabletext import Table, folded
from tfrec_cli.text import some_of, suggestion

# Folded names, the likeliest first.
_IMAGE = ("filename", "image", "imagepath", "filepath", "imagefile", "imagename", "imgpath", "img")
_MAYBE_IMAGE = ("path", "file", "imageid", "imgid", "id", "idcode", "name")
LABEL = (
    "label",
    "class",
    "category",
    "target",
    "labels",
    "labelid",
    "classid",
    "categoryid",
    "categories",
)
LABEL_NAME = ("labelname", "classname", "categoryname")
_MASK = ("mask", "maskpath", "maskfile", "maskfilename", "segmentation")
_CORNERS = (
    ("xyxy", ("xmin", "ymin", "xmax", "ymax")),
    ("xyxy", ("x1", "y1", "x2", "y2")),
    ("xyxy", ("left", "top", "right", "bottom")),
    ("xywh", ("bboxx", "bboxy", "bboxwidth", "bboxheight")),
    ("xywh", ("bboxx", "bboxy", "bboxw", "bboxh")),
    *(
        ("xywh", (*origin, *size))
        for origin in (("x", "y"), ("left", "top"), ("xmin", "ymin"))
        for size in (("w", "h"), ("width", "height"))
    ),
)
_NESTED = ("objects", "annotations", "bboxes", "boxes", "bbox")
KNOWN_NAMES = frozenset((*_IMAGE, *_MAYBE_IMAGE, *LABEL, *LABEL_NAME, *_MASK, "split", "xmin"))


class Columns(NamedTuple):
    image: str | None = None
    label: str | None = None
    label_name: str | None = None
    mask: str | None = None
    split: str | None = None
    corners: tuple[str, ...] = ()
    nested: str | None = None
    frame: tuple[str, ...] = ()
    box_format: str = "xywh"

    @property
    def has_boxes(self) -> bool:
        return bool(self.corners or self.nested)

    def taken(self) -> set[str | None]:
        return {*self[:5], *self.corners, self.nested, *self.frame}


def pick(columns: Iterable[str], wanted: Iterable[str]) -> str | None:
    by_folded = {folded(name): name for name in reversed(list(columns))}
    return next((by_folded[name] for name in wanted if name in by_folded), None)


def choose_columns(table: Table, options: SourceOptions, split: str, catalog: Catalog) -> Columns:
    image = _named(table, options.image_column, "--image-column") or _find_image(
        table, options, split, catalog
    )
    chosen = Columns(
        image=image,
        label=_named(table, options.label_column, "--label-column"),
        mask=_named(table, options.mask_column, "--mask-column"),
        split=_named(table, options.split_column, "--split-column")
        or pick(table.columns, ["split"]),
    )
    if image is None:
        return chosen

    def free() -> list[str]:
        return [name for name in table.columns if name not in chosen.taken()]

    paths = [n for n in free() if _mostly(table, n, is_mask_name)]
    masks = [n for n in free() if folded(n) in _MASK and (n in paths or options.masks)]
    chosen = chosen._replace(
        mask=chosen.mask or next(iter(masks or ([] if table.has_header else paths)), None)
    )
    chosen = _with_boxes(chosen, table, free())
    chosen = chosen._replace(label=chosen.label or pick(free(), (*LABEL, *LABEL_NAME)))
    if chosen.label and not options.label_column:
        chosen = chosen._replace(label_name=pick(free(), LABEL_NAME))
    if chosen.label or chosen.nested or not (others := free()):
        return chosen
    if len(others) == 1 or not table.has_header:
        if len(others) > 1 or table.has_header:
            catalog.note(f'{table.path}: labels come from "{others[0]}"; see --label-column')
        return chosen._replace(label=others[0])
    if chosen.corners:
        raise TfrecError(
            f"{table.path}: which column names the boxes' class ({some_of(others)})? "
            "Choose one with --label-column"
        )
    if not chosen.mask:
        catalog.note(f"{table.path}: no column is called label; name one with --label-column")
    return chosen


def _with_boxes(chosen: Columns, table: Table, free: list[str]) -> Columns:
    for box_format, names in _CORNERS:
        if len(corners := tuple(filter(None, (pick(free, [name]) for name in names)))) == 4:
            chosen = chosen._replace(corners=corners, box_format=box_format)
            break
    else:
        nested = [name for name in free if folded(name) in _NESTED]
        cells = (row.get(name) for name in nested[:1] for _, row in table.first_rows())
        if not any(
            isinstance(cell, dict | list) or str(cell).startswith(("[", "{")) for cell in cells
        ):
            return chosen
        chosen = chosen._replace(nested=nested[0])
    free = [name for name in free if name not in chosen.corners]
    frame = tuple(
        filter(None, (pick(free, (side, f"image{side}")) for side in ("width", "height")))
    )
    return chosen._replace(frame=frame if len(frame) == 2 else ())


def _named(table: Table, name: str | None, option: str) -> str | None:
    if name is None or name in table.columns:
        return name
    if found := pick(table.columns, [folded(name), f"column{name}"]):
        return found
    raise TfrecError(
        f'{table.path}: no column "{name}" for {option} (found: {some_of(table.columns, 20)})'
        f"{suggestion(name, table.columns)}"
    )


def cells_of(table: Table, column: str) -> list[str]:
    cells = (row.get(column) for _, row in table.first_rows())
    return list(dict.fromkeys(str(cell) for cell in cells if cell not in ("", None)))


def _mostly(table: Table, column: str, test: Callable[[str], bool]) -> bool:
    cells = cells_of(table, column)
    return sum(map(test, cells)) > len(cells) / 2


def _find_image(table: Table, options: SourceOptions, split: str, catalog: Catalog) -> str | None:
    candidates = [n for n in table.columns if folded(n) not in _MASK and n != options.mask_column]
    paths = [name for name in candidates if _mostly(table, name, is_image_name)]
    if paths:
        return pick(paths, (*_IMAGE, *_MAYBE_IMAGE)) or paths[0]
    folder = path_for(options.images, split)

    def finds(spellings: list[str]) -> bool:
        return (
            Locator(catalog.files, table.path, split, folder, spellings).hits > len(spellings) / 4
        )

    # Without extensions, only the files can tell.
    likely = [name for wanted in (*_IMAGE, *_MAYBE_IMAGE) if (name := pick(candidates, [wanted]))]
    for name in dict.fromkeys(likely + candidates[:2]):
        if finds(cells_of(table, name)[:20]):
            if table.has_header and not table.is_json and name not in likely and finds([name]):
                position = table.columns.index(name)
                table.as_headerless()
                return table.columns[position]
            return name
    if name := pick(candidates, _IMAGE[1:]):
        return name  # every file will be reported missing
    if folder:
        raise TfrecError(
            f"{table.path}: no column names files in {folder} (found: "
            f"{some_of(table.columns, 20)}); "
            "choose one with --image-column"
        )
    return None
