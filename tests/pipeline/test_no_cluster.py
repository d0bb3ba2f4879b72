"""The one test of Ray that needs no cluster, and so is quick."""

import importlib.util
import os
from pathlib import Path

from tests.helpers.clusters import SETTINGS
from tests.helpers.common import tfrec
from tests.helpers.faults import photos
from tests.helpers.objectstores import LOOPBACK, free_port


def test_a_cluster_that_is_not_there_is_reported():
    assert importlib.util.find_spec("ray")  # for --skip-missing, without importing it
    address = f"{LOOPBACK}:{free_port()}"
    env = os.environ | SETTINGS | {"RAY_ADDRESS": address}
    error = tfrec("convert", photos(1), "-o", "out", "--executor", "ray", env=env, code=1).stderr
    assert f"no Ray cluster answers at {address}" in error
    assert not Path("out").exists()
