"""Passing all records through `--where`, `--drop` and `--sample`, which leaves a flag for each."""

import hashlib
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import compress, count
from operator import gt, not_
from random import Random
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from tfrec_cli.core.diagnostics import LINT_CODES, RANKED_CODES, Listener, Problem
from tfrec_cli.core.errors import SampleError, TfrecError, UsageError
from tfrec_cli.core.hashes import hash_of
from tfrec_cli.core.text import as_bytes, found_keys, plural, some_of
from tfrec_cli.core.values import is_held_out
from tfrec_cli.dataset.recordkeys import ONE_DATASET, Numbering
from tfrec_cli.features.spec import RecordSpec
from tfrec_cli.ops.checks.record import ContentCheck
from tfrec_cli.ops.select.conditions import Condition
from tfrec_cli.ops.select.mistakes import refuse_mistakes, why_none_holds
from tfrec_cli.ops.select.options import (
    DUPLICATE,
    GROUP_LEAK,
    LEAK,
    NEAR_DUPLICATE,
    NEAR_LEAK,
    Selection,
)
from tfrec_cli.ops.select.where import (
    Evidence,
    GroupReader,
    Place,
    RecordFilter,
    key_for,
    keys_read_for,
    leak_groups,
    with_stored_key,
)
from tfrec_cli.ops.split.options import Splitting
from tfrec_cli.pipeline.executors.base import Executor, Tick
from tfrec_cli.pipeline.executors.running import run_all
from tfrec_cli.pipeline.shuffle import rng_for
from tfrec_cli.records.block import Lookup, RecordBlock
from tfrec_cli.records.example import Example

if TYPE_CHECKING:
    from tfrec_cli.ops.checks.ledger import Ledger
    from tfrec_cli.ops.select.faults import Verdicts

T = TypeVar("T")
_Part = TypeVar("_Part", bound="RecordPart")
NO_GROUP = -1.0
_OF_IMAGES = {DUPLICATE, LEAK, NEAR_DUPLICATE, NEAR_LEAK, "blank-image", "conflicting-labels"}
_OF_IMAGES |= {*RANKED_CODES}
_WITHOUT_DECODING = {DUPLICATE, LEAK, GROUP_LEAK, "duplicate-id"}


PartBlock = tuple[RecordBlock, Mapping[int, SampleError]]  # with why some rows have no payload


class RecordPart(Protocol):
    """A run of one split's records, which one worker tests."""

    @property
    def split(self) -> str: ...

    @property
    def is_wanted(self) -> bool:
        """If not, it is read only to find what leaks into it."""

    def __len__(self) -> int: ...

    def blocks(self) -> Iterator[PartBlock]: ...

    def places(self) -> Iterator[Place]:
        """For the key `record`."""

    def place(self, position: int) -> str: ...

    def dropped(self, position: int, name: str, code: str, message: str) -> Problem: ...


def blocks_in(parts: Sequence[RecordPart], number: int) -> Iterator[RecordBlock]:
    return (block for block, _ in parts[number].blocks())


def run_on_parts(
    function: Callable[[_Part, Tick], T],
    parts: Sequence[_Part],
    executor: Executor,
    listener: Listener,
    title: str,
    unit: str = "samples",
) -> list[T]:
    listener.begin(title, sum(map(len, parts)), unit)
    return run_all(executor, function, parts, lambda part: part.place(0), listener.advance)


class Rules(NamedTuple):
    """What records are tested against."""

    selection: Selection
    check: ContentCheck
    keys: Collection[str]  # those that the records are known to have
    splitting: Splitting | None = None
    hashes_payloads: bool = False  # for `Screen.removed`
    numbering: Numbering | None = None  # if the records are those of one dataset

    @property
    def spec(self) -> RecordSpec:
        return self.check.spec or RecordSpec()

    @property
    def conditions(self) -> list[Condition]:
        return [with_stored_key(one, self.spec, self.keys) for one in self.selection.conditions]

    @property
    def group_readers(self) -> list[GroupReader]:
        """Those of the splitter."""
        groupings = self.splitting.groupings if self.splitting else ()
        return [
            GroupReader(one, key_for(one.key, self.spec, self.keys), self.spec) for one in groupings
        ]


class _Tested(NamedTuple):
    flags: bytearray
    evidence: Evidence
    ledger: "Ledger | None"
    lots: list["array[float]"]  # for each grouping of the splitter
    hashes: "array[int]"


def _test_part(rules: Rules, part: RecordPart, tick: Tick) -> _Tested:
    records = RecordFilter(rules.conditions, rules.spec, part.split, rules.numbering)
    flags, ledger, places = bytearray(), None, part.places()
    if rules.selection.codes:
        from tfrec_cli.ops.checks.ledger import Ledger
        from tfrec_cli.ops.select.faults import add_to_ledger

        ledger = Ledger(part.split)
    hashes = [lots_of(one, rules.selection.seed, part.split) for one in rules.group_readers]
    lots, payloads = [array("d") for _ in hashes], array("Q")
    for block, errors in part.blocks():
        start = len(flags)
        flags.extend(records.over(block, places))
        if rules.hashes_payloads:
            payloads.extend(map(hash_of, block.payloads()))
        for own, lookup in zip(lots, hashes, strict=True):
            own.extend(lookup.over(block))
        for row in errors:  # it passes, so that it is reported when its turn comes to be written
            flags[start + row] = True
            for own in lots:
                own[start + row] = 0
        if ledger:
            add_to_ledger(block, errors, ledger, rules.check, rules.selection)
        tick(len(block))
    return _Tested(
        flags if part.is_wanted else bytearray(len(flags)), records.evidence, ledger, lots, payloads
    )


