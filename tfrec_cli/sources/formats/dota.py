"""DOTA's labels: four corners for each object, as its makers, MMRotate and Roboflow write them."""

import re

from tfrec_cli.core.errors import SampleError
from tfrec_cli.sources.annotations import shapes
from tfrec_cli.sources.annotations.labelfiles import NUMBER, PIXELS, LabelFilesSource
from tfrec_cli.sources.annotations.shapes import Shape
from tfrec_cli.sources.kind import Source

_ROW = re.compile(rf"((?:{NUMBER}\s+){{8}})([^\s#].*)")
_HEADER = re.compile(r"(imagesource|gsd|acquisition dates?):.*", re.IGNORECASE)


class DotaSource(LabelFilesSource):
    """A row is eight numbers, a class, and maybe whether it is difficult: 2 if it was cut."""

    title = "DOTA"

    @staticmethod
    def is_row(line: str) -> bool:
        if not (match := _ROW.fullmatch(line)):
            return False
        has_pixels = any(map(PIXELS.match, match[1].split()[1:]))
        is_named = not re.fullmatch(NUMBER, match[2].split()[0])
        return is_named or bool(has_pixels and re.fullmatch(r"\d+\s+[012]", match[2]))

    def shape(self, line: str, source: Source) -> Shape | None:
        if _HEADER.fullmatch(line):
            source.omit("header lines")
            return None
        words = line.split()
        if not 9 <= len(words) <= 10 and not self.is_row(line):
            cause = f'expected eight numbers, a class and a difficulty, not "{line:.60}"'
            raise SampleError(cause, "bad-box")
        flat, names = shapes.numbers(*words[:8]), words[8:]
        level = names.pop() if names[1:] and names[-1] in ("0", "1", "2") else "0"
        if names[1:] and re.fullmatch(NUMBER, names[-1]):
            raise SampleError(f'its difficulty is "{names[-1]:.40}", and not 0, 1 or 2', "bad-box")
        shape = shapes.quadrilateral(list(zip(flat[0::2], flat[1::2], strict=True)))
        properties = {"difficult": int(level != "0"), "truncated": int(level == "2")}
        return shape._replace(label=" ".join(names), properties=properties)
