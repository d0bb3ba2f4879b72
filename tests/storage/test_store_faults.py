"""Odd keys, credentials that fail or are narrow, and two runs into one OUT."""

import contextlib
import os
import re
import subprocess
import sys
import threading
from itertools import count

import pytest

from tests.helpers.common import contents, encoded, picture, tfrec, tfrec_json, write
from tests.helpers.faults import KILLED, photos, running, wait_for
from tests.helpers.media import shard_bytes

pytestmark = pytest.mark.slow

on_s3 = pytest.mark.parametrize("server", ["s3"], indirect=True)
IMPATIENT = "from tfrec_cli.storage.remote import lease; lease.LAPSE_SECONDS = 2"


@pytest.mark.sweep
@pytest.mark.parametrize("server", ["s3", "gs"], indirect=True)
@pytest.mark.parametrize(
    "spelling", ["/{folder}/{name}", "{folder}//{name}", "//{folder}/./{name}"]
)
@pytest.mark.processes  # a real worker does not know the keys that its parent has listed
def test_keys_with_an_empty_part_are_read_as_a_file_system_would(store, here, spelling):
    files = contents(photos(each=3))
    for number, (path, data) in enumerate(files.items()):
        folder, name = path.split("/")
        key = spelling.format(folder=folder, name=name) if number else path
        store.put(f"{here}/{key}", data)
    tfrec("convert", "photos", "-o", "local")
    tfrec("convert", f"{store.url}/{here}", "-o", "out", "-j", 2)
    assert contents("out") == contents("local")


@on_s3
def test_shards_and_tables_under_odd_keys_are_found(store, here):
    tfrec("convert", photos(each=3), "-o", "local", "--shards", 2)
    store.upload(f"{here}/ds/", contents("local"))
    for dataset in ("ds", "ds/data-*", "*/data-*"):
        assert tfrec("count", f"{store.url}/{here}/{dataset}").stdout == "6\n"
    before = store.contents(here)
    command = "convert", "photos", "-o", f"{store.url}/{here}/ds", "--overwrite"
    assert "choose another OUT" in tfrec(*command, code=1).stderr
    assert store.contents(here) == before
    script = "import sys, tfrec_cli; assert tfrec_cli.Dataset(sys.argv[1])[4]['image'].any()"
    subprocess.run([sys.executable, "-c", script, f"{store.url}/{here}/ds"], check=True)
    store.upload(
        f"{here}/set/", {"rows.csv": b"file,label\na.jpg,x\n", "a.jpg": encoded(picture())}
    )
    made = tfrec_json("convert", f"{store.url}/{here}/set", "-o", "out")
    assert made["classes"] == {"x": 0}


@on_s3
def test_two_keys_with_one_plain_path_are_refused(store, here):
    store.upload(here, contents(photos(each=1)) | {"cat//0.jpg": b"another"})
    error = tfrec("convert", f"{store.url}/{here}", "-o", "out", code=1).stderr
    assert "cat//0.jpg" in error and "would be one file" in error


@on_s3
@pytest.mark.parametrize(
    "fault",
    [
        (400, "ExpiredToken"),
        (403, "RequestTimeTooSkewed"),
        (403, "AccessDenied"),
        (404, "NoSuchBucket"),
    ],
)
def test_a_fault_of_the_store_is_never_a_skipped_sample(store, here, fault):
    store.upload(here, contents(photos(each=4)))
    store.interfere = lambda request: fault if re.search(r"dog/\d\.jpg", request) else None
    command = "convert", f"{store.url}/{here}", "-o", "out", "--on-error", "skip", "-j", 1
    error = tfrec(*command, code=1).stderr
    assert re.search(f"{fault[1]}|Access denied|No such bucket", error)
    assert not os.path.exists("out/manifest.json")
    store.interfere = lambda request: None
    assert tfrec_json(*command)["records"] == 8


