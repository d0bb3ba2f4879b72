"""LabelMe, CVAT and Label Studio, in the forms that their exporters write."""

import base64
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import encoded, picture, problems, shards, tf_examples, write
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
    voc,
    write_json,
    yolo,
)
from tests.helpers.labelling import (
    cvat,
    cvat_box,
    cvat_image,
    keypoints_of,
    labelme,
    object_masks,
    region,
    shape,
    studio_box,
    task,
    write_export,
)
from tfrec_cli import TfrecError
from tfrec_cli.sources.files.survey import FILES_PEEKED

STROKES = np.array([[1, 1, 0], [1, 1, 1]], np.uint8)


@pytest.mark.parametrize("kind", ["labelme", "cvat", "labelstudio", "kitti", "dota"])
@pytest.mark.parametrize("is_zipped", [False, True])
def test_each_export_is_recognised_and_gives_its_boxes(kind, is_zipped):
    write_export(kind, "set", {"a": [CAT, DOG], "b": [], "c": [DOG]})
    result = convert(shutil.make_archive("set", "zip", "set") if is_zipped else "set")
    assert (result.kind, result.not_stored, result.problems) == (kind, {}, {})
    assert objects() == {"a.jpg": [CAT, DOG], "b.jpg": [], "c.jpg": [DOG]}


def from_labelme(*shapes, **options):
    photo("set/a.jpg"), write_json("set/a.json", labelme(*shapes))
    return convert("set", **options)


def from_cvat(body, labels=("cat", "dog"), **options):
    photo("set/images/a.jpg"), write("set/annotations.xml", cvat(cvat_image(body), labels))
    return convert("set", **options)


def from_studio(*results, **options):
    photo("set/a.jpg"), write_json("set/tasks.json", [task(*results)])
    return convert("set", **options)


def masks():
    return object_masks(records()["a.jpg"])


def test_labelme_shapes_give_their_boxes_and_the_rest_is_counted():
    result = from_labelme(
        shape("cat", [[50, 60], [10, 20]]),
        shape("dog", [[30, 8], [90, 8], [90, 40], [30, 40]]),
        shape("ball", [[50, 40], [56, 48]], "circle", description="red"),
        shape("kite", [[10, 20], [20, 10], [30, 20], [20, 30]], "rotation"),
        shape("leaf", [[1, 2], [9, 4], [5, 8]], None, flags={"difficult": True, "old": False}),
        shape("road", [[0, 0], [9, 9]], "line"),
        shape("spot", [[5, 5]], "point"),
        shape("__ignore__", [[0, 0], [9, 9]]),
    )
    others = [("ball", 40, 30, 60, 50), ("kite", 10, 10, 30, 30), ("leaf", 1, 2, 9, 8)]
    assert objects() == {"a.jpg": [CAT, DOG, *others]}
    assert records()["a.jpg"]["image/object/difficult"] == [0, 0, 0, 0, 1]
    counted = ["circles", "box rotations", "polygons", "lines", "points", "__ignore__ regions"]
    assert result.not_stored == dict.fromkeys([*counted, '"description" fields'], 1)


def test_a_group_joins_outlines_and_gives_points_to_its_object():
    from_labelme(
        shape("p10", [[12, 22]], "point", 0),
        shape("cat", [[10, 20], [20, 20], [20, 30], [10, 30]], "polygon", 0),
        shape("cat", [[40, 50], [50, 50], [50, 60], [40, 60]], "polygon", 0),
        shape("p2", [[45, 55]], "point", 0, difficult=True),
        *[shape("dog", [[30, 8], [90, 40]], group_id=1)] * 2,
        shape("p2", [[50, 20]], "point", 1),
        instance_masks=True,
    )
    assert objects() == {"a.jpg": [CAT, DOG, DOG]}
    assert [mask.sum() for mask in masks()] == [200, 1920, 1920]
    first, *others = keypoints_of(records()["a.jpg"])
    assert (list(first.items()), others) == ([("p2", (45, 55, 1)), ("p10", (12, 22, 2))], [{}, {}])


def packed_runs(runs):
    """Label Studio's brush format, with every run as a repeat whose length has 16 bits."""
    bits = f"{sum(length for _, length in runs):032b}{7:05b}{'1111' * 4}"
    bits += "".join(f"100{length - 1:016b}{value:08b}" for value, length in runs)
    bits += "0" * (-len(bits) % 8)
    return [int(bits[start : start + 8], 2) for start in range(0, len(bits), 8)]


