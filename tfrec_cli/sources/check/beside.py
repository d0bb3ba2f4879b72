"""Ways for a source whose images are not there: the records, archives or folders beside it."""

from collections.abc import Iterable, Iterator

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import Way
from tfrec_cli.core.text import some_of
from tfrec_cli.dataset.names import is_named_like_shard
from tfrec_cli.sources.files.locate import PATHS_TRIED, is_top
from tfrec_cli.sources.files.nearby import NearbyImages
from tfrec_cli.sources.kind import Source
from tfrec_cli.sources.sampling import spread

_MOST_OFFERED, _MOST_SHARDS = 2, 6


def ways_to_the_images(source: Source, problems: Iterable[Problem]) -> Iterator[Way]:
    if source.is_dir and source.survey.images:
        return
    if source.is_dir:
        paths = source.survey.files("")
    elif storage.is_dir(folder := storage.parent(source.path)):
        paths = [storage.join(folder, one) for one in storage.reader_for(folder).entries(folder)[1]]
    else:
        return
    missing = any(one.code == "missing-file" for one in problems)
    if shards := [path for path in paths if is_named_like_shard(storage.name_of(path))]:
        given = shards if len(shards) <= _MOST_SHARDS else [storage.parent(shards[0])]
        options = {"source": given, "from_": "records"}
        yield Way(f"to read the records in {some_of(shards, 2)}", options)
    archives = list(filter(values.is_archive_name, paths))
    for path in (one for one in archives[:_MOST_OFFERED] if one != source.path):
        if missing:
            yield Way(f"to take the images from {path}", {"images": [path]})
        else:
            yield Way(f"to read {path}", {"source": [path]})


def ways_to_a_folder(source: Source, problems: Iterable[Problem]) -> Iterator[Way]:
    """An annotation's images are looked for from the folder above its own."""
    missing = [one.path for one in problems if one.code == "missing-file"]
    if missing and not source.options.images:
        folder = storage.parent(source.path)
        above = folder if is_top(folder) else storage.join(folder, "..")
        top = source.path if source.is_dir else above
        for found in NearbyImages(top).folders_for(spread(missing, PATHS_TRIED))[:_MOST_OFFERED]:
            yield Way(f"to take the images from {found}", {"images": [found]})
