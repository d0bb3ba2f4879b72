"""`inspect --code torch`: a short module that reads these records as an `IterableDataset`."""

from textwrap import indent

from tfrec_cli.dataset.finder import Dataset
from tfrec_cli.ops.inspect.code import ImageDecoding, decodings, file_list, literal
from tfrec_cli.ops.inspect.stats import DatasetStats

_MODULE = """\
{imports}

from tfrec_cli import read

FILES = {files}


def parse(example):
{parse}


class Records(torch.utils.data.IterableDataset):
    def __iter__(self):
        worker = torch.utils.data.get_worker_info()
        start, step = (worker.id, worker.num_workers) if worker else (0, 1)
        return map(parse, itertools.islice({records}, start, None, step))


def dataset():
    return Records()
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
}


def reader_code(dataset: Dataset, collected: DatasetStats) -> str:
    if collected.payloads.payload == "other":
        records, steps = "read(FILES, parse=False)", ['return {"payload": example}']
    else:
        records, steps = "read(FILES)", [*map(_decode, decodings(collected)), "return example"]
    return _MODULE.format(
        imports=_imports(decodings(collected)),
        files=file_list(dataset.shards, dataset, "{}"),
        parse=indent("\n".join(steps), "    "),
        records=records,
    )


def _imports(images: list[ImageDecoding]) -> str:
    wrappings = {one.feature.wrapping for one in images}
    has_files = any(one.feature.form == "encoded" for one in images)
    is_needed = {
        "import ast": "repr" in wrappings,
        "import base64": "base64" in wrappings,
        "import io": has_files,
        "import itertools\n": True,
        "import numpy as np": bool(images),
        "import torch": True,
        "from PIL import Image": has_files,
    }
    return "\n".join(line for line, needed in is_needed.items() if needed)


def _decode(decoding: ImageDecoding) -> str:
    target = decoding.target
    is_flat = decoding.feature.form != "encoded" and not decoding.sides
    axes = "flat, as no feature holds the size" if is_flat else "height x width x channels"
    if decoding.is_list:
        decoded, items = _decoded(decoding, "item"), _items(decoding)
        code = _EACH_IMAGE.format(target=target, decoded=decoded, items=items, axes=axes)
    else:
        code = _ONE_IMAGE.format(target=target, decoded=_decoded(decoding, target), axes=axes)
    if decoding.is_optional:
        return f"if example.get({literal(decoding.feature.key)}):\n{indent(code, '    ')}"
    return code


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
    if feature.form == "encoded":
        mode = "L" if decoding.channels == 1 else "RGB"
        conversion = "" if decoding.is_mask else f'.convert("{mode}")'
        return f"np.atleast_3d(Image.open(io.BytesIO({value})){conversion})"
    function = "array" if feature.form == "numbers" else "frombuffer"
    value = f'np.{function}({value}, "{feature.dtype}")'
    if decoding.sides:
        value += f".reshape({decoding.sides})"
        if feature.planar:
            value += ".transpose(1, 2, 0)"
    return value
