"""Where the tiles of a large image lie."""

import math
from typing import NamedTuple

from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, UsageError
from tfrec_cli.images.geometry import Size

MOST_TILES = 100_000  # of one image


class Tile(NamedTuple):
    """A rectangle of an upright image, in pixels."""

    left: int
    top: int
    size: Size


class Tiling(NamedTuple):
    """`--tile` and `--overlap`."""

    size: Size
    overlap: int

    @classmethod
    def of(cls, size: Size, overlap: int) -> "Tiling":
        values.at_least("--overlap", overlap, 0)
        if overlap >= min(size):
            raise UsageError(f"--overlap must be less than the tile's {min(size)} pixels")
        return cls(size, overlap)

    @property
    def growth(self) -> float:
        """About how many tiles show each pixel."""
        return math.prod(side / (side - self.overlap) for side in self.size)

    def tiles(self, whole: Size) -> list[Tile]:
        """Row by row. The last of a row or column moves back to end at the edge."""
        width, height = size = min(self.size[0], whole[0]), min(self.size[1], whole[1])
        lefts = [*range(0, whole[0] - width, self.size[0] - self.overlap), whole[0] - width]
        tops = [*range(0, whole[1] - height, self.size[1] - self.overlap), whole[1] - height]
        if (count := len(lefts) * len(tops)) > MOST_TILES:
            cause = f"it would give {count:,} tiles, and the limit is {MOST_TILES:,}"
            raise SampleError(f"{cause}; raise --tile or lower --overlap", "too-many-tiles")
        return [Tile(left, top, size) for top in tops for left in lefts]
