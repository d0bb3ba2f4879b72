"""Functions for executors to run, in a module that every worker can import."""

import os
import time
from pathlib import Path

from tests.helpers.fault_hook import SIGKILL
from tfrec_cli.core.errors import Damage


def square(number, tick):
    tick(number)
    return number * number


def find_damage(path, tick):
    raise Damage("truncated", 3, 40, "cut short", path)


def exhaust_memory(_, tick):
    raise MemoryError


def die_once(marker, tick):
    if not os.path.exists(marker):
        Path(marker).touch()
        die_if_negative(-1, tick)
    return marker


def die_if_negative(number, tick):
    if number < 0:
        os.kill(os.getpid(), SIGKILL)
    return number


def hang_or_fail(item, tick):
    marker, hangs = item
    if hangs:
        os.symlink(str(os.getpid()), marker)
        time.sleep(600)
    while not os.path.islink(marker):
        time.sleep(0.02)
    raise Damage("truncated", 0, 0, "cut short")
