"""Videos to records, beside a pool that only decodes and encodes: python -m benchmarks.clips"""

import io
import multiprocessing
import sys
from pathlib import Path

VIDEOS, SECONDS, RATE = 360, 6, 25
SIZES = (320, 240), (480, 270), (640, 360)
JOBS = {"": 1, "--fps 5": 5, "--frames 10": 15}  # each takes one frame in so many


def write_videos() -> None:
    """A camera pans over a picture with coarse and fine detail. Files differ in a tag."""
    import av
    import numpy as np
    from PIL import Image

    random = np.random.default_rng(0)
    coarse = Image.fromarray(random.integers(0, 200, (40, 70, 3), np.uint8)).resize((1000, 560))
    scene = np.asarray(coarse) + random.integers(0, 16, (560, 1000, 1), np.uint8)
    for width, height in SIZES:
        with av.open(buffer := io.BytesIO(), "w", "mp4") as container:
            container.metadata["title"] = "video 0000"
            track = container.add_stream("libx264", RATE, width=width, height=height)
            for at in range(SECONDS * RATE):
                pixels = scene[at : at + height, 2 * at : 2 * at + width].copy()
                container.mux(track.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
            container.mux(track.encode())
        for number in range(SIZES.index((width, height)), VIDEOS, len(SIZES)):
            path = Path(f"videos/class{number % 4}/{number}.mp4")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(buffer.getvalue().replace(b"video 0000", b"video %04d" % number))


def encode_frames(path: Path, step: int) -> int:
    import av
    from PIL import Image

    size, reformatter = 0, av.video.reformatter.VideoReformatter()
    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for number, frame in enumerate(container.decode(video=0)):
            if number % step == 0:
                pixels = reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()
                Image.fromarray(pixels).save(buffer := io.BytesIO(), "jpeg", quality=95)
                size += buffer.tell()
    return size


def bare_pool(step: int) -> None:
    """It writes nothing."""
    with multiprocessing.Pool() as pool:
        pool.starmap(encode_frames, [(one, step) for one in Path("videos").rglob("*.mp4")], 1)


def main() -> None:
    from benchmarks.pairs import compared, in_scratch_folder, python

    print("| Options | tfrec | Bare pool | Ratio |\n|---|---|---|---|")
    with in_scratch_folder(python("clips", "write_videos()")):
        for options, step in JOBS.items():
            ours = [sys.executable, "-m", "tfrec_cli", *f"convert videos -o out {options}".split()]
            cells, ratio = compared(ours, python("clips", f"bare_pool({step})"))
            print(f"| {options or 'none'} | {cells} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
