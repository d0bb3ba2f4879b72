"""From a transformed record back to features, all of which are true of its new images."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Any

from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.decoded.decode import steps_of
from tfrec_cli.decoded.model import Decoded, Part
from tfrec_cli.features.boxes import lists_objects
from tfrec_cli.features.kind import Change, Masks
from tfrec_cli.features.ragged import ragged_keys, values_per_object
from tfrec_cli.features.spec import FeatureSpec, Hint, RecordSpec, UnknownKind
from tfrec_cli.features.tensorlayout import TensorLayout
from tfrec_cli.images.geometry import Geometry
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.records.tensors import read_tensor, tensor_bytes

_LARGEST_FRACTION = 1.05  # a point may lie just outside its image


def restated(
    example: Example, spec: RecordSpec, moved: Decoded, change: Change
) -> tuple[Example, list[Masks]]:
    """The record with its places moved and its lost objects gone, and apart from it, its masks."""
    _refuse_doubts(example, spec, change)
    for own in spec.specs.values() if spec.objects and None in change.geometry.objects else ():
        if own.storage and spec.among_objects(own):  # its pictures have been moved, all of them
            raise TfrecError(f'"{own.name}" cannot lose an object; add --without {own.name}')
    masks: list[Masks] = []

    def with_parts(record: Example, parts: Iterable[Part]) -> Example:
        features = dict(record.features)
        for kind, value in (one for one in parts if change.geometry.steps or one.kind.has_masks):
            for key, found in kind.restate(value, example, spec, change).items():
                if isinstance(found, Masks):
                    masks.append(found)
                else:
                    features[key] = found
        return Example(features, record.sequences)

    record = without_objects(with_parts(example, moved.values.values()), spec, change.geometry)
    record = with_parts(record, moved.objects.values())
    if moved.steps and example.sequences and change.geometry.steps:
        pairs = zip(steps_of(example, spec), moved.steps, strict=True)
        steps = [
            restated(step, spec.steps, own, change._replace(geometry=own.geometry))[0].features
            for step, own in pairs
        ]
        lists = {
            key: [step[key] for step in steps if key in step]
            for key in example.sequences.keys() & spec.steps.specs.keys()
        }
        record = record._replace(sequences=example.sequences | lists)
    return record, masks


def without_objects(example: Example, spec: RecordSpec, geometry: Geometry) -> Example:
    """Cut each list that goes with the boxes to the objects that are left, and count them anew."""
    if None not in geometry.objects:
        return example
    count, features = len(geometry.objects), dict(example.features)
    for key, (kind, found) in example.features.items():
        own = spec[key]
        if (layout := own.layout) and (spec.among_objects(own) or own.role == "boxes"):
            features |= (
                _kept_elements(example, layout, geometry)
                if key == layout.key or not layout.dtype
                else {}
            )
        elif found and key in ragged_keys(spec):
            features[key] = Feature(kind, _kept_runs(example, spec, key, geometry))
        elif found and lists_objects(own) and (rows := _kept_rows(found, own, geometry)):
            features[key] = Feature(kind, [rows])
        elif found and lists_objects(own):
            each = _equal_share(example, own, count, spec)
            starts = geometry.kept(range(0, len(found), each))
            features[key] = Feature(kind, [one for n in starts for one in found[n : n + each]])
        elif own.doubt and own.doubt.matters_at == "crop" and (len(found) == count or own.storage):
            raise UnknownKind.of(own)
        elif Hint.OBJECT_COUNT in own.hints and list(found) == [count]:
            features[key] = Feature(kind, [count - geometry.objects.count(None)])
    return Example(features, example.sequences)


def _kept_runs(example: Example, spec: RecordSpec, key: str, geometry: Geometry) -> list[Any]:
    sizes, rest = values_per_object(example, spec, key), iter(example.values(key))
    if sizes is None or len(sizes) != len(geometry.objects):
        raise SampleError(f'an object is lost, and "{key}" cannot follow', "box-lists")
    return list(chain.from_iterable(geometry.kept([list(islice(rest, n)) for n in sizes])))


def _kept_elements(
    example: Example, layout: TensorLayout, geometry: Geometry
) -> dict[str, Feature]:
    """For a tensor in the declared sequence of the objects."""
    if not layout.dtype:
        raise TfrecError(f'"{layout.name}" cannot lose an object; add --without {layout.name}')
    if (
        not layout.levels
        or layout.levels[0].length
        or layout.length(example) != len(geometry.objects)
    ):
        raise SampleError(f'an object is lost, and "{layout.name}" cannot follow', "box-lists")
    parts = [layout.between(example, n, n + 1) for n in geometry.kept(range(len(geometry.objects)))]
    return {
        key: example.features[key]._replace(values=[one for part in parts for one in part[key]])
        for key in layout.keys
        if key in example.features
    }


def may_follow_objects(spec: FeatureSpec) -> bool:
    """Whether `without_objects` looks at a feature."""
    if spec.layout and spec.layout.levels:
        return True
    return lists_objects(spec) or bool(spec.doubt) or Hint.OBJECT_COUNT in spec.hints


def _kept_rows(found: Sequence[Any], spec: FeatureSpec, geometry: Geometry) -> bytes | None:
    """For a lone serialized tensor that has a row for each object."""
    tensor = read_tensor(found[0]) if spec.tensor_dtype and len(found) == 1 else None
    if not tensor or tensor.shape[:1] != (len(geometry.objects),) or tensor.dtype == "string":
        return None
    rows = tensor.array()[[bool(box) for box in geometry.objects]]
    return tensor_bytes(tensor._replace(shape=rows.shape, content=memoryview(rows.tobytes())))


def _equal_share(example: Example, spec: FeatureSpec, count: int, record: RecordSpec) -> int:
    key, found = spec.key, example.values(spec.key)
    each, rest = divmod(len(found), count)
    is_uneven = Hint.GROUP_SIZES in spec.hints and len(set(found)) > 1
    if is_uneven and spec.has_meaning:  # it may count only the points that are in view
        points = record.key("keypoint_x") or record.key("keypoint_y")
        is_uneven = sum(found) == len(example.values(points))
    if not (rest or is_uneven):
        return each
    if spec.has_meaning:
        raise SampleError("the lists of its objects differ in length", "box-lists")
    raise TfrecError(
        f'"{key}" does not have equally many values for each object, so those of an '
        f"object that is left out cannot be found; add --without {key}"
    )


def _refuse_doubts(example: Example, spec: RecordSpec, change: Change) -> None:
    if not spec.doubtful:
        return
    only_stretches = change.geometry.only_stretches
    if only_stretches and change.old_size == change.size:
        return
    for own in spec.doubtful:
        matters_at = own.doubt and own.doubt.matters_at
        if matters_at == "non-stretch" and only_stretches and _are_fractions(example, own.key):
            continue
        if matters_at == "resize" and change.old_size == change.size:
            continue
        if matters_at in ("resize", "move", "non-stretch") and example.has(own.key):
            raise UnknownKind.of(own)


def _are_fractions(example: Example, key: str) -> bool:
    return all(
        kind == "float" and not any(abs(number) > _LARGEST_FRACTION for number in found)
        for own, (kind, found) in example.all_features()
        if own == key and found
    )
