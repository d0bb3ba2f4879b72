"""One set of tests for local processes and for Ray, and whole jobs on a cluster."""

import json
import os
import random
import re
import shlex
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

import psutil
import pytest

from tests.helpers import executor_tasks
from tests.helpers.clusters import ray_cluster
from tests.helpers.common import (
    REPOSITORY,
    class_folders,
    contents,
    shards,
    tfrec,
    tfrec_json,
    write,
)
from tests.helpers.faults import photos, running, wait_for
from tests.helpers.objectstores import BUCKET, serving
from tfrec_cli.core.errors import Damage, TfrecError
from tfrec_cli.pipeline.executors.base import WorkerDeath
from tfrec_cli.pipeline.executors.local import ProcessExecutor
from tfrec_cli.pipeline.executors.running import make_executor, run_all
from tfrec_cli.records.framing import frame

pytestmark = [pytest.mark.slow, pytest.mark.processes]

BAD_RUNTIME_ENV = json.dumps({"runtime_env": {"working_dir": "file:///absent.zip"}})
UV_SETTING = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"
WITH_RAY_FULL = "import ray, tfrec_cli.__main__ as m; ray.available_resources = dict; m.main()"
WITH_PIECES_LOST = (
    "import tfrec_cli.__main__ as m, tfrec_cli.pipeline.executors.ray as r;"
    "hold = r.RayExecutor.hold;"
    "r.RayExecutor.hold = lambda *given: [lambda: None, *hold(*given)[1:]]; m.main()"
)


@pytest.fixture(scope="module")
def store():
    with serving("s3") as emulator:
        yield emulator


@pytest.fixture(scope="module")
def cluster(store):
    with ray_cluster(store.env) as started:
        yield started


