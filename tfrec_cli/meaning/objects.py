"""Which lists have a value for each box, as their lengths show."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from tfrec_cli.features.boxes import corners_of, has_boxes
from tfrec_cli.features.spec import COLUMN, Doubt, FeatureSpec, RecordSpec
from tfrec_cli.images.formats import sniff
from tfrec_cli.meaning import keynames
from tfrec_cli.records.example import Example

Lengths = Counter[tuple[int, int]]  # the records with each length of a list and number of boxes
_FREE_ROLES = (None, COLUMN, "label", "label_name")
_NEARLY_ALL = 0.9
_PICTURE_FOR_EACH = Doubt("crop", "has as many pictures as there are boxes", ("objects", "mask"))
_PLANE_FOR_EACH = Doubt("crop", "has as many planes as there are boxes", ("mask",))
_AS_LONG = Doubt("crop", "is as long as the boxes in the records seen", ("objects", "value"))


def box_counts(examples: Iterable[Example], spec: RecordSpec) -> list[int]:
    return [len(corners_of(one, spec)) if has_boxes(spec) else 0 for one in examples]


def lists_of_objects(
    spec: RecordSpec, examples: Sequence[Example], lengths: Mapping[str, Lengths]
) -> Iterator[FeatureSpec]:
    """The new spec of each of these keys that the lengths say something about."""
    types = {key: kind for one in examples for key, (kind, found) in one.features.items() if found}
    has_labels = bool(spec.key("object_label"))
    for key in sorted(types.keys() & lengths.keys()):
        own = spec[key]
        if picture := _as_object_masks(own, spec, examples, lengths):
            yield picture
            spec = spec.updated([picture])
        if (
            picture
            or own.role not in _FREE_ROLES
            or own.kind in ("value", "objects")
            or own.storage
        ):
            continue
        is_label = types[key] == "int64" and not has_labels and keynames.OBJECT_LABELS.search(key)
        verdict = _goes_with_boxes(key, lengths[key])
        if own.layout and spec.objects:  # another sequence may be as long by chance, or on purpose
            is_open = verdict is not False and not (spec.among_objects(own) or own.kind)
            yield replace(own, doubt=own.doubt or _AS_LONG) if is_open else own
            continue
        if verdict or (verdict is None and (is_label or own.per_object)):
            role = "object_label" if is_label else COLUMN if own.role == COLUMN else None
            has_labels |= bool(is_label)
            basis = own.basis if own.per_object or own.kind else "content"
            own = replace(own, role=role, is_list=True, per_object=True, basis=basis)
        doubt = _AS_LONG if verdict is None and not (own.per_object or own.kind) else None
        yield replace(own, doubt=doubt) if own.doubt in (None, _AS_LONG) else own


def _as_object_masks(
    own: FeatureSpec, spec: RecordSpec, examples: Sequence[Example], lengths: Mapping[str, Lengths]
) -> FeatureSpec | None:
    """For a key that has a picture for each box, or a tensor with a plane for each."""
    stored, firsts = own.storage, (one.first(own.key) for one in examples)
    is_stated = own.kind == "objects" and any(
        isinstance(one, bytes) and sniff(one) for one in firsts
    )
    if not is_stated:
        is_clip = spec.images and any(
            length > 1 for length, _ in lengths.get(spec.images[0].key, ())
        )
        if not stored or stored in spec.images[:1] or is_clip or own.basis == "option":
            return None
        if stored.tensor_rank == 3:
            pairs = zip(examples, box_counts(examples, spec), strict=True)
            planes = Counter(
                (shape[2], count) for one, count in pairs for shape in stored.shapes(one)
            )
            is_plain = _goes_with_boxes(own.key, planes) is False
            return None if is_plain else replace(own, doubt=_PLANE_FOR_EACH)
        if (verdict := _goes_with_boxes(own.key, lengths[own.key])) is False:
            return None
        is_map = own.role == "mask" or own.kind == "mask"
        if not (verdict and is_map and stored.form == "encoded" and not stored.wrapping):
            return replace(own, doubt=_PICTURE_FOR_EACH)
    if spec.key("object_mask"):
        return replace(own, doubt=_PICTURE_FOR_EACH._replace(matters_at="move", kinds=("mask",)))
    own = replace(own, role="object_mask", storage=None, doubt=None, kind=None)
    return replace(own, is_list=True, per_object=True)


def _goes_with_boxes(key: str, lengths: Lengths) -> bool | None:
    """None if it is as long as several boxes, but their number never changes."""
    filled = Counter({pair: records for pair, records in lengths.items() if pair[0]})
    held, counts = {length for length, _ in filled}, {count for _, count in lengths}
    if held in ({2}, {3}) and keynames.ANY_SIZE.search(key):
        return False
    fitting = Counter({length: filled[length, length] for length in held})
    if len(+fitting) > 1 and fitting.total() >= _NEARLY_ALL * filled.total():
        return True  # the other records are faulty
    each = max((length // count for length, count in filled if count), default=0)
    varies = len(counts - {0} if each > 1 else counts) > 1
    if each and varies and all(length == each * count for length, count in lengths):
        return True
    return None if fitting.total() == filled.total() and max(held, default=0) > 1 else False
