"""`--schema deeplab` paints class masks from outlines and from objects' masks."""

import numpy as np
import pytest

from tests.helpers.common import manifest, problems, shards, tf_examples, tfrec, write
from tests.helpers.detection import CAT, convert, photo, records, voc, write_json
from tests.helpers.labelling import class_mask, cvat, cvat_image, labelme, painted, shape
from tests.helpers.outlines import (
    CLAMP,
    DIAMOND,
    TRIANGLE,
    annotation,
    coco_set,
    drawn,
    runs_of,
    square,
)
from tests.helpers.reading import deep_findings
from tfrec_cli import TfrecError, UsageError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def mask_from(source, out="out", **options):
    convert(source, out, schema="deeplab", **options)
    (example,) = tf_examples(shards(out))
    return class_mask(example)


def layers(*pairs):
    mask = np.zeros((80, 100), np.uint8)
    for value, ring in pairs:
        mask[drawn([ring])] = value
    return mask


def labelme_set(*pairs, root="set", name="a"):
    photo(f"{root}/{name}.jpg")
    shapes = (shape(label, np.reshape(ring, (-1, 2)).tolist(), "polygon") for label, ring in pairs)
    write_json(f"{root}/{name}.json", labelme(*shapes, image=f"{name}.jpg"))
    return root


@pytest.mark.parametrize("stored", [None, "polygons", "instance_masks"])
def test_later_objects_cover_earlier_ones_as_pycocotools_draws_them(stored):
    source = coco_set(annotation([CLAMP], 3), annotation([TRIANGLE]))
    if stored:
        source = convert(source, "records", **{stored: True}).out
    assert np.array_equal(mask_from(source), layers((3, CLAMP), (1, TRIANGLE)))
    assert manifest("out")["classes"] == {"background": 0, "cat": 1, "dog": 3}
    assert not manifest("out")["features"]["image/segmentation/class/encoded"].get("optional")
    assert deep_findings("out") == []


def test_an_object_is_not_hidden_by_a_larger_one_and_a_crowd_lies_beneath():
    cup, table, edge = square(20, 20, 10), square(10, 10, 40), square(45, 45, 20)
    source = coco_set(annotation([cup]), annotation([edge]), annotation([table], 3))
    assert np.array_equal(mask_from(source), layers((1, edge), (3, table), (1, cup)))
    source = coco_set(annotation([edge]), annotation(runs_of(drawn([table])), 3, iscrowd=1))
    assert np.array_equal(mask_from(source), layers((3, table), (1, edge)))


def test_an_object_without_an_outline_is_ignored_where_no_other_lies():
    bare = annotation([square(20, 20, 30)], 3) | {"segmentation": []}
    source = coco_set(annotation([DIAMOND]), bare)
    expected = layers((255, square(20, 20, 30)), (1, DIAMOND))
    assert np.array_equal(mask_from(source), expected)
    assert [row["code"] for row in problems("out")] == ["no-outline"]
    assert np.array_equal(mask_from(convert(source, "records", polygons=True).out), expected)


def test_labelmes_own_labels_and_its_list_of_classes():
    pairs = ("dog", CLAMP), ("_background_", square(22, 12, 5)), ("__ignore__", DIAMOND)
    source = labelme_set(*pairs, ("cat", square(45, 35, 4)))
    names = write("labels.txt", "__ignore__\n_background_\ndog\neel\ncat\n")
    expected = layers((1, CLAMP), (0, square(22, 12, 5)), (255, DIAMOND), (3, square(45, 35, 4)))
    assert np.array_equal(mask_from(source, classes=names), expected)
    assert manifest("out")["classes"] == {"_background_": 0, "dog": 1, "eel": 2, "cat": 3}
    assert convert(source, polygons=True).not_stored == {
        "_background_ regions": 1,
        "__ignore__ regions": 1,
    }


def test_a_set_with_nothing_but_ignored_regions_is_told_so():
    with pytest.raises(TfrecError, match=r"no place in a record \(1 __ignore__ region\)"):
        convert(labelme_set(("__ignore__", DIAMOND)))


