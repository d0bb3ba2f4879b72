"""A Ray cluster on loopback that talks to nobody else. Run as a script, this file is its owner."""

import contextlib
import json
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from tests.helpers.common import REPOSITORY
from tests.helpers.faults import running, wait_for
from tests.helpers.objectstores import LOOPBACK

SETTINGS = {
    # One machine only. Otherwise Ray finds its own address by the route to a public name server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # or the head reports that its reports are off
    # A busy machine must not look like a dead one.
    "RAY_health_check_timeout_ms": "60000",
    "RAY_health_check_period_ms": "1000",
    "RAY_raylet_start_wait_time_s": "180",
    "RAY_gcs_server_port_wait_time_s": "180",
    "RAY_agent_register_timeout_ms": "180000",
    "RAY_worker_register_timeout_seconds": "180",
    "RAY_memory_monitor_refresh_ms": "0",
}


class Cluster:
    def __init__(self, address, raylets, settings, env):
        self.settings = settings | {"RAY_ADDRESS": address}
        self.env = env | self.settings
        self._nodes = list(map(psutil.Process, raylets))

    def kill_node_that_uses(self, port):
        for node in self._nodes:
            for process in node.children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    if any(link.laddr.port == port for link in process.net_connections()):
                        _kill_with_descendants(node)
                        return


def _kill_with_descendants(root):
    """Ray gives some of its processes groups of their own."""
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


@contextlib.contextmanager
def ray_cluster(env):
    """A head that runs no tasks, and two nodes with a core each."""
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as home:
        # Even with usage statistics off, the head asks the clouds' metadata services where it
        # runs, unless this file is in its home.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = SETTINGS | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        env = env | settings | {"HOME": home, "RAY_TMPDIR": home, "PYTHONPATH": str(REPOSITORY)}
        log, ready = Path(home, "log"), Path(home, "ready.json")
        command = sys.executable, "-m", "tests.helpers.clusters"
        with (
            log.open("w") as output,
            running(
                ready, command=command, env=env, stdin=subprocess.PIPE, stdout=output, stderr=output
            ) as owner,
        ):
            process = psutil.Process(owner.pid)
            try:
                wait_for(lambda: ready.exists() or owner.poll() is not None, 300)
                assert ready.exists(), log.read_text()
                yield Cluster(*json.loads(ready.read_text()), settings, env)
            finally:
                with contextlib.suppress(psutil.NoSuchProcess):
                    _kill_with_descendants(process)


def _own_cluster(ready):
    from ray.cluster_utils import Cluster as Nodes

    node = {
        "node_ip_address": LOOPBACK,
        "object_store_memory": 80_000_000,
        "include_dashboard": False,
        "include_log_monitor": False,
        "no_monitor": True,
        # Given counts leave no accelerator to detect, which too can ask a metadata service.
        "num_gpus": 0,
        "resources": {"TPU": 0},
    }
    nodes = Nodes()
    nodes.add_node(wait=False, num_cpus=0, **node)
    workers = [nodes.add_node(wait=False, num_cpus=1, **node) for _ in range(2)]
    nodes.wait_for_nodes(timeout=180)
    raylets = [worker.all_processes["raylet"][0].process.pid for worker in workers]
    draft = ready.with_suffix(".draft")
    draft.write_text(json.dumps([nodes.address, raylets]))
    draft.rename(ready)
    sys.stdin.read()  # ends with the tests, however they end


if __name__ == "__main__":
    _own_cluster(Path(sys.argv[1]))
