"""s3:// and gs:// as sources, as OUT and for every reading command, against local servers."""

import random
import re
import signal
import subprocess
import sys
import threading
from itertools import count

import pytest

from tests.helpers.common import (
    class_folders,
    contents,
    encoded,
    picture,
    shards,
    tf_examples,
    tfrec,
    write,
)
from tests.helpers.faults import KILLED, photos, running, wait_for
from tests.helpers.media import archive, shard_bytes
from tests.helpers.objectstores import LOOPBACK, free_port
from tfrec_cli.records.framing import frame

pytestmark = pytest.mark.slow


@pytest.mark.processes
def test_a_dataset_goes_from_bucket_to_bucket_and_every_command_reads_it(store, here):
    photos(each=3)
    write("photos/dog/a b+c%20#1?[x] 狗.jpg", picture())
    store.upload(f"{here}/photos", contents("photos"))
    options, out = ("--shards", 2, "--index", "-j", 1), f"{store.url}/{here}/out"
    tfrec("convert", "photos", "-o", "local", *options)
    tfrec("convert", f"{store.url}/{here}/photos/", "-o", out, *options)
    assert store.contents(f"{here}/out") == contents("local")

    assert tfrec("count", f"{out}/data-*").stdout == "7\n"
    tfrec("verify", out, "--deep", "--expect-count", 7)
    assert "label_name" in tfrec("inspect", out).stdout
    tfrec("extract", out, "-o", "pictures")
    assert set(contents("photos").values()) <= set(contents("pictures").values())
    tfrec("shard", "local", "-o", "one/all.tfrecord.gz", "--shuffle")
    one = f"{store.url}/{here}/one/all.tfrecord.gz"
    tfrec("shard", out, "-o", one, "--shuffle", "-j", 1)
    assert store.contents(f"{here}/one") == contents("one")


@pytest.mark.sweep
@pytest.mark.parametrize("index", [(), ("--index",)])
def test_the_loaders_read_from_a_bucket(store, here, index):
    tfrec("convert", photos(each=3), "-o", "local", "--shards", 2, *index)
    store.upload(here, contents("local"))
    script = """
import pickle, sys, tfrec_cli
url, stored = sys.argv[1], list(tfrec_cli.read("local"))
assert list(pickle.loads(pickle.dumps(tfrec_cli.Dataset(url, decode=False)))) == stored
parts = (tfrec_cli.batches(url, 9, part=(rank, 3), resize=8) for rank in range(3))
assert [n for (one,) in parts for n in one["filename"]] == [one["filename"] for one in stored]
"""
    subprocess.run([sys.executable, "-c", script, f"{store.url}/{here}"], check=True)


@pytest.mark.sweep
@pytest.mark.parametrize("suffix", ["zip", "tar", "tgz"])
def test_an_archive_in_a_bucket_is_read_there(store, here, suffix):
    photos(each=3)
    name = archive(f"a.{suffix}", contents("photos"))
    store.upload(here, {name: contents(".")[name]})
    tfrec("convert", "photos", "-o", "local")
    tfrec("convert", f"{store.url}/{here}/{name}", "-o", "out", "-j", 2)
    assert shard_bytes("out") == shard_bytes("local")


@pytest.mark.sweep
@pytest.mark.parametrize("kind", ["parquet", "webdataset", "arrayrecord"])
def test_a_container_goes_into_a_bucket_and_back(store, here, kind):
    photos(each=3)
    tfrec("convert", "photos", "-o", "local")
    tfrec("extract", "local", "-o", f"{store.url}/{here}/a", "--as", kind)
    tfrec("convert", f"{store.url}/{here}/a", "-o", f"{store.url}/{here}/b")
    tfrec("diff", "local", f"{store.url}/{here}/b")


