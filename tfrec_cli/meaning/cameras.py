"""Which streams of episodes are pictures, and whether each is a photo, ids or a depth."""

from collections.abc import Mapping

from tfrec_cli.features.camera import has_planes
from tfrec_cli.features.spec import PICTURES, FeatureSpec
from tfrec_cli.features.stream import FILES, VIDEO, StreamFormat
from tfrec_cli.features.tensorlayout import Sides
from tfrec_cli.meaning import keynames
from tfrec_cli.meaning.doubts import place_doubt
from tfrec_cli.meaning.images import is_picture_size
from tfrec_cli.meaning.pictures import PHOTO_OR_MAP


def stream_specs(
    formats: Mapping[str, StreamFormat], kinds: Mapping[str, str]
) -> dict[str, FeatureSpec]:
    """A picture has the role image. `kinds` are those that the user states."""
    colour = {key for key, one in formats.items() if _is_in_colour(one)}
    sizes = {_size(formats[key].shape) for key in colour}
    specs = {}
    for key, own in formats.items():
        name, size = key.rpartition("/")[2], _size(own.shape)
        is_depth, is_ids = keynames.DEPTH.search(key), keynames.ID_MAP.search(name)
        is_grid = own.per_step and size and own.dtype != "string"
        is_likely = is_grid and (own.dtype == "uint8" or size in sizes or is_depth or is_ids)
        if kind := kinds.get(key):
            specs[key] = FeatureSpec(key, role="image" if kind in PICTURES else None, kind=kind)
        elif not (key in colour or is_likely):
            doubt = place_doubt(key, own.shape, formats) if own.dtype != "string" else None
            specs[key] = FeatureSpec(key, doubt=doubt)
        elif is_depth and (key not in colour or own.dtype == FILES):
            specs[key] = FeatureSpec(key, role="image", kind="depth", basis="name")
        elif own.dtype == VIDEO or (
            not is_ids and (key in colour or (own.dtype == "uint8" and not colour))
        ):
            specs[key] = FeatureSpec(key, role="image", kind="image", basis="content")
        else:
            specs[key] = FeatureSpec(key, role="image", doubt=PHOTO_OR_MAP)
    return specs


def can_be_picture(own: StreamFormat) -> bool:
    is_array = len(own.shape) in (2, 3) and own.dtype != "string"
    return own.per_step and (is_array or own.dtype in (FILES, VIDEO))


def _size(shape: Sides) -> Sides:
    """The height and width, or nothing if it cannot be a picture's."""
    size = shape[1:] if has_planes(shape) else shape[:2]
    return size if len(shape) in (2, 3) and is_picture_size(size) else ()


def _is_in_colour(own: StreamFormat) -> bool:
    if own.dtype in (FILES, VIDEO):
        return True
    channels = own.shape[0] if has_planes(own.shape) else (*own.shape, 1, 1, 1)[2]
    return own.per_step and own.dtype == "uint8" and bool(_size(own.shape)) and channels in (3, 4)
