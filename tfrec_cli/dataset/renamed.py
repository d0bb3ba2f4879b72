"""Finding a shard again that an `--append` has renamed while it was being read."""

import time

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Blob
from tfrec_cli.dataset.manifest import ShardEntry, read_manifest
from tfrec_cli.dataset.names import Place

_PAUSES = (0.01, 0.1, 0.4, 1.5, 3)  # seconds to wait for a commit


def renamed(file: Blob, entry: ShardEntry) -> Blob:
    """The file that the manifest now lists with this content."""
    place = Place(storage.parent(file.path))
    for pause in (*_PAUSES, None):
        manifest = read_manifest(place.manifest)
        for one in manifest.shards if manifest else ():
            if one[1:] == entry[1:] and storage.is_file(place.path(one.name)):
                return file._replace(path=place.path(one.name))
        is_changing = storage.is_file(place.journal) or read_manifest(place.manifest) != manifest
        if not (is_changing and pause):
            break
        time.sleep(pause)
    cause = (
        "a run that changes its dataset is unfinished"
        if is_changing
        else "it has been removed or replaced"
    )
    raise TfrecError(f"{file.path} has gone since it was opened: {cause}; open the dataset again")
