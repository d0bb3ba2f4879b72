from uuid import uuid4

import pytest

from tests.helpers.objectstores import serving


@pytest.fixture(scope="module", params=["s3", "gs", "seaweedfs"])
def server(request):
    with serving(request.param) as emulator:
        yield emulator


@pytest.fixture
def store(server):
    server.requests.clear()
    server.interfere = lambda request: None
    return server


@pytest.fixture
def here():
    """A prefix that no other test uses."""
    return uuid4().hex
