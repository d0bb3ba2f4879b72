"""`kill -9` at any moment: the old dataset is whole, or the same command finishes the new one."""

import json
import os
import random
import re
import shutil
from pathlib import Path

import pytest

from tests.helpers import sweeps
from tests.helpers.common import (
    ON_WINDOWS,
    all_bytes,
    class_folders,
    contents,
    picture,
    shards,
    tf_examples,
    tfrec,
    write,
)
from tests.helpers.faults import (
    ANY_IMAGE,
    KILLED,
    UNCHECKED,
    Sabotage,
    photos,
    running,
    survivors,
    wait_for,
    watching,
)
from tfrec_cli import TfrecError, verify

pytestmark = pytest.mark.slow

ANY_CHANGE = r"^os\.|^open out/\S* [wa]"
JOBS = {
    "convert over an old dataset": (
        "convert photos -o out --shards 3 --compression gzip --seed 1",
        "convert photos -o out --shards 2 --index --overwrite",
        "out",
    ),
    "convert over the same names": (
        "convert photos -o out --shards 2 --seed 1",
        "convert photos -o out --shards 2 --overwrite",
        "out",
    ),
    "convert from compressed records": (
        "convert photos -o out",
        "convert packed.tfrecord.gz -o out --resize 8 --drop duplicate --overwrite",
        "out",
    ),
    "append": (
        "convert train=photos val=photos -o out --shards 2 --index --tfds",
        "convert train=more -o out --append",
        "out",
    ),
    "append that only records what it drops": (
        "convert photos -o out",
        "convert again -o out --append --drop duplicate",
        "out",
    ),
    "shard into one new file": (
        None,
        "shard source -o out/all.tfrecord.gz --shuffle",
        "out/all.tfrecord.gz",
    ),
}


def dataset_in(folder):
    return {name: data for name, data in all_bytes(folder).items() if not name.startswith("_")}


def passes(dataset):
    try:
        return verify(dataset, workers=1).ok
    except TfrecError:
        return False


def kill_at(step, *command):
    tfrec(*command, env=Sabotage("kill", step, parent_only=True).env, code=KILLED)


def steps_to_try(steps):
    """Their numbers. A part has the first, the last, the commit's last, and a few seeded ones."""
    numbers = range(1, len(steps) + 1)
    if sweeps.is_whole():
        return numbers
    journal, manifest = (
        next(n for n in numbers if re.match(rf"os\.rename \S+ out/{name}", steps[n - 1]))
        for name in ("_journal", "manifest")
    )
    draw = random.Random(len(steps)).sample
    return sorted({1, *draw(numbers, 2), *draw(numbers[journal:manifest], 3), manifest, len(steps)})


@pytest.mark.parametrize("job", JOBS)
def test_a_kill_before_each_step_of_the_parent_loses_nothing(job):
    earlier, command, dataset = JOBS[job]
    command = [*command.split(), "-j", 1]
    tfrec("convert", photos(each=3), "-o", "source")
    tfrec("shard", "source", "-o", "packed.tfrecord.gz")
    class_folders("more", ("dog", "eel"), 1)
    write("again/cat/copy.jpg", Path("photos/cat/0.jpg").read_bytes())
    os.mkdir("out")
    if earlier:
        tfrec(*earlier.split())
    old = all_bytes(shutil.copytree("out", "old"))
    watch = Sabotage(None, ANY_CHANGE, parent_only=True)
    tfrec(*command, env=watch.env)
    new, states = all_bytes("out"), set()
    assert any(name.endswith(".hashes") for name in new)

    for step in steps_to_try(watch.steps()):
        shutil.rmtree("out")
        shutil.copytree("old", "out")
        fault = Sabotage("kill", ANY_CHANGE, first=step, parent_only=True)
        with running(*command, env=fault.env) as run:
            assert run.wait() == KILLED
        found = dataset_in("out")
        if job.startswith("append"):  # the old shards are being renamed, and none may be missing
            assert found.items() <= old.items() | new.items(), fault.steps()
            assert {old[name] for name in old if "-of-" in name} <= set(found.values())
        else:
            assert found.items() <= old.items() or found.items() <= new.items(), fault.steps()
        if passes(dataset):
            assert found in (old, new), fault.steps()
        else:
            assert not old or Path("out/_journal.json").exists(), fault.steps()
        states.add("old" if found == old else "new" if found == new else "between")
        if ON_WINDOWS and all_bytes("out") == new:
            # It is finished. The emptied staging folder goes last, after its lock is closed.
            assert re.match(r"os.rmdir out/_staging\S* ", fault.steps()[-1])
            break
        tfrec(*command)
        assert all_bytes("out") == new, fault.steps()
        assert not list(Path("out").glob("_*"))
    assert states == {"old", "between", "new"}


def test_the_old_manifest_goes_before_any_shard_that_it_lists():
    command = "convert", photos(each=2), "-o", "out", "--shards"
    tfrec(*command, 3)
    kill_at(r"^os.remove out/data-", *command, 2, "--overwrite")
    assert len(shards("out")) == 3 and not Path("out/manifest.json").exists()


