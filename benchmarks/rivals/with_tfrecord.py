"""The `tfrecord` package: writing under a process pool, and its iterator, which checks no CRC."""

import csv
import multiprocessing

import common
import tfrecord
from common import CORES, MODE, OUT, SOURCE


def write(name, records):
    writer = tfrecord.TFRecordWriter(str(OUT / f"{name}.tfrecord"))
    for image, width, height, label in records:
        numbers = {"width": (width, "int"), "height": (height, "int"), "label": (label, "int")}
        writer.write({"image": (image, "byte"), **numbers})
    writer.close()


def write_whole(records):
    writer = tfrecord.TFRecordWriter(str(OUT / "chosen.tfrecord"))
    for record in records:
        writer.write({k: (v, "byte" if isinstance(v, bytes) else "int") for k, v in record.items()})
    writer.close()


def loaded():
    paths = map(str, sorted(SOURCE.glob("*.tfrecord")))
    return (record for path in paths for record in tfrecord.tfrecord_loader(path, None))


def with_merged_class(record):
    return record | {"label": [max(record["label"][0] - 1, 0)]}


def write_files(records):
    for number, record in enumerate(records):
        with open(f"{OUT}/{number}-{record['label'][0]}.jpg", "wb") as file:
            file.write(record["image"])


def write_table():
    writer = tfrecord.TFRecordWriter(str(OUT / "table.tfrecord"))
    with open(SOURCE, newline="") as file:
        for row in csv.DictReader(file):
            writer.write(
                {
                    "id": (int(row["id"]), "int"),
                    "score": (float(row["score"]), "float"),
                    "text": (row["text"].encode(), "byte"),
                    "label": (int(row["label"]), "int"),
                }
            )
    writer.close()


def write_shard(number, photos):
    write(number, ((*common.pillow_photo(path), label) for path, label in photos))


if __name__ == "__main__":
    if MODE == "iterate":
        paths = map(str, sorted(SOURCE.glob("*.tfrecord")))
        print(sum(1 for path in paths for _ in tfrecord.reader.tfrecord_iterator(path)))
    elif MODE == "where":
        write_whole(record for record in loaded() if record["label"][0] == 3)
    elif MODE == "merge":
        write_whole(map(with_merged_class, loaded()))
    elif MODE == "load":
        print(sum(1 for _ in loaded()))
    elif MODE == "extract":
        write_files(loaded())
    elif MODE == "table":
        write_table()
    elif MODE == "idx":
        write("data", ((image, 28, 28, label) for image, label in common.idx_rows()))
    else:
        photos, shards = common.labelled_photos(), 4 * CORES
        with multiprocessing.Pool(CORES) as pool:
            pool.starmap(write_shard, [(n, photos[n::shards]) for n in range(shards)], 1)
