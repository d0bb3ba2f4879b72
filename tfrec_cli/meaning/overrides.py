"""The options that say what records hold. They beat a manifest and any guess."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields

from tfrec_cli.core import values
from tfrec_cli.core.errors import UsageError

Kinds = str | Iterable[str] | Mapping[str, str] | None
_COORDINATES = re.compile(r"(x|y|xy):(same|\d+(,\d+)*)")


@dataclass(frozen=True, kw_only=True)
class Overrides:
    """What the user says about the records."""

    image_key: str | None = None
    mask_key: str | None = None
    label_key: str | None = None
    kinds: Kinds = None
    shape: str | Sequence[int] | None = None
    dtype: str | None = None
    mask_dtype: str | None = None
    max_pixels: int = values.MAX_PIXELS

    @property
    def keys_by_role(self) -> dict[str, str]:
        given = {"image": self.image_key, "mask": self.mask_key, "label": self.label_key}
        return {role: key for role, key in given.items() if key is not None}

    def refuse_overrides(self, reason: str) -> None:
        """For a job that does not look into the records. A limit is kept all the same."""
        for option in fields(Overrides):
            if option.name != "max_pixels" and getattr(self, option.name) is not None:
                flag = option.name.replace("_", "-").removesuffix("s")
                raise UsageError(f"--{flag} would have no effect: {reason}")


def parse_kinds(given: Kinds) -> dict[str, str]:
    """Read `KEY=KIND` items. A key can hold the sign, and a kind cannot."""
    if not isinstance(given, Mapping):
        items = [given] if isinstance(given, str) else given or ()
        pairs = [item.rpartition("=")[::2] for item in items]
        for key, kind in pairs:
            if not key:
                raise UsageError(f'--kind: expected KEY=KIND, not "{kind}"')
        if len(given := dict(pairs)) < len(pairs):
            raise UsageError("--kind: a key is given twice")
    return {key: _checked(str(kind).lower().replace(" ", "")) for key, kind in given.items()}


def _checked(kind: str) -> str:
    if not (match := _COORDINATES.fullmatch(kind)):
        return values.choice("--kind", kind, values.KINDS)
    order = [] if match[2] == "same" else list(map(int, match[2].split(",")))
    if sorted(order) != list(range(len(order))):
        raise UsageError(f"--kind: {kind} must hold each number from 0 to {len(order) - 1} once")
    return kind
