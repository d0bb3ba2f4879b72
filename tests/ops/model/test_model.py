"""`--model` from end to end, with a tiny model of random weights, which tells colours apart."""

import csv
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.helpers.common import (
    COMMAND,
    REPOSITORY,
    encoded,
    picture,
    problems,
    shards,
    tf_examples,
    tf_write,
    tfrec,
    tfrec_json,
    write,
)
from tests.helpers.reading import detection
from tfrec_cli import TfrecError, convert, count, diff, inspect, shard, verify
from tfrec_cli.core.diagnostics import Listener
from tfrec_cli.ops.model.files import find_model
from tfrec_cli.ops.model.network import Network

pytestmark = [pytest.mark.torch, pytest.mark.unix]
COLOURS = {"blue": (30, 40, 220), "green": (30, 200, 40), "red": (220, 30, 30)}
NAMES = list(COLOURS)
WRONG = {7: "red", 33: "green"}  # the labels of a green and a blue picture


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    import torch
    from transformers import ViTConfig, ViTModel

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "image_size": 32, "patch_size": 8}
    config = ViTConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    ViTModel(config).save_pretrained(folder := tmp_path_factory.mktemp("model"))
    settings = {"size": 32, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    write(folder / "preprocessor_config.json", json.dumps(settings))
    return folder


@pytest.fixture(autouse=True)
def embedded(tmp_path, monkeypatch):
    """The number of pictures in each batch that the model sees."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    batches, run = [], Network.embedded
    monkeypatch.setattr(Network, "embedded", lambda s, x: batches.append(len(x)) or run(s, x))
    return batches


def tinted(colour, seed, size=(48, 32)):
    flat = Image.new("RGB", size, COLOURS.get(colour, colour))
    return Image.blend(flat, picture(*size, seed), 0.25)


def labelled():
    for number in range(60):
        yield tinted(NAMES[number % 3], number), WRONG.get(number, NAMES[number % 3])


def folders(root="photos"):
    for number, (image, label) in enumerate(labelled()):
        write(f"{root}/{label}/{number}.png", image)
    convert(root, "ds")
    return "ds"


def nameless():
    records = [
        {"image": image.tobytes(), "height": 32, "width": 48, "label": NAMES.index(label)}
        for image, label in labelled()
    ]
    tf_write("ds/train-00000-of-00002.tfrecord", records[:10])
    tf_write("ds/train-00001-of-00002.tfrecord", records[10:])
    return "ds"


def suspects(dataset, model, **options):
    findings = verify(dataset, model=model, all_findings=True, **options).findings
    return [one for one in findings if one.code in ("suspect-label", "outlier")]


def rows(path="fixes.csv"):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_wrong_labels_are_warnings_and_their_table_mends_them(model):
    result = tfrec_json("verify", folders(), "--model", model, "--fixes", "fixes.csv")
    found = [one for one in result["findings"] if one["code"] == "suspect-label"]
    assert result["ok"] and all(one["score"] > 0.9 for one in found)
    assert sorted((one["filename"], one["given"], one["suggested"]) for one in found) == [
        ("green/33.png", "green", "blue"),
        ("red/7.png", "red", "green"),
    ]
    for source, out in (("ds", "mended"), ("photos", "anew")):
        convert(source, out, join="fixes.csv")
        for one in tf_examples(shards(out)):
            assert one["label"] == [int(Path(one["filename"][0].decode()).stem) % 3]
    assert diff("ds", "mended").features == {"label": 2, "label_name": 2}
    assert suspects("mended", model) == []


def test_a_second_run_embeds_only_new_images_whatever_their_labels_and_order(model, embedded):
    first = suspects(folders(), model)
    shard("ds", "other", shuffle=True, shards=3, compression="gzip")
    again = suspects("other", model)
    assert sum(embedded) == 60
    assert {(f.filename, f.score) for f in again} == {(f.filename, f.score) for f in first}
    write("more/red/new.png", tinted("red", 99))
    convert("more", "ds", append=True)
    suspects("ds", model)
    assert sum(embedded) == 61


def test_records_without_names_are_mended_by_number_and_only_in_their_own_dataset(model):
    found = suspects(nameless(), model, fixes="fixes.csv")
    assert sorted((one.record_key, one.record) for one in found) == [
        ("train/33", 23),
        ("train/7", 7),
    ]
    assert {row["record"]: row["label"] for row in rows()} == {"train/7": "1", "train/33": "0"}
    convert("ds", "mended", join="fixes.csv")
    assert [one["label"] for one in tf_examples(shards("mended"))] == [[n % 3] for n in range(60)]
    shard("ds", "shuffled", shuffle=True)
    with pytest.raises(TfrecError, match="is not the record that this row was written for"):
        convert("shuffled", "wrong", join="fixes.csv")


def test_names_that_two_records_share_are_not_used(model):
    records = [{"image": encoded(i), "label": n, "filename": "a.jpg"} for i, n in labelled()]
    suspects(tf_write("a.tfrecord", records), model, fixes="fixes.csv")
    assert {(row["record"], row["#filename"]) for row in rows()} == {
        ("data/7", "a.jpg"),
        ("data/33", "a.jpg"),
    }


def test_a_corrected_table_is_never_replaced(model):
    suspects(folders(), model, fixes="fixes.csv")
    suspects("ds", model, fixes="fixes.csv")
    write("fixes.csv", corrected := "filename,label\nred/7.png,blue\n")
    with pytest.raises(TfrecError, match="may hold corrections"):
        suspects("ds", model, fixes="fixes.csv")
    assert Path("fixes.csv").read_text() == corrected


def test_a_class_that_is_a_formula_stays_text(model):
    records = [{"image": encoded(image), "label": f"={name}()"} for image, name in labelled()]
    suspects(tf_write("a.tfrecord", records), model, fixes="fixes.csv")
    assert {row["label"] for row in rows()} == {" =green()", " =blue()"}
    convert("a.tfrecord", "out", join="fixes.csv")
    assert count("out", by="label").counts == {f"={name}()": 20 for name in NAMES}


def scenes():
    boxes = [(0.0, 0.0, 0.5, 1.0), (0.5, 0.0, 1.0, 1.0), (0.4, 0.4, 0.45, 0.45)]
    for number in range(30):
        image, classes = Image.new("RGB", (48, 32)), [number % 3, (number + 1) % 3, 0]
        for side in range(2):
            image.paste(tinted(NAMES[classes[side]], 2 * number + side, (24, 32)), (24 * side, 0))
        classes[1] = 0 if number == 4 else classes[1]
        ids, names = [one + 1 for one in classes], [NAMES[one] for one in classes]
        yield detection(number, boxes, encoded=encoded(image, "PNG"), label=ids, text=names)


@pytest.mark.parametrize("options", [{}, {"schema": "detection"}, {"resize": 24}])
def test_objects_are_judged_by_their_crops_and_mended(model, embedded, options):
    (found,) = suspects(tf_write("a.tfrecord", scenes()), model, fixes="fixes.csv")
    assert (found.record, found.object_index, found.suggested) == (4, 1, "red")
    assert sum(embedded) == 60
    convert("a.tfrecord", "out", join="fixes.csv", shuffle=False, **options)
    expected = tf_examples(["a.tfrecord"])
    expected[4]["image/object/class/label"][1] = 3
    expected[4]["image/object/class/text"][1] = b"red"
    for key in ("image/object/class/label", "image/object/class/text"):
        assert [one[key] for one in tf_examples(shards("out"))] == [one[key] for one in expected]


def test_an_image_of_no_class_is_an_outlier(model):
    write("photos/red/odd.png", tinted((250, 250, 250), 99))
    odd = [one for one in suspects(folders(), model) if one.code == "outlier"]
    assert [(one.filename, one.suggested) for one in odd] == [("red/odd.png", None)]


@pytest.mark.parametrize(
    ("command", "source"), [(shard, "ds"), (convert, "ds"), (convert, "photos")]
)
def test_drop_leaves_the_suspects_out(model, command, source):
    folders()
    assert command(source, "out", drop="suspect-label", model=model).records == 58
    assert [row["code"] for row in problems("out")] == ["suspect-label"] * 2
    assert count("out", where="filename in 7.png,33.png") == 0


def test_an_append_is_judged_with_the_old_records(model):
    write("more/red/new.png", tinted("red", 98)), write("more/red/bad.png", tinted("blue", 99))
    convert("more", folders(), append=True, drop="suspect-label", model=model)
    assert (count("ds"), count("ds", where="filename=red/new.png")) == (61, 1)


def test_the_page_shows_a_suspect_beside_both_classes(model):
    inspect(folders(), model=model, html="page.html")
    page = Path("page.html").read_text().partition('id="warning-suspect-label"')[2]
    cases = page.partition("</section>")[0].split("<p>it is labelled")
    case = next(one for one in cases[1:] if "given: red" in one)
    given, suggested = case.split('<div class="examples beside">')[1:]
    shown = [re.findall(r'title="(\w+)/', one.partition("</div>")[0]) for one in (given, suggested)]
    assert shown == [["red"] * 3, ["green"] * 3]


def copy_of(model, *left_out):
    for path in model.iterdir():
        if path.name not in left_out:
            write(f"copy/{path.name}", path.read_bytes())
    return "copy"


def test_pickled_weights_and_a_repositorys_code_are_never_used(model):
    write("copy/pytorch_model.bin", b"cos\nmkdir\n(Vran\ntR.")
    with pytest.raises(TfrecError, match=r"has no model\.safetensors"):
        suspects(folders(), copy_of(model, "model.safetensors"))
    write("copy/own.py", "import os; os.mkdir('ran')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.A", "AutoModel": "own.B"}}
    write(f"{copy_of(model)}/config.json", json.dumps(own))
    with pytest.raises(TfrecError, match="no other code is run"):
        suspects("ds", "copy")
    assert not Path("ran").exists()


def test_no_kernel_is_taken_from_the_hub(model):
    assert Network(find_model(str(model), Listener()))._model.use_kernels is False


def test_a_model_that_lacks_weights_is_refused(model):
    config = json.loads((model / "config.json").read_text()) | {"num_hidden_layers": 2}
    write(f"{copy_of(model)}/config.json", json.dumps(config))
    with pytest.raises(TfrecError, match="lacks the weights"):
        suspects(folders(), "copy")


def test_a_model_that_cannot_be_fetched_is_a_clear_error():
    error = tfrec("verify", folders(), "--model", "nobody/nothing", code=1).stderr
    assert "is no folder, and could not be fetched" in error


def test_the_recipe_of_the_docs_with_the_real_model():
    page = (REPOSITORY / "docs/cleaning.md").read_text()
    subprocess.run([sys.executable, REPOSITORY / "examples/draw_shapes.py", "photos"], check=True)
    script = (
        f'tfrec() {{ {shlex.join(COMMAND)} "$@"; }}\n' + re.search(r"(?s)```sh\n(.*?)```", page)[1]
    )
    online = {name: value for name, value in os.environ.items() if name != "HF_HUB_OFFLINE"}
    result = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, env=online)
    assert result.returncode == 0, result.stderr
    assert "2 changed, 118 unchanged" in result.stdout
    shown = re.search(r"(?s)```text\n(.*?)```", page)[1]
    assert sorted(Path("fixes.csv").read_text().split()) == sorted(shown.split())
    for one in tf_examples(shards("mended")):
        assert Path(one["filename"][0].decode()).name.startswith(one["label_name"][0].decode())
    assert "suggested: circle" in Path("report.html").read_text()
