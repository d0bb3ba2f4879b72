"""The schemas: the key of each role, in tfrec's own layout and in those of TensorFlow's models."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tfrec_cli.core.sample import BOXES, CLIP, IMAGE, MASK, Field


class Schema(NamedTuple):
    """A layout of keys, and what its readers expect."""

    keys: Mapping[str, str]  # by role; it has no place for a role that only other schemas have
    fixed: Mapping[str, Sequence[Any]] = {}  # values that are the same in every record
    needs: tuple[Field, ...] = ()
    always_names: bool = True  # where a class or an image has no name, its number is stored
    first_label: int = 0
    formats: tuple[str, ...] = ("jpeg", "png")
    allows_raw: bool = False


_SIMPLE = (
    *("image", "format", "height", "width", "channels", "dtype"),
    *("mask", "mask_dtype", "label", "label_name", "filename"),
)
_MODELS = {
    "image": "image/encoded",
    "format": "image/format",
    "height": "image/height",
    "width": "image/width",
    "filename": "image/filename",
    "label": "image/class/label",
    "label_name": "image/class/text",
    "mask": "image/segmentation/class/encoded",
    "mask_format": "image/segmentation/class/format",
}
_IMAGENET = {
    "colorspace": "image/colorspace",
    "channels": "image/channels",
    "synset": "image/class/synset",
}
_DETECTION = {
    "source_id": "image/source_id",
    "sha256": "image/key/sha256",
    "xmin": "image/object/bbox/xmin",
    "ymin": "image/object/bbox/ymin",
    "xmax": "image/object/bbox/xmax",
    "ymax": "image/object/bbox/ymax",
    "object_label": "image/object/class/label",
    "object_name": "image/object/class/text",
    "object_crowd": "image/object/is_crowd",
    "object_area": "image/object/area",
    "object_difficult": "image/object/difficult",
    "object_truncated": "image/object/truncated",
    "object_view": "image/object/view",
    "object_mask": "image/object/mask",
    "keypoint_x": "image/object/keypoint/x",
    "keypoint_y": "image/object/keypoint/y",
    "keypoint_visibility": "image/object/keypoint/visibility",
    "keypoint_name": "image/object/keypoint/text",
    "keypoint_count": "image/object/keypoint/num",
    "polygon_x": "image/object/polygon/x",
    "polygon_y": "image/object/polygon/y",
    "polygon_ring_size": "image/object/polygon/ring_size",
    "polygon_count": "image/object/polygon/num",
}
_CLIPS = {  # as in MediaPipe's MediaSequence, which DMVR and Scenic read
    **{role: _MODELS[role] for role in ("image", "format", "height", "width")},
    "channels": "image/channels",
    "frame_rate": "image/frame_rate",
    "filename": "clip/data_path",
    "media_id": "clip/media_id",
    "label": "clip/label/index",
    "label_name": "clip/label/text",
    "clip_start": "clip/start/timestamp",
    "clip_end": "clip/end/timestamp",
}
MODEL_KEYS = _MODELS | _IMAGENET | _DETECTION  # these have the same meaning in anyone's records

# The Object Detection API and TFDS keep their lists of objects under these.
OBJECT_PREFIXES = ("image/object/", "objects/")
# The columns in which `extract` leaves these for `convert`.
FILENAME_COLUMN, SOURCE_ID_COLUMN = MODEL_KEYS["filename"], MODEL_KEYS["source_id"]
# These follow the key of a further image or file, in the name of its column.
IMAGE_COLUMN_END, FILE_COLUMN_END = "_file_name", "_file_path"
RECORD_PREFIX = "record/"  # of a feature whose key is the name of one of its own columns
RLDS = "rlds"
ACTION, INSTRUCTION = "steps/action", "steps/language_instruction"
REWARD, IS_TERMINAL = "steps/reward", "steps/is_terminal"
STEP_DTYPES = {  # of RLDS's own scalars
    **dict.fromkeys((REWARD, "steps/discount"), "float32"),
    **dict.fromkeys((IS_TERMINAL, "steps/is_first", "steps/is_last"), "bool"),
    INSTRUCTION: "string",
}
SCHEMAS = {
    "simple": Schema({role: role for role in _SIMPLE}, always_names=False, allows_raw=True),
    "imagenet": Schema(
        _MODELS | _IMAGENET,
        # These describe the image as its readers decode it, so a gray JPEG is RGB too.
        {"format": [b"JPEG"], "colorspace": [b"RGB"], "channels": [3]},
        needs=(IMAGE,),
        first_label=1,
        formats=("jpeg",),
    ),
    "detection": Schema(_MODELS | _DETECTION, needs=(IMAGE, BOXES), first_label=1),
    "deeplab": Schema(_MODELS | {"channels": "image/channels"}, {"channels": [3]}, (IMAGE, MASK)),
    "video": Schema(_CLIPS, needs=(CLIP,), formats=("jpeg",)),
    RLDS: Schema({"filename": "episode_metadata/file_path"}),
}
