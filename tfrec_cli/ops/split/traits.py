"""What the splitter knows of each sample, and how that is read from records."""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.copynames import original_of
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import as_bytes
from tfrec_cli.editing.recordclasses import (
    all_classes,
    class_keys,
)
from tfrec_cli.editing.recordhashes import images_in, names_in
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.ops.checks.record import digest_of, digests_of_each
from tfrec_cli.ops.select.screen import RecordPart
from tfrec_cli.pipeline.executors.base import Tick
from tfrec_cli.records.block import Lookup, RecordBlock

# Digests, with 0 for none. `own` tells apart the samples that have neither a name nor an image.
IDENTITY = [("name", "u8"), ("image", "u8"), ("own", "u8")]
SampleClasses = tuple[Hashable, ...]  # a class occurs once for each of its objects


class Traits(NamedTuple):
    """Of some samples in a row."""

    identities: Array  # of IDENTITY
    codes: Array  # the place of each one's classes in `classes`
    classes: list[SampleClasses]

    @classmethod
    def of(cls, identities: Array, classes: Iterable[SampleClasses]) -> "Traits":
        known: dict[SampleClasses, int] = {}
        codes = np.fromiter((known.setdefault(one, len(known)) for one in classes), np.int32)
        return cls(identities, codes, list(known))

    @classmethod
    def joined(cls, parts: Sequence["Traits"]) -> "Traits":
        codes, classes = [], list[SampleClasses]()
        for part in parts:
            codes.append(part.codes + len(classes))
            classes += part.classes
        return cls(
            np.concatenate([one.identities for one in parts]), np.concatenate(codes), classes
        )

    def only(self, flags: bytes) -> "Traits":
        kept = np.frombuffer(flags, bool)
        return self._replace(identities=self.identities[kept], codes=self.codes[kept])


def digests(items: Iterable[bytes]) -> Array:
    found = digests_of_each(items)
    return np.where(found == digest_of([]), 0, found)


def name_digests(names: Iterable[str]) -> Array:
    return digests(as_bytes(original_of(name) or name) for name in names)


def record_identities(block: RecordBlock, spec: RecordSpec) -> Array:
    found = np.zeros(len(block), IDENTITY)
    found["name"] = name_digests(names_in(block, spec))
    video = spec.key("media_id")
    found["image"] = digests(
        map(b"".join, block.column(video).lists()) if video else images_in(block, spec)
    )
    rows = np.flatnonzero((found["name"] | found["image"]) == 0)
    found["own"][rows] = digests(map(block.payload, rows.tolist()))
    return found


def traits_of_records(spec: RecordSpec, part: RecordPart, tick: Tick) -> Traits:
    found = []
    classes = Lookup(class_keys(spec), partial(all_classes, spec))
    for block, _ in part.blocks():
        found.append(Traits.of(record_identities(block, spec), classes.over(block)))
        tick(len(block))
    return Traits.joined(found)
