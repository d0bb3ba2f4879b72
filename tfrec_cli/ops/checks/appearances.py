"""The fingerprint and the quality of each record's pictures, worked out many at a time."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.images.fingerprint import SIZE, fingerprints
from tfrec_cli.images.quality import MEASURES, Grays, measured

APPEARANCE = [
    ("row", "<i8"),
    ("print", "i1", SIZE),  # zeros where there is none
    ("measures", "<f4", len(MEASURES)),  # NaN where one is not known
    ("size", "<f4", 2),
]
_PIXELS_AT_ONCE = 1 << 18  # they stay in the processor's cache


class Appearances:
    """Those of a ledger's records. Pictures wait until enough of one size have come."""

    def __init__(self) -> None:
        self._done, self._waiting_pixels = bytearray(), 0
        self._waiting: dict[Any, list[tuple[int, Sequence[Grays]]]] = defaultdict(list)

    def add(self, row: int, pictures: Sequence[Grays]) -> None:
        """One record's."""
        self._waiting[tuple((one.pixels.shape, *one[1:]) for one in pictures)].append(
            (row, pictures)
        )
        self._waiting_pixels += pictures[0].pixels.size
        if self._waiting_pixels > _PIXELS_AT_ONCE:
            self._flush()

    def add_many(self, rows: Array, stacks: Sequence[Grays]) -> None:
        """Each stack has one picture of each of these records."""
        first, table = stacks[0], np.zeros(len(rows), APPEARANCE)
        table["row"], table["size"] = rows, first.size
        step = max(_PIXELS_AT_ONCE * len(rows) // first.pixels.size, 1)
        with np.errstate(all="ignore"):  # NaN has its own finding
            for part in (slice(start, start + step) for start in range(0, len(rows), step)):
                own = [np.ascontiguousarray(one.pixels[..., part]) for one in stacks]
                table["print"][part] = fingerprints(own)
                table["measures"][part] = (
                    measured(own[0], *first.shades) if first.shades else np.nan
                )
        self._done += table.tobytes()

    def table(self) -> Array:
        """In no order."""
        self._flush()
        return np.frombuffer(self._done, APPEARANCE)

    def _flush(self) -> None:
        while self._waiting:
            rows, records = zip(*self._waiting.popitem()[1], strict=True)
            stacks = [
                alike[0]._replace(pixels=np.concatenate([one.pixels for one in alike], 2))
                for alike in zip(*records, strict=True)
            ]
            self.add_many(np.array(rows), stacks)
        self._waiting_pixels = 0

    def __getstate__(self) -> dict[str, Any]:
        """A worker sends back no pictures."""
        self._flush()
        return vars(self)
