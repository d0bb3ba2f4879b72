"""What the TensorFlow and PyTorch readers of `inspect --code` share.

Whatever comes from the data goes into the code through `literal`, so it stays a string.
"""

import fnmatch
import glob
import os
from textwrap import indent
from typing import NamedTuple

from tfrec_cli import storage
from tfrec_cli.core.text import as_bytes, valid_text
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.firstrecords import by_split
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.features.image.storage import ImageStorage
from tfrec_cli.features.profile import FeatureProfile
from tfrec_cli.ops.inspect.stats import DatasetStats

_MOST_FILES_LISTED = 8
FILES_OF = """\
def files_of(split):
    if split is None and len(SPLITS) > 1:
        raise ValueError(f"give a split, or a list of them: {list(SPLITS)}")
    names = [split] if isinstance(split, str) else split or SPLITS
    return [path for name in names for path in SPLITS[name]]"""


def literal(text: str) -> str:
    quoted = repr(text)  # which escapes all that is not printable
    return quoted if '"' in text or "'" in text else f'"{quoted[1:-1]}"'


def path_literal(path: str) -> str:
    """TensorFlow takes a name that is not UTF-8 only as bytes, and `read` takes those too."""
    return literal(path) if valid_text(path) == path else repr(as_bytes(path))


def file_constants(dataset: ShardSet, glob_call: str) -> str:
    """The lines that set FILES, and SPLITS, which has the files of each split."""
    files = f"FILES = {file_list(dataset.shards, dataset, glob_call)}"
    splits = by_split(dataset.shards)
    if len(splits) == 1:
        return f"{files}\nSPLITS = {{{literal(min(splits))}: FILES}}"
    entries = (
        f"{literal(name)}: {file_list(one, dataset, glob_call)}," for name, one in splits.items()
    )
    return "\n".join((files, "SPLITS = {", indent("\n".join(entries), "    "), "}"))


def file_list(shards: list[Shard], dataset: ShardSet, glob_call: str) -> str:
    """An expression for the files: a pattern if they are many and one matches just these."""
    paths = [storage.absolute(shard.name) for shard in shards]
    if len(paths) > _MOST_FILES_LISTED:
        start = os.path.commonprefix(paths)  # noqa: RUF071
        end = os.path.commonprefix([path[len(start) :][::-1] for path in paths])[::-1]  # noqa: RUF071
        folder = storage.parent(shards[0].name)
        names = dataset.folders.get(folder, ())
        beside = sorted(storage.absolute(storage.join(folder, name)) for name in names)
        for pattern in (f"{start}*{end}", f"{start}*-of-*{end}"):
            if not glob.has_magic(start + end) and fnmatch.filter(beside, pattern) == sorted(paths):
                return glob_call.format(path_literal(pattern))
    return "[\n" + "".join(f"    {path_literal(path)},\n" for path in paths) + "]"


class ImageDecoding(NamedTuple):
    """What a reader has to know of one feature that holds images."""

    feature: ImageStorage
    stats: FeatureProfile
    has_fixed_length: bool
    is_mask: bool
    is_optional: bool  # some records lack it, or hold b""
    channels: int | None  # if all images have the same
    tensor_dtype: str | None

    @property
    def target(self) -> str:
        return f"example[{literal(self.feature.key)}]"

    @property
    def has_one_item(self) -> bool:
        """In each record, or in each step of a feature list."""
        is_single = self.has_fixed_length and self.stats.longest == 1
        return is_single or self.feature.form == "numbers"

    @property
    def is_list(self) -> bool:
        return self.feature.in_sequence or not self.has_one_item

    @property
    def decoded_dtype(self) -> str:
        """Encoded images have 16 bits if all do, and masks if any does: classes are not scaled."""
        if self.feature.form != "encoded":
            return self.feature.dtype
        is_deep = 16 in self.stats.depths if self.is_mask else self.feature.dtype == "uint16"
        return "uint16" if is_deep else "uint8"

    @property
    def mixes_depths(self) -> bool:
        return len(self.stats.depths) > 1

    @property
    def is_flat(self) -> bool:
        return self.feature.form != "encoded" and not (self.sides or self.feature.tensor_rank)

    @property
    def sides(self) -> str | None:
        """The arguments that reshape raw values in their stored order, unless nothing says."""
        feature = self.feature
        keys = [f"example[{literal(key)}]" for key in feature.size_keys]
        if feature.shape:
            size = f"{feature.shape.height}, {feature.shape.width}"
        elif len(keys) == 2:
            size = ", ".join(keys)
        elif keys:  # one key that lists the shape
            first = int(feature.planar)
            size = f"{keys[0]}[{first}], {keys[0]}[{first + 1}]"
        else:
            return None
        channels = self.channels or -1
        return f"{channels}, {size}" if feature.planar else f"{size}, {channels}"


def may_be_absent(key: str, stats: FeatureProfile, collected: DatasetStats) -> bool:
    """The manifest knows of records that were not examined."""
    parsed = collected.payloads.parsed
    return stats.present < parsed or (collected.is_sample and collected.spec[key].optional)


def plain_tensors(collected: DatasetStats) -> dict[str, str]:
    """The dtype of each feature that is one serialized tensor, and no image."""
    return {
        key: dtype
        for key, stats in sorted(collected.payloads.features.items())
        if (dtype := collected.spec[key].tensor_dtype)
        and not collected.spec[key].storage
        and (stats.shortest, stats.longest, len(stats.kinds)) == (1, 1, 1)
    }


def decodings(collected: DatasetStats) -> list[ImageDecoding]:
    spec, found = collected.spec, []
    for feature in (*spec.images, *spec.masks):
        table = collected.payloads.sequences if feature.in_sequence else collected.payloads.features
        stats = table.get(feature.key)
        if stats and stats.size:
            may_lack = may_be_absent(feature.key, stats, collected) or stats.has_blanks
            channels = _channels(feature, collected)
            is_fixed = spec[feature.key].has_fixed_length(stats.shortest, stats.longest)
            found.append(
                ImageDecoding(
                    feature,
                    stats,
                    is_fixed,
                    feature in spec.masks,
                    may_lack,
                    channels,
                    spec[feature.key].tensor_dtype,
                )
            )
    return found


def _channels(feature: ImageStorage, collected: DatasetStats) -> int | None:
    if feature.shape:
        return feature.shape.channels
    if feature in collected.spec.masks or feature.channels == 1:
        return 1
    if (own := collected.spec[feature.key]).image and own.shape:
        return own.shape[2]
    seen = {channels for _, _, channels in collected.sizes}  # of the main image only
    return seen.pop() if len(seen) == 1 and feature is collected.spec.images[0] else None