@pytest.mark.parametrize("tool", ["labelme", "cvat", "labelstudio"])
def test_a_painted_mask_lands_on_its_pixels(tool):
    (expected := np.zeros((HEIGHT, WIDTH), np.uint8))[7:9, 5:8] = STROKES
    if tool == "labelme":
        png = base64.b64encode(encoded(Image.fromarray(STROKES), "PNG")).decode()
        from_labelme(shape("cat", [[5, 7], [7, 8]], "mask", mask=png), instance_masks=True)
    elif tool == "cvat":
        mask = '<mask label="cat" rle="0, 2, 1, 3" left="5" top="7" width="3" height="2"/>'
        from_cvat(mask, instance_masks=True)
    else:
        rle = packed_runs([(255 * int(value), 4) for value in expected.ravel()])
        from_studio(region("brushlabels", rle=rle, brushlabels=["cat"]), instance_masks=True)
    assert objects() == {"a.jpg": [("cat", 5, 7, 8, 9)]}
    assert np.array_equal(masks()[0], expected)


def test_labelme_finds_its_image_by_name_then_by_path_then_inside():
    box, inside = shape("cat", [[10, 20], [50, 60]]), encoded(picture(WIDTH, HEIGHT), "PNG")
    data = base64.b64encode(inside).decode()
    renamed, apart = photo("set/train/1.jpg"), photo("set/pictures/old.jpg")
    photo("set/train/2.jpg")
    write_json("set/train/1.json", labelme(box, image="2.jpg", imageData=data))
    write_json("set/val/x.json", labelme(box, image="..\\pictures\\old.jpg"))
    write_json("set/val/1.json", labelme(box, image="C:\\me\\1.jpg", imageData=data))
    assert convert("set").splits == {"train": 1, "val": 2}
    stored = {name: one["image/encoded"][0] for name, one in records().items()}
    assert stored == {"1.jpg": renamed.read_bytes(), "old.jpg": apart.read_bytes(), "1.png": inside}
    assert [(row["code"], row["path"]) for row in problems("out")] == [
        ("unannotated", "set/train/2.jpg")
    ]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('{"shapes": [{"shape_type": ', "not valid JSON"),
        (labelme(shape("cat", [[1, 2]])), "2 or more pairs"),
        (labelme(shape("cat", [[1, 2], [3, None]])), "numbers are expected"),
        (labelme(shape("", [[1, 2], [3, 4]])), "no label"),
    ],
)
def test_a_bad_labelme_file_is_a_bad_sample(document, message):
    write_export("labelme", "set", {"a": [CAT], "b": [CAT]})
    (write if isinstance(document, str) else write_json)("set/a.json", document)
    with pytest.raises(TfrecError, match=rf"set/a.json: .*{message}"):
        convert("set")
    assert convert("set", on_error="skip").records == 1


def test_a_set_of_lines_alone_stops_the_run():
    with pytest.raises(TfrecError, match=r"no place in a record \(1 linestrip\)"):
        from_labelme(shape("crack", [[1, 2], [3, 4], [9, 9]], "linestrip"))
    assert convert("set", unannotated="keep").not_stored == {"linestrips": 1}


@pytest.mark.parametrize("tool", ["labelme", "cvat", "labelstudio"])
def test_tags_alone_are_labels(tool):
    if tool == "labelme":
        photo("set/a.jpg"), write_json("set/a.json", labelme(flags={"cat": False, "dog": True}))
        convert("set")
    elif tool == "cvat":
        from_cvat('<tag label="dog"/>')
    else:
        from_studio({"from_name": "c", "type": "choices", "value": {"choices": ["dog"]}})
    assert tf_examples(shards("out"))[0]["label_name"] == [b"dog"]


def test_cvat_turns_shapes_clockwise_about_their_centre():
    oval = '<ellipse label="dog" cx="50" cy="40" rx="30" ry="10" rotation="90"/>'
    from_cvat(cvat_box("cat", 30, 38, 70, 42, 'rotation="45"') + oval, instance_masks=True)
    assert objects() == {"a.jpg": [("cat", 34.44, 24.44, 65.56, 55.56), ("dog", 40, 10, 60, 70)]}
    bar, ellipse = masks()
    assert (bar[50, 60], bar[30, 60]) == (1, 0)
    assert ellipse.sum() == pytest.approx(np.pi * 300, rel=0.02)


