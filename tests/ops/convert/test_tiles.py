"""Tiles put together again are the image, its mask and its objects."""

from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.helpers.common import (
    class_folders,
    contents,
    encoded,
    picture,
    problems,
    shards,
    tf_decode,
    tf_examples,
    write,
)
from tests.helpers.detection import CAT, DOG, HEIGHT, WIDTH, convert, objects_of, write_json
from tests.helpers.labelling import (
    class_mask,
    keypoints_of,
    labelme,
    object_masks,
    shape,
    write_export,
)
from tfrec_cli import TfrecError, verify
from tfrec_cli import convert as convert_with_workers
from tfrec_cli.features.image import render


def tiles(out="out"):
    return {(one["tile/x"][0], one["tile/y"][0]): one for one in tf_examples(shards(out))}


@given(st.integers(12, 120), st.integers(12, 120), st.integers(0, 5), st.sampled_from([1, 6]))
def test_tiles_cover_the_upright_image_and_its_mask(width, height, overlap, orientation):
    image, mask = picture(WIDTH, HEIGHT), picture(WIDTH, HEIGHT, 1, "L")
    (tags := Image.Exif())[0x0112] = orientation
    stored = image.transpose(Image.ROTATE_90) if orientation == 6 else image
    write("images/a.png", encoded(stored, "PNG", exif=tags)), write("masks/a.png", mask)
    convert("images", masks="masks", tile=(width, height), overlap=overlap)
    whole, rows, columns = np.full((HEIGHT, WIDTH, 4), -1), min(height, HEIGHT), min(width, WIDTH)
    for (x, y), tile in tiles().items():
        part = np.dstack([tf_decode(tile["image"][0]), class_mask(tile)])
        assert part.shape[:2] == (rows, columns)
        whole[y : y + rows, x : x + columns] = part
    assert np.array_equal(whole, np.dstack([image, mask]))


def test_boxes_masks_and_points_follow_their_tiles():
    write("set/a.png", picture(WIDTH, HEIGHT))
    box, point = (
        shape("cat", [[30, 20], [70, 40]], group_id=1),
        shape("eye", [[35, 25]], "point", 1),
    )
    write_json("set/a.json", labelme(box, point, image="a.png"))
    convert("set", tile="60x80", overlap=20, instance_masks=True)
    left, right = tiles()[0, 0], tiles()[40, 0]
    assert (objects_of(left), objects_of(right)) == (
        [("cat", 30, 20, 60, 40)],
        [("cat", 0, 20, 30, 40)],
    )
    assert (keypoints_of(left), keypoints_of(right)) == ([{"eye": (35, 25, 2)}], [{}])
    assert object_masks(right)[0][20:40, :30].sum() == object_masks(right)[0].sum() == 600


@pytest.mark.parametrize(
    ("options", "classes", "lost"),
    [
        ({}, [["cat", "dog"], ["dog"]], 0),
        ({"min_visible": 0.5}, [["cat"], ["dog"]], 0),
        ({"min_visible": 0.7}, [["cat"], []], 1),
        ({"min_box": 21}, [["cat"], ["dog"]], 0),
        ({"min_box": 21, "resize": "25x80"}, [[], []], 2),
    ],
)
def test_small_parts_of_boxes_are_dropped_when_asked(options, classes, lost):
    write_export("labelme", "set", {"a": [CAT, DOG]})
    result = convert("set", tile="50x80", instance_masks=True, **options)
    assert [[one[0] for one in objects_of(tile)] for tile in tiles().values()] == classes
    assert [len(object_masks(tile)) for tile in tiles().values()] == list(map(len, classes))
    assert result.not_stored.get("boxes", 0) == lost
    assert not lost or [row["code"] for row in problems("out")] == ["box-small"]


def test_a_rounding_error_puts_no_box_into_the_next_tile():
    write_export("labelme", "set", {"a": [("cat", 10, 20, 50.004, 60)]})
    convert("set", tile="50x80")
    assert [len(objects_of(tile)) for tile in tiles().values()] == [1, 0]


def test_an_image_is_decoded_once(monkeypatch):
    calls, real = [], render.decoded_frame
    monkeypatch.setattr(render, "decoded_frame", lambda *all_: calls.append(1) or real(*all_))
    assert convert(class_folders(each=1), tile=16).records == 12
    assert len(calls) == 2


def test_an_images_tiles_share_a_split_and_have_their_own_ids():
    write_export("labelme", "set", {f"p{number}": [CAT] for number in range(6)})
    options = {"tile": 50, "split_ratio": "train=0.5,val=0.5", "compression": "gzip", "shards": 2}
    options |= {"copies": 2, "transforms": "brightness=-0.2:0.2"}
    assert convert("set", **options).splits == {"train": 24, "val": 12}
    splits = defaultdict(set)
    for split in ("train", "val"):
        examples = tf_examples(shards("out", split), "GZIP")
        assert len({one["image/source_id"][0] for one in examples}) == len(examples)
        for one in examples:
            splits[one["image/filename"][0]].add(split)
    assert [len(own) for own in splits.values()] == [1] * 6
    assert verify("out", deep=True, strict=True).findings == []
    convert_with_workers("set", "again", workers=3, **options)
    assert contents("again") == contents("out")


