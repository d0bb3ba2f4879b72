"""`--polygons` beside the plain conversion: python -m benchmarks.outlines INSTANCES.json IMAGES"""

import json
import sys
from itertools import cycle, islice
from pathlib import Path

COUNTS, ROUNDS = (5_000, 20_000), 9


def write_set(annotations: str, images: str, count: int) -> None:
    """The images of a COCO file and their objects, repeated as links."""
    document, own = json.loads(Path(annotations).read_text()), {}
    for entry in document["annotations"]:
        own.setdefault(entry["image_id"], []).append(entry)
    models, document["images"], document["annotations"] = document["images"], [], []
    Path("set").mkdir()
    for number, image in enumerate(islice(cycle(models), count)):
        Path(f"set/{number}.jpg").symlink_to(Path(images, image["file_name"]))
        document["images"].append(image | {"id": number, "file_name": f"{number}.jpg"})
        document["annotations"] += (one | {"image_id": number} for one in own.get(image["id"], ()))
    Path("set/instances.json").write_text(json.dumps(document))


def main() -> None:
    from benchmarks.pairs import compared, in_scratch_folder, python

    annotations, images = (str(Path(one).resolve()) for one in sys.argv[1:])
    plain = [sys.executable, "-m", "tfrec_cli", "convert", "set", "-o", "out"]
    print("| Images | `--polygons` | Plain | Ratio |\n|---|---|---|---|")
    for count in COUNTS:
        with in_scratch_folder(python("outlines", f"write_set{annotations, images, count}")):
            cells, ratio = compared([*plain, "--polygons"], plain, ROUNDS)
            print(f"| {count:,} | {cells} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
