"""Results on stdout; progress, notes and errors on stderr. Text from data is always escaped."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from tfrec_cli.cli.commandline import command_line
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import counted, human_size, plural, printable, some_of

if TYPE_CHECKING:
    from tfrec_cli.core.diagnostics import Finding
    from tfrec_cli.pipeline.result import WriteResult


_MOST_NOT_STORED = 20


class Console(Listener):
    """The listener of the command line. It prints notes, progress and the result."""

    def __init__(self, options: dict[str, Any]) -> None:
        """Take the options that are about printing out of a command's."""
        super().__init__()
        self.as_json, self.quiet = options.pop("as_json"), options.pop("quiet")
        self._bar: Any = None
        self.context = click.get_current_context()
        self._meta = self.context.meta
        self._meta["console"] = self

    def note(self, text: str) -> None:
        super().note(text)
        if not self.quiet:
            if self._bar is not None:
                self._bar.clear()
            _echo(f"note: {text}", err=True)

    def begin(self, activity: str, total: int, unit: str) -> None:
        self.end_progress()
        if not self.quiet and sys.stderr.isatty():
            import threading

            from tqdm import tqdm

            tqdm.monitor_interval = 0  # that thread would rule out forking
            tqdm.set_lock(threading.RLock())
            unit = unit if unit == "B" else f" {unit}"
            self._bar = tqdm(
                desc=activity,
                total=total or None,
                unit=unit,
                unit_scale=unit == "B",
                leave=False,
                delay=0.3,
                miniters=1,
            )

    def advance(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done)

    def end_progress(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def show(
        self,
        result: Any,
        lines: Iterable[str],
        *,
        failed: bool = False,
        is_summary: bool = False,
        findings: "Iterable[Finding] | None" = None,
    ) -> None:
        """Print a result. `--quiet` drops a summary, but never what was asked for.

        `findings` stand for the result's own, where they may be too many to hold.
        """
        self.end_progress()
        if failed:
            self._meta["exit code"] = 1
        if self.as_json:
            _echo_json(vars(result), findings)
        elif not (self.quiet and is_summary):
            for line in lines:
                _echo(line)


def _echo_json(fields: dict[str, Any], findings: "Iterable[Finding] | None") -> None:
    """Findings are written one by one."""
    import json

    if "findings" not in fields:
        click.echo(json.dumps(fields, indent=2))
        return
    start = '\n  "findings": ['
    before, _, after = json.dumps(fields | {"findings": []}, indent=2).partition(start)
    sys.stdout.write(before + start)
    comma = ""
    for found in fields["findings"] if findings is None else findings:
        text = f"\n{json.dumps(found.as_json(), indent=2)}"
        sys.stdout.write(comma + text.replace("\n", "\n    "))
        comma = ","
    click.echo(("\n  " if comma else "") + after)


def _echo(line: str, *, err: bool = False) -> None:
    encoding = getattr(sys.stderr if err else sys.stdout, "encoding", None) or "utf-8"
    click.echo(printable(line).encode(encoding, "backslashreplace").decode(encoding), err=err)


def complain(context: click.Context, error: TfrecError) -> None:
    ways = []
    if console := context.meta.get("console"):
        console.end_progress()
        for purpose, options in error.ways:
            ways.append({"purpose": purpose, "command": command_line(console.context, options)})
    for line in error.details:
        _echo(line, err=True)
    _echo(f"error: {error.message}", err=True)
    for way in ways:
        _echo(f"  {way['purpose']}:", err=True)
        _echo(f"    {way['command']}", err=True)
    if console and console.as_json:
        import json

        fields = {"ok": False, "error": error.message, "details": list(error.details)}
        click.echo(json.dumps(fields | ({"ways": ways} if ways else {}), indent=2))


def table(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    """Rows in aligned columns. Those numbered in `right` are aligned to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if n in right else cell.ljust(width)
            for n, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]


def summary_lines(
    result: "WriteResult", verb: str = "wrote", remedies: Mapping[str, str] = {}
) -> Iterator[str]:
    if result.up_to_date:
        yield f"{result.out} is up to date ({plural(result.records, 'record')})"
        return
    packed = "" if result.compression == "none" else f", {result.compression}"
    about = "" if verb == "wrote" else "about "
    yield (
        f"{verb} {plural(result.records, 'record')} to {result.out} "
        f"({plural(result.shards, 'shard')}, {about}{human_size(result.bytes)}{packed})"
    )
    yield "  splits    " + ", ".join(
        f"{split} {records:,}" for split, records in result.splits.items()
    )
    if result.classes:
        yield f"  classes   {len(result.classes):,}: {some_of(result.classes, 10)}"
    if result.problems:
        tally = ", ".join(f"{count:,} {action}" for action, count in result.problems.items())
        yield f"  problems  {tally}; see {result.problems_file}"
    yield from not_stored_line(result.not_stored, remedies)


def not_stored_line(
    not_stored: Mapping[str, int], remedies: Mapping[str, str] = {}
) -> Iterator[str]:
    """`remedies` has the option that would store some of it."""
    if not_stored:
        listed = (counted(count, what) for what, count in not_stored.items())
        advice = ""
        for option in dict.fromkeys(remedies.values()):
            own = (what for what in remedies if remedies[what] == option)
            advice += f"; {option} stores the {some_of(own)}"
        yield f"  not stored  {some_of(listed, _MOST_NOT_STORED)}{advice}"


def finding_lines(findings: "Iterable[Finding]") -> Iterator[str]:
    return (f"{found.severity} [{found.code}] {found}" for found in findings)
