"""Where each feature of many Examples is, found by walking their wire format in NumPy.

Every tag and length is checked. A record in any other than the canonical encoding is marked as
irregular, and left to protobuf.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import as_text
from tfrec_cli.records.wire import wire_fields

# The type of an entry. The last three are the numbers of Feature's fields.
ABSENT, NULL, BYTES, FLOAT, INT64 = range(-1, 4)
_FIELD_1, _FIELD_2 = 0x0A, 0x12  # the tags of fields that have a length
_FEWEST_FOR_NUMPY = 8
_HASHED_WORDS = 8
_WORD_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)
_LONGEST_VARINT = 10


_LARGEST_STACKED = 4096  # larger values are not worth a second copy


class Ranges(NamedTuple):
    """Ranges of some bytes."""

    starts: Array
    stops: Array

    def take(self, chosen: Array) -> "Ranges":
        return Ranges(self.starts[chosen], self.stops[chosen])

    def slices(self, data: bytes) -> Iterator[bytes]:
        if (stacked := self.stacked(data, _LARGEST_STACKED)) is not None:
            found: list[bytes] = stacked.tolist()
            return iter(found)
        return map(data.__getitem__, map(slice, self.starts.tolist(), self.stops.tolist()))

    def stacked(self, data: bytes, largest: float = math.inf) -> Array | None:
        """A new array with the bytes of each, if all have one size."""
        sizes = self.stops - self.starts
        if not (len(sizes) and 0 < sizes[0] <= largest and (sizes == sizes[0]).all()):
            return None
        anywhere = np.ndarray(len(data) - sizes[0] + 1, f"V{sizes[0]}", data, strides=(1,))
        return anywhere[self.starts]

    def joined(self, data: bytes) -> Array:
        """Their bytes in a row, as a new array."""
        sizes = self.stops - self.starts
        if (total := sizes.sum()) > 64 * len(sizes):
            return np.frombuffer(bytearray().join(self.slices(data)), np.uint8)
        places = (self.stops - sizes.cumsum()).repeat(sizes) + np.arange(total)
        return np.asarray(np.frombuffer(data, np.uint8).take(places))


class EntryIndex:
    """The arrays have an item for each entry, which is one feature of one record."""

    def __init__(self, data: bytes, payloads: Ranges) -> None:
        self._data, self._bytes = data, np.frombuffer(data or b"\0", np.uint8)
        features, is_sound = self._only_field(payloads, _FIELD_1)
        self.is_irregular = ~is_sound
        self.rows, heads, entries = self._fields(features, self.is_irregular)
        self.entries = Ranges(heads, entries.stops)  # with their tags

        names, is_sound = self._field(entries, _FIELD_1)
        self.features, is_whole = self._only_field(Ranges(names.stops, entries.stops), _FIELD_2)
        is_sound &= is_whole & (names.stops < entries.stops)
        tags = self._at(self.features.starts)
        lists, is_whole = self._only_field(self.features, tags)
        is_null = self.features.starts == self.features.stops
        self.types = np.where(is_null, NULL, tags >> 3).astype(np.int8)
        is_sound &= is_whole & (is_null | (tags == 0x0A) | (tags == 0x12) | (tags == 0x1A))

        # Packed numbers are one field, and so is a lone value of bytes.
        self.values, is_single = self._only_field(lists, _FIELD_1)
        self.counts = (lists.starts < lists.stops).astype(np.int64)
        self.sizes = self.values.stops - self.values.starts
        is_sound &= is_single | (self.types == BYTES)
        is_sound &= self._count_numbers()
        several = np.flatnonzero(is_sound & ~is_single)
        is_sound[several] = self._split_bytes(lists, several)
        self.is_irregular[self.rows[~is_sound]] = True
        self.by_key = self._group_by_key(names)

    def _at(self, positions: Array) -> Array:
        """A position past the end gives some byte, and the lengths then do not add up."""
        return self._bytes.take(positions, mode="clip")

    def _field(self, within: Ranges, tag: int | Array) -> tuple[Ranges, Array]:
        """The content of the first field of each range, and whether it is sound. If not, empty."""
        is_sound, starts = self._at(within.starts) == tag, within.starts + 2
        byte = self._at(within.starts + 1)
        sizes = (byte & 0x7F).astype(np.int64)
        for shift in (7, 14, 21, 28):
            if not len(longer := np.flatnonzero(byte > 0x7F)):
                break
            byte[longer] = more = self._at(starts[longer])
            sizes[longer] |= (more & 0x7F).astype(np.int64) << shift
            starts[longer] += 1
        stops = starts + sizes
        is_sound &= (stops <= within.stops) & (byte <= 0x7F)
        if not is_sound.all():
            starts[~is_sound] = stops[~is_sound] = within.stops[~is_sound]
        return Ranges(starts, stops), is_sound

    def _only_field(self, within: Ranges, tag: int | Array) -> tuple[Ranges, Array]:
        """The same for ranges that must be empty, or hold that field and nothing else."""
        content, is_sound = self._field(within, tag)
        return content, (is_sound & (content.stops == within.stops)) | (within[0] == within[1])

    def _fields(self, within: Ranges, is_unsound: Array) -> tuple[Array, Array, Ranges]:
        """Split ranges into fields of number 1. Return each field's range, start and content."""
        owners = np.flatnonzero(within.starts < within.stops)
        rest, found = within.take(owners), []
        while len(owners) >= _FEWEST_FOR_NUMPY:
            content, is_sound = self._field(rest, _FIELD_1)
            is_unsound[owners[~is_sound]] = True
            found.append(np.array((owners, rest.starts, *content)))
            goes_on = content.stops < rest.stops
            owners, rest = owners[goes_on], Ranges(content.stops, rest.stops).take(goes_on)
        last, data = [], memoryview(self._data)
        for owner, start, stop in zip(*(one.tolist() for one in (owners, *rest)), strict=True):
            try:
                for _, value, whole in wire_fields(data[start:stop]):
                    if whole[0] != _FIELD_1 or isinstance(value, int):
                        raise ValueError("another field")
                    last.append((owner, start, (start := start + len(whole)) - len(value), start))
            except ValueError:
                is_unsound[owner] = True
        table = np.concatenate([*found, np.array(last, np.int64).reshape(-1, 4).T], axis=1)
        return table[0], table[1], Ranges(table[2], table[3])

    def _count_numbers(self) -> Array:
        """Return whether each entry's packed numbers are whole, and as short as they can be."""
        is_float, is_integer = self.types == FLOAT, self.types == INT64
        self.counts[is_float], self.counts[is_integer] = self.sizes[is_float] // 4, 0
        is_sound: Array = ~is_float | (self.sizes % 4 == 0)
        filled = np.flatnonzero(is_integer & (self.sizes > 0))
        self.counts[filled], packed = (
            self.sizes[filled],
            self.values.take(filled).joined(self._data),
        )
        if (is_last := packed < 0x80).all():
            return is_sound
        ends, lasts = self.sizes[filled].cumsum(), np.flatnonzero(is_last)
        self.counts[filled] = np.diff(lasts.searchsorted(ends), prepend=0)
        widths, highest = np.diff(lasts, prepend=-1), packed[lasts]
        is_too_long = (widths + (highest > 1) > _LONGEST_VARINT) | ((widths > 1) & (highest == 0))
        is_sound[filled[ends.searchsorted(lasts[is_too_long], "right")]] = False
        is_sound[filled[~is_last[ends - 1]]] = False
        return is_sound

    def _split_bytes(self, lists: Ranges, several: Array) -> Array:
        """Index the entries with several values of bytes, and return whether each is sound."""
        is_unsound = np.zeros(len(several), bool)
        owners, _, items = self._fields(lists.take(several), is_unsound)
        self.counts[several] = counts = np.bincount(owners, minlength=len(several))
        self.sizes[several] = np.bincount(owners, items.stops - items.starts, len(several))
        # An entry's values are `items` from its `first_item` on.
        self.first_item = np.arange(len(self.types))
        self.first_item[several] = len(self.types) + counts.cumsum() - counts
        pairs = zip(self.values, items.take(owners.argsort(kind="stable")), strict=True)
        self.items = Ranges(*map(np.concatenate, pairs))
        self.values.starts[several], self.values.stops[several] = lists.take(several)
        return ~is_unsound

    def _group_by_key(self, names: Ranges) -> dict[str, Array]:
        """The entries of each key, in the order in which the keys first appear."""
        if not len(self.rows):
            return {}
        firsts = first_equal(names, self._data)
        order = firsts.argsort(kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(firsts[order])) + 1)
        pairs = np.sort(firsts[order] * len(self.is_irregular) + self.rows[order], kind="stable")
        repeated = pairs[1:][pairs[1:] == pairs[:-1]]  # a key twice in one record
        self.is_irregular[repeated % len(self.is_irregular)] = True
        keys = names.take(np.array([group[0] for group in groups])).slices(self._data)
        return dict(zip(map(as_text, keys), groups, strict=True))


