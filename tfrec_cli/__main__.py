"""Runs the command for `python -m tfrec_cli`."""

from tfrec_cli.cli.main import main

if __name__ == "__main__":
    main()