@pytest.fixture(scope="module")
def executor(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "ray":
            for name, value in request.getfixturevalue("cluster").settings.items():
                patch.setenv(name, value)
            from ray._private import ray_constants

            assert not ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported without its settings"
        with make_executor(request.param, 2) as made:
            yield made


@pytest.mark.parametrize("executor", ["local", "ray"], indirect=True)
class TestBothExecutors:
    def test_every_item_gives_its_result_and_its_progress(self, executor):
        ticks = []
        results = run_all(executor, executor_tasks.square, range(20), str, ticks.append)
        assert results == [number**2 for number in range(20)]
        assert sum(ticks) == sum(range(20))

    def test_items_are_drawn_only_as_workers_become_free(self, executor):
        items = iter(range(100))
        outcomes = executor.map(executor_tasks.square, items)
        next(outcomes)
        outcomes.close()
        assert next(items) == 2

    def test_an_error_arrives_as_it_was_raised(self, executor):
        with pytest.raises(Damage, match=r"a\.tfrecord: record 3 at byte 40") as caught:
            list(executor.map(executor_tasks.find_damage, ["a.tfrecord"]))
        assert caught.value.code == "truncated"

    def test_a_dead_worker_loses_only_its_own_item(self, executor):
        outcomes = dict(executor.map(executor_tasks.die_if_negative, [0, -1, 2, 3]))
        assert isinstance(outcomes.pop(1), WorkerDeath)
        assert outcomes == {0: 0, 2: 2, 3: 3}

    def test_a_lost_item_is_tried_again(self, executor, tmp_path):
        marker = str(tmp_path / "died")
        assert run_all(executor, executor_tasks.die_once, [marker], str) == [marker]

    def test_an_item_that_is_always_lost_is_named(self, executor):
        with pytest.raises(TfrecError, match="large: the worker ran out of memory, 3 times"):
            run_all(executor, executor_tasks.exhaust_memory, ["large"], str)

    @pytest.mark.unix
    def test_an_error_stops_the_other_workers(self, executor, tmp_path):
        marker = tmp_path / "hanging"
        with pytest.raises(Damage):
            list(executor.map(executor_tasks.hang_or_fail, [(marker, True), (marker, False)]))
        wait_for(lambda: not psutil.pid_exists(int(os.readlink(marker))))
        assert run_all(executor, executor_tasks.square, [3], str) == [9]


def test_convert_and_shard_on_a_shared_path_give_the_bytes_of_a_local_run(cluster):
    write(photos() / "cat/broken.jpg", "not a picture")
    convert = "convert photos --resize 20 -t flip-left-right=0.5 --shards 3 --on-error skip"
    for job in (convert, "shard local/convert --shuffle --compression gzip --shards 2"):
        name, *arguments = job.split()
        tfrec(name, *arguments, "-o", f"local/{name}")
        tfrec(name, *arguments, "-o", f"ray/{name}", "--executor", "ray", env=cluster.env)
    assert contents("ray") == contents("local")


def test_the_cluster_changes_and_grows_records_as_this_machine_does(cluster):
    tfrec("convert", photos(each=4), "-o", "ds", "--compression", "gzip", "--shards", 2)
    class_folders("more", ("dog", "eel"), 2)
    for executor in ("local", "ray"):
        for job in (
            "shard ds -o {}/a --where filename~[12] --drop errors,duplicate",
            "convert ds -o {}/b --resize 8 --split-ratio train=0.5,val=0.5 --split-by filename",
            "convert more -o {}/b --append",
        ):
            tfrec(*job.format(executor).split(), "--executor", executor, env=cluster.env)
    assert contents("ray") == contents("local")


def convert_photos_with_a_twin():
    write(photos(each=4) / "dog/twin.jpg", Path("photos/cat/0.jpg").read_bytes())
    tfrec("convert", "photos", "-o", "ds", "--shards", 3)


def test_the_cluster_checks_and_compares_as_this_machine_does(cluster):
    convert_photos_with_a_twin()
    tfrec("convert", "photos", "-o", "small", "--resize", 8)
    for job, code in (("verify ds --deep --strict --all-findings", 1), ("diff ds small", 1)):
        found = tfrec_json(*job.split(), "--executor", "ray", env=cluster.env, code=code)
        assert found == tfrec_json(*job.split(), code=code)
        assert found.get("findings") or found["changed"] == 9
    assert "pipe" in tfrec("verify", "-", "--executor", "ray", input="", text=True, code=2).stderr


@pytest.mark.sweep
@pytest.mark.parametrize("into_bucket", [False, True])
@pytest.mark.parametrize("options", ["--drop duplicate", "--as parquet", ""])
def test_the_cluster_extracts_as_this_machine_does(cluster, store, options, into_bucket):
    convert_photos_with_a_twin()
    tfrec("extract", "ds", "-o", "local", *options.split())
    name = uuid4().hex
    out = f"{store.url}/{name}" if into_bucket else name
    tfrec("extract", "ds", "-o", out, *options.split(), "--executor", "ray", env=cluster.env)
    assert (store.contents if into_bucket else contents)(name) == contents("local")


def random_records(path, count):
    rng = random.Random(0)
    return write(path, b"".join(frame(rng.randbytes(50_000)) for _ in range(count)))


def test_shard_on_the_cluster_fetches_the_data_once(cluster, store):
    whole = random_records("in.tfrecord", 800).read_bytes()
    tfrec("shard", "in.tfrecord", "-o", "in/plain", "--shards", 2)
    tfrec("shard", "in.tfrecord", "-o", "in/packed", "--compression", "gzip")
    write("in/hurt/a.tfrecord", whole[:20_000_000] + whole[20_000_010:])
    store.upload("in", contents("in"))
    for source, options, most in (
        ("plain", "--shards 5 --index", 1.15),
        ("plain", "--shard-size 9MB", 1.15),
        ("packed", "--shuffle", 2.2),
        ("hurt", "--salvage", 3.3),
    ):
        out, env = f"{source}{options.split()[0]}", cluster.env
        tfrec("shard", f"in/{source}", "-o", out, *options.split())
        store.moved.clear()
        command = "shard", f"{store.url}/in/{source}", "-o", f"{store.url}/{out}", *options.split()
        tfrec(*command, "--executor", "ray", env=env)
        assert all(sum(way) / len(whole) < most for way in zip(*store.moved, strict=True))
        made = store.contents(out)
        assert [made[one.name] for one in shards(out)] == list(map(Path.read_bytes, shards(out)))


def test_a_piece_that_the_cluster_has_lost_is_fetched_again(cluster, store):
    store.put("lost/in.tfrecord", random_records("in.tfrecord", 400).read_bytes())
    job = "shard", f"{store.url}/lost", "-o", "out.tfrecord", "--executor", "ray"
    tfrec(*job, command=(sys.executable, "-c", WITH_PIECES_LOST), env=cluster.env)
    assert Path("out.tfrecord").read_bytes() == Path("in.tfrecord").read_bytes()
    store.moved.clear()
    job = "shard", f"{store.url}/lost", "-o", "many", "--shards", 10, "--executor", "ray"
    tfrec(*job, command=(sys.executable, "-c", WITH_PIECES_LOST), env=cluster.env)
    assert b"".join(map(Path.read_bytes, shards("many"))) == Path("in.tfrecord").read_bytes()
    assert sum(down for down, _ in store.moved) / 20e6 < 4  # and not once for each new shard


@pytest.mark.parametrize("kind", ["local", "ray"])
def test_shard_stops_if_an_object_is_replaced_while_it_is_read(cluster, store, kind):
    old = random_records("in.tfrecord", 400).read_bytes()
    store.put("replaced/in.tfrecord", old)

    def replace_at_a_later_range(_):
        if not store.caller.headers.get("Range", "bytes=0-").startswith("bytes=0-"):
            store.interfere = lambda request: None
            store.put("replaced/in.tfrecord", old[-50_016:] + old[50_016:-50_016] + old[:50_016])

    store.interfere = replace_at_a_later_range
    job = "shard", f"{store.url}/replaced", "-o", "out", "--executor", kind
    assert "changed while it was read" in tfrec(*job, env=cluster.env, code=1).stderr
    assert not shards("out")


@pytest.mark.parametrize("executor", ["ray"], indirect=True)
def test_a_held_result_is_none_if_its_worker_died(executor):
    assert [get() for get in executor.hold(executor_tasks.die_if_negative, [2, -1])] == [2, None]
    with pytest.raises(Damage):
        executor.hold(executor_tasks.find_damage, ["a.tfrecord"])


def test_a_shuffle_too_large_to_hold_moves_the_data_twice_and_checks_the_manifest(cluster, store):
    random_records("in.tfrecord", 600)
    for seed, out in enumerate(("ds", "other")):
        tfrec("shard", "in.tfrecord", "-o", out, "--shards", 3, "--shuffle", "--seed", seed)
    tfrec("shard", "ds", "-o", "local", "--shuffle")
    store.upload("ds", contents("ds")), store.moved.clear()
    job = "shard", f"{store.url}/ds", "--shuffle", "--executor", "ray", "-o"
    full = {"command": (sys.executable, "-c", WITH_RAY_FULL), "env": cluster.env}
    assert "object store has less than" in tfrec(*job, f"{store.url}/shuffled", **full).stderr
    down, up = (sum(way) / 30e6 for way in zip(*store.moved, strict=True))
    assert down < 2.2 and up < 2.2
    assert store.contents("shuffled") == contents("local")
    store.put(f"ds/{shards('ds')[2].name}", shards("other")[2].read_bytes())
    for settings in (full, {"env": cluster.env}):
        assert "the manifest says" in tfrec(*job, "out", code=1, **settings).stderr


@pytest.mark.parametrize(("given", "taken"), [({}, "False"), ({UV_SETTING: "1"}, "True")])
def test_ray_sends_the_folder_of_uv_run_only_on_request(cluster, given, taken):
    script = (
        "from tfrec_cli.pipeline.executors.running import make_executor;"
        "make_executor('ray', 1).close();"
        f"from ray._private import ray_constants; print(ray_constants.{UV_SETTING})"
    )
    env = {name: value for name, value in cluster.env.items() if name != UV_SETTING} | given
    assert tfrec(command=(sys.executable, "-c", script), env=env).stdout.split() == [taken]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"RAY_AUTH_TOKEN": "0" * 64}, "AuthenticationError"),
        ({"RAY_JOB_CONFIG_JSON_ENV_VAR": BAD_RUNTIME_ENV}, "RuntimeEnvSetupError"),
    ],
)
def test_a_failure_of_ray_is_not_blamed_on_a_sample(cluster, settings, cause):
    command = "convert", photos(1), "-o", "out", "--on-error", "skip", "--executor", "ray"
    error = tfrec(*command, env=cluster.env | settings, code=1).stderr
    assert cause in error and ".jpg" not in error


