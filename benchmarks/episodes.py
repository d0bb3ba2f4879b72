"""HDF5 to RLDS beside a TFDS builder, and windows of episodes: python -m benchmarks.episodes"""

import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

FILES, EPISODES, STEPS, SIDE, WINDOW = 4, 10, 300, 128, 8
CAMERAS = "agentview_rgb", "eye_in_hand_rgb"


def write_demos() -> None:
    """As LIBERO's files are. Each camera pans over a picture with coarse and fine detail."""
    import h5py
    import numpy as np
    from PIL import Image

    chance = np.random.default_rng(0)
    Path("demos").mkdir()
    for number in range(FILES):
        with h5py.File(f"demos/task{number}.hdf5", "w") as file:
            for name in (f"data/demo_{n}" for n in range(EPISODES)):
                file[f"{name}/actions"] = chance.normal(size=(STEPS, 7))
                file[f"{name}/obs/joint_states"] = chance.normal(size=(STEPS, 7))
                for camera in CAMERAS:
                    coarse = Image.fromarray(chance.integers(0, 240, (10, 32, 3), np.uint8))
                    scene = np.array(coarse.resize((SIDE + STEPS, SIDE)))
                    scene += chance.integers(0, 8, (SIDE, SIDE + STEPS, 1), np.uint8)
                    file[f"{name}/obs/{camera}"] = [scene[:, n : n + SIDE] for n in range(STEPS)]


def build_with_tfds(encoding: str) -> None:
    """As TFDS's guide to writing a dataset has it."""
    import h5py
    import numpy as np
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True
    f, vector = tfds.features, tfds.features.Tensor(shape=(7,), dtype=np.float32)

    class Demos(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            seen = {
                one: f.Image(shape=(SIDE, SIDE, 3), encoding_format=encoding) for one in CAMERAS
            }
            step = {"action": vector, "observation": {**seen, "joint_states": vector}}
            step |= {"is_first": np.bool_, "is_last": np.bool_}
            return tfds.core.DatasetInfo(
                builder=self, features=f.FeaturesDict({"steps": f.Dataset(step)})
            )

        def _split_generators(self, _):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for path in sorted(Path("demos").iterdir()):
                with h5py.File(path) as file:
                    for name, demo in file["data"].items():
                        seen = {one: demo["obs"][one][()] for one in CAMERAS}
                        seen["joint_states"] = demo["obs/joint_states"][()].astype(np.float32)
                        steps = [
                            {
                                "action": action,
                                "observation": {key: one[n] for key, one in seen.items()},
                                "is_first": n == 0,
                                "is_last": n == STEPS - 1,
                            }
                            for n, action in enumerate(demo["actions"][()].astype(np.float32))
                        ]
                        yield f"{path.name}/{name}", {"steps": steps}

    Demos(data_dir="out").download_and_prepare()


def time_windows() -> None:
    from tfrec_cli import Dataset

    def milliseconds(dataset: Dataset, count: int) -> float:
        numbers, start = random.Random(0).choices(range(len(dataset)), k=count), time.process_time()
        for number in numbers:
            dataset[number]
        return (time.process_time() - start) / count * 1000

    window, whole = (
        milliseconds(Dataset("out", steps=WINDOW), 300),
        milliseconds(Dataset("out"), 20),
    )
    print(f" {window:.1f} ms | {whole:.0f} ms | {whole / window:.0f} |")


def main() -> None:
    from benchmarks.pairs import compared, in_scratch_folder, python

    print("| Frames | TFDS builder | tfrec | Times as fast | Window | Episode | Times as fast |")
    print("|---" * 7 + "|")
    with in_scratch_folder(python("episodes", "write_demos()")):
        for encoding in ("png", "jpeg"):
            ours = [sys.executable, "-m", "tfrec_cli", "convert", "demos", "-o", "out"]
            ours += "--encoding", encoding
            cells, ratio = compared(python("episodes", f"build_with_tfds({encoding!r})"), ours)
            print(f"| {encoding.upper()} | {cells} | {ratio:.1f} |", end="", flush=True)
            subprocess.run([*ours, "--quiet"], check=True)
            subprocess.run(python("episodes", "time_windows()"), check=True)
            shutil.rmtree("out")


if __name__ == "__main__":
    main()
