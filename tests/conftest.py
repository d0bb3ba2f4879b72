import os
from pathlib import Path

import pytest
from hypothesis import settings

# Tests talk to loopback only, so everything that would phone out is turned off.
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_EC2_METADATA_DISABLED="true",
    GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT="false",
    GCSFS_NO_TELEMETRY="1",
    NO_GCE_CHECK="true",
    RAY_USAGE_STATS_ENABLED="0",
    TF_CPP_MIN_LOG_LEVEL="2",
    TFREC_TRACEBACK="1",  # so that a bug cannot pass for an expected error
)

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real datasets. CONTRIBUTING.md says what it holds."""
    if not os.environ.get("TFREC_TEST_DATA"):
        pytest.skip("TFREC_TEST_DATA is not set")
    return Path(os.environ["TFREC_TEST_DATA"])


@pytest.fixture(scope="session")
def fashion_mnist():
    folder = Path("/usr/share/datasets/fashion-mnist")
    if not folder.is_dir():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    return folder


@pytest.fixture(autouse=True)
def _in_temporary_folder(tmp_path, monkeypatch):
    """Every test starts in an empty folder of its own, and can use relative paths."""
    monkeypatch.chdir(tmp_path)
