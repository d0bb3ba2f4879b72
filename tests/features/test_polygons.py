"""Outlines: from each source, through transforms and changes of classes, and out again."""

import json
import math
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from tests.helpers.common import (
    contents,
    encoded,
    manifest,
    picture,
    problems,
    shards,
    tf_decode,
    tf_examples,
    tf_write,
    tfrec,
    write,
)
from tests.helpers.detection import (
    CAT,
    HEIGHT,
    WIDTH,
    coco,
    convert,
    objects_of,
    photo,
    records,
    voc,
    write_json,
)
from tests.helpers.labelling import cvat, cvat_box, cvat_image, labelme, region, shape, task
from tests.helpers.outlines import (
    CLAMP,
    DIAMOND,
    POLYGON,
    TRIANGLE,
    annotation,
    coco_set,
    drawn,
    exported_annotations,
    flat,
    outlines_of,
    runs_of,
    square,
    yolo_rows,
)
from tests.helpers.reading import deep_findings, detection, extracted, inspected, opened
from tfrec_cli import Dataset, TfrecError, UsageError, batches

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")

SIZE = WIDTH, HEIGHT
PAIRS = np.reshape(TRIANGLE, (3, 2))
TURNED = [60, 20, 60, 60, 40, 60, 40, 20]  # the box from (30, 30) to (70, 50), by a quarter turn


def one_record(out="out"):
    (example,) = tf_examples(shards(out))
    return example


def ring_with_hole():
    mask = drawn([square(10, 10, 40)]) & ~drawn([square(20, 20, 10)])
    return mask | drawn([square(70, 60, 5)])


