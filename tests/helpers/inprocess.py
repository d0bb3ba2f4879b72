"""The command and its workers in the test's own process, as a start takes longer than a test."""

import contextlib
import contextvars
import logging
import os
import pickle
import random
import subprocess
import sys
import tempfile
import warnings
from unittest import mock

from tfrec_cli import storage
from tfrec_cli.cli.main import tfrec as command_line
from tfrec_cli.pipeline.executors import local
from tfrec_cli.pipeline.executors.base import Executor, no_tick
from tfrec_cli.pipeline.executors.local import ProcessExecutor

_FSYNC = os.fsync
_HIDDEN_BY_PYTHON = (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning)


def use_real_processes(real):
    local.ProcessExecutor = ProcessExecutor if real else PicklingExecutor
    os.fsync = _FSYNC if real else os.fstat  # no test cuts the power, so none waits for the disk


def uses_real_processes():
    return local.ProcessExecutor is ProcessExecutor


def _pickled(value):
    return pickle.loads(pickle.dumps(value))


class PicklingExecutor(Executor):
    """As with real workers, tasks and outcomes are copies, and tasks end in any order."""

    def __init__(self, workers):
        self.workers = workers

    def map(self, function, items, tick=no_tick):
        waiting, busy, functions, order = enumerate(items), {}, {}, random.Random(0)
        while True:
            idle = [worker for worker in range(self.workers) if worker not in busy]
            for worker, (number, item) in zip(idle, waiting, strict=False):
                if worker not in functions:
                    functions[worker] = _pickled(function)
                busy[worker] = number, _pickled(item)
            if not busy:
                return
            worker = order.choice(list(busy))
            number, item = busy.pop(worker)
            # An empty context, as a worker does not see the archives that its parent has mounted.
            outcome = contextvars.Context().run(local._attempt, functions[worker], item, tick)
            kind, content = _pickled(outcome)
            if kind == "error":
                raise content
            yield number, content


@contextlib.contextmanager
def _redirected(name, descriptor, file, errors):
    """The descriptor too, so that what a C library prints is seen."""
    original = os.dup(descriptor)
    os.dup2(file.fileno(), descriptor)
    try:
        with (
            open(descriptor, "w", buffering=1, errors=errors, closefd=False) as stream,
            mock.patch.object(sys, name, stream),
        ):
            yield
    finally:
        os.dup2(original, descriptor)
        os.close(original)


def _print_warning(message, category, filename, lineno, *_):
    sys.stderr.write(warnings.formatwarning(message, category, filename, lineno))


@contextlib.contextmanager
def _as_a_new_python():
    """Warnings and logs go to stderr, not to pytest, and no earlier run's listings are known."""
    storage._remote_store.cache_clear()
    with warnings.catch_warnings(action="default"), mock.patch.object(logging.root, "handlers", []):
        warnings.showwarning = _print_warning
        for category in _HIDDEN_BY_PYTHON:
            warnings.simplefilter("ignore", category)
        yield


def run_command(arguments):
    """What `subprocess.run` would return, with the output as text."""
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        with (
            _redirected("stdout", 1, stdout, sys.__stdout__.errors),
            _redirected("stderr", 2, stderr, "backslashreplace"),
            _as_a_new_python(),
        ):
            try:
                command_line(arguments, prog_name="tfrec", windows_expand_args=False)
            except SystemExit as ending:
                code = ending.code
        stdout.seek(0), stderr.seek(0)
        return subprocess.CompletedProcess(arguments, code, stdout.read(), stderr.read())
