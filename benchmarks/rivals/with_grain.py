"""Random reads from Grain's ArrayRecord source, each parsed into what a trainer uses."""

import random

import numpy as np
from common import MODE, SOURCE
from grain.sources import ArrayRecordDataSource
from tfrecord.example_pb2 import Example

source = ArrayRecordDataSource(sorted(map(str, SOURCE.rglob("*.array_record*"))))
for index in random.Random(0).sample(range(len(source)), len(source)):
    features = Example.FromString(source[index]).features.feature
    image = features["image"].bytes_list.value[0]
    label = features["label"].int64_list.value[0]
    if MODE == "pixels":
        image = np.frombuffer(image, np.uint8).reshape(28, 28, 1)