def source_with(kind):
    """A source with one object, and the ring of that."""
    photo("set/a.jpg")
    robndbox = f"<cx>50</cx><cy>40</cy><w>40</w><h>20</h><angle>{math.pi / 2}</angle>"
    match kind:
        case "coco":
            return coco_set(annotation([TRIANGLE])), TRIANGLE
        case "coco turned":
            turned = {"bbox": [30, 30, 40, 20], "attributes": {"occluded": False, "rotation": 90}}
            return coco_set(annotation([TRIANGLE]) | turned | {"segmentation": []}), TURNED
        case "yolo" | "yolo obb" | "yolo scored":
            ring = TRIANGLE if kind == "yolo" else DIAMOND
            row = [0, *(np.reshape(ring, (-1, 2)) / SIZE).flat, *[0.83] * (kind == "yolo scored")]
            write("set/a.txt", " ".join(map(str, row)))
            write("set/data.yaml", "names: [cat]\ntask: segment")
            return "set", ring
        case "labelme":
            write_json("set/a.json", labelme(shape("cat", PAIRS.tolist(), "polygon")))
        case "cvat":
            points = ";".join(f"{x},{y}" for x, y in PAIRS)
            write("set/a.xml", cvat(cvat_image(f'<polygon label="cat" points="{points}"/>')))
        case "cvat turned":
            write("set/a.xml", cvat(cvat_image(cvat_box("cat", 30, 30, 70, 50, 'rotation="90"'))))
            return "set", TURNED
        case "labelstudio":
            value = {"points": (PAIRS / SIZE * 100).tolist(), "polygonlabels": ["cat"]}
            write_json("set/tasks.json", [task(region("polygonlabels", **value))])
        case "via":
            points = {"all_points_x": TRIANGLE[0::2], "all_points_y": TRIANGLE[1::2]}
            own = {"shape_attributes": {"name": "polygon"} | points, "region_attributes": {}}
            write_json("set/via.json", {"a.jpg1": {"filename": "a.jpg", "regions": [own]}})
        case "dota":
            write("set/labelTxt/a.txt", " ".join(map(str, [*DIAMOND, "cat", 0])))
            return "set", DIAMOND
        case "voc turned":
            own = f"<object><name>cat</name><robndbox>{robndbox}</robndbox></object>"
            write("set/a.xml", f"<annotation>{own}</annotation>")
            return "set", TURNED
        case "voc both":
            extra = f"<robndbox>{robndbox}</robndbox>"
            write("set/a.xml", voc(("cat", 40, 20, 60, 60), extra=extra))
            return "set", TURNED
        case "voc polygon alone":
            points = "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in PAIRS)
            own = f"<object><name>cat</name><polygon>{points}</polygon></object>"
            write("set/a.xml", f"<annotation>{own}</annotation>")
        case "table from 0":
            row = ",".join(map(str, ["a.jpg", *DIAMOND, "cat"]))
            return write("set/t.csv", f"image,x0,y0,x1,y1,x2,y2,x3,y3,class\n{row}"), DIAMOND
        case "voc polygon":
            points = "".join(f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>" for n, (x, y) in enumerate(PAIRS))
            write("set/a.xml", voc(("cat", 10, 10, 61, 51), extra=f"<polygon>{points}</polygon>"))
        case "table":
            row = ",".join(map(str, ["a.jpg", *DIAMOND, "cat"]))
            return write("set/t.csv", f"image,x1,y1,x2,y2,x3,y3,x4,y4,class\n{row}"), DIAMOND
    return "set", TRIANGLE


SOURCES = (
    *("coco", "coco turned", "yolo", "yolo obb", "labelme", "cvat", "cvat turned", "labelstudio"),
    *("via", "dota", "voc turned", "voc both", "voc polygon", "table"),
    *("voc polygon alone", "table from 0", "yolo scored"),
)


@pytest.mark.parametrize("kind", SOURCES)
def test_each_source_keeps_its_points_through_every_export(kind):
    source, ring = source_with(kind)
    said = tfrec("convert", source, "-o", "plain").stdout
    assert any("not stored" in line and "--polygons stores" in line for line in said.splitlines())
    assert POLYGON + "x" not in one_record("plain")
    extent = [pick(ring[axis::2]) for pick in (min, max) for axis in (0, 1)]
    assert objects_of(one_record("plain"))[0][1:] == pytest.approx(extent, abs=0.6)
    assert "--polygons" not in tfrec("convert", source, "-o", "out", "--polygons").stdout
    assert [flat(one) for one in outlines_of(one_record())] == [[ring]]
    assert deep_findings("out") == []
    for export in ("coco", "yolo", "images", *["yolo-obb"] * (len(ring) == 8)):
        extracted("out", export, as_=export)
        convert(export, "back", polygons=True)
        assert [flat(one) for one in outlines_of(one_record("back"))] == [[ring]], export


def test_only_a_manifest_with_outlines_is_closed_to_releases_that_would_not_move_them():
    convert(coco_set(annotation([TRIANGLE])), polygons=True)
    tfrec("shard", "out", "-o", "copy")
    convert("out", "bare", without=POLYGON.rstrip("/"))
    assert [manifest(one)["format_version"] for one in ("out", "copy", "bare")] == [2, 2, 1]


def test_a_source_without_outlines_is_refused():
    photo("set/a.jpg")
    write("set/a.xml", voc(CAT))
    with pytest.raises(UsageError, match="--polygons would have no effect: no object"):
        convert("set", polygons=True)


def test_objects_have_any_number_of_rings_and_a_crowd_keeps_its_pixels():
    crowd = annotation(runs_of(ring_with_hole()), iscrowd=1)
    bare = annotation([square(1, 1, 5)]) | {"segmentation": []}
    convert(coco_set(annotation([TRIANGLE, square(70, 5, 9)]), bare, crowd), polygons=True)
    assert one_record()[POLYGON + "num"] == [2, 0, 2]
    assert np.array_equal(drawn(outlines_of(one_record())[2]), ring_with_hole())
    extracted("out", "coco", as_="coco")
    first, second, third = (one["segmentation"] for one in exported_annotations("coco"))
    assert (first, second) == ([TRIANGLE, square(70, 5, 9)], [])
    assert third["size"] == [HEIGHT, WIDTH]
    assert np.array_equal(drawn(third), ring_with_hole())

    notes = extracted("out", "yolo", as_="yolo").notes
    assert "1 object without an outline got the box's corners" in notes
    expected = drawn([TRIANGLE, square(70, 5, 9)]), drawn([square(1, 1, 5)]), ring_with_hole()
    for (_, ring), mask in zip(yolo_rows("yolo"), expected, strict=True):
        assert np.array_equal(drawn([ring.round(3)]), mask)
    assert yaml.safe_load(Path("yolo/data.yaml").read_text())["task"] == "segment"


def test_exports_trace_the_masks_of_records_without_outlines():
    masks = [ring_with_hole(), drawn([DIAMOND])]
    convert(coco_set(*(annotation(runs_of(mask)) for mask in masks)), instance_masks=True)
    for export in ("coco", "yolo", "yolo-obb"):
        assert '"image/object/mask" features' not in extracted("out", export, as_=export).not_stored
    for mask, one, (_, ring) in zip(
        masks, exported_annotations("coco"), yolo_rows("yolo"), strict=True
    ):
        assert isinstance(one["segmentation"], list)
        assert np.array_equal(drawn(one["segmentation"]), mask)
        assert np.array_equal(drawn([ring.round(3)]), mask)
    _, (_, corners) = yolo_rows("yolo-obb")
    assert (
        np.abs(np.sort(corners, axis=0) - np.sort(np.reshape(DIAMOND, (4, 2)), axis=0)).max() <= 1
    )


def test_outlines_go_before_masks_where_records_have_both():
    convert(coco_set(annotation([TRIANGLE])), instance_masks=True, polygons=True)
    extracted("out", "coco", as_="coco")
    assert exported_annotations("coco")[0]["segmentation"] == [TRIANGLE]


def test_yolo_has_poses_or_outlines_and_voc_neither():
    convert(coco_set(annotation([TRIANGLE], keypoints=[30, 20, 2])), polygons=True)
    assert extracted("out", "yolo", as_="yolo").not_stored["outlines"] == 1
    assert len(next(Path("yolo").glob("labels/*/*.txt")).read_text().split()) == 8
    lost = extracted("out", "obb", as_="yolo-obb").not_stored
    assert '"image/object/keypoint/x" features' in lost
    assert [len(ring) for _, ring in yolo_rows("obb")] == [4]
    assert f'"{POLYGON}x" features' in extracted("out", "voc", as_="voc").not_stored


def test_a_turned_box_that_passes_the_edge_is_clipped_and_found_again():
    photo("set/images/a.jpg")
    write("set/labelTxt/a.txt", "15 20 35 40 15 60 -5 40 cat 0")
    convert("set", polygons=True)
    assert {row["code"] for row in problems("out")} == {"box-outside", "polygon-outside"}
    assert (one_record()[POLYGON + "ring_size"], deep_findings("out")) == ([5], [])
    extracted("out", "obb", as_="yolo-obb")
    assert sorted(yolo_rows("obb")[0][1].round(2).tolist()) == [
        [-5, 40],
        [15, 20],
        [15, 60],
        [35, 40],
    ]


def test_a_ring_of_two_points_is_dropped_or_stops_the_run():
    source = coco_set(annotation([TRIANGLE, [20, 20, 21, 21]]))
    convert(source, polygons=True)
    assert flat(outlines_of(one_record())[0]) == [TRIANGLE]
    assert [(row["action"], row["code"]) for row in problems("out")] == [
        ("dropped", "polygon-points")
    ]
    with pytest.raises(TfrecError) as stop:
        convert(source, "strict", polygons=True, bad_boxes="fail")
    assert "outline of box 0 has a ring of fewer" in " ".join(
        [str(stop.value), *stop.value.details]
    )


@pytest.mark.parametrize(
    "ring", [[1, 2, 3, 4, 5], [1, 2, 3, None, 5, 6], [1, 2, 3, 4, 5, 1e300], "x"]
)
def test_a_ring_that_is_no_list_of_points_is_a_bad_sample(ring):
    source = coco_set(annotation([TRIANGLE]) | {"segmentation": [TRIANGLE, ring]})
    said = tfrec("convert", source, "-o", "out", "--polygons", code=1).stderr
    assert "a.jpg" in said and ("outline" in said or "segmentation" in said)


def test_a_crop_cuts_an_outline_in_two_and_its_box_and_area_follow():
    convert(coco_set(annotation([CLAMP], area=2550)), polygons=True, tile="50x80")
    left, right = sorted(tf_examples(shards("out")), key=lambda one: one["tile/x"])
    assert (left[POLYGON + "ring_size"], right[POLYGON + "ring_size"]) == ([8], [4, 4])
    assert np.array_equal(drawn(outlines_of(right)[0], (50, 80)), drawn([CLAMP])[:, 50:])
    assert left["image/object/area"] + right["image/object/area"] == pytest.approx([1350, 1200])


def test_a_box_shrinks_to_what_is_left_and_goes_with_the_last_of_it():
    source = coco_set(annotation([[0, 0, 90, 0, 0, 72]]))
    convert(source, polygons=True, tile="50x40")
    found = {
        (*one["tile/x"], *one["tile/y"]): objects_of(one) for one in tf_examples(shards("out"))
    }
    assert (found[50, 0], found[0, 40]) == ([("cat", 0, 0, 40, 32)],) * 2
    assert found[50, 40] == []
    # The two tips are a fifth of the triangle each, although a quarter of its box lies in them.
    convert(source, polygons=True, tile="50x40", min_visible=0.21)
    assert sum(len(objects_of(one)) for one in tf_examples(shards("out"))) == 1


STEPS = [
    *("flip-left-right", "flip-up-down", "transpose", "central-crop=0.6", "crop-or-pad=70x110"),
    *("crop-or-pad=120x44", "random-crop=30x30", "distorted-crop=0.5"),
]


def painted_set(rng, orientation=1):
    """Three objects, each drawn into one channel of the image."""
    objects = []
    for count in (1, 2, 1):
        rings = (rng.random((rng.integers(3, 9), 2)) * SIZE for _ in range(count))
        objects.append([ring.round(2).ravel().tolist() for ring in rings])
    image = Image.fromarray(np.dstack(list(map(drawn, objects))).astype(np.uint8) * 255)
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = image.transpose(Image.Transpose.ROTATE_90) if orientation == 6 else image
    write("set/a.png", encoded(stored, "PNG", exif=exif))
    entries = [annotation(rings, n + 1) for n, rings in enumerate(objects)]
    classes = [{"id": n + 1, "name": name} for n, name in enumerate("rgb")]
    write_json("set/instances.json", coco({"a.png": ()}, annotations=entries, categories=classes))
    return "set"


def assert_outlines_enclose_their_pixels(example, pixels):
    """But for those on an edge, which pycocotools rounds in its own way."""
    size, labels = pixels.shape[1::-1], list(example["image/object/class/label"])
    by_label = dict(zip(labels, outlines_of(example, size), strict=True))
    for channel in range(3):
        rings, painted = by_label.get(channel + 1, []), pixels[..., channel] > 127
        length = sum(np.hypot(*(np.roll(ring, 1, 0) - ring).T).sum() for ring in rings)
        assert (drawn(rings, size) != painted).sum() <= 2 + 0.2 * length


@pytest.mark.parametrize("seed", range(12))
def test_outlines_follow_the_pixels_from_files_from_records_and_in_the_loaders(seed):
    rng = np.random.default_rng(seed)
    source = painted_set(rng, orientation=6 if seed % 3 == 0 else 1)
    steps = [str(one) for one in rng.choice(STEPS[:6], 2)] + [STEPS[seed % len(STEPS)]]
    convert(source, "whole", polygons=True)
    convert(source, "direct", polygons=True, transforms=steps)
    convert("whole", "edited", transforms=steps)
    convert("whole", "anew", transforms=steps, schema="detection")
    for out in ("whole", "direct", "edited", "anew"):
        example = one_record(out)
        assert_outlines_enclose_their_pixels(example, tf_decode(example["image/encoded"][0]))
        assert [one for one in deep_findings(out) if one.severity == "error"] == []
    (batch,) = batches("whole", batch_size=1, transforms=steps)
    for row in ({key: one[0] for key, one in batch.items()}, Dataset("whole", transforms=steps)[0]):
        assert_outlines_enclose_their_pixels(row, row["image/encoded"])


@pytest.mark.parametrize("options", [{}, {"schema": "detection"}, {"resize": 50}])
def test_a_class_that_is_left_out_takes_its_rings_along(options):
    """Two objects with six points each would also divide evenly."""
    cat, dog = [square(5, 5, 9), square(20, 5, 9)], [DIAMOND]
    convert(coco_set(annotation(cat), annotation(dog, 3)), "both", polygons=True)
    for source in ("both", "set"):
        more = {"polygons": True} if source == "set" else {}
        for name, rings in (("cat", cat), ("dog", dog)):
            convert(source, keep_classes=name, **options, **more)
            assert [flat(one) for one in outlines_of(one_record(), SIZE)] == [rings]


def test_outlines_are_known_without_a_manifest_and_under_other_keys():
    convert(coco_set(annotation([DIAMOND, TRIANGLE]), annotation([CLAMP], 3)), polygons=True)
    bare = write("bare.tfrecord", Path(shards("out")[0]).read_bytes())
    assert inspected(bare).features[POLYGON + "x"]["kind"] == "x"
    convert(bare, "flipped", transforms="flip-up-down", keep_classes="dog")
    expected = (np.reshape(CLAMP, (-1, 2)) * (1, -1) + (0, HEIGHT)).ravel().tolist()
    assert [flat(one) for one in outlines_of(one_record("flipped"))] == [[expected]]
    convert("out", "renamed", rename=f"{POLYGON}y=down")
    convert(
        "renamed", "back", transforms="flip-up-down", keep_classes="dog", rename=f"down={POLYGON}y"
    )
    assert one_record("back")[POLYGON + "y"] == one_record("flipped")[POLYGON + "y"]


def test_another_tools_points_under_the_same_keys_are_not_taken_for_rings():
    record = detection() | {POLYGON + "x": [0.3, 0.5, 0.7], POLYGON + "y": [0.3, 0.4, 0.3]}
    path = tf_write("a.tfrecord", [record])
    assert deep_findings(path) == []
    with pytest.raises(TfrecError, match="--kind"):
        convert(path, transforms="flip-left-right")


def test_sources_with_and_without_outlines_are_merged_and_appended_to():
    convert(coco_set(annotation([TRIANGLE])), "first", polygons=True)
    convert(coco_set(annotation([DIAMOND]), root="plain", name="b.jpg"), "second")
    convert(["first", "second"])
    found = {name: [flat(one) for one in outlines_of(own)] for name, own in records().items()}
    assert found == {"a.jpg": [[TRIANGLE]], "b.jpg": [[]]}
    for source, added in (("plain", 1), ("set", 0)):
        said = tfrec("convert", source, "-o", "first", "--append").stdout
        assert f"added {added}" in said or "up to date" in said
    assert flat(outlines_of(records(out="first")["b.jpg"])[0]) == [DIAMOND]
    assert "polygons" in manifest("first")["recipe"]["reading"]


def test_a_changed_outline_is_a_changed_source():
    convert(coco_set(annotation([DIAMOND])), polygons=True)
    assert convert("set", polygons=True).up_to_date
    reverse = np.reshape(DIAMOND, (4, 2))[::-1].ravel().tolist()
    convert(coco_set(annotation([reverse])), polygons=True)
    assert flat(outlines_of(one_record())[0]) == [reverse]


def outlined(x, y, ring_size=(3,), num=(1,)):
    lists = {"x": x, "y": y, "ring_size": ring_size, "num": num}
    return detection() | {POLYGON + key: list(values) for key, values in lists.items()}


SOUND = [0.25, 0.75, 0.5], [0.25, 0.25, 0.5]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (outlined(*SOUND), []),
        (outlined([], [], [], [0]), []),
        (outlined([0.25, 0.75], [0.25, 0.5], [2]), [("polygon-points", "error")]),
        (outlined([0.25, 1.5, 0.5], SOUND[1]), [("polygon-range", "error")]),
        (outlined([12.0, 36, 24], [8.0, 8, 16]), [("polygon-range", "error")]),
        (outlined([0.25, math.nan, 0.5], SOUND[1]), [("non-finite", "error")]),
        (outlined(SOUND[0], [0.75, 0.75, 1.0]), [("polygon-box", "error")]),
        (outlined(SOUND[0], [0.25, 0.25, 0.7]), [("polygon-box", "warning")]),
        (outlined([0.3, 0.31, 0.3], [0.3, 0.3, 0.31]), [("polygon-box", "warning")]),
        (outlined(*SOUND, [4]), [("box-lists", "error")]),
        (outlined(*SOUND, [4, -1], [2]), [("box-lists", "error")]),
        (outlined(*SOUND, num=[1, 0]), [("box-lists", "error")]),
        (outlined(SOUND[0], [0.25, 0.5]), [("box-lists", "error")]),
    ],
)
def test_verify_judges_outlines_and_drawing_survives_them(record, expected):
    path = tf_write("a.tfrecord", [record])
    assert sorted({one[:2] for one in deep_findings(path)}) == expected
    assert extracted(path, draw=True).files
    inspected(path, html="page.html")


