"""What the values of a source's masks mean: `--mask-colors`, `--map-mask`, and class names."""

from collections import Counter
from collections.abc import Mapping
from functools import cache, partial

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError, UsageError
from tfrec_cli.core.renaming import Renaming
from tfrec_cli.core.sample import Blob
from tfrec_cli.core.text import colour_text, some_of, suggestion
from tfrec_cli.core.values import Colour
from tfrec_cli.dataset.classfiles import read_classes
from tfrec_cli.dataset.recipe import MASK_VALUES, DatasetRecipe, MaskRecipe
from tfrec_cli.features.label import IGNORED_CLASS, LARGEST_MASK_CLASS
from tfrec_cli.features.maskformat import OTHER_COLOURS, MaskFormat
from tfrec_cli.images import png
from tfrec_cli.images.formats import sniff
from tfrec_cli.sources.check.masks import BLACK, MaskVerdict, check_masks
from tfrec_cli.sources.classes import SourceLabels, whole_number
from tfrec_cli.sources.kind import Source
from tfrec_cli.sources.masks.colourtables import (
    ColourTable,
    parse_colour,
    read_table,
    table_in,
    table_near,
)
from tfrec_cli.sources.sampling import EveryNth

_MOST_KEPT = 2047
_GRAY_TYPES = (0, 4)  # of a PNG
_HEADER_SIZE, MASKS_TRIED = 64, 20


def has_colours(mask: Blob) -> bool:
    """Whether a file has channels or a palette for colours, by its first bytes."""
    with storage.open_blob(mask) as file:
        head = file.read(_HEADER_SIZE)
    is_gray = sniff(head) == "png" and png.colour_type(head) in _GRAY_TYPES
    return bool(sniff(head)) and not is_gray


class MaskClasses:
    """Follows one source's masks as they are listed, and then says how they are to be read."""

    def __init__(self, source: Source) -> None:
        self._source, given = source, source.options.mask_colors
        self._table = read_table(given, source.options.text_encoding) if given else None
        self._table_near = partial(table_near, look=cache(table_in))
        self._seen = Counter[str]()  # by folder
        self._painted: set[str] = set()  # the folders with coloured masks
        self._maps_colours = any("," in old for old in source.options.map_mask)
        self._sample = EveryNth[Blob](_MOST_KEPT)
        self.declared: MaskFormat | None = None  # by a kind of source that knows its values
        self.changes = source.options.map_mask
        # Once it is settled: what has been done, with the changes of named values apart.
        self.recipe, self.renames = MaskRecipe(), Renaming()

    def follow(self, done: DatasetRecipe) -> None:
        """For records: of a growing dataset's changes, they get those that they have not had."""
        if "map_mask" not in self._source.options.inherited:
            return
        left = Renaming(dict(self.changes)).after(Renaming(dict(done.masks.changes)))
        is_mixed = MASK_VALUES in done.unknown and any(a != b for a, b in self.changes.items())
        if left.disputed or is_mixed:
            raise TfrecError(
                f"--append: the masks of {self._source.path} have had another --map-mask than the "
                "dataset's; give their source, or say with --map-mask what becomes of their values"
            )
        self.changes = {old: new for old, new in left.changes.items() if new and _is_value(old)}

    def see(self, mask: Blob) -> None:
        """Look for a table beside each folder whose first masks have colours."""
        source, folder = self._source, storage.parent(mask.path)
        self._sample.add(mask)
        if self.declared or folder in self._painted or self._seen[folder] >= MASKS_TRIED:
            return
        self._seen[folder] += 1
        if storage.is_in_row(mask):
            return
        path = source.options.mask_colors or self._table_near(folder)
        if not ((path or source.options.earlier_masks.colours) and has_colours(mask)):
            return
        self._painted.add(folder)
        if source.options.mask_colors:
            return
        table = self._read(path, folder) if path else _table_of(source.options.earlier_masks)
        if self._table and self._table[1:] != table[1:]:
            raise TfrecError(
                f"{self._table.path} and {table.path} give the masks different colours or classes; "
                "give each folder as a source of its own, and classes are merged by name"
            )
        self._table = self._table or table

    def _read(self, path: str, folder: str) -> ColourTable:
        table = read_table(path, self._source.options.text_encoding)
        self._source.used(table.path)
        lacks_background = folder.endswith("annot") and BLACK not in table.colours
        return _with_background(table) if lacks_background else table

    def _checked(self, labels: SourceLabels) -> MaskVerdict:
        if self.declared or not self._sample.items:
            return MaskVerdict()
        are_painted = bool(self._table) or self._maps_colours
        has_labels = bool(labels.labels or labels.names)
        return check_masks(
            self._sample.items, self._source, has_colours=are_painted, has_labels=has_labels
        )

    def settle(self, labels: SourceLabels) -> MaskFormat:
        """Put the masks' class names into `labels`, unless those are about other things."""
        options, verdict = self._source.options, self._checked(labels)
        table = self._table or verdict.table
        if table:
            names = table.names
        elif labels.labels:  # its names are of labels or objects, and not of mask values
            names = {}
        else:
            names = labels.names
        colours = dict(table.colours) if table else {}
        changes: dict[int, int] = {}
        painted: dict[Colour, int] = {}
        others = None
        for old, new in self.changes.items():
            if old == OTHER_COLOURS and (table or self._maps_colours):
                others = _value(new, names)
            elif "," in old and old not in names.values() and (colour := parse_colour(old)):
                painted[colour] = _value(new, names)
            else:
                changes[_value(old, names)] = _value(new, names)
        if labels.labels:
            self._source.omit("mask class names", len(names))
        else:
            labels.names = _names_after(names, changes)
            if options.classes and not labels.is_named:
                given = read_classes(options.classes, options.text_encoding).classes
                labels.names = {number: name for name, number in given.items()}
            elif not (labels.names or labels.is_stored):
                labels.names = _table_of(options.earlier_masks).names
        self._record(names, changes, labels)
        own = self.declared or MaskFormat()
        if table and options.mask_colors and not self.declared:
            own = own._replace(values={n: n for n in (*names, IGNORED_CLASS)})
        snaps = bool(verdict.snaps_to) or options.mask_edges == "snap"
        if snaps and not table:  # gray values are colours too, and black is the background
            grays = [colour[0] for colour in verdict.snaps_to] or [
                *changes,
                *(() if painted else [0]),
            ]
            colours = {(value, value, value): value for value in grays if 0 <= value <= 255}
        return own._replace(
            edges="snap" if snaps else options.mask_edges,
            scales=options.scale_masks,
            palette=verdict.palette,
            is_in_alpha=verdict.is_in_alpha,
            colours={colour: changes.get(n, n) for colour, n in colours.items()} | painted,
            others=others,
            table=table.path if table else own.table or "--map-mask",
            is_guessed=bool(self._table) and not options.mask_colors,
            are_painted=bool(self._painted or verdict.table),
            changes=changes,
            follows_classes=bool(labels.names) and not labels.labels,
        )

    def _record(
        self, names: Mapping[int, str], changes: Mapping[int, int], labels: SourceLabels
    ) -> None:
        """Another source may number its classes otherwise, so a named value goes by its name."""
        named = {} if labels.labels else names
        self.renames = Renaming(
            {named[old]: labels.names.get(new) for old, new in changes.items() if old in named}
        )
        left = {
            old: new if named else str(_value(new, names))
            for old, new in self.changes.items()
            if not (_is_value(old) or old in names.values()) or _value(old, names) not in named
        }
        colours = self._table.colours if self._table else {}
        self.recipe = MaskRecipe(
            {colour_text(colour): value for colour, value in colours.items()},
            left,
            {name: n for n, name in (names or ({} if labels.labels else labels.names)).items()},
        )


