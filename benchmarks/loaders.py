"""tfrec's side of the reading jobs: python loaders.py MODE SOURCE"""

import random
import sys

import tfrec_cli

MODE, SOURCE = sys.argv[1:3]

if MODE == "batches":
    records = tfrec_cli.batches(SOURCE, 64, resize=224, shuffle_buffer=1000)
elif MODE == "small-batches":
    records = tfrec_cli.batches(SOURCE, 256, shuffle_buffer=10_000)
elif MODE == "read":
    records = tfrec_cli.read(SOURCE)
else:
    dataset = tfrec_cli.Dataset(SOURCE, decode=MODE == "pixels")
    records = map(dataset.__getitem__, random.Random(0).sample(range(len(dataset)), len(dataset)))
for _ in records:
    pass
