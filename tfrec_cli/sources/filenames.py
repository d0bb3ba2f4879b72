"""Labels in the names of the files: `cat.0.jpg`, `dog.0.jpg`."""

import re

from tfrec_cli import storage
from tfrec_cli.core.errors import UsageError
from tfrec_cli.sources.catalog import Catalog
from tfrec_cli.sources.folders import images_of
from tfrec_cli.sources.source import Source

_BEFORE_THE_NUMBER = r"^(.*?[^\W_])[\W_]+\d+\)?\.\w+$|^([^\W\d]+)\d+\.\w+$"


def read(source: Source, catalog: Catalog) -> None:
    given = source.options.label_regex
    try:
        pattern = re.compile(given or _BEFORE_THE_NUMBER)
    except re.error as error:
        raise UsageError(f"--label-regex: {error}") from error
    if not pattern.groups:
        raise UsageError(r"--label-regex needs a group around the label, such as '^(\w+)\.'")
    for folder, sample in images_of(source, catalog):
        # A pattern with a slash in it is meant for the path.
        match = pattern.search(
            sample.name if "/" in pattern.pattern else storage.name_of(sample.name)
        )
        label = match and (match[1] if given else match[1] or match[2])
        if label or catalog.keeps_unannotated(sample, "its name holds no label (--label-regex)"):
            split = source.split_within(folder.partition("/")[0])
            catalog.add(split, sample._replace(label=label or None))
