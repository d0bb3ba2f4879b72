"""The splitter's work on stored records: each new split is a choice among the same files."""

from array import array
from collections.abc import Sequence
from functools import partial
from itertools import compress

from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.dataset.spans import OffsetIndex
from tfrec_cli.ops.select.screen import Rules, Screen, run_on_parts
from tfrec_cli.ops.split.deal import deal
from tfrec_cli.ops.split.traits import Traits, traits_of_records
from tfrec_cli.pipeline.executors.base import Executor


def dealt_files(
    files: Sequence[OffsetIndex],
    divided: str,
    screen: Screen,
    rules: Rules,
    executor: Executor,
    listener: Listener,
) -> list[OffsetIndex]:
    """`files` have the records that the screen has kept."""

    def read_traits() -> Traits:
        parts = [one for one in screen.parts if one.split == divided and one.is_wanted]
        read = partial(traits_of_records, rules.spec)
        found = run_on_parts(read, parts, executor, listener, "splitting", "records")
        return Traits.joined(found).only(screen.flags_of(divided))

    assert rules.splitting
    dealt = []
    for split, flags in deal(rules.splitting, screen.lots(divided), read_traits, listener).items():
        rest = iter(flags)
        for file in (one for one in files if one.shard.split == divided):
            kept = array("q", compress(file.kept or (), rest))
            dealt.append(file._replace(shard=file.shard._replace(split=split), kept=kept))
    return dealt + [one for one in files if one.shard.split != divided]