def first_equal(ranges: Ranges, stored: bytes) -> Array:
    """For each range, the number of the first with the same bytes. A hash only proposes it."""
    data, sizes = stored.ljust(8), ranges.stops - ranges.starts
    anywhere = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))
    words = [sizes.astype(np.uint64)]
    for offset in range(0, min(sizes.max(), 8 * _HASHED_WORDS), 8):
        places = np.minimum(ranges.starts + offset, len(anywhere) - 1)
        beyond = (8 * np.minimum(ranges.starts + offset - places, 7)).astype(np.uint64)
        words.append(anywhere[places] >> beyond & _WORD_MASKS.take(sizes - offset, mode="clip"))
    hashes = np.zeros(len(sizes), np.uint64)
    for word in words:
        hashes = (hashes ^ word) * _ODD
    bits = len(sizes).bit_length() + 2
    slots, table = (hashes >> np.uint64(64 - bits)).astype(np.intp), np.empty(1 << bits, np.intp)
    table[slots[::-1]] = np.arange(len(sizes))[::-1]  # the last that is written stays
    firsts = table.take(slots)
    is_unsure = np.logical_or.reduce([word != word.take(firsts) for word in words])
    unsure = np.flatnonzero(is_unsure | (sizes > 8 * _HASHED_WORDS))
    seen: dict[bytes, int] = {}
    firsts[unsure] = list(map(seen.setdefault, ranges.take(unsure).slices(data), unsure.tolist()))
    return firsts


def varints(packed: Array) -> Array:
    """The int64 numbers that some sound varints in a row spell."""
    if (is_last := packed < 0x80).all():
        return packed.astype(np.int64)
    lasts = np.flatnonzero(is_last)
    sizes, numbers = np.diff(lasts, prepend=-1), packed[lasts].astype(np.int64)
    for back in range(1, sizes.max()):
        longer = np.flatnonzero(sizes > back)
        numbers[longer] = numbers[longer] << 7 | packed[lasts[longer] - back] & 0x7F
    return numbers
