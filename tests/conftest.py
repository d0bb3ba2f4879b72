import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tfrec_cli.pipeline.executors.base import InlineExecutor

# Tests talk to loopback only, so everything that would phone out is turned off.
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_EC2_METADATA_DISABLED="true",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
    GCSFS_NO_TELEMETRY="1",
    HF_DATASETS_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    HF_HUB_OFFLINE="1",
    NO_GCE_CHECK="true",
    RAY_USAGE_STATS_ENABLED="0",
    TF_CPP_MIN_LOG_LEVEL="2",
    TFREC_TRACEBACK="1",  # so that a bug cannot pass for an expected error
)

settings.register_profile("full", derandomize=True, deadline=None, database=None, max_examples=100)
settings.register_profile("quick", settings.get_profile("full"), max_examples=20)


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="No slow tests, fewer generated examples, and no workers for API calls.",
    )
    parser.addoption(
        "--skip-missing",
        action="store_true",
        help="Skip a test when it first needs a large package that is not there.",
    )


class SkipMissing:
    """The last of Python's finders, which is asked only for what the others have not found."""

    NAMES = frozenset(
        (
            *("tensorflow", "tensorflow_datasets", "torch", "grain", "datasets", "webdataset"),
            *("array_record", "ray", "moto", "boto3", "gcp_storage_emulator", "tfrecord"),
        )
    )

    def find_spec(self, name, *_):
        if name in self.NAMES:
            pytest.skip(f"{name} is not installed", allow_module_level=True)


def pytest_configure(config):
    settings.load_profile("quick" if config.getoption("quick") else "full")
    if config.getoption("skip_missing"):
        sys.meta_path.append(SkipMissing())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if {"data", "fashion_mnist"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if sys.platform == "win32" and item.get_closest_marker("unix"):
            item.add_marker(pytest.mark.skip("it needs Unix"))
    if config.getoption("quick"):
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.fixture(scope="session")
def data():
    """The folder of real datasets. CONTRIBUTING.md says what it holds."""
    if not os.environ.get("TFREC_TEST_DATA"):
        pytest.skip("TFREC_TEST_DATA is not set")
    return Path(os.environ["TFREC_TEST_DATA"])


@pytest.fixture(scope="session")
def fashion_mnist():
    folder = Path("/usr/share/datasets/fashion-mnist").absolute()
    if not folder.is_dir():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    return folder


@pytest.fixture(autouse=True)
def _in_temporary_folder(tmp_path, monkeypatch):
    """Every test starts in an empty folder of its own, and can use relative paths."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_workers(monkeypatch):
    executor = "tfrec_cli.pipeline.executors.local.ProcessExecutor"
    monkeypatch.setattr(executor, lambda workers: InlineExecutor())


@pytest.fixture(autouse=True)
def _workers(request):
    """Beside TensorFlow's threads a worker is spawned, which takes longer than most tests do."""
    if request.config.getoption("quick"):
        request.getfixturevalue("no_workers")
