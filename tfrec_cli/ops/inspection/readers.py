"""`inspect --code`: a short module that reads these records in TensorFlow or PyTorch.

Whatever comes from the data goes into the code through `ascii()`, so it stays a string literal.
"""

import fnmatch
import glob
from itertools import takewhile

from tfrec_cli import storage
from tfrec_cli.dataset.find import Dataset
from tfrec_cli.dataset.shardfile import Shard
from tfrec_cli.ops.inspection.gather import Gathered
from tfrec_cli.schemas.fields import ImageField
from tfrec_cli.schemas.stats import FeatureStats, is_per_object

_TF_TYPES = {"bytes": "tf.string", "int64": "tf.int64", "float": "tf.float32"}
_TF_DEFAULTS = {"bytes": 'b""', "int64": "-1", "float": 'float("nan")'}
_MOST_FILES_LISTED = 8


def reader_code(language: str, dataset: Dataset, gathered: Gathered) -> str:
    lines = _tensorflow(dataset, gathered) if language == "tf" else _torch(dataset, gathered)
    return "\n".join(lines) + "\n"


def _literal(text: str) -> str:
    spelled = repr(text) if text.isprintable() else ascii(text)
    return f'"{spelled[1:-1]}"' if '"' not in text and "'" not in text else spelled


def _files(shards: list[Shard], dataset: Dataset, glob_call: str) -> str:
    paths = [storage.absolute(shard.name) for shard in shards]
    if len(paths) > _MOST_FILES_LISTED:
        start = _common_start(paths)
        end = _common_start([path[len(start) :][::-1] for path in paths])[::-1]
        folder = storage.parent(shards[0].name)
        beside = [
            storage.absolute(storage.join(folder, name)) for name in dataset.folders.get(folder, ())
        ]
        for pattern in (f"{start}*{end}", f"{start}*-of-*{end}"):
            if not glob.has_magic(start + end) and sorted(
                fnmatch.filter(beside, pattern)
            ) == sorted(paths):
                return glob_call.format(_literal(pattern))
    return "[\n" + "".join(f"    {_literal(path)},\n" for path in paths) + "]"


def _common_start(texts: list[str]) -> str:
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))
    return "".join(column[0] for column in columns)


def _is_fixed(key: str, stats: FeatureStats) -> bool:
    return stats.shortest == stats.longest > 0 and not is_per_object(key)


def _raw_shape(
    field: ImageField, gathered: Gathered, *, is_mask: bool
) -> tuple[list[str], bool] | None:
    """The sides as expressions in their stored order, and whether channels come first."""
    if field.shape:
        sides = list(map(str, field.shape[:3]))
    elif field.size_keys:
        keys = [f"example[{_literal(key)}]" for key in field.size_keys]
        first = int(field.planar)
        channels = {1} if is_mask else {size[2] for size in gathered.sizes}
        sides = keys if len(keys) == 2 else [f"{keys[0]}[{first}]", f"{keys[0]}[{first + 1}]"]
        sides.append(
            str(min(channels))
            if len(channels) == 1 and field is gathered.view.picture_fields[-is_mask]
            else "-1"
        )
    else:
        return None
    return ([sides[2], *sides[:2]] if field.planar else sides), field.planar


