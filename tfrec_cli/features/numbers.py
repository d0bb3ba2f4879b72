"""Numbers that no model can learn from, in a feature of any kind."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from tfrec_cli.core.sample import Array
from tfrec_cli.features.boxes import CORNERS
from tfrec_cli.features.kind import RecordCheck
from tfrec_cli.features.spec import Hint
from tfrec_cli.records.example import Feature
from tfrec_cli.records.tensors import read_tensor

_BOX_ROLES = (*CORNERS, "boxes")  # NaN is outside their range, and is reported as that


def check_numbers(record: RecordCheck) -> None:
    example, spec = record.example, record.spec
    for key, feature in example.features.items():
        if feature.kind == "float" or (feature.kind == "bytes" and spec[key].tensor_dtype):
            _check(key, [feature], record)
    for key, steps in (example.sequences or {}).items():
        _check(key, steps, record)


def _check(key: str, features: Iterable[Feature], record: RecordCheck) -> None:
    spec = record.spec[key]
    if spec.role in _BOX_ROLES or Hint.MAY_BE_NAN in spec.hints or spec.coordinates:
        return
    for kind, found in features:
        arrays: Iterable[Any] = ()
        if kind == "float" and not math.isfinite(sum(found)):
            arrays = [found]
        elif kind == "bytes" and "float" in (spec.tensor_dtype or "") and not spec.storage:
            tensors = filter(None, map(read_tensor, found))
            arrays = (one.array() for one in tensors if one.dtype != "string")
        if any(report_non_finite(key, values, record) for values in arrays):
            return


def report_non_finite(key: str, numbers: Array | Sequence[float], record: RecordCheck) -> bool:
    import numpy as np

    values = np.asarray(numbers)
    if values.dtype.kind != "f" or (is_finite := np.isfinite(values)).all():
        return False
    bad = values[~is_finite]
    what = "NaN" if np.isnan(bad[0]) else f"{bad[0]}inity"
    share = f" ({len(bad):,} of its {values.size:,} values are not finite)"
    record.report("non-finite", f'"{key}" holds {what}{share if values.size > 1 else ""}')
    return True