def test_a_cvat_skeleton_has_its_declared_points_and_its_groups_box():
    points = (
        '<points label="right" outside="0" occluded="1" points="40,30"/>'
        '<points label="left" outside="0" occluded="0" points="20,50"/>'
        '<points label="tail" outside="1" occluded="0" points="90,70"/>'
    )
    body = "".join(f'<skeleton label="cat" group_id="{n}">{points}</skeleton>' for n in (0, 1))
    labels = ["cat", *((name, "cat") for name in ("tail", "left", "right"))]
    result = from_cvat(body + cvat_box(*CAT, 'group_id="1"'), labels)
    assert (result.classes, objects()) == ({"cat": 1}, {"a.jpg": [("cat", 20, 30, 40, 50), CAT]})
    example = records()["a.jpg"]
    assert keypoints_of(example) == [{"left": (20, 50, 2), "right": (40, 30, 1)}] * 2
    assert example["image/object/keypoint/text"][:3] == [b"tail", b"left", b"right"]


def test_a_cvat_project_has_a_split_and_a_folder_for_each_subset():
    subsets = {"Train": CAT, "Validation": DOG, "night shots": CAT}
    files = {name: photo(f"set/images/{name}/a.jpg") for name in subsets}
    pages = (cvat_image(cvat_box(*one), more=f'subset="{name}"') for name, one in subsets.items())
    write("set/annotations.xml", cvat("".join(pages), ("owl", "dog", "cat"), "project"))
    assert convert("set").classes == {"owl": 1, "dog": 2, "cat": 3}
    for split, name in zip(("train", "validation", "night_shots"), subsets, strict=True):
        assert objects(split) == {"a.jpg": [subsets[name]]}
        assert records(split)["a.jpg"]["image/encoded"] == [files[name].read_bytes()]


@pytest.mark.slow
def test_all_cvat_jobs_in_a_folder_are_read_however_many_they_are():
    jobs = FILES_PEEKED + 1
    for number in range(jobs):
        photo(f"set/job{number}/images/{number}.jpg")
        page = cvat_image(cvat_box(*CAT), f"{number}.jpg")
        write(f"set/job{number}/annotations.xml", cvat(page))
    result = convert("set")
    assert (result.records, result.not_stored) == (jobs, {})


def test_cvat_tracks_are_boxes_on_their_frames():
    boxes = (cvat_box("", *CAT[1:], f'frame="{n}" outside="{int(n == 2)}"') for n in range(3))
    write("set/annotations.xml", cvat(f'<track id="0" label="cat">{"".join(boxes)}</track>'))
    for number in range(3):
        write(f"set/images/frame_{number:06}.PNG", encoded(picture(WIDTH, HEIGHT), "PNG"))
    assert convert("set").not_stored == {"track ids": 1}
    assert objects() == {"frame_000000": [CAT], "frame_000001": [CAT]}
    assert convert("set", unannotated="keep").records == 3


@pytest.mark.parametrize("kind", ["coco", "voc"])
def test_cvats_other_exports_keep_the_angle_beside_the_box(kind):
    photo("set/a.jpg")
    if kind == "coco":
        document = coco({"a.jpg": [DOG]})
        document["annotations"][0]["attributes"] = {"occluded": False, "rotation": 90.0}
        write_json("set/a.json", document)
    else:
        angle = "<attribute><name>rotation</name><value>90.0</value></attribute>"
        write("set/a.xml", voc(DOG, extra=f"<attributes>{angle}</attributes>"))
    convert("set")
    assert objects() == {"a.jpg": [("dog", 44, 0, 76, 54)]}


@pytest.mark.parametrize("config", ["obj.data", "data.yaml"])
def test_cvats_yolo_exports_have_a_list_for_each_subset(config):
    for subset, one in (("Train", CAT), ("night", DOG)):
        images = f"obj_{subset}_data" if config == "obj.data" else f"images/{subset}"
        photo(f"set/{images}/a.jpg"), write(f"set/{subset}.txt", f"data/{images}/a.jpg\n")
        write(f"set/{images.replace('images', 'labels')}/a.txt", yolo(one))
    if config == "obj.data":
        write("set/obj.names", "cat\ndog\n")
        text = "classes = 2\nTrain = data/Train.txt\nnight = data/night.txt\n"
        text += "names = data/obj.names\nbackup = backup/"
    else:
        text = "Train: Train.txt\nnight: night.txt\nnames: {0: cat, 1: dog}\npath: ."
    write(f"set/{config}", text)
    assert convert("set").not_stored == {}
    assert (objects("train"), objects("night")) == ({"a.jpg": [CAT]}, {"a.jpg": [DOG]})