def _tensorflow(dataset: Dataset, gathered: Gathered) -> list[str]:
    stats, lines = gathered.stats, ["import tensorflow as tf", ""]
    usual = next(iter(gathered.compressions.values()))
    groups: dict[str, list[Shard]] = {}
    for shard in dataset.shards:
        groups.setdefault(gathered.compressions.get(shard, usual), []).append(shard)
    sources = []
    for compression, shards in groups.items():
        name = (
            "FILES" if len(groups) == 1 else f"{compression.replace('none', 'plain').upper()}_FILES"
        )
        lines.append(f"{name} = {_files(shards, dataset, 'sorted(tf.io.gfile.glob({}))')}")
        option = "" if compression == "none" else f', compression_type="{compression.upper()}"'
        sources.append(f"tf.data.TFRecordDataset({name}{option})")
    opening = [
        f"    records = {sources[0]}",
        *(f"    records = records.concatenate({s})" for s in sources[1:]),
    ]
    if stats.payload == "other":
        return [
            *lines,
            "",
            "",
            "def dataset():",
            *opening,
            '    return records.map(lambda payload: {"payload": payload})',
        ]

    lines += _tf_specs("FEATURES", stats.features, stats.parsed, steps=False)
    if stats.payload == "sequence_example":
        lines += _tf_specs("FEATURE_LISTS", stats.sequences, stats.parsed, steps=True)
        body = [
            "context, lists = tf.io.parse_single_sequence_example(record, FEATURES, FEATURE_LISTS)",
            "example = context | lists",
        ]
    else:
        body = ["example = tf.io.parse_single_example(record, FEATURES)"]
    for field in gathered.view.picture_fields:
        body += _tf_decoding(field, gathered)
    return [
        *(
            *lines,
            "",
            "",
            "def parse(record):",
            *(f"    {line}" for line in body),
            "    return example",
        ),
        *("", "", "def dataset():", *opening),
        "    return records.map(parse, num_parallel_calls=tf.data.AUTOTUNE)",
    ]


def _tf_specs(name: str, table: dict[str, FeatureStats], records: int, *, steps: bool) -> list[str]:
    lines = [f"{name} = {{"]
    for key, stats in sorted(table.items()):
        if len(stats.kinds) != 1 or key != key.encode(errors="replace").decode() or not key:
            reason = (
                "changes its type"
                if len(stats.kinds) > 1
                else "has no values"
                if not stats.kinds
                else "cannot be named"
            )
            lines.append(f"    # {key!a} {reason}")
            continue
        kind, optional = str(stats.kind), stats.present < records
        shape = "[]" if stats.longest == 1 else f"[{stats.longest}]"
        if not _is_fixed(key, stats) or (optional and stats.longest > 1 and not steps):
            spec = f"RaggedFeature({_TF_TYPES[kind]})"
        elif steps:
            spec = f"FixedLenSequenceFeature({shape}, {_TF_TYPES[kind]}, allow_missing=True)"
        else:
            default = f", default_value={_TF_DEFAULTS[kind]}" if optional else ""
            spec = f"FixedLenFeature({shape}, {_TF_TYPES[kind]}{default})"
        lines.append(f"    {_literal(key)}: tf.io.{spec},")
    return [*lines, "}"]


def _stats_of(field: ImageField, gathered: Gathered) -> FeatureStats:
    table = gathered.stats.sequences if field.in_sequence else gathered.stats.features
    return table.get(field.key) or FeatureStats()


def _tf_decoding(field: ImageField, gathered: Gathered) -> list[str]:
    stats, target, is_mask = (
        _stats_of(field, gathered),
        f"example[{_literal(field.key)}]",
        field is gathered.view.mask,
    )
    if not stats.size or len(stats.kinds) != 1 or field.wrapping == "repr":
        return [f"# {field.key!a} cannot be decoded as it is stored"]
    single = field.storage == "numbers" or (_is_fixed(field.key, stats) and stats.longest == 1)
    many = field.in_sequence or not single
    value = "item" if many else target
    lines = []
    if field.wrapping == "base64":
        lines.append(f'{target} = tf.strings.regex_replace({target}, r"^data:[^,]*,|\\s", "")')
        lines.append(f'{target} = tf.strings.regex_replace({target}, r"\\+", "-")')
        lines.append(
            f'{target} = tf.io.decode_base64(tf.strings.regex_replace({target}, "/", "_"))'
        )
    dtype = "uint8" if field.storage == "encoded" else field.dtype
    if field.storage == "encoded":
        gray = is_mask or (
            field is gathered.view.images[0]
            and {size[2] for size in gathered.sizes} == {1}
            and gathered.formats.keys() <= {"jpeg", "png"}
        )
        channels = 1 if gray else 3
        value, blank = (
            f"tf.io.decode_image({value}, channels={channels}, expand_animations=False)",
            channels,
        )
    else:
        value, blank = (
            value if field.storage == "numbers" else f"tf.io.decode_raw({value}, tf.{dtype})",
            1,
        )
        if shape := _raw_shape(field, gathered, is_mask=is_mask):
            value = f"tf.reshape({value}, [{', '.join(shape[0])}])"
            value = f"tf.transpose({value}, [1, 2, 0])" if shape[1] else value
        else:
            lines.append(
                "# The pictures differ in size and no feature holds it, so they stay flat."
            )
    if many:
        items = (
            target
            if single
            else f"{target}.values"
            if field.in_sequence and not _is_fixed(field.key, stats)
            else f"tf.reshape({target}, [-1])"
        )
        return [
            *lines,
            f"{target} = tf.map_fn(",
            f"    lambda item: {value},",
            f"    {items},",
            f"    fn_output_signature=tf.{dtype},",
            ")",
        ]
    if stats.present < gathered.stats.parsed and field.storage != "numbers":
        return [
            *lines,
            f"{target} = tf.cond(",
            f'    {target} == b"",',
            f"    lambda: tf.zeros([0, 0, {blank}], tf.{dtype}),",
            f"    lambda: {value},",
            ")",
        ]
    return [*lines, f"{target} = {value}"]


