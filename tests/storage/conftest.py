from uuid import uuid4

import pytest

from tests.helpers.objectstores import serving
from tfrec_cli.storage.remote import store as remote


@pytest.fixture(scope="module", params=["s3", "gs", "seaweedfs"])
def server(request):
    with serving(request.param) as emulator:
        yield emulator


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