def test_masks_follow_transforms_and_classes():
    source = labelme_set(("cat", TRIANGLE), ("dog", square(70, 50, 9)), ("eel", square(2, 60, 9)))
    options = {"drop_classes": "cat", "map_class": "eel=dog", "transforms": "flip-left-right"}
    expected = layers((1, square(70, 50, 9)), (1, square(2, 60, 9)))
    assert np.array_equal(mask_from(source, **options), expected[:, ::-1])
    assert manifest("out")["classes"] == {"background": 0, "dog": 1}


def test_appended_objects_get_the_datasets_ids_and_an_empty_image_is_background():
    mask_from(labelme_set(("dog", TRIANGLE)))
    labelme_set(("cat", DIAMOND), ("dog", square(1, 1, 5)), root="more", name="b")
    tfrec("convert", labelme_set(root="more", name="c"), "-o", "out", "--append")
    assert manifest("out")["classes"] == {"background": 0, "dog": 1, "cat": 2}
    masks = {name: class_mask(one) for name, one in records().items()}
    assert np.array_equal(masks["b.jpg"], layers((2, DIAMOND), (1, square(1, 1, 5))))
    assert not masks["c.jpg"].any()


def test_boxes_alone_are_painted_only_on_request():
    photo("set/a.jpg")
    write_json("set/a.json", labelme(shape("cat", [[10, 10], [30, 30]])))
    with pytest.raises(UsageError, match="has only boxes"):
        mask_from("set")
    assert np.array_equal(mask_from("set", polygons=True), layers((1, square(10, 10, 20))))
    photo("voc/a.jpg")
    write("voc/a.xml", voc(CAT))
    with pytest.raises(UsageError, match="needs masks or outlines"):
        mask_from("voc")


def test_files_of_masks_go_before_outlines_and_the_two_are_not_mixed():
    source, own = labelme_set(("cat", TRIANGLE)), painted([CAT], {"cat": 7})
    write("masks/a.png", own)
    assert np.array_equal(mask_from(source, "files", masks="masks"), own)
    assert manifest("files")["classes"] == {}  # the ids of the boxes say nothing about its values
    with pytest.raises(TfrecError, match="files has class masks and set has outlines"):
        mask_from(["files", source])


def test_a_class_cannot_have_the_value_of_ignored_pixels():
    names = write("labels.txt", "\n".join(["background", *(f"c{n}" for n in range(1, 300))]))
    with pytest.raises(TfrecError, match='"c255" has the id 255, which masks keep for ignored'):
        mask_from(labelme_set(("c1", TRIANGLE)), classes=names)


def test_tiles_are_empty_by_their_masks():
    convert(
        labelme_set(("cat", [0, 0, 90, 0, 0, 72])), schema="deeplab", tile="50x40", empty_tiles=0
    )
    found = tf_examples(shards("out"))
    assert len(found) == 3
    assert all(class_mask(one).any() for one in found)


@pytest.mark.parametrize("options", [{}, {"schema": "deeplab"}])
def test_the_background_stays_0_when_masks_are_merged(options):
    mask_from(labelme_set(("cat", TRIANGLE)), "first")
    names = write("labels.txt", "__ignore__\n_background_\nant\n")
    mask_from(labelme_set(("ant", DIAMOND), root="more", name="b"), "second", classes=names)
    convert(["first", "second"], **options)
    assert manifest("out")["classes"] == {"background": 0, "ant": 1, "cat": 2}
    masks = {name: class_mask(one) for name, one in records().items()}
    assert np.array_equal(masks["a.jpg"], layers((2, TRIANGLE)))
    assert np.array_equal(masks["b.jpg"], layers((1, DIAMOND)))


