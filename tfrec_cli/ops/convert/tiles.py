"""`--tile`: one sample's conversion as a conversion for each of its tiles."""

from collections.abc import Iterator
from dataclasses import replace

from tfrec_cli.core.sample import TILE_FIELDS, Field
from tfrec_cli.features.kind import Conversion
from tfrec_cli.images.geometry import turned_size


def tiles_of(whole: Conversion) -> Iterator[tuple[Conversion, dict[Field, int]]]:
    """Each with the fields of its corner. What they report goes to the whole sample."""
    recipe = whole.settings.recipe
    assert recipe.tiling
    first, *steps = recipe.steps
    upright = turned_size(whole.size, whole.orientation if recipe.apply_exif else 1)
    for number, tile in enumerate(recipe.tiling.tiles(upright)):
        own = recipe._replace(steps=(first._replace(arguments=(tile,)), *steps))
        settings, seed = whole.settings._replace(recipe=own), f"{whole.seed}/{number}"
        part = replace(whole, settings=settings, seed=seed, tile=number, other_shapes={})
        yield part, dict(zip(TILE_FIELDS, (tile.left, tile.top), strict=True))
