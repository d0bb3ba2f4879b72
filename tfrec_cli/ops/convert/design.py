"""What the records will look like: their schema, classes, pictures and keys."""

import os
from typing import Any, NamedTuple

from tfrec_cli.core import values
from tfrec_cli.core.errors import UsageError, require
from tfrec_cli.dataset.classfiles import read_classes
from tfrec_cli.images.recipe import Recipe, Stored, make_recipe
from tfrec_cli.ops.convert.options import ConvertOptions
from tfrec_cli.schemas.layout import SCHEMAS, ColumnKey, Layout
from tfrec_cli.schemas.schema import Features, Item
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classes import ClassMap, make_class_map


class Design(NamedTuple):
    recipe: Recipe
    layout: Layout
    class_map: ClassMap
    features: dict[str, dict[str, Any]]  # as the manifest has them, but for the pictures' shapes


def design_records(options: ConvertOptions, catalog: Catalog, *, from_arrays: bool) -> Design:
    name = _choose_schema(options.schema, catalog)
    recipe = _fit_recipe(options, name, catalog, from_arrays=from_arrays)
    fixed = None
    if options.classes:
        fixed = read_classes(os.fspath(options.classes), options.text_encoding)
    class_map = make_class_map(catalog, fixed, SCHEMAS[name].first_label)
    model = _model_item(catalog, recipe, class_map)
    columns = _column_keys(catalog, taken=SCHEMAS[name].build(model))
    layout = Layout.of(options)._replace(schema=name, columns=columns)
    return Design(recipe, layout, class_map, _describe_features(layout, model, catalog, recipe))


def _choose_schema(given: str | None, catalog: Catalog) -> str:
    default = "detection" if catalog.has_boxes else "simple"
    name = values.choice("--schema", given or default, values.SCHEMAS)
    present = {"images": catalog.has_images, "boxes": catalog.has_boxes, "masks": catalog.masked}
    for needed in () if name == "simple" else ("images", SCHEMAS[name].needs):
        if needed and not present[needed]:
            raise UsageError(f"--schema {name} needs {needed}, and the source has none")
    if catalog.has_boxes and name != "detection":
        catalog.note(f"--schema {name} has no place for boxes, so they are left out")
    return name


def _fit_recipe(
    options: ConvertOptions, name: str, catalog: Catalog, *, from_arrays: bool
) -> Recipe:
    schema = SCHEMAS[name]
    may_be_raw = schema.allows_raw or options.encoding is not None
    recipe = make_recipe(options, from_arrays=from_arrays and may_be_raw)
    allowed = (
        schema.allows_raw
        if recipe.encoding == "raw"
        else recipe.encoding in ("keep", *schema.formats)
    )
    if not allowed:
        formats = " or ".join(schema.formats)
        raise UsageError(f"--schema {name} holds {formats}, not --encoding {recipe.encoding}")
    if options.instance_masks:
        if name != "detection":
            raise UsageError("--instance-masks needs boxes and --schema detection")
        require("pycocotools.mask", "coco", "--instance-masks")
    return recipe._replace(
        formats=schema.formats,
        box_format=catalog.box_format,
        relative_boxes=catalog.relative_boxes,
        instance_masks=options.instance_masks,
    )


def _model_item(catalog: Catalog, recipe: Recipe, class_map: ClassMap) -> Item:
    """An item with every part that any sample has, from which the keys can be told in advance."""
    dtype = "uint8" if recipe.encoding == "raw" else None
    masked = (b"", dtype) if catalog.masked else (None, None)
    return Item(
        filename="name" if catalog.has_filenames else "",
        picture=Stored(b"", "jpeg", 1, 1, 1, dtype, *masked) if catalog.has_images else None,
        label=0 if catalog.labelled else None,
        label_name="name" if catalog.labelled and class_map.has_names else None,
        with_instances=recipe.instance_masks,
    )


def _column_keys(catalog: Catalog, taken: Features) -> dict[str, ColumnKey]:
    keys = {}
    for name, column in catalog.columns.items():
        key = f"table/{name}" if name in taken else name
        if key != name:
            catalog.note(f'the column "{name}" is stored as "{key}", as the schema has that key')
        keys[name] = ColumnKey(key, column.kind if column.filled else "bytes", column.is_list)
    return keys


def _describe_features(
    layout: Layout, model: Item, catalog: Catalog, recipe: Recipe
) -> dict[str, dict[str, Any]]:
    features = layout.describe(model)
    counts = {
        **dict.fromkeys(("label", "label_name", "synset"), catalog.labelled),
        **dict.fromkeys(("mask", "mask_dtype", "mask_format"), catalog.masked),
    }
    filled = {}
    for name, (key, kind, _) in layout.columns.items():
        column = catalog.columns[name]
        filled[layout.renames.get(key, key)] = column.seen if kind == "bytes" else column.filled
    for key, spec in features.items():
        if spec["role"] in ("image", "mask"):
            spec["encoding"] = "raw" if recipe.encoding == "raw" else "png"
        if filled.get(key, counts.get(spec["role"], catalog.added)) < catalog.added:
            spec["optional"] = True
    return features
