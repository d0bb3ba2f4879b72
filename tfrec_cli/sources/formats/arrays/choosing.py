"""Which array holds the images, which holds their labels, and what shape the images have."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.errors import TfrecError, UsageError, Way
from tfrec_cli.core.sample import IMAGE, LABEL, MASK, Field, Label
from tfrec_cli.core.text import as_text, some_of
from tfrec_cli.features.label import LabelFormat
from tfrec_cli.features.value import ValueFormat
from tfrec_cli.images.frames import Shape
from tfrec_cli.sources.formats.arrays.files import ImageRows, NamedArray, load_arrays
from tfrec_cli.sources.formats.arrays.rowshapes import in_row_order, row_shape
from tfrec_cli.sources.formats.arrays.scientific import load_scientific
from tfrec_cli.sources.kind import Declaration, Found, Source
from tfrec_cli.sources.samples import SampleColumns

_MASK_NAME = re.compile(r"(?<![a-z])(mask|seg(mentation)?)s?(?![a-z])", re.IGNORECASE)
_LABEL_NAME = re.compile(r"label|target|class|(^|[^a-z])y([^a-z]|$)", re.IGNORECASE)
_TARGET = Field("value", "target")
_MOST_WAYS = 4


class _SplitArrays(NamedTuple):
    images: NamedArray
    shape: Shape
    channels_first: bool
    labels: NamedArray | None
    masks: NamedArray | None


def read_arrays(source: Source, paths: list[str]) -> Iterator[Found]:
    by_split = _arrays_by_split(source, paths)
    if source.split and len(by_split) > 1:
        if source.split not in by_split:
            raise TfrecError(
                f"{source.path} holds the splits {some_of(by_split)}; leave out {source.split}="
            )
        by_split = {source.split: by_split[source.split]}
    if source.options.multi_label:
        yield Declaration(LABEL, LabelFormat(is_list=True))
    chosen = {
        source.split or split: _choose(source.split or split, arrays, source)
        for split, arrays in by_split.items()
    }
    labels = [one.labels for one in chosen.values() if one.labels]
    targets = [] if source.options.multi_label else list(filter(_holds_quantities, labels))
    if targets:
        source.note(f'{targets[0]} holds no class ids, so it is stored as the floats "target"')
        is_list = any(one.values.size > len(one.values) for one in labels)
        yield Declaration(_TARGET, ValueFormat("float", is_list, False))
    for split, arrays in chosen.items():
        yield _samples(split, arrays, source, has_targets=bool(targets))


def _load(path: str, source: Source) -> list[NamedArray]:
    if not (file := storage.reader_for(path).stat(path)):
        raise TfrecError(f"{path}: no such file")
    found = load_scientific(file, source.options.shape and source.options.shape[:2])
    return load_arrays(file, source.options.text_encoding) if found is None else found


def _arrays_by_split(source: Source, paths: list[str]) -> dict[str, list[NamedArray]]:
    by_split: dict[str, list[NamedArray]] = {}
    source.used(*paths, *source.options.labels.paths)
    for path in paths:
        for array in _load(path, source):
            by_split.setdefault(_split_in_name(array) or source.split_for(path), []).append(array)
    if not by_split:
        raise TfrecError(f"{source.path}: no IDX, NumPy, HDF5 or MATLAB arrays here")
    everything, options = [one for arrays in by_split.values() for one in arrays], source.options
    for role, key in (("image", options.image_key), ("label", options.label_key)):
        if key and not (_called(key, everything) or (role == "label" and options.labels)):
            names = some_of([one.name for one in everything], 12)
            fitting = [one for one in everything if (one.values.ndim > 1) == (role == "image")]
            raise TfrecError(
                f'--{role}-key: {source.path} has no array "{key}" (found: {names})',
                ways=_ways_by_key(role, fitting),
            )
    with_images = {
        split: arrays
        for split, arrays in by_split.items()
        if (
            _called(options.image_key, arrays) if options.image_key else any(map(_has_rows, arrays))
        )
    }
    if with_images and (rest := by_split.keys() - with_images.keys()):
        _pass_over([array for split in sorted(rest) for array in by_split[split]], source)
    return with_images or by_split


def _split_in_name(array: NamedArray) -> str | None:
    return values.split_of_file(array.name.replace("t10k", "test"))


def _bare(name: str) -> str:
    parts = re.split(r"[/_.-]", name.removesuffix(".npy"))
    return "_".join(part for part in parts if part and not values.split_of_file(part))


def _ways_by_key(role: str, arrays: list[NamedArray]) -> list[Way]:
    keys = list(dict.fromkeys(one.name for one in arrays))[:_MOST_WAYS]
    return [Way(f'to take the {role}s from "{key}"', {f"{role}_key": key}) for key in keys]


def _called(key: str, arrays: list[NamedArray]) -> list[NamedArray]:
    """`x` also stands for `x_train` and `train/x`, so that one key serves all splits."""
    exact = [one for one in arrays if one.name == key.lstrip("/")]
    return exact or [one for one in arrays if _bare(one.name) == _bare(key)]


def _has_rows(array: NamedArray) -> bool:
    return array.values.ndim > 1 and array.values.dtype.kind in "biuf" and array.values.size > 0


def _is_named_like_labels(array: NamedArray) -> bool:
    return _LABEL_NAME.search(array.name) is not None


def _choose(split: str, arrays: list[NamedArray], source: Source) -> _SplitArrays:
    image_key, label_key = source.options.image_key, source.options.label_key
    images = _choose_images(_called(image_key, arrays) if image_key else arrays)
    others = [array for array in arrays if array is not images]
    images = in_row_order(images, source)
    shape, channels_first = row_shape(images, source)
    masks = next((array for array in others if _are_masks(array, images, shape)), None)
    others = [array for array in others if array is not masks]
    if not image_key:
        _refuse_other_images(images, others, source)
    given = source.options.labels.for_split(split)
    if given:
        offered = _load(given, source)
        offered = [array for array in offered if _split_in_name(array) == split] or offered
    else:
        offered = [array for array in others if label_key or _could_label(array, images)]
    if label_key:
        offered = _called(label_key, offered)
        if given and not offered:
            raise TfrecError(f'--label-key: {given} has no array "{label_key}"')
    label_array = _choose_labels(offered, images)
    if label_array and not (given or label_key or _is_named_like_labels(label_array)):
        source.note(f"the labels come from {label_array}; --label-key names another array")
    if unused := [array for array in others if str(array) != str(label_array)]:
        _pass_over(unused, source)
    return _SplitArrays(images, shape, channels_first, label_array, masks)


def _samples(
    split: str, arrays: _SplitArrays, source: Source, *, has_targets: bool
) -> SampleColumns:
    images, shape, channels_first, label_array, masks = arrays
    count, columns = len(images.values), dict[Field, Any]()
    if label_array and has_targets:
        columns[_TARGET] = _read_targets(label_array, count)
    elif label_array:
        read = _read_label_lists if source.options.multi_label else _read_labels
        columns[LABEL] = read(label_array, count)
    elif source.options.multi_label:
        raise UsageError(
            f"--multi-label, but {images} has no labels; see --labels",
            ways=[Way("to store the images alone", {"multi_label": None})],
        )
    elif not masks:
        source.note(f"{images} has no labels; see --labels")
    if masks:
        columns[MASK] = ImageRows(masks.mapped or masks.values, (shape[0], shape[1], 1), False)
    columns[IMAGE] = ImageRows(images.mapped or images.values, shape, channels_first)
    files = [(array.name, array.file) for array in (images, label_array, masks) if array]
    version = repr((shape, channels_first, files))
    return SampleColumns(
        str(images), split, columns, range(count), images.values[0].nbytes, version
    )


def _pass_over(arrays: list[NamedArray], source: Source) -> None:
    source.note(f"passed over {some_of(arrays)}")
    source.omit("arrays", len(arrays))


def _are_masks(array: NamedArray, images: NamedArray, shape: Shape) -> bool:
    sides = len(images.values), *shape[:2]
    is_named = _is_named_like_masks(array) or _is_named_like_labels(array)
    return is_named and array.values.shape in (sides, (*sides, 1), (sides[0], 1, *sides[1:]))


def _is_named_like_masks(array: NamedArray) -> bool:
    return _MASK_NAME.search(array.name) is not None


def _refuse_other_images(images: NamedArray, others: list[NamedArray], source: Source) -> None:
    """A split takes its images from one array, and a second file of them would be lost."""
    for other in others:
        is_alike = other.values.ndim > 2 or other.values.shape[1:] == images.values.shape[1:]
        if other.file == images.file:
            is_twin = other.values.ndim > 2 and other.values.shape[1:] == images.values.shape[1:]
            if is_twin and storage.suffix_of(other.file.path) != ".npz":
                raise TfrecError(
                    f"both {images} and {other} could hold images, and a split takes one array, "
                    "which --image-key names",
                    ways=_ways_by_key("image", [images, other]),
                )
        elif is_alike and _has_rows(other):
            is_npy = storage.suffix_of(other.file.path) == ".npy"
            raise TfrecError(
                f"{source.path}: both {images} and {other} could hold images, and a split takes "
                "one array with a row for each; stack them with numpy.stack or "
                "numpy.concatenate, or give each its own SPLIT=PATH",
                ways=[Way("to read each .npy file as one image", {"from_": "folders"})] * is_npy
                + _ways_by_key("image", [images, other]),
            )


def _choose_images(arrays: list[NamedArray]) -> NamedArray:
    """The largest array, although one-hot labels of many classes can be larger still."""

    def likelihood(array: NamedArray) -> tuple[bool, bool, int, bool]:
        could_be_one_hot = array.values.ndim == 2 and _is_named_like_labels(array)
        is_other = could_be_one_hot or _is_named_like_masks(array)
        return _has_rows(array), not is_other, array.values.size, not _is_named_like_labels(array)

    images = max(arrays, key=likelihood)
    if not _has_rows(images):
        raise TfrecError(
            f"{images}: {images.values.dtype} of shape {images.values.shape} holds no images"
        )
    return images


def _could_label(array: NamedArray, images: NamedArray) -> bool:
    """An array that is called labels and is too short is a fault, and is not passed over."""
    fits = len(array.values) == len(images.values) and array.values.ndim <= 2
    return fits or _is_named_like_labels(array)


def _choose_labels(offered: list[NamedArray], images: NamedArray) -> NamedArray | None:
    likely = list(filter(_is_named_like_labels, offered)) or offered
    likely = [array for array in likely if len(array.values) == len(images.values)] or likely
    if len(likely) > 1:
        raise TfrecError(
            f"{images}: which holds its labels, {some_of(likely)}? "
            "Name one with --label-key, or give a file with --labels",
            ways=_ways_by_key("label", likely),
        )
    return likely[0] if likely else None


def _holds_quantities(array: NamedArray) -> bool:
    """A fraction is no class id, and a row of floats is no one-hot row if it has other values."""
    found = np.asarray(array.values)
    if found.dtype.kind != "f" or found.ndim > 2:
        return False
    found = found[np.isfinite(found)]
    is_vector = array.values.size == len(array.values)
    return bool((found % 1).any() if is_vector else not np.isin(found, (0, 1)).all())


def _read_targets(array: NamedArray, count: int) -> list[Any]:
    targets = np.asarray(array.values)
    if len(targets) != count:
        raise TfrecError(f"{array}: {len(targets):,} targets for {count:,} images")
    if targets.ndim > 2 or targets.dtype.kind not in "biuf":
        raise TfrecError(f"{array}: {targets.dtype} of shape {targets.shape} cannot be targets")
    rows = targets.reshape(count, -1).astype(np.float64)
    if (wrong := ~(np.abs(rows) <= np.finfo(np.float32).max)).any():
        row = wrong.any(axis=1).argmax()
        raise TfrecError(
            f"{array}: row {row} has the target {rows[wrong][0]}, not a finite float32"
        )
    return list((rows if rows.shape[1] > 1 else rows[:, 0]).tolist())


def _read_label_lists(array: NamedArray, count: int) -> list[tuple[Label, ...]]:
    flags = np.asarray(array.values)
    if flags.ndim != 2 or len(flags) != count or not np.isin(flags, (0, 1)).all():
        raise TfrecError(
            f"{array}: --multi-label needs a row of 0 and 1 for each of {count:,} images"
        )
    return [tuple(np.flatnonzero(row).tolist()) for row in flags]


def _read_labels(array: NamedArray, count: int) -> list[Label]:
    labels = np.asarray(array.values)
    if len(labels) != count:
        raise TfrecError(f"{array}: {len(labels):,} labels for {count:,} images")
    if labels.ndim > 2 or not labels.size or labels.dtype.kind not in "biufSU":
        raise TfrecError(
            f"{array}: {labels.dtype} of shape {labels.shape} cannot be labels; see --labels"
        )
    if labels.size > count:
        one_hot = ((labels == 1).sum(axis=1) == 1) & ((labels != 0).sum(axis=1) == 1)
        if not one_hot.all():
            ways = [Way("to store a list of classes for each", {"multi_label": ","})]
            raise TfrecError(
                f"{array}: row {one_hot.argmin()} is not one-hot; see --multi-label",
                ways=ways if np.isin(labels, (0, 1)).all() else (),
            )
        labels = labels.argmax(axis=1)
    labels = labels.reshape(count)
    if labels.dtype.kind in "SU":
        return [as_text(name) if isinstance(name, bytes) else name for name in labels.tolist()]
    with np.errstate(invalid="ignore"):
        whole = labels.astype(np.int64)
    if (wrong := whole != labels).any():
        raise TfrecError(
            f"{array}: row {wrong.argmax()} has the label {labels[wrong][0]}, not a class id"
        )
    return list(whole.tolist())
