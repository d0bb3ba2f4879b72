"""The script from the blogs (loop-...), and the same work in a parallel tf.data pipeline."""

import common
import tensorflow as tf
from common import MODE, OUT, SIZE, SOURCE


def write(records, compression=""):
    with tf.io.TFRecordWriter(str(OUT / "data.tfrecord"), compression) as writer:
        for image, width, height, label in records:
            numbers = {"width": width, "height": height, "label": label}
            features = {key: {"int64_list": {"value": [n]}} for key, n in numbers.items()}
            features["image"] = {"bytes_list": {"value": [image]}}
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())


def resized(path, label):
    image = tf.io.decode_jpeg(tf.io.read_file(path), 3)
    image = tf.image.resize(image, SIZE, antialias=MODE == "antialias")
    return tf.io.encode_jpeg(tf.saturate_cast(image, tf.uint8), quality=95), *SIZE, label


def checked(path, label):
    data = tf.io.read_file(path)
    shape = tf.shape(tf.io.decode_jpeg(data, 3))
    return data, shape[1], shape[0], label


def for_training(record):
    spec = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    example = tf.io.parse_single_example(record, spec)
    return tf.image.resize(tf.io.decode_jpeg(example["image"], 3), SIZE), example["label"]


def small_batch(records):
    numbers = dict.fromkeys(("label", "height", "width"), tf.io.FixedLenFeature([], tf.int64))
    batch = tf.io.parse_example(records, {"image": tf.io.FixedLenFeature([], tf.string), **numbers})
    return tf.reshape(tf.io.decode_raw(batch["image"], tf.uint8), (-1, 28, 28, 1)), batch["label"]


def stored_records():
    return tf.data.TFRecordDataset(sorted(map(str, SOURCE.glob("*.tfrecord"))))


def pipeline(function):
    paths, labels = zip(*common.labelled_photos(), strict=True)
    photos = tf.data.Dataset.from_tensor_slices((list(paths), list(labels)))
    batches = photos.map(function, tf.data.AUTOTUNE).batch(32).prefetch(tf.data.AUTOTUNE)
    for batch in batches.as_numpy_iterator():
        yield from zip(*batch, strict=True)


if MODE == "loop-idx":
    write((image, 28, 28, label) for image, label in common.idx_rows())
elif MODE.startswith("loop-"):
    common.MODE = MODE.removeprefix("loop-")
    photos = ((*common.pillow_photo(path), label) for path, label in common.labelled_photos())
    write(photos, "GZIP" if MODE == "loop-gzip" else "")
elif MODE == "batches":
    records = stored_records().shuffle(1000)
    for _ in records.map(for_training, tf.data.AUTOTUNE).batch(64).prefetch(tf.data.AUTOTUNE):
        pass
elif MODE == "small-batches":
    batches = stored_records().shuffle(10_000).batch(256).map(small_batch, tf.data.AUTOTUNE)
    for _ in batches.prefetch(tf.data.AUTOTUNE):
        pass
elif MODE != "import":
    write(pipeline(checked if MODE == "check" else resized))
