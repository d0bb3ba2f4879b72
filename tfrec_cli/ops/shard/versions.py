"""A shard is read in several pieces, which must all be of one version of its file."""

from collections.abc import Iterable

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Blob
from tfrec_cli.dataset.shard import Shard


class InputVersions:
    """The size and version of each input, from before it is read."""

    def __init__(self, shards: Iterable[Shard]) -> None:
        # A web server can give one file another version in each answer.
        paths = (shard.file.path for shard in shards)
        self._paths = [path for path in paths if not path.startswith(("http://", "https://"))]
        self._before = self._stat_all()

    def refuse_if_changed(self) -> None:
        for path, before, now in zip(self._paths, self._before, self._stat_all(), strict=True):
            if now != before:
                raise TfrecError(f"{path}: it changed while it was read; run the command again")

    def _stat_all(self) -> list[Blob | None]:
        slowest = storage.store_for(next(filter(storage.is_url, self._paths), ""))
        return list(slowest.overlap(lambda path: storage.store_for(path).stat(path), self._paths))
