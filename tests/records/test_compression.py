import gzip
import io
import random
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrec_cli
from tests.helpers.common import tf_payloads, tf_write, tfrec, write
from tfrec_cli.records.compression import recognise, trailer
from tfrec_cli.records.framing import frame
from tfrec_cli.records.writer import RecordWriter

PAYLOADS = [random.Random(number).randbytes(40) * number for number in range(30)]
PLAIN = b"".join(map(frame, PAYLOADS))


def codes(path):
    return [found.code for found in tfrec_cli.verify(path).findings]


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_reads_what_tensorflow_compresses_whatever_its_name(compression):
    path = tf_write("plain-looking.tfrecord", PAYLOADS, compression)
    assert list(tfrec_cli.read(path, parse=False)) == PAYLOADS
    assert f'compression_type="{compression}"' in tfrec("inspect", path).stdout


@pytest.mark.parametrize("first_length", [35_615, 559_903, 40_056, 376])
def test_a_plain_file_can_begin_like_a_compressed_one(first_length):
    path = tf_write("a.gz", [bytes(first_length), b"next"])
    assert recognise(path.read_bytes()[:4096]) == "none"
    assert tfrec_cli.count(path).records == 2


@pytest.mark.parametrize("window_bits", range(9, 16))
def test_zlib_of_any_window_is_recognised(window_bits):
    path = write("a", zlib.compress(PLAIN, 1, window_bits))
    assert tfrec_cli.count(path).records == len(PAYLOADS)


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
@given(cuts=st.lists(st.integers(0, len(PAYLOADS)), max_size=4))
def test_parts_from_separate_writers_make_one_member(compression, cuts):
    stream, checksums, edges = io.BytesIO(), [], [0, *sorted(cuts), len(PAYLOADS)]
    for number in range(len(edges) - 1):
        writer = RecordWriter(stream, compression, first_part=number == 0)
        for payload in PAYLOADS[edges[number] : edges[number + 1]]:
            writer.add(frame(payload))
        writer.end_piece()
        checksums.append(writer.deflater.checksum)
    inflater = zlib.decompressobj(31 if compression == "gzip" else 15)
    assert inflater.decompress(stream.getvalue() + trailer(compression, checksums)) == PLAIN
    assert inflater.eof
    assert not inflater.unused_data


def test_members_that_tensorflow_loses_are_read_and_warned_of():
    path = write(
        "a.gz", gzip.compress(PLAIN[:100]) + gzip.compress(b"") + gzip.compress(PLAIN[100:])
    )
    assert list(tfrec_cli.read(path, parse=False)) == PAYLOADS
    assert codes(path) == ["gzip-members"]
    tfrec("shard", path, "-o", "one.tfrecord.gz")
    assert tf_payloads("one.tfrecord.gz", "GZIP") == PAYLOADS


@pytest.mark.parametrize(
    "data",
    [
        zlib.compress(PLAIN) * 2,
        zlib.compress(PLAIN) + b"\n",
        gzip.compress(PLAIN) + bytes(9),
        gzip.compress(PLAIN)[:-8] + bytes(8),
        zlib.compress(PLAIN)[:-4] + bytes(4),
    ],
    ids=["two zlib streams", "junk after zlib", "zeros after gzip", "gzip CRC", "Adler sum"],
)
def test_a_bad_ending_is_an_error(data):
    assert codes(write("a", data)) == ["bad-compression"]


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_every_cut_of_a_compressed_file_fails(compress):
    data = compress(PLAIN[: 16 + 56 + 96])
    assert tfrec_cli.verify(write("a", data)).ok
    for length in range(len(data)):
        assert not tfrec_cli.verify(write("a", data[:length])).ok, length


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_a_file_without_records_counts_zero_and_fails_verify(compression):
    path = tf_write("empty.tfrecord", [], compression)
    assert tfrec("count", path).stdout == "0\n"
    assert "no records" in tfrec("verify", path, code=1).stdout
