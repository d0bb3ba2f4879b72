"""A record as JSON: whole for `extract --as jsonl`, and brief for `inspect --head`."""

import base64
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfrec_cli.core.text import text_in
from tfrec_cli.features.filetypes import file_type
from tfrec_cli.features.spec import FeatureSpec, RecordSpec
from tfrec_cli.images.formats import sniff
from tfrec_cli.records.example import Example, Feature
from tfrec_cli.records.tensors import read_tensor

_JUDGED_BYTES = 1 << 16
_SHOWN_VALUES, _SHOWN_CHARACTERS = 8, 80


def json_record(
    example: Example | None, payload: bytes, spec: RecordSpec, *, brief: bool = False
) -> dict[str, Any]:
    """Bytes that are not text become {"base64": ...}, or with `brief`, a description."""
    if example is None:
        return {"payload": brief_value(payload) if brief else _whole(payload)}
    features = sorted(example.features.items())
    record = {key: json_value(feature, spec[key], brief=brief) for key, feature in features}
    for key, steps in sorted((example.sequences or {}).items()):
        name = f"feature_lists/{key}" if key in record else key
        record[name] = _listed(steps, lambda step: json_value(step, brief=brief), brief=brief)
    return record


def json_value(feature: Feature, spec: FeatureSpec | None = None, *, brief: bool = False) -> Any:
    """A lone value comes out of its list, unless it is that of a lone object."""
    if feature.kind is None:
        return None
    listed = _listed(feature.values, brief_value if brief else _whole, brief=brief)
    return listed[0] if len(listed) == 1 and not (spec and spec.per_object) else listed


def _whole(value: Any) -> Any:
    if isinstance(value, bytes):
        text = text_in(value)
        return {"base64": base64.b64encode(value).decode()} if text is None else text
    if isinstance(value, float):  # in the fewest digits that give the same 32 bits
        return float(str(np.float32(value))) if math.isfinite(value) else str(value)
    return value


def brief_value(value: Any) -> Any:
    if not isinstance(value, bytes):
        return _whole(value)
    size = f"{len(value):,} bytes"
    if tensor := read_tensor(value):
        return f"<{tensor.dtype} tensor of shape {list(tensor.shape)}, {size}>"
    if found := file_type(value):
        return f"<{found}, {size}>"
    # A long value is judged by its start, cut between two characters.
    cuts = (value[: _JUDGED_BYTES + more] for more in range(4))
    text = next((text for text in map(text_in, cuts) if text is not None), None)
    if text is None:
        return f"<{sniff(value) or 'binary'}, {size}>"
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}... ({size})"


def _listed(found: Sequence[Any], show: Callable[[Any], Any], *, brief: bool) -> list[Any]:
    if brief and len(found) > _SHOWN_VALUES:
        return [*map(show, found[:_SHOWN_VALUES]), f"... ({len(found):,} in all)"]
    return list(map(show, found))
