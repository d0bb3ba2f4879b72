"""The `image/...` layouts of TensorFlow's own models: Inception, object detection and DeepLab."""

import hashlib

from tfrec_cli.records.example import Feature
from tfrec_cli.schemas.schema import Features, Item, Schema, blob, number, text, texts

ROLES = {
    "image/encoded": "image",
    "image/format": "format",
    "image/height": "height",
    "image/width": "width",
    "image/channels": "channels",
    "image/filename": "filename",
    "image/source_id": "source_id",
    "image/key/sha256": "sha256",
    "image/colorspace": "colorspace",
    "image/class/label": "label",
    "image/class/text": "label_name",
    "image/class/synset": "synset",
    "image/segmentation/class/encoded": "mask",
    "image/segmentation/class/format": "mask_format",
    "image/object/bbox/xmin": "xmin",
    "image/object/bbox/ymin": "ymin",
    "image/object/bbox/xmax": "xmax",
    "image/object/bbox/ymax": "ymax",
    "image/object/class/label": "object_label",
    "image/object/class/text": "object_name",
    "image/object/is_crowd": "object_crowd",
    "image/object/area": "object_area",
    "image/object/difficult": "object_difficult",
    "image/object/truncated": "object_truncated",
    "image/object/view": "object_view",
    "image/object/mask": "object_mask",
}


def _core(item: Item) -> Features:
    picture = item.picture
    assert picture
    features = {
        "image/encoded": blob(picture.data),
        "image/format": text(picture.format),
        "image/height": number(picture.height),
        "image/width": number(picture.width),
        "image/filename": text(item.filename or item.source_id),
    }
    if item.label is not None:
        features["image/class/label"] = number(item.label)
        features["image/class/text"] = text(item.label_name or str(item.label))
    if picture.mask is not None:
        features["image/segmentation/class/encoded"] = blob(picture.mask)
        features["image/segmentation/class/format"] = text("png")
    return features


def _imagenet(item: Item) -> Features:
    # These describe the image as its readers decode it, so a gray JPEG is RGB too.
    features = _core(item) | {
        "image/format": text("JPEG"),
        "image/colorspace": text("RGB"),
        "image/channels": number(3),
    }
    if "image/class/text" in features:
        features["image/class/synset"] = features["image/class/text"]
    return features


def _deeplab(item: Item) -> Features:
    return _core(item) | {"image/channels": number(3)}


def _detection(item: Item) -> Features:
    assert item.picture
    boxes, classes = item.picture.boxes, item.objects or []
    lists = {
        "bbox/xmin": Feature("float", [box.xmin for box in boxes]),
        "bbox/ymin": Feature("float", [box.ymin for box in boxes]),
        "bbox/xmax": Feature("float", [box.xmax for box in boxes]),
        "bbox/ymax": Feature("float", [box.ymax for box in boxes]),
        "class/label": Feature("int64", [class_id for class_id, _ in classes]),
        "class/text": texts(name for _, name in classes),
        "is_crowd": Feature("int64", [box.crowd for box in boxes]),
        "area": Feature("float", [box.area for box in boxes]),
        "difficult": Feature("int64", [box.difficult for box in boxes]),
        "truncated": Feature("int64", [box.truncated for box in boxes]),
        "view": texts(box.view for box in boxes),
    }
    if item.with_instances:
        lists["mask"] = Feature("bytes", item.picture.instances)
    return _core(item) | {
        "image/source_id": text(item.source_id),
        "image/key/sha256": text(hashlib.sha256(item.picture.data).hexdigest()),
        **{f"image/object/{key}": feature for key, feature in lists.items()},
    }


IMAGENET = Schema(_imagenet, ROLES, first_label=1, formats=("jpeg",))
DETECTION = Schema(_detection, ROLES, first_label=1, needs="boxes")
DEEPLAB = Schema(_deeplab, ROLES, needs="masks")
