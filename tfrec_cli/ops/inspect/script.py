"""`inspect --history`: a dataset's steps as a script for any POSIX shell."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, groupby

from tfrec_cli import storage
from tfrec_cli.core.text import as_bytes, plural, printable
from tfrec_cli.dataset.history import Step, StepSource

_HEAD = ("#!/bin/sh", "# It makes the dataset again, if its sources are as they were.", "set -e")
_NEWLINE = """newline=$(printf '\\n.'); newline=${newline%.}"""  # a shell drops one at the end


def history_script(steps: Sequence[Step]) -> str:
    places = _places(steps)
    has_newline = any("\n" in word for step in steps for word in step.words)
    lines = [*_HEAD, *[_NEWLINE] * has_newline]
    for step in steps:
        lines += "", *_lines(step, places)
    return "\n".join(lines) + "\n"


def _places(steps: Sequence[Step]) -> dict[str, str]:
    """The OUT of each step: the path by which a later one has read it, unless that is taken.

    A name can have held several datasets, and one can have been read before it grew.
    """
    places: dict[str, str] = {}
    wanted: dict[str, str] = {}  # for the steps that a later one reads or adds to
    taken = {storage.normal(s.path) for one in steps for s in one.sources if not s.made_by}
    for step in reversed(steps):
        if step.fingerprint not in places:
            names = _variants(wanted.get(step.fingerprint, step.out))
            places[step.fingerprint] = next(
                one for one in names if storage.normal(one) not in taken
            )
            taken.add(storage.normal(places[step.fingerprint]))
        if step.follows and step.follows not in wanted:
            places[step.follows] = wanted[step.follows] = places[step.fingerprint]
        for out, made_by in (pair for one in step.sources for pair in one.made_by.items()):
            wanted.setdefault(made_by, out)
    return places


def _variants(out: str) -> Iterator[str]:
    """A number goes before the name, as its end says whether it is a file."""
    yield out
    folder, name = storage.parent(storage.normal(out)), storage.name_of(storage.normal(out))
    yield from (storage.join(folder, f"{number}-{name}") for number in count(1))


def _lines(step: Step, places: dict[str, str]) -> Iterator[str]:
    out = places[step.fingerprint]
    yield f"# {', '.join(map(printable, step.versions))}"
    for one in step.sources:
        found = ", ".join(filter(None, (plural(one.files, "file"), printable(one.fingerprint))))
        yield f"# {printable(one.path)}: {found}"
    if step.lacks_secrets:
        yield "# A URL's password or query was not kept. Put it in again."
    if "--append" in step.options and not step.follows:
        yield "# The dataset that this adds to has no history, so it must be there as it was."
    elif step.follows and (before := places[step.follows]) != out:
        yield command_text(["cp", "-R", "--", before, out])
    if any(one.is_python_rows for one in step.sources):
        yield "echo 'the next step took rows from Python, which a script cannot give' >&2; exit 1"
    moved = replace(step, out=out, sources=[_moved(one, places) for one in step.sources])
    yield command_text(["tfrec", *moved.words])


def _moved(source: StepSource, places: dict[str, str]) -> StepSource:
    path = storage.normal(source.path)
    for out, made_by in source.made_by.items():
        if f"{path}/".startswith(f"{out}/") and places.get(made_by, out) != out:
            return replace(source, path=places[made_by] + path.removeprefix(out))
    return source


def command_text(words: Sequence[str]) -> str:
    return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """What a terminal would not show, or would obey, is given by its bytes."""
    pieces = []
    for is_plain, run in groupby(word, str.isprintable):
        text = "".join(run)
        if is_plain:
            pieces.append(shlex.quote(text))
        else:
            pieces.append('"${newline}"'.join(map(_printed, text.split("\n"))))
    return "".join(pieces) or "''"


def _printed(text: str) -> str:
    octal = "".join(f"\\{byte:03o}" for byte in as_bytes(text))
    return f"""\"$(printf '{octal}')\"""" if text else ""
