"""A block gives what protobuf parses from each record alone, whatever the records are."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.common import tensorflow, tf_feature
from tfrec_cli.records import block as blocks
from tfrec_cli.records.block import Lookup, RecordBlock
from tfrec_cli.records.example import Feature, joined_entries, parse_message, serialize
from tfrec_cli.records.wire import wire_field

FEATURES = st.one_of(
    st.builds(
        Feature,
        st.just("int64"),
        st.lists(st.integers(0, 200) | st.integers(-(2**63), 2**63 - 1), max_size=20),
    ),
    st.builds(Feature, st.just("float"), st.lists(st.floats(width=32), max_size=40)),
    st.builds(Feature, st.just("bytes"), st.lists(st.binary(max_size=300), max_size=3)),
)
KEYS = st.sampled_from(["a", "b", "image/object/bbox/xmin", "k" * 70, "k" * 71]) | st.text(
    max_size=6
)


@st.composite
def records(draw):
    some = draw(st.lists(st.dictionaries(KEYS, FEATURES, max_size=5), min_size=1, max_size=4))
    return [some[number % len(some)] for number in range(draw(st.sampled_from([1, 3, 30])))]


def entry(key, feature):
    return wire_field(1, wire_field(1, key) + wire_field(2, feature))


def assert_as_parsed_alone(payloads):
    block, parsed = RecordBlock.of_payloads(payloads), list(map(parse_message, payloads))
    keys = sorted(block.keys)
    assert keys == sorted({key for one in parsed if one for key in one.features})
    assert block.unparsed == [row for row, one in enumerate(parsed) if one is None]
    features = [dict(sorted(one.features.items())) if one else {} for one in parsed]
    for key in keys:
        expected = [one[key].values if key in one else [] for one in features]
        assert repr(block.column(key).lists()) == repr(expected)
    partial = list(Lookup(keys, lambda example: example.features).over(block))
    rejoined = [
        parse_message(joined_entries(one)).features
        for one in zip(
            [b""] * len(block), *(block.column(key).entries() for key in keys), strict=True
        )
    ]
    assert repr(partial) == repr(rejoined) == repr(features)


@given(records())
def test_columns_hold_what_tensorflow_wrote_with_any_keys_in_any_order(written):
    payloads, rng = [], random.Random(0)
    for record in written:
        entries = []
        for key, (kind, values) in record.items():
            feature = tensorflow().train.Feature(**{f"{kind}_list": {"value": values}})
            entries.append(entry(key.encode(), feature.SerializeToString()))
        rng.shuffle(entries)
        payloads.append(wire_field(1, b"".join(entries)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "parse_message", None)  # none of them is irregular
        block = RecordBlock.of_payloads(payloads)
        for key in {key for record in written for key in record}:
            expected = [record[key].values if key in record else [] for record in written]
            assert repr(block.column(key).lists()) == repr(expected)
    assert_as_parsed_alone(payloads)


@given(records(), st.integers(0, 2**32))
def test_a_damaged_payload_is_read_as_it_is_alone(written, seed):
    rng, sound = random.Random(seed), list(map(serialize, written))
    for _ in range(10):
        payloads, number = sound.copy(), rng.choice((0, -1))
        data = bytearray(payloads[number])
        place = rng.randrange(len(data))
        new = rng.choice((0, 1, 0x0A, 0x12, 0x1A, 0x80, 0xFF, data[place] ^ 0x80, data[place] ^ 1))
        data[place : place + rng.choice((0, 1, 1, 1))] = bytes([new] * rng.choice((0, 1, 1, 1)))
        payloads[number] = bytes(data)
        assert_as_parsed_alone(payloads)


ONE = tf_feature(1).SerializeToString()
USUAL = wire_field(1, entry(b"a", ONE) + entry(b"b", ONE))
ODD = {
    "empty": b"",
    "no example": b"\xff\xff",
    "absent": wire_field(1, entry(b"a", ONE)),
    "twice": wire_field(1, entry(b"a", ONE) + entry(b"a", tf_feature(2).SerializeToString())),
    "other key": wire_field(1, entry(b"a", ONE) + entry(b"b\0", ONE)),
    "null": wire_field(1, entry(b"a", ONE) + entry(b"b", b"")),
    "no value": wire_field(1, wire_field(1, wire_field(1, b"a"))),
    "other type": wire_field(1, entry(b"b", tf_feature(1.5).SerializeToString())),
    "unpacked": wire_field(1, entry(b"b", wire_field(3, wire_field(1, 1)))),
    "padded number": wire_field(1, entry(b"b", wire_field(3, wire_field(1, b"\x81\0")))),
    "endless number": wire_field(
        1, entry(b"b", wire_field(3, wire_field(1, b"\x81" * 11 + b"\1")))
    ),
    "sequence": USUAL + wire_field(2, b""),
}


@pytest.mark.parametrize("odd", ODD)
def test_one_odd_record_among_others(odd):
    for payloads in ([ODD[odd]], [ODD[odd], *[USUAL] * 30], [*[USUAL] * 30, ODD[odd]]):
        assert_as_parsed_alone(payloads)


def test_a_lookup_calls_its_function_once_for_each_value():
    calls = []
    lookup = Lookup(["a"], lambda example: calls.append(1) or example.first("a"))
    payloads = [
        serialize({"a": Feature("int64", [n % 3]), "b": Feature("int64", [n])}) for n in range(9)
    ]
    for _ in range(2):
        assert list(lookup.over(RecordBlock.of_payloads(payloads))) == [0, 1, 2] * 3
    assert len(calls) == 3
