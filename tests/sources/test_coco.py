"""COCO JSON, in the layouts of the download and of the usual export tools."""

import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from tests.helpers.advice import follow
from tests.helpers.common import problems, tf_decode, tfrec, write
from tests.helpers.detection import (
    CAT,
    DOG,
    HEIGHT,
    WIDTH,
    coco,
    convert,
    objects,
    photo,
    records,
    write_json,
)
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.sources.files.survey import FILES_PEEKED

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def one_image(**fields):
    """A set of one photo with one cat, whose annotation has these fields changed."""
    document = coco({"a.jpg": [CAT]})
    document["annotations"][0] |= fields
    photo("set/a.jpg")
    return write_json("set/coco.json", document)


@pytest.mark.parametrize(
    ("annotation", "image", "split"),
    [
        ("annotations/instances_train2017.json", "train2017/a.jpg", "train"),
        ("annotations/instances_val2017.json", "images/val2017/a.jpg", "val"),
        ("valid/_annotations.coco.json", "valid/a.jpg", "valid"),  # Roboflow
        ("annotations/instances_default.json", "images/a.jpg", "data"),  # CVAT
        ("annotations/instances_default.json", "images/default/a.jpg", "data"),
        ("annotations/instances_Train.json", "images/Train/a.jpg", "train"),
        ("annotations/person_keypoints_default.json", "images/a.jpg", "data"),
        ("labels.json", "data/a.jpg", "data"),  # FiftyOne
        ("validation/labels.json", "validation/data/a.jpg", "validation"),
        ("result.json", "images/a.jpg", "data"),  # Label Studio
    ],
)
@pytest.mark.parametrize("give_root", [True, False])
def test_exports_convert_from_their_root_or_their_file(annotation, image, split, give_root):
    photo(f"set/{image}")
    path = write_json(f"set/{annotation}", coco({"a.jpg": [CAT, DOG]}))
    result = convert("set" if give_root else path)
    assert (result.kind, result.splits) == ("coco", {split: 1})
    assert objects() == {"a.jpg": [CAT, DOG]}


def test_ids_keep_their_gaps_and_crowds_areas_and_image_ids_are_stored():
    document = coco({"a.jpg": [CAT, DOG]})
    document["annotations"][1] |= {"iscrowd": 1, "area": 777.5}
    document["images"][0]["id"] = 139
    for entry, spelling in zip(document["annotations"], ("139", 139.0), strict=True):
        entry["image_id"] = spelling
    photo("a.jpg")
    convert(write_json("coco.json", document))
    record = records()["a.jpg"]
    assert record["image/object/class/label"] == [1, 3]
    assert record["image/object/is_crowd"] == [0, 1]
    assert record["image/object/area"] == [40 * 40, 777.5]
    assert record["image/source_id"] == [b"139"]


def test_roboflows_project_category_is_no_class():
    categories = [
        {"id": 0, "name": "cat", "supercategory": "none"},
        {"id": 1, "name": " cat ", "supercategory": "cat"},
    ]
    photo("a.jpg")
    result = convert(write_json("coco.json", coco({"a.jpg": [CAT]}, categories=categories)))
    assert result.classes == {"cat": 1}


def test_a_real_class_with_id_0_shifts_all_ids_and_says_so():
    document = coco({"a.jpg": [CAT]}, categories=[{"id": 0, "name": "cat"}, {"id": 1, "name": "b"}])
    document["annotations"][0]["category_id"] = 0
    photo("a.jpg")
    result = convert(write_json("coco.json", document))
    assert result.classes == {"cat": 1, "b": 2}
    assert records()["a.jpg"]["image/object/class/label"] == [1]
    assert any("shifted" in note for note in result.notes)


def test_images_without_objects_are_kept_unless_asked_otherwise():
    photo("a.jpg"), photo("b.jpg")
    path = write_json("coco.json", coco({"a.jpg": [CAT], "b.jpg": []}))
    assert convert(path).unannotated == 1
    assert objects() == {"a.jpg": [CAT], "b.jpg": []}
    assert convert(path, unannotated="skip").records == 1


def test_lvis_names_its_images_by_their_address():
    photo("set/val2017/a.jpg")
    images = [{"id": 1, "coco_url": "http://example.org/val2017/a.jpg"}]
    convert(write_json("set/lvis_v1_val.json", coco({"a.jpg": [CAT]}, images=images)))
    assert objects("val") == {"a.jpg": [CAT]}


def test_a_split_whose_images_were_not_downloaded_is_an_error_with_a_way_out():
    photo("set/val2017/a.jpg")
    write_json("set/annotations/instances_val2017.json", coco({"a.jpg": [CAT]}))
    write_json("set/annotations/instances_train2017.json", coco({"b.jpg": [CAT]}))
    stop = tfrec("convert", "set", "-o", "out", "--overwrite", code=1)
    for way in ("go on without it", "skip each image"):
        follow(stop, way)
        assert objects() == {"a.jpg": [CAT]}