@on_s3
@pytest.mark.parametrize("hides_absence", [False, True])
def test_credentials_for_one_prefix_are_enough(store, here, hides_absence):
    def only_the_team(request):
        method, target = request.split(" ", 1)
        key = target.partition("?")[0].removeprefix("/bucket/")
        is_hidden = hides_absence and method == "HEAD" and key not in store.keys(key)
        is_allowed = key.startswith(f"{here}/") or f"prefix={here}/" in target
        return None if is_allowed and not is_hidden else (403, "AccessDenied")

    store.interfere, out = only_the_team, f"{store.url}/{here}/"
    tfrec("convert", photos(each=2), "-o", "local")
    for flags in ((), ("--overwrite",)):
        tfrec("convert", "photos", "-o", out, *flags, "-j", 1)
    assert store.contents(here) == contents("local")
    tfrec("verify", out)
    assert "Access denied" in tfrec("count", f"{store.url}/other", code=1).stderr


@contextlib.contextmanager
def held_at_its_first_part(store, *command):
    """Yield a run whose first upload is waiting, and the event that lets it go on."""
    arrived, released, parts = threading.Event(), threading.Event(), count()

    def hold(request):
        if request[0] == "P" and ".lease" not in request and not next(parts):
            arrived.set()
            released.wait(120)

    store.interfere = hold
    with running(*command) as run:
        wait_for(arrived.is_set)
        yield run, released


def test_a_second_run_is_turned_away(store, here):
    command = "convert", photos(each=2), "-j", 1, "-o"
    tfrec(*command, "local")
    with held_at_its_first_part(store, *command, f"{store.url}/{here}") as (first, released):
        second = tfrec(*command, f"{store.url}/{here}", "--seed", 1, code=1)
        released.set()
        assert first.wait() == 0
    assert "another run is writing here" in second.stderr
    assert store.contents(here) == contents("local")


def elsewhere(store):
    """As on another machine, where the end of a lease's holder does not show."""
    write("site/sitecustomize.py", IMPATIENT), os.mkdir("temporary")
    return store.env | {"PYTHONPATH": "site", "TMPDIR": os.path.abspath("temporary")}


def test_the_lease_of_a_killed_run_lapses(store, here):
    command = "convert", photos(each=2), "-j", 1, "-o"
    tfrec(*command, "local")
    with held_at_its_first_part(store, *command, f"{store.url}/{here}") as (first, released):
        first.kill()
    assert first.wait() in (KILLED, 1)
    released.set()
    assert f"{here}/_staging/.lease" in store.keys(here)
    tfrec(*command, f"{store.url}/{here}", env=elsewhere(store))
    assert store.contents(here) == contents("local")


@pytest.mark.unix
def test_a_run_that_slept_past_its_lease_commits_nothing(store, here):
    import psutil

    command = "convert", photos(each=2), "-j", 1, "--overwrite", "-o"
    tfrec(*command, "local", "--seed", 1)
    with held_at_its_first_part(store, *command, f"{store.url}/{here}") as (first, released):
        psutil.Process(first.pid).suspend()
        tfrec(*command, f"{store.url}/{here}", "--seed", 1, env=elsewhere(store))
        released.set()
        psutil.Process(first.pid).resume()
        assert "another has taken over" in first.communicate()[1]
    assert first.returncode == 1
    kept = {name: data for name, data in store.contents(here).items() if name[0] != "_"}
    assert kept == contents("local")


@on_s3
def test_a_store_without_conditional_writes_is_used_without_a_lease(store, here):
    is_conditional = {"If-Match", "If-None-Match"}.intersection
    store.interfere = lambda request: (
        (501, "NotImplemented")
        if request[0] == "P" and is_conditional(store.caller.headers)
        else None
    )
    tfrec("convert", photos(each=2), "-o", "local")
    tfrec("convert", "photos", "-o", f"{store.url}/{here}", "-j", 1)
    assert store.contents(here) == contents("local")


@on_s3
@pytest.mark.parametrize("damage", ["another shard", "a flipped bit"])
def test_a_local_copy_is_checked_like_the_original(store, here, damage):
    tfrec("convert", photos(each=2), "-o", "local")
    tfrec("convert", "photos", "-o", "other", "--seed", 1)
    ((name, data),) = shard_bytes("other" if damage == "another shard" else "local").items()
    data = data if damage == "another shard" else data[:99] + bytes([data[99] ^ 1]) + data[100:]
    store.upload(here, contents("local") | {name: data})
    error = tfrec("shard", f"{store.url}/{here}", "-o", "out", code=1).stderr
    assert f"{store.url}/{here}/{name}: " in error and "--salvage" in error
