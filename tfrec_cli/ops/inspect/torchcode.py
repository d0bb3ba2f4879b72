"""`inspect --code torch`: a short module that reads these records as an `IterableDataset`."""

from textwrap import indent

from tfrec_cli.dataset.finder import ShardSet
from tfrec_cli.features.image.storage import TENSOR
from tfrec_cli.ops.inspect.code import (
    ImageDecoding,
    decodings,
    file_constants,
    literal,
    plain_tensors,
)
from tfrec_cli.ops.inspect.stats import DatasetStats

_MODULE = """\
{imports}

from tfrec_cli import {names}

{files}


def parse(example):
{parse}


class Records(torch.utils.data.IterableDataset):
    def __init__(self, split=None):
        self.files = FILES if split is None else SPLITS[split]

    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        start, step = (worker.id, worker.num_workers) if worker else (0, 1)
        return map(parse, itertools.islice({records}, start, None, step))


def dataset(split=None):
    return Records(split)
"""
_ONE_IMAGE = """\
pixels = {decoded}
{target} = torch.tensor(pixels)  # {axes}"""
_EACH_IMAGE = """\
items = {items}
pictures = [{decoded} for item in items]
{target} = [torch.tensor(pixels) for pixels in pictures]  # {axes}"""
_UNWRAPPED = {
    None: "{}",
    "base64": 'base64.urlsafe_b64decode({}.rpartition(b",")[2] + b"==")',
    "repr": "ast.literal_eval({}.decode())",
    TENSOR: "decode_tensor({})",
}


def reader_code(dataset: ShardSet, collected: DatasetStats) -> str:
    if collected.payloads.payload == "other":
        records, steps = "read(self.files, parse=False)", ['return {"payload": example}']
    else:
        records, steps = "read(self.files)", list(map(_decode, decodings(collected)))
        steps += (_decode_tensor(key, dtype) for key, dtype in plain_tensors(collected).items())
        steps.append("return example")
    code = "\n".join(steps)
    decoders = [name for name in ("decode_image", "decode_tensor") if f"{name}(" in code]
    return _MODULE.format(
        imports=_imports(decodings(collected)),
        names=", ".join([*decoders, "read"]),
        files=file_constants(dataset, "{}"),
        parse=indent(code, "    "),
        records=records,
    )


def _imports(images: list[ImageDecoding]) -> str:
    wrappings = {one.feature.wrapping for one in images}
    has_files = any(one.feature.form == "encoded" and one.is_mask for one in images)
    is_needed = {
        "import ast": "repr" in wrappings,
        "import base64": "base64" in wrappings,
        "import io": has_files,
        "import itertools\n": True,
        "import numpy as np": any(one.is_mask or one.feature.form != "encoded" for one in images),
        "import torch": True,
        "from PIL import Image": has_files,
    }
    return "\n".join(line for line, needed in is_needed.items() if needed)


def _decode(decoding: ImageDecoding) -> str:
    target = decoding.target
    axes = "flat, as no feature holds the size" if decoding.is_flat else "height x width x channels"
    if decoding.is_list:
        decoded, items = _decoded(decoding, "item"), _items(decoding)
        code = _EACH_IMAGE.format(target=target, decoded=decoded, items=items, axes=axes)
    else:
        code = _ONE_IMAGE.format(target=target, decoded=_decoded(decoding, target), axes=axes)
    if decoding.is_optional:
        return f"if example.get({literal(decoding.feature.key)}):\n{indent(code, '    ')}"
    return code


def _decode_tensor(key: str, dtype: str) -> str:
    target = f"example[{literal(key)}]"
    decoded = f"decode_tensor({target})"
    step = f"{target} = {decoded if dtype == 'string' else f'torch.tensor({decoded})'}"
    return f"if example.get({literal(key)}):\n    {step}"


def _items(decoding: ImageDecoding) -> str:
    """`read` gives a lone value bare until it has seen that the feature can hold more."""
    target = decoding.target
    if decoding.feature.in_sequence and not decoding.has_one_item:
        return f"[item for step in {target} for item in step]"
    if not decoding.feature.in_sequence and decoding.stats.shortest != decoding.stats.longest:
        return f"{target} if isinstance({target}, list) else [{target}]"
    return target


def _decoded(decoding: ImageDecoding, value: str) -> str:
    feature = decoding.feature
    value = _UNWRAPPED[feature.wrapping].format(value)
    if feature.form == "encoded" and decoding.is_mask:  # Pillow gives a palette's indices
        cast = '.astype("uint16")' if decoding.mixes_depths else ""
        return f"np.atleast_3d(Image.open(io.BytesIO({value}))){cast}"
    if feature.form == "encoded":
        color = "gray" if decoding.channels == 1 else "rgb"
        return f'decode_image({value}, color="{color}", dtype="{decoding.decoded_dtype}")'
    if feature.tensor_rank:
        order = ".transpose(1, 2, 0)" if feature.planar else ""
        return f'np.atleast_3d({value}).astype("{feature.dtype}"){order}'
    function = "frombuffer" if feature.form == "raw" and feature.wrapping != TENSOR else "array"
    value = f'np.{function}({value}, "{feature.dtype}")'
    if decoding.sides:
        value += f".reshape({decoding.sides})"
        if feature.planar:
            value += ".transpose(1, 2, 0)"
    return value
