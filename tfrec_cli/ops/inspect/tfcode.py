"""`inspect --code tf`: a short module that reads these records with `tf.data`."""

import sys
from collections.abc import Iterator
from textwrap import indent

from tfrec_cli import storage
from tfrec_cli.core.errors import TfrecError
from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.dataset.shard import Shard
from tfrec_cli.features.image.storage import TENSOR
from tfrec_cli.features.profile import FeatureProfile
from tfrec_cli.features.spec import FeatureSpec
from tfrec_cli.features.tensorlayout import TensorLayout
from tfrec_cli.images.formats import sniff
from tfrec_cli.ops.inspect.code import (
    FILES_OF,
    ImageDecoding,
    decodings,
    file_constants,
    file_list,
    literal,
    may_be_absent,
    path_literal,
    plain_tensors,
)
from tfrec_cli.ops.inspect.stats import DatasetStats

_TYPES = {"bytes": "tf.string", "int64": "tf.int64", "float": "tf.float32"}
_DEFAULTS = {"bytes": 'b""', "int64": "-1", "float": 'float("nan")'}
_SIGNED = {"tf.uint32": "tf.int32", "tf.uint64": "tf.int64"}  # decode_raw lacks these
_GLOB = (  # on Windows it gives backslashes, which would match none of the listed paths
    r'sorted(path.replace("\\", "/") for path in tf.io.gfile.glob({}))'
    if sys.platform == "win32"
    else "sorted(tf.io.gfile.glob({}))"
)
_UNDECODABLE = ("tiff", "avif", "jp2", "ppm", "heic")

_MODULE = """\
{imports}

{constants}


def parse(record):
{parse}


{files_of}


def records_in(files, compression, shuffle, seed):
    paths = tf.data.Dataset.from_tensor_slices(tf.constant(files, tf.string))
    paths = paths.shuffle(len(files) + 1, seed) if shuffle else paths
    return tf.data.TFRecordDataset(paths, compression_type=compression)


def dataset(split=None, batch_size=None, shuffle_buffer=0, seed=None):
    files = files_of(split)
{opening}
    if shuffle_buffer:
        records = records.shuffle(shuffle_buffer, seed)
    examples = records.map(parse, num_parallel_calls=tf.data.AUTOTUNE)
    if not batch_size:
        return examples
{batching}
"""
_SHAPED = """\
examples = examples.map(lambda one: one | {{{key}: tf.ensure_shape(one[{key}], {shape})}})"""
_BATCHES = """\
# What differs in size becomes ragged. For dense batches, resize it in parse().
return examples.ragged_batch(batch_size).prefetch(tf.data.AUTOTUNE)"""
_EACH_IMAGE = """\
items = {items}
{target} = tf.cond(
    tf.size(items) == 0,
    lambda: tf.zeros({empty_shape}, {dtype}),
    lambda: tf.map_fn(
        lambda item: {decoded},
        items,
        fn_output_signature={dtype},
    ),
)"""
_RAGGED_IMAGES = """\
{target} = tf.map_fn(
    lambda item: tf.RaggedTensor.from_tensor({decoded}, ragged_rank=2),
    {target},
    fn_output_signature=tf.RaggedTensorSpec([None, None, None], {dtype}),
)"""
_OPTIONAL_IMAGE = """\
{target} = tf.cond(
    {is_absent},
    lambda: tf.zeros({empty_shape}, {dtype}),
    lambda: {decoded},
)"""
_MASK_OF_ANY_DEPTH = """\
tf.cond(
    tf.strings.substr({value}, 24, 1) == b"\\x10",  # a 16-bit PNG; TensorFlow would scale others
    lambda: tf.io.decode_png({value}, channels=1, dtype=tf.uint16),
    lambda: tf.cast(tf.io.decode_png({value}, channels=1), tf.uint16),
)"""
_FROM_BASE64 = """\
text = tf.strings.regex_replace({target}, r"^data:[^,]*,|\\s", "")
text = tf.strings.regex_replace(tf.strings.regex_replace(text, r"\\+", "-"), "/", "_")
{target} = tf.io.decode_base64(text)"""
_AS_TFDS = """\
# As tfds.load gives it: the dicts are nested, and an episode's steps are a tf.data.Dataset.
return FEATURES.deserialize_example(record)"""


