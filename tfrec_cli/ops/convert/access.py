"""What `convert` lends to a source: its workers, and its staging folder."""

import contextlib
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tfrec_cli import storage
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.dataset.spans import SpanReader
from tfrec_cli.ops.convert.options import ParsedOptions
from tfrec_cli.pipeline.commit import Destination
from tfrec_cli.pipeline.executors.base import Executor, WorkerDeath
from tfrec_cli.pipeline.executors.running import run_all, try_all
from tfrec_cli.pipeline.scan import scan
from tfrec_cli.storage.versions import InputVersions


class Claim:
    """Claims OUT when that is first needed, and holds it until the job ends."""

    def __init__(
        self, destination: Destination, held: contextlib.ExitStack, *, dry_run: bool
    ) -> None:
        self.destination, self._held, self._dry_run = destination, held, dry_run
        self._scratch: str | None = None

    def take(self, inputs: Iterable[str] = ()) -> str:
        """Return a folder for scratch files. A dry run leaves OUT alone, and gets another."""
        if not self._dry_run:
            self.destination.protect(inputs)
        if self._scratch is None:
            if self._dry_run:
                self._scratch = self._held.enter_context(tempfile.TemporaryDirectory())
            else:
                self._held.enter_context(self.destination.claimed())
                self._scratch = self.destination.staging.scratch
        return self._scratch

    def clear(self) -> None:
        """Remove what has been staged, as nothing is to be committed."""
        if self._scratch and not self._dry_run:
            self.destination.staging.remove()


class JobAccess:
    """The `RecordAccess` through which a source uses the workers and the scratch folder."""

    def __init__(
        self,
        options: ParsedOptions,
        claim: Claim,
        executor: Executor,
        listener: Listener,
        *,
        appends: bool,
        rows: Mapping[str | None, Iterable[Any]],
    ) -> None:
        self.rows = rows
        self.max_record_size, self.max_pixels = options.max_record_size, options.recipe.max_pixels
        self.takes_damage = "payload-crc" in options.selection.codes
        is_merged = len(options.source) > 1 or appends
        self.tracks_ids = (
            is_merged
            or options.copies > 1
            or bool(options.reading.schema or options.needing_a_schema)
        )
        self.versions = InputVersions()
        for path in options.inputs:
            self.versions.add(storage.store_for(path).stat(path))
        self._claim, self.workers = claim, executor.workers
        self._executor, self._listener = executor, listener

    def scratch(self, inputs: Iterable[str]) -> str:
        return self._claim.take(inputs)

    def run(
        self, function: Callable[..., Any], items: Sequence[Any], name: Callable[[Any], str]
    ) -> list[Any]:
        return run_all(self._executor, function, items, name, self._listener.advance)

    def attempt(self, function: Callable[..., Any], items: Sequence[Any]) -> list[Any]:
        outcomes = try_all(self._executor, function, items) if items else []
        return [None if isinstance(one, WorkerDeath) else one for one in outcomes]

    def scan(self, function: Callable[[SpanReader], Any], shards: Sequence[Shard]) -> Sequence[Any]:
        return scan(function, shards, self._executor, self._listener, title="listing")
