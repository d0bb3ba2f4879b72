import os
import subprocess
import sys

import click
import pytest

import tfrec_cli
from tests.helpers.common import COMMAND, class_folders, tf_write, tfrec, tfrec_json, write
from tfrec_cli.cli.main import tfrec as commands

COMMANDS = ["convert", "inspect", "extract", "count", "shard", "verify"]


def test_version():
    assert tfrec("--version").stdout == f"tfrec {tfrec_cli.__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_the_common_options(command):
    text = tfrec(command, "--help-all").stdout
    for expected in (f"  tfrec {command} ", "--json", "-q, --quiet", "-j, --workers"):
        assert expected in text
    assert (tfrec(command, "--help").stdout == text) == (command != "convert")


def test_the_help_of_convert_fits_a_screen():
    lines = tfrec("convert", "--help", env={"COLUMNS": "80"}).stdout.splitlines()
    assert len(lines) <= 24
    assert "--resize" in "".join(lines) and lines[-1].endswith("convert --help-all")


def test_every_command_gives_json_and_can_be_quiet():
    class_folders()
    for quiet, out in ((), "a"), (("-q",), "b"):
        runs = [
            ("convert", "photos", "-o", out),
            ("shard", out, "-o", f"{out}2"),
            ("extract", out, "-o", f"{out}3"),
            ("verify", out),
        ]
        for arguments in runs:
            if quiet:
                result = tfrec(*arguments, *quiet)
                assert result.stdout + result.stderr == ""
            else:
                assert tfrec_json(*arguments, "-j", 1)["records"] == 8
    assert tfrec_json("inspect", "a")["records"] == tfrec_json("count", "a")["records"] == 8
    assert tfrec("count", "a", "-q").stdout == "8\n"


@pytest.mark.parametrize(
    "options",
    [
        "--resize 0",
        "--resize 3x",
        "--shards 0",
        "--shards 2 --shard-size 1MB",
        "--shard-size big",
        "--split-ratio train=0.5",
        "--split-ratio a/b=1",
        "--quality 101",
        "--dtype float32",
        "--fit pad",
        "--encoding tiff",
        "-j 0",
        "--limit 0",
        "--shard-name {nope}",
        "--shard-name ../x",
        "--shard-name x --shards 2",
        "--label-regex (",
        "--label-regex x",
        "--label-regex (a{99999999999})",
        "--index --compression gzip",
        "--rename nope=x",
    ],
)
def test_a_wrong_command_line_exits_with_2_and_writes_nothing(options):
    result = tfrec("convert", class_folders(each=1), "-o", "out", *options.split(), code=2)
    assert "error" in result.stderr.lower()
    assert os.listdir() == ["photos"]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_missing_input_is_named(command):
    out = ["-o", "out"] if command in ("convert", "extract", "shard") else []
    assert "nowhere: no such file or folder" in tfrec(command, "nowhere", *out, code=1).stderr
    assert os.listdir() == []


@pytest.mark.unix
def test_names_cannot_steer_the_terminal():
    class_folders(classes=["cat\x1b[2J", "dog\nok"], each=1)
    write("photos/cat\x1b[2J/\x07.jpg", b"")
    results = [
        tfrec("convert", "photos", "-o", "out", code=1),
        tfrec("convert", "photos", "-o", "out", "--on-error", "skip"),
        tfrec("inspect", "out", "--head", 2),
        tfrec("count", "out", "--by", "label_name"),
    ]
    for result in results:
        text = result.stdout + result.stderr
        assert "cat\\x1b[2J" in text or "cat\\u001b[2J" in text
        assert text.replace("\n", "").isprintable()


@pytest.mark.slow
@pytest.mark.unix
def test_progress_is_shown_on_a_terminal_only():
    arguments = [
        "convert",
        class_folders(each=20),
        "--resize",
        "1200",
        "--encoding",
        "png",
        "-j",
        "1",
    ]
    assert tfrec(*arguments, "--limit", 4, "-o", "piped").stderr == ""
    reader, terminal = os.openpty()
    environment = os.environ | {"TQDM_NCOLS": "80", "TQDM_NROWS": "24"}
    subprocess.run(
        [*COMMAND, *arguments, "-o", "shown"], stderr=terminal, env=environment, check=True
    )
    assert b"/40" in os.read(reader, 1 << 16)


def test_shell_completion():
    environment = os.environ | {
        "_TFREC_COMPLETE": "bash_complete",
        "COMP_WORDS": "tfrec convert --fit cr",
        "COMP_CWORD": "3",
    }
    assert tfrec(env=environment).stdout.split() == ["plain,crop"]


def test_even_a_bug_is_one_line_unless_a_traceback_is_asked_for():
    script = (
        "from tfrec_cli.ops import count; count.run = None; import tfrec_cli.cli.main as m; "
        "m.main()"
    )
    for wanted in ("", "1"):
        environment = os.environ | {"TFREC_TRACEBACK": wanted}
        command = [sys.executable, "-c", script, "count", "x"]
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert result.returncode == 1
        assert result.stderr.startswith(
            "Traceback" if wanted else "error: a bug in tfrec: TypeError"
        )


@pytest.mark.parametrize("disguise", ["RuntimeError()", "SystemExit(1)"])
def test_an_interrupt_that_a_library_disguises_still_exits_with_130(disguise):
    script = f"""
import signal
from tfrec_cli.cli.main import main
from tfrec_cli.ops import count

def run(*_):
    try:
        signal.raise_signal(signal.SIGTERM)
    except KeyboardInterrupt:
        raise {disguise}

count.run = run
main()
"""
    result = subprocess.run(
        [sys.executable, "-c", script, "count", "x"], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (130, "error: interrupted\n")


@pytest.mark.unix
def test_an_interrupt_while_the_command_is_imported_is_quiet():
    write("early/click.py", "import os, signal\nos.kill(os.getpid(), signal.SIGINT)\n")
    result = tfrec("count", "a.tfrecord", code=130, env=os.environ | {"PYTHONPATH": "early"})
    assert result.stderr == ""


@pytest.mark.parametrize("name", commands.commands)
def test_no_option_is_silently_replaced_by_a_second(name):
    command = commands.commands[name]
    for one in (one for one in command.params if isinstance(one, click.Option)):
        if one.is_flag and not one.secondary_opts:
            continue
        first, second = getattr(one.type, "choices", ("1", "2"))[:2]
        words = [one.opts[0], first, one.opts[-1], second]
        words = [*one.opts, *one.secondary_opts] if one.is_flag else words
        words += ["-o", "out"] * any(
            p.required and p.opts[0] == "-o" != one.opts[0] for p in command.params
        )
        words += ["a", "b"]
        if one.multiple:
            assert command.make_context(name, words).params[one.name] == (first, second)
        else:
            with pytest.raises(click.UsageError, match="given twice"):
                command.make_context(name, words)


def test_count_by_several_keys_is_a_table():
    tf_write("ds/train.tfrecord", [{"kind": "x", "n": 10}, {"kind": "y", "n": 2}, {"kind": "x"}])
    tf_write("ds/val.tfrecord", [{"kind": "y", "n": 2}])
    lines = tfrec("count", "ds", "--by", "split", "--by", "n").stdout.splitlines()
    assert [line.split() for line in lines] == [
        ["split", "2", "10", "(none)"],
        ["train", "1", "1", "1"],
        ["val", "1", "0", "0"],
    ]
    counts = tfrec_json("count", "ds", "--by", "kind", "--by", "split", "-j", 1, "-j", 1)["counts"]
    assert counts == {"x": {"train": 2}, "y": {"train": 1, "val": 1}}