def test_a_dataset_in_a_bucket_is_filtered_changed_grown_and_compared(store, here):
    photos(each=3), class_folders("more", ("dog", "eel"), 1)
    for root in ("local", f"{store.url}/{here}"):
        for job in (
            "convert photos -o {0}/a --compression gzip",
            "shard {0}/a -o {0}/b --where label=cat --drop errors",
            "convert {0}/a -o {0}/c --resize 8 --index",
            "convert {0}/b {0}/c -o {0}/d",
            "convert more -o {0}/c --append",
        ):
            tfrec(*job.format(root).split(), "-j", 1)
    assert store.contents(here) == contents("local")
    assert len(tf_examples(shards("local/c"))) == 8
    tfrec("diff", f"{store.url}/{here}/c", "local/c")


def test_a_table_finds_its_images_in_the_bucket(store, here):
    write("set/rows.csv", "file,label\na.jpg,cat\nB,dog\n")
    write("set/images/a.jpg", picture(seed=1))
    write("set/images/b.jpg", picture(seed=2))
    store.upload(here, contents("set"))
    tfrec("convert", "set/rows.csv", "-o", "local")
    tfrec("convert", f"{store.url}/{here}/rows.csv", "-o", "out", "-j", 1)
    assert contents("out") == contents("local")


def test_over_a_thousand_keys_take_few_listings_and_one_read_each(store, here):
    data = encoded(picture(8, 8))
    names = [f"flat/{number}.jpg" for number in range(1010)]
    names += [f"scattered/{number}/0.jpg" for number in range(150)]
    store.upload(here, dict.fromkeys(names, data))
    together, arrivals = threading.Barrier(16, timeout=60), count()

    def hold_the_first_reads(request):
        if ".jpg" in request.partition("?")[0] and next(arrivals) < together.parties:
            together.wait()

    store.interfere = hold_the_first_reads
    command = "convert", f"{store.url}/{here}", "--from", "folders", "-o", "out", "-j", 1
    tfrec(*command)
    assert not together.broken
    stored = [record["filename"][0].decode() for record in tf_examples(shards("out"))]
    assert sorted(stored) == sorted(names)
    reads = [request for request in store.requests if ".jpg" in request.partition("?")[0]]
    assert len(reads) == len(names)
    assert len(store.requests) - len(reads) < 80


def test_large_shards_are_uploaded_in_parts_and_read_in_large_ranges(store, here):
    chance = random.Random(0)
    data = b"".join(frame(chance.randbytes(20_000)) for _ in range(1800))
    write("large.tfrecord", data)
    url = f"{store.url}/{here}/large.tfrecord"
    tfrec("shard", "large.tfrecord", "-o", url, "-j", 1)
    assert store.get(f"{here}/large.tfrecord") == data
    assert any(re.search("partNumber=3|uploadType=resumable", one) for one in store.requests)
    for command in ("count", "verify"):
        store.requests.clear()
        assert re.search("1,?800", tfrec(command, url).stdout)
        assert len(store.requests) < 20


def test_a_server_that_fails_now_and_then_changes_nothing(store, here):
    store.upload(f"{here}/photos", contents(photos()))
    tfrec("convert", "photos", "-o", "local", "--shards", 2)
    faults, numbers = [500, "lose the answer", 503, "cut the answer"], count(1)

    def fail_every_ninth(request):
        turn, rest = divmod(next(numbers), 9)
        return None if rest else faults[turn % len(faults)]

    store.interfere = fail_every_ninth
    source, out = f"{store.url}/{here}/photos", f"{store.url}/{here}/out"
    tfrec("convert", source, "-o", out, "--shards", 2, "-j", 1)
    assert store.contents(f"{here}/out") == contents("local")
    tfrec("verify", out)
    assert len(store.requests) > 9 * len(faults)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "step",
    [
        r"DELETE .*out/data-00001-of-00003",
        r"DELETE .*_staging/\w+\.part",  # copied into place, and not yet removed
        r"DELETE .*_journal",
    ],
)
def test_a_commit_that_is_killed_is_finished_by_the_same_command(store, here, step):
    tfrec("convert", photos(each=3), "-o", "old", "--shards", 3)
    tfrec("convert", "photos", "-o", "new", "--shards", 2)
    store.upload(f"{here}/out", contents("old"))
    out = f"{store.url}/{here}/out"
    command = "convert", "photos", "-o", out, "--shards", 2, "--overwrite", "-j", 1
    with running(*command) as run:

        def kill(request):
            if re.match(step, request):
                run.kill()
                return 503
            return None

        store.interfere = kill
        assert run.wait() == KILLED
    store.interfere = lambda request: None
    assert "unfinished" in tfrec("verify", out, code=1).stdout
    tfrec(*command)
    assert store.contents(f"{here}/out") == contents("new")


