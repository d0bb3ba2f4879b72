"""Checking one record alone."""

import hashlib
from array import array
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.dataset.classfiles import label_map_names
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.features import kinds_in
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.features.numbers import check_numbers
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.features.tensorlayout import TensorLayout
from tfrec_cli.ops.checks.declared import check_layouts
from tfrec_cli.records.example import Example

_NO_SPEC = RecordSpec()


class Expected(NamedTuple):
    """A feature that `--expect-features` asks for."""

    kind: str
    is_required: bool
    length: int | None  # if it is fixed
    is_feature_list: bool = False  # which may have no steps


class ContentCheck(NamedTuple):
    """What all records are checked against."""

    name: str
    spec: RecordSpec | None  # None checks only the features' names, types and lengths
    described: Mapping[str, FeatureSpec]  # by the manifest
    max_pixels: int
    expected: dict[str, Expected] | None = None
    other_names: Collection[tuple[int, str]] = ()  # that a label map allows for an id
    layouts: Sequence[TensorLayout] = ()  # that TFDS reads the records by
    groups_of: Sequence[Callable[[Example, str], str | None]] = ()  # given a record and its split
    has_source_splits: bool = False  # its sources gave them, and may each have a file 0.jpg
    opens_records: bool = False  # if not, no image, box or label is checked
    lint: bool = False
    lists_subjects: bool = False  # for a model to judge

    @classmethod
    def of(cls, dataset: ShardSet, spec: RecordSpec | None, max_pixels: int) -> "ContentCheck":
        check = cls(dataset.name, spec, dataset.features, max_pixels)
        is_dealt = not dataset.features or any(one.recipe.splits for one in dataset.manifests)
        check = check._replace(has_source_splits=not is_dealt)
        check = check._replace(layouts=description.layouts if (description := dataset.tfds) else ())
        return check._replace(other_names=label_map_names(dataset))

    def apply(self, example: Example) -> RecordCheck:
        """Let each kind of feature check its part of a record."""
        if not (self.opens_records and self.spec):
            return RecordCheck(example, self.spec or _NO_SPEC, self.max_pixels)
        spec = self.spec.for_record(example)
        record = RecordCheck(example, spec, self.max_pixels, self.lint)
        for kind in kinds_in(spec):
            kind.check(record)
        check_numbers(record)
        check_layouts(self.layouts, record)
        return record


def image_digest(example: Example, spec: RecordSpec) -> int | None:
    """64 bits that tell one record's images, or else its files, from another's.

    One image with two partners, or with two sounds that a manifest declares, is two samples.
    """
    files = [one.key for one in spec.with_role("file") if one.type or not spec.images]
    items = [item for image in spec.images for item in image.items(example)]
    items += (one for key in files for one in example.values(key) if one and isinstance(one, bytes))
    return digest_of(items) if items else None


def digest_of(items: Iterable[Any]) -> int:
    digest = hashlib.sha1(usedforsecurity=False)
    for item in items:
        digest.update(item if isinstance(item, bytes) else array("d", item))
    return int.from_bytes(digest.digest()[:8])


def digests_of_each(images: Iterable[bytes]) -> Array:
    """What `digest_of` gives for each alone."""
    whole = b"".join([hashlib.sha1(one, usedforsecurity=False).digest() for one in images])
    return np.frombuffer(whole, [("start", ">u8"), ("rest", "V12")])["start"]
