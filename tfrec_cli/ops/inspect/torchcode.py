"""`inspect --code torch`: a short module that reads these records.

A `Dataset` needs uncompressed shards, and a manifest to know of rare features. Other records are
streamed.
"""

from collections.abc import Iterator
from dataclasses import fields

from tfrec_cli import storage
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.firstrecords import by_split
from tfrec_cli.dataset.names import Place
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.loader.rows import as_keywords
from tfrec_cli.meaning.overrides import Overrides, parse_kinds
from tfrec_cli.ops.inspect.code import (
    FILES_OF,
    decodings,
    file_constants,
    file_list,
    literal,
    may_be_absent,
    path_literal,
)
from tfrec_cli.ops.inspect.stats import DatasetStats

_WITH_DATASET = '''\
{imports}from tfrec_cli import Dataset

FILES = {files}


def dataset(split=None, **options):
    """Images of several sizes need resize, as in:

    DataLoader(dataset({split}resize=224), 32, shuffle=True{collate})
    """
    return Dataset({arguments}, **options)
'''
_COLLATE = '''

def collate(records):
    """What varies in length, or can be absent, stays a list with an item for each record."""
    varying = {varying}
    keys = dict.fromkeys(key for record in records for key in record)
    return {{
        key: (default_convert if key in varying else default_collate)([r.get(key) for r in records])
        for key in keys
    }}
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
        return _with_dataset(dataset, collected, overrides)
    names, parse, records = "read", _OF_OTHER_PAYLOADS, "read(self.files, parse=False)"
    if collected.payloads.payload != "other":
        arguments = ", ".join(("FILES", *_keywords(collected, overrides), "wrap=torch.from_numpy"))
        names, parse, records = "Decoder, read", f"parse = Decoder({arguments})", "read(self.files)"
    files = file_constants(dataset, "[{}]")
    return _STREAMING.format(
        files_of=FILES_OF, names=names, files=files, parse=parse, records=records
    )


def _with_dataset(dataset: ShardSet, collected: DatasetStats, overrides: Overrides) -> str:
    found = collected.payloads.features
    varying = [
        key
        for key, one in dataset.features.items()
        if one.is_list
        or one.in_sequence
        or (one.optional and (key not in found or may_be_absent(key, found[key], collected)))
    ]
    code = _WITH_DATASET.format(
        imports="from torch.utils.data import default_collate, default_convert\n\n" * bool(varying),
        files=_folder(dataset) or file_list(dataset.shards, dataset, "{}"),
        split='"train", ' * (len(by_split(dataset.shards)) > 1),
        arguments=", ".join(("FILES", "split=split", *_stated(overrides))),
        collate=", collate_fn=collate" * bool(varying),
    )
    keys = "".join(f"        {literal(key)},\n" for key in varying)
    return code + _COLLATE.format(varying=f"{{\n{keys}    }}") * bool(varying)


def _folder(dataset: ShardSet) -> str | None:
    """If the records are all of one folder. Its shards are renamed when it grows."""
    (path, manifest), *others = dataset.manifest_files.items()
    folder = storage.parent(path)
    is_whole = path == Place(folder).manifest and len(manifest.shards) == len(dataset.shards)
    return path_literal(storage.absolute(folder)) if is_whole and not others else None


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
