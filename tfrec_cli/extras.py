"""Importing the optional dependencies, with an error that says how to install them."""

import importlib
from typing import Any

from tfrec_cli.errors import TfrecError


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise TfrecError(
            f"{purpose} needs {module.partition('.')[0]}, which is not installed; "
            f"in a checkout of tfrec-cli, run: pip install '.[{extra}]'"
        ) from error
