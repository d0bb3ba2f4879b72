"""`--tile`: one decoded sample as a sample for each of its tiles."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from random import Random

import numpy as np

from tfrec_cli.core.sample import TILE_FIELDS, Field
from tfrec_cli.decoded.model import Decoded
from tfrec_cli.features.kind import Conversion
from tfrec_cli.images.frames import Picture
from tfrec_cli.images.geometry import Geometry, Window

_GOLDEN_RATIO = 0.618034  # steps of this size fill 0 to 1 evenly, however few they are


def tiles_of(
    decoded: Decoded, whole: Conversion
) -> Iterator[tuple[Conversion, Decoded, dict[Field, int]]]:
    """Each with the fields of its corner. What they report goes to the whole sample."""
    recipe, lead = whole.settings.recipe, decoded.lead
    assert recipe.tiling and lead and lead.scene
    (first, *steps), (width, height) = recipe.steps, lead.scene.size
    pictures = {field: _as_arrays(one) for field, one in decoded.pictures.items()}
    boxes = decoded.geometry.objects
    upright = Geometry(decoded.extents()).followed_by(lead.scene.geometry.steps).objects
    corners = np.array([one or (np.nan,) * 4 for one in upright]).reshape(-1, 4)
    corners *= (width, height, width, height)
    for number, tile in enumerate(recipe.tiling.tiles((width, height))):
        own = recipe._replace(steps=(first._replace(arguments=(tile,)), *steps))
        settings, seed = whole.settings._replace(recipe=own), f"{whole.seed}/{number}"
        part = replace(whole, settings=settings, seed=seed, tile=number, other_shapes={})
        start = np.array(tile[:2])
        touches = ((corners[:, 2:] >= start) & (corners[:, :2] <= start + tile.size)).all(axis=1)
        near: list[Window | None] = [None] * len(boxes)
        for place in np.flatnonzero(touches).tolist():
            near[place] = boxes[place]
        corner = dict(zip(TILE_FIELDS, (tile.left, tile.top), strict=True))
        yield part, decoded._replace(pictures=pictures, geometry=Geometry(near)), corner


def tile_filter(decoded: Decoded, whole: Conversion) -> Callable[[Geometry], bool]:
    """Whether each tile of an image in turn is kept, with the share of `--empty-tiles`."""
    share, start = whole.settings.recipe.empty_tiles, Random(f"{whole.seed}/empty").random()
    lots = (lot % 1 for lot in count(start, _GOLDEN_RATIO))

    def keeps(geometry: Geometry) -> bool:
        shown = (kind.shows_object(value, geometry) for kind, value in decoded.values.values())
        return share == 1 or any(geometry.objects) or any(shown) or next(lots) < share

    return keeps


def _as_arrays(picture: Picture) -> Picture:
    """All tiles are views of these."""
    frames = [one._replace(scene=one.scene and one.scene.as_arrays()) for one in picture.frames]
    return picture._replace(frames=frames)