def test_a_journal_without_renames_as_of_release_1_0_is_finished():
    command = "convert", photos(each=2), "--shards", 2, "-o"
    tfrec(*command, "undisturbed")
    kill_at(r"^os.rename \S+ out/data-00001", *command, "out")
    journal = json.loads(Path("out/_journal.json").read_text())
    del journal["renames"]
    write("out/_journal.json", json.dumps(journal))
    tfrec(*command, "out")
    assert contents("out") == contents("undisturbed")


def test_an_unfinished_append_is_not_replaced_unasked():
    tfrec("convert", photos(each=2), "-o", "out")
    command = "convert", class_folders("more"), "-o", "out"
    kill_at(r"^os.rename out/data-", *command, "--append")
    assert "--append is unfinished" in tfrec(*command, code=1).stderr
    tfrec(*command, "--overwrite")
    assert len(tf_examples(shards("out"))) == 8 and verify("out")


@pytest.mark.parametrize("spawn", [False, True], ids=["default start", "spawn"])
@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_workers_end_with_their_parent_and_only_unfinished_work_is_redone(spawn, compression):
    command = "convert", photos(), *UNCHECKED, "--shards", 6, "--compression", compression, "-o"
    tfrec(*command, "undisturbed")
    fault = Sabotage("hold", ANY_IMAGE, first=14, times=2, spawn=spawn)
    with running(*command, "out", "-j", 2, env=fault.env) as run:
        fault.wait_until_held(2)
        run.kill()
        wait_for(lambda: not survivors(run))
    finished = len(list(Path("out/_staging").glob("*.receipt")))
    assert finished >= 2
    assert "unfinished" in tfrec("verify", "out", code=1).stdout
    assert "unfinished" in tfrec("count", "out", code=1).stderr

    watch = watching()
    assert "resuming" in tfrec(*command, "out", "-j", 3, env=watch.env).stderr
    assert len(watch.steps()) == 24 - 4 * finished
    assert contents("out") == contents("undisturbed")
    assert len(tf_examples(shards("out"), compression.upper().replace("NONE", ""))) == 24


def test_a_shard_that_was_being_joined_is_cut_back_and_joined_again():
    command = "convert", photos(), "--encoding", "raw", "--resize", 300, "--compression", "gzip"
    tfrec(*command, "-o", "undisturbed", "-j", 1)
    kill_at(r"^open \S*/\d+\.file", *command, "-o", "out", "-j", 3)
    assert len(list(Path("out/_staging").glob("*.part"))) > 1
    assert "24 records from an earlier run" in tfrec(*command, "-o", "out").stderr
    assert contents("out") == contents("undisturbed")


@pytest.mark.parametrize("step", [r"^open \S*/\d+\.file", r"^os.rename \S* out/labels"])
@pytest.mark.parametrize("change", ["rewritten", "removed", "added", "other options"])
def test_what_changes_between_two_runs_is_not_taken_from_the_first(change, step):
    command = ["convert", photos(), "--shards", 4]
    kill_at(step, *command, "-o", "out")
    if change == "removed":
        os.remove("photos/cat/3.jpg")
    elif change == "other options":
        command = ["convert", "photos", "--shards", 3, "--resize", 16]
    else:
        write(f"photos/cat/{3 if change == 'rewritten' else 99}.jpg", picture(seed=99))
    tfrec(*command, "-o", "out")
    tfrec(*command, "-o", "undisturbed")
    assert contents("out") == contents("undisturbed")


def test_one_changed_file_costs_only_its_own_shard():
    command = "convert", photos(), *UNCHECKED, "--shards", 4, "-j", 1, "-o", "out"
    kill_at(r"^open \S*/\d+\.file", *command)
    write("photos/cat/3.jpg", picture(seed=99))
    watch = watching()
    tfrec(*command, env=watch.env)
    assert len(watch.steps()) == 6


def test_shard_resumes_without_sorting_again():
    tfrec("convert", photos(), "-o", "source", "--shards", 3)
    command = "shard", "source", "--shuffle", "--shards", 4, "-o"
    tfrec(*command, "undisturbed")
    kill_at(r"^open \S*/\d+\.file", *command, "out")
    watch = watching(r"^open \S*(scratch/|\.part)\S* w")
    tfrec(*command, "out", env=watch.env)
    assert watch.steps() == []
    assert contents("out") == contents("undisturbed")


@pytest.mark.parametrize("step", [r"^os.remove out/manifest", r"^os.rename \S* out/manifest"])
def test_a_journal_whose_staging_folder_was_removed_does_not_pass_for_the_result(step):
    command = "convert", photos(), "--shards", 2, "--overwrite", "-o"
    tfrec(*command, "undisturbed")
    tfrec(*command, "out", "--seed", 1)
    kill_at(step, *command, "out")
    shutil.rmtree("out/_staging")
    tfrec(*command, "out")
    assert contents("out") == contents("undisturbed")


@pytest.mark.parametrize("damage", ["cut part", "no part", "garbled receipt"])
def test_damage_in_the_staging_folder_is_written_again(damage):
    command = "convert", photos(), "--shards", 2, "-o"
    tfrec(*command, "undisturbed")
    kill_at(r"^open \S*/\d+\.file", *command, "out")
    part = next(Path("out/_staging").glob("*.part"))
    if damage == "cut part":
        os.truncate(part, 100)
    elif damage == "no part":
        part.unlink()
    else:
        write(f"{part}.receipt", b"[1, \xff")
    tfrec(*command, "out")
    assert contents("out") == contents("undisturbed")
