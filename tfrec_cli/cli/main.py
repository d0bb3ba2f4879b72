"""The `tfrec` command, and the one place where failures become messages and exit codes."""

import os
import signal
import sys
from typing import Any

import click

from tfrec_cli.cli import convert, count, extract, inspect, shard, verify
from tfrec_cli.cli.console import complain
from tfrec_cli.errors import TfrecError, UsageError, describe_os_error
from tfrec_cli.version import VERSION

FAILED, WRONG_USAGE, INTERRUPTED = 1, 2, 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except TfrecError as error:
            code = complain(
                ctx,
                error.message,
                error.details,
                WRONG_USAGE if isinstance(error, UsageError) else FAILED,
            )
        except BrokenPipeError:  # as after `| head`: the reader has all that it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            code = ctx.meta.get("exit code", 0)
        except OSError as error:
            code = complain(ctx, describe_os_error(error), (), FAILED)
        except MemoryError:
            code = complain(
                ctx,
                "out of memory; try fewer --workers, or lower --max-pixels or --max-record-size",
                (),
                FAILED,
            )
        except KeyboardInterrupt:
            code = complain(ctx, "interrupted", (), INTERRUPTED)
        else:
            return ctx.exit(ctx.meta["exit code"]) if "exit code" in ctx.meta else result
        return ctx.exit(code)


@click.group(
    "tfrec",
    cls=_Commands,
    commands=[module.command for module in (convert, inspect, extract, count, shard, verify)],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION, message="tfrec %(version)s")
def tfrec() -> None:
    """Make, inspect and check TFRecord files, without TensorFlow.

    \b
    Examples:
      tfrec convert photos/ -o records/
      tfrec inspect records/
      tfrec verify records/ --deep
    """


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would rule out forking
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    tfrec(prog_name="tfrec")
