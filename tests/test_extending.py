"""A new kind of source and a new kind of feature each take one class and one line in a registry."""

import json
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import encoded, manifest, shards, tf_decode, tf_examples, write
from tests.helpers.reading import deep_findings, extracted, metadata, opened
from tfrec_cli import TfrecError, UsageError, batches, convert, storage
from tfrec_cli.core.sample import BOXES, IMAGE, LABEL, Blob, Box, BoxFormat, Field, Sample
from tfrec_cli.features import FEATURE_KINDS
from tfrec_cli.features.kind import FeatureKind
from tfrec_cli.sources import SOURCE_KINDS
from tfrec_cli.sources.kind import Declaration, Match, SourceKind, Unannotated

WIDTH, HEIGHT = 40, 20
DOTS = {"a": (5, 4), "b": (30, 15), "c": (12, 9)}  # the one white pixel of each image
LABELS = {"a": "left", "b": "right", "c": "left"}


class AlbumSource(SourceKind):
    """A line of JSON that lists the images, and then their bytes, all in one file."""

    def recognise(self, source):
        return Match(source.path) if source.path.endswith(".album") else None

    def read(self, source):
        file = source.files.stat(source.path)
        header = storage.read(source.path).partition(b"\n")[0]
        offset = len(header) + 1
        if b'"dot"' in header:
            yield Declaration(BOXES, BoxFormat("xyxy"))
        for entry in json.loads(header):
            fields = {IMAGE: Blob(file.path, entry["size"], file.version, offset)}
            offset += entry["size"]
            if "dot" in entry:
                x, y = DOTS[entry["name"][0]]
                fields[BOXES] = Box(0, 0, 1, 1, "corner"), Box(x - 2, y - 2, x + 3, y + 3, "dot")
                fields[Field("point", "dot")] = [(0, 0), entry["dot"]]
            sample = Sample(entry["name"], fields, origin=entry["name"])
            label = entry["label"]
            yield sample.with_fields({LABEL: label}) if label else Unannotated(sample, "no label")


class PointKind(FeatureKind):
    """A point for each object, in pixels in the source and as fractions in the record."""

    roles: ClassVar = {"point_x": "float", "point_y": "float"}
    per_object = True

    def load(self, value, conversion):
        return [np.divide(np.add(point, 0.5), conversion.size).tolist() for point in value]

    def move(self, value, geometry):
        return geometry.point(*value)

    def encode(self, value, conversion):
        return {role: [point[axis] for point in value] for axis, role in enumerate(self.roles)}

    def decode(self, example, spec, size=None):
        return list(zip(*(spec.numbers(example, role) for role in self.roles), strict=True))

    def restate(self, value, example, spec, change):
        return example.retyped({spec.key(r): one for r, one in self.encode(value, None).items()})

    def check(self, record):
        if not all(
            0 <= n <= 1 for point in self.decode(record.example, record.spec) for n in point
        ):
            record.report("box-range", "its point is outside the image")

    def draw(self, example, spec, canvas):
        for number, point in enumerate(self.decode(example, spec)):
            canvas.dot(point, number, is_hollow=False)

    def export_objects(self, example, spec, size):
        return {"dot": np.multiply(self.decode(example, spec), size).round(2).tolist()}


@pytest.fixture
def album_source(monkeypatch):
    monkeypatch.setitem(SOURCE_KINDS, "album", f"{__name__}:AlbumSource")


@pytest.fixture
def point_kind(monkeypatch):
    monkeypatch.setitem(FEATURE_KINDS, "point", f"{__name__}:PointKind")


def image_of(name):
    image = Image.new("RGB", (WIDTH, HEIGHT))
    image.putpixel(DOTS[name], (255, 255, 255))
    return encoded(image, "PNG")


def album(labels=LABELS, dots=None):
    entries = [
        {"name": f"{name}.png", "size": len(image_of(name)), "label": label}
        | ({"dot": dots[name]} if dots else {})
        for name, label in labels.items()
    ]
    return write("x.album", json.dumps(entries).encode() + b"\n" + b"".join(map(image_of, labels)))


