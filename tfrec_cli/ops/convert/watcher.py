"""Gathering what only the workers can see: the pictures' shapes, and how the boxes fit them."""

from collections import Counter
from dataclasses import replace
from typing import Any

from tfrec_cli.core.diagnostics import Listener, Report
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.images.boxes import check_convention
from tfrec_cli.images.recipe import Recipe

_BOXES_ENOUGH_TO_JUDGE = 1000


class Watcher:
    def __init__(self, recipe: Recipe, listener: Listener) -> None:
        self._recipe, self._listener = recipe, listener
        self._tally: Counter[str] = Counter()
        self._sides: list[set[Any]] = [set(), set(), set(), set()]

    def watch(self, report: Report) -> None:
        self._tally += report.tally
        for shape in report.shapes:
            for seen, side in zip(self._sides, shape, strict=True):
                seen.add(side)
        if self._tally["boxes"] >= _BOXES_ENOUGH_TO_JUDGE:
            check_convention(self._tally, self._recipe.box_format)

    def complete(self, manifest: Manifest) -> Manifest:
        """Add the shapes and dtypes, with None for what varies."""
        check_convention(self._tally, self._recipe.box_format)
        height, width, channels, form = map(_only, self._sides)
        png_depths = {dtype for dtype in ("uint8", "uint16") if self._tally[f"{dtype} masks"]}
        is_raw = self._recipe.encoding == "raw"
        storage = {"dtype": form} if is_raw else {"dtype": "uint8", "encoding": form or "mixed"}
        learned = {
            "image": {"shape": [height, width, channels], **storage},
            "mask": {
                "shape": [height, width],
                "dtype": self._recipe.mask_dtype or _only(png_depths),
            },
        }
        features = {
            key: spec | learned.get(spec["role"], {}) for key, spec in manifest.features.items()
        }

        roles = {spec["role"] for spec in features.values()}
        if (
            is_raw
            and "image" in roles
            and None in (height, width)
            and not roles >= {"height", "width"}
        ):
            self._listener.note(
                "the raw pictures differ in size and --only leaves out height or width, "
                "so readers must guess"
            )
        return replace(manifest, features=features)


def _only(seen: set[Any]) -> Any:
    return next(iter(seen)) if len(seen) == 1 else None
