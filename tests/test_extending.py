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
from tfrec_cli.core.sample import IMAGE, LABEL, Blob, Field, Sample
from tfrec_cli.features import FEATURE_KINDS
from tfrec_cli.features.kind import FeatureKind
from tfrec_cli.sources import SOURCE_KINDS
from tfrec_cli.sources.kind import Match, SourceKind, Unannotated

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
        for entry in json.loads(header):
            fields = {IMAGE: Blob(file.path, entry["size"], file.version, offset)}
            offset += entry["size"]
            if "dot" in entry:
                fields[Field("point", "dot")] = entry["dot"]
            sample = Sample(entry["name"], fields, origin=entry["name"])
            label = entry["label"]
            yield sample.with_fields({LABEL: label}) if label else Unannotated(sample, "no label")


class PointKind(FeatureKind):
    """One point of an image, in pixels in the source and as fractions in the record."""

    roles: ClassVar = {"point_x": "float", "point_y": "float"}

    def load(self, value, conversion):
        return [(side + 0.5) / whole for side, whole in zip(value, conversion.size, strict=True)]

    def move(self, value, geometry):
        return geometry.point(*value)

    def encode(self, value, conversion):
        return {role: [side] for role, side in zip(self.roles, value, strict=True)}

    def decode(self, example, spec):
        return [example.first(spec.key(role)) for role in self.roles]

    def restate(self, value, row):
        for role, side in zip(self.roles, value, strict=True):
            row.cells[row.spec.key(role)] = [side]

    def check(self, record):
        if not all(0 <= side <= 1 for side in self.decode(record.example, record.spec)):
            record.report("box-range", "its point is outside the image")

    def draw(self, example, spec, canvas):
        (x, y), (width, height) = self.decode(example, spec), canvas.size
        column = np.zeros((height, width), bool)
        column[int(y * height) :, int(x * width)] = True
        canvas.tint(column, 0)

    def export(self, example, spec):
        return {"dot": [round(side, 4) for side in self.decode(example, spec)]}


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


@pytest.mark.parametrize(("schema", "image"), [("simple", "image"), ("imagenet", "image/encoded")])
def test_a_new_kind_of_feature_goes_through_every_command(album_source, point_kind, schema, image):
    steps = ["flip-left-right", "crop-or-pad=38x26", "transpose"]
    options = {"transforms": steps, "rename": "dot=x", "schema": schema}
    options |= {"quality": 100} if schema == "imagenet" else {}
    convert(album(dots=DOTS), "records", workers=2, shuffle=False, **options)
    assert manifest("records")["features"]["x"] == {"type": "float", "role": "point_x"}
    records = tf_examples(shards("records"))
    points = [(*record["x"], *record["dot/point_y"]) for record in records]
    for record, point in zip(records, points, strict=True):
        bright = np.where(tf_decode(record[image][0]) > 200, 255, 0)
        assert point == pytest.approx(white_pixel(bright))

    assert deep_findings("records") == []
    extracted("records")
    assert np.allclose([row["dot"] for row in metadata()], points, atol=1e-4)


def test_a_new_kind_of_feature_is_drawn_and_follows_the_loader(album_source, point_kind):
    convert(album(dots=DOTS), "records", workers=1, shuffle=False)
    extracted("records", draw=True)
    assert np.flatnonzero(opened("out/data/left/a.png")[-1, :, 0]).tolist() == [DOTS["a"][0]]
    (batch,) = batches("records", 3, transforms=["flip-up-down", "crop-or-pad=50x18"])
    for pixels, x, y in zip(batch["image"], batch["dot"], batch["dot/point_y"], strict=True):
        assert (x, y) == pytest.approx(white_pixel(pixels))


def test_a_new_kind_of_feature_is_checked(album_source, point_kind):
    convert(album(dots=DOTS | {"b": (90, 4)}), "records", workers=1, shuffle=False)
    (found,) = deep_findings("records")
    assert (found.record, found.filename) == (1, "b.png")
    assert found.message == "its point is outside the image"
