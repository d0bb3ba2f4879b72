"""Importing on demand: what a registry names, and the optional dependencies."""

import importlib
from typing import Any

from tfrec_cli.core.errors import SampleError, TfrecError


def import_name(path: str) -> Any:
    """Import what a registry names as `module:name`."""
    module, _, name = path.partition(":")
    return getattr(importlib.import_module(module), name)


def require(module: str, extra: str, purpose: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise TfrecError(
            f"{purpose} needs {module.partition('.')[0]}, which is not installed; "
            f"in a checkout of tfrec-cli, run: pip install '.[{extra}]'"
        ) from error


def require_for_sample(module: str, extra: str, purpose: str) -> Any:
    """For what only some files need: `--on-error skip` goes on without those."""
    try:
        return require(module, extra, purpose)
    except TfrecError as error:
        raise SampleError(error.message, "missing-extra") from error