def reader_code(dataset: ShardSet, collected: DatasetStats) -> str:
    constants, opening = _opening(dataset, collected)
    stats, imports, batching = collected.payloads, ["import tensorflow as tf"], [_BATCHES]
    constants += _class_constant(collected)
    if stats.payload == "other":
        steps = ['return {"payload": record}']
    elif folder := _folder_for_tfds(dataset):
        imports.append("import tensorflow_datasets as tfds")
        constants.append(f"FEATURES = tfds.features.FeaturesDict.from_config({folder})")
        steps = [_AS_TFDS]
    else:
        constants += _parsers("FEATURES", stats.features, collected)
        steps = ["example = tf.io.parse_single_example(record, FEATURES)"]
        if stats.payload == "sequence_example":
            constants += _parsers("FEATURE_LISTS", stats.sequences, collected)
            call = "tf.io.parse_single_sequence_example(record, FEATURES, FEATURE_LISTS)"
            steps = [f"context, lists = {call}", "example = context | lists"]
        for decoding in decodings(collected):
            steps += _decode(decoding)
        for key, dtype in plain_tensors(collected).items():
            steps += _parse_tensor(key, dtype, collected)
        steps.append("return example")
        batching[:0] = _fixed_shapes(collected)
    return _MODULE.format(
        imports="\n".join(imports),
        files_of=FILES_OF,
        constants="\n".join(constants),
        parse=indent("\n".join(steps), "    "),
        batching=indent("\n".join(batching), "    "),
        opening=indent("\n".join(opening), "    "),
    )


def _class_constant(collected: DatasetStats) -> Iterator[str]:
    """The class map, or else the names that the records give beside their ids."""
    stored = {number: name for name, number in collected.class_ids.items()}
    if names := sorted((collected.spec.class_names or stored).items()):
        yield "CLASS_NAMES = {"
        yield from (f"    {number}: {literal(name)}," for number, name in names)
        yield "}"


def _fixed_shapes(collected: DatasetStats) -> Iterator[str]:
    """TensorFlow does not know that all images have one size, and would make their batch ragged."""
    spec, sizes = collected.spec, {size[:2] for size in collected.sizes}
    for decoding in decodings(collected) if len(sizes) == 1 else ():
        is_single = not (decoding.is_list or decoding.is_optional or decoding.is_flat)
        if (
            is_single
            and _is_decoded(decoding)
            and decoding.feature in (*spec.images[:1], *spec.masks)
        ):
            ((width, height),) = sizes
            shape = [height, width, _channels(decoding)]
            yield _SHAPED.format(key=literal(decoding.feature.key), shape=shape)


def _is_decoded(decoding: ImageDecoding) -> bool:
    feature = decoding.feature
    is_foreign = feature.form == "encoded" and sniff(decoding.stats.start) in _UNDECODABLE
    return not (_obstacle(feature.key, decoding.stats) or feature.wrapping == "repr" or is_foreign)


def _folder_for_tfds(dataset: ShardSet) -> str | None:
    """The one with features.json, as a literal, if the plain parser would not do.

    A builder would take only whole splits of one folder, and no compressed files.
    """
    if not (dataset.tfds and any(_needs_tfds(one.layout) for one in dataset.tfds.features)):
        return None
    for folder, description in dataset.tfds_folders.items():
        if [one.layout for one in description.features] == [
            one.layout for one in dataset.tfds.features
        ]:
            return path_literal(storage.absolute(folder))
    raise TfrecError("no one features.json describes all of these folders; give one at a time")


def _needs_tfds(layout: TensorLayout) -> bool:
    is_plain = layout.encoding == "none" and len(layout.shape) < 2
    is_usual_image = layout.encoding == "image" and layout.dtype != "float32"
    is_flat = not (layout.per_step or layout.row_keys)
    return bool(layout.dtype) and not (is_flat and (is_plain or is_usual_image))


