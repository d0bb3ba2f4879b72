"""The features of an episode or a clip, as arrays and as frames."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.features.steps import streams_in
from tfrec_cli.features.tensorarrays import (
    NUMPY_DTYPES,
    in_sequences,
    stacked_or_apart,
    tensor_array,
)
from tfrec_cli.features.tensorlayout import TensorLayout
from tfrec_cli.images.pixels import as_array, with_color, with_depth
from tfrec_cli.ops.extract.export import keys_left_out
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.records.tensors import read_tensor


def has_episodes(spec: RecordSpec) -> bool:
    """Whether steps are declared that hold features. A clip's steps are bare frames."""
    return any(one.layout and one.layout.levels[0].key != one.name for one in streams_in(spec))


def declared(one: FeatureSpec) -> TensorLayout | None:
    return one.layout if one.layout and one.layout.dtype else None


def is_nested(one: FeatureSpec) -> bool:
    return bool(one.layout and one.layout.row_keys)


def dotted_name(one: FeatureSpec) -> str:
    """A stream's name within its step, such as `observation.image`."""
    steps = one.layout.levels[0].key if one.layout and one.per_step else ""
    return one.name.removeprefix(f"{steps}/").replace("/", ".")


def readable(example: Example, spec: RecordSpec) -> Iterator[FeatureSpec]:
    """A record's features, each tensor once. Pictures that `--image-key` rules out are not."""
    for one in spec.specs.values():
        if layout := declared(one):
            if one.key == layout.key and (one.storage or layout.encoding != "image"):
                yield one
        elif one.key in (example.sequences or () if one.in_sequence else example.features):
            yield one


def left_out(example: Example, spec: RecordSpec, written: Collection[str | None]) -> list[str]:
    """The names of the features that are not among these, by their keys."""
    names = {spec[key].name for key in written if key}
    lost = {spec[key].name for key in keys_left_out(example, spec, written)} - names
    doubled = {key for key in example.sequences or () if example.values(key)}  # one of each is read
    return sorted(lost | doubled)


@contextlib.contextmanager
def naming(one: FeatureSpec) -> Iterator[None]:
    """An error in the block says which feature it is about."""
    try:
        yield
    except SampleError as error:
        if f'"{one.name}"' in error.message:
            raise
        raise SampleError(f'"{one.name}": {error}', error.code) from error


def picture_items(example: Example, one: FeatureSpec, storage: ImageStorage) -> Sequence[Any]:
    """One for each step, or none at all. With gaps, frames would be out of step."""
    items, steps = storage.items(example), (example.sequences or {}).get(one.key, ())
    if storage.has_gaps(example) or (items and not all(step.values for step in steps)):
        raise SampleError("it is empty for some frames, so the rest would shift")
    if one.in_sequence and len(items) > len(steps):
        raise SampleError("it has several pictures in one step")
    return items


def array_of(example: Example, one: FeatureSpec) -> Array:
    """It has an axis for its steps, if any. Parts of unequal shapes are arrays of their own."""
    layout = declared(one)
    with naming(one):
        if layout and layout.encoding != "image":
            return tensor_array(example, layout)
        if storage := one.storage:
            items = picture_items(example, one, storage)
            pictures = stacked_or_apart([_picture(example, one, storage, item) for item in items])
            if layout and items:
                return in_sequences(pictures, example, layout)
            return pictures[0] if len(items) == 1 and not one.in_sequence else pictures
        if one.in_sequence:
            steps = (example.sequences or {})[one.key]
            kind = next((step.kind for step in steps if step.kind), None)
            if any(step.kind not in (None, kind) for step in steps):
                raise SampleError("its steps differ in type")
            lists = [_values(step._replace(kind=kind), one) for step in steps]
            is_scalar = bool(lists) and all(values.shape == (1,) for values in lists)
            return np.concatenate(lists) if is_scalar else stacked_or_apart(lists)
        values = _values(example.features[one.key], one)
        return values.reshape(()) if values.shape == (1,) and not one.is_list else values


def _values(feature: Feature, one: FeatureSpec) -> Array:
    is_tensor = one.tensor_dtype and feature.kind == "bytes" and len(feature.values) == 1
    if is_tensor and (tensor := read_tensor(feature.values[0])) and tensor.dtype != "string":
        return np.atleast_1d(tensor.array())
    return np.array(feature.values, NUMPY_DTYPES[feature.kind or "float"])


def _picture(example: Example, one: FeatureSpec, storage: ImageStorage, item: Any) -> Array:
    if one.role == "mask":
        return np.atleast_3d(storage.mask(example, item))
    pixels = storage.pixels(example, item)
    if (layout := declared(one)) and storage.form == "encoded":  # as TFDS decodes a gray file
        pixels = with_depth(pixels, "uint16") if layout.dtype == "uint16" else pixels
        is_gray = as_array(pixels).shape[2] == 1
        pixels = with_color(pixels, "rgb") if is_gray and layout.shape[2] == 3 else pixels
    return as_array(pixels)
