"""A stream of an episode that has a picture for each step: a camera's, or a map beside it."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.image.first import count_depth
from tfrec_cli.features.image.series import stored_frames
from tfrec_cli.features.kind import Conversion, Encoded
from tfrec_cli.features.spec import COLUMN
from tfrec_cli.features.stream import FILES, VIDEO, StreamKind
from tfrec_cli.features.tensorlayout import TensorLayout
from tfrec_cli.images.formats import sniff
from tfrec_cli.images.pixels import as_array, decode, encode
from tfrec_cli.images.scene import Partner, Scene
from tfrec_cli.images.transforms import run_steps


def has_planes(shape: tuple[int | None, ...]) -> bool:
    """Whether its channels come first."""
    return len(shape) == 3 and shape[0] in (1, 3, 4) and shape[2] not in (1, 2, 3, 4)


@dataclass(frozen=True)
class CameraKind(StreamKind):
    """Arrays are stored exactly, as PNG where that holds them. Video frames become JPEGs."""

    has_frames: ClassVar[bool] = True
    is_map: bool = False  # it holds ids or depths, which are neither blended nor recoloured

    @property
    def layout(self) -> TensorLayout:
        """Its sides are known only when all is stored."""
        dtype, shape, *_ = self.details
        if dtype in (FILES, VIDEO):
            return TensorLayout(self.name, "uint8", (None, None, 3), "image")
        channels = shape[0] if has_planes(shape) else (*shape, 1)[2]
        is_png = dtype in ("uint8", "uint16") and channels in (1, 3, 4)
        if is_png or (dtype, channels) == ("float32", 1):
            return TensorLayout(self.name, dtype, (None, None, channels), "image")
        return TensorLayout(self.name, dtype, (1, 1, channels), "zlib")

    def encode(self, value: Iterable[bytes | Array], conversion: Conversion) -> Encoded:
        frames, recipe = map(self._with_channels_last, value), conversion.settings.recipe
        if self.is_map or self.layout.dtype != "uint8" or self.layout.encoding != "image":
            return {COLUMN: [self._stored_exactly(frame, conversion) for frame in frames]}
        if self.details.dtype == VIDEO and recipe.encoding == "keep":
            settings = conversion.settings._replace(recipe=recipe._replace(encoding="jpeg"))
            conversion = replace(conversion, settings=settings)
        return {COLUMN: [one.data for one in stored_frames(frames, conversion, self.name)]}

    def _with_channels_last(self, frame: bytes | Array) -> bytes | Array:
        if isinstance(frame, bytes):
            return frame
        pixels = np.moveaxis(frame, 0, 2) if has_planes(frame.shape) else np.atleast_3d(frame)
        return pixels.astype(self.layout.dtype, order="C", copy=False)

    def _stored_exactly(self, frame: bytes | Array, conversion: Conversion) -> bytes:
        recipe = conversion.settings.recipe
        if isinstance(frame, bytes) and sniff(frame) not in ("jpeg", "png"):
            raise SampleError(f'a frame of "{self.name}" is no JPEG or PNG file')
        pixels = as_array(decode(frame, recipe.max_pixels)) if isinstance(frame, bytes) else frame
        if recipe.steps:  # beside a blank photo, it draws the random values that the cameras do
            photo = Scene.of(np.zeros((*pixels.shape[:2], 3), np.uint8))
            both = photo.with_partners([Partner(Scene.of(pixels), self.is_map)])
            (moved,) = run_steps(both, recipe.steps, conversion.seed).partners
            pixels = np.ascontiguousarray(as_array(moved.scene.pixels), pixels.dtype)
        conversion.other_shapes[self.name] = *pixels.shape, "png"
        count_depth(pixels.dtype == np.uint16, conversion, self.name)
        if self.layout.encoding == "zlib":
            return zlib.compress(pixels.tobytes(), 1)
        return encode(pixels.view(np.uint8) if pixels.dtype == np.float32 else pixels, "png")[0]
