"""What differs between Windows and Unix, and between processors."""

import contextlib
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import tfrec_cli
from tests.helpers.common import (
    COMMAND,
    ON_WINDOWS,
    class_folders,
    contents,
    manifest,
    picture,
    shards,
    tfrec,
    tfrec_json,
    write,
)
from tests.helpers.faults import ANY_IMAGE, Sabotage, photos, running, survivors, wait_for
from tfrec_cli.core.resources import fits_in_memory, granted_cores
from tfrec_cli.images import resize
from tfrec_cli.ops.extract.naming import safe_name

windows_only = pytest.mark.skipif(not ON_WINDOWS, reason="it needs Windows")
# Only a process of the same console can press Ctrl-C there.
KEYBOARD = """
import os, signal, threading, time
from tfrec_cli.__main__ import main

def press():
    while not os.path.exists("pressed"):
        time.sleep(0.02)
    os.kill(0, getattr(signal, "CTRL_C_EVENT", signal.SIGINT))

threading.Thread(target=press, daemon=True).start()
main()
"""


def table(folder, name="rows.csv"):
    for number in range(2):
        write(f"{folder}/images/{name[0]}{number}.jpg", picture(seed=[number, ord(name[0])]))
    return write(f"{folder}/{name}", f"file,label\n{name[0]}0.jpg,cat\n{name[0]}1.jpg,dog\n")


def test_a_path_may_be_spelled_in_any_native_way():
    table("my set/a"), write("my set/classes.txt", "dog\ncat\n")
    for spell, out in ((Path.as_posix, "one/out"), (str, "two/out"), (os.path.abspath, "3/out")):
        source, images = spell(Path("my set/a/rows.csv")), str(Path("my set/a/images/"))
        options = "--images", images, "--classes", Path("my set/classes.txt"), "--index"
        tfrec("convert", f"val={source}", "-o", spell(Path(out)) + os.sep, *options)
        assert tfrec("count", spell(Path(out, "val-*"))).stdout == "2\n"
        assert contents(out) == contents("one/out")
    assert manifest("one/out")["options"]["classes"] == "my set/classes.txt"
    assert not any(b"\r\n" in data for name, data in contents(out).items() if "-of-" not in name)


def test_names_in_records_have_slashes():
    write("photos/cat/inner/a.jpg", picture())
    tfrec_cli.convert(Path("photos").absolute(), "out", from_="folders")
    assert [one["filename"] for one in tfrec_cli.read("out")] == [b"cat/inner/a.jpg"]


def test_a_table_may_hold_absolute_paths():
    image = write("elsewhere/a.jpg", picture())
    write("set/rows.csv", f"file,label\n{image.absolute()},cat\n")
    assert tfrec_cli.convert("set/rows.csv", "out").records == 1


@windows_only
def test_a_pattern_for_a_source_is_expanded_and_one_for_an_option_is_not():
    table("set", "a.csv"), table("set", "b.csv")
    assert tfrec_json("convert", r"set\*.csv", "-o", "tables")["records"] == 4
    for name in ("sounds/cat/a.wav", "sounds/dog/b.wav", "here.wav"):
        write(name, name)
    assert tfrec_json("convert", "sounds", "--files", "*.wav", "-o", "out")["records"] == 2


@pytest.mark.parametrize(
    ("name", "safe"),
    [
        ("CON", "CON_"),
        ("aux.jpg", "aux_.jpg"),
        ("nul .tar.gz", "nul_ .tar.gz"),
        ("com1", "com1_"),
        ("LPT².png", "LPT²_.png"),
        ("C:x*?.jpg", "C_x__.jpg"),
        ("a" * 179 + " b" * 9, "a" * 179),
        *((name, name) for name in ("cone.jpg", "com10", "a.con", "conference room")),
    ],
)
def test_extract_makes_no_name_that_windows_forbids(name, safe):
    assert safe_name(name) == safe


def test_a_class_named_like_a_device_comes_back_under_its_name():
    write("set/a.jpg", picture()), write("set/rows.csv", "file,label\na.jpg,con\n")
    tfrec_cli.convert("set/rows.csv", "out")
    tfrec_cli.extract("out", "files")
    assert "data/con_/a.jpg" in contents("files")
    assert tfrec_cli.convert("files", "again").classes == {"con": 0}


@windows_only
@pytest.mark.parametrize("name", [r"..\precious", "{here}\\precious"])
def test_a_manifest_cannot_name_a_file_outside_in_windows_spelling(name):
    tfrec_cli.convert(class_folders(each=1), "out"), write("precious", "mine")
    listed = manifest("out")
    listed["sidecars"].append(name.format(here=os.getcwd()))
    write("out/manifest.json", json.dumps(listed))
    with contextlib.suppress(tfrec_cli.TfrecError):
        tfrec_cli.convert("photos", "out", overwrite=True)
    assert Path("precious").exists()


def test_names_that_differ_only_in_case_never_replace_each_other():
    class_folders("one", each=1), class_folders("two", each=2), write("mine/LABELS.txt", "mine")
    if not Path("ONE").exists():
        assert tfrec_cli.verify(tfrec_cli.convert({"a": "one", "A": "two"}, "out").out).records == 6
        return
    for source, out in (({"a": "one", "A": "two"}, "out"), ("one", "mine")):
        with pytest.raises(tfrec_cli.TfrecError, match="would be one file"):
            tfrec_cli.convert(source, out)
    assert contents("mine") == {"LABELS.txt": b"mine"} and not Path("out").exists()
    tfrec_cli.convert("one", "out")
    assert tfrec_cli.count(["out", "OUT"]) == 2


