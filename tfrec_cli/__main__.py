"""Runs the command, for `tfrec` and for `python -m tfrec_cli`."""

import os
import signal


def main() -> None:
    # There is nothing to tidy up yet, and Python's own handler would print a traceback.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: os._exit(130))
    from tfrec_cli.cli import main as command_line

    command_line.main()


if __name__ == "__main__":
    main()