def test_label_studios_yolo_export_has_its_ids_in_its_notes():
    (
        photo("set/images/a.jpg"),
        write("set/labels/a.txt", yolo(CAT)),
        write("set/classes.txt", "dog\ncat"),
    )
    write_json(
        "set/notes.json", {"categories": [{"id": 1, "name": "dog"}, {"id": 0, "name": "cat"}]}
    )
    convert("set")
    assert objects() == {"a.jpg": [CAT]}


def test_label_studio_turns_a_box_about_its_corner_in_pixels():
    oval = region("ellipselabels", x=50, y=50, radiusX=20, radiusY=10, ellipselabels=["dog"])
    from_studio(studio_box("cat", 50, 10, 90, 30, rotation=90), oval)
    assert objects() == {"a.jpg": [("cat", 30, 10, 50, 50), ("dog", 30, 32, 70, 48)]}


def test_label_studio_joins_the_results_of_a_region_and_its_points():
    box = studio_box(*CAT, "r1")
    box["value"].pop("rectanglelabels")
    label = region("labels", "r1", **box["value"], labels=["cat"])
    point = region("keypointlabels", "k", x=20, y=50, width=1, keypointlabels=["eye"])
    from_studio(point | {"parentID": "r1"}, box | {"type": "rectangle"}, label)
    assert objects() == {"a.jpg": [CAT]}
    assert keypoints_of(records()["a.jpg"]) == [{"eye": (20, 40, 2)}]


@pytest.mark.parametrize(
    ("first", "taken", "why"),
    [
        ({"updated_at": "2024-01-01"}, DOG, "8 is taken, and not 7: it was changed last"),
        ({"updated_at": "2025-01-01"}, CAT, "7 is taken, and not 8: it was changed last"),
        ({"ground_truth": True}, CAT, "7 is taken, and not 8: it is the ground truth"),
    ],
)
def test_of_two_annotations_the_one_that_is_taken_is_named(first, taken, why):
    annotations = [
        {"id": 7, "result": [studio_box(*CAT)]} | first,
        {"id": 8, "result": [studio_box(*DOG)], "updated_at": "2024-06-01"},
        {"id": 9, "result": [], "updated_at": "2026-01-01", "was_cancelled": True},
    ]
    (
        photo("a.jpg"),
        write_json("t.json", [task() | {"annotations": annotations, "predictions": [4]}]),
    )
    counted = ("further annotations", "skipped annotations", "predictions")
    assert convert("t.json").not_stored == dict.fromkeys(counted, 1)
    assert objects() == {"a.jpg": [taken]}
    assert why in problems("out")[0]["message"]


@pytest.mark.parametrize(
    ("address", "file"),
    [
        ("/data/upload/3/1a2b3c4d-my_cat.jpg", "my_cat.jpg"),
        ("/data/upload/3/1a2b3c4d-my_cat.jpg", "1a2b3c4d-my_cat.jpg"),
        ("/data/local-files/?d=pets/my%20cat.jpg", "my cat.jpg"),
        ("https://example.invalid/pets/my%20cat.jpg?token=1", "0f0f0f0f__my%20cat.jpg"),
        ("s3://bucket/pets/cat.jpg", "pets/cat.jpg"),
    ],
)
def test_label_studios_addresses_lead_to_local_files(address, file):
    photo(f"images/{file}"), write_json("t.json", [task(studio_box(*CAT), image=address)])
    convert("t.json", images="images")
    assert list(objects().values()) == [[CAT]]


def test_json_min_and_synced_annotations_are_read_like_the_full_export():
    photo("set/a.jpg")
    value = studio_box(*CAT)["value"] | {"original_width": WIDTH, "original_height": HEIGHT}
    row = {"image": "/data/upload/1/a.jpg", "id": 1, "label": [value], "annotation_id": 1}
    synced = {"id": 5, "result": [studio_box(*CAT)], "task": {"id": 1, "data": {"image": "a.jpg"}}}
    for name, document in (("min.json", [row]), ("5", synced)):
        path = write_json(f"set/{name}", document)
        assert (convert("set").kind, objects()) == ("labelstudio", {"a.jpg": [CAT]})
        path.unlink()


