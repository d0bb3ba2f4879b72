"""file://, and web servers that leave out what object stores all have."""

import contextlib
import http.server
import random
import re
import threading
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrec_cli
from tests.helpers.common import all_bytes, class_folders, contents, tfrec, write
from tests.helpers.objectstores import LOOPBACK
from tfrec_cli.records.framing import frame
from tfrec_cli.storage.remote.rangereader import ReadAhead


def test_a_file_url_is_a_local_path():
    source, out = (
        class_folders("my photos").absolute().as_uri(),
        Path("a b/out").absolute().as_uri(),
    )
    tfrec_cli.convert("my photos", "local")
    tfrec_cli.convert(f"data={source}", out)
    assert contents("a b/out") == contents("local")
    assert tfrec_cli.extract(out, f"{out}-files").records == 8
    assert Path("a b/out-files/metadata.jsonl").exists()


@contextlib.contextmanager
def web_server(has_ranges, has_length, status=200):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            path = Path(self.path.lstrip("/").partition("?")[0])
            if not path.is_file() or status != 200:
                return self.send_error(status if path.is_file() else 404)
            data = path.read_bytes()
            wanted = has_ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
            data = data[int(wanted[1]) : int(wanted[2]) + 1] if wanted else data
            self.send_response(206 if wanted else 200)
            if has_length:
                self.send_header("Content-Length", len(data))
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                return self.wfile.write(data if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{LOOPBACK}:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", LOOPBACK)


@pytest.mark.slow
@pytest.mark.parametrize("has_length", [True, False])
@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_web_server_needs_neither_ranges_nor_lengths(has_ranges, has_length):
    rng = random.Random(0)
    data = b"".join(frame(rng.randbytes(30_000)) for _ in range(400))
    write("a.tfrecord", data)
    with web_server(has_ranges, has_length) as site:
        assert tfrec("count", f"{site}/a.tfrecord").stdout == "400\n"
        tfrec("verify", f"{site}/a.tfrecord", "--expect-count", 400)
        tfrec("shard", f"{site}/a.tfrecord", "-o", "b.tfrecord")
    assert Path("b.tfrecord").read_bytes() == data


def test_a_web_servers_failure_is_not_a_missing_file():
    write("a.tfrecord", frame(b"a"))
    with web_server(True, True, 503) as site:
        assert "answers with 503" in tfrec("count", f"{site}/a.tfrecord", code=1).stderr


@given(
    st.lists(st.tuples(st.none() | st.integers(0, 499_999), st.integers(1, 200_000)), max_size=12),
    st.integers(0, 500_000),
)
def test_reading_ahead_gives_the_bytes_that_were_asked_for(reads, limit):
    data, start = random.Random(0).randbytes(500_000), 0
    ahead = ReadAhead(lambda low, high: data[low:high], 300_000, limit)
    for seek, size in reads:
        start = start % len(data) if seek is None else seek
        found = ahead.read(start, min(start + size, len(data)))
        assert 0 < len(found) <= size and data.startswith(found, start)
        start += len(found)


def test_no_secret_of_a_url_is_stored():
    tfrec_cli.convert(class_folders(), "ds"), write("names.txt", "cat\ndog\n")
    Path("a.tfrecord").write_bytes(next(Path("ds").glob("data-*")).read_bytes() * 2)
    with web_server(has_ranges=True, has_length=True) as url:
        source, names = (
            f"{url}/{name}?token=SECRET".replace("//", "//me:SECRET@")
            for name in ("a.tfrecord", "names.txt")
        )
        tfrec_cli.convert(source, "out", classes=names, drop="duplicate")
        # This server does not say when its files have changed.
        assert not tfrec_cli.convert(
            source, "out", classes=names, drop="duplicate", overwrite=True
        ).up_to_date
    tfrec_cli.shard("out", "later"), tfrec_cli.extract("later", "export", as_="parquet")
    files = [data for out in ("out", "later", "export") for data in all_bytes(out).values()]
    assert not any(b"SECRET" in data for data in files)
    script = tfrec("inspect", "later", "--history").stdout
    assert f"tfrec convert {url}/a.tfrecord -o out" in script and "was not kept" in script