@pytest.mark.parametrize("executor", ["ray"], indirect=True)
def test_a_path_that_a_node_lacks_and_a_cluster_without_cpus_are_named(executor, monkeypatch):
    with make_executor("ray", 1) as own:
        own.require_shared([write("only/here", "").as_posix()])
        os.remove("only/here")
        with pytest.raises(TfrecError, match="only/here is not there on"):
            run_all(own, executor_tasks.square, [1], str)
    monkeypatch.setattr("ray.cluster_resources", dict)
    with pytest.raises(TfrecError, match="has no CPUs"):
        make_executor("ray", None)


def test_the_commands_of_the_cloud_page_succeed(cluster, store):
    page = (REPOSITORY / "docs/cloud.md").read_text().replace("://", f"://{BUCKET}/page/")
    store.upload("page/photos/flowers", contents(class_folders()))
    with serving("gs") as other:
        env = cluster.env | {"STORAGE_EMULATOR_HOST": other.env["STORAGE_EMULATOR_HOST"]}
        for line in re.findall(r"^tfrec (\w+ \S*://.*)", page, re.MULTILINE):
            assert "8" in tfrec(*shlex.split(line), env=env).stdout
        assert other.contents("page/training") == store.contents("page/training") != {}


def test_sigterm_ends_a_job_on_the_cluster(cluster, store):
    store.upload("stopped", contents(photos(each=2)))
    command = "convert", f"{store.url}/stopped", "-o", "out", "--executor", "ray"
    with running(*command, env=cluster.env) as run:

        def stop_at_first_read(request):
            if request.endswith(".jpg"):
                store.interfere = lambda request: None
                run.send_signal(signal.SIGTERM)

        store.interfere = stop_at_first_read
        _, errors = run.communicate()
        assert run.returncode == 130, errors
    tfrec("verify", "out", code=1)


def test_a_node_that_dies_mid_job_changes_nothing(cluster, store):
    """This comes last, as it leaves the cluster with one node."""
    store.upload("photos", contents(photos()))
    tfrec("convert", "photos", "-o", "local", "--shards", 6, "--compression", "gzip")
    killed = []

    def kill_a_node_at_work(request):
        finished = sum(one.endswith(".receipt") for one in store.requests)
        if request.endswith(".part") and finished >= 2 and not killed:
            killed.append(store.caller.port)
            cluster.kill_node_that_uses(killed[0])

    store.requests.clear()
    store.interfere = kill_a_node_at_work
    command = "convert", f"{store.url}/photos", "-o", f"{store.url}/out", "--executor", "ray"
    result = tfrec(*command, "--shards", 6, "--compression", "gzip", "--json", env=cluster.env)
    assert "trying its task again" in result.stderr
    assert json.loads(result.stdout)["records"] == 24
    assert store.contents("out") == contents("local")


def test_threads_that_start_workers_leave_the_main_module_alone():
    main = sys.modules["__main__"]

    def start(_):
        with ProcessExecutor(1) as executor:
            executor._start()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(start, range(12)))
    assert sys.modules["__main__"] is main
