"""The options and the printed output of `tfrec verify`."""

from itertools import chain
from typing import Any

from tfrec_cli.cli import options as shared
from tfrec_cli.cli.console import Console, finding_lines
from tfrec_cli.cli.options import flag, option, path, topical_command
from tfrec_cli.core.text import plural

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
            "blank ones, odd boxes, and classes that training lacks.",
        ),
        option(
            "--group-by",
            metavar="KEY[~REGEX]",
            help="Fail if a group, such as a patient or a video, is in two splits.",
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
        lines = chain(finding_lines(findings), [verdict])
        console.show(result, lines, failed=not result.ok, is_summary=result.ok, findings=findings)
