"""Seeded records of raw pixels with known answers, and the verdict on what tfrec makes of them."""

import gzip
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from tfrec_cli.core.errors import SampleError
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.resolve import Declared, resolve
from tfrec_cli.records.example import Example, Feature

Rng = np.random.Generator
Maker = Callable[[Rng, int, int], np.ndarray]  # height and width to 8-bit pixels, with channels

SIZES = [(28, 28), (32, 32), (48, 48), (64, 64), (96, 96), (128, 128), (224, 224), (120, 160)]
RECORD_COUNTS = [1, 1, 2, 5, 20, 96]
VALUES_IN_A_CASE = 1_500_000
RECORDS_CHECKED = 6

STORED_AS = {
    "uint8": lambda rng, a: a,
    "int8, centred": lambda rng, a: (a.astype("i2") - 128).astype("i1"),
    "uint16, unscaled": lambda rng, a: a.astype("u2"),
    "uint16, times 257": lambda rng, a: a.astype("u2") * 257,
    "uint16, 12 bits": lambda rng, a: a.astype("u2") * 16 + rng.integers(0, 16, a.shape, "u2"),
    "uint16, 16 bits": lambda rng, a: a.astype("u2") * 256 + rng.integers(0, 256, a.shape, "u2"),
    "int16, centred": lambda rng, a: a.astype("i2") - 128,
    "int16, as in CT": lambda rng, a: a.astype("i2") * 9 - 1024 + rng.integers(0, 9, a.shape, "i2"),
    "int32": lambda rng, a: a.astype("i4"),
    "uint32": lambda rng, a: a.astype("u4"),
    "int32, 24 bits": lambda rng, a: a.astype("i4") << 16 | rng.integers(0, 1 << 16, a.shape, "i4"),
    "int64": lambda rng, a: a.astype("i8"),
    "uint64": lambda rng, a: a.astype("u8"),
    "float16, 0 to 1": lambda rng, a: (a / 255).astype("f2"),
    "float16, -1 to 1": lambda rng, a: (a / 127.5 - 1).astype("f2"),
    "float32, 0 to 1": lambda rng, a: (a / 255).astype("f4"),
    "float32, 0 to 255": lambda rng, a: a.astype("f4"),
    "float32, standardised": lambda rng, a: ((a - a.mean()) / (a.std() + 1)).astype("f4"),
    "float32, continuous": lambda rng, a: ((a + rng.random(a.shape)) / 256).astype("f4"),
    "float64, 0 to 1": lambda rng, a: a / 255,
    "float64, 0 to 255": lambda rng, a: a.astype("f8"),
    "list of floats": lambda rng, a: (a / 255).astype("f4"),
    "list of integers": lambda rng, a: a.astype("i8"),
}
MASK_DTYPES = ["uint8", "uint16", "int16", "int32", "int64", "float16", "float32", "float64"]


class Case(NamedTuple):
    content: str
    stored_as: str
    layout: str
    examples: list[Example]
    arrays: list[np.ndarray]  # the right answers; none if the records hold no picture

    def __str__(self) -> str:
        shape = self.arrays[0].shape if self.arrays else ""
        return f"{len(self.examples)} x {self.content} {shape}; {self.stored_as}; {self.layout}"


def _resized(array, height, width, method=Image.BICUBIC):
    image = Image.fromarray(array[..., 0] if array.shape[2] == 1 else array)
    return np.atleast_3d(image.resize((width, height), method))


def _gray(array):
    return array.mean(axis=2, keepdims=True).astype("u1")


def _shapes(rng, height, width, count, colour):
    image = Image.new("L", (width, height))
    draw = ImageDraw.Draw(image)
    for _ in range(count):
        centre, radii = rng.uniform(0.1, 0.9, 2), rng.uniform(0.06, 0.35, 2)
        box = (np.array([centre - radii, centre + radii]) * (width, height)).ravel().tolist()
        kind = rng.integers(3)
        if kind < 2:
            (draw.ellipse, draw.rectangle)[kind](box, fill=colour())
        else:
            corners = (centre + radii * rng.normal(size=(5, 2))) * (width, height)
            draw.polygon(corners.ravel().tolist(), fill=colour())
    return np.atleast_3d(image)


