"""Working out what records hold, from their manifest, their content and the user's options."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfrec_cli.core import values


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """The options that say what records hold. They beat a manifest and any guess."""

    image_key: str | None = None
    mask_key: str | None = None
    label_key: str | None = None
    shape: str | Sequence[int] | None = None
    dtype: str | None = None
    mask_dtype: str | None = None
    max_pixels: int = values.MAX_PIXELS