def lots_of(reader: GroupReader, seed: int, split: str) -> Lookup[float]:
    return Lookup(keys_read_for(reader.key, reader.spec), partial(_lot, reader, seed, split))


def _lot(group_of: GroupReader, seed: int, split: str, example: Example) -> float:
    """A number from 0 to 1 that depends only on the seed and the record's group."""
    if not (group := group_of(example, split)):
        return NO_GROUP
    digest = hashlib.sha256(as_bytes(f"{seed}/{group}")).digest()
    return int.from_bytes(digest[:6]) / 2**48


def _check_for_dropping(rules: Rules, splits: Collection[str]) -> ContentCheck:
    check, spec, selection = rules.check, rules.spec, rules.selection
    codes = set(selection.codes)
    if codes <= _OF_IMAGES and not (spec.images or spec.key("file")):
        raise UsageError(
            f"--drop {selection.codes[0]} compares images, and none were found; "
            "--image-key names them"
        )
    if len(splits) > bool(rules.splitting):  # the splitter leaves no group in two of its splits
        check = check._replace(groups_of=leak_groups(selection.groupings, spec, rules.keys, splits))
    if codes <= _WITHOUT_DECODING:
        return check
    lint, has_model = not codes.isdisjoint(LINT_CODES), bool(selection.model)
    return check._replace(opens_records=True, lint=lint, lists_subjects=has_model)


