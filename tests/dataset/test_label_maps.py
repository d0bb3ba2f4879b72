"""label_map.pbtxt: what is written, what `--classes` reads, and what damage can do to it."""

from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, text_format
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import sweeps
from tests.helpers.common import write
from tests.helpers.detection import CAT, DOG, convert, photo, records, voc
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.dataset.classfiles import label_map, parse_label_map

SOUND = """# comment
item { name: "/m/01g317" id: 1 display_name: "person" keypoints { id: 0 label: 'nose' } }
item {
    name: 'n02084071', id: 7, display_name: 'Dog'
    frequency: FREQUENT
}
"""
TOKENS = [
    *("item", "id", "name", "display_name", "other", "[ext.a]", "[a/b.c]", "item {", "id:"),
    *"{}<>[]:;,#\n\\'\"-",
    *("0", "1", "0x", "1e999", "9" * 30, "nan", "'a'", r"'\xff'", r"'\U99999999'", r"'\777'", "猫"),
]


def test_maps_of_other_tools_are_read():
    assert parse_label_map(SOUND, "map").classes == {"person": 1, "n02084071": 7}


def test_classes_fixes_the_ids_and_the_map_is_written_beside_the_shards():
    photo("set/a.jpg"), write("set/a.xml", voc(CAT, DOG))
    text = "item {\n  id: 2\n  name: 'dog'\n}\nitem {\n  id: 5\n  name: 'cat'\n}\n"
    convert("set", classes=write("given.pbtxt", text))
    assert records()["a.jpg"]["image/object/class/label"] == [5, 2]
    assert Path("out/label_map.pbtxt").read_text() == text
    lines = Path("out/labels.txt").read_text().splitlines()
    assert (lines[2], lines[5]) == ("dog", "cat")


@given(st.lists(st.text(min_size=1), min_size=1, max_size=4, unique=True))
def test_protobuf_reads_any_name_back_as_it_was(names):
    classes = {name: number for number, name in enumerate(names, 1)}
    text = label_map(classes).decode()
    # An enum's description has the shape of a label map, under other field names.
    renamed = text.replace("item {\n  id:", "value {\n  number:")
    parsed = text_format.Parse(renamed, descriptor_pb2.EnumDescriptorProto())
    assert {value.name: value.number for value in parsed.value} == classes
    assert parse_label_map(text, "map").classes == classes


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("item { id: 1 name: cat }", "not a label map: 1:"),
        ("item { name: 'cat' }", "needs a name and an id"),
        ("item { id: -1 name: 'cat' }", "not negative"),
        ("item { id: 1 name: 'a' } item { id: 1 name: 'b' }", "both have the id 1"),
        ("item { id: 1 name: 'a' } item { id: 2 name: 'a' }", "listed twice"),
        pytest.param("a {" * 5000, "not a label map", id="deep"),
    ],
)
def test_a_bad_map_is_refused_with_the_cause(text, cause):
    with pytest.raises(TfrecError, match=f"map.pbtxt: .*{cause}"):
        parse_label_map(text, "map.pbtxt")


@st.composite
def damaged_maps(draw):
    text = SOUND
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        filling = draw(st.sampled_from(TOKENS) | st.text(max_size=3))
        text = text[:start] + filling + text[start + draw(st.integers(0, 12)) :]
    return text


@sweeps.examples(1000)
@given(damaged_maps() | st.lists(st.sampled_from(TOKENS), max_size=20).map(" ".join))
def test_only_our_own_errors_come_out_of_the_reader(text):
    try:
        classes = parse_label_map(text, "map.pbtxt").classes
    except TfrecError as error:
        assert str(error).startswith("map.pbtxt: ")
    else:
        assert all(name and number >= 0 for name, number in classes.items())
        assert len(set(classes.values())) == len(classes)
