"""The example of docs/trainers.md in NVIDIA's DALI, on the CPU. `make test-dali` runs it."""

import re

import numpy as np
from nvidia.dali import fn, pipeline_def
from PIL import Image

from tests.helpers.common import REPOSITORY, class_folders, mean_difference, tfrec


def test_the_example_reads_every_image_with_its_label():
    files = sorted(class_folders("photos/train", each=6).glob("*/*.jpg"))
    page = (REPOSITORY / "docs/trainers.md").read_text().partition("## DALI")[2]
    tfrec(*re.search(r"tfrec (convert .*)", page)[1].split(), "--shards", 3)

    @pipeline_def(batch_size=len(files), num_threads=1, device_id=None)
    def example():
        exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
        inputs = names["inputs"]
        return inputs["image"], fn.decoders.image(inputs["image"]), inputs["label"]

    (pipeline := example()).build()
    stored, decoded, labels = pipeline.run()
    by_bytes = {file.read_bytes(): file for file in files}
    for number in range(len(files)):
        file = by_bytes.pop(stored.at(number).tobytes())
        assert labels.at(number).tolist() == [["cat", "dog"].index(file.parent.name)]
        assert mean_difference(decoded.at(number), np.asarray(Image.open(file))) < 2