class Screen:
    """Tests the records of some parts. `flags` then has a 1 for each record that is kept."""

    def __init__(
        self,
        rules: Rules,
        parts: Sequence[RecordPart],
        executor: Executor,
        listener: Listener,
        divided: str | None,
    ) -> None:
        selection, self._rules, self.parts = rules.selection, rules, parts
        self.flags = [bytearray(b"\1") * len(part) for part in parts]
        self._lots: list[list[array[float]]] = []
        self._verdicts: Verdicts | None = None
        self._evidence, self._hashes = Evidence(), array("Q")
        self._chosen = b"".join(self.flags)  # by `--where`
        if selection.conditions or selection.codes or rules.group_readers:
            self._test(executor, listener, divided)
        self._undropped = b"".join(self.flags)

    def _test(self, executor: Executor, listener: Listener, divided: str | None) -> None:
        rules, parts = self._rules, self.parts
        if not rules.numbering and any(one.by_place for one in rules.conditions):
            raise UsageError(f"--where: {ONE_DATASET}")
        if rules.selection.codes:
            rules = rules._replace(check=_check_for_dropping(rules, {part.split for part in parts}))
        test = partial(_test_part, rules)
        tested = run_on_parts(test, parts, executor, listener, "choosing", "records")
        self.flags, self._lots = [one.flags for one in tested], [one.lots for one in tested]
        self._chosen = b"".join(self.flags)
        for one in tested:
            self._evidence.merge(one.evidence)
            self._hashes.extend(one.hashes)
        if parts:
            refuse_mistakes(rules.conditions, self._evidence, rules.spec, rules.keys)
        if ledgers := [one.ledger for one in tested if one.ledger]:
            from tfrec_cli.ops.checks.census import RecordCensus
            from tfrec_cli.ops.select.faults import Verdicts, ranked_faults

            census = RecordCensus(ledgers, rules.check)
            by_hash = bool(rules.splitting and rules.splitting.by_hash)
            ranked = ranked_faults(census, rules.selection, partial(blocks_in, parts), listener)
            self._verdicts = Verdicts(census, self.flags, rules.selection, divided, by_hash, ranked)
            for note in self._verdicts.notes:
                listener.note(note)

    @property
    def kept(self) -> int:
        return sum(flags.count(1) for flags in self.flags)

    @property
    def dropped(self) -> int:
        return self._verdicts.count if self._verdicts else 0

    def account(self, listener: Listener) -> None:
        """Count what `--where` and `--sample` have left out, and name the splits that are gone."""
        wanted = [part for part in self.parts if part.is_wanted]
        listener.omit("unselected records", sum(map(len, wanted)) - self.kept - self.dropped)
        left = {
            part.split for part, flags in zip(self.parts, self.flags, strict=True) if 1 in flags
        }
        if gone := [name for name in dict.fromkeys(p.split for p in wanted) if name not in left]:
            listener.note(f"no records are left of {some_of(gone)}")

    def sample(self, classes: Mapping[str, Sequence[int]] | None = None) -> None:
        """Keep a share of each split, and given a code for each of its records, of each class."""
        share, seed = self._rules.selection.share, self._rules.selection.seed
        if share == 1:
            return
        by_split: dict[str, list[bytearray]] = {}
        for part, flags in zip(self.parts, self.flags, strict=True):
            by_split.setdefault(part.split, []).append(flags)
        for split, group in by_split.items():
            joined = bytearray().join(group)
            members = array("q", compress(count(), joined))
            codes = array("i", compress(classes[split], joined)) if classes else bytes(len(members))
            for number in _unsampled(codes, share, rng_for(seed, f"sample of {split}")):
                joined[members[number]] = 0
            for flags in group:
                flags[:] = joined[: len(flags)]
                del joined[: len(flags)]

    def refuse_if_empty(self, name: str) -> None:
        if self.kept:
            return
        selection = self._rules.selection
        remarks: Iterable[str] = why_none_holds(self._rules.conditions, self._evidence)
        if passed := self._undropped.count(1):
            remarks = [f"--sample {selection.share:g} of {passed:,} is none; raise it"]
        elif self.dropped:
            first = next(self.problems())
            remarks = [f"--drop takes {plural(self.dropped, 'record')}, such as {first}"]
        raise nothing_left(name, remarks)

    def flags_of(self, split: str | None) -> bytes:
        pairs = zip(self.parts, self.flags, strict=True)
        return b"".join(flags for part, flags in pairs if part.split == split and part.is_wanted)

    def left_out(self, split: str) -> tuple[bytes, bytes]:
        """Flags for the records of a split that `--where` has left out, and for `--drop`'s."""
        is_own = b"".join(bytes([one.split == split]) * len(one) for one in self.parts)
        chosen, kept = (bytes(compress(own, is_own)) for own in (self._chosen, self._undropped))
        return bytes(map(not_, chosen)), bytes(map(gt, chosen, kept))

    def removed(self) -> "array[int]":
        """The hashes of the payloads that `--where` or `--drop` has left out."""
        return array("Q", compress(self._hashes, map(not_, self._undropped)))

    def lots(self, split: str | None) -> list["array[float]"]:
        """For each grouping of the splitter, the hash of each kept record of a split."""
        found = []
        for number, reader in enumerate(self._rules.group_readers):
            found.append(array("d"))
            for part, flags, lots in zip(self.parts, self.flags, self._lots, strict=True):
                kept = array("d", compress(lots[number], flags) if part.split == split else ())
                if NO_GROUP in kept:
                    position = list(compress(count(), flags))[kept.index(NO_GROUP)]
                    raise self._ungrouped(reader, part.place(position))
                found[-1] += kept
            if self._rules.splitting and self._rules.splitting.keeps_groups and split:
                self._refuse_shared_groups(number, found[-1], split)
        return found

    def _refuse_shared_groups(self, grouping: int, divided: "array[float]", split: str) -> None:
        """A held-out split is left alone, so it may have no group of the divided one."""
        others = [
            n for n, one in enumerate(self.parts) if one.split != split and is_held_out(one.split)
        ]
        known = set(divided) - {0} if others else set()  # 0 is that of a bad sample
        for number in others:
            for position in compress(count(), self.flags[number]):
                if self._lots[number][grouping][position] in known:
                    raise TfrecError(
                        f"--group-by: {self.parts[number].place(position)} is in "
                        f"{self.parts[number].split}, and its group is in {split} too; "
                        f"--drop {GROUP_LEAK} leaves the group out of {split}"
                    )

    def _ungrouped(self, reader: GroupReader, place: str) -> TfrecError:
        key, keys, splitting = reader.key, self._rules.keys, self._rules.splitting
        option = "--split-by" if splitting and splitting.by_hash else "--group-by"
        if key not in keys:
            return TfrecError(f'{option}: there is no "{key}" {found_keys(key, keys)}')
        lack = "does not match the pattern" if reader.grouping.pattern else "is empty"
        return TfrecError(f'{option}: {place}: its "{key}" {lack}; --where leaves such samples out')

    def problems(self) -> Iterator[Problem]:
        """A row for each dropped record. They can be millions, so each is made when read."""
        for part, position, name, code, message, twin in self._verdicts or ():
            other = f" {self.parts[twin[0]].place(twin[1])}" if twin else ""
            yield self.parts[part].dropped(position, name, code, message + other)


def nothing_left(name: str, remarks: Iterable[str]) -> TfrecError:
    return TfrecError(f"{name}: no record is left, so nothing is written; {'; '.join(remarks)}")


def _unsampled(label_codes: Sequence[int], share: float, rng: Random) -> Iterator[int]:
    """The samples that are not in a stratified share. Each class's rounding goes to the next."""
    order = array("q", range(len(label_codes)))
    rng.shuffle(order)
    by_class: dict[int, array[int]] = {}
    for index in order:
        by_class.setdefault(label_codes[index], array("q")).append(index)
    total = kept = 0
    for _, members in sorted(by_class.items()):
        total += len(members)
        quota, rest = (int(len(members) * part + 1e-9) for part in (share, 1 - share))
        others = total - kept - len(members) + rest
        is_behind = kept + quota - total * share <= others - total * (1 - share)
        quota += is_behind and quota + rest < len(members)
        kept += quota
        yield from members[quota:]
