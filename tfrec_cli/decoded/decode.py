"""From a stored record to a decoded one."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import BOXES, Field
from tfrec_cli.decoded.model import Decoded, Part
from tfrec_cli.features import kinds_in
from tfrec_cli.features.kind import FeatureKind
from tfrec_cli.features.spec import MAPS, RecordSpec, UnknownKind
from tfrec_cli.images.frames import Frame, Picture
from tfrec_cli.images.geometry import Geometry, Size
from tfrec_cli.records.example import Example

if TYPE_CHECKING:  # it needs NumPy
    from tfrec_cli.features.image.storage import ImageStorage


# It opens one image of a feature. A pair or a map comes with the frame that it follows.
Opener = Callable[["ImageStorage", Any, Frame | None], Frame]


def decode(
    example: Example,
    spec: RecordSpec,
    open_frame: Opener,
    *,
    moves: bool,
    recolours: bool,
    wants_masks: bool = False,
) -> Decoded:
    """Boxes, points and masks are decoded only if something `moves` them, or they are wanted."""
    for feature in spec.doubtful if recolours else ():
        if feature.doubt and feature.doubt.matters_at == "recolour" and example.has(feature.key):
            raise UnknownKind.of(feature)
    pictures: dict[Field, Picture] = {}
    lead = None
    for image in spec.images:
        is_map, is_pair = bool(lead) and spec[image.key].kind in MAPS, image in spec.pairs
        items = () if is_map and image in spec.class_masks else image.items(example)
        if not (items or lead):
            raise SampleError(f'it has no image under "{image.key}"')
        if frames := [open_frame(image, one, lead if is_map or is_pair else None) for one in items]:
            pictures[Field("image", image.key)] = Picture(frames, is_map, is_pair)
            lead = lead or frames[0]
    if lead and moves:
        return annotations_of(example, spec, lead.size)._replace(pictures=pictures)
    kinds = (kind for kind in kinds_in(spec) if wants_masks and kind.has_masks)
    return Decoded.of(_parts(kinds, example, spec, None), Geometry())._replace(pictures=pictures)


def _parts(
    kinds: Iterable[FeatureKind], example: Example, spec: RecordSpec, size: Size | None
) -> dict[Field, Part]:
    parts = (Part(kind, kind.decode(example, spec, size)) for kind in kinds)
    return {Field(one.kind.name, one.kind.name): one for one in parts if one.value is not None}


def annotations_of(example: Example, spec: RecordSpec, size: Size) -> Decoded:
    """All that follows an image of this size."""
    parts = _parts(kinds_in(spec), example, spec, size)
    boxes = [box[:4] for box in parts[BOXES].value] if BOXES in parts else ()
    steps = [annotations_of(one, spec.steps, size) for one in steps_of(example, spec)]
    return Decoded.of(parts, Geometry(boxes))._replace(steps=steps)


def steps_of(example: Example, spec: RecordSpec) -> Sequence[Example]:
    """Each step of the feature lists, if they hold anything that moves."""
    has_places = example.sequences and kinds_in(spec.steps)
    return example.steps(spec.steps.specs) if has_places else ()