def test_a_broken_outline_is_not_moved():
    path = tf_write("a.tfrecord", [outlined(*SOUND, [4])])
    said = tfrec("convert", path, "-o", "out", "-t", "flip-left-right", code=1).stderr
    assert "the lists of its outlines do not add up" in said


def test_outlines_are_drawn():
    write("set/a.png", Image.new("RGB", SIZE))
    write_json("set/instances.json", coco({"a.png": ()}, annotations=[annotation([DIAMOND])]))
    convert("set", polygons=True)
    extracted("out", "look", draw=True)
    shown = opened("look/data/a.png").max(axis=2)
    assert shown[50, 59] > shown[40, 50] > shown[55, 66] == 0  # its edge, inside, and a corner


def test_listing_holds_no_outlines_in_memory():
    def peak(points):
        ring = np.random.default_rng(0).uniform(10, 70, points * 2).round(2).tolist()
        names = [f"{number}.jpg" for number in range(250)]
        for name in names:
            write(f"set/{name}", image)
        entries = [annotation([ring], image_id=n % 250 + 1) for n in range(1000)]
        write("set/instances.json", json.dumps(coco(dict.fromkeys(names, ()), annotations=entries)))
        tracemalloc.start()
        convert("set", polygons=True, dry_run=True)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most, Path("set/instances.json").stat().st_size

    image = encoded(picture(*SIZE))
    (small, small_file), (large, large_file) = peak(1200), peak(3600)
    assert large - small < (large_file - small_file) / 10


