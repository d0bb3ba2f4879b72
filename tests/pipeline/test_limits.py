"""Input past a limit is refused under a memory cap, and large input stays within bounds."""

import os
import struct
import subprocess
import sys
import zlib

import pytest

from tests.helpers.common import COMMAND, encoded, picture, shards, tf_payloads, tfrec, write
from tests.helpers.faults import limited, photos
from tfrec_cli.records.framing import frame, header_for

pytestmark = [pytest.mark.slow, pytest.mark.unix]

CAPPED = {"preexec_fn": limited(DATA=400 << 20), "code": 1}
READERS = ["count", "verify", "inspect", "extract -o pictures", "shard -o out"]


def refusal(command, path):
    name, *options = command.split()
    result = tfrec(name, path, *options, "-j", 2, **CAPPED)
    return result.stdout + result.stderr


def deflated(head, megabytes):
    """Raw deflate data for `head` and many zeros, made without compressing them all."""
    pieces = []
    for data in (head, bytes(1 << 20)):
        deflater = zlib.compressobj(wbits=-15)
        pieces.append(deflater.compress(data) + deflater.flush(zlib.Z_SYNC_FLUSH))
    return pieces[0] + pieces[1] * megabytes


def png(width, height, pixels):
    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + pixels, b"IEND")
    framed = ((len(one) - 4).to_bytes(4) + one + zlib.crc32(one).to_bytes(4) for one in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize("command", READERS)
def test_a_header_that_claims_an_exabyte_is_refused(command):
    write("huge.tfrecord", header_for(2**60) + bytes(100))
    assert "--max-record-size" in refusal(command, "huge.tfrecord")


@pytest.mark.parametrize("command", READERS)
def test_a_gzip_bomb_is_refused(command):
    write("bomb.tfrecord", b"\x1f\x8b\x08" + bytes(7) + deflated(header_for(4 << 30), 4096))
    assert "--max-record-size" in refusal(command, "bomb.tfrecord")


def test_a_claim_within_the_limit_allocates_nothing():
    write("cut.tfrecord", header_for(500_000_000) + bytes(100))
    assert "cut short" in refusal("verify", "cut.tfrecord")


@pytest.mark.parametrize("options", ["", "--check structure", "--resize 32", "--encoding raw"])
def test_a_png_of_50000_by_50000_is_refused(options):
    write("photos/huge.png", png(50_000, 50_000, b"\x78\x9c" + deflated(b"", 2385)))
    error = refusal(f"convert -o out {options}", "photos")
    assert "huge.png" in error
    assert "--max-pixels" in error


def test_the_limits_are_options():
    photos(each=1)
    assert "--max-pixels" in refusal("convert -o out --max-pixels 1535", "photos")
    assert "--max-record-size" in refusal("convert -o out --max-record-size 100", "photos")
    tfrec("convert", "photos", "-o", "out", "--max-pixels", 48 * 32)
    assert "--max-record-size" in refusal("count --max-record-size 100", "out")


@pytest.mark.parametrize("name", ["rows.jsonl", "instances.json", "data.yaml"])
def test_deep_nesting_is_refused(name):
    write(f"set/{name}", '{"images": ' + "[" * 100_000 + "]" * 100_000 + "}")
    error = refusal("convert -o out", f"set/{name}")
    assert name in error
    assert "nested" in error


def test_2000_shards_work_with_256_open_files():
    few_files = {"preexec_fn": limited(NOFILE=256)}
    write("rows.csv", "number\n" + "".join(f"{number}\n" for number in range(2000)))
    tfrec("convert", "rows.csv", "-o", "many", "--shards", 2000, **few_files)
    tfrec("shard", "many", "-o", "mixed", "--shards", 2000, "--shuffle", **few_files)
    tfrec("shard", "mixed", "-o", "one.tfrecord", "-j", 100, **few_files)
    tfrec("verify", "mixed", "--deep", "--expect-count", 2000, **few_files)
    tfrec("inspect", "mixed", **few_files)
    assert tfrec("count", "mixed", **few_files).stdout == "2000\n"
    rows = tfrec("extract", "mixed", "--as", "jsonl", "-o", "-", **few_files).stdout
    assert len(set(rows.splitlines())) == len(shards("mixed")) == 2000
    assert sorted(tf_payloads("one.tfrecord")) == sorted(tf_payloads(shards("many")))


def peak_memory(*arguments):
    """In bytes, of the largest process. A small launcher keeps pytest's own size out of it."""
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", launcher, *COMMAND, *arguments]))
    return peak if sys.platform == "darwin" else peak * 1024


@pytest.mark.parametrize("command", ["count", "verify"])
def test_reading_takes_no_more_memory_for_more_records(command):
    write("few.tfrecord", frame(bytes(30)) * 100_000)
    write("many.tfrecord", frame(bytes(30)) * 1_500_000)
    assert peak_memory(command, "many.tfrecord") < peak_memory(command, "few.tfrecord") + 8e6


def test_the_plan_takes_under_400_bytes_a_file():
    peaks = []
    for folders in (range(10), range(10, 60)):
        for folder in folders:
            first = write(f"photos/class{folder}/first.jpg", encoded(picture(8, 8)))
            for number in range(999):
                os.link(first, first.with_name(f"image_{number:07}.jpg"))
        peaks.append(peak_memory("convert", "photos", "-o", "out", "--dry-run"))
    assert (peaks[1] - peaks[0]) / 50_000 < 400
