"""What the features of a source's records are to `convert`."""

from collections.abc import Hashable, Iterator, Sequence

from tfrec_cli.core.sample import (
    BOXES,
    FILENAME,
    IMAGE,
    LABEL,
    MASK,
    BoxFormat,
    Field,
)
from tfrec_cli.editing.classcensus import Census
from tfrec_cli.editing.form import RecordForm
from tfrec_cli.editing.recordclasses import classes_of_objects, image_classes
from tfrec_cli.features import kinds_beside_boxes
from tfrec_cli.features.boxes import has_boxes, lists_objects
from tfrec_cli.features.label import LabelFormat, has_label_lists
from tfrec_cli.features.spec import Hint, RecordSpec
from tfrec_cli.features.value import WIDTHS, ValueFormat
from tfrec_cli.images.formats import sniff
from tfrec_cli.records.example import Example
from tfrec_cli.sources.kind import Declaration

_OF_IMAGES = ("label", "label_name", "mask", "image")
_FEWEST_RECURRENCES = 4


def form_of(spec: RecordSpec, census: Census, examples: Sequence[Example]) -> RecordForm:
    return RecordForm(
        spec,
        census.class_names(spec),
        census.usual_names(spec),
        is_closed=bool(spec.class_names),
        plain_keys=tuple(
            key for key in sorted(census.types) if _is_plain(key, spec, census, examples)
        ),
    )


def class_copies(form: RecordForm, examples: Sequence[Example]) -> list[str]:
    """The keys whose values go with the classes in all these records.

    A key that is not named like classes must show it by several classes that recur.
    """
    spec, copies = form.spec, []
    classes = [(image_classes(one, spec), *classes_of_objects(one, spec)) for one in examples]
    can_show = _recur(classes)  # else the values, which can be large, need no look
    for key in form.plain_keys:
        is_named = Hint.CLASSES in spec[key].hints
        if spec[key].storage or spec[key].kind == "value" or not (is_named or can_show):
            continue
        rows = zip(classes, (tuple(one.values(key)) for one in examples), strict=True)
        filled = [(own, cell) for own, cell in rows if cell not in ((), (b"",))]
        pairs, own_classes = set(filled), [own for own, _ in filled]
        if len(pairs) > len(set(own_classes)) or not (is_named or _recur(own_classes)):
            continue
        # One value for several classes is a superclass, and stays true.
        is_one_to_one = len({cell for _, cell in pairs}) == len(pairs)
        if pairs and (is_one_to_one or (is_named and max(map(len, classes)) > 1)):
            copies.append(key)
    return copies


def _recur(classes: Sequence[Hashable]) -> bool:
    distinct = len(set(classes))
    return distinct > 1 and len(classes) - distinct >= _FEWEST_RECURRENCES


def _is_plain(key: str, spec: RecordSpec, census: Census, examples: Sequence[Example]) -> bool:
    """Whether a feature has no role in any schema, and so is copied as it is."""
    feature = spec[key]
    if feature.image:
        return spec[feature.image].storage not in spec.pairs
    if feature.role == "file":
        return key in census.lists or census.types[key] != {"bytes"}
    if feature.role == "filename" and has_only_files(spec):
        return False
    if feature.role == "synset":
        name = spec.key("label_name")
        return any(example.values(key) != example.values(name) for example in examples)
    if feature.storage:
        return feature.storage not in (*spec.images[:1], *spec.class_masks[:1])
    if feature.has_meaning and lists_objects(feature) and feature.role not in _OF_IMAGES:
        return not (has_boxes(spec) and spec.images)
    if feature.role in _OF_IMAGES:
        return feature.role in ("mask", "image")  # they could not be read as such
    return not (feature.has_meaning and spec.images) or feature.contradicts_image


def has_only_files(spec: RecordSpec) -> bool:
    return bool(spec.key("file")) and not spec.images


def formats_of(spec: RecordSpec, examples: Sequence[Example]) -> set[str]:
    if not spec.images or spec.images[0].form != "encoded":
        return {"raw"} if spec.images else set()
    starts = (spec.images[0].stored_bytes(item) for _, item in spec.images[0].samples(examples))
    return {sniff(start) or "bin" for start in starts} or {"jpeg"}


def declarations(
    form: RecordForm, census: Census, examples: Sequence[Example]
) -> Iterator[Declaration]:
    """The fields that the records have when they are laid out anew."""
    spec, fractions = form.spec, BoxFormat("xyxy", relative=True)
    if spec.images:
        yield Declaration(IMAGE, None, census.examples)
    for image in spec.pairs:
        yield Declaration(Field("paired_image", image.key), None, census.present[image.key])
    for key in form.file_keys:
        yield Declaration(Field("file", key), None, census.present[key])
    if has_only_files(spec) and (name_key := spec.key("filename")):
        yield Declaration(FILENAME, None, census.present[name_key])
    for masks in spec.class_masks[:1]:
        yield Declaration(MASK, None, census.present[masks.key])
    if spec.images and has_boxes(spec):
        yield Declaration(BOXES, fractions)
        for name, kind in kinds_beside_boxes(spec).items():
            yield Declaration(Field(name, name), kind.declaration(examples, spec))
    if has_label_lists(spec):
        yield Declaration(LABEL, LabelFormat(is_list=True))
    for key in form.plain_keys:
        widest = max(census.types[key], key=WIDTHS.index, default=WIDTHS[0])
        is_list = key in census.lists or spec[key].is_list or spec[key].per_object
        details = ValueFormat(widest, is_list, spec[key].per_object and has_boxes(spec))
        yield Declaration(Field("value", key), details, census.present[key])