def _opening(dataset: ShardSet, collected: DatasetStats) -> tuple[list[str], list[str]]:
    """A list of files for each compression, and the lines that open them all."""
    usual = next(iter(collected.compressions.values()))
    groups: dict[str, list[Shard]] = {}
    for shard in dataset.shards:
        groups.setdefault(collected.compressions.get(shard, usual), []).append(shard)
    constants, lines = [file_constants(dataset, _GLOB)], list[str]()
    for compression, shards in groups.items():
        option = literal("" if compression == "none" else compression.upper())
        files = "files"
        if len(groups) > 1:
            name = "PLAIN_FILES" if compression == "none" else f"{compression.upper()}_FILES"
            constants.append(f"{name} = {file_list(shards, dataset, _GLOB)}")
            files = f"[path for path in files if path in {name}]"
        source = f"records_in({files}, {option}, shuffle_buffer, seed)"
        lines.append(f"records = records.concatenate({source})" if lines else f"records = {source}")
    return constants, lines


def _parsers(name: str, table: dict[str, FeatureProfile], collected: DatasetStats) -> Iterator[str]:
    yield f"{name} = {{"
    in_sequence = name == "FEATURE_LISTS"
    if not in_sequence and collected.is_sample:
        for spec in collected.spec.specs.values():
            if spec.optional and spec.key not in table:  # only the manifest knows of it
                yield f"    {literal(spec.key)}: tf.io.RaggedFeature({_TYPES[str(spec.type)]}),"
    for key, stats in sorted(table.items()):
        if obstacle := _obstacle(key, stats):
            yield f"    # {literal(key)} {obstacle}"
        else:
            is_optional = may_be_absent(key, stats, collected)
            parser = _parser(collected.spec[key], stats, is_optional, in_sequence=in_sequence)
            yield f"    {literal(key)}: tf.io.{parser},"
    yield "}"


def _obstacle(key: str, stats: FeatureProfile) -> str | None:
    if len(stats.kinds) != 1:
        return "changes its type" if stats.kinds else "has no values"
    is_utf8 = key == key.encode(errors="replace").decode()
    return None if key and is_utf8 else "is no name that TensorFlow takes"


def _parser(
    spec: FeatureSpec, stats: FeatureProfile, is_optional: bool, *, in_sequence: bool
) -> str:
    kind = str(stats.kind)
    dtype, shape = _TYPES[kind], "[]" if stats.longest == 1 else f"[{stats.longest}]"
    if spec.has_fixed_length(stats.shortest, stats.longest):
        if in_sequence:
            return f"FixedLenSequenceFeature({shape}, {dtype}, allow_missing=True)"
        if not is_optional:
            return f"FixedLenFeature({shape}, {dtype})"
        is_default_free = not stats.has_negatives or spec.role == "label"  # -1 is never a class
        if stats.longest == 1 and is_default_free:
            return f"FixedLenFeature([], {dtype}, default_value={_DEFAULTS[kind]})"
    return f"RaggedFeature({dtype})"


def _decode(decoding: ImageDecoding) -> Iterator[str]:
    feature, target = decoding.feature, decoding.target
    if not _is_decoded(decoding):
        yield f"# TensorFlow cannot decode {literal(feature.key)} as it is stored."
        return
    if feature.wrapping == "base64":
        yield _FROM_BASE64.format(target=target)
    if decoding.is_flat:
        yield "# The pictures differ in size and no feature holds it, so they stay flat."
    if decoding.is_list:
        yield _decode_list(decoding)
    elif decoding.is_optional:
        is_numbers = feature.form == "numbers"
        yield _OPTIONAL_IMAGE.format(
            target=target,
            is_absent=f"tf.size({target}) == 0" if is_numbers else f'{target} == b""',
            empty_shape=[0] if decoding.is_flat else [0, 0, _channels(decoding)],
            dtype=_dtype(decoding),
            decoded=_decoded(decoding, target),
        )
    else:
        yield f"stored = {target}\n{target} = {_decoded(decoding, 'stored')}"


