"""Draw a small dataset of class folders to try tfrec on: python draw_shapes.py FOLDER"""

import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

SIDES = {"circle": 64, "square": 4, "triangle": 3}
IMAGES_PER_CLASS = 40


def draw(sides: int, chance: random.Random) -> Image.Image:
    width, height = chance.randint(160, 320), chance.randint(160, 240)
    paper, ink = (f"hsl({chance.randrange(360)}, 60%, {light}%)" for light in (88, 45))
    image = Image.new("RGB", (width, height), paper)
    centre = width / 2 + chance.uniform(-15, 15), height / 2 + chance.uniform(-15, 15)
    circle = (centre, chance.uniform(35, 60))
    ImageDraw.Draw(image).regular_polygon(circle, sides, chance.randrange(360), fill=ink)
    return image


def main(root: Path) -> None:
    chance = random.Random(0)
    for name, sides in SIDES.items():
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(IMAGES_PER_CLASS):
            draw(sides, chance).save(root / name / f"{name}{number:02d}.jpg", quality=90)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
