"""A record's images after the transforms, in their old form, with all that describes them."""

import hashlib
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import as_text
from tfrec_cli.features import kinds_in
from tfrec_cli.features.boxes import corners_of, has_boxes, in_pixels, with_fractions
from tfrec_cli.features.image import ImageKind, for_stored_image
from tfrec_cli.features.image.storage import TENSOR, ImageStorage, spelled_like
from tfrec_cli.features.kind import Conversion, RecordCheck
from tfrec_cli.features.label import LabelKind
from tfrec_cli.features.mask import mask_png, png_dtype
from tfrec_cli.features.restate import may_hold_coordinates, restate_annotations, restate_size
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.images import probe
from tfrec_cli.images.formats import sniff
from tfrec_cli.images.geometry import WHOLE, Geometry, Size
from tfrec_cli.images.pixels import as_array, cast, encode, shape_of
from tfrec_cli.images.recipe import Recipe
from tfrec_cli.ops.convert.rewrite.classes import counts_of_objects
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.records.tensors import Tensor, read_tensor, tensor_bytes
from tfrec_cli.sources.stored import RecordForm

Shape = tuple[int, int, int]
_DIGEST_KEY = re.compile(r"hash|md5|sha_?\d|checksum|digest", re.IGNORECASE)
_LENGTH_KEY = re.compile(r"size|bytes|len", re.IGNORECASE)
_SIZE_KEY = re.compile(
    r"(?!.*(orig|source|object|box))(.*[/_.])?"
    r"(?:(?P<height>height|rows|h)|(?P<width>width|cols|columns|w)|(?P<both>shape|size|dims?))",
    re.IGNORECASE,
)
_DIGESTS = {16: "md5", 20: "sha1", 32: "sha256", 64: "sha512"}  # by their bytes
_UNMOVABLE = ("box-lists", "mask-size", "bad-image")
_FEWEST_PIXELS, _MOST_BYTES_A_PIXEL = 64, 32


class _Change(NamedTuple):
    """One image before and after."""

    old: bytes | Array
    old_shape: Shape
    old_format: str
    new: bytes
    shape: Shape
    format: str
    dtype: str | None  # of raw pixels
    geometry: Geometry


def repainted(
    example: Example, form: RecordForm, recipe: Recipe, conversion: Conversion
) -> Example:
    """All of a record's images get the same steps, by the same chance."""
    features, sequences = dict(example.features), dict(example.sequences or {})
    spec, everything = form.spec, list[_Change]()
    for image in spec.images:
        items = image.items(example)
        if not (items or everything):
            raise SampleError(f'it has no image under "{image.key}"')
        if image.key in form.maps:
            changes = [_moved_map(example, image, item, everything[0]) for item in items]
        else:
            changes = [_changed(example, spec, image, item, recipe, conversion) for item in items]
        everything += changes
        remaining = iter(changes)
        if image.in_sequence and image.key in sequences:
            sequences[image.key] = [
                _stored(step, image, remaining) for step in sequences[image.key]
            ]
        elif image.key in features:
            features[image.key] = _stored(features[image.key], image, remaining)
    main = everything[0]
    features |= _other_sizes(example, spec, everything)
    conversion.shape = *main.shape, main.dtype or main.format
    if main.new is not main.old:
        features |= _descriptions(example, spec, main)
    if main.geometry.steps:
        _refuse_what_cannot_follow(example, spec, main, conversion)
        features |= _annotations(example, spec, main, conversion)
    if not main.dtype and main.old_format == "raw":
        features.pop(str(spec.key("dtype")), None)
    return Example(features, None if example.sequences is None else sequences)


