"""Short, flat keys: the default."""

from tfrec_cli.schemas.schema import Features, Item, Schema, blob, number, text

_KEYS = (
    *("image", "format", "height", "width", "channels", "dtype"),
    *("label", "label_name", "filename", "mask", "mask_dtype"),
)


def build(item: Item) -> Features:
    features = {}
    if picture := item.picture:
        features = {
            "image": blob(picture.data),
            "format": text(picture.format),
            "height": number(picture.height),
            "width": number(picture.width),
            "channels": number(picture.channels),
        }
        if picture.dtype:
            features["dtype"] = text(picture.dtype)
        if picture.mask is not None:
            features["mask"] = blob(picture.mask)
        if picture.mask_dtype:
            features["mask_dtype"] = text(picture.mask_dtype)
    if item.label is not None:
        features["label"] = number(item.label)
    if item.label_name is not None:
        features["label_name"] = text(item.label_name)
    if item.filename:
        features["filename"] = text(item.filename)
    return features


SCHEMA = Schema(build, {key: key for key in _KEYS}, allows_raw=True)
