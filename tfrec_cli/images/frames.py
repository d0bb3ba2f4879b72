"""The pictures of a record, as they are opened for a transform."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tfrec_cli.images.geometry import Size

if TYPE_CHECKING:
    from tfrec_cli.images.scene import Scene

Shape = tuple[int, int, int]  # height, width and channels


class Frame(NamedTuple):
    """One image."""

    shape: Shape  # as it is stored
    scene: "Scene | None"  # None if nothing would change it, so that its bytes are copied
    origin: Any = None  # what its opener needs to store it
    steps_done: int = 0  # of the transforms, while it was opened

    @property
    def size(self) -> Size:
        return self.shape[1], self.shape[0]

    @property
    def new_size(self) -> Size:
        return self.scene.size if self.scene else self.size


class Picture(NamedTuple):
    """All images under one key. A clip has several frames."""

    frames: Sequence[Frame]
    is_map: bool = False  # it holds ids or depths, which are neither blended nor recoloured
    is_pair: bool = False  # it keeps its scale to the first image
    follows: bool = True  # false once it has been transformed alone, as its proportions differ
