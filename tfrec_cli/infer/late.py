"""Boxes and masks that the sampled records lack, as in a set that begins with backgrounds."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from tfrec_cli.features import kinds_in
from tfrec_cli.features.boxes import corners_of, has_boxes, lists_objects
from tfrec_cli.features.kind import FeatureKind
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.infer import Overrides
from tfrec_cli.infer.images import MASK_KEY, ImageFinder
from tfrec_cli.infer.meanings import infer_meanings
from tfrec_cli.records.example import Example

_MOST_REMEMBERED = 1000


class RecordMeaning(NamedTuple):
    """What one record holds."""

    spec: RecordSpec
    kinds: Sequence[FeatureKind]
    late_keys: Sequence[str] = ()


class LateAnnotations:
    """Extends a spec for each record that has values where the sampled records have none."""

    def __init__(self, spec: RecordSpec, max_pixels: int) -> None:
        self._usual = RecordMeaning(spec, kinds_in(spec))
        self._overrides = Overrides(max_pixels=max_pixels)
        self._meanings: dict[tuple[tuple[str, int], ...], RecordMeaning] = {}

    def meaning_of(self, example: Example) -> RecordMeaning:
        sampled = self._usual.spec.sampled_keys
        if sampled is None or example.features.keys() <= sampled:
            return self._usual
        late = sorted(set(example.filled_keys()) - sampled)
        lengths = tuple((key, len(example.values(key))) for key in late)
        if not (meaning := self._meanings.get(lengths)):
            spec = self._extended(example, late)
            meaning = RecordMeaning(spec, kinds_in(spec), late)
            if len(self._meanings) < _MOST_REMEMBERED:
                self._meanings[lengths] = meaning
        return meaning

    def _extended(self, example: Example, late: list[str]) -> RecordSpec:
        spec = self._usual.spec
        free = [key for key in late if not spec[key].has_meaning]
        alone = infer_meanings([example], {}, {}, self._overrides)
        gained = {}
        if spec.images and not spec.masks:
            finder = ImageFinder([example], alone, self._overrides, has_manifest=False)
            keys = (key for key in free if MASK_KEY.search(key) and not alone[key].per_object)
            if mask := next(filter(None, (finder.mask(k, spec.images[0]) for k in keys)), None):
                gained[mask.key] = replace(alone[mask.key], role="mask", storage=mask)
        gained |= _lists_of_objects(example, [k for k in free if k not in gained], spec, alone)
        return spec.updated(gained)


def _lists_of_objects(
    example: Example, keys: list[str], spec: RecordSpec, alone: RecordSpec
) -> dict[str, FeatureSpec]:
    """A list that comes with the first boxes, and is as long, has a value for each of them."""
    named = {
        key: one
        for key in keys
        if (one := alone[key]).role and lists_objects(one) and not spec.key(one.role)
    }
    if has_boxes(spec):
        return named
    if not has_boxes(RecordSpec(named.values())):
        return {}
    count = len(corners_of(example, alone))
    others = (key for key in keys if count == len(example.values(key)) and key not in named)
    return named | {key: replace(spec[key], is_list=True, per_object=True) for key in others}
