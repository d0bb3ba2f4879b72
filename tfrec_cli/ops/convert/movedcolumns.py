"""The columns and files that a sample takes along under a schema, after its image has moved."""

from collections.abc import Mapping

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import TILE_FIELDS, Field
from tfrec_cli.decoded.model import Decoded, Part
from tfrec_cli.decoded.restate import restated
from tfrec_cli.decoded.sizes import other_sizes
from tfrec_cli.decoded.transform import follow
from tfrec_cli.features.coordinates import CoordinatesKind
from tfrec_cli.features.kind import Change, Conversion
from tfrec_cli.images.geometry import Geometry, inverse_of, turned_size
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.schemas.layout import Layout

CARRIED = ("value", "file")  # the kinds of field that do not follow the image by themselves


def moved_columns(
    features: Mapping[str, Feature], layout: Layout, moved: Decoded, conversion: Conversion
) -> dict[str, Feature]:
    """They follow the image as the features of a record do."""
    if not (carried := conversion.settings.carried.get(conversion.sample.source)):
        return {}
    final = {
        carried.keys.get(field.name, field.name): layout.main_key(field)
        for field, keys in layout.keys.items()
        if field.kind in CARRIED and keys and field not in TILE_FIELDS
    }
    plain = Example({key: features[new] for key, new in final.items() if new in features})
    if not plain.features:
        return {}
    spec, change = carried.spec, _from_upright(moved.change, conversion)
    for key in plain.filled_keys() if change.geometry.steps else ():
        if spec[key].storage:
            raise TfrecError(
                f'"{key}" holds pictures, which cannot follow the image under a schema; give it as '
                f"a pair, change the records without --schema first, or add --without {key}"
            )
    kind = CoordinatesKind()
    points = {Field(None, "points"): Part(kind, kind.decode(plain, spec, change.old_size))}
    followed = follow(Decoded(values=points), change.geometry)
    new = restated(plain, spec, followed, change)[0].features
    if change.geometry.steps and moved.lead and conversion.shape:
        old = *change.old_size[::-1], moved.lead.shape[2]
        new |= other_sizes(plain, spec, [(old, conversion.shape[:3])])
    return {final[key]: feature for key, feature in new.items() if key in final}


def _from_upright(change: Change, conversion: Conversion) -> Change:
    """A column is about the image as it is stored without a transform, and that is upright."""
    if conversion.orientation == 1 or not conversion.settings.recipe.apply_exif:
        return change
    back = Geometry().turned(inverse_of(conversion.orientation))
    steps = (*back.steps, *change.geometry.steps) if conversion.settings.recipe.steps else ()
    size = turned_size(change.old_size, conversion.orientation)
    return Change(size, change.size, Geometry(change.geometry.objects, steps))
