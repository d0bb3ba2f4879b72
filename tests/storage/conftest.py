import contextlib
import functools
import shutil
from uuid import uuid4

import pytest

from tests.helpers import sweeps
from tests.helpers.objectstores import serving
from tfrec_cli.storage.remote import store as remote


def pytest_generate_tests(metafunc):
    """A test that names no servers runs on each. "s3" is moto, for which SeaweedFS can stand."""
    named = [mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")]
    if "server" in metafunc.fixturenames and "server" not in named:
        moto = ["s3"] if sweeps.is_whole() or not shutil.which("weed") else []
        metafunc.parametrize("server", ["gs", "seaweedfs", *moto], indirect=True, scope="module")


@pytest.fixture(scope="session")
def started():
    """Each server starts once, on first use."""
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda kind: stack.enter_context(serving(kind)))


@pytest.fixture(scope="module")
def server(request, started):
    return started(request.param)


@pytest.fixture
def store(server, monkeypatch):
    pauses = [0] * len(remote._PAUSES)  # as many attempts, without the wait between them
    monkeypatch.setattr(remote, "_PAUSES", pauses)
    server.requests.clear()
    server.interfere = lambda request: None
    with server.in_environment():
        yield server


@pytest.fixture
def here():
    """A prefix that no other test uses."""
    return uuid4().hex
