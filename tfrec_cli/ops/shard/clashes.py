"""What `shard` cannot put together, as it changes no record: two meanings of one id."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.text import as_text
from tfrec_cli.dataset.classfiles import label_map_names
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.spans import OffsetIndex
from tfrec_cli.editing.recordclasses import namings_in
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.resolve import resolve_dataset
from tfrec_cli.pipeline.executors.base import Executor, Tick
from tfrec_cli.pipeline.executors.running import run_all
from tfrec_cli.records.block import Lookup, RecordBlock
from tfrec_cli.records.reader import joined

_NAMING_ROLES = ("label", "label_name", "object_label", "object_name")


class _Ids(NamedTuple):
    namings: dict[tuple[int, str], None]
    images: set[bytes]


def refuse_clashes(
    dataset: ShardSet,
    files: Sequence[OffsetIndex],
    overrides: Overrides,
    executor: Executor,
    listener: Listener,
) -> None:
    """Only the records that are kept count."""
    files = [file for file in files if file.records]
    spec = resolve_dataset(dataset, overrides, opens_images=False)
    id_key = spec.key("source_id") if len(dataset.manifests) > 1 and dataset.features else None
    if not (id_key or spec.key("label_name") or spec.key("object_name")):
        return
    listener.begin("comparing", sum(file.records for file in files), "records")
    read = partial(_ids_in, spec, id_key)
    found = run_all(executor, read, files, lambda file: file.shard.name, listener.advance)
    names: dict[int, tuple[str, str]] = {}
    owners: dict[tuple[str, bytes], str] = {}
    aliases = label_map_names(dataset)
    for (shard, *_), ids in zip(files, found, strict=True):
        for number, name in ids.namings:
            first, where = names.setdefault(number, (name, shard.name))
            if first != name and not {(number, first), (number, name)} <= aliases:
                advice = "tfrec convert, given each file as a source, merges classes by name, and "
                advice *= where != shard.name
                raise TfrecError(
                    f'the class id {number} is "{first}" in {where} and "{name}" in {shard.name}; '
                    f"{advice}--drop label-conflict keeps the records of the commoner name"
                )
        for image in sorted(ids.images):
            if (owner := owners.setdefault((shard.split, image), shard.name)) != shard.name:
                raise TfrecError(
                    f"{owner} and {shard.name} both have an image with the id {as_text(image)}; "
                    "tfrec convert merges them, with ids that are unique"
                )


def _ids_in(spec: RecordSpec, id_key: str | None, file: OffsetIndex, tick: Tick) -> _Ids:
    ids, namings = _Ids({}, set()), Lookup(spec.keys(_NAMING_ROLES), partial(namings_in, spec=spec))
    span = file.span(0, file.records)
    for stored in joined(span.checked_blocks()):
        block = RecordBlock.of(stored)
        if span.flags is not None:
            first = stored.start.record - span.start
            block = block.take(np.flatnonzero(span.flags[first : first + len(block)]))
        pairs = chain.from_iterable(namings.over(block))
        ids.namings.update(dict.fromkeys(pair for pair in pairs if pair[0] >= 0 and pair[1]))
        ids.images.update(block.column(id_key).firsts() if id_key and len(block) else ())
        tick(len(block))
    return ids
