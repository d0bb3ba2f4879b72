"""What may already be in OUT, and what `--overwrite` removes."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.helpers.common import class_folders, contents, manifest, picture, tfrec, write
from tests.helpers.faults import ANY_IMAGE, KILLED, Sabotage, photos, running

CONVERT = "convert", "photos", "-o"


@pytest.fixture(autouse=True)
def _photos(_in_temporary_folder):
    photos(each=3)


def refused(*arguments, code=1):
    """The error of a command that must leave everything as it was."""
    before = contents(".")
    error = tfrec(*arguments, code=code).stderr
    assert contents(".") == before
    return error


@pytest.mark.parametrize("out", ["out", "out.tfrecord", "deep/er/out.record.gz"])
def test_a_finished_dataset_is_replaced_only_on_request(out):
    tfrec(*CONVERT, out)
    assert "--overwrite" in refused(*CONVERT, out, "--limit", 2)
    tfrec(*CONVERT, out, "--overwrite", "--limit", 2)
    assert tfrec("count", out).stdout == "2\n"


def test_overwrite_removes_what_the_manifest_lists_and_nothing_else():
    write("photos/cat/broken.jpg", "not a picture")
    tfrec(*CONVERT, "out", "--shards", 3, "--index", "--tfds", "--on-error", "skip")
    os.remove("photos/cat/broken.jpg")
    mine = {"notes.txt": b"a", "index/mine.idx": b"b", "keep.tfrecord": b"c", "old/x.record": b"d"}
    for name, data in mine.items():
        write(f"out/{name}", data)
    assert "also holds keep.tfrecord" in tfrec(*CONVERT, "out", "--overwrite").stderr
    tfrec(*CONVERT, "fresh")
    assert contents("out") == contents("fresh") | mine


def test_a_failed_replacement_leaves_the_old_dataset_sound():
    tfrec(*CONVERT, "out")
    write("photos/cat/broken.jpg", "not a picture")
    assert "broken.jpg" in refused(*CONVERT, "out", "--overwrite")
    tfrec("verify", "out", "--strict")


@pytest.mark.parametrize("flags", [(), ("--overwrite",)])
@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("manifest.json", "-q"),
        ("labels.txt", "-q"),
        ("data-00003-of-00008.tfrecord", "-q"),
        ("data-00000-of-00001.tfrecord/inside", "-q"),
        ("index/data-00000-of-00001.idx", "--index"),
        ("features.json", "--tfds"),
    ],
)
def test_files_that_no_manifest_lists_are_neither_destroyed_nor_mixed_in(name, option, flags):
    write(f"out/{name}", '{"mine": true}')
    error = tfrec(*CONVERT, "out", option, *flags, code=1).stderr
    assert name.removesuffix("/inside") in error
    assert [path for path in contents("out") if not path.startswith("_staging")] == [name]
    assert Path("out", name).read_text() == '{"mine": true}'


@pytest.mark.parametrize("left", [None, '{"format": "tfrec", "format_'])
def test_a_dataset_that_has_lost_its_manifest_can_be_overwritten(left):
    tfrec(*CONVERT, "out")
    whole = contents("out")
    os.remove("out/manifest.json")
    if left:
        write("out/manifest.json", left)
    assert "--overwrite" in refused(*CONVERT, "out")
    tfrec(*CONVERT, "out", "--overwrite")
    assert contents("out") == whole


def test_sidecars_whose_records_were_deleted_are_not_a_finished_dataset():
    tfrec(*CONVERT, "test.record")
    os.remove("test.record")
    tfrec(*CONVERT, "test.record")
    tfrec("verify", "test.record")


@pytest.mark.parametrize("name", ["../precious", "{here}/precious"])
def test_a_manifest_or_journal_cannot_have_files_outside_out_removed(name):
    write("precious", "mine")
    name = name.format(here=Path.cwd())
    tfrec(*CONVERT, "out")
    write("out/manifest.json", json.dumps(manifest("out") | {"sidecars": [name]}))
    tfrec(*CONVERT, "out", "--overwrite")
    journal = {"fingerprint": "", "manifest_digest": "", "old": [name], "moves": [["lock", "x"]]}
    write("out/_journal.json", json.dumps(journal))
    assert "the journal is damaged" in tfrec(*CONVERT, "out", code=1).stderr
    assert Path("precious").read_text() == "mine"


@pytest.mark.parametrize("out", ["out", "out.tfrecord"])
def test_shard_does_not_replace_its_own_input(out):
    tfrec(*CONVERT, out)
    assert "its own input" in refused("shard", out, "-o", f"./{out}", "--overwrite", code=2)


def test_out_cannot_be_another_kind_of_file():
    write("out", "mine")
    assert "is a file" in refused(*CONVERT, "out", "--overwrite")


@pytest.mark.parametrize(
    "name", ["notes.txt", "lock", "journal", "0.file", "scratch/mine", "deep/er/file"]
)
@pytest.mark.parametrize(("out", "folder"), [("out", "out/_staging"), ("a.record", "_staging.a")])
def test_a_staging_folder_that_is_not_ours_is_left_alone(out, folder, name):
    write(f"{folder}/{name}", "mine")
    assert "which tfrec did not write" in refused(*CONVERT, out, "--overwrite")


def test_a_file_that_is_put_into_the_staging_folder_during_a_run_stays():
    fault = Sabotage("hold", ANY_IMAGE)
    with running(*CONVERT, "out", env=fault.env) as run:
        fault.wait_until_held()
        write("out/_staging/notes.txt", "mine")
        fault.release()
        assert run.wait() == 0
    assert contents("out/_staging") == {"notes.txt": b"mine"}
    tfrec("verify", "out", "--strict")


def test_a_staging_folder_of_version_1_0_is_cleared():
    part, run = "0123456789abcdef0123.part", "scratch/0123456789abcdef0123-0"
    receipt = [[0, 0, 6], "digest", part, 6, 4, 0, [0, 0], True, [], {}, [[32, 48, 3, "jpeg"]]]
    write("out/_staging/lock", "")
    write(f"out/_staging/{part}.receipt", json.dumps(receipt))
    endings = "", ".index", ".joined", ".joined.index", ".receipt~"
    others = "0.file", "1.file~", "journal~", "scratch/salvaged-0", f"{run}-1", f"{run}.json"
    for name in (*(part + ending for ending in endings), *others):
        write(f"out/_staging/{name}", "left")
    tfrec(*CONVERT, "out")
    tfrec(*CONVERT, "fresh")
    assert contents("out") == contents("fresh")
    assert not Path("out/_staging").exists()


@pytest.mark.parametrize("name", ["in.tfrecord", "0123456789abcdef0123.part"])
def test_an_input_in_the_staging_folder_stays(name):
    tfrec(*CONVERT, "a.tfrecord")
    write(f"out/_staging/{name}", Path("a.tfrecord").read_bytes())
    code = 2 if name.endswith(".part") else 1
    assert name in refused("shard", f"out/_staging/{name}", "-o", "out", code=code)


@pytest.mark.parametrize(
    ("dataset", "out"),
    [
        ("link", "real"),
        ("real", "link"),
        ("link/*.tfrecord", "real"),
        ("second.tfrecord", "real"),
        ("photos/../real", "link/"),
        ("file://{here}/real", "real"),
        ("-", "real"),
    ],
)
@pytest.mark.unix
def test_an_input_is_known_however_it_is_spelled(dataset, out):
    tfrec(*CONVERT, "real")
    os.symlink("real", "link")
    os.symlink("link/data-00000-of-00001.tfrecord", "first.tfrecord")
    os.symlink("first.tfrecord", "second.tfrecord")
    before, dataset = contents("real"), dataset.format(here=Path.cwd())
    with open("first.tfrecord") as stdin:
        result = tfrec("shard", dataset, "-o", out, "--overwrite", code=2, stdin=stdin)
    assert "its own input" in result.stderr
    assert contents("real") == before


def test_an_input_with_the_name_of_a_new_shard_is_not_overwritten():
    tfrec(*CONVERT, "out")
    os.remove("out/manifest.json"), os.remove("out/labels.txt")
    assert "its own input" in refused("shard", "out", "-o", "out", "--overwrite", code=2)


def test_a_snapshot_of_hard_links_is_another_dataset():
    tfrec(*CONVERT, "out")
    before = contents(shutil.copytree("out", "snapshot", copy_function=os.link))
    tfrec("shard", "snapshot", "-o", "out", "--overwrite", "--shards", 2)
    assert contents("snapshot") == before


def test_a_class_file_in_out_stays_or_the_run_is_refused():
    tfrec(*CONVERT, "out")
    command, before = (*CONVERT, "out", "--overwrite", "--classes"), os.stat("out/labels.txt")
    tfrec(*command, "out/labels.txt")
    assert os.stat("out/labels.txt").st_mtime_ns == before.st_mtime_ns
    assert manifest("out")["sidecars"] == ["labels.txt", "samples.hashes"]
    assert "its own input" in refused(*command, "out/manifest.json", code=2)


@pytest.mark.parametrize("other", ["a.record", "a.tfrecord.gz"])
def test_a_file_does_not_replace_another_with_the_same_stem(other):
    tfrec(*CONVERT, "a.tfrecord")
    assert "a.tfrecord, which is another dataset" in refused(*CONVERT, other, "--overwrite")
    os.remove("a.tfrecord")
    tfrec(*CONVERT, other)


@pytest.mark.parametrize("name", ["manifest.json", "labels.txt", "problems.jsonl"])
@pytest.mark.parametrize("content", ['{"mine": 1}', "mine"])
def test_shards_of_the_same_names_do_not_vouch_for_the_files_beside_them(name, content):
    write("out/data-00000-of-00001.tfrecord", "old")
    write(f"out/{name}", content)
    assert f"holds {name}, which no manifest lists" in refused(*CONVERT, "out", "--overwrite")


def test_an_empty_index_folder_stays():
    os.makedirs("out/index")
    tfrec(*CONVERT, "out")
    assert Path("out/index").is_dir()


@pytest.mark.parametrize("page", ["data.bin", "link.html", "hard.html", "out/manifest.json"])
@pytest.mark.unix
def test_a_page_does_not_replace_what_it_describes(page):
    tfrec(*CONVERT, "out")
    shutil.copy("out/data-00000-of-00001.tfrecord", "data.bin")
    os.symlink("data.bin", "link.html"), os.link("data.bin", "hard.html")
    assert "--html" in refused("inspect", "data.bin", "out", "--html", page, code=2)


def killed_after_its_journal(*command):
    fault = Sabotage("kill", r"^os.remove out/manifest", parent_only=True)
    tfrec(*command, env=fault.env, code=KILLED)


def test_another_jobs_journal_does_not_replace_a_class_file_that_is_input():
    tfrec(*CONVERT, "out")
    other = class_folders("other", classes=("ant", "bee"))
    killed_after_its_journal("convert", other, "-o", "out", "--overwrite")
    assert "its own input" in refused(*CONVERT, "out", "--classes", "out/labels.txt", code=2)


def test_a_job_with_its_class_file_in_out_is_finished_after_a_kill():
    tfrec(*CONVERT, "out")
    command = *CONVERT, "out", "--overwrite", "--classes", "out/labels.txt", "--shards", 2
    killed_after_its_journal(*command)
    tfrec(*command)
    assert Path("out/labels.txt").read_text() == "cat\ndog\n"
    tfrec("verify", "out", "--strict")


@pytest.mark.unix
def test_a_class_list_that_a_source_finds_by_itself_is_an_input():
    tfrec(*CONVERT, "out")
    write("yolo/a.jpg", picture()), write("yolo/a.txt", "0 0.5 0.5 0.2 0.2")
    os.symlink("../out/labels.txt", "yolo/classes.txt")
    assert "yolo/classes.txt" in refused("convert", "yolo", "-o", "out", "--overwrite", code=2)


def test_a_shard_is_not_written_over_a_file_of_another_kind():
    command = "convert", "photos/cat", "-o", "photos/cat", "--shard-name", "0.jpg", "--overwrite"
    assert "holds 0.jpg" in refused(*command)


def test_a_file_that_takes_a_sidecars_name_after_a_kill_stays():
    killed_after_its_journal(*CONVERT, "out")
    write("out/labels.txt", "mine")
    assert "out/labels.txt is in the way" in refused(*CONVERT, "out")


def test_an_edited_sidecar_without_its_shards_is_replaced_only_on_request():
    tfrec(*CONVERT, "out")
    os.remove("out/data-00000-of-00001.tfrecord"), write("out/labels.txt", "mine")
    assert "has been edited" in refused(*CONVERT, "out")


def test_problems_and_indexes_that_have_lost_their_manifest_can_be_overwritten():
    write("photos/cat/broken.jpg", "not a picture")
    command = *CONVERT, "out", "--index", "--on-error", "skip", "--overwrite"
    tfrec(*command)
    whole = contents("out")
    os.remove("out/manifest.json")
    tfrec(*command)
    assert contents("out") == whole


def test_a_hard_link_beside_out_is_another_file():
    tfrec(*CONVERT, "a.tfrecord")
    os.link("a.tfrecord", "b.tfrecord")
    before = Path("b.tfrecord").read_bytes()
    tfrec("shard", "b.tfrecord", "-o", "a.tfrecord", "--overwrite", "--shuffle")
    assert Path("b.tfrecord").read_bytes() == before != Path("a.tfrecord").read_bytes()


@pytest.mark.unix
def test_a_page_replaces_neither_another_split_nor_standard_input():
    tfrec(*CONVERT, "out", "--split-ratio", "train=0.5,val=0.5", "--shard-name", "{split}.bin")
    command = "inspect", "out", "--split", "train", "--html"
    for page in ("out/val.bin", "out/labels.txt"):
        assert "its own input" in refused(*command, page, code=2)
    with open("out/val.bin") as stdin:
        tfrec("inspect", "-", "--html", "out/val.bin", stdin=stdin, code=2)
