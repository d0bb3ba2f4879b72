"""Object stores on loopback, behind a proxy that counts requests and bytes, and can fail them."""

import contextlib
import http.client
import http.server
import itertools
import json
import os
import random
import shutil
import socket
import subprocess
import tempfile
import threading
from unittest import mock
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import pytest

from tests.helpers.common import without_history
from tests.helpers.faults import running, wait_for

_PORTS = itertools.cycle(random.SystemRandom().sample(range(20_000, 32_000), 12_000))
_SERVICES = ("master", "volume", "filer", "s3")
BUCKET = "bucket"

LOOPBACK = "127.0.0.1"


def free_port():
    """It lies below the ports that the system hands out itself, so that it stays free."""
    while True:
        with contextlib.suppress(OSError), socket.create_server((LOOPBACK, next(_PORTS))) as probe:
            return probe.getsockname()[1]


def _error(code, method):
    text = f"<Error><Code>{code}</Code><Message>It failed.</Message></Error>"
    return b"" if method == "HEAD" else text.encode()


class _Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        store = self.server.store
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = f"{self.command} {unquote(self.path)}"
        store.requests.append(request)
        store.caller.port, store.caller.headers = self.client_address[1], self.headers
        fault = store.interfere(request)
        if isinstance(fault, int):
            status, headers, data = fault, [], b""
        elif isinstance(fault, tuple):
            status, headers, data = fault[0], [], _error(fault[1], self.command)
        else:
            status, headers, data = store.ask(self.command, self.path, body, dict(self.headers))
        store.moved.append((len(data), len(body)))
        if fault == "lose the answer":
            self.close_connection = True
            return
        self.send_response_only(status)
        headers = {name.title(): value for name, value in headers}
        headers.setdefault("Content-Length", len(data))
        for name in headers.keys() - {"Connection", "Transfer-Encoding"}:
            self.send_header(name, headers[name])
        self.end_headers()
        if fault == "cut the answer":
            data, self.close_connection = data[: len(data) // 2], True
        self.wfile.write(data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


class _Proxy(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        """Clients are killed on purpose."""


class Emulator:
    """`interfere` sees each request, and may return a status, one with S3's code, or a fault."""

    def __init__(self, port):
        self.requests, self.interfere = [], lambda request: None
        self.moved = []  # the bytes down and up, for each request
        self.caller = threading.local()  # for `interfere`: the port that the request comes from
        self._port, self._one_at_a_time = port, threading.RLock()

    def ask(self, method, path, body=b"", headers=None):
        connection = http.client.HTTPConnection(LOOPBACK, self._port)
        with self._one_at_a_time, contextlib.closing(connection):
            if not self.admits(path):
                return 412, [], b'{"error": {"code": 412, "message": "Precondition Failed"}}'
            headers = {name: value for name, value in (headers or {}).items() if name != "Expect"}
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.getheaders(), response.read()

    def admits(self, path):
        return True

    def upload(self, prefix, files):
        for name, data in files.items():
            self.put(f"{prefix}/{name}", data)

    def contents(self, prefix):
        return {
            key.removeprefix(f"{prefix}/"): without_history(self.get(key))
            for key in self.keys(f"{prefix}/")
        }

    @contextlib.contextmanager
    def behind_proxy(self):
        with _Proxy((LOOPBACK, 0), _Relay) as proxy:
            proxy.store = self
            threading.Thread(target=proxy.serve_forever, daemon=True).start()
            self.env = self.env_for(f"http://{LOOPBACK}:{proxy.server_port}")
            yield self
            proxy.shutdown()

    @contextlib.contextmanager
    def in_environment(self):
        """Send commands in this process here too."""
        import fsspec

        # fsspec keeps a client for each set of settings, so the endpoint must be among them.
        settings = {one: {"endpoint_url": self.env["AWS_ENDPOINT_URL"]} for one in ("s3", "gs")}
        fsspec.config.set_conf_env(settings, self.env)  # fsspec reads them only on import
        with (
            mock.patch.dict(os.environ, self.env, clear=True),
            mock.patch.dict(fsspec.config.conf, settings, clear=True),
        ):
            yield

    @staticmethod
    def env_for(endpoint):
        """Both clients are sent to the endpoint, and kept from asking anybody else."""
        mine = ("AWS_", "FSSPEC_", "GOOGLE_", "GCSFS_")
        return {name: value for name, value in os.environ.items() if not name.startswith(mine)} | {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "STORAGE_EMULATOR_HOST": endpoint,
            "FSSPEC_GS": '{"token": "anon"}',
            "FSSPEC_GCS": '{"token": "anon"}',
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
            "GCSFS_NO_TELEMETRY": "1",
            "NO_GCE_CHECK": "true",
            "no_proxy": LOOPBACK,
        }


class S3(Emulator):
    url = f"s3://{BUCKET}"

    def __init__(self, port):
        import boto3
        from botocore.config import Config

        super().__init__(port)
        self._client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=f"http://{LOOPBACK}:{port}",
            aws_access_key_id="testing",
            aws_secret_access_key="testing",
            config=Config(proxies={}),
        )
        self._client.create_bucket(Bucket=BUCKET)

    def put(self, key, data):
        self._client.put_object(Bucket=BUCKET, Key=key, Body=data)

    def get(self, key):
        return self._client.get_object(Bucket=BUCKET, Key=key)["Body"].read()

    def keys(self, prefix):
        listing = self._client.list_objects_v2(Bucket=BUCKET, Prefix=prefix)
        return [item["Key"] for item in listing.get("Contents", ())]


class GCS(Emulator):
    url = f"gs://{BUCKET}"

    def admits(self, path):
        """The emulator ignores the condition of an upload, so it is tested here."""
        query = dict(parse_qsl(urlsplit(path).query))
        if "ifGenerationMatch" not in query or "name" not in query:
            return True
        found = self.ask("GET", f"/storage/v1/b/{BUCKET}/o/{quote(query['name'], safe='')}")
        generation = json.loads(found[2])["generation"] if found[0] == 200 else 0
        return str(generation) == query["ifGenerationMatch"]

    def put(self, key, data):
        path = f"/upload/storage/v1/b/{BUCKET}/o?uploadType=media&name={quote(key, safe='')}"
        assert self.ask("POST", path, data, {"Content-Type": "application/octet-stream"})[0] == 200

    def get(self, key):
        return self.ask("GET", f"/download/storage/v1/b/{BUCKET}/o/{quote(key, safe='')}")[2]

    def keys(self, prefix):
        listing = json.loads(self.ask("GET", f"/storage/v1/b/{BUCKET}/o?prefix={prefix}")[2])
        return [item["name"] for item in listing["items"]]


@contextlib.contextmanager
def _seaweedfs(port):
    """A real S3 server, which checks signatures and the sizes of parts."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        ports = {f"{one}.port{kind}": free_port() for one in _SERVICES for kind in ("", ".grpc")}
        settings = ports | {
            "s3.port": port,
            "s3.port.iceberg": 0,
            "dir": home,
            "ip": LOOPBACK,
            "ip.bind": LOOPBACK,
            "master.telemetry": "false",
            "master.electionTimeout": "1s",  # the first write waits for the election
            "master.volumeSizeLimitMB": 512,
            "volume.max": 20,
            "volume.minFreeSpace": 0,
            "filer.localSocket": f"{home}/filer.sock",
            "s3.localSocket": f"{home}/s3.sock",
        }
        flags = (f"-{name}={value}" for name, value in settings.items())
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with running("server", "-s3", *flags, command=["weed"], cwd=home, **quiet) as server:
            wait_for(lambda: server.poll() is not None or _is_listening(port))
            assert server.poll() is None
            yield


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextlib.contextmanager
def serving(scheme):
    port = free_port()
    if scheme == "seaweedfs":
        with _seaweedfs(port), S3(port).behind_proxy() as store:
            yield store
        return
    if scheme == "s3":
        from moto.server import ThreadedMotoServer

        server = ThreadedMotoServer(
            LOOPBACK, 0, verbose=False
        )  # it would hang if a port were taken
    else:
        from gcp_storage_emulator.server import create_server

        server = create_server(LOOPBACK, port, in_memory=True, default_bucket=BUCKET)
        # It saves its whole index after each upload, for a restart that never comes.
        server._storage._write_config_to_file = lambda: None
    server.start()
    port = server.get_host_and_port()[1] if scheme == "s3" else port
    try:
        with (S3 if scheme == "s3" else GCS)(port).behind_proxy() as store:
            yield store
    finally:
        server.stop()
