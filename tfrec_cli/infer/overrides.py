"""The user's word on what records hold, which beats a manifest and any guess."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """The options that say what records hold."""

    image_key: str | None = None
    mask_key: str | None = None
    label_key: str | None = None
    shape: str | Sequence[int] | None = None
    dtype: str | None = None
    mask_dtype: str | None = None
