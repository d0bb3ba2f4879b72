"""The options that say what happens to an image, checked once before any work starts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from tfrec_cli.core import values
from tfrec_cli.core.errors import UsageError
from tfrec_cli.images.tiles import Tiling

if TYPE_CHECKING:
    from tfrec_cli.images.transforms import Transform

_NEEDS_RAW = "--dtype and --mask-dtype describe raw pixels; add --encoding raw"


@dataclass(frozen=True, kw_only=True)
class ImageOptions:
    """The options of `convert` that are about pixels, as the user gives them."""

    encoding: str | None = None
    quality: int = 95
    color: str | None = None
    exif: str = "apply"
    dtype: str | None = None
    mask_dtype: str | None = None
    resize: str | int | Sequence[int] | None = None
    fit: str = "stretch"
    interpolation: str = "bilinear"
    transforms: str | Iterable[str] = ()
    copies: int = 1
    tile: str | int | Sequence[int] | None = None
    overlap: int = 0
    empty_tiles: float | None = None
    min_visible: float = 0
    min_box: float = 0
    check: str = "decode"
    bad_boxes: str = "fix"
    mat_key: str | None = None
    max_pixels: int = values.MAX_PIXELS


class Recipe(NamedTuple):
    """ImageOptions, parsed and checked."""

    encoding: str
    quality: int
    color: str
    apply_exif: bool
    dtype: str | None
    mask_dtype: str | None
    steps: "tuple[Transform, ...]"
    check_pixels: bool
    fail_on_bad_boxes: bool
    mat_key: str | None
    max_pixels: int
    min_visible: float = 0
    min_box: float = 0
    empty_tiles: float = 1
    formats: tuple[str, ...] = ("jpeg", "png")  # what `keep` may store
    is_moved: bool = False  # by the steps of another image, which this one follows
    is_map: bool = False  # its values are ids or measures, and no shades

    @classmethod
    def of(cls, options: ImageOptions) -> "Recipe":
        """Some defaults depend on the source, and stay empty until `for_source`."""
        encoding = options.encoding and values.choice("--encoding", options.encoding)
        dtype = options.dtype and values.choice("--dtype", options.dtype)
        mask_dtype = options.mask_dtype and values.choice("--mask-dtype", options.mask_dtype)
        if (dtype or mask_dtype) and encoding not in (None, "raw"):
            raise UsageError(_NEEDS_RAW)
        if not 1 <= options.quality <= 100:
            raise UsageError(f"--quality runs from 1 to 100, not {options.quality}")
        values.at_least("--copies", options.copies, 1)
        values.at_least("--max-pixels", options.max_pixels, 1)
        if not 0 <= options.min_visible <= 1:
            raise UsageError(f"--min-visible is a share from 0 to 1, not {options.min_visible:g}")
        empty_tiles = 1 if options.empty_tiles is None else options.empty_tiles
        if not 0 <= empty_tiles <= 1:
            raise UsageError(f"--empty-tiles is a share from 0 to 1, not {empty_tiles:g}")
        if not options.min_box >= 0:
            raise UsageError(f"--min-box must be at least 0, not {options.min_box:g}")
        steps = _steps(options, stores_floats=(dtype or "").startswith("float"))
        if options.copies > 1 and not any(step.is_random for step in steps):
            raise UsageError(
                "--copies would write identical records; add a random transform, "
                "such as -t flip-left-right=0.5"
            )
        return cls(
            encoding=encoding or "",
            quality=options.quality,
            color=values.choice("--color", options.color) if options.color else "",
            apply_exif=values.choice("--exif", options.exif) == "apply",
            dtype=dtype,
            mask_dtype=mask_dtype,
            steps=steps,
            check_pixels=values.choice("--check", options.check) != "structure",
            fail_on_bad_boxes=values.choice("--bad-boxes", options.bad_boxes) == "fail",
            mat_key=options.mat_key,
            max_pixels=options.max_pixels,
            min_visible=options.min_visible,
            min_box=options.min_box,
            empty_tiles=empty_tiles,
        )

    @property
    def tiling(self) -> Tiling | None:
        """If there is one, it is the first step. Each tile's record has its own cut there."""
        first = self.steps[0].arguments[0] if self.steps and self.steps[0].name == "tile" else None
        return first if isinstance(first, Tiling) else None

    @property
    def moves(self) -> bool:
        return any(step.is_geometric for step in self.steps)

    @property
    def invents_values(self) -> bool:
        """Whether a map of ids that is taken for a photo would get new values."""
        if self.color != "keep" or self.encoding == "jpeg":
            return True
        return any(step.invents_values for step in self.steps)

    def for_source(self, *, keeps_raw: bool) -> "Recipe":
        """Fill in the defaults. With `keeps_raw`, the source's pixels are raw and may stay so."""
        encoding = self.encoding or "keep"
        encoding = "raw" if keeps_raw and encoding == "keep" else encoding
        if (self.dtype or self.mask_dtype) and encoding != "raw":
            raise UsageError(_NEEDS_RAW)
        raw_from_files = encoding == "raw" and not keeps_raw
        is_eight_bit = raw_from_files and self.color != "keep"
        return self._replace(
            encoding=encoding,
            color=self.color or ("rgb" if raw_from_files else "keep"),
            dtype=self.dtype or ("uint8" if is_eight_bit else None),
            mask_dtype=self.mask_dtype or ("uint8" if encoding == "raw" else None),
        )

    def for_held_out_data(self) -> "Recipe":
        return self._replace(steps=tuple(step for step in self.steps if not step.is_random))


def _steps(options: ImageOptions, *, stores_floats: bool) -> "tuple[Transform, ...]":
    fit = values.choice("--fit", options.fit)
    interpolation = values.choice("--interpolation", options.interpolation)
    if options.resize is None and fit != "stretch":
        raise UsageError("--fit says how to reach the size of --resize, which is not given")
    if options.overlap and options.tile is None:
        raise UsageError("--overlap is that of the tiles of --tile, which is not given")
    if options.resize is None and options.tile is None and not options.transforms:
        return ()
    from tfrec_cli.images.transforms import Transform, gives_floats, parse_steps  # these need NumPy

    steps = parse_steps(options.transforms, options.resize, fit, interpolation)
    for step in steps:
        if gives_floats(step) and not stores_floats:
            raise UsageError(f"{step.name} gives floats; add --encoding raw --dtype float32")
        size = step.arguments[0] if step.name in ("resize", "crop-or-pad") else (1, 1)
        if size[0] * size[1] > options.max_pixels:
            raise UsageError(f"{step.name} to {size[0]}x{size[1]} is over --max-pixels")
    if options.tile is None:
        return steps
    tiling = Tiling.of(values.width_height("--tile", options.tile), options.overlap)
    return Transform("tile", (tiling,)), *steps
