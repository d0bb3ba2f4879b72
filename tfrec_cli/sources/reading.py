"""Reading all the sources of one run into a catalog."""

import importlib

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.detect import kind_of
from tfrec_cli.sources.source import Source


def read_sources(sources: list[Source], listener: Listener) -> tuple[str, Catalog]:
    """Return the kinds that were recognised, and all that was found."""
    catalog = Catalog(sources[0].options, listener)
    kinds = [kind_of(source) for source in sources]
    listener.begin("listing", 0, "samples")
    for source, kind in zip(sources, kinds, strict=True):
        importlib.import_module(f"tfrec_cli.sources.{kind}").read(source, catalog)
    catalog.add_unmentioned()
    has_validation = any(split.startswith("val") for split in catalog.splits)
    if has_validation and {"train", "trainval"} <= catalog.splits.keys():
        catalog.note("passed over trainval, which repeats train and val")
        del catalog.splits["trainval"]
    return "+".join(dict.fromkeys(kinds)), catalog