def _changed(
    example: Example,
    spec: RecordSpec,
    image: ImageStorage,
    item: Any,
    recipe: Recipe,
    conversion: Conversion,
) -> _Change:
    old: bytes | Array
    if image.form == "encoded":
        old = image.stored_bytes(item)
        header = probe.read_header(old, image.max_pixels, whole=False)
        sides = header and (header.height, header.width, header.channels)
        shape, old_format = sides or shape_of(image.pixels(example, item)), sniff(old) or ""
    else:
        old = as_array(image.pixels(example, item))
        shape, old_format = shape_of(old), "raw"
    steps = conversion.settings.recipe.steps  # without the random ones, in a held-out split
    recipe = recipe._replace(steps=steps).for_source(keeps_raw=old_format == "raw")
    settings = conversion.settings._replace(recipe=for_stored_image(recipe, (shape[1], shape[0])))
    own = replace(conversion, settings=settings)
    if image is spec.images[0] and has_boxes(spec):
        relative = with_fractions(example, spec, (shape[1], shape[0])) or example
        own.geometry = Geometry(corners_of(relative, spec))
    kind = ImageKind()
    encoded = kind.encode(kind.load(old, own), own)
    assert own.shape
    (new,), (new_format,) = encoded["image"], encoded["format"]
    dtype = own.shape[3] if "dtype" in encoded else None
    return _Change(
        old, shape, old_format, new, own.shape[:3], new_format.decode(), dtype, own.geometry
    )


def _moved_map(example: Example, image: ImageStorage, item: Any, main: _Change) -> _Change:
    """Ids and depths follow the image's geometry, and are neither blended nor recoloured."""
    pixels = as_array(image.pixels(example, item))
    old_shape = shape_of(pixels)
    if not main.geometry.steps:
        return _Change(b"", old_shape, "", b"", old_shape, "", None, main.geometry)
    if old_shape[:2] != main.old_shape[:2]:
        raise SampleError(f'"{image.key}" is not the size of its image', "mask-size")
    moved = np.ascontiguousarray(main.geometry.grid(pixels, 0))
    dtype = None if image.form == "encoded" else moved.dtype.name
    data = moved.tobytes() if dtype else encode(moved, "png")[0]
    return _Change(pixels, old_shape, "", data, shape_of(moved), "", dtype, main.geometry)


def _other_sizes(
    example: Example, spec: RecordSpec, changes: Sequence[_Change]
) -> dict[str, Feature]:
    """The further features that are named like a size, and have that of one of the images."""
    found = {}
    for key, (kind, cell) in example.features.items():
        if spec[key].has_meaning or not (match := _SIZE_KEY.fullmatch(key)):
            continue
        packing = _packing(cell) if kind == "bytes" else None
        numbers = np.frombuffer(cell[0], packing).tolist() if packing else list(cell)
        resized = (_resized(numbers, match.lastgroup, change) for change in changes)
        if new := next(filter(None, resized), None):
            found[key] = Feature(kind, [np.array(new, packing).tobytes()] if packing else new)
    return found


def _packing(cell: Sequence[bytes]) -> str | None:
    """The dtype of a shape that is stored as an array's bytes."""
    is_wide = len(cell) == 1 and len(cell[0]) in (16, 24) and not any(cell[0][4:8])
    return "<i8" if is_wide else "<i4" if len(cell) == 1 and len(cell[0]) in (8, 12) else None


def _resized(numbers: list[Any], side: str | None, change: _Change) -> list[Any] | None:
    (height, width, channels), (new_height, new_width, new_channels) = (
        change.old_shape,
        change.shape,
    )
    if side != "both":
        old, new = (height, new_height) if side == "height" else (width, new_width)
        return [new] if numbers == [old] else None
    for old_pair, new_pair in (
        ([height, width], [new_height, new_width]),
        ([width, height], [new_width, new_height]),
    ):
        for start in (0, 1) if len(numbers) == 3 else (0,) * (len(numbers) == 2):
            if numbers[start : start + 2] == old_pair:
                rest = [new_channels if n == channels else n for n in numbers]
                return [*rest[:start], *new_pair, *rest[start + 2 :]]
    return None


def _stored(feature: Feature, image: ImageStorage, changes: Iterator[_Change]) -> Feature:
    """A feature with each of its images replaced."""
    if image.form == "numbers" and feature.values and feature.kind != "bytes":
        return _stored_one(feature, image, next(changes))
    if feature.kind != "bytes":
        return feature
    alone = (Feature("bytes", [item]) for item in feature.values)
    items = (_stored_one(one, image, next(changes)) if one.values[0] else one for one in alone)
    return Feature("bytes", [one.values[0] for one in items])