@pytest.mark.parametrize("name", ["background", "cat"])
@pytest.mark.parametrize("has_list", [False, True])
def test_an_object_of_the_background_is_painted_0(name, has_list):
    source = labelme_set(("dog", CLAMP), ("ant", square(1, 1, 5)), (name, square(22, 12, 5)))
    options = {"map_class": "cat=background"} if name == "cat" else {}
    options |= {"classes": write("labels.txt", "background\nant\ndog")} if has_list else {}
    expected = layers((2, CLAMP), (1, square(1, 1, 5)), (0, square(22, 12, 5)))
    assert np.array_equal(mask_from(source, **options), expected)
    assert manifest("out")["classes"] == {"background": 0, "ant": 1, "dog": 2}


def test_cvats_layers_give_the_order():
    photo("set/a.jpg")
    body = ""
    for label, ring, layer in (("cat", square(10, 10, 20), 5), ("dog", square(25, 25, 20), -1)):
        points = ";".join(f"{x},{y}" for x, y in np.reshape(ring, (4, 2)))
        body += f'<polygon label="{label}" points="{points}" z_order="{layer}"/>'
    write("set/a.xml", cvat(cvat_image(body)))
    expected = layers((2, square(25, 25, 20)), (1, square(10, 10, 20)))
    assert np.array_equal(mask_from("set"), expected)


@pytest.mark.parametrize("stored", [False, True])
def test_samples_are_chosen_by_their_objects(stored):
    labelme_set(("cat", TRIANGLE))
    source = labelme_set(("dog", DIAMOND), name="b")
    source = convert(source, "records", polygons=True).out if stored else source
    assert np.array_equal(mask_from(source, where="label=dog"), layers((2, DIAMOND)))


def test_a_class_that_is_0_in_all_masks_stays_so_whatever_its_name():
    mask_from(labelme_set(("cat", TRIANGLE)), "cats")
    mask_from(labelme_set(("ant", DIAMOND), root="more", name="b"), "ants")
    sources = [convert(one, f"{one}2", map_class="background=soil").out for one in ("cats", "ants")]
    assert convert(sources).classes == {"soil": 0, "ant": 1, "cat": 2}


def test_objects_called_background_can_be_given_a_class():
    source = labelme_set(("background", TRIANGLE))
    assert np.array_equal(mask_from(source, map_class="background=sky"), layers((1, TRIANGLE)))
    assert manifest("out")["classes"] == {"background": 0, "sky": 1}


@pytest.mark.parametrize("last", ["cat", "eel"])
def test_another_object_may_lie_between_the_shapes_of_a_group(last):
    rings = square(5, 5, 30), square(25, 10, 30), square(45, 15, 30)
    shapes = [
        shape(label, np.reshape(ring, (4, 2)).tolist(), "polygon") | {"group_id": group}
        for label, ring, group in zip(("cat", "dog", last), rings, (1, None, 1), strict=True)
    ]
    photo("set/a.jpg")
    write_json("set/a.json", labelme(*shapes))
    expected = layers(*zip((1, 2, 1 if last == "cat" else 3), rings, strict=True))
    assert np.array_equal(mask_from("set"), expected)
    if last == "eel":
        assert np.array_equal(mask_from(convert("set", "records", polygons=True).out), expected)


def test_a_class_called_ignore_is_painted_255():
    source = labelme_set(("cat", TRIANGLE), ("dog", square(70, 50, 9)))
    expected = layers((255, TRIANGLE), (1, square(70, 50, 9)))
    assert np.array_equal(mask_from(source, map_class="cat=__ignore__"), expected)
    assert manifest("out")["classes"] == {"background": 0, "dog": 1}
    names = write("labels.txt", "__ignore__\n_background_\ndog\ncat\n")
    stored = convert(source, "records", polygons=True, classes=names).out
    mask_from(stored)
    assert "__ignore__" not in manifest("out")["classes"]
    assert np.array_equal(mask_from(stored, classes=names), mask_from(source, classes=names))


def test_an_outline_is_painted_although_its_box_is_empty():
    empty = {"bbox": [0, 0, 0, 0]}
    bare = annotation([DIAMOND]) | empty | {"segmentation": []}
    source = coco_set(annotation([TRIANGLE]) | empty, bare, annotation([square(70, 50, 9)], 3))
    assert np.array_equal(mask_from(source), layers((1, TRIANGLE), (3, square(70, 50, 9))))
