"""Parquet, WebDataset and ArrayRecord, written and read by their own ecosystems' libraries."""

from pathlib import Path


def write_parquet(path, columns, features=None):
    import datasets

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    datasets.Dataset.from_dict(columns, features and datasets.Features(features)).to_parquet(path)
    return path


def write_shards(pattern, samples, each):
    import webdataset

    Path(pattern).parent.mkdir(parents=True, exist_ok=True)
    with webdataset.ShardWriter(pattern, maxcount=each, verbose=0) as writer:
        for sample in samples:
            writer.write(sample)


def write_array_record(path, payloads):
    from array_record.python.array_record_module import ArrayRecordWriter

    Path(path).parent.mkdir(parents=True, exist_ok=True)
    writer = ArrayRecordWriter(str(path), "group_size:1")
    for payload in payloads:
        writer.write(payload)
    writer.close()
    return Path(path)


def loaded(folder):
    import datasets

    return datasets.load_dataset(str(Path(folder).resolve()), cache_dir="hub-cache")


def web_samples(folder, split=""):
    import webdataset

    paths = sorted(map(str, Path(folder).glob(f"{split}*.tar")))
    return list(webdataset.WebDataset(paths, shardshuffle=False).decode("pil"))


def grain_source(folder, split=""):
    from grain.sources import ArrayRecordDataSource

    return ArrayRecordDataSource(sorted(map(str, Path(folder).glob(f"{split}*.array_record"))))
