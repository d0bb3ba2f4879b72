"""The step that a run adds to its dataset's history: the command, and what its sources held."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.text import as_text, without_secrets
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.history import Step, StepSource
from tfrec_cli.pipeline.parts import library_versions
from tfrec_cli.storage.versions import FileTally

_NOT_SPELLED = ("source", "dataset", "out", "workers", "executor", "overwrite", "dry_run")
_FLAGS = {"transforms": "--transform", "kinds": "--kind"}
_NEGATED = {"shuffle": "--no-shuffle", "channels_first": "--channels-last"}
_SEPARATORS = {"resize": "x", "tile": "x", "shape": ",", "columns": ",", "split_ratio": ","}


def flag_for(name: str) -> str:
    """How the command line spells a field of a command's options."""
    return _FLAGS.get(name, "--" + name.rstrip("_").replace("_", "-"))


def planned_step(command: str, options: Any, sources: Sequence[StepSource]) -> Step:
    """It has no fingerprints yet."""
    words = [word for one in fields(options) for word in _words(one.name, options, one.default)]
    out = values.path(options.out)
    typed = out, *words, *(one.path for one in sources)
    own, *installed = library_versions()
    libraries = (name.removesuffix(".dist-info") for name in installed if name.endswith("-info"))
    return Step(
        command,
        [replace(one, path=without_secrets(one.path)) for one in sources],
        without_secrets(out),
        list(map(without_secrets, words)),
        [f"tfrec-{own}", *libraries],
        fingerprint="",
        lacks_secrets=any(without_secrets(one) != one for one in typed),
    )


def _words(name: str, options: Any, default: Any) -> Iterator[str]:
    value = getattr(options, name)
    if name in _NOT_SPELLED or value is None or value == default:
        return
    if isinstance(value, bool):
        yield flag_for(name) if value else _NEGATED[name]
        return
    if isinstance(value, float):  # 5 from Python is 5.0 from the command line
        texts = [str(value).removesuffix(".0")]
    elif isinstance(value, Mapping):
        texts = [_pair(name, key, item) for key, item in value.items()]
    else:
        is_one = isinstance(value, str | bytes | os.PathLike) or not isinstance(value, Iterable)
        texts = list(map(_text, [value] if is_one else value))
    for text in [_SEPARATORS[name].join(texts)] if name in _SEPARATORS and texts else texts:
        yield from (flag_for(name), text)


def _pair(name: str, key: object, value: object) -> str:
    if name == "where" and isinstance(value, list | tuple | set | frozenset):
        return f"{key} in {','.join(sorted(map(str, value)))}"
    return f"{key}={_text(int(value) if name == 'set' and isinstance(value, bool) else value)}"


def _text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return values.path(value)
    return as_text(value) if isinstance(value, bytes) else str(value)


def with_listing(
    step: Step,
    fingerprint: str,
    files: Sequence[tuple[str, FileTally]],
    datasets: Sequence[ShardSet],
) -> Step:
    """`files` has what was listed at or under each of some paths."""
    given = _SourcePaths(step.sources)
    tallies, made_by = (
        defaultdict[int, list[FileTally]](list),
        defaultdict[int, dict[str, str]](dict),
    )
    for path, tally in files:
        for number in given.holding(path):
            tallies[number].append(tally)
    for path, manifest in (pair for one in datasets for pair in one.manifest_files.items()):
        if manifest.history and not storage.is_mounted(path):
            folder = storage.parent(path)
            shards = [storage.join(folder, one.name) for one in manifest.shards]
            out = folder if storage.name_of(path) == "manifest.json" else shards[0]
            for number in set[int]().union(*map(given.holding, (folder, *shards))):
                made_by[number][without_secrets(out)] = manifest.history[-1].fingerprint
    sources = []
    for number, source in enumerate(step.sources):
        own = FileTally.of(tallies[number])
        sources.append(
            replace(source, files=own.count, fingerprint=own.fingerprint, made_by=made_by[number])
        )
    return replace(step, sources=sources, fingerprint=fingerprint)


class _SourcePaths:
    """A shell's * can give thousands, so a path is looked up and not compared with each."""

    def __init__(self, sources: Sequence[StepSource]) -> None:
        self._numbers = defaultdict[str, list[int]](list)
        for number, source in enumerate(sources):
            self._numbers[storage.normal(source.path)].append(number)
        self._patterns = [one for one in self._numbers if any(sign in one for sign in "*?[")]

    def holding(self, path: str) -> set[int]:
        """The numbers of the sources that are this path, lie above it, or match it."""
        path = without_secrets(path)
        above = accumulate(path.split("/"), "{}/{}".format)
        matching = (one for one in self._patterns if fnmatchcase(path, one))
        return {number for one in (".", *above, *matching) for number in self._numbers.get(one, ())}