def scene(rng, height, width):
    """Clouds at several scales, objects with edges, colours that go together, and grain."""

    def clouds(roughness):
        layers = (
            _resized(rng.normal(size=(n, n, 1)).astype("f4"), height, width) / n**roughness
            for n in (3, 7, 17, 41)
        )
        total = sum(layers)
        return total / total.std()

    objects = _shapes(rng, height, width, 6, lambda: int(rng.integers(1, 120)))
    light = 35 * clouds(rng.uniform(0.4, 1.2)) + objects + rng.uniform(50, 130)
    tints = np.dstack([clouds(1.2) + rng.normal() for _ in range(3)]) * rng.uniform(3, 25)
    grain = rng.normal(0, rng.uniform(0, 4), tints.shape)
    return np.clip(light + tints + grain, 0, 255).astype("u1")


def digit(rng, height, width):
    """A pen's strokes on black, with soft edges."""
    image = Image.new("L", (112, 112))
    points = rng.uniform(22, 90, (rng.integers(3, 7), 2)).ravel().tolist()
    ImageDraw.Draw(image).line(points, fill=255, width=int(rng.integers(7, 14)), joint="curve")
    return np.atleast_3d(image.resize((width, height), Image.BILINEAR))


def class_mask(rng, height, width):
    return _shapes(rng, height, width, rng.integers(1, 7), lambda: int(rng.integers(1, 21)))


