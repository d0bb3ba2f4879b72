"""A COCO file gives the same dataset in pieces as whole."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.common import contents, picture, write
from tfrec_cli import TfrecError, convert
from tfrec_cli.sources.formats.coco import parser

OUTLINES = [[[2, 2, 30.5, 2, 30.5, 20.25, 2, 20.25]], [], {"counts": [5, 1531], "size": [32, 48]}]
ODDITIES = [
    {"category_id": 9},
    {"category_id": "2"},
    {"image_id": 1.0},
    {"image_id": 77},
    {"image_id": None},
    {"bbox": []},
    {"bbox": [1, 2, float("nan"), 4]},
    {"iscrowd": True},
    {"area": None},
    {"score": 0.5},
    {"parts": [{"a": 1}, {"a": 2}] * 60},
    {"caption": '}, {"annotations": [' * 40},
    {"segmentation": "[[2, 2, 30.5, 2, 30.5, 20.25, 2, 20.25]]"},
]
LAYOUTS = [{}, {"indent": 2}, {"separators": (",", ":")}]


def document(root, odd=(), order=("images", "annotations", "categories")):
    rng = random.Random(0)
    annotations = [
        {"id": n, "image_id": rng.randrange(5), "category_id": rng.choice((0, 2))}
        | {"bbox": [n % 9, 2.5, 20, 11], "iscrowd": n % 2, "segmentation": rng.choice(OUTLINES)}
        | ({"area": n / 2} if n % 4 else {})
        for n in range(120)
    ]
    for number, change in odd:
        annotations[number] |= change
    images = [{"id": n, "file_name": write(root / f"{n}.jpg", picture()).name} for n in range(6)]
    categories = [{"id": 0, "name": "cat"}, {"id": 2, "name": "dog"}]
    parts = {"images": images, "annotations": annotations, "categories": categories}
    return {name: parts[name] for name in order}


def outcome(path, out, **options):
    try:
        result = convert(path, out, on_error="skip", **options)
    except TfrecError as error:
        return str(error)
    files = {name: data for name, data in contents(out).items() if "manifest" not in str(name)}
    return result.notes, result.not_stored, files


@given(
    st.lists(st.tuples(st.integers(0, 119), st.sampled_from(ODDITIES)), max_size=2),
    st.permutations(["images", "annotations", "categories"]),
    st.sampled_from(LAYOUTS),
    st.sampled_from([{}, {"instance_masks": True}, {"box_format": "xyxy"}]),
    st.sampled_from([None, None, None, 9000]),
)
def test_both_ways_give_the_same(tmp_path_factory, odd, order, layout, options, cut):
    root = tmp_path_factory.mktemp("coco")
    cut = None if odd else cut  # of two faults, either may be named
    path = write(root / "a.json", json.dumps(document(root, odd, order), **layout)[:cut])
    outs = tmp_path_factory.mktemp("out")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parser, "_PIECE", 2000)
        in_pieces = outcome(path, outs / "a", from_="coco", **options)
        patch.setattr(parser.CocoParser, "_in_pieces", lambda *_: None)
        assert in_pieces == outcome(path, outs / "b", from_="coco", **options)


def test_plain_annotations_wait_as_a_few_bytes(tmp_path, monkeypatch):
    path = write("a.json", json.dumps(document(tmp_path)))
    monkeypatch.setattr(parser, "_PIECE", 2000)
    parsed, shrink = [], parser.CocoParser._shrink
    monkeypatch.setattr(parser.CocoParser, "_shrink", lambda *a: parsed.append(1) or shrink(*a))
    assert convert(path, "out").records == 6
    assert len(parsed) < 80
