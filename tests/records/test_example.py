import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.common import tensorflow, tf_feature
from tfrec_cli.records.example import Feature, entry_of, joined_entries, serialize, serialize_pieces
from tfrec_cli.records.framing import frame, frame_pieces
from tfrec_cli.records.parse import parse

FEATURES = st.dictionaries(
    st.text(min_size=1, max_size=8),
    st.one_of(
        st.builds(Feature, st.just("int64"), st.lists(st.integers(-(2**63), 2**63 - 1))),
        st.builds(Feature, st.just("float"), st.lists(st.floats(width=32, allow_nan=False))),
        st.builds(Feature, st.just("bytes"), st.lists(st.binary(max_size=200))),
    ),
    min_size=1,
    max_size=4,
)


@pytest.mark.parametrize(
    ("values", "expected"),
    [([-1], "0a150a130a0161120e1a0c0a0affffffffffffffffff01"), ([], "0a090a070a016112021a00")],
)
def test_known_bytes(values, expected):
    assert serialize({"a": Feature("int64", values)}).hex() == expected


@given(FEATURES)
def test_tensorflows_own_parser_reads_what_is_written(features):
    tf = tensorflow()
    types = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}
    spec = {key: tf.io.VarLenFeature(types[feature.kind]) for key, feature in features.items()}
    parsed = tf.io.parse_single_example(serialize(features), spec)
    for key, feature in features.items():
        assert parsed[key].values.numpy().tolist() == feature.values
    rewritten = tf.train.Example.FromString(serialize(features)).SerializeToString()
    assert parse(rewritten).features == features


@pytest.mark.parametrize("size", [0, 100, 115, 127, 128, 16_370, 16_384, 2_097_152])
def test_a_lone_value_of_bytes_has_the_encoding_that_protobuf_gives_it(size):
    value = (bytes(range(256)) * 8192)[:size]
    features = {
        "a": Feature("int64", [1]),
        "b": Feature("bytes", [value]),
        "c": Feature("float", [0.5]),
    }
    train = tensorflow().train
    theirs = {key: tf_feature(feature.values) for key, feature in features.items()}
    expected = train.Example(features=train.Features(feature=theirs))
    assert serialize(features) == expected.SerializeToString(deterministic=True)
    entries = (entry_of(key, feature) for key, feature in features.items())
    assert joined_entries(entries) == serialize(features)
    assert frame_pieces(serialize_pieces(features)) == frame(serialize(features))


def test_keys_are_written_sorted_whatever_their_order():
    features = {key: Feature("int64", [1]) for key in ("image/format", "b", "image")}
    assert list(parse(serialize(features)).features) == ["b", "image", "image/format"]


def test_sequence_examples_keep_their_steps():
    train = tensorflow().train
    steps = train.FeatureList(feature=[tf_feature([1, 2]), tf_feature([3])])
    message = train.SequenceExample(
        context=train.Features(feature={"id": tf_feature("x")}),
        feature_lists=train.FeatureLists(feature_list={"steps": steps}),
    )
    example = parse(message.SerializeToString())
    assert example.features == {"id": ("bytes", [b"x"])}
    assert example.sequences == {"steps": [("int64", [1, 2]), ("int64", [3])]}


def test_a_feature_without_a_kind_is_a_null():
    assert parse(bytes.fromhex("0a070a050a01611200")).features == {"a": (None, [])}


def test_other_messages_are_not_taken_for_examples():
    tf = tensorflow()
    event = tf.compat.v1.Event(wall_time=1.5, step=3).SerializeToString()
    tensor = tf.io.serialize_tensor(tf.range(5)).numpy()
    entry_without_value = bytes.fromhex("0a050a030a0161")
    for payload in (event, tensor, entry_without_value, b"plain text"):
        assert parse(payload) is None


@given(st.binary(max_size=60))
def test_what_parses_here_parses_in_protobuf(payload):
    if (example := parse(payload)) is not None:
        message = tensorflow().train.SequenceExample.FromString(payload)
        assert set(message.context.feature) == set(example.features)