def _contents(photo: Maker) -> dict[str, Maker]:
    def gray(rng, h, w):
        return _gray(photo(rng, h, w))

    def two_valued(rng, h, w):
        shades = gray(rng, h, w)
        return (shades > np.median(shades)).astype("u1") * 255

    def with_alpha(array, rng):
        cut_out = (class_mask(rng, *array.shape[:2]) > 0).astype("u1") * 255
        return np.dstack([array, cut_out | np.uint8(255 * rng.integers(2))])

    def enlarged(rng, h, w):
        times = next((n for n in (3, 4, 2) if h % n == w % n == 0), 1)
        return gray(rng, h // times, w // times).repeat(times, 0).repeat(times, 1)

    def colour_mask(rng, h, w):
        palette = np.random.default_rng(0).choice([0, 64, 128, 192, 255], (21, 3)).astype("u1")
        return palette[class_mask(rng, h, w)[..., 0]]

    return {
        "colour": photo,
        "gray": gray,
        "gray as colour": lambda rng, h, w: gray(rng, h, w).repeat(3, 2),
        "colour with alpha": lambda rng, h, w: with_alpha(photo(rng, h, w), rng),
        "gray with alpha": lambda rng, h, w: with_alpha(gray(rng, h, w), rng),
        "dark colour": lambda rng, h, w: photo(rng, h, w) // 12,
        "dark gray": lambda rng, h, w: (gray(rng, h, w) ** 3.0 / 255**2 / 3).astype("u1"),
        "two-valued": two_valued,
        "enlarged": enlarged,
        "strokes": digit,
        "two-valued strokes": lambda rng, h, w: (digit(rng, h, w) > 127).astype("u1") * 255,
        "mask of classes": class_mask,
        "mask in colour": colour_mask,
        "mask in colour with alpha": lambda rng, h, w: np.dstack(
            [colour_mask(rng, h, w), np.full((h, w), 255, "u1")]
        ),
        "mask of 0 and 1": lambda rng, h, w: (class_mask(rng, h, w) > 0).astype("u1"),
    }


def _voice(rng, n):
    """Harmonics of a pitch that wavers."""
    time = np.arange(n)
    phase = np.cumsum(1 + rng.uniform(0, 0.05) * np.sin(time / rng.uniform(300, 3000)))
    phase *= 2 * np.pi / rng.uniform(20, 200)
    wave = sum(np.sin(k * phase + rng.uniform(0, 6)) * rng.random() / k for k in range(1, 7))
    loudness = np.abs(np.sin(time / rng.uniform(500, 5000) + rng.uniform(0, 3)))
    return np.clip(wave * loudness / 2 + rng.normal(0, 0.01, n), -1, 1)


def _columns(rng, n, count, values):
    return (values * rng.uniform(0.1, 9, count) + rng.normal(0, 9, count)).ravel()[:n].astype("f4")


NOT_PICTURES = {
    "noise": lambda rng, n: rng.integers(0, 256, n, "u1"),
    "bits": lambda rng, n: (rng.random(n) < 0.1).astype("u1"),
    "embedding": lambda rng, n: rng.normal(size=n).astype("f4"),
    "embedding, float16": lambda rng, n: rng.normal(size=n).astype("f2"),
    "embedding after a ReLU": lambda rng, n: np.maximum(rng.normal(size=n), 0).astype("f4"),
    "random walk": lambda rng, n: rng.normal(size=n).cumsum(),
    "token ids": lambda rng, n: (
        rng.zipf(1.2, n) % 30000 * (np.arange(n) < rng.integers(n))
    ).astype("i4"),
    "attention mask": lambda rng, n: (np.arange(n) < rng.integers(n)).astype("i8"),
    "one-hot rows": lambda rng, n: np.eye(16, dtype="f4")[rng.integers(0, 16, n // 16)].ravel(),
    "tone": lambda rng, n: np.sin(np.arange(n) * rng.uniform(0.02, 1)).astype("f4"),
    "voice, int16": lambda rng, n: (_voice(rng, n) * 20000).astype("i2"),
    "voice, float32": lambda rng, n: _voice(rng, n).astype("f4"),
    "stereo": lambda rng, n: (_voice(rng, n // 2)[:, None] * [9000, 7000]).astype("i2").ravel(),
    "table": lambda rng, n: _columns(rng, n, 16, rng.normal(size=(n // 16, 16))),
    "sensors": lambda rng, n: _columns(rng, n, 16, rng.normal(size=(n // 16, 16)).cumsum(0) / 9),
}


def photos_in(folder: Path) -> Maker:
    """Random crops of the pictures in a folder."""
    paths = sorted(p for p in folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg", ".png"))
    photos = [Image.open(path).convert("RGB") for path in paths[:200]]
    for photo in photos:
        photo.thumbnail((640, 640))

    def crop(rng, height, width):
        photo = photos[rng.integers(len(photos))]
        box = np.r_[rng.uniform(0, 0.25, 2), rng.uniform(0.75, 1, 2)] * (photo.size * 2)
        return np.asarray(photo.resize((width, height), Image.BILINEAR, tuple(box)))

    return crop


def idx_pictures(path: Path) -> Maker:
    """The pictures of a gzipped IDX file, such as MNIST's, at their own size."""
    pictures = np.frombuffer(gzip.decompress(path.read_bytes()), "u1", offset=16)
    pictures = pictures.reshape(-1, 28, 28, 1)
    return lambda rng, height, width: pictures[rng.integers(len(pictures))]


def _pick(rng, options):
    options = list(options)
    return options[rng.integers(len(options))]


def _size(rng):
    return _pick(rng, SIZES) if rng.random() < 0.5 else tuple(rng.integers(16, 150, 2).tolist())


def _feature(array, stored_as=""):
    if stored_as.startswith("list"):
        return Feature("float" if array.dtype.kind == "f" else "int64", array.ravel().tolist())
    return Feature("bytes", [array.tobytes()])


def _stated(height, width):
    return {"height": Feature("int64", [height]), "width": Feature("int64", [width])}


def picture_case(rng: Rng, content: str, make: Maker) -> Case:
    stored_as = "uint8" if rng.random() < 0.35 else _pick(rng, STORED_AS)
    sizes = _pick(
        rng, ["no size"] * 5 + ["size stated"] * 2 + ["sides swapped", "sizes vary", "some turned"]
    )
    height, width = _size(rng)
    channels = make(rng, 16, 16).shape[2]
    most = VALUES_IN_A_CASE // (height * width * channels) // (8 if "list" in stored_as else 1)
    planar = channels > 2 and rng.random() < 0.3
    examples, arrays = [], []
    for _ in range(min(_pick(rng, RECORD_COUNTS), max(most, 1))):
        size = _size(rng) if sizes == "sizes vary" else (height, width)
        size = size[::-1] if sizes == "some turned" and rng.random() < 0.3 else size
        array = STORED_AS[stored_as](rng, make(rng, *size))
        features = {"x": _feature(array.transpose(2, 0, 1) if planar else array, stored_as)}
        if sizes in ("size stated", "sides swapped"):
            features |= _stated(*array.shape[:2][:: -1 if sizes == "sides swapped" else 1])
        examples.append(Example(features))
        arrays.append(array)
    return Case(content, stored_as, sizes + (", planes" if planar else ""), examples, arrays)


def mask_case(rng: Rng) -> Case:
    """A raw mask beside an image."""
    dtype, (height, width) = _pick(rng, MASK_DTYPES), _size(rng)
    labels = _pick(
        rng, [np.arange(21), np.arange(21) > 0, (np.arange(21) > 0) * 255, np.r_[:20, 255]]
    )
    masks = [
        labels[class_mask(rng, height, width)].astype(dtype)
        for _ in range(_pick(rng, RECORD_COUNTS[:-1]))
    ]
    image = {"image": _feature(scene(rng, height, width))} | _stated(height, width)
    examples = [Example(image | {"mask": _feature(mask)}) for mask in masks]
    return Case("mask beside an image", dtype, "size stated", examples, masks)


def other_case(rng: Rng) -> Case:
    kind = _pick(rng, NOT_PICTURES)
    length = _pick(rng, [128, 512, 768, 784, 1024, 2048, 3072, 4096, 8000, 16000, 48000])
    stored_as = "list" if rng.random() < 0.2 else "bytes"
    arrays = [NOT_PICTURES[kind](rng, length) for _ in range(_pick(rng, RECORD_COUNTS[:-1]))]
    examples = [Example({"x": _feature(array, stored_as)}) for array in arrays]
    return Case("no picture", kind, f"{length} values, {stored_as}", examples, [])


def cases(
    seed: int, count: int, photo: Maker = scene, others: dict[str, Maker] | None = None
) -> Iterator[Case]:
    """Each kind of content in turn. A case depends only on the seed and its own number."""
    contents = _contents(photo) | (others or {})
    kinds = [*contents, "mask", "other", "other", "other"]
    for number in range(count):
        rng, kind = np.random.default_rng([seed, number]), kinds[number % len(kinds)]
        if kind in contents:
            yield picture_case(rng, kind, contents[kind])
        else:
            yield mask_case(rng) if kind == "mask" else other_case(rng)


def inferred(case: Case):
    return resolve(case.examples, Declared(), Overrides())


def verdict(case: Case, spec) -> tuple[str, str]:
    """Right, refused or wrong, and why. One wrong record makes the whole case wrong.

    Right is the same shape and the same numbers: no bytes tell an int32 of 7 from a uint32.
    """
    found = spec.masks if case.content == "mask beside an image" else spec.images
    if not case.arrays:
        return ("wrong", found[0].guess) if found else ("right", "")
    if not found:
        return "refused", " ".join(spec.undecided)
    outcome = "right", ""
    for example, array in list(zip(case.examples, case.arrays, strict=True))[:RECORDS_CHECKED]:
        try:
            pixels = found[0].pixels(example, found[0].items(example)[0])
        except SampleError as error:
            outcome = "refused", f"one record: {error}"
            continue
        if not np.array_equal(pixels, array):
            return "wrong", f"{array.shape} read as {pixels.shape} {pixels.dtype}"
    return outcome
