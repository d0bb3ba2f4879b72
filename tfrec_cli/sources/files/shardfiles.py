"""The files of a source that comes in shards, and the split of each."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError, Way
from tfrec_cli.core.sample import Blob
from tfrec_cli.core.text import some_of
from tfrec_cli.dataset import names
from tfrec_cli.sources.files.survey import Survey
from tfrec_cli.sources.kind import Source

_NAMED_SHARD = re.compile(r"(\w+)-\d{5}-of-\d{5}(-[0-9a-f]+)?\.\w+")  # as Hugging Face names them
_NO_SPLIT = re.compile(r"data(set)?|part|shard|chunk|file|images?", re.IGNORECASE)
_RANGE = re.compile(r"{(\d{1,9})\.\.(\d{1,9})}|{([^{}]*,[^{}]*)}")
_MOST_EXPANDED = 1_000_000


def shard_files(source: Source, accept: Callable[[str], object]) -> list[Blob]:
    """The files that a source names: itself, those in it, or those of a pattern."""
    if source.is_dir:
        paths = list(filter(accept, source.survey.files("")))
    elif storage.is_file(source.path):
        paths = [source.path, *source.more_paths]
    else:
        paths = [path for one in _expanded(source.path) for path in _matches(one, accept)]
    files = list(map(source.files.stat, paths))
    if missing := [path for path, file in zip(paths, files, strict=True) if not file]:
        raise TfrecError(f"{some_of(missing, 3)}: no such file")
    return list(filter(None, files))


def _matches(pattern: str, accept: Callable[[str], object]) -> list[str]:
    is_glob = any(sign in pattern for sign in "*?[") and not storage.is_file(pattern)
    found = storage.reader_for(pattern).glob(pattern) if is_glob else [pattern]
    return list(filter(accept, found))


def _expanded(pattern: str) -> list[str]:
    """`{000..012}` and `{a,b}`, for when no shell has expanded them."""
    done, pending = list[str](), [pattern]
    while pending:
        if not (match := _RANGE.search(text := pending.pop())):
            done.append(text)
            continue
        first, last, listed = match.groups()
        if len(done) + len(pending) + (0 if listed else int(last) - int(first)) > _MOST_EXPANDED:
            raise TfrecError(f"{pattern}: it names more than {_MOST_EXPANDED:,} files")
        numbers = () if listed else range(int(first), int(last) + 1)
        words = listed.split(",") if listed else [str(n).zfill(len(first)) for n in numbers]
        pending += (text[: match.start()] + word + text[match.end() :] for word in words[::-1])
    return done


def split_of_shard(source: Source, path: str) -> str:
    """`extra-00000-of-00002.parquet` is of the split `extra`."""
    usual = source.split_for(path)
    if usual == values.DEFAULT_SPLIT and source.is_dir:
        usual = source.split_within(storage.parent(source.survey.relative(path)))
        if usual == values.DEFAULT_SPLIT:
            usual = _unusual_split(path, source.survey)
    named = _NAMED_SHARD.fullmatch(storage.name_of(path))
    if source.split or not named or _NO_SPLIT.fullmatch(named[1]):
        return usual
    is_own = usual == values.DEFAULT_SPLIT or values.split_of_file(named[1])
    return values.split_name(named[1]) if is_own else usual


@functools.lru_cache(maxsize=1)
def _words_of_usual_splits(survey: Survey) -> set[str]:
    return {word for path in filter(values.split_of_file, survey.others) for word in _words(path)}


def _words(path: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", path)


def _unusual_split(path: str, survey: Survey) -> str:
    """Beside `svhn-train-0.tar`, `svhn-extra-0.tar` is of the split `extra`."""
    shared = _words_of_usual_splits(survey)
    own = [word for word in _words(survey.relative(path)) if word not in shared]
    is_named = shared and len(own) == 1 and not _NO_SPLIT.fullmatch(own[0])
    return own[0] if is_named else values.DEFAULT_SPLIT


def refuse_gaps(source: Source, files: Sequence[Blob]) -> None:
    """A folder whose download has stopped would pass for a smaller dataset."""
    if not source.is_dir:
        return
    found: dict[tuple[str, int], set[int]] = defaultdict(set)
    for file in files:
        if parts := names.numbered(file.path):
            found[parts.prefix, int(parts.total)].add(int(parts.number))
        elif counted := re.fullmatch(r"(.*?)(0\d{2,8})\.[a-z.]+", file.path):
            found[counted[1], 0].add(int(counted[2]))
    for (prefix, total), numbers in found.items():
        if len(numbers) < (total := total or max(numbers) - min(numbers) + 1):
            pattern = f"{source.path}/**/*{storage.suffix_of(files[0].path)}"
            raise TfrecError(
                f"{prefix}*: {len(numbers):,} of {total:,} shards are there; download the others",
                ways=[Way("to go on with these", {"source": [pattern]})],
            )
