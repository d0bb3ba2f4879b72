"""The key `record`: a record's split and its number in that, for records without a name."""

from collections import Counter
from collections.abc import Iterable

from tfrec_cli.core.hashes import hash_of
from tfrec_cli.dataset.shard import Shard

RECORD_KEY = "record"
ONE_DATASET = (
    f'"{RECORD_KEY}" numbers the records of one intact dataset; '
    "give several files as their folder, or as a quoted pattern"
)


class Numbering:
    """Records count from 0, through the shards of their split."""

    def __init__(self, counts: Iterable[tuple[Shard, int]]) -> None:
        """`counts` has each shard's number of records, in the dataset's order."""
        self._starts: dict[str, tuple[str, int]] = {}
        totals = Counter[str]()
        for shard, records in counts:
            self._starts.setdefault(shard.name, (shard.split, totals[shard.split]))
            totals[shard.split] += records
        self.has_one_split = len(totals) == 1

    def __contains__(self, shard: str) -> bool:
        return shard in self._starts

    def number(self, shard: str, record: int) -> int:
        return self._starts[shard][1] + record

    def key(self, shard: str, record: int) -> str:
        return f"{self._starts[shard][0]}/{self.number(shard, record)}"

    def spellings(self, shard: str, record: int) -> list[str]:
        """Where there is one split, the number is enough."""
        return [self.key(shard, record), *[str(self.number(shard, record))] * self.has_one_split]


def checksum_of(payload: bytes) -> str:
    """It shows that a number still means the same record. No spreadsheet takes it for a number."""
    return f"x{hash_of(payload) >> 32:08x}"
