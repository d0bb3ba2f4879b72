import gc
import os
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests.helpers import sweeps
from tests.helpers.inprocess import use_real_processes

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

# Without cached bytecode, every process that a test starts would first compile tfrec.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

QUICK_CASES = 2


def pytest_addoption(parser):
    depth = {"dest": "depth", "action": "store_const", "default": "usual"}
    parser.addoption("--quick", const="quick", help="No slow tests, and few cases.", **depth)
    parser.addoption("--all", const="all", help="Whole sweeps.", **depth)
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
    gc.set_threshold(50_000)  # imports make many objects, and hardly a cycle
    # Hypothesis looks for an object's referrers, and cannot see those that gc.freeze() hides.
    config.addinivalue_line("filterwarnings", "ignore:It looks like `register_random`")
    sweeps.load_profile(config.getoption("depth"))
    if config.getoption("skip_missing"):
        sys.meta_path.append(SkipMissing())


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if {"data", "fashion_mnist"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if sys.platform == "win32" and item.get_closest_marker("unix"):
            item.add_marker(pytest.mark.skip("it needs Unix"))
    chosen = set(_chosen(items, config.getoption("depth")))
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = [item for item in items if item in chosen]
    # The long files go first, so that all of xdist's workers finish together.
    items.sort(key=lambda item: not item.getparent(pytest.Module).get_closest_marker("slow"))


def _chosen(items, depth):
    cases_of = defaultdict(list)
    for item in items:
        if not (depth == "quick" and item.get_closest_marker("slow")):
            is_torch = bool(item.get_closest_marker("torch"))  # these run apart
            cases_of[item.parent, item.originalname, is_torch].append(item)
    for cases in cases_of.values():
        if depth == "quick":
            yield from sweeps.some_cases(cases, QUICK_CASES)
        elif depth == "usual" and cases[0].get_closest_marker("sweep"):
            yield from sweeps.some_cases(cases)
        else:
            yield from cases


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk all of TensorFlow


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Before any fixture, as those of a module run jobs too."""
    use_real_processes(item.get_closest_marker("processes"))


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
    """Every test starts in an empty folder. Its parent is empty too, as sources look there."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
