"""`--all-findings`: findings wait in temporary files, as there can be one for every record."""

import json
import tempfile
from collections.abc import Iterator

from tfrec_cli.core.diagnostics import ERROR, WARNING, Finding, Findings

_HELD = 1000  # in memory


class SpooledFindings(Findings):
    """Lists every finding. Workers write to the same folder, and send back only names of files."""

    lists_all = True

    def __init__(self, folder: str | None) -> None:
        super().__init__()
        self._folder = folder
        self._held: list[Finding] = []
        self._files: dict[str, list[str]] = {ERROR: [], WARNING: []}

    def fresh(self) -> "SpooledFindings":
        return SpooledFindings(self._folder)

    def in_memory(self) -> "SpooledFindings":
        return SpooledFindings(None)

    def add(self, found: Finding, times: int = 1) -> None:
        self.counts[found.code, found.severity] += times
        self._held.append(found)
        if len(self._held) >= _HELD:
            self.put_away()

    def put_away(self) -> None:
        if self._folder is None:
            return
        for severity, files in self._files.items():
            if rows := [found.as_json() for found in self._held if found.severity == severity]:
                with tempfile.NamedTemporaryFile("w", dir=self._folder, delete=False) as file:
                    file.write(json.dumps(rows))
                files.append(file.name)
        self._held = []

    def merge(self, other: Findings) -> None:
        assert isinstance(other, SpooledFindings)
        self.put_away()
        other.put_away()
        self._held += other._held
        self.counts += other.counts
        for severity, files in other._files.items():
            self._files[severity] += files

    def listed(self) -> Iterator[Finding]:
        self.put_away()
        for path in (*self._files[ERROR], *self._files[WARNING]):
            with open(path) as file:
                yield from (Finding(**row) for row in json.load(file))
