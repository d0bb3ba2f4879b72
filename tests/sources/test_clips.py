import os
import re
import shutil
import socket
import struct
import tracemalloc
import zipfile
from bisect import bisect_right
from fractions import Fraction
from itertools import product
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from tests.helpers.common import (
    encoded,
    manifest,
    mean_difference,
    picture,
    problems,
    shards,
    tensorflow,
    tf_decode,
    tf_payloads,
    tfrec,
    tfrec_json,
    write,
)
from tests.helpers.videos import blob_of, number_of, numbered, write_video
from tfrec_cli import Dataset, convert, count, extract, read, shard
from tfrec_cli.core.errors import SampleError, TfrecError
from tfrec_cli.images.video import frames_at, open_video
from tfrec_cli.images.videoframes import SampledFrames, Sampling

NAME, START, END = "clip/data_path", "clip/start/timestamp", "clip/end/timestamp"


def clips(folder="out", split=""):
    """Each record as DMVR's parser reads it, sorted by name and start."""
    tf = tensorflow()
    context = {
        **dict.fromkeys(("clip/label/index", START, END), tf.io.VarLenFeature(tf.int64)),
        **dict.fromkeys(("clip/label/text", NAME), tf.io.VarLenFeature(tf.string)),
        "image/frame_rate": tf.io.VarLenFeature(tf.float32),
    }
    lists = {"image/encoded": tf.io.FixedLenSequenceFeature((), tf.string)}
    found = []
    for payload in tf_payloads(shards(folder, split)):
        own, frames = tf.io.parse_single_sequence_example(payload, context, lists)
        clip = {key: next(iter(one.values.numpy().tolist()), None) for key, one in own.items()}
        clip["jpegs"] = frames["image/encoded"].numpy().tolist()
        assert all(jpeg.startswith(b"\xff\xd8\xff") for jpeg in clip["jpegs"])
        clip["numbers"] = [
            number_of(pixels) if pixels.shape[1] % 8 == 0 else None
            for pixels in map(tf_decode, clip["jpegs"])
        ]
        found.append(clip | {NAME: clip[NAME].decode()})
    return sorted(found, key=lambda clip: (clip[NAME], clip[START] or 0))


def column(key, folder="out", split=""):
    return [clip[key] for clip in clips(folder, split)]


def video_folders(root="set", each=2):
    for number, name in enumerate(("cat", "dog")):
        for index in range(each):
            write_video(f"{root}/{name}/{index}.mp4", 6, first=100 * number + 10 * index)
    return root


def frame_folder(folder, numbers):
    for number in numbers:
        write(f"{folder}/f{number}.jpg", encoded(picture(64, 32, number)))


def stop(source, **options):
    with pytest.raises(TfrecError) as caught:
        convert(source, "out", workers=1, **options)
    return caught.value


def test_a_folder_of_videos_needs_no_option():
    video_folders("set/train"), video_folders("set/val", 1)
    write_video("set/val/dog/0.mp4", 6, first=200, sound=True)
    result = tfrec_json("convert", "set", "-o", "out")
    assert result["not_stored"] == {"sound tracks": 1}
    assert column(NAME, split="val") == ["val/cat/0.mp4", "val/dog/0.mp4"]
    clip = clips(split="train")[3]
    assert clip["numbers"] == list(range(110, 116))
    assert (clip["clip/label/index"], clip["clip/label/text"]) == (1, b"dog")
    assert (clip[START], clip[END], clip["image/frame_rate"]) == (0, 600_000, 10)
    assert "up to date" in tfrec("convert", "set", "-o", "out").stdout
    assert "split-leak" in tfrec("verify", "out", "--deep", code=1).stdout  # both have cat/0.mp4