def _stored_one(old: Feature, image: ImageStorage, change: _Change) -> Feature:
    if change.new is change.old:
        return old
    if (image.form == "encoded") == bool(change.dtype):  # `--encoding` has changed its form
        return Feature("bytes", [change.new])
    if change.dtype:
        pixels = np.frombuffer(change.new, np.dtype(change.dtype).newbyteorder("<"))
        return _in_form(image, pixels.reshape(change.shape), old)
    return _file_in_form(image, change.new, old)


def _file_in_form(image: ImageStorage, data: bytes, old: Feature) -> Feature:
    if image.wrapping == TENSOR:
        return Feature("bytes", [tensor_bytes(Tensor("string", (), memoryview(data)))])
    return Feature("bytes", [spelled_like(data, old.values[0], image.wrapping)])


def _in_form(image: ImageStorage, pixels: Array, old: Feature) -> Feature:
    """Raw pixels as numbers, bytes or a tensor, and in planes if they were."""
    is_planar = image.planar or bool(image.shape and image.shape.planar)
    values = np.ascontiguousarray(pixels.transpose(2, 0, 1) if is_planar else pixels)
    if image.form == "numbers":
        return Feature("float" if values.dtype.kind == "f" else old.kind, values.ravel().tolist())
    if image.wrapping != TENSOR:
        return Feature("bytes", [spelled_like(values.tobytes(), old.values[0], image.wrapping)])
    is_gray = image.tensor_rank == 2 and pixels.shape[2] == 1
    shape = values.shape[:2] if is_gray else values.shape if image.tensor_rank else (values.size,)
    was = read_tensor(old.values[0])
    dtype = "bool" if was and was.dtype == "bool" and values.max() <= 1 else values.dtype.name
    return Feature("bytes", [tensor_bytes(Tensor(dtype, shape, memoryview(values.tobytes())))])


def _descriptions(example: Example, spec: RecordSpec, main: _Change) -> dict[str, Feature]:
    """The features that state the image's size, format, type, length or hash."""
    cells: dict[str, Any] = {}
    restate_size(cells, example, spec, main.old_shape[1::-1], main.shape)
    if main.shape[2] == main.old_shape[2]:  # ImageNet's records say 3 for a gray photo
        cells.pop(str(spec.key("channels")), None)
    elif key := spec.key("colorspace"):
        cells[key] = [b"GRAY" if main.shape[2] < 3 else b"RGB"]
    if main.format != main.old_format and (key := spec.key("format")):
        is_upper = any(isinstance(one, bytes) and one.isupper() for one in example.values(key))
        cells[key] = [(main.format.upper() if is_upper else main.format).encode()]
    was = None if isinstance(main.old, bytes) else main.old.dtype.name
    if main.dtype and main.dtype != was and (key := spec.key("dtype")):
        cells[key] = [main.dtype.encode()]
    old = main.old if isinstance(main.old, bytes) else main.old.tobytes()
    for key, (_, found) in example.features.items():
        if len(found) != 1 or key in cells or spec[key].role in ("height", "width", "label"):
            continue
        if spec[key].role == "sha256":
            cells[key] = [hashlib.sha256(main.new).hexdigest().encode()]
        elif _DIGEST_KEY.search(key) and isinstance(found[0], bytes):
            cells[key] = [_digest_like(found[0], old, main.new)]
        elif _LENGTH_KEY.search(key) and found[0] == len(old):
            cells[key] = [len(main.new)]
    return _as_features(cells, example)


def _digest_like(stored: bytes, old: bytes, new: bytes) -> bytes:
    """The new image's hash if `stored` is the old one's. Else it is about something else."""
    for size, name in _DIGESTS.items():
        if len(stored) in (size, 2 * size):
            before, after = (hashlib.new(name, one, usedforsecurity=False) for one in (old, new))
            if stored == before.digest():
                return after.digest()
            if stored.lower() == before.hexdigest().encode():
                return after.hexdigest().encode()
    return stored


def _as_features(cells: dict[str, Any], example: Example) -> dict[str, Feature]:
    """The cells of the keys that the record has, in their old types."""
    features = {}
    for key, cell in cells.items():
        if (old := example.features.get(key)) and old.kind:
            features[key] = Feature(
                old.kind, list(map(round, cell)) if old.kind == "int64" else cell
            )
    return features