def test_a_cut_along_an_edge_of_a_stored_outline_leaves_no_sliver():
    hook = [0, 0, 100, 0, 100, 10, 30, 10, 30, 80, 0, 80]
    convert(coco_set(annotation([hook])), "whole", polygons=True)
    assert one_record("whole")["image/object/area"] == pytest.approx([3100])
    for source, options in (("set", {"polygons": True}), ("whole", {})):
        convert(source, transforms="crop-or-pad=40x80", **options)
        assert objects_of(one_record()) == [("cat", 0, 0, 40, 10)]
        assert one_record()["image/object/area"] == pytest.approx([400])


def test_a_click_on_the_edge_is_moved_onto_it():
    convert(coco_set(annotation([[15, 20, 35, 40, 15, 60, -0.6, 40]])), polygons=True)
    assert flat(outlines_of(one_record())[0]) == [[15, 20, 35, 40, 15, 60, 0, 40]]


def test_the_box_around_an_outline_is_clipped_with_it():
    convert(coco_set(annotation([[-60, 5, 10, 70, 5, 75, -65, 10]])), polygons=True)
    assert (objects_of(one_record()), deep_findings("out")) == ([("cat", 0, 60.71, 10, 75)], [])


@pytest.mark.parametrize("options", [{"polygons": True}, {"schema": "deeplab"}])
def test_outlines_in_another_unit_than_their_boxes_stop_the_run(options):
    sound = annotation([DIAMOND])
    stray = sound | {"segmentation": [[0.5, 0.25, 0.7, 0.5, 0.3, 0.5]]}
    convert(coco_set(sound, sound, stray), **options)
    assert [(row["action"], row["code"]) for row in problems("out")] == [("suspect", "polygon-box")]
    with pytest.raises(TfrecError, match="3 of 3 outlines are not where their boxes are"):
        convert(coco_set(stray, stray, stray), **options)