def test_records_verify_and_do_not_depend_on_workers_or_archives():
    shutil.make_archive("set", "gztar", video_folders())
    with zipfile.ZipFile("set.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(Path("set").rglob("*.mp4")):
            archive.write(path)
    tfrec("convert", "set", "-o", "dry", "--dry-run")
    assert not Path("dry").exists()
    for number, source in enumerate(("set", "set.zip", "set.tar.gz")):
        tfrec("convert", source, "-o", f"out{number}", "--workers", number + 1)
        assert tf_payloads(shards(f"out{number}")) == tf_payloads(shards("out0"))
    tfrec("verify", "out0", "--deep")


def test_videos_as_plain_files_stay_so():
    write("t.csv", "video,label\nset/cat/0.mp4,cat\nset/dog/0.mp4,dog\n")
    convert(video_folders(), "a", files="*.mp4"), convert("t.csv", "b", file_column="video")
    assert [manifest(out)["schema"] for out in "ab"] == ["simple"] * 2
    ways = [way.options for way in stop("t.csv").ways]
    assert ways == [{"schema": "video"}, {"file_column": ["video"]}]


@pytest.mark.parametrize(
    ("options", "numbers", "end", "rate"),
    [
        ({"fps": 4}, [0, 2, 5, 7, 10, 12, 15, 17], 2, 4),
        ({"fps": 0.4}, [0], 2, 0.4),
        ({"frames": 4}, [2, 7, 12, 17], 2, 2),
        ({"frames": 20}, list(range(20)), 2, 10),
        ({"frames": 40}, sorted(2 * list(range(20))), 2, 20),
        ({"fps": 5, "frames": 3}, [0, 2, 4], 0.6, 5),
    ],
)
def test_frames_are_chosen_by_time(options, numbers, end, rate):
    convert(write_video("a.mp4"), "out", **options)
    (clip,) = clips()
    assert (clip[NAME], clip["numbers"], clip[END]) == ("a.mp4", numbers, end * 1e6)
    assert clip["image/frame_rate"] == pytest.approx(rate)


@pytest.mark.parametrize("seed", range(6))
def test_sampling_on_variable_frame_rates(seed):
    random = np.random.default_rng(seed)
    gaps = random.choice([7, 33, 40, 250, 900, 15_000], 59, p=[0.2, 0.3, 0.2, 0.2, 0.07, 0.03])
    times = [0, *np.cumsum(gaps).tolist()]
    name, codec = [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.webm", "libvpx")][seed % 3]
    file = blob_of(write_video(name, milliseconds=times, codec=codec))
    for _ in range(15):
        start, end = sorted(random.choice(times[-1], 2, replace=False).tolist())
        fps, frames = int(random.choice([1, 2, 4, 10])), int(random.integers(1, 12))
        at_rate = list(range(start, end, 1000 // fps))
        middles = [start + (end - start) * Fraction(2 * n + 1, 2 * frames) for n in range(frames)]
        for own, moments in {
            (None, None): [start, *(time for time in times if start < time < end)],
            (Fraction(fps), None): at_rate,
            (None, frames): [time + Fraction(1, 2) for time in middles],  # to the millisecond
            (Fraction(fps), min(frames, len(at_rate))): at_rate[:frames],
        }.items():
            with open_video(file) as video:
                sampling = Sampling(Fraction(start, 1000), Fraction(end, 1000), *own)
                found = list(map(number_of, SampledFrames(video, sampling)))
            assert found == [bisect_right(times, time) - 1 for time in moments], sampling


def with_b_frames(track):
    track.codec_context.max_b_frames = 2


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        *(("a.mp4", "libsvtav1"), ("a.mp4", "libx265"), ("a.mkv", "libx264"), ("a.ts", "libx264")),
        *(("a.avi", "mpeg4"), ("a.avi", "libx264"), ("a.mpg", "mpeg2video")),
    ],
)
def test_each_container_gives_the_frame_of_a_time(name, codec):
    prepare = with_b_frames if "mpeg" in codec else None
    file = blob_of(write_video(name, 50, rate=30, codec=codec, prepare=prepare))
    for first in range(0, 48, 5):
        found = frames_at(file, [(first + n) / 30 + 0.004 for n in (0, 0, 2)], 0.005)
        assert list(map(number_of, found)) == [first, first, first + 2]
    with pytest.raises(SampleError, match=r"no frame at 2 s; the nearest is at 1\.63"):
        list(frames_at(file, [0, 2], 0.005))
    for out, options in {"a": {}, "b": {"fps": 30}, "c": {"frames": 50}}.items():
        convert(name, out, **options)
        assert column("numbers", out) == [list(range(50))]


def test_frames_that_an_edit_list_hides_are_no_part_of_the_video():
    with av.open(write_video("whole.mp4")) as whole, av.open("a.mp4", "w") as cut:
        track = cut.add_stream_from_template(whole.streams[0])
        for packet in filter(lambda one: one.size, whole.demux()):
            shift = round(Fraction(3, 10) / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, track
            cut.mux(packet)
    convert("a.mp4", "a"), convert("a.mp4", "b", frames=17)
    assert column("numbers", "a") == column("numbers", "b") == [list(range(3, 20))]
    assert column(END, "b") == [1_700_000]


def test_a_segment_is_reached_by_a_seek():
    data = bytearray(Path(write_video("a.avi", 100, codec="mpeg4")).read_bytes())
    start = [one.start() for one in re.finditer(b"\0\0\1\xb6", data)][20]
    data[start : start + 8] = b"\xff" * 8
    write("a.avi", bytes(data)), write("t.csv", "video,start,end\na.avi,9,9.3\n")
    assert "a.avi" in str(stop("a.avi"))
    convert("t.csv", "out", schema="video")
    assert column("numbers") == [[90, 91, 92]]


@pytest.mark.parametrize(
    ("matrix", "turn"),
    [
        ((0, 1, -1, 0), lambda pixels: np.rot90(pixels, -1)),  # a phone that is held upright
        ((0, -1, 1, 0), np.rot90),
        ((-1, 0, 0, -1), lambda pixels: np.rot90(pixels, 2)),
        ((-1, 0, 0, 1), np.fliplr),
        ((0, 1, 1, 0), lambda pixels: pixels.swapaxes(0, 1)),
    ],
)
def test_the_display_matrix_is_applied(matrix, turn):
    pixels = np.asarray(picture(96, 64))
    data = bytearray(Path(write_video("a.mp4", frames=[pixels] * 2)).read_bytes())
    a, b, c, d = (one << 16 for one in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    convert(write("a.mp4", bytes(data)), "out")
    assert mean_difference(tf_decode(clips()[0]["jpegs"][1]), turn(pixels)) < 10


@pytest.mark.parametrize(("space", "tag"), [("itu601", 6), ("itu709", 1)])
@pytest.mark.parametrize("is_full", [False, True])
def test_colours_follow_the_range_and_the_matrix(space, tag, is_full):
    def tagged(track):
        track.codec_context.colorspace, track.codec_context.color_range = tag, 1 + is_full

    pixels = np.full((32, 32, 3), (30, 220, 60), np.uint8)
    colours = {"dst_colorspace": space, "dst_color_range": 1 + is_full}
    write_video("a.mkv", frames=[pixels], codec="libvpx-vp9", prepare=tagged, colours=colours)
    convert("a.mkv", "out")
    assert mean_difference(tf_decode(clips()[0]["jpegs"][0]), pixels) < 2.5


def test_a_title_need_not_be_in_utf8():
    path = write_video("a.mkv", 3, prepare=lambda track: track.metadata.update(title="cafe"))
    write(path, Path(path).read_bytes().replace(b"cafe", b"caf\xe9"))
    convert(path, "out")
    assert column("numbers") == [[0, 1, 2]]


def test_all_frames_get_the_same_crop_and_flip():
    write_video("a.mkv", frames=[np.asarray(picture(96, 64))] * 4, codec="ffv1")
    convert("a.mkv", "out", transforms=["random-crop=32x32", "flip-left-right=0.5"], copies=4)
    assert [len(set(jpegs)) for jpegs in column("jpegs")] == [1] * 4
    assert len({jpegs[0] for jpegs in column("jpegs")}) == 4


def test_bad_videos_are_skipped_with_their_causes():
    options = {"a.mp4": {"options": {"movflags": "faststart"}}, "b.mkv": {}, "c.avi": {}}
    for name, own in options.items():
        data = Path(write_video(f"set/{name}", 60, **own)).read_bytes()
        write(f"set/{name}", data[:-200])
    data = Path(write_video("set/d.webm", 60, codec="libvpx")).read_bytes()
    write("set/d.webm", data[: len(data) // 2].ljust(len(data), b"\0"))
    write("set/e.mp4", ""), write("set/f.mp4", "<html>"), write_video("set/g.mp4", 3)
    write_video("set/h.mp4", 60)
    assert "set/" in tfrec("convert", "set", "-o", "out", code=1).stderr
    convert("set", "out", fps=10, frames=50, on_error="skip", overwrite=True)
    causes = {row["path"][4]: row["message"] for row in problems("out")}
    expected = dict.fromkeys("abc", "cut off") | {"d": "damaged", "e": "empty"}
    expected |= {"f": "cannot decode", "g": "only 3 of 50 frames"}
    assert causes.keys() == expected.keys()
    assert all(words in causes[name] for name, words in expected.items())
    assert column(NAME) == ["h.mp4"]


def test_a_playlist_reaches_no_other_file_or_host():
    write_video("other.ts")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"
        texts = [playlist.format(one) for one in (address, os.path.abspath("other.ts"))]
        for text in (*texts, "ffconcat version 1.0\nfile other.ts\n"):
            for name in ("a.mp4", "a.m3u8"):
                assert "cannot decode" in str(stop(write(name, text), schema="video"))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_memory_holds_one_decoded_frame_and_no_more_than_a_record():
    write_video("a.mp4", frames=[numbered(1).repeat(4, 0).repeat(4, 1)] * 100)  # 39 MB
    convert("a.mp4", "warm", workers=1, frames=1)
    tracemalloc.start()
    convert("a.mp4", "whole", workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6
    assert re.search(r"its first \d frames are over", str(stop("a.mp4", max_record_size=10_000)))
    assert "--max-pixels" in str(stop("a.mp4", max_pixels=100))


def test_a_table_gives_segments_labels_splits_and_features():
    write_video("videos/a.mp4", 40), write_video("videos/b.mp4", 5, first=100)
    rows = [
        *("a.mp4,0.5,0.8,3,train,7", "./a.mp4,0:00:03.75,,5,train,8", "b.mp4,,0.55,3,val,9"),
        *("a.mp4,4,5,3,train,1", "a.mp4,3,4.5,3,train,1", "a.mp4,2,1,3,train,1"),
        *("a.mp4,soon,1,3,train,1", "c.mp4,0,1,3,train,1"),
    ]
    write("t.csv", "\n".join(["video_path,start,end,action,part,age", *rows]))
    options = {"label_column": "action", "split_column": "part", "images": "videos"}
    convert("t.csv", "out", schema="video", on_error="skip", **options)
    found = [(c[NAME], c[START], c[END], c["numbers"], c["clip/label/index"]) for c in clips()]
    assert found == [
        ("a.mp4", 500_000, 800_000, [5, 6, 7], 3),
        ("a.mp4", 3_750_000, 4_000_000, [37, 38, 39], 5),
        ("b.mp4", 0, 550_000, [100, 101, 102, 103, 104], 3),
    ]
    assert column(NAME, split="val") == ["b.mp4"]
    assert {"age", "start", "end"} & manifest("out")["features"].keys() == {"age"}
    assert sorted((row["origin"], row["message"]) for row in problems("out")) == [
        ("t.csv:5", "it starts at 4 s, and its video ends at 4 s"),
        ("t.csv:6", "it ends at 4.5 s, and its video ends at 4 s"),
        ("t.csv:7", 'its "end" is not after its start'),
        ("t.csv:8", 'its "start" is "soon", and not seconds or h:mm:ss'),
        ("t.csv:9", "no such file"),
    ]


@pytest.mark.parametrize(
    "text", ["a.mp4,cat\nb.mp4,dog\n", "a,cat\nb,dog\n", "key,label\na,cat\nb,dog"]
)
def test_a_table_needs_no_header_and_no_extensions(text):
    write_video("set/a.mp4", 2), write_video("set/b.mp4", 2), write("set/t.csv", text)
    convert("set/t.csv", "a", schema="video"), convert("set", "b", schema="video")
    assert column("clip/label/text", "a") == column("clip/label/text", "b") == [b"cat", b"dog"]


def test_rows_from_python_are_a_table():
    rows = [{"video": write_video("a.mp4"), "start": 1, "end": 1.2, "label": "cat"}]
    convert(rows, "out", schema="video")
    assert column("numbers") == [[10, 11]]


def test_rows_from_python_can_be_stored_as_whole_videos():
    rows = [{"video": write_video("a.mp4"), "start": 1, "label": "cat"}]
    (whole,) = stop(rows, schema="video").ways
    convert(rows, "out", schema="video", **whole.options)
    assert column("numbers") == [list(range(20))]


@pytest.mark.parametrize("header", ["", "video,from,to,label\n"])
def test_times_under_other_names_stop_the_run(header):
    write_video("a.mp4"), write("t.csv", f"{header}a.mp4,0,0.2,cat\na.mp4,1,1.1,dog\n")
    named, whole = stop("t.csv", schema="video").ways
    convert("t.csv", "a", schema="video", label_column="label" if header else "4", **whole.options)
    assert list(map(len, column("numbers", "a"))) == [20, 20]
    convert("t.csv", "b", schema="video", **named.options)
    assert column("numbers", "b") == [[0, 1], [10]]
    assert column("clip/label/text", "b") == [b"cat", b"dog"]


def test_folders_of_frames_are_copied_in_the_order_of_their_numbers():
    frame_folder("set/train/cat/a", [8, 9, 10, 11]), frame_folder("set/train/dog/b", [1, 2, 3])
    files = [Path(f"set/train/cat/a/f{n}.jpg").read_bytes() for n in (8, 9, 10, 11)]
    assert "have no times" in tfrec("convert", "set", "-o", "out", "--schema", "video").stderr
    first, second = clips(split="train")
    assert (first[NAME], first["jpegs"], first[START]) == ("train/cat/a", files, None)
    assert second["clip/label/text"] == b"dog"
    tfrec("verify", "out", "--deep")
    convert("set", "spread", schema="video", frames=2)
    assert column("jpegs", "spread")[0] == files[1::2]
    convert("set", "timed", schema="video", frames=4, fps=8, on_error="skip")
    assert [(clip["jpegs"], clip[END]) for clip in clips("timed")] == [(files, 500_000)]
    convert("set/train/cat/a", "one", schema="video")
    assert [(clip[NAME], clip["jpegs"]) for clip in clips("one")] == [("a", files)]


def test_frames_that_are_no_clip_are_bad_samples():
    for name in "abcd":
        frame_folder(f"set/{name}", [1, 2])
    write("set/a/flow_1.jpg", picture(64, 32)), write("set/b/f2.jpg", picture(32, 32))
    write("set/c/f01.jpg", picture(64, 32))
    assert stop("set", fps=2).ways[0].options == {"schema": "video"}
    convert("set", "out", schema="video", on_error="skip")
    assert column(NAME) == ["d"]
    a, b, c = (row["message"] for row in sorted(problems("out"), key=lambda row: row["path"]))
    assert "not one numbered series (f1.jpg, flow_1.jpg)" in a and "not one numbered" in c
    assert "it is 32x32, and the first is 64x32 (at f2.jpg)" in b


def one_class():
    write_video("set/videos/a.mp4", 2), write_video("set/videos/b.mp4", 3)


def table_beside_classes():
    video_folders(), write("set/t.csv", "video,label\ncat/0.mp4,a\ndog/1.mp4,b\n")


def frames_beside_videos():
    write_video("set/a.mp4", 2), frame_folder("set/a", [1, 2])


def a_folder_each():
    for number in range(10):
        write_video(f"set/{number}/a.mp4", 1, first=number)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (one_class, {}),
        (table_beside_classes, {"schema": "video"}),
        (frames_beside_videos, {"schema": "video"}),
        (a_folder_each, {}),
    ],
)
def test_each_way_past_a_doubt_gives_clips(make, options):
    make()
    ways = stop("set", **options).ways
    assert len(ways) == 2
    for number, way in enumerate(ways):
        convert(**{"source": "set", "out": f"out{number}", **options, **way.options})
        assert clips(f"out{number}")


def test_match_says_any_other_layout():
    write_video("set/cat_3.mp4", 2), write_video("set/dog_4.mp4", 2), write("set/cat_3.txt", "a")
    convert("set", "out", schema="video", match="{label}_{take}.*", where="take=4")
    assert column("clip/label/text") == [b"dog"]


def segments(videos, starts, path="t.csv"):
    rows = (f"{one},{start},{start + 0.2},{'ab'[start % 2]}" for one in videos for start in starts)
    return write(path, "\n".join(["video,start,end,label", *rows]))


def homes(folder):
    return {split: set(column(NAME, folder, split)) for split in ("train", "val")}


@pytest.mark.parametrize("seed", range(3))
def test_the_clips_of_a_video_and_of_its_copy_stay_together(seed):
    videos = [write_video(f"{number}.mp4", 25, first=30 * number) for number in range(6)]
    shutil.copy("0.mp4", "copy.mp4")
    halves = {"split_ratio": "train=0.5,val=0.5", "seed": seed}
    convert(segments([*videos, "copy.mp4"], range(3)), "out", schema="video", **halves)
    train, val = homes("out").values()
    assert train and val and not train & val and ("0.mp4" in train) == ("copy.mp4" in train)
    convert("t.csv", "whole", schema="video")
    tfrec("shard", "whole", "-o", "later", "--split-ratio", halves["split_ratio"], "--seed", seed)
    train, val = homes("later").values()
    assert train and val and not train & val


def test_only_whole_copies_of_frames_are_relatives():
    for number in range(8):
        frame_folder(f"set/{number}", [1, 2, 3 + number])
    shutil.copytree("set/0", "set/copy")
    convert("set", "out", schema="video", split_ratio="train=0.5,val=0.5")
    train, val = homes("out").values()
    assert {len(train), len(val)} == {4, 5} and ("0" in train) == ("copy" in train)


def test_append_knows_clips_by_their_content_and_times():
    videos = [write_video(f"{number}.mp4", 25, first=30 * number) for number in range(6)]
    convert(segments(videos, [0]), "out", schema="video", fps=5, split_ratio="train=0.5,val=0.5")
    before = homes("out")
    os.utime("0.mp4", (0, 0))
    result = tfrec("convert", segments(videos, [0, 1, 2]), "-o", "out", "--append")
    assert "other images" not in result.stderr
    assert homes("out") == before
    assert column("numbers") == [[30 * n + 10 * start] for n in range(6) for start in range(3)]
    write_video("0.mp4", 25, first=200)
    convert("t.csv", "out", append=True)
    assert len(clips()) == 21


def test_append_stops_at_a_relabelled_clip_and_at_a_leak():
    convert({"train": video_folders()}, "out")
    write("t.csv", "video,label\ncat/0.mp4,dog\n"), shutil.copytree("set/cat", "new/cat")
    assert "another source or annotation" in str(
        stop({"train": "t.csv"}, images="set", append=True)
    )
    os.rename("new/cat/0.mp4", "new/cat/copy.mp4")
    assert convert({"val": "new"}, "out", append=True).added == 0
    write("part.csv", "video,start,end,label\nnew/cat/copy.mp4,0,0.2,cat\n")
    assert "in another split" in str(stop({"val": "part.csv"}, append=True))


def splits_of_videos(folder):
    found = count(folder, by=["clip/media_id", "split"]).counts
    return sorted(len(own) for own in found.values())


def test_a_video_stays_in_one_split_however_its_path_is_spelled():
    for number in range(6):
        write_video(f"set/v{number}.mp4", first=20 * number)
    for path, start, prefix in (("set/a.csv", 0, ""), ("set/more/b.csv", 1, "../")):
        rows = (f"{prefix}v{number}.mp4,{start},{start + 1}" for number in range(6))
        write(path, "\n".join(["video,start,end", *rows]))
    convert("set/a.csv", "grown", schema="video", split_ratio="train=0.5,val=0.5")
    assert convert("set/more/b.csv", "grown", append=True).added == 6
    convert(["set/a.csv", "set/more/b.csv"], "pooled", schema="video")
    shard("pooled", "dealt", split_ratio="train=0.5,val=0.5")
    assert splits_of_videos("grown") == splits_of_videos("dealt") == [1] * 6


@pytest.mark.parametrize("source", [["set/t.csv", "--images", "set/frames"], ["set"]])
def test_a_table_names_folders_of_frames(source):
    for clip, number in product((1, 2, 10), range(3)):
        write(f"set/frames/{clip}/{number}.jpg", Image.fromarray(numbered(clip + number)))
    write("set/t.csv", "video_id;label\n1;wave\n10;push\n2;wave\n")
    tfrec("convert", *source, "-o", "out", "--schema", "video")
    found = {
        (one["clip/label/text"], *map(number_of, one["image/encoded"])) for one in Dataset("out")
    }
    assert found == {(b"wave", 1, 2, 3), (b"wave", 2, 3, 4), (b"push", 10, 11, 12)}


def test_clips_in_records_get_their_labels_under_dmvrs_keys_and_a_folder_each():
    write_video("set/a.mp4", 2), write_video("set/b.mp4", 2, first=5)
    write("labels.csv", "clip/data_path,label\na.mp4,cat\nb.mp4,dog\n")
    convert("set", "bare", shuffle=False)
    convert("bare", "out", schema="video", join="labels.csv", on="clip/data_path")
    assert [(one["clip/label/index"], one["clip/label/text"]) for one in read("out")] == [
        (0, b"cat"),
        (1, b"dog"),
    ]
    extract("out", "files")
    assert len(list(Path("files/data").glob("*/*/00000[01].jpg"))) == 4