def _annotations(
    example: Example, spec: RecordSpec, main: _Change, conversion: Conversion
) -> dict[str, Feature]:
    old_size, size = main.old_shape[1::-1], main.shape[1::-1]
    relative = with_fractions(example, spec, old_size) if has_boxes(spec) else None
    cells: dict[str, Any] = {key: found.values for key, found in example.features.items()}
    geometry = restate_annotations(
        cells, relative or example, spec, kinds_in(spec), main.geometry, (old_size, size)
    )
    if relative:
        in_pixels(cells, example, spec, size)
    features = {}
    if lost := geometry.objects.count(None):
        conversion.tell("dropped", "box-cropped", f"cropping left out {lost} of its boxes")
        features = counts_of_objects(example, spec, geometry)
    for mask in spec.masks[:1]:
        if (moved := cells.pop(mask.key, None)) is not None:
            features[mask.key] = _stored_mask(mask, moved, example.features[mask.key])
            if mask.form == "encoded" and (key := spec.key("mask_format")) in cells:
                cells[str(key)] = [b"png"]
    if (key := spec.key("object_mask")) in cells:
        cells[str(key)] = list(map(mask_png, cells[str(key)]))
    changed = {key: cell for key, cell in cells.items() if cell is not example.values(key)}
    return features | _as_features(changed, example)


def _stored_mask(storage: ImageStorage, mask: Array, old: Feature) -> Feature:
    advice = "padding is marked with that value"
    if storage.form != "encoded":
        return _in_form(storage, cast(mask, storage.dtype, advice)[..., None], old)
    return _file_in_form(storage, mask_png(cast(mask, png_dtype(mask), advice)), old)


def _refuse_what_cannot_follow(
    example: Example, spec: RecordSpec, main: _Change, conversion: Conversion
) -> None:
    size = main.old_shape[1::-1]
    record = RecordCheck(example, spec, conversion.settings.recipe.max_pixels, size)
    for kind in kinds_in(spec):
        if not isinstance(kind, ImageKind | LabelKind):
            kind.check(record)
    for code, message in record.found:
        if code in _UNMOVABLE:
            raise SampleError(message, code)
    for number, mask in enumerate(spec.masks):
        if len(mask.items(example)) > (0 if number or mask.in_sequence else 1):
            raise TfrecError(f"only one mask can follow the image; add --without {mask.key}")
    refuse_unmoved(example, spec, [one.key for one in spec.images], size, main.geometry)


def refuse_unmoved(
    example: Example, spec: RecordSpec, moved: Collection[str], size: Size, geometry: Geometry
) -> None:
    """Stop at a feature that is about places in the image, and that no kind moves with it."""
    only_stretches = all(one.window == WHOLE and one.orientation == 1 for one in geometry.steps)
    steps = ((key, step) for key, steps in (example.sequences or {}).items() for step in steps)
    for key, (kind, found) in chain(example.features.items(), steps):
        feature = spec[key]
        if not found or key in moved or (feature.has_meaning and feature.role != "image"):
            continue
        if may_hold_coordinates(key, kind, spec, example.features):
            if only_stretches and kind == "float" and not any(abs(n) > 1.05 for n in found):
                continue
            what = "is named like coordinates"
        elif feature.storage or _covers_image(found, kind, size):
            what = "looks like a picture or a mask"
        else:
            continue
        raise TfrecError(
            f'"{key}" {what}, and would not be true of the changed image; leave it out with '
            f"--without {key}, or name it with --mask-key if it is a mask"
        )


def _covers_image(found: Sequence[Any], kind: str | None, size: Size) -> bool:
    if kind == "bytes" and sniff(found[0]) in ("jpeg", "png"):
        return True
    tensor = read_tensor(found[0]) if kind == "bytes" else None
    length = len(tensor.content if tensor else found[0] if kind == "bytes" else found)
    each, rest = divmod(length, size[0] * size[1])
    is_text = kind == "bytes" and not tensor and as_text(found[0]).isprintable()
    return length >= _FEWEST_PIXELS and not rest and each <= _MOST_BYTES_A_PIXEL and not is_text
