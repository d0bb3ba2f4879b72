"""Many Examples parsed at once are what they are one by one, or are left alone."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.common import tensorflow, tf_feature
from tfrec_cli.records.columns import parse_columns
from tfrec_cli.records.example import Feature, serialize
from tfrec_cli.records.parse import parse
from tfrec_cli.records.wire import wire_field

RECORDS = 30
VALUES = {
    "int64": st.lists(st.integers(0, 200) | st.integers(-(2**63), 2**63 - 1), max_size=20),
    "float": st.lists(st.floats(width=32, allow_nan=False), max_size=40),
    "bytes": st.lists(st.binary(max_size=300), max_size=1),
}


@st.composite
def alike_records(draw):
    kinds = draw(st.dictionaries(st.text(max_size=6), st.sampled_from(list(VALUES)), min_size=1))
    record = {key: st.builds(Feature, st.just(kind), VALUES[kind]) for key, kind in kinds.items()}
    some = draw(st.lists(st.fixed_dictionaries(record), min_size=1, max_size=4))
    return [some[number % len(some)] for number in range(RECORDS)]


def as_records(columns):
    rows = zip(*(column.lists() for column in columns.values()), strict=True)
    kinds = [column.kind for column in columns.values()]
    return [dict(zip(columns, map(Feature, kinds, row), strict=True)) for row in rows]


def entry(key, feature):
    return wire_field(1, wire_field(1, key) + wire_field(2, feature))


@given(alike_records(), st.booleans())
def test_columns_hold_what_tensorflow_wrote_in_any_order_of_keys(records, is_mixed):
    payloads, rng = [], random.Random(0)
    for record in records:
        entries = []
        for key, (kind, values) in record.items():
            feature = tensorflow().train.Feature(**{f"{kind}_list": {"value": values}})
            entries.append(entry(key.encode(), feature.SerializeToString()))
        if is_mixed:
            rng.shuffle(entries)
        payloads.append(wire_field(1, b"".join(entries)))
    assert as_records(parse_columns(payloads)) == records


@given(alike_records(), st.integers(0, 2**32))
def test_a_damaged_payload_is_read_as_it_is_alone_or_not_at_all(records, seed):
    rng, sound = random.Random(seed), list(map(serialize, records))
    for _ in range(30):
        payloads, number = sound.copy(), rng.choice((0, 7, RECORDS - 1))
        data = bytearray(payloads[number])
        place = rng.randrange(len(data))
        new = rng.choice((0, 1, 0x0A, 0x12, 0x1A, 0x80, 0xFF, data[place] ^ 0x80, data[place] ^ 1))
        data[place : place + rng.choice((0, 1, 1, 1))] = bytes([new] * rng.choice((0, 1, 1, 1)))
        payloads[number] = bytes(data)
        if columns := parse_columns(payloads):
            found, expected = as_records(columns)[number], parse(payloads[number]).features
            assert repr(sorted(found.items())) == repr(sorted(expected.items()))


ONE = tf_feature(1).SerializeToString()
USUAL = wire_field(1, entry(b"a", ONE) + entry(b"b", ONE))


@pytest.mark.parametrize(
    "odd",
    [
        b"",
        wire_field(1, entry(b"a", ONE)),
        wire_field(1, entry(b"a", ONE) * 2),
        wire_field(1, entry(b"a", ONE) + entry(b"b\0", ONE)),
        wire_field(1, entry(b"a", ONE) + entry(b"b", b"")),
        wire_field(1, entry(b"a", ONE) + entry(b"b", tf_feature(1.5).SerializeToString())),
        wire_field(1, entry(b"a", ONE) + entry(b"b", wire_field(3, wire_field(1, 1)))),
        USUAL + wire_field(2, b""),
    ],
    ids=["empty", "absent", "twice", "other key", "null", "other type", "unpacked", "sequence"],
)
def test_one_odd_record_is_left_to_the_parser(odd):
    assert parse_columns([USUAL] * RECORDS)
    for payloads in ([odd, *[USUAL] * RECORDS], [*[USUAL] * RECORDS, odd]):
        assert parse_columns(payloads) is None
