"""Mask pixels follow the class map. Where nothing names their values, it may not change."""

from collections.abc import Container

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import MASK
from tfrec_cli.core.text import some_of
from tfrec_cli.features.kind import ALL_SOURCES
from tfrec_cli.features.label import IGNORED_CLASS
from tfrec_cli.features.maskformat import MaskFormat
from tfrec_cli.ops.convert.options import ParsedOptions
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.classes import ClassMap


def mask_formats(catalog: Catalog, class_map: ClassMap) -> dict[int, MaskFormat]:
    """By source, with the ids that change. The pixels of a class that is left out are ignored."""
    formats = dict(catalog.fields[MASK].details_of) if MASK in catalog.fields else {}
    for source, own in formats.items():
        if not own.follows_classes:
            continue
        if unknown := class_map.unknown.get(source) or class_map.unknown.get(ALL_SOURCES):
            owner = own.table if own.colours or own.values else catalog.labels.sources[source].path
            raise TfrecError(f"--classes lacks {some_of(unknown.values())} of {owner}")
        classes = class_map.of_source(source)
        pairs = ((old, classes[old]) for old in catalog.labels.sources[source].names)
        ids = {old: new[0] if new else IGNORED_CLASS for old, new in pairs}
        formats[source] = own._replace(ids={old: new for old, new in ids.items() if old != new})
    return formats


def refuse_unnamed_masks(
    options: ParsedOptions, catalog: Catalog, class_map: ClassMap, kept: Container[str]
) -> None:
    """`kept` has the keys that are written, with MASK's name for each source's first masks."""
    if options.reading.map_mask:  # the user has said what becomes of them
        return
    sources = catalog.labels.sources
    named = {n for n in catalog.mask_sources if catalog.fields[MASK].details_of[n].follows_classes}
    for number in sorted(catalog.mask_sources):
        own, classes = sources[number], class_map.of_source(number)
        further = catalog.stored[number].form.spec.masks[1:] if number in catalog.stored else []
        keys = [MASK.name] * (number not in named) + [one.key for one in further]
        is_merged = len(sources) > 1 or options.reading.classes
        pairs = ((old, classes.get(label)) for label, old in (own.ids or {}).items())
        is_renumbered = is_merged and any(new and new[0] != old for old, new in pairs)
        if options.class_changes or is_renumbered or (named and number not in named):
            for key in (key for key in keys if key in kept):
                raise unnamed_masks(own.path, key, has_labels=bool(own.labels))


def unnamed_masks(path: str, key: str = MASK.name, *, has_labels: bool) -> TfrecError:
    naming = "" if has_labels else "--classes FILE names them, a line for each value from 0, and "
    return TfrecError(
        f'{path}: the values of "{key}" have no names, so they cannot follow the classes; {naming}'
        "--map-mask OLD=NEW says what becomes of them; --map-mask 0=0 keeps them as they are"
    )
