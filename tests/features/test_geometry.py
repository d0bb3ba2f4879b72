"""Boxes and masks stay on their objects through EXIF, every fit and every geometric transform."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from tests.helpers import sweeps
from tests.helpers.common import encoded, problems, shards, tf_decode, tf_examples, write
from tests.helpers.detection import CAT, HEIGHT, WIDTH, convert, pixel_boxes, write_json, yolo
from tfrec_cli.core.values import CHOICES

ORIENTATION_TAG = 0x0112
# What turns an upright picture into the pixels that are stored with each EXIF orientation.
STORED_AS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}

sides = st.integers(40, 130)
sizes = st.builds("{}x{}".format, sides, sides)
transforms = st.one_of(
    st.sampled_from(["flip-left-right", "flip-up-down", "flip-left-right=0.5", "transpose"]),
    st.builds("{}={}".format, st.sampled_from(["resize", "crop-or-pad"]), sizes),
)
crops = st.sampled_from(["central-crop=0.6", "random-crop=39x33", "distorted-crop=0.5"])


@st.composite
def scenes(draw):
    """A size, and in it a rectangle for each of red and green. They may overlap."""
    scale = draw(st.sampled_from([1, 1, 4]))  # a large JPEG is decoded at a reduced scale
    width, height = draw(sides) * scale + 1, draw(sides) * scale
    rectangles = []
    for _ in range(2):
        across, down = (draw(st.integers(side // 4, side // 2)) for side in (width, height))
        left, top = draw(st.integers(0, width - across)), draw(st.integers(0, height - down))
        rectangles.append((left, top, left + across, top + down))
    return (width, height), rectangles


def paint(size, rectangles):
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    for channel, (left, top, right, bottom) in enumerate(rectangles):
        pixels[top:bottom, left:right, channel] = 255
    return Image.fromarray(pixels)


def with_orientation(image, orientation, image_format="JPEG"):
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    return encoded(image, image_format, exif=exif, quality=100, subsampling=0)


def write_set(size, rectangles, orientation, image_format, *, annotated_upright):
    image = paint(size, rectangles)
    write("masks/a.png", Image.fromarray(np.asarray(image)[..., 0] // 255))
    if annotated_upright and orientation in STORED_AS:
        image = image.transpose(STORED_AS[orientation])
    write("a.jpg", with_orientation(image, orientation, image_format))
    annotations = [
        {
            "image_id": 1,
            "category_id": number,
            "bbox": [left, top, right - left, bottom - top],
            "area": (right - left) * (bottom - top),
            "segmentation": [[left, top, right, top, right, bottom, left, bottom]],
        }
        for number, (left, top, right, bottom) in enumerate(rectangles, 1)
    ]
    images = [{"id": 1, "file_name": "a.jpg", "width": size[0], "height": size[1]}]
    categories = [{"id": 1, "name": "red"}, {"id": 2, "name": "green"}]
    document = {"images": images, "annotations": annotations, "categories": categories}
    return write_json("coco.json", document)


def assert_fills(found, box, band):
    """Nothing is found outside the box, and all is found inside, but for a band along its edge."""
    rows, columns = np.indices(found.shape) + 0.5
    left, top, right, bottom = box
    depth = np.min([columns - left, right - columns, rows - top, bottom - rows], axis=0)
    assert found[depth > band].all()
    assert not found[depth < -band].any()


def the_record():
    (record,) = tf_examples(shards("out"))
    return record


@sweeps.examples(200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    scene=scenes(),
    orientation=st.integers(1, 8),
    as_stored=st.booleans(),
    image_format=st.sampled_from(["JPEG", "PNG"]),
    steps=st.lists(transforms, max_size=2),
    crop=st.lists(crops, max_size=1),
    resize=st.none() | st.tuples(sizes, st.sampled_from(CHOICES["--fit"])),
    interpolation=st.sampled_from(CHOICES["--interpolation"]),
    seed=st.integers(0, 9),
)
def test_a_painted_rectangle_fills_its_box_and_its_masks(
    scene, orientation, as_stored, image_format, steps, crop, resize, interpolation, seed
):
    size, rectangles = scene
    # Only a size whose sides have changed places tells that the stored frame was annotated.
    upright = not (as_stored and orientation >= 5 and size[0] != size[1])
    source = write_set(size, rectangles, orientation, image_format, annotated_upright=upright)
    options = {"transforms": steps + crop}
    if resize or any(step.startswith("resize") for step in steps + crop):
        options["interpolation"] = interpolation
    options |= {"resize": resize[0], "fit": resize[1]} if resize else {}
    convert(source, instance_masks=True, masks="masks", seed=seed, encoding="png", **options)
    record = the_record()

    pixels = tf_decode(record["image/encoded"][0])
    assert pixels.shape[:2] == (record["image/height"][0], record["image/width"][0])
    # Each resampling rounds an edge to its own pixels, which a later one may enlarge.
    resamplings = bool(resize) + sum(step.startswith("resize") for step in steps)
    band = resamplings * (2 + 4 * len(crop))
    labels = record["image/object/class/label"]
    for channel in (0, 1):
        painted = pixels[..., channel] > 127
        if channel + 1 not in labels:  # cropped away
            assert painted.any(axis=0).sum() <= band or painted.any(axis=1).sum() <= band
            continue
        number = labels.index(channel + 1)
        box = pixel_boxes(record)[number]
        assert_fills(painted, box, band)
        assert_fills(tf_decode(record["image/object/mask"][number], 1)[..., 0] == 1, box, band)
        area = (box[2] - box[0]) * (box[3] - box[1])
        assert record["image/object/area"][number] == pytest.approx(area, abs=0.1)
        if channel == 0:
            classes = tf_decode(record["image/segmentation/class/encoded"][0], 1)[..., 0]
            assert set(np.unique(classes)) <= {0, 1, 255}
            assert_fills(classes == 1, box, band)


@pytest.mark.parametrize("orientation", STORED_AS)
def test_the_stored_frames_used_here_are_those_of_the_exif_standard(orientation):
    upright = paint((WIDTH, HEIGHT), [CAT[1:]])
    stored = with_orientation(upright.transpose(STORED_AS[orientation]), orientation, "PNG")
    with Image.open(write("a.png", stored)) as image:
        assert np.array_equal(ImageOps.exif_transpose(image), upright)


@pytest.mark.parametrize("annotated_upright", [True, False])
def test_exif_ignore_keeps_the_bytes_and_moves_the_boxes_to_them(annotated_upright):
    source = write_set((WIDTH, HEIGHT), [CAT[1:]], 6, "JPEG", annotated_upright=annotated_upright)
    convert(source, exif="ignore")
    record = the_record()
    assert record["image/encoded"] == [source.with_name("a.jpg").read_bytes()]
    painted = tf_decode(record["image/encoded"][0])[..., 0] > 127
    assert_fills(painted, pixel_boxes(record)[0], band=0)


@pytest.mark.parametrize("exif", ["apply", "ignore"])
@pytest.mark.parametrize("orientation", [3, 6])
def test_without_a_size_the_exif_option_says_which_frame_was_annotated(orientation, exif):
    image = paint((WIDTH, HEIGHT), [CAT[1:]])
    stored = image.transpose(STORED_AS[orientation]) if exif == "apply" else image
    write("set/a.jpg", with_orientation(stored, orientation))
    write("set/a.txt", yolo(CAT))
    convert("set", exif=exif)
    record = the_record()
    assert np.allclose(pixel_boxes(record), [CAT[1:]], atol=0.01)
    assert_fills(tf_decode(record["image/encoded"][0])[..., 0] > 127, CAT[1:], band=1)
    assert [row["code"] for row in problems("out")].count("exif-frame") == 1


def test_an_object_that_a_crop_removes_is_listed():
    rectangles = [(0, 0, 10, 10), (40, 30, 60, 50)]
    source = write_set((WIDTH, HEIGHT), rectangles, 1, "PNG", annotated_upright=True)
    convert(source, transforms="central-crop=0.5", instance_masks=True)
    record = the_record()
    assert record["image/object/class/text"] == [b"green"]
    assert tf_decode(record["image/object/mask"][0], 1).sum() == 20 * 20
    assert [row["code"] for row in problems("out")] == ["box-cropped"]