def test_two_images_of_a_tool_never_share_one_file():
    uploads = [
        task(studio_box(*CAT), image=f"/data/upload/1/{n * 8}-a.jpg", number=n) for n in "12"
    ]
    photo("images/a.jpg"), write_json("t.json", uploads)
    pages = (cvat_image(cvat_box(*CAT), more=f'subset="{name}"') for name in ("Train", "Test"))
    write("annotations.xml", cvat("".join(pages), owner="project"))
    for source in ("t.json", "annotations.xml"):
        with pytest.raises(TfrecError, match="this one file is all that was found for"):
            convert(source, images="images")


@pytest.mark.parametrize("other", ["set/cam2/a.jpg", "set/masks/a.png"])
def test_labelme_takes_no_namesake_from_another_folder(other):
    photo(other), write_json("set/cam1/a.json", labelme(shape("cat", [[1, 2], [30, 40]])))
    with pytest.raises(TfrecError, match="no such file"):
        convert("set")
    photo("set/cam1/images/a.jpg")
    assert convert("set").records == 1


def test_label_studios_regions_stay_apart_where_only_ids_or_corners_are_equal():
    tall = ("dog", 10, 20, 50, 70)
    from_studio(studio_box(*CAT, "same"), studio_box(*tall, "same"))
    assert objects() == {"a.jpg": [CAT, tall]}
    values = [studio_box(*one)["value"] for one in (CAT, tall, CAT)]
    write_json("set/tasks.json", [{"image": "a.jpg", "image_id": 4, "label": values}])
    convert("set")
    assert objects() == {"a.jpg": [CAT, tall, CAT]}


def test_the_answers_to_several_questions_are_told_apart():
    answers = {"blurry": "No", "indoor": "Yes"}
    results = (
        {"from_name": q, "type": "choices", "value": {"choices": [a]}} for q, a in answers.items()
    )
    assert list(from_studio(*results).classes) == ["blurry/No", "indoor/Yes"]


def test_label_studios_csv_of_regions_is_refused():
    (
        photo("set/a.jpg"),
        write("set/t.csv", 'annotation_id,image,label\n1,a.jpg,"[{""original_width"": 9}]"'),
    )
    with pytest.raises(TfrecError, match="export it as JSON"):
        convert("set")


def test_label_studios_yolo_export_takes_images_from_elsewhere():
    (
        photo("mine/a.jpg"),
        write("set/labels/1a2b3c4d-a.txt", yolo(DOG)),
        write("set/classes.txt", "cat\ndog"),
    )
    convert("set", images="mine")
    assert objects() == {"a.jpg": [DOG]}


@pytest.mark.parametrize("start", ["data/", "/home/me/darknet/"])
def test_a_list_of_images_at_several_depths_loses_its_foreign_start(start):
    names = ["obj/a", "obj/one/two/three/b"]
    for name in names:
        photo(f"set/{name}.jpg"), write(f"set/{name}.txt", yolo(CAT))
    write("set/train.txt", "".join(f"{start}{name}.jpg\n" for name in names))
    (
        write("set/obj.names", "cat"),
        write("set/obj.data", "train = data/train.txt\nnames = data/obj.names"),
    )
    convert("set")
    assert objects("train") == {"a.jpg": [CAT], "b.jpg": [CAT]}


def test_a_subset_of_any_name_in_cvats_voc_export_is_kept():
    for stem, subset in (("a", "Train"), ("b", "holdout")):
        photo(f"set/JPEGImages/{stem}.jpg"), write(f"set/Annotations/{stem}.xml", voc(CAT))
        (
            write(f"set/ImageSets/Main/{subset}.txt", stem),
            write(f"set/ImageSets/Main/cat_{subset}.txt", f"{stem} 1"),
        )
    write("set/labelmap.txt", "cat:1,2,3::")
    assert convert("set").splits == {"train": 1, "data": 1}


def test_a_table_with_some_of_label_studios_keys_stays_a_table():
    write_json(
        "mail.json", [{"from_name": "A", "to_name": "B", "original_width": 3, "annotations": 1}]
    )
    assert convert("mail.json").kind == "table"
