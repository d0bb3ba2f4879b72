"""Settling what the columns and further images of the sources mean, as for any record's keys."""

from collections.abc import Callable

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.sample import TILE_FIELDS
from tfrec_cli.features.kind import Carried
from tfrec_cli.features.spec import MAPS, FeatureSpec, RecordSpec
from tfrec_cli.images.recipe import Recipe
from tfrec_cli.meaning.resolve import refuse_unknown_keys
from tfrec_cli.ops.convert.design import Design
from tfrec_cli.ops.convert.movedcolumns import CARRIED
from tfrec_cli.ops.convert.options import ParsedOptions
from tfrec_cli.pipeline.executors.base import Executor
from tfrec_cli.sources.catalog import Catalog


def carried_by_source(
    options: ParsedOptions,
    catalog: Catalog,
    recipe: Recipe,
    plain: Callable[[], Design],
    executor: Executor,
    listener: Listener,
) -> dict[int, Carried]:
    """`plain` makes the design that stores samples unchanged. A few are tried with it."""
    fields = [
        f for f in catalog.fields if f.kind in (*CARRIED, "paired_image") and f not in TILE_FIELDS
    ]
    kinds = options.reading.kinds
    if "kinds" not in options.inherited:
        streams = (field.name for field in catalog.fields if field.kind == "stream")
        stored = (key for one in catalog.stored.values() for key in one.form.spec.specs)
        refuse_unknown_keys("--kind", kinds, {*stored, *streams, *(field.name for field in fields)})
    carried = {number: Carried(one.form.spec) for number, one in catalog.stored.items()}
    others = [number for number in range(len(catalog.labels.sources)) if number not in carried]
    if not fields:
        return {}
    if not others:
        return carried
    for field in (one for one in fields if one.name in kinds):
        if (field.kind == "paired_image") != (kinds[field.name] in ("image", *MAPS)):
            what = (
                "a further image"
                if field.kind == "paired_image"
                else "no image; see --image-column"
            )
            raise UsageError(f'--kind {field.name}={kinds[field.name]}: "{field.name}" is {what}')
    has_pairs = any(field.kind == "paired_image" for field in fields)
    if recipe.steps or kinds or (has_pairs and (recipe.invents_values or recipe.encoding == "raw")):
        from tfrec_cli.ops.convert.trial import tried

        own = tried(catalog, fields, kinds, plain(), executor)
        for note in own.spec.notes_on_maps():
            listener.note(note)
    else:
        lists = (f for f in fields if f.kind == "value" and catalog.fields[f].details.per_object)
        own = Carried(RecordSpec(FeatureSpec(one.name, per_object=True) for one in lists))
    return carried | dict.fromkeys(others, own)