def _decode_list(decoding: ImageDecoding) -> str:
    """Frames are stacked. Other lists of encoded images can differ in size, so they are ragged."""
    feature, target, dtype = decoding.feature, decoding.target, _dtype(decoding)
    items, decoded = target, _decoded(decoding, "item")
    if feature.form == "encoded" and not feature.in_sequence:
        return _RAGGED_IMAGES.format(target=target, decoded=decoded, dtype=dtype)
    if feature.in_sequence and not decoding.has_one_item:
        is_fixed = decoding.has_fixed_length
        items = f"tf.reshape({target}, [-1])" if is_fixed else f"{target}.values"
    empty = [0, 0] if decoding.is_flat else [0, 0, 0, _channels(decoding)]
    return _EACH_IMAGE.format(
        target=target, decoded=decoded, items=items, dtype=dtype, empty_shape=empty
    )


def _decoded(decoding: ImageDecoding, value: str) -> str:
    feature, dtype = decoding.feature, _dtype(decoding)
    if feature.wrapping == TENSOR:
        value = _parsed_tensor(decoding, value)
    if feature.form == "encoded" and decoding.is_mask and decoding.mixes_depths:
        return _MASK_OF_ANY_DEPTH.format(value=value)
    if feature.form == "encoded":
        deep = "" if dtype == "tf.uint8" else f", dtype={dtype}"
        options = f"channels={_channels(decoding)}{deep}, expand_animations=False"
        return f"tf.io.decode_image({value}, {options})"
    if feature.form == "raw" and feature.wrapping != TENSOR:
        signed = _SIGNED.get(dtype)
        value = f"tf.io.decode_raw({value}, {signed or dtype})"
        value = f"tf.bitcast({value}, {dtype})" if signed else value
    if decoding.sides:
        value = f"tf.reshape({value}, [{decoding.sides}])"
        if feature.planar:
            value = f"tf.transpose({value}, [1, 2, 0])"
    return value


def _parsed_tensor(decoding: ImageDecoding, value: str) -> str:
    feature = decoding.feature
    parsed = f"tf.io.parse_tensor({value}, tf.{decoding.tensor_dtype})"
    if decoding.tensor_dtype == "bool":
        parsed = f"tf.cast({parsed}, tf.uint8)"
    if feature.form == "encoded":
        return f"tf.ensure_shape({parsed}, [])"
    if feature.tensor_rank == 2:
        return f"tf.ensure_shape({parsed}, [None, None])[..., None]"
    if feature.tensor_rank and feature.planar:
        parsed = f"tf.transpose({parsed}, [1, 2, 0])"
    shape = [None, None, decoding.channels]
    return f"tf.ensure_shape({parsed}, {shape})" if feature.tensor_rank else parsed


def _parse_tensor(key: str, dtype: str, collected: DatasetStats) -> Iterator[str]:
    target, stats = f"example[{literal(key)}]", collected.payloads.features[key]
    if _obstacle(key, stats):
        return
    parsed = f"tf.io.parse_tensor({target}, tf.{dtype})"
    if may_be_absent(key, stats, collected) or stats.has_blanks:
        yield _OPTIONAL_IMAGE.format(
            target=target,
            is_absent=f'{target} == b""',
            empty_shape=[0],
            dtype=f"tf.{dtype}",
            decoded=parsed,
        )
    else:
        yield f"{target} = {parsed}"


def _channels(decoding: ImageDecoding) -> int:
    if decoding.feature.form != "encoded":
        return decoding.channels or 1
    has_gray_decoder = decoding.is_mask or sniff(decoding.stats.start) in ("jpeg", "png")
    return 1 if decoding.channels == 1 and has_gray_decoder else 3


def _dtype(decoding: ImageDecoding) -> str:
    return f"tf.{decoding.decoded_dtype}"
