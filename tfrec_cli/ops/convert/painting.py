"""Whether class masks are painted from objects, and the classes that they then have."""

from collections.abc import Iterable

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import MASK, OBJECT_MASKS, POLYGONS
from tfrec_cli.dataset.classfiles import ClassFile
from tfrec_cli.features.label import IGNORED_CLASS
from tfrec_cli.schemas.keys import SCHEMAS
from tfrec_cli.sources.annotations.shapes import IGNORED_REGION
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classes import ClassMap, is_background

_BACKGROUND_NAMES = ("background", "_background_", "__background__")


def paints_masks(schema: str | None, catalog: Catalog) -> bool:
    """Whether the schema needs class masks, and the sources have the shapes of objects instead."""
    outlined = catalog.sources_with[OBJECT_MASKS] | catalog.sources_with[POLYGONS]
    if not (schema and MASK in SCHEMAS[schema].needs and outlined - catalog.mask_sources):
        return False
    if catalog.mask_sources:
        first, second = (
            min(one) for one in (catalog.mask_sources, outlined - catalog.mask_sources)
        )
        paths = [one.path for one in catalog.labels.sources]
        raise TfrecError(
            f"{paths[first]} has class masks and {paths[second]} has outlines; convert each with "
            f"--schema {schema} on its own, and then both results together"
        )
    return True


def as_labelme_counts(given: ClassFile) -> ClassFile:
    """LabelMe's list of classes starts at -1, with the name of what is ignored."""
    if given.classes.get(IGNORED_REGION) != 0:
        return given
    return given._replace(classes={name: n - 1 for name, n in given.classes.items() if n})


def with_background(class_map: ClassMap, known: Iterable[str]) -> ClassMap:
    """Name the value 0, as one of the `known` names does if there is one for it."""
    classes, names = class_map.classes, {n: name for name, n in class_map.classes.items()}
    for value, use in ((0, "the background"), (IGNORED_CLASS, "ignored pixels")):
        if value in names and (value or not is_background(names[value])):
            raise TfrecError(
                f'the class "{names[value]}" has the id {value}, which masks keep for {use}; '
                "--classes FILE gives other ids, and --keep-classes takes fewer"
            )
    if 0 in names:
        return class_map
    free = (name for name in (*known, *_BACKGROUND_NAMES) if name not in classes)
    return class_map._replace(classes={next(filter(is_background, free), "_bg_"): 0} | classes)
