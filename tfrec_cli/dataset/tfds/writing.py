"""The files with which `tfds.builder_from_directory` loads a dataset."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from tfrec_cli.core.errors import UsageError
from tfrec_cli.core.text import valid_text
from tfrec_cli.dataset.classfiles import LARGEST_LISTED_ID, label_lines
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.dataset.tfds.splits import FEATURES_FILE, INFO_FILE
from tfrec_cli.features.spec import FeatureSpec

TFDS_FILES = (INFO_FILE, FEATURES_FILE)
_PACKAGE = "tensorflow_datasets.core.features"
_POSITION = "{index}-of-{total}"
_LABEL_ROLES = ("label", "object_label")
_TENSOR_DTYPES = {"bytes": "string", "int64": "int64", "float": "float32"}


def refuse_unreadable(splits: Iterable[str], template: str, described: Manifest) -> None:
    """Stop, before any work, at whatever TFDS would fail to load."""
    for split in splits:
        if split == "all" or not re.fullmatch(r"[\w-]+", split, re.ASCII):
            raise UsageError(f'--tfds: TFDS cannot have a split named "{split}"')
    if not described.features:
        raise UsageError("--tfds: nothing describes these records' features; add --schema")
    if described.compression != "none":
        raise UsageError("--tfds: TFDS cannot read compressed shards; leave out --compression")
    fields = re.findall(r"\{index\}-of-\{total\}|\{split\}|[{}]", template)
    if sorted(fields) != [_POSITION, "{split}"]:
        raise UsageError(f"--tfds: --shard-name must hold {{split}} and {_POSITION}, once each")
    for key, feature in described.features.items():
        if feature.encoding == "raw":
            raise UsageError("--tfds: TFDS decodes only JPEG and PNG; use --encoding png")
        if feature.optional:
            raise UsageError(
                f'--tfds: TFDS needs every feature in every record, and some lack "{key}"; '
                "leave it out with --only, or convert those samples separately"
            )
    if described.classes:
        _refuse_unlistable(described.classes)


def _refuse_unlistable(classes: dict[str, int]) -> None:
    """TFDS numbers the names by their lines, which it trims, and it drops blank ones."""
    if any(not 0 <= number <= LARGEST_LISTED_ID for number in classes.values()):
        raise UsageError(f"--tfds: class ids must run from 0 to {LARGEST_LISTED_ID:,}")
    if any(valid_text(name) != name for name in classes):
        raise UsageError("--tfds: a class name is not UTF-8; see --text-encoding")
    lines = label_lines(classes).decode().splitlines()
    for name, count in Counter(map(str.strip, lines)).items():
        if not name or count > 1:
            raise UsageError(
                f'--tfds: TFDS needs class names that differ by more than spaces: "{name}"'
            )


def tfds_files(manifest: Manifest, template: str) -> dict[str, bytes]:
    keys = {feature.role: key for key, feature in manifest.features.items()}
    info: dict[str, Any] = {
        "name": "tfrec_dataset",
        "version": "1.0.0",
        "fileFormat": "tfrecord",
        "splits": [_split(name, manifest, template) for name in manifest.splits],
    }
    target = keys.get("label") or keys.get("mask") or keys.get("object_label")
    if "image" in keys and target:
        info["supervisedKeys"] = {"input": keys["image"], "output": target}
    features = {key: _feature(spec, manifest) for key, spec in manifest.features.items()}
    layout = _typed("features_dict.FeaturesDict", "featuresDict", {"features": features})
    files = {
        INFO_FILE: json.dumps(info, indent=2).encode(),
        FEATURES_FILE: json.dumps(layout, indent=2).encode(),
    }
    for role in _LABEL_ROLES:
        if role in keys and manifest.classes:
            files[f"{keys[role].replace('/', '.')}.labels.txt"] = label_lines(manifest.classes)
    return files


def _split(name: str, manifest: Manifest, template: str) -> dict[str, Any]:
    shards = [shard for shard in manifest.shards if shard.split == name]
    in_their_words = template.replace(_POSITION, "{SHARD_X_OF_Y}").replace("{split}", "{SPLIT}")
    return {
        "name": name,
        "shardLengths": [str(shard.records) for shard in shards],
        "numBytes": str(sum(shard.bytes for shard in shards)),
        "filepathTemplate": in_their_words,
    }


def _feature(spec: FeatureSpec, manifest: Manifest) -> dict[str, Any]:
    role = spec.role
    if role in ("image", "mask", "object_mask"):
        feature = _image(spec)
    elif role in _LABEL_ROLES and manifest.classes:
        count = {"numClasses": str(max(manifest.classes.values()) + 1)}
        feature = _typed("class_label_feature.ClassLabel", "classLabel", count)
    else:
        tensor = {"shape": {}, "dtype": _TENSOR_DTYPES[str(spec.type)], "encoding": "none"}
        feature = _typed("tensor_feature.Tensor", "tensor", tensor)
    if spec.is_list:
        return _typed("sequence_feature.Sequence", "sequence", {"feature": feature, "length": "-1"})
    return feature


def _image(spec: FeatureSpec) -> dict[str, Any]:
    height, width, *stored_channels = spec.shape or (None, None)
    is_gray = stored_channels in ([], [1])
    sides = height or -1, width or -1, 1 if is_gray else 3
    dtype = "uint16" if spec.dtype == "uint16" else "uint8"
    image = {"shape": {"dimensions": list(map(str, sides))}, "dtype": dtype}
    return _typed("image_feature.Image", "image", image)


def _typed(class_name: str, field: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"pythonClassName": f"{_PACKAGE}.{class_name}", field: content}
