"""Working out what records hold, from their manifest, their content and the user's options."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from tfrec_cli.core import values
from tfrec_cli.core.errors import UsageError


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

    def refuse_overrides(self, reason: str) -> None:
        """For a job that does not look into the records. A limit is kept all the same."""
        for option in fields(Overrides):
            if option.name != "max_pixels" and getattr(self, option.name) is not None:
                raise UsageError(
                    f"--{option.name.replace('_', '-')} would have no effect: {reason}"
                )
