"""Which streams may become lossy videos, and their frames and rate."""

from collections.abc import Iterator
from fractions import Fraction

from tfrec_cli.core import values
from tfrec_cli.core.errors import SampleError, UsageError
from tfrec_cli.core.sample import Array
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.features.steps import streams_in
from tfrec_cli.images.pixels import as_array, eight_bit, with_color
from tfrec_cli.images.videowriter import exact_rate
from tfrec_cli.ops.extract.episodes.streams import is_nested, picture_items
from tfrec_cli.ops.extract.imagefiles import losses
from tfrec_cli.records.example import Example
from tfrec_cli.schemas.keys import SCHEMAS

_RATE_KEYS = (SCHEMAS["video"].keys["frame_rate"], "episode_metadata/fps")


def picture_streams(spec: RecordSpec) -> list[FeatureSpec]:
    return [one for one in streams_in(spec) if one.storage and not is_nested(one)]


def cameras_in(spec: RecordSpec) -> list[FeatureSpec]:
    """Photos of 8 bits, and whatever is stated to be a photo. A map, or what may be one, is not."""
    return list(filter(_is_camera, picture_streams(spec)))


def _is_camera(one: FeatureSpec) -> bool:
    assert one.storage
    if one.role != "image" or one.doubt or one.kind not in (None, "image"):
        return False
    is_stated = one.kind and one.basis in ("option", "manifest")
    return bool(is_stated) or (one.layout or one.storage).dtype == "uint8"


def rgb_frames(example: Example, camera: FeatureSpec, lost: list[str]) -> Iterator[Array]:
    """What they lack of the stored values is added to `lost`."""
    assert camera.storage
    for number, item in enumerate(picture_items(example, camera, camera.storage)):
        try:
            stored = camera.storage.pixels(example, item)
        except SampleError as error:
            raise SampleError(f"frame {number}: {error}", error.code) from error
        shown = as_array(eight_bit(camera.storage.viewable(stored)))
        if shown.dtype != "uint8":
            raise SampleError(f"frame {number} holds {shown.dtype} values, and no photo")
        lost += losses(stored, shown, 1 if shown.shape[2] < 3 else 3)
        yield as_array(with_color(shown, "rgb"))


def rate_key(spec: RecordSpec) -> str | None:
    return next((key for key in _RATE_KEYS if key in spec.specs), None)


def own_rate(example: Example, spec: RecordSpec) -> Fraction | None:
    """Writers store 0 for a rate that they do not know."""
    found = example.values(key := rate_key(spec))
    if len(found) != 1 or isinstance(found[0], bytes) or not found[0]:
        return None
    try:
        values.frame_rate(found[0])
    except UsageError as error:
        raise SampleError(f'its "{key}" is {found[0]:g}, which is no rate; give --fps') from error
    return exact_rate(found[0])