def test_records_are_cut_like_their_source_and_can_be_changed_afterwards():
    write_export("labelme", "set", {"a": [CAT, DOG]})
    convert("set", "whole"), convert("set", "direct", tile=50), convert("whole", tile=50)
    ours, direct = (
        {at: (one["image/encoded"], objects_of(one)) for at, one in tiles(out).items()}
        for out in ("out", "direct")
    )
    assert ours == direct
    assert convert("direct", "flipped", transforms="flip-left-right").records == 4
    with pytest.raises(TfrecError, match="has it already"):
        convert("direct", tile=20)
    convert("set", "renamed", rename="image/encoded=jpg")
    with pytest.raises(TfrecError, match="choose their keys with --schema"):
        convert("renamed", tile=50)


def test_a_tiled_dataset_grows_by_whole_images():
    write_export("labelme", "set", {"a": [CAT]})
    convert("set", tile=50)
    write_export("labelme", "set", {"b": [DOG]})
    result = convert_with_workers("set", "out", append=True, workers=1)
    assert (result.added, result.already_there) == (4, 1)
    write_export("labelme", "more", {"c": [DOG]})
    convert("more", "cut", tile="50x50")
    assert convert_with_workers("cut", "out", append=True, workers=1).added == 4
    assert len({one["image/source_id"][0] for one in tf_examples(shards("out"))}) == 12


def test_a_pair_is_cut_at_its_own_scale():
    large = picture(WIDTH, HEIGHT)
    write("small/a.png", large.resize((50, 40))), write("large/a.png", large)
    convert("small", pair="large=large", tile=30)
    assert np.array_equal(tf_decode(tiles()[20, 10]["large"][0]), np.asarray(large)[20:, 40:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tile": 20, "overlap": 20}, "less than the tile's 20"),
        ({"overlap": 5}, "--tile, which is not given"),
        ({"min_visible": 0.5}, "nothing is cropped"),
        ({"tile": 20, "min_visible": 50}, "from 0 to 1"),
    ],
)
def test_options_that_make_no_tiles_are_refused(options, message):
    write_export("labelme", "set", {"a": [CAT]})
    with pytest.raises(TfrecError, match=message):
        convert("set", **options)


def sparse_set(root="set", name="a"):
    """Of its 80 tiles of 10 pixels, one has an object."""
    write(f"{root}/{name}.png", picture(WIDTH, HEIGHT, list(name.encode())))
    shapes = [shape("cat", [[32, 22], [38, 28]])] if name == "a" else []
    write_json(f"{root}/{name}.json", labelme(*shapes, image=f"{name}.png"))
    return root


def test_only_a_share_of_the_empty_tiles_is_kept():
    result = convert(sparse_set(), tile=10, empty_tiles=0.25)
    some = set(tiles())
    assert (30, 20) in some
    assert abs(len(some) - 1 - 79 / 4) < 2
    assert result.not_stored == {"empty tiles": 80 - len(some)}
    convert("set", tile=10, empty_tiles=0.5)
    assert some < set(tiles())
    convert("set", tile=10, empty_tiles=0.25, seed=1)
    assert some != set(tiles())
    convert("set", tile=10, empty_tiles=0)
    assert set(tiles()) == {(30, 20)}


def test_an_image_can_give_no_tile_in_a_shard_of_its_own_and_when_it_is_appended():
    for name in "abc":
        sparse_set(name=name)
    assert convert("set", tile=10, empty_tiles=0, shards=3).records == 1
    assert [one for one in verify("out", deep=True).findings if one.severity == "error"] == []
    for name in "cd":
        sparse_set(name=name)
        assert convert_with_workers("set", "out", append=True, workers=1).added == 0
    assert set(tiles()) == {(30, 20)}


def test_a_tile_is_empty_if_its_mask_is_all_zeros():
    (mask := np.zeros((HEIGHT, WIDTH), np.uint8))[25, 35] = 255
    write("images/a.png", picture(WIDTH, HEIGHT)), write("masks/a.png", Image.fromarray(mask))
    convert("images", masks="masks", tile=10, empty_tiles=0, transforms="crop-or-pad=12x12")
    assert set(tiles()) == {(30, 20)}


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"tile": 10, "empty_tiles": 2}, "from 0 to 1"), ({"empty_tiles": 0}, "see --tile")],
)
def test_a_share_of_empty_tiles_needs_tiles(options, cause):
    with pytest.raises(TfrecError, match=cause):
        convert(sparse_set(), **options)