def _torch(dataset: Dataset, gathered: Gathered) -> list[str]:
    fields = gathered.view.picture_fields
    encoded = any(field.storage == "encoded" for field in fields)
    wrappings = {field.wrapping for field in fields}
    standard = [
        *["ast"] * ("repr" in wrappings),
        *["base64"] * ("base64" in wrappings),
        *["io"] * encoded,
        "itertools",
    ]
    body = [line for field in fields for line in _torch_decoding(field, gathered)]
    body += ["return example"]
    reading = "read(FILES)"
    if gathered.stats.payload == "other":
        reading, body = "read(FILES, parse=False)", ['return {"payload": example}']
    return [
        *(f"import {module}" for module in standard),
        "",
        *["import numpy as np"] * bool(fields),
        "import torch",
        *["from PIL import Image"] * encoded,
        "from tfrec_cli import read",
        "",
        f"FILES = {_files(dataset.shards, dataset, '{}')}",
        *("", "", "def parse(example):", *(f"    {line}" for line in body)),
        *("", "", "class Records(torch.utils.data.IterableDataset):", "    def __iter__(self):"),
        "        worker = torch.utils.data.get_worker_info()",
        "        start, step = (worker.id, worker.num_workers) if worker else (0, 1)",
        f"        return map(parse, itertools.islice({reading}, start, None, step))",
        *("", "", "def dataset():", "    return Records()"),
    ]


def _torch_decoding(field: ImageField, gathered: Gathered) -> list[str]:
    stats, key, is_mask = (
        _stats_of(field, gathered),
        _literal(field.key),
        field is gathered.view.mask,
    )
    if not stats.size:
        return []
    single = field.storage == "numbers" or (_is_fixed(field.key, stats) and stats.longest == 1)
    many = field.in_sequence or not single
    value = "item" if many else f"example[{key}]"
    if field.wrapping == "base64":
        value = f'base64.urlsafe_b64decode({value}.rpartition(b",")[2] + b"==")'
    elif field.wrapping == "repr":
        value = f"ast.literal_eval({value}.decode())"
    if field.storage == "encoded":
        gray = field is gathered.view.images[0] and {size[2] for size in gathered.sizes} == {1}
        conversion = "" if is_mask else f'.convert("{"L" if gray else "RGB"}")'
        value = f"np.atleast_3d(Image.open(io.BytesIO({value})){conversion})"
    else:
        value = (
            f"np.{'array' if field.storage == 'numbers' else 'frombuffer'}({value}, "
            f'"{field.dtype}")'
        )
        if shape := _raw_shape(field, gathered, is_mask=is_mask):
            value += f".reshape({', '.join(shape[0])})" + (
                ".transpose(1, 2, 0)" if shape[1] else ""
            )
    lines = (
        [
            f"pixels = [{value} for item in example[{key}]]",
            f"example[{key}] = [torch.tensor(one) for one in pixels]",
        ]
        if many
        else [
            f"pixels = {value}",
            f"example[{key}] = torch.tensor(pixels)  # height x width x channels",
        ]
    )
    if stats.present < gathered.stats.parsed:
        return [f"if example.get({key}):", *(f"    {line}" for line in lines)]
    return lines
