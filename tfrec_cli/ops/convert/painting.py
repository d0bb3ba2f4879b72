"""Whether class masks are painted from objects, and the classes that they then have."""

from collections.abc import Iterable

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import MASK, OBJECT_MASKS, POLYGONS
from tfrec_cli.dataset.classfiles import ClassFile
from tfrec_cli.features.label import IGNORED_CLASS, IGNORED_NAME
from tfrec_cli.schemas.keys import SCHEMAS
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classes import ClassMap, is_background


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
    if given.classes.get(IGNORED_NAME) != 0:
        return given
    return given._replace(classes={name: n - 1 for name, n in given.classes.items() if n})


def with_background(class_map: ClassMap, known: Iterable[str]) -> ClassMap:
    """Name the value 0, by one of the `known` names if there is one for it."""
    classes = class_map.classes
    for name, value in classes.items():
        if value == IGNORED_CLASS or not (value or is_background(name)):
            use = "ignored pixels" if value else "the background"
            raise TfrecError(
                f'the class "{name}" has the id {value}, which masks keep for {use}; '
                "--classes FILE gives other ids, and --keep-classes takes fewer"
            )
    if 0 in classes.values():
        return class_map
    name = next((one for one in known if is_background(one) and one not in classes), "background")
    return class_map._replace(classes={name: 0} | classes)
