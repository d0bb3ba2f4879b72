"""The `tfrecord` package: writing under a process pool, and its iterator, which checks no CRC."""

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


def write_shard(number, photos):
    write(number, ((*common.pillow_photo(path), label) for path, label in photos))


if __name__ == "__main__":
    if MODE == "iterate":
        paths = map(str, sorted(SOURCE.glob("*.tfrecord")))
        print(sum(1 for path in paths for _ in tfrecord.reader.tfrecord_iterator(path)))
    elif MODE == "where":
        paths = map(str, sorted(SOURCE.glob("*.tfrecord")))
        records = (record for path in paths for record in tfrecord.tfrecord_loader(path, None))
        write_whole(record for record in records if record["label"][0] == 3)
    elif MODE == "idx":
        write("data", ((image, 28, 28, label) for image, label in common.idx_rows()))
    else:
        photos, shards = common.labelled_photos(), 4 * CORES
        with multiprocessing.Pool(CORES) as pool:
            pool.starmap(write_shard, [(n, photos[n::shards]) for n in range(shards)], 1)
