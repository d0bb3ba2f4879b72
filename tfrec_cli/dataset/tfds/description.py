"""All that TFDS's files say about the records in their folder."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.dataset.tfds.featuretree import TfdsFeature, leaves_in
from tfrec_cli.dataset.tfds.splits import FEATURES_FILE, MALFORMED
from tfrec_cli.features.tensorlayout import Level, TensorLayout
from tfrec_cli.storage.textfiles import parse_json, read_text

METADATA_FILE = "metadata.json"


@dataclass(frozen=True)
class TfdsDescription:
    """It stays true of any part of the records, so it has no splits."""

    features: tuple[TfdsFeature, ...]
    info: Mapping[str, Any] = field(default_factory=dict)  # from dataset_info.json
    metadata: bytes = b""

    @property
    def layouts(self) -> list[TensorLayout]:
        """Those of the features whose types tfrec knows."""
        return [one.layout for one in self.features if one.layout.dtype]

    @cached_property
    def boxes(self) -> TfdsFeature | None:
        """The first that are fractions in TFDS's usual order, and are of the record's image."""
        usual = (
            one
            for one in self.features
            if one.leaf.field == "boundingBox"
            and one.leaf.content.get("bboxFormat", "REL_YXYX") == "REL_YXYX"
            and not (one.layout.per_step or one.layout.row_keys)
        )
        return min(usual, key=lambda one: (not one.layout.levels, one.layout.name), default=None)

    @cached_property
    def objects(self) -> tuple[Level, ...]:
        """The sequence of the boxes, or else of a label and what goes with it. It may be empty."""
        if self.boxes:
            return self.boxes.layout.levels
        shared = (
            one.levels
            for one in self.layouts
            if one.class_count is not None and self._shares_sequence(one)
        )
        return next((levels for levels in shared if len(levels) == 1 and not levels[0].is_time), ())

    def _shares_sequence(self, layout: TensorLayout) -> bool:
        others = (one.layout for one in self.features if one.layout.name != layout.name)
        return bool(layout.levels) and any(one.levels[:1] == layout.levels[:1] for one in others)

    @cached_property
    def labels(self) -> dict[str, TfdsFeature]:
        """The ClassLabels that have a role. They share the names of the first."""
        of_objects = self.objects
        # Beside a sequence of bare boxes, only the records can show whose labels a list holds.
        are_bare = self.boxes and of_objects and not self._shares_sequence(self.boxes.layout)
        supervised = repr(self.info.get("supervisedKeys", ""))

        def rank(one: TfdsFeature) -> tuple[Any, ...]:
            name, levels = one.layout.name, one.layout.levels
            is_list = bool(levels) and levels != of_objects
            return (
                repr(name) not in supervised,
                is_list,
                not name.endswith("label"),
                len(name),
                name,
            )

        found: dict[str, TfdsFeature] = {}
        for one in sorted(self.features, key=rank):
            layout, first = one.layout, next(iter(found.values()), one)
            if layout.class_count is None or layout.per_step or layout.row_keys:
                continue
            if layout.levels not in ((), of_objects) and (
                are_bare or self._shares_sequence(layout)
            ):
                continue
            if (one.class_names, layout.class_count) == (
                first.class_names,
                first.layout.class_count,
            ):
                is_of_objects = layout.levels and layout.levels == of_objects
                found.setdefault("object_label" if is_of_objects else "label", one)
        return found

    def class_names(self, key: str | None = None) -> dict[int, str]:
        """Those of a key, or else of the labels."""
        own = (one for one in self.features if one.layout.key == key)
        first = next(own if key else iter(self.labels.values()), None)
        return dict(enumerate(first.class_names)) if first else {}


def read_description(
    folder: str, names: Container[str], info: Mapping[str, Any]
) -> TfdsDescription:
    """`names` are the folder's files."""

    def with_names(feature: TfdsFeature) -> TfdsFeature:
        if feature.names_file not in names:
            return feature
        lines = read_text(storage.join(folder, feature.names_file)).split("\n")
        return replace(feature, class_names=tuple(filter(None, map(str.strip, lines))))

    document = parse_json(read_text(path := storage.join(folder, FEATURES_FILE)), path)
    metadata = storage.read(storage.join(folder, METADATA_FILE)) if METADATA_FILE in names else b""
    try:
        features = sorted(map(with_names, leaves_in(document)), key=lambda one: one.layout.name)
        if not all(one.layout.name for one in features):
            raise ValueError("it names no features")
    except MALFORMED as error:
        raise TfrecError(f"{path}: not features as TFDS writes them ({error!r})") from error
    return TfdsDescription(tuple(features), info, metadata)


def merged_description(descriptions: Sequence[TfdsDescription]) -> TfdsDescription:
    """What is true of several datasets together. Their classes are joined by name elsewhere."""
    merged, *others = descriptions
    for other in others:
        own, more = ({one.layout.name: one for one in d.features} for d in (merged, other))
        if odd := sorted(own.keys() ^ more.keys()):
            raise TfrecError(f'only some of the inputs have "{odd[0]}"')
        labels = {one.layout.name for one in merged.labels.values() if one.class_names}
        both = (_merged(one, more[name], is_label=name in labels) for name, one in own.items())
        merged = replace(merged, features=tuple(both))
    return merged


def refuse_other_names(
    descriptions: Sequence[TfdsDescription], is_kept: Callable[[str], bool]
) -> None:
    """Only the labels' ids are joined by name."""
    seen: dict[str, tuple[str, ...]] = {}
    for description in descriptions:
        for one in description.features:
            name, names = one.layout.name, one.class_names
            is_joined = one in description.labels.values() or not (names and is_kept(name))
            if not is_joined and seen.setdefault(name, names) != names:
                raise TfrecError(
                    f'the inputs give the ids of "{name}" different names; '
                    f"tfrec convert --without {name} merges the rest"
                )


def _merged(first: TfdsFeature, second: TfdsFeature, *, is_label: bool) -> TfdsFeature:
    own, other = first.layout, second.layout
    if own.encoding == other.encoding == "image":
        sides = [a if a == b else None for a, b in zip(own.shape, other.shape, strict=True)]
        first = first.with_shape((*sides[:2], own.shape[2]))
        own, other = (one._replace(shape=one.shape[2:]) for one in (own, other))
    if is_label and second.class_names and own.levels == other.levels:
        return max(first, second, key=lambda one: len(one.class_names))
    if own != other:
        raise TfrecError(f'the inputs describe "{own.name}" differently')
    return first
