"""The options and the printed output of `tfrec verify`."""

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from tfrec_cli.cli import options as shared
from tfrec_cli.cli.console import Console, finding_lines
from tfrec_cli.cli.options import flag, option, path, topical_command
from tfrec_cli.core.text import by_count, plural

if TYPE_CHECKING:
    from tfrec_cli.ops.verify.command import VerifyResult

_TOPICS = {
    "Checks": [
        flag(
            "--deep",
            help="Also check the content: features, images, labels, boxes, masks, "
            "duplicates and order.",
        ),
        flag(
            "--lint",
            help="As --deep, and warn of what a person should look at: images that look the same, "
            "blank, blurry, dark or oddly sized ones, odd boxes, and classes that training lacks.",
        ),
        shared.MODEL,
        option(
            "--group-by",
            metavar="KEY[~REGEX]",
            multiple=True,
            help="Fail if a group, such as a patient or a video, is in two splits. Repeatable.",
        ),
        option(
            "--expect-count",
            metavar="[SPLIT=]N",
            multiple=True,
            help="Fail unless there are this many records, in all or in a split.",
        ),
        path(
            "--expect-features",
            metavar="FILE",
            help="Fail unless the features are those in this output of inspect --json.",
        ),
        shared.SPLIT,
        shared.MAX_PIXELS,
    ],
    "Findings": [
        flag("--strict", help="Fail on warnings too."),
        option("--ignore", metavar="CODE,...", multiple=True, help="Let these findings pass."),
        flag("--all-findings", help="List every finding, and not only ten of each code."),
        path("--fixes", metavar="FILE", help="Write the model's suspects as a CSV for --join."),
        path("--junit", metavar="FILE", help="Also write a JUnit XML report."),
    ],
    "What the records hold, if --deep guesses wrong": shared.OVERRIDES,
    "General": [shared.EXECUTOR],
}


@topical_command("verify", "dataset", _TOPICS)
def command(options: dict[str, Any]) -> None:
    """Check records, and exit with 1 if they are bad.

    Checks the framing, both checksums of every record, missing and stray shards, and the manifest.

    \b
    Examples:
      tfrec verify records/
      tfrec verify records/ --deep --strict --expect-count 50000
      tfrec verify records/ --lint --group-by patient --junit report.xml
      tfrec verify records/ --model facebook/dinov2-small --fixes fixes.csv
    """
    from tfrec_cli.ops.verify import command as operation

    console = Console(options)
    parsed = operation.VerifyOptions(**options)
    scope = "content checked too" if parsed.is_deep else "checksums only; --deep checks the content"
    with operation.streamed(parsed, console) as (result, findings):
        verdict = (
            f"{'ok' if result.ok else 'FAILED'}: "
            f"{plural(result.records, 'record')} in {plural(result.files, 'file')} ({scope})"
        )
        lines = chain(finding_lines(findings), ["; ".join((verdict, *_totals(result)))])
        console.show(result, lines, failed=not result.ok, is_summary=result.ok, findings=findings)


def _totals(result: "VerifyResult") -> Iterator[str]:
    if result.counts:
        counts = (f"{code} {count:,}" for code, count in by_count(result.counts).items())
        yield f"{'warnings' if result.ok else 'found'}: {', '.join(counts)}"
    if result.leaked:
        shares = (f"{100 * share:.3g}% of {split}" for split, share in result.leaked.items())
        yield f"leaked: {', '.join(shares)}"