def _is_value(word: str) -> bool:
    return word != OTHER_COLOURS and "," not in word


def _table_of(recipe: MaskRecipe) -> ColourTable:
    """For masks that are appended, and have no table or names of their own."""
    colours = {own: n for text, n in recipe.colours.items() if (own := parse_colour(text))}
    return ColourTable(
        "the dataset's recipe", {n: name for name, n in recipe.names.items()}, colours
    )


def _with_background(table: ColourTable) -> ColourTable:
    """CVAT's CamVid export paints the background black, and leaves it out of its table."""
    names = {0: "background"} | {number + 1: name for number, name in table.names.items()}
    colours = {BLACK: 0} | {colour: number + 1 for colour, number in table.colours.items()}
    return ColourTable(table.path, names, colours)


def _value(word: str, names: Mapping[int, str]) -> int:
    """A number is a value, even where a class has it for a name."""
    by_name = {name: number for number, name in names.items()}
    if (number := whole_number(word)) is None:
        number = by_name.get(word)
    if number is None:
        known = f"(there are: {some_of(by_name, 20)})" if names else "(its classes have no names)"
        raise UsageError(
            f'--map-mask: "{word}" is no value, colour or class of the masks {known}'
            f"{suggestion(word, by_name)}"
        )
    if abs(number) > LARGEST_MASK_CLASS:
        raise UsageError(
            f"--map-mask: values run up to {LARGEST_MASK_CLASS:,}, and not to {number:,}"
        )
    return number


def _names_after(names: Mapping[int, str], changes: Mapping[int, int]) -> dict[int, str]:
    """A value that stays keeps its name. Any other takes that of the first that becomes it."""
    after = {
        number: name for number, name in names.items() if changes.get(number, number) == number
    }
    for number, name in names.items():
        if changes.get(number, IGNORED_CLASS) != IGNORED_CLASS:
            after.setdefault(changes[number], name)
    return dict(sorted(after.items()))
