"""Running the command, making small inputs, and asking TensorFlow what it reads."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from tests.helpers import inprocess

REPOSITORY = Path(__file__).parents[2]
ON_WINDOWS = sys.platform == "win32"
COMMAND = [sys.executable, "-m", "tfrec_cli"]


def tfrec(*arguments, code=0, **settings):
    """Run the command, and insist on its exit code and on no traceback.

    It gets a process of its own if there are `settings` for one, such as `env`, `input` or another
    `command`, and in tests marked `processes`.
    """
    arguments = list(map(str, arguments))
    if settings or inprocess.uses_real_processes():
        settings.setdefault("text", "input" not in settings)
        command = [*settings.pop("command", COMMAND), *arguments]
        result = subprocess.run(command, capture_output=True, timeout=600, **settings)
    else:
        result = inprocess.run_command(arguments)
    assert result.returncode == code, f"{result.stdout}\n{result.stderr}"
    assert "Traceback" not in str(result.stderr), result.stderr
    assert "Warning:" not in str(result.stderr), result.stderr
    return result


def tfrec_json(*arguments, code=0, **settings):
    return json.loads(tfrec(*arguments, "--json", code=code, **settings).stdout)


def picture(width=48, height=32, seed=0, mode="RGB"):
    """A smooth, seeded picture that resembles a photo more than noise does."""
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 8 + 2, width // 8 + 2, 3))
    image = Image.fromarray(coarse.astype(np.uint8)).resize((width, height), Image.BICUBIC)
    return image.convert(mode)


def encoded(image, image_format="JPEG", **settings):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **settings)
    return buffer.getvalue()


def write(path, content):
    """Write text, bytes or a picture, making the folders on the way."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Image.Image):
        content.save(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def class_folders(root="photos", classes=("cat", "dog"), each=4, size=(48, 32)):
    for number, name in enumerate(classes):
        for index in range(each):
            seed = list(f"{root}/{number}/{index}".encode())
            write(f"{root}/{name}/{index}.jpg", picture(*size, seed=seed))
    return Path(root)


def shards(folder, split=""):
    return sorted(Path(folder).glob(f"{split}*.tfrec*"))


def contents(folder):
    """Every file's bytes, but for a manifest's history, which says where and when it was made."""
    return {name: without_history(data) for name, data in all_bytes(folder).items()}


def without_history(data):
    return re.sub(rb'(?s)\A({\n  "format": "tfrec",.*\n  "history": ).*', rb"\1[]}", data)


def all_bytes(folder):
    files = (path for path in sorted(Path(folder).rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def manifest(folder):
    return json.loads((Path(folder) / "manifest.json").read_text())


def problems(folder):
    lines = (Path(folder) / "problems.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def tensorflow():
    """Imported on first use, as that takes seconds."""
    import tensorflow as tf

    return tf


def tf_payloads(paths, compression=""):
    """By the kernel of `tf.data.TFRecordDataset`. That class takes 40 ms to build its graphs."""
    tf = tensorflow()
    paths = [str(path) for path in (paths if isinstance(paths, list) else [paths])]
    records = tf.raw_ops.TFRecordDataset(
        filenames=tf.constant(paths, tf.string), compression_type=compression, buffer_size=256 << 10
    )
    # One more element, as an empty dataset has no batch.
    end = tf.raw_ops.TensorDataset(components=[b""], output_shapes=[[]])
    one, many = ({"output_types": [tf.string], "output_shapes": [shape]} for shape in ([], [None]))
    records = tf.raw_ops.ConcatenateDataset(input_dataset=records, another_dataset=end, **one)
    batch = tf.raw_ops.BatchDataset(input_dataset=records, batch_size=1 << 40, **many)
    return tf.raw_ops.DatasetToSingleElement(dataset=batch, **many)[0].numpy().tolist()[:-1]


def tf_examples(paths, compression=""):
    """Each record as TensorFlow parses it: a list of values for each key."""
    examples = map(tensorflow().train.Example.FromString, tf_payloads(paths, compression))
    return [
        {
            key: list(getattr(feature, feature.WhichOneof("kind")).value)
            for key, feature in example.features.feature.items()
        }
        for example in examples
    ]


def tf_decode(data, channels=3):
    return tensorflow().io.decode_image(data, channels=channels).numpy()


def tf_feature(value):
    train = tensorflow().train
    values = value if isinstance(value, list) else [value]
    if values and isinstance(values[0], bytes | str):
        values = [one.encode() if isinstance(one, str) else one for one in values]
        return train.Feature(bytes_list=train.BytesList(value=values))
    if values and isinstance(values[0], float):
        return train.Feature(float_list=train.FloatList(value=values))
    return train.Feature(int64_list=train.Int64List(value=values))


def tf_write(path, records, compression=""):
    """Write payloads, or dicts as Examples, with TensorFlow's own writer."""
    tf = tensorflow()
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            if isinstance(record, dict):
                features = {key: tf_feature(value) for key, value in record.items()}
                record = tf.train.Example(features=tf.train.Features(feature=features))
                record = record.SerializeToString()
            writer.write(record)
    return Path(path)


def mean_difference(first, second):
    first, second = np.asarray(first, float), np.asarray(second, float)
    assert first.shape == second.shape
    return np.abs(first - second).mean()
