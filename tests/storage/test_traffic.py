"""The bytes that cross the network, as multiples of the data. People pay for each."""

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import contents, encoded, tfrec, tfrec_json, write

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """About 40 MB of photos, and their records."""
    root, rng = tmp_path_factory.mktemp("traffic"), np.random.default_rng(0)
    for number in range(260):
        noise = Image.fromarray(rng.integers(0, 256, (350, 380, 3), np.uint8))
        write(root / f"photos/{number % 2}/{number}.jpg", encoded(noise, quality=95))
    tfrec("convert", root / "photos", "-o", root / "records", "--shards", 3)
    return root


@pytest.fixture(scope="module")
def size(server, folder):
    server.upload("traffic", contents(folder))
    return sum(map(len, contents(folder / "photos").values()))


def moved(store, *command):
    store.moved.clear()
    tfrec(*command, "-j", 2)
    return np.sum(store.moved, axis=0)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "job",
    [
        "convert {}/photos",
        "convert {}/photos --index --shards 2",
        "convert {}/photos --compression gzip",
        "shard {}/records --shards 5",
        "shard {}/records --shuffle --index",
    ],
)
def test_the_data_goes_down_once_and_up_once(store, here, folder, size, job):
    down, up = moved(
        store, *job.format(f"{store.url}/traffic").split(), "-o", f"{store.url}/{here}"
    )
    assert 0.99 < down / size < 1.15 and 0.99 < up / size < 1.15
    tfrec(*job.format(folder).split(), "-o", "local")
    assert store.contents(here) == contents("local")


@pytest.mark.parametrize("job", ["inspect", "verify", "count", "extract -o files"])
def test_a_reading_command_fetches_the_data_once(store, size, job):
    down, _ = moved(store, *job.split(), f"{store.url}/traffic/records")
    assert down / size < 1.15


def test_inspect_fetches_only_its_sample(store, folder, size):
    url = f"{store.url}/traffic/records"
    assert moved(store, "inspect", url, "--limit", 6)[0] / size < 0.65
    whole, local = (
        tfrec_json("inspect", url),
        tfrec_json("inspect", folder / "records"),
    )
    assert whole | {"name": "", "history": []} == local | {"name": "", "history": []}
