"""`inspect --code torch`: a short module that reads these records.

A `Dataset` needs uncompressed shards, and a manifest to know of rare features. Other records are
streamed.
"""

from collections.abc import Iterator
from dataclasses import fields

from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.loader.rows import as_keywords
from tfrec_cli.meaning.overrides import Overrides, parse_kinds
from tfrec_cli.ops.inspect.code import FILES_OF, decodings, file_constants, file_list, literal
from tfrec_cli.ops.inspect.stats import DatasetStats

_WITH_DATASET = '''\
from torch.utils.data import DataLoader

from tfrec_cli import Dataset

FILES = {files}


def dataset(split=None, **options):
    """The options are those of Dataset, such as resize=224 and transforms."""
    return Dataset({arguments}, **options)


def loader(split=None, batch_size=32, shuffle=True, **options):
    """{batch}"""
    return DataLoader(dataset(split, **options), batch_size, shuffle{collate})
'''
_STREAMING = """\
import itertools

import torch

from tfrec_cli import {names}

{files}

{parse}


{files_of}


class Records(torch.utils.data.IterableDataset):
    def __init__(self, split=None):
        self.files = files_of(split)

    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        start, step = (worker.id, worker.num_workers) if worker else (0, 1)
        return map(parse, itertools.islice({records}, start, None, step))


def dataset(split=None):
    return Records(split)
"""
_OF_OTHER_PAYLOADS = '\ndef parse(payload):\n    return {"payload": payload}'


def reader_code(dataset: ShardSet, collected: DatasetStats, overrides: Overrides) -> str:
    if dataset.features and all(map(Shard.is_seekable, dataset.shards)):
        return _with_dataset(dataset, overrides)
    names, parse, records = "read", _OF_OTHER_PAYLOADS, "read(self.files, parse=False)"
    if collected.payloads.payload != "other":
        arguments = ", ".join(("FILES", *_keywords(collected, overrides), "wrap=torch.from_numpy"))
        names, parse, records = "Decoder, read", f"parse = Decoder({arguments})", "read(self.files)"
    files = file_constants(dataset, "[{}]")
    return _STREAMING.format(
        files_of=FILES_OF, names=names, files=files, parse=parse, records=records
    )


def _with_dataset(dataset: ShardSet, overrides: Overrides) -> str:
    is_ragged = any(
        one.is_list or one.optional or one.in_sequence for one in dataset.features.values()
    )
    return _WITH_DATASET.format(
        files=file_list(dataset.shards, dataset, "{}"),
        arguments=", ".join(("FILES", "split=split", *_stated(overrides))),
        batch="A batch is a list of records, as their features differ in length."
        if is_ragged
        else "A batch is a dict of tensors. Images of several sizes need resize.",
        collate=", collate_fn=list" * is_ragged,
    )


def _stated(overrides: Overrides) -> Iterator[str]:
    for option in fields(Overrides):
        if option.name == "kinds" and overrides.kinds:
            yield f"kinds={parse_kinds(overrides.kinds)!r}"
        elif (value := getattr(overrides, option.name)) != option.default:
            yield f"{option.name}={literal(value) if isinstance(value, str) else repr(value)}"


def _keywords(collected: DatasetStats, overrides: Overrides) -> Iterator[str]:
    """What the user has said, and what takes more records to see than a `Decoder` looks at."""
    yield from _stated(overrides)
    for image in collected.spec.images[:1]:
        if image.needed_options:
            yield as_keywords(image.needed_options)
    lists, colors, casts = [], [], []
    for one in decodings(collected):
        key, is_file = literal(one.feature.key), one.feature.form == "encoded"
        if one.is_list and not one.feature.is_series:
            lists.append(key)
        if is_file and not one.is_mask and one.channels == 1:
            colors.append(f'{key}: "gray"')
        if is_file and one.is_mask and one.mixes_depths:
            casts.append(f'{key}: "uint16"')
    for form, items in (("lists=[%s]", lists), ("color={%s}", colors), ("cast={%s}", casts)):
        if items:
            yield form % ", ".join(items)
