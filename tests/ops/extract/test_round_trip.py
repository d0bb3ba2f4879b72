"""`extract` and then `convert` gives each feature back, or `extract` has named it."""

import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import sweeps
from tests.helpers.common import tf_write
from tests.helpers.converting import noted
from tests.helpers.reading import detection, extracted, inspected, jpeg, pixels, png
from tfrec_cli import convert, decode_image, read
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.dataset.finder import DatasetOptions, find_dataset
from tfrec_cli.meaning.overrides import Overrides
from tfrec_cli.meaning.resolve import resolve_dataset
from tfrec_cli.records.parse import parse


def is_named(result, *endings):
    return any(what.endswith(endings) for what in result.not_stored)


def values_by_key(dataset):
    """For each key, its values in each record that has any."""
    found = {}
    for record in read(dataset):
        for key, value in record.items():
            items = value if isinstance(value, list) else [value]
            if items and items != [b""]:
                found.setdefault(key, []).append(items)
    return found


def alike(before, after):
    """The same lists in any order. A box goes through pixels with three decimals."""
    if len(before) != len(after) or isinstance(before[0][0], bytes) != isinstance(
        after[0][0], bytes
    ):
        return False
    if not isinstance(before[0][0], float):
        return Counter(map(repr, before)) == Counter(map(repr, after))
    ours, theirs = (np.sort(np.concatenate(lists)) for lists in (before, after))
    return ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-5, 1e-4, equal_nan=True)


def pictures(dataset, role):
    found = find_dataset(DatasetOptions(dataset))
    spec = resolve_dataset(found, Overrides())
    examples = [parse(payload) for shard in found.shards for _, payload in shard.payloads()]
    stored = spec.images if role == "image" else spec.masks
    arrays = (one.pixels(e, item) for one in stored for e in examples for item in one.items(e))
    return Counter(np.asarray(array).tobytes() for array in arrays)


def assert_in_episodes(before, folder):
    """`convert` does not read these folders, so their files are looked at."""
    episodes = sorted(folder.glob("*/[0-9]*"))
    for key, lists in before.items():
        for values, episode in zip(lists, episodes, strict=True):
            with np.load(episode / "streams.npz") as streams:
                found = streams[key].ravel().tolist() if key in streams else None
            frames = sorted(episode.glob(f"{key.removeprefix('steps/').replace('/', '.')}/*"))
            found = found or [one.read_bytes() for one in frames]
            assert [one.encode() if isinstance(one, str) else one for one in found] == values, key


def assert_back_or_named(dataset, kind, folder):
    result = extracted(dataset, folder / "files", as_=kind)
    before = values_by_key(dataset)
    spec = resolve_dataset(find_dataset(DatasetOptions(dataset)), Overrides())
    if spec.has_steps and kind == "images":
        assert_in_episodes(before, folder / "files")
        return
    has_masks = spec.key("object_mask") in before and kind in ("images", "coco")
    options = {"exif": "ignore"} if kind in ("images", "coco") else {}
    back = convert(
        folder / "files", folder / "back", workers=1, instance_masks=has_masks, **options
    )
    after = values_by_key(folder / "back")
    for key, lists in before.items():
        role = spec[key].role
        if f'"{key}" features' in result.not_stored or spec[key].follows_from_image:
            continue
        if role in ("image", "mask") and kind != "jsonl":
            is_lossy = is_named(result, " arrays", "bands") or back.problems
            assert is_lossy or pictures(dataset, role) == pictures(folder / "back", role), key
        elif (key, kind) == ("split", "jsonl"):  # a table's column of that name gives the splits
            assert back.splits == Counter(name.decode().lower() for (name,) in lists)
        elif (role, kind) == ("filename", "coco"):  # it names the file, without its folders
            names = b" ".join(name for (name,) in after["image/filename"]).decode()
            stems = (Path(name.decode().replace("\\", "/")).stem for (name,) in lists)
            assert all(stem in names for stem in stems)
        elif role == "object_mask":
            masks = ([decode_image(m) for one in side for m in one] for side in (lists, after[key]))
            assert (
                len({frozenset(Counter(m.tobytes() for m in side).items()) for side in masks}) == 1
            )
        elif role in ("object_label", "object_name") and noted(back, "shifted up by one"):
            assert any(0 in ids for ids in before[spec.key("object_label")])
        elif not (role == "source_id" and is_named(result, "image ids")):
            assert any(alike(lists, other) for other in after.values()), key


FEATURES = {
    "label": st.integers(0, 3),
    "filename": st.sampled_from([b"a.jpg", b"x/b.jpg"]),
    "age": st.integers(-5, 5),
    "weight": st.floats(0, 9, width=32),
    "caption": st.sampled_from([b"a cat, asleep", b"007", "\u732b".encode()]),
    "tags": st.lists(st.sampled_from([b"a", b"b"]), min_size=1, max_size=3),
    "depth": st.integers(100, 200),
    "w": st.integers(1, 9),
    "format": st.just(b"portrait"),
    "scores": st.just([float("nan"), 1.0]),
    "mask_path": st.just(b"/old/mask.png"),
    "blob": st.just(b"\xff\x00"),
    "split": st.just(b"north"),
    "mask": st.just(png(pixels()[..., 0] // 64)),
}


@sweeps.examples(15)
@given(st.data(), st.sampled_from(["images", "coco", "npz", "jsonl"]), st.booleans())
def test_generated_records(data, kind, has_boxes):
    keys = data.draw(st.sets(st.sampled_from(sorted(FEATURES))))
    boxes = st.lists(st.sampled_from([(0.1, 0.2, 0.5, 0.6), (0.0, 0.0, 1.0, 0.3)]), min_size=1)
    records = [
        (detection(seed, data.draw(boxes)) if has_boxes else {"image": jpeg(seed)})
        | {key: data.draw(FEATURES[key]) for key in sorted(keys)}
        for seed in range(3)
    ]
    with tempfile.TemporaryDirectory() as folder:
        assert_back_or_named(tf_write(Path(folder, "a.tfrecord"), records), kind, Path(folder))


@pytest.mark.parametrize("kind", ["images", "coco", "jsonl"])
def test_every_real_record_file(data, kind):
    paths = [*(data / "records").iterdir(), *data.glob("sets/**/*.*record*")]
    paths += data.glob("episodes/**/*-train.tfrecord*")
    tried = 0
    for number, path in enumerate(paths):
        summary = inspected(path)
        has_images = summary.images and summary.images["sizes"]
        if summary.payload == "example" and (has_images or kind == "jsonl"):
            assert_back_or_named(path, kind, Path(str(number)))
            tried += 1
    assert tried >= 7


@pytest.mark.parametrize("kind", ["images", "coco"])
def test_every_real_set_that_converts(data, kind):
    tried = 0
    for source in sorted((data / "sets").iterdir()):
        options = {"instance_masks": source.name.startswith("coco_"), "on_error": "skip"}
        try:
            convert(source, f"{source.name}/records", **options)
        except TfrecError:
            continue
        assert_back_or_named(f"{source.name}/records", kind, Path(source.name))
        tried += 1
    assert tried >= 14


def test_values_that_no_image_file_holds_are_counted():
    np.save("a.npy", np.random.default_rng(0).random((2, 16, 16, 6), np.float32))
    convert("a.npy", "records", workers=1)
    assert extracted("records").not_stored == {"bands": 6, "exact float32 arrays": 2}
    assert extracted("records", "b.npz").not_stored == {}
