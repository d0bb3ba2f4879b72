"""The options and the printed output of `tfrec verify`."""

from typing import Any

from tfrec_cli.cli import options as shared
from tfrec_cli.cli.console import Console, finding_lines
from tfrec_cli.cli.options import flag, number, path, topical_command
from tfrec_cli.core.text import plural

_TOPICS = {
    "Checks": [
        flag(
            "--deep",
            help="Also check the content: features, images, labels, boxes, masks, "
            "duplicates and order.",
        ),
        flag("--strict", help="Fail on warnings too."),
        number("--expect-count", help="Fail unless there are this many records."),
        path(
            "--expect-features",
            metavar="FILE",
            help="Fail unless the features are those in this output of inspect --json.",
        ),
        shared.SPLIT,
        shared.MAX_PIXELS,
    ],
    "What the records hold, if --deep guesses wrong": shared.OVERRIDES,
}


@topical_command("verify", "dataset", _TOPICS)
def command(options: dict[str, Any]) -> None:
    """Check records, and exit with 1 if they are bad.

    Checks the framing, both checksums of every record, missing and stray shards, and the manifest.

    \b
    Examples:
      tfrec verify records/
      tfrec verify records/ --deep --strict --expect-count 50000
    """
    from tfrec_cli.ops import verify

    console = Console(options)
    result = verify.run(verify.VerifyOptions(**options), console)
    scope = (
        "content checked too" if options["deep"] else "checksums only; --deep checks the content"
    )
    verdict = (
        f"{'ok' if result.ok else 'FAILED'}: "
        f"{plural(result.records, 'record')} in {plural(result.files, 'file')} ({scope})"
    )
    console.show(
        result,
        [*finding_lines(result.findings), verdict],
        failed=not result.ok,
        is_summary=result.ok,
    )
