"""Features that repeat a record's classes under another key, and would not follow a change."""

from collections.abc import Container, Iterator

from tfrec_cli.core.errors import TfrecError, Way
from tfrec_cli.core.text import some_of
from tfrec_cli.ops.convert.options import ParsedOptions
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classes import ClassMap


def refuse_stale_copies(
    catalog: Catalog, class_map: ClassMap, kept: Container[str], options: ParsedOptions
) -> None:
    for number, stored in catalog.stored.items():
        if keys := [key for key in _stale_keys(catalog, number, class_map) if key in kept]:
            kinds = options.reading.kinds | dict.fromkeys(keys, "value")
            raise TfrecError(
                f"{stored.dataset.name}: the classes seem to be repeated in {some_of(keys)}, "
                "which would no longer agree with them",
                ways=[
                    Way("to leave that out", {"without": [*options.key_changes.without, *keys]}),
                    Way("to keep it as it is", {"kinds": list(map("=".join, kinds.items()))}),
                ],
            )


def _stale_keys(catalog: Catalog, number: int, class_map: ClassMap) -> Iterator[str]:
    """A table that corrects labels may correct their copies too. Nothing else does."""
    stored, joined = catalog.stored[number], catalog.join.formats if catalog.join else {}
    classes, form = class_map.of_source(number), stored.form
    pairs = [(old, classes.get(old)) for old in catalog.labels.sources[number].labels]
    renumbers = any(new and isinstance(old, int) and new[0] != old for old, new in pairs)
    renames = any(new and new[1] != form.name_of(old) for old, new in pairs)
    loses_objects = stored.census.objects and any(not new for _, new in pairs)
    for key in stored.class_copies:
        is_changed = renames if stored.census.types[key] == {"bytes"} else renumbers
        is_cut = loses_objects and not form.spec[key].per_object
        if is_changed or is_cut or (catalog.labels.joined and key not in joined):
            yield key
