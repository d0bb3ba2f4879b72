"""Folders that TensorFlow Datasets itself has written, and what it reads from any."""

import json
from pathlib import Path

import numpy as np

from tests.helpers.common import picture, tensorflow


def tfds():
    tensorflow()
    import tensorflow_datasets
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True
    return tensorflow_datasets


def prepared(features, folder="toy/1.0.0", **splits):
    """`features` is given the module `tfds.features`, and each split is a list of examples."""
    spec = tfds().features.FeaturesDict(features(tfds().features))
    Path(folder).mkdir(parents=True)
    spec.save_config(folder)
    for split, examples in splits.items():
        path = f"{folder}/toy-{split}.tfrecord-00000-of-00001"
        with tensorflow().io.TFRecordWriter(path) as writer:
            for example in examples:
                writer.write(spec.serialize_example(example))
    listed = [{"name": name, "shardLengths": [str(len(own))]} for name, own in splits.items()]
    info = {"name": "toy", "version": "1.0.0", "fileFormat": "tfrecord", "splits": listed}
    Path(folder, "dataset_info.json").write_text(json.dumps(info))
    return folder


def builder_of(folder):
    return tfds().builder_from_directory(str(Path(folder).resolve()))


def loaded(source, split="train"):
    """The examples of a folder or a builder, in order. An episode's steps are stacked."""
    tf = tensorflow()

    def stacked(*cells):
        return np.array(cells, object) if isinstance(cells[0], bytes) else np.stack(cells)

    def plain(value):
        if isinstance(value, tf.data.Dataset):
            steps = list(map(plain, value))
            return tf.nest.map_structure(stacked, *steps)
        if isinstance(value, dict):
            return {key: plain(one) for key, one in value.items()}
        return value.to_list() if isinstance(value, tf.RaggedTensor) else value.numpy()

    builder = builder_of(source) if isinstance(source, str | Path) else source
    in_order = tfds().ReadConfig(interleave_cycle_length=1)
    return list(map(plain, builder.as_dataset(split=split, read_config=in_order)))


def episode_features(f):
    observation = {
        "image": f.Image(shape=(32, 48, 3)),
        "depth": f.Image(shape=(32, 48, 1), dtype=np.float32),
        "state": f.Tensor(shape=(3,), dtype=np.float64, encoding="zlib"),
    }
    step = {
        "observation": observation,
        "action": f.Tensor(shape=(7,), dtype=np.float32),
        "reward": np.float32,
        "is_first": np.bool_,
        "is_last": np.bool_,
        "language_instruction": f.Text(),
    }
    return {"steps": f.Dataset(step), "episode_metadata": {"episode_id": np.int32}}


def episode(length, seed):
    rng = np.random.default_rng(seed)
    steps = [
        {
            "observation": {
                "image": np.asarray(picture(seed=seed * 1000 + step)),
                "depth": rng.random((32, 48, 1), np.float32),
                "state": rng.normal(size=3),
            },
            "action": rng.normal(size=7).astype(np.float32),
            "reward": float(step == length - 1),
            "is_first": step == 0,
            "is_last": step == length - 1,
            "language_instruction": ("lift the cup", "push the box")[seed % 2],
        }
        for step in range(length)
    ]
    return {"steps": steps, "episode_metadata": {"episode_id": seed}}


def rlds(lengths, folder="toy/1.0.0"):
    """`episode(length, number)` is what each holds."""
    return prepared(
        episode_features, folder, train=list(map(episode, lengths, range(len(lengths))))
    )