def test_a_refused_upload_is_reported_and_the_next_run_resumes(store, here):
    tfrec("convert", photos(each=3), "-o", "local", "--shards", 3)
    command = "convert", "photos", "-o", f"{store.url}/{here}", "--shards", 3, "-j", 1
    uploads = count(1)
    store.interfere = lambda request: (
        403 if request[0] == "P" and ".lease" not in request and next(uploads) > 4 else None
    )
    assert "Access denied" in tfrec(*command, code=1).stderr
    store.interfere = lambda request: None
    assert "4 records from an earlier run" in tfrec(*command).stderr
    assert store.contents(here) == contents("local")


@pytest.mark.unix
def test_ctrl_c_does_not_wait_for_a_server_that_hangs(store, here):
    tfrec("convert", photos(each=1), "-o", "old")
    store.upload(here, contents("old"))
    released = threading.Event()
    store.interfere = lambda request: (
        re.match("DELETE .*labels", request) and released.wait() and 503
    )
    command = "convert", "photos", "-o", f"{store.url}/{here}", "--overwrite", "-j", 1
    with running(*command) as run:
        wait_for(lambda: any(re.match("DELETE .*labels", one) for one in store.requests))
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130
    released.set()


def test_what_is_not_there_is_named(store):
    for url in (f"{store.url}/nothing.tfrecord", f"{store.url}-absent/records"):
        assert f"error: {url}: no such" in tfrec("count", url, code=1).stderr


@pytest.mark.parametrize("server", ["s3"], indirect=True)
def test_folder_markers_and_empty_objects_are_harmless(store, here):
    store.upload(here, contents(photos(each=2)) | {"": b"", "cat/": b"", "cat/empty.jpg": b""})
    command = "convert", f"{store.url}/{here}", "-o", "out", "--on-error", "skip", "-j", 1
    assert "1 skipped" in tfrec(*command).stdout
    assert len(tf_examples(shards("out"))) == 4


@pytest.mark.parametrize("server", ["s3"], indirect=True)
def test_a_wrong_endpoint_or_no_credentials_give_one_line(store):
    dead = store.env_for(f"http://{LOOPBACK}:{free_port()}") | {"AWS_MAX_ATTEMPTS": "1"}
    anonymous = {name: value for name, value in store.env.items() if "ACCESS_KEY" not in name}
    for env, cause in ((dead, "Could not connect"), (anonymous, "credentials")):
        (line,) = tfrec("count", f"{store.url}/x", env=env, code=1).stderr.splitlines()
        assert line.startswith(f"error: {store.url}/x: ")
        assert cause in line


def test_a_job_in_a_bucket_is_up_to_date_and_an_export_there_is_replaced(store, here):
    out, export = (f"{store.url}/{here}/{name}" for name in ("out", "export"))
    command = "convert", photos(each=2), "-o", out
    tfrec(*command)
    assert "up to date" in tfrec(*command).stdout
    tfrec("extract", out, "-o", export), store.put(f"{here}/export/notes.txt", b"mine")
    tfrec("extract", out, "-o", export, "--as", "parquet", code=1)
    for place, more in ((export, ["--overwrite"]), ("wanted", [])):
        tfrec("extract", out, "-o", place, "--as", "parquet", *more)
    assert store.contents(f"{here}/export") == contents("wanted") | {"notes.txt": b"mine"}
    store.put(f"{here}/out/labels.txt", b"dog\ncat\n")
    assert "have changed" in tfrec(*command, code=1).stderr
