"""Features that repeat a record's classes under another key, and would not follow a change."""

from collections.abc import Container

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classes import ClassMap


def refuse_stale_copies(catalog: Catalog, class_map: ClassMap, kept: Container[str]) -> None:
    joined = catalog.join.formats if catalog.join else {}
    for number, stored in catalog.stored.items():
        classes, form = class_map.of_source(number), stored.form
        pairs = [(old, classes.get(old)) for old in catalog.labels.sources[number].labels]
        renumbers = any(new and isinstance(old, int) and new[0] != old for old, new in pairs)
        renames = any(new and new[1] != form.name_of(old) for old, new in pairs)
        loses_objects = stored.census.objects and any(not new for _, new in pairs)
        for key in stored.class_copies:
            is_text = stored.census.types[key] == {"bytes"}
            is_cut = loses_objects and not form.spec[key].per_object
            is_stale = catalog.labels.joined or is_cut or (renames if is_text else renumbers)
            if is_stale and key in kept and key not in joined:
                raise TfrecError(
                    f'"{key}" seems to repeat the classes of {stored.dataset.name}, and would no '
                    f"longer agree with them; leave it out with --without {key}, or keep it as "
                    f"it is with --kind {key}=value"
                )
