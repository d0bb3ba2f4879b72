"""The same image twice in a split, or in two splits."""

from collections.abc import Sequence

import numpy as np

from tfrec_cli.dataset.findings import Findings
from tfrec_cli.ops.audit.records import ShardAudit, Spot
from tfrec_cli.records.example import parse
from tfrec_cli.schemas.view import View


def check_duplicates(view: View, shards: Sequence[ShardAudit], findings: Findings) -> None:
    """Images are numbered through all shards, and sorting their digests brings twins together."""
    shards = [shard for shard in shards if shard.digests]
    if not shards:
        return
    digests = np.concatenate([np.frombuffer(shard.digests, np.uint64) for shard in shards])
    order = np.argsort(digests, kind="stable")
    repeats = np.flatnonzero(np.diff(digests[order]) == 0)
    originals, copies = order[repeats], order[repeats + 1]

    starts = np.cumsum([0, *(len(shard.digests) for shard in shards)])
    _, split_of_shard = np.unique([shard.shard.split for shard in shards], return_inverse=True)
    original_splits = split_of_shard[np.searchsorted(starts, originals, "right") - 1]
    copy_splits = split_of_shard[np.searchsorted(starts, copies, "right") - 1]
    is_leak = original_splits != copy_splits

    def spot_of(image: int) -> Spot:
        number = int(np.searchsorted(starts, image, "right")) - 1
        return _locate(shards[number], image - starts[number], view)

    for code, chosen in (("duplicate", ~is_leak), ("split-leak", is_leak)):
        pairs = np.flatnonzero(chosen)
        shown = pairs[np.argsort(copies[pairs])][: Findings.SHOWN]
        for pair in shown:
            twin = spot_of(originals[pair])
            named = f" ({twin.filename})" if twin.filename else ""
            message = f"the same image as record {twin.record} of {twin.path}{named}"
            findings.add(spot_of(copies[pair]).finding(code, message))
        findings.add_unlisted(code, len(pairs) - len(shown))


def _locate(audit: ShardAudit, image: int, view: View) -> Spot:
    """Read a record again for its offset and name, which are not kept for every record."""
    position, payload = audit.shard.payload_at(audit.digest_records[image])
    example = parse(payload)
    filename = view.filename(example) if example else None
    return Spot(audit.shard.name, position.record, position.offset, filename)