@pytest.mark.parametrize("spelled", [TRIANGLE, PAIRS.tolist(), [PAIRS.tolist()]])
def test_a_ring_may_be_flat_or_in_pairs(spelled):
    convert(coco_set(annotation([TRIANGLE]) | {"segmentation": spelled}), polygons=True)
    assert flat(outlines_of(one_record())[0]) == [TRIANGLE]


def test_the_option_may_be_given_for_records_and_containers_that_have_outlines():
    pytest.importorskip("pyarrow")
    convert(coco_set(annotation([TRIANGLE])), "first", polygons=True)
    extracted("first", "hub", as_="parquet")
    files = coco_set(annotation([DIAMOND]), root="more", name="b.jpg")
    for source in ("first", "hub"):
        convert([source, files], polygons=True)
        found = {name: flat(outlines_of(own)[0]) for name, own in records().items()}
        assert found == {"a.jpg": [TRIANGLE], "b.jpg": [DIAMOND]}
    with pytest.raises(UsageError, match="no object of the source has an outline"):
        convert(convert(files, "plain").out, polygons=True)


@pytest.mark.parametrize("export", ["coco", "yolo", "yolo-obb", "voc"])
def test_an_export_for_detectors_can_be_replaced(export):
    convert(coco_set(annotation([TRIANGLE])), polygons=True)
    extracted("out", "export", as_=export)
    first = contents("export")
    with pytest.raises(TfrecError, match="to replace the earlier export"):
        extracted("out", "export", as_=export)
    extracted("out", "export", as_=export, overwrite=True)
    assert contents("export") == first