def test_a_polygon_without_a_box_gives_the_box_around_it():
    convert(one_image(bbox=[], segmentation=[[10, 20, 50, 25, 30, 60]]))
    assert objects() == {"a.jpg": [CAT]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": [{"file_name": "a.jpg"}]}, r'images\[0\] has no "id"'),
        ({"images": [{"id": 1}]}, 'image 1 has no "file_name"'),
        ({"images": [{"id": 1, "file_name": "a.jpg"}] * 2}, "two images have this id"),
        ({"images": []}, 'image 1: it has 1 annotation, but is not in "images"'),
        ({"annotations": {"1": []}}, '"annotations" is not a list'),
        ({"annotations": [7]}, r'annotations\[0\] has no "image_id"'),
        ({"annotations": [{"image_id": 1, "caption": "a cat"}]}, "have no boxes"),
        ({"categories": [{"id": 1, "name": ""}]}, r'categories\[0\] has no "name"'),
        ({"categories": []}, 'category_id 1, which "categories" lacks'),
        ({"categories": [{"id": "x", "name": "cat"}]}, "not a whole number"),
    ],
)
def test_a_malformed_file_is_refused_with_the_place(changes, message):
    photo("a.jpg")
    with pytest.raises(TfrecError, match=rf"coco\.json: .*{message}"):
        convert(write_json("coco.json", coco({"a.jpg": [CAT]}, **changes)))


@pytest.mark.parametrize("bbox", [[1, 2, 3], [1, 2, 3, None], "1234", {"x": 1}, [1, 2, 3, "x"]])
def test_a_box_that_is_not_four_numbers_is_refused(bbox):
    with pytest.raises(TfrecError, match=r"image 1: a\.jpg: a box needs four numbers"):
        convert(one_image(bbox=bbox))


def test_a_cut_file_is_refused_with_its_line():
    with pytest.raises(TfrecError, match=r"coco\.json:\d+: not valid JSON"):
        convert(write("coco.json", json.dumps(coco({"a.jpg": [CAT]}), indent=1)[:-40]))


def test_two_files_for_one_split_are_named():
    for year in (2014, 2017):
        write_json(f"set/annotations/instances_train{year}.json", coco({}))
    with pytest.raises(TfrecError, match=r"train2014.*train2017"):
        convert("set")


def test_instance_masks_equal_pycocotools_for_polygons_and_both_kinds_of_runs():
    chance = np.random.default_rng(0)
    shapes, expected = [], []
    for _ in range(12):
        polygons = chance.uniform(-5, 105, (chance.integers(1, 4), 10)).round(2).tolist()
        runs = coco_mask.merge(coco_mask.frPyObjects(polygons, HEIGHT, WIDTH))
        edges = np.sort(chance.integers(0, WIDTH * HEIGHT, chance.integers(1, 400)))
        plain = {"size": [HEIGHT, WIDTH], "counts": np.diff([0, *edges, WIDTH * HEIGHT]).tolist()}
        packed = coco_mask.frPyObjects(plain, HEIGHT, WIDTH)
        shapes += [polygons, plain, packed | {"counts": packed["counts"].decode()}]
        expected += map(coco_mask.decode, (runs, packed, packed))
    document = coco({"a.jpg": [CAT] * len(shapes)})
    for entry, shape in zip(document["annotations"], shapes, strict=True):
        entry["segmentation"] = shape
    photo("a.jpg")
    convert(write_json("coco.json", document), instance_masks=True)
    stored = [tf_decode(png, 1)[..., 0] for png in records()["a.jpg"]["image/object/mask"]]
    assert np.array_equal(stored, expected)


def test_a_dropped_box_takes_its_mask_with_it():
    document = coco({"a.jpg": [("cat", 5, 5, 5, 9), DOG]})
    document["annotations"][0]["segmentation"] = [[5, 5, 5, 9, 5, 7]]
    document["annotations"][1]["segmentation"] = [[30, 8, 90, 8, 90, 40, 30, 40]]
    photo("a.jpg")
    convert(write_json("coco.json", document), instance_masks=True)
    (mask,) = records()["a.jpg"]["image/object/mask"]
    assert tf_decode(mask, 1).sum() == 60 * 32
    assert [row["action"] for row in problems("out")] == ["dropped"]


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ([], "no polygon"),
        ([[1, 2, 3, 4]], "no polygon"),
        ([[0, 0, 1e12, 0, 5, 5]], "far outside"),
        ([[0, 0, "x", 0, 5, 5]], "expected pairs of x and y"),
        ({"size": [WIDTH, HEIGHT], "counts": [WIDTH * HEIGHT]}, "is not the image's"),
        ({"size": [HEIGHT, WIDTH], "counts": [10, 20]}, "do not add up"),
        ({"size": [HEIGHT, WIDTH], "counts": [-10, WIDTH * HEIGHT + 10]}, "do not add up"),
        ({"size": [HEIGHT, WIDTH], "counts": "52"}, "do not add up"),
        ({"size": [HEIGHT, WIDTH], "counts": "b'52'"}, "not compressed run lengths"),
    ],
)
def test_an_unusable_segmentation_is_refused(shape, cause):
    with pytest.raises(TfrecError, match=f"image 1: .*segmentation is unusable: .*{cause}"):
        convert(one_image(segmentation=shape), instance_masks=True)


def test_a_split_is_found_after_many_other_json_files():
    for split in ("train", "valid"):
        photo(f"set/{split}/a.jpg")
        write_json(f"set/{split}/_annotations.coco.json", coco({"a.jpg": [CAT]}))
    for number in range(FILES_PEEKED):
        write_json(f"set/train/camera{number}.json", {"exposure": number})
    convert("set")
    assert objects("train") == objects("valid") == {"a.jpg": [CAT]}


def test_a_captions_file_leads_to_the_instances_beside_it():
    photo("set/a.jpg"), write_json("set/instances_val.json", coco({"a.jpg": [CAT]}))
    captions = coco({"a.jpg": []}, annotations=[{"image_id": 1, "caption": "a cat"}])
    path = write_json("set/captions_val.json", captions)
    follow(tfrec("convert", path, "-o", "out", code=1))
    assert objects() == {"a.jpg": [CAT]}