@pytest.mark.slow
def test_a_console_that_is_not_utf8_loses_nothing():
    write("set/a.jpg", picture()), write("set/rows.csv", "file,label\na.jpg,café 猫\n")
    legacy = {"env": os.environ | {"PYTHONIOENCODING": "cp1252"}, "text": False}
    out = "données 猫"
    assert b"caf\xe9 \\u732b" in tfrec("convert", "set/rows.csv", "-o", out, **legacy).stdout
    assert json.loads(tfrec("inspect", out, "--json", **legacy).stdout)["records"] == 1
    row = json.loads(tfrec("extract", out, "-o", "-", **legacy).stdout)
    assert "café 猫" in json.dumps(row, ensure_ascii=False)
    code = compile(tfrec("inspect", out, "--code", "tf", **legacy).stdout, "reader.py", "exec")
    assert any(out in text for text in code.co_consts if isinstance(text, str))


def test_records_come_through_a_pipe_unchanged():
    tfrec_cli.convert(class_folders(), "out")
    tfrec("shard", "-", "-o", "copy", input=shards("out")[0].read_bytes())
    assert shards("copy")[0].read_bytes() == shards("out")[0].read_bytes()


def test_a_reader_that_stops_early_gets_no_complaint():
    write("rows.csv", "a,b\n" + "".join(f"{n},text\n" for n in range(20_000)))
    tfrec_cli.convert("rows.csv", "out")
    with running("extract", "out", "-o", "-", "-j", 1) as run:
        run.stdout.readline()
        run.stdout.close()
        assert (run.stderr.read(), run.wait()) == ("", 0)


@pytest.mark.slow
def test_ctrl_c_ends_the_run_and_its_workers_and_the_same_command_finishes():
    command = "convert", photos(), "--shards", 6, "-j", 2, "-o"
    fault, python = Sabotage("hold", ANY_IMAGE, first=14, times=2), (sys.executable, "-c", KEYBOARD)
    with running(*command, "out", command=python, env=fault.env) as run:
        fault.wait_until_held(2)
        write("pressed", "")
        assert (run.communicate()[1], run.wait()) == ("error: interrupted\n", 130)
        wait_for(lambda: not survivors(run))
    tfrec(*command, "out"), tfrec(*command, "undisturbed")
    assert contents("out") == contents("undisturbed")


@windows_only
def test_a_shard_that_is_open_elsewhere_is_waited_for_and_then_named():
    command = "convert", class_folders(), "-o", "out", "--overwrite", "--seed", 1
    tfrec(*command[:4])
    with shards("out")[0].open("rb"):
        assert "00001.tfrecord: it is open in a program" in tfrec(*command, code=1).stderr
    tfrec(*command)
    threading.Timer(0.5, shards("out")[0].open("rb").close).start()
    assert tfrec_cli.convert("photos", "out", overwrite=True).records == 8


def test_a_dataset_that_was_read_can_be_replaced_by_the_same_process():
    tfrec_cli.convert(class_folders(), "out")
    dataset = tfrec_cli.Dataset("out")
    assert dataset[0]["image"].shape == (32, 48, 3)
    tfrec_cli.convert("photos", "out", overwrite=True, resize=8)
    assert tfrec_cli.Dataset("out")[0]["image"].shape == (8, 8, 3)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "lanczos"])
@pytest.mark.parametrize("window", [(0, 0, 1, 1), (0.13, 0, 0.871, 0.995)])
@pytest.mark.parametrize("size", [(24, 31), (200, 150)])
def test_pillow_resizes_alike_where_the_simd_library_is_missing(
    monkeypatch, interpolation, window, size
):
    image = picture(97, 64)
    usual = np.asarray(resize.resample(image, size, interpolation, window), int)
    monkeypatch.setattr(resize, "_simd", lambda: None)
    difference = np.abs(usual - resize.resample(image, size, interpolation, window))
    assert difference.mean() < 0.5 and difference.max() <= 4  # they round between other passes


def test_the_command_works_without_the_libraries_that_only_add_speed():
    class_folders(each=1)
    script = (
        "import sys; sys.modules.update(fastcrc=None, cykooz_resizer=None);"
        "from tfrec_cli.__main__ import main; main()"
    )
    arguments = "convert", "photos", "-o", "out", "--resize", "16", "-j", "1"
    subprocess.run([sys.executable, "-c", script, *arguments], check=True)
    subprocess.run([*COMMAND, "verify", "out", "--deep"], check=True)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000\n"}, [3]),
        ({"cpu.max": "max 100000\n"}, []),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, [1]),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
    ],
)
def test_a_containers_quota_is_read_from_either_version_of_cgroups(files, cores):
    for name, text in files.items():
        write(f"cgroup/{name}", text)
    assert list(granted_cores("cgroup")) == cores


def test_the_size_of_memory_is_known():
    assert fits_in_memory(1 << 20) and not fits_in_memory(1 << 50)
