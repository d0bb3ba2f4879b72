"""The base class of the kinds of source: what each is given, and what it may yield."""

import copy
import dataclasses
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Listener, Problem
from tfrec_cli.core.errors import Way
from tfrec_cli.core.sample import Field, Sample
from tfrec_cli.core.text import as_text
from tfrec_cli.editing.form import StoredRecords
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.access import RecordAccess
from tfrec_cli.sources.files.accounting import FileLedger
from tfrec_cli.sources.files.locate import FileFinder
from tfrec_cli.sources.files.survey import HEAD_SIZE, Survey, split_of_folders, split_of_stem
from tfrec_cli.sources.layouts.patterns import literal
from tfrec_cli.sources.options import SourceSettings
from tfrec_cli.sources.samples import RecordList, SampleColumns, SampleRun
from tfrec_cli.storage.textfiles import decode_text, read_lines

OUTLINE_OPTIONS = ("instance_masks", "polygons")  # of each format whose objects can have outlines
FROM_PYTHON = "a format that tfrec lacks can be given to convert() in Python, as rows"


@dataclass(frozen=True)
class Source:
    """One SOURCE argument, with what is needed to read it."""

    path: str
    split: str | None  # as named on the command line
    options: SourceSettings
    excluded: frozenset[str]  # absolute paths of tfrec's files in OUT, companions and --exclude
    out: str  # OUT as an absolute path
    files: FileFinder
    listener: Listener
    ledger: FileLedger
    records: RecordAccess
    more_paths: tuple[str, ...] = ()  # the other shards that were given with `path`
    name_files: list[str] = dataclasses.field(default_factory=list)
    # Those of the sources before it, and of a dataset that grows.
    known_classes: set[str] = dataclasses.field(default_factory=set)
    is_sample: Callable[[str], bool] = is_image_name  # of a file's name

    @cached_property
    def is_dir(self) -> bool:
        return storage.is_dir(self.path)

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.path, self.excluded, self.is_sample)

    def with_options(self, options: SourceSettings) -> "Source":
        changed = copy.copy(self)  # with its survey
        vars(changed)["options"] = options
        return changed

    def split_for(self, path: str) -> str:
        """The split of an annotation file: as named, or from its name, or from its folders'."""
        folder = storage.folder_name_of(path)
        named = split_of_stem(path) or values.split_of_folder(folder)
        if not (self.split or named) and self.is_dir and self.survey.holds(path):
            named = self._split_in(storage.parent(self.survey.relative(path)))
        return self.split or named or values.DEFAULT_SPLIT

    def split_within(self, relative: str) -> str:
        """The split of something under this source, from the folders on the way to it."""
        own = values.split_of_folder(storage.name_of(storage.absolute(self.path)))
        exact = self.split or split_of_folders(relative.split("/")) or own
        return exact or self._split_in(relative) or values.DEFAULT_SPLIT

    def _split_in(self, folder: str) -> str | None:
        """It may be one word of a name, as in `seg_train`, but not of one that wraps everything."""
        inner = folder.removeprefix(self.survey.wrapper) if self.is_dir else folder
        words = re.sub("(?<=[a-z])(?=[A-Z])", " ", inner)
        return split_of_folders(folder.split("/")) or values.split_of_file(words)

    def read_names(self, path: str) -> list[str]:
        """The lines of a list of classes. It could be the labels.txt in OUT, so it is noted."""
        self.name_files.append(path)
        self.used(path)
        return read_lines(path, self.options.text_encoding)

    def text(self, path: str, data: bytes | None = None) -> str:
        """A text file of this source. `data` is its content, if that has been read."""
        data = storage.read(path) if data is None else data
        return decode_text(data, path, self.options.text_encoding)

    def head(self, path: str) -> str:
        """The start of any file, as binary formats hold names too. A pipe would never end."""
        file = self.files.stat(path)
        data = storage.read(path, HEAD_SIZE) if file and file.size else b""
        return as_text(data.replace(b"\0", b"")).removeprefix("\ufeff")

    def used(self, *paths: str) -> None:
        """Say that annotation files were read. Files that nothing uses count as not stored."""
        for path in paths:
            self.ledger.add(path)
            self.records.versions.add(self.files.stat(path))

    def passes_over(self, *paths: str) -> None:
        """Say that files are a known part of the format, and are left out by its rules.

        They count as not stored, and do not stop the run although they name the images.
        """
        self.ledger.known.update(map(storage.absolute, paths))

    def way_without(self, relative: str) -> Way:
        return Way(f"to go on without {relative}", self.options.excluding([literal(relative)]))

    def omit(self, what: str, count: int = 1) -> None:
        """Count annotations that have no place in the records. `what` ends in a plural noun."""
        self.listener.omit(what, count)

    def omit_outlines(self, what: str, count: int = 1) -> None:
        """Count shapes of which only the box is stored, unless an option asks for more."""
        if count and not self.options.outline_fields:
            has_place = self.options.schema in (None, "detection")
            self.listener.omit(what, count, "--polygons" if has_place else "")

    def note(self, text: str) -> None:
        self.listener.note(text)

    def note_once(self, text: str) -> None:
        self.listener.note_once(text)


