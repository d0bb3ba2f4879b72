"""Reading TFDS's files beside shards."""

from collections.abc import Collection
from dataclasses import dataclass, field

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.dataset.tfds.description import TfdsDescription, read_description
from tfrec_cli.dataset.tfds.splits import FEATURES_FILE, INFO_FILE, VERSION, ListedShard, read_info

_DEEPEST = 3  # NAME/CONFIG/VERSION


@dataclass
class TfdsFiles:
    """What those of one folder say."""

    shards: dict[str, ListedShard] = field(default_factory=dict)  # by name
    description: TfdsDescription | None = None
    faults: dict[str, TfrecError] = field(default_factory=dict)  # by the path of the file


def read_tfds_files(folder: str, names: Collection[str], *, has_features: bool) -> TfdsFiles:
    """TFDS lists no compressed shards. With `has_features`, a manifest vouches for that file."""
    found, info, path = TfdsFiles(), None, storage.join(folder, INFO_FILE)
    try:
        if INFO_FILE in names and (info := read_info(path)):
            found.shards = info.shards
        if FEATURES_FILE in names and (info or has_features):
            path = storage.join(folder, FEATURES_FILE)
            found.description = read_description(folder, names, info.document if info else {})
    except TfrecError as error:
        found.faults[path] = error
    return found


def only_tfds_folder(folder: str) -> str | None:
    """The one `NAME/VERSION` or `NAME/CONFIG/VERSION` in a folder that holds nothing else."""
    for _ in range(_DEEPEST):
        subfolders = storage.reader_for(folder).entries(folder)[0]
        if len(inner := [name for name in subfolders if name[0] != "."]) != 1:
            return None
        folder = storage.join(folder, inner[0])
        if VERSION.fullmatch(inner[0]):
            return folder
    return None
