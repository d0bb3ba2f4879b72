"""Which of a folder's files are its tables."""

import re

from tfrec_cli import storage
from tfrec_cli.images.formats import is_image_name
from tfrec_cli.sources.files.survey import HEAD_SIZE, NOT_DATA, TEXT_TABLE_SUFFIXES, Survey
from tfrec_cli.sources.kind import Source
from tfrec_cli.sources.layouts.splitlists import is_plain_list
from tfrec_cli.sources.masks.colourtables import TABLE_NAME

DOCUMENT_SUFFIXES = (".json", ".xml")
TABLE_SUFFIXES = (*TEXT_TABLE_SUFFIXES, *DOCUMENT_SUFFIXES)
_DESCRIBED = ("metadata", "_annotations", "_classes")
_MOST_OPENED = 64


def tables_at_top(survey: Survey) -> list[str]:
    """Hugging Face's and Roboflow's own tables, else those at the top that are about images."""
    tables = survey.files(".csv", ".tsv", ".jsonl", depth=1)
    stems = survey.image_stems()
    described = [path for path in tables if storage.stem_of(path) in _DESCRIBED]
    if described and (not stems or any(_is_about_images(path, stems) for path in described)):
        return described
    if create_ml := survey.files(".createml.json", depth=1):
        return create_ml
    at_top = survey.files(".csv", ".tsv", ".jsonl", ".txt", depth=0)
    if survey.images:
        at_top = [path for path in at_top if not TABLE_NAME.fullmatch(storage.name_of(path))]
    tables = [path for path in at_top if not NOT_DATA.fullmatch(storage.name_of(path))]
    # A list of classes can name an icon for each, so it is the table only if there is no other.
    others = [path for path in tables if not storage.name_of(path).lower().startswith("class")]
    if not survey.images:
        return [path for path in others if not path.endswith(".txt")]
    about_images = [path for path in tables if _is_about_images(path, stems)]
    return [path for path in about_images if path in others] or about_images


def _is_about_images(path: str, stems: set[str]) -> bool:
    def names_image(word: str) -> bool:
        """Beside local images, a list of other addresses is nothing to download unasked."""
        is_elsewhere = stems and "://" in word and storage.stem_of(word) not in stems
        return is_image_name(word) and not is_elsewhere

    rows = [re.split(r'[\s,;|"]+', line) for line in _first_lines(path)]
    if sum(any(map(names_image, row)) for row in rows) > len(rows) / 3:
        return True
    return not path.endswith(".txt") and any(map(stems.intersection, rows))


def _first_lines(path: str) -> list[str]:
    text = storage.read(path, HEAD_SIZE).replace(b"\0", b"").decode(errors="replace")
    return [line for line in text.splitlines() if line.strip()]


def tables_anywhere(source: Source) -> list[str]:
    """Tables and documents, at any depth, that say something of several of the images."""
    paths = source.survey.files(*TABLE_SUFFIXES)
    if not (paths := [path for path in paths if not NOT_DATA.fullmatch(storage.name_of(path))]):
        return []
    stems = set(source.survey.stems())
    paths = [path for path in paths if storage.stem_of(path) not in stems]
    few = paths if len(paths) <= _MOST_OPENED else []
    return [path for path in few if is_table_of(path, stems, source)]


def is_table_of(path: str, stems: set[str], source: Source) -> bool:
    """Whether a file can be the table of the images that have these stems."""
    if not ((file := source.files.stat(path)) and file.size):  # a pipe would never end
        return False
    if not path.lower().endswith(TABLE_SUFFIXES):
        return False
    lines = _first_lines(path)
    if path.lower().endswith((*DOCUMENT_SUFFIXES, ".jsonl", ".ndjson")):
        words = re.split(r"""["'<>/\\]+""", " ".join(lines))
        words = [word for word in words if is_image_name(word) or source.is_sample(word)]
        return len(stems.intersection(map(storage.stem_of, words))) >= min(2, len(stems))
    if sum("{" in line for line in lines) >= len(lines) / 2 or is_plain_list(path, source):
        return False
    rows = (map(storage.stem_of, re.split(r'[\s,;|"\\]+', line)) for line in lines)
    return sum(not stems.isdisjoint(row) for row in rows) >= len(lines) / 2