def white_pixel(pixels):
    ((y, x),) = np.argwhere(pixels[..., 0] == 255)
    return (x + 0.5) / pixels.shape[1], (y + 0.5) / pixels.shape[0]


def test_a_new_source_is_converted_verified_and_extracted(album_source):
    result = convert(album(), "records", workers=2, shuffle=False)
    assert (result.kind, result.classes) == ("album", {"left": 0, "right": 1})
    records = tf_examples(shards("records"))
    assert [record["image"] for record in records] == [[image_of(name)] for name in DOTS]
    assert [record["label"] for record in records] == [[0], [1], [0]]
    assert deep_findings("records") == []
    extracted("records")
    assert Path("out/data/right/b.png").read_bytes() == image_of("b")


def test_a_new_source_gets_the_options_that_all_share(album_source):
    source = album(LABELS | {"c": None})
    assert convert(source, "skipped", workers=1).records == 2
    assert convert(source, "kept", workers=1, unannotated="keep", from_="album").records == 3
    assert manifest("kept")["features"]["label"]["optional"]
    with pytest.raises(UsageError, match=r"--box-format does not apply to x.album, .* as album"):
        convert(source, "refused", box_format="xywh")


def test_a_source_that_is_not_in_the_registry_is_unknown():
    with pytest.raises(TfrecError, match="not a kind of source that tfrec knows"):
        convert(album(), "records")


STEPS = ["flip-left-right", "crop-or-pad=38x26", "transpose"]  # they cut the corner's box away


def test_a_new_kind_of_feature_goes_through_every_command(album_source, point_kind):
    options = {"transforms": STEPS, "rename": "dot=x"}
    convert(album(dots=DOTS), "records", workers=2, shuffle=False, **options)
    assert manifest("records")["features"]["x"] == {
        "type": "float",
        "role": "point_x",
        "list": True,
    }
    records = tf_examples(shards("records"))
    points = [(*record["x"], *record["dot/point_y"]) for record in records]
    for record, point in zip(records, points, strict=True):
        assert point == pytest.approx(white_pixel(tf_decode(record["image/encoded"][0])))

    assert deep_findings("records") == []
    extracted("records")
    dots = [row["objects"]["dot"][0] for row in metadata()]
    assert np.allclose(dots, np.multiply(points, (26, 38)), atol=0.01)


def test_a_new_kind_of_feature_follows_an_edit_and_the_loader_alike(album_source, point_kind):
    convert(album(dots=DOTS), "records", workers=1, shuffle=False)
    convert("records", "edited", workers=2, transforms=STEPS)
    (batch,) = batches("records", 3, transforms=STEPS)
    for number, record in enumerate(tf_examples(shards("edited"))):
        point = *batch["dot"][number], *batch["dot/point_y"][number]
        assert point == pytest.approx(white_pixel(batch["image/encoded"][number]))
        assert point == (*record["dot"], *record["dot/point_y"])
    convert("records", "fewer", workers=2, drop_classes="corner")
    assert [len(record["dot"]) for record in tf_examples(shards("fewer"))] == [1, 1, 1]


def test_a_new_kind_of_feature_is_drawn(album_source, point_kind, monkeypatch):
    convert(album(dots=DOTS), "records", workers=1, shuffle=False)
    extracted("records", draw=True)
    monkeypatch.setattr(PointKind, "draw", lambda *_: None)
    extracted("records", "without", draw=True)
    (x, y), name = DOTS["a"], "data/left/a.png"
    assert (opened(f"out/{name}") != opened(f"without/{name}"))[y, x].any()


def test_a_new_kind_of_feature_is_checked(album_source, point_kind):
    convert(album(dots=DOTS | {"b": (90, 4)}), "records", workers=1, shuffle=False)
    (found,) = deep_findings("records")
    assert (found.record, found.filename) == (1, "b.png")
    assert found.message == "its point is outside the image"
