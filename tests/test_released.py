"""What earlier releases stored still opens whole. The files under released/ are never rewritten."""

from pathlib import Path

import numpy as np
from PIL import Image

from tests.helpers.common import REPOSITORY, manifest, tfrec, tfrec_json

VERSION_1 = REPOSITORY / "tests/released/version-1"


def test_manifest_version_1():
    assert tfrec_json("verify", VERSION_1, "--deep", "--strict")["records"] == 4
    tfrec("extract", VERSION_1, "-o", "images")
    colours = {
        path.parent.name: np.asarray(Image.open(path))[0, 0].tolist()
        for path in Path("images").glob("val/*/*")
    }
    assert colours == {"blue": [30, 30, 200], "red": [200, 30, 30]}
    tfrec("shard", VERSION_1, "-o", "out")
    assert manifest("out")["classes"] == {"blue": 0, "red": 1}
    assert manifest("out")["features"]["pixels"]["shape"] == [4, None, 3]
