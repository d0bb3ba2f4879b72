"""Further images of a sample: `--pair`, and `--image-column` more than once."""

import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import (
    manifest,
    picture,
    problems,
    shards,
    tf_decode,
    tf_examples,
    tf_write,
    write,
)
from tests.helpers.converting import converted
from tests.helpers.reading import (
    LANGUAGES,
    deep_findings,
    extracted,
    inspected,
    metadata,
    pixels,
    png,
    run_reader,
)
from tfrec_cli import TfrecError, batches, convert, diff

STEPS = ["random-crop=16x12", "flip-left-right=0.5"]


def doubled(array):
    return np.repeat(np.repeat(array, 2, 0), 2, 1)


def pairs(count=4):
    """Each large image is its small one with every pixel doubled, so a shift of one shows."""
    for number in range(count):
        small = pixels(48, 32, number)
        write(f"lr/{number}.png", png(small)), write(f"hr/{number}.png", png(doubled(small)))
    return {"pair": "hr=hr"}


def assert_aligned(records, shape, keys=("image", "hr")):
    assert records
    for record in records:
        small, large = (tf_decode(record[key][0]) for key in keys)
        assert small.shape == shape
        assert np.array_equal(doubled(small), large)
        assert record[f"{keys[1]}/height"] + record[f"{keys[1]}/width"] == list(large.shape[:2])


def test_pairs_are_copied_and_described():
    result = convert("lr", "ds", **pairs())
    assert result.not_stored == {}
    assert_aligned(tf_examples(shards("ds")), (32, 48, 3))
    assert manifest("ds")["features"]["hr"]["shape"] == [64, 96, 3]
    assert inspected("ds").images["other_keys"] == ["hr"]
    assert deep_findings("ds") == []


def test_a_crop_and_a_flip_are_shared_at_each_images_scale():
    convert("lr", "ds", transforms=STEPS, copies=5, **pairs())
    assert_aligned(tf_examples(shards("ds")), (12, 16, 3))


def test_a_smaller_partner_is_cut_between_its_pixels():
    pairs()
    convert("hr", "ds", pair={"lr": "lr"}, transforms=STEPS, copies=5)
    for record in tf_examples(shards("ds")):
        assert np.array_equal(doubled(tf_decode(record["lr"][0])), tf_decode(record["image"][0]))


@pytest.mark.parametrize("schema", [None, "simple"])
def test_records_with_pairs_are_changed_together(schema):
    convert("lr", "ds", **pairs())
    convert("ds", "out", transforms=STEPS, copies=3, schema=schema)
    assert_aligned(tf_examples(shards("out")), (12, 16, 3))
    features = manifest("out")["features"]
    assert (features["image"]["shape"], features["hr"]["shape"]) == ([12, 16, 3], [24, 32, 3])


def test_batches_move_pairs_together():
    convert("lr", "ds", **pairs())
    (batch,) = batches("ds", 4, transforms=STEPS)
    assert np.array_equal([doubled(one) for one in batch["image"]], batch["hr"])
    assert batch["hr/width"].tolist() == [32] * 4
    (batch,) = batches("ds", 4, resize=(24, 16))
    assert (batch["image"].shape, batch["hr"].shape) == ((4, 16, 24, 3), (4, 32, 48, 3))


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("encoding", ["keep", "raw"])
def test_the_printed_readers_decode_both(language, encoding):
    convert("lr", "ds", encoding=encoding, **pairs())
    examples = run_reader("ds", language)
    assert len(examples) == 4
    for example in examples:
        assert np.array_equal(doubled(np.asarray(example["image"])), example["hr"])


def test_extract_writes_one_row_for_a_pair_and_it_converts_back():
    convert("lr", "ds", **pairs())
    assert extracted("ds").not_stored == {}
    assert all(row["hr_file_name"] == f"hr/{row['file_name']}" for row in metadata())
    assert len(metadata()) == 4
    convert("out", "back")
    assert diff("ds", "back").same


def test_several_columns_of_images():
    pairs(2)
    write("t.csv", "large,small,label\nhr/0.png,lr/0.png,a\nhr/1.png,lr/1.png,b\n")
    convert("t.csv", "ds", image_column=["small", "large"], transforms=STEPS)
    assert_aligned(tf_examples(shards("ds")), (12, 16, 3), ("image", "large"))


def test_a_missing_or_broken_partner_is_named():
    options = pairs()
    write("lr/lone.png", picture()), write("hr/2.png", b"<html>")
    with pytest.raises(TfrecError, match=r'lr/2\.png: its "hr": .*an HTML page'):
        convert("lr", "ds", **options)
    assert convert("lr", "ds", on_error="skip", **options).records == 3
    assert {row["code"] for row in problems("ds")} == {"unannotated", "not-an-image"}


def test_a_depth_map_is_neither_blended_nor_recoloured():
    depth = np.where(pixels(48, 32, mode="L")[..., 0] > 128, 40000, 1000).astype(np.uint16)
    write("rgb/a.png", picture()), write("depth/a.png", Image.fromarray(depth))
    result, _ = converted("rgb", pair="depth=depth", resize=20, transforms="brightness=0.3")
    stored = run_reader(result.out, "tf")[0]["depth"].numpy()
    assert (stored.shape, set(stored.flat)) == ((20, 20, 1), {1000, 40000})
    (batch,) = batches(result.out, 1, resize=13, color="rgb")
    assert (batch["depth"].shape, set(batch["depth"].flat)) == ((1, 13, 13, 1), {1000, 40000})


def test_verify_checks_each_image_against_its_own_size():
    convert("lr", "ds", **pairs())
    first, second, *others = tf_examples(shards("ds"))
    faulty = [first | {"hr/width": [95]}, second | {"hr": [second["hr"][0][:-30]]}]
    tf_write(shards("ds")[0], faulty + others)
    found = {one.code: one.message for one in deep_findings("ds")}
    assert found["size-mismatch"].startswith('"hr"')
    assert found["bad-image"].startswith('"hr"')


def test_one_image_with_two_partners_is_two_samples():
    pairs(3)
    write("t.csv", "a,b\nlr/0.png,hr/0.png\nlr/0.png,hr/1.png\n")
    write("more.csv", "a,b\nlr/0.png,hr/1.png\nlr/0.png,hr/2.png\n")
    options = {"image_column": ["a", "b"], "unannotated": "skip"}
    assert convert("t.csv", "ds", drop="duplicate", **options).records == 2
    assert deep_findings("ds") == []
    result = convert("more.csv", "ds", append=True, **options)
    assert (result.added, result.already_there) == (1, 1)


def test_pairs_are_known_without_their_manifest():
    depth = (pixels(96, 64, mode="L").astype(np.uint16) * 200)[..., 0]
    write("rgb/a.png", picture()), write("z/a.png", Image.fromarray(depth))
    convert("rgb", "ds", pair="z=z", encoding="raw", color="keep")
    bare = write("bare/a.tfrecord", shards("ds")[0].read_bytes())
    assert np.array_equal(next(batches(bare, 1))["z"][0, ..., 0], depth)
    assert next(batches(bare, 1, resize=(24, 16), kinds="z=depth"))["z"].shape == (1, 32, 48, 1)
