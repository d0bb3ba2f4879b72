"""What `convert` lends to a source while it is read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from tfrec_cli.dataset.shard import Shard
from tfrec_cli.dataset.spans import SpanReader
from tfrec_cli.storage.versions import InputVersions


class RecordAccess(Protocol):
    """The job's workers, scratch folder and limits, for a source that is large or packed."""

    max_record_size: int
    max_pixels: int
    workers: int
    takes_damage: bool  # `--drop` will leave out the records that fail their checksum
    versions: InputVersions  # a change of one of these files stops the commit
    tracks_ids: bool  # images' ids may have to be made unique
    rows: Mapping[str | None, Iterable[Any]]  # from Python, by split

    def scratch(self, inputs: Iterable[str]) -> str:
        """A folder that all workers share. These files are never to be replaced."""

    def scan(self, function: Callable[[SpanReader], Any], shards: Sequence[Shard]) -> Sequence[Any]:
        """Read shards in the workers. It gives a `Scanned` for each."""

    def run(
        self, function: Callable[..., Any], items: Sequence[Any], name: Callable[[Any], str]
    ) -> list[Any]:
        """Call a function on each item in the workers. `name` is for an error about one."""

    def attempt(self, function: Callable[..., Any], items: Sequence[Any]) -> list[Any]:
        """The same for a look at some files. One that crashes its worker gives None."""
