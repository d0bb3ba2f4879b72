"""The files with which `tfds.builder_from_directory` loads a dataset."""

import json
import re
from collections.abc import Iterable
from typing import Any

from tfrec_cli.dataset.labelfiles import LARGEST_LISTED_ID, label_lines
from tfrec_cli.dataset.manifest import Manifest
from tfrec_cli.dataset.names import shard_name
from tfrec_cli.errors import UsageError

_PACKAGE = "tensorflow_datasets.core.features"
_TENSOR_DTYPES = {"bytes": "string", "int64": "int64", "float": "float32"}


def refuse_unreadable(splits: Iterable[str], template: str, described: Manifest) -> None:
    """Stop, before any work, at whatever TFDS would fail to load."""
    for split in splits:
        if split == "all" or not re.fullmatch(r"[\w-]+", split, re.ASCII):
            raise UsageError(f'--tfds: TFDS cannot have a split named "{split}"')
    if described.compression != "none":
        raise UsageError("--tfds: TFDS cannot read compressed shards; leave out --compression")
    plain = template.replace("{index}-of-{total}", "", 1).replace("{split}", "", 1)
    if "{split}" not in template or "{index}-of-{total}" not in template or "{" in plain:
        raise UsageError("--tfds: --shard-name must hold {split} and {index}-of-{total}")
    if any(feature.get("encoding") == "raw" for feature in described.features.values()):
        raise UsageError("--tfds: TFDS decodes only JPEG and PNG; use --encoding png")
    if any(not 0 <= number <= LARGEST_LISTED_ID for number in described.classes.values()):
        raise UsageError(f"--tfds: class ids must run from 0 to {LARGEST_LISTED_ID:,}")
    for key, feature in described.features.items():
        if feature.get("optional"):
            raise UsageError(
                f'--tfds: TFDS needs every feature in every record, and some lack "{key}"; '
                "leave it out with --only, or convert those samples separately"
            )


def tfds_files(manifest: Manifest, template: str) -> dict[str, bytes]:
    keys = {feature.get("role"): key for key, feature in manifest.features.items()}
    path_template = template.replace("{index}-of-{total}", "{{SHARD_X_OF_Y}}")
    splits = [
        {
            "name": split,
            "shardLengths": [
                str(shard.records) for shard in manifest.shards if shard.split == split
            ],
            "numBytes": str(sum(shard.bytes for shard in manifest.shards if shard.split == split)),
            "filepathTemplate": shard_name(path_template, "{SPLIT}", 0, 0, "none"),
        }
        for split in manifest.splits
    ]
    info = {"name": "tfrec_dataset", "version": "1.0.0", "fileFormat": "tfrecord", "splits": splits}
    target = keys.get("label") or keys.get("mask") or keys.get("object_label")
    supervised = (
        {"supervisedKeys": {"input": keys["image"], "output": target}}
        if "image" in keys and target
        else {}
    )
    features = {key: _feature(spec, manifest) for key, spec in manifest.features.items()}
    layout = _typed("features_dict.FeaturesDict", "featuresDict", {"features": features})
    files = {
        "dataset_info.json": json.dumps(info | supervised, indent=2).encode(),
        "features.json": json.dumps(layout, indent=2).encode(),
    }
    for role in ("label", "object_label"):
        if role in keys and manifest.classes:
            files[f"{keys[role].replace('/', '.')}.labels.txt"] = label_lines(manifest.classes)
    return files


def _feature(spec: dict[str, Any], manifest: Manifest) -> dict[str, Any]:
    role = spec.get("role")
    if role in ("image", "mask", "object_mask"):
        channels = 3 if role == "image" and spec["shape"][2] != 1 else 1
        shape = [side or -1 for side in spec.get("shape", (None, None))[:2]] + [channels]
        image = {"shape": {"dimensions": list(map(str, shape))}, "dtype": "uint8"}
        feature = _typed("image_feature.Image", "image", image)
    elif role in ("label", "object_label") and manifest.classes:
        count = {"numClasses": str(max(manifest.classes.values()) + 1)}
        feature = _typed("class_label_feature.ClassLabel", "classLabel", count)
    else:
        tensor = {"shape": {}, "dtype": _TENSOR_DTYPES[spec["type"]], "encoding": "none"}
        feature = _typed("tensor_feature.Tensor", "tensor", tensor)
    if spec.get("list"):
        return _typed("sequence_feature.Sequence", "sequence", {"feature": feature, "length": "-1"})
    return feature


def _typed(class_name: str, field: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"pythonClassName": f"{_PACKAGE}.{class_name}", field: content}