@pytest.mark.parametrize("options", [{"polygons": True}, {"schema": "deeplab"}])
@pytest.mark.parametrize("scale", [0.01, 0.5])
def test_an_outline_that_is_scaled_down_stops_the_run_although_its_box_is_large(options, scale):
    ring = square(20, 20, 50)
    stray = annotation([ring]) | {"segmentation": [[one * scale for one in ring]]}
    with pytest.raises(TfrecError, match="3 of 3 outlines are not where their boxes are"):
        convert(coco_set(stray, stray, stray), **options)


@pytest.mark.parametrize("shift", range(0, 30, 4))
def test_convert_reports_the_outlines_that_verify_calls_errors(shift):
    moved = annotation([square(30, 25, 25)]) | {"segmentation": [square(30 + shift, 25, 25)]}
    convert(coco_set(moved), polygons=True)
    errors = [one[0] for one in deep_findings("out") if one.severity == "error"]
    rows = problems("out") if Path("out/problems.jsonl").exists() else []
    assert [row["code"] for row in rows] == errors == ["polygon-box"] * (shift > 14)


@pytest.mark.parametrize("stored", [False, True])
def test_a_tile_keeps_the_part_of_an_outline_that_passes_its_box(stored):
    source = coco_set(annotation([square(14, 10, 40)]) | {"bbox": [14, 10, 35, 40]})
    source = convert(source, "whole", polygons=True).out if stored else source
    convert(source, polygons=True, tile="50x80", empty_tiles=0)
    left, right = sorted(tf_examples(shards("out")), key=lambda one: one["tile/x"])
    assert objects_of(left) + objects_of(right) == [("cat", 14, 10, 50, 50), ("cat", 0, 10, 4, 50)]
    assert (right["image/object/area"], deep_findings("out")) == (pytest.approx([160]), [])


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("key", ["x", "ring_size", "num"])
def test_one_list_of_the_outlines_cannot_be_left_out_alone(key, stored):
    source = coco_set(annotation([TRIANGLE]))
    source = convert(source, "whole", polygons=True).out if stored else source
    with pytest.raises(UsageError, match="keep all 4 lists") as stop:
        convert(source, polygons=True, without=POLYGON + key)
    convert(source, polygons=True, without=f"{POLYGON}{key},{str(stop.value).split()[-1]}")
    assert deep_findings("out") == []


def test_an_object_of_which_a_crop_leaves_only_a_line_is_dropped():
    source = coco_set(annotation([square(5, 5, 20), [50, 30, 55, 30, 60, 30]]))
    convert(source, polygons=True, transforms="crop-or-pad=40x80")
    assert (objects_of(one_record()), deep_findings("out")) == ([], [])