class Certainty(IntEnum):
    """How sure a kind is that a source is its own. The surest wins, and a tie is an error."""

    FALLBACK = 0  # any folder could be class folders
    HINT = 1
    LIKELY = 2
    CLEAR = 3  # a labelling tool's own files: what was made from them and lies beside comes first
    SURE = 4
    OWN = 5  # the format's own structure, inside a container that other kinds read too


class Match(NamedTuple):
    """A kind's claim that it can read a source."""

    sign: str  # the file that shows it
    certainty: Certainty = Certainty.SURE
    doubt: str | None = None  # the error to stop with if this claim wins
    ways: Sequence[Way] = ()  # past that error

    @classmethod
    def by_first(
        cls, paths: Sequence[str], certainty: Certainty = Certainty.SURE
    ) -> "Match | None":
        return cls(storage.name_of(paths[0]), certainty) if paths else None


class Unannotated(NamedTuple):
    """A sample without its annotation. `--unannotated` decides what becomes of it."""

    sample: Sample
    reason: str
    default: str = "skip"


class ClassName(NamedTuple):
    """The name that a source gives to one of its integer labels."""

    number: int
    name: str
    place: str


class Declaration(NamedTuple):
    """What a field's kind needs to know about all its values, such as how boxes are spelled."""

    field: Field
    details: Any
    unlisted: int = 0  # how many samples have it in their records, and not among their fields


Found = (
    Sample
    | SampleRun
    | SampleColumns
    | RecordList
    | Unannotated
    | Problem
    | ClassName
    | Declaration
    | StoredRecords
)


class SourceKind:
    """One kind of source. One instance reads all the sources of that kind in a run."""

    # The fields of SourceSettings that it takes, of those that not every kind does. An option that
    # only one kind takes chooses that kind.
    options: ClassVar[tuple[str, ...]] = ()
    borrows: ClassVar[tuple[str, ...]] = ()  # other kinds' options, for a source that it recognises
    schema: ClassVar[str | None] = None  # the only one for its samples; `--schema` chooses it
    labels_may_be_ids: ClassVar[bool] = False  # its labels are text from a file, such as "3"

    def recognise(self, source: Source) -> Match | None:
        raise NotImplementedError

    def read(self, source: Source) -> Iterator[Found]:
        raise NotImplementedError

    def finish(self) -> Iterator[Found]:
        """Yield what is known only when all sources have been read."""
        yield from ()


def ambiguity(source: Source, signs: Mapping[str, str]) -> str:
    """The error for a source that shows the signs of several kinds."""
    readings = " or as ".join(f"{kind} ({sign})" for kind, sign in signs.items())
    return f"{source.path} can be read as {readings}"
