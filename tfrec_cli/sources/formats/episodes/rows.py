"""Episodes from Python: dicts whose `steps` are a dict each, or an array for each key."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from PIL import Image

from tfrec_cli import storage
from tfrec_cli.core import values
from tfrec_cli.core.diagnostics import Problem
from tfrec_cli.core.errors import SampleError, TfrecError, describe_os_error, errors_about
from tfrec_cli.core.sample import Array
from tfrec_cli.dataset.tfds.featuretree import STEPS
from tfrec_cli.images.pixels import as_array, from_pillow
from tfrec_cli.sources.files.locate import rejection
from tfrec_cli.sources.formats.episodes.listing import ListedEpisode, Spool, Stream


def episodes_of(
    rows: Iterable[Any], name: str, split: str, spool: Spool
) -> Iterator[ListedEpisode | Problem]:
    for number, row in enumerate(rows, 1):
        origin = f"{name}:{number}"
        if not (isinstance(row, Mapping) and STEPS in row):
            raise TfrecError(f'{origin}: expected a dict with "{STEPS}"')
        try:
            yield ListedEpisode("", origin, split, _streams(row, spool))
        except SampleError as error:
            yield rejection(error, "", origin)


def _streams(row: Mapping[str, Any], spool: Spool) -> dict[str, Stream]:
    cells = dict(
        _flattened(row if isinstance(row[STEPS], Mapping) else {**row, STEPS: _by_key(row[STEPS])})
    )
    streams = {}
    for key, cell in cells.items():
        with errors_about(f'"{key}"'):
            array = _array(cell)
            streams[key] = spool.add(
                array, "", per_step=key.startswith(f"{STEPS}/") and array.ndim > 0
            )
    if not any(one.format.per_step for one in streams.values()):
        raise SampleError("it has no steps", "step-count")
    return streams


def _flattened(cells: Mapping[Any, Any], above: str = "") -> Iterator[tuple[str, Any]]:
    for name, cell in cells.items():
        if isinstance(cell, Mapping):
            yield from _flattened(cell, f"{above}{name}/")
        elif cell is not None:
            yield f"{above}{name}", cell


def _by_key(steps: Any) -> dict[str, list[Any]]:
    """A generator may fill one array anew for each step, so each cell is copied at once."""
    columns: dict[str, list[Any]] = {}
    for step in steps if isinstance(steps, Iterable) else [steps]:
        if not isinstance(step, Mapping):
            raise SampleError(f"a step is a {type(step).__name__}, and no dict", "bad-row")
        for key, cell in _flattened(step):
            columns.setdefault(key, []).append(_array(cell).copy())
    return columns


def _array(cell: Any) -> Array:
    """Text and image files are objects, as NumPy's own strings would lose closing zeros."""
    if isinstance(cell, Image.Image):
        return as_array(from_pillow(cell))
    if isinstance(cell, os.PathLike):
        try:
            cell = storage.read(values.path(cell))
        except OSError as error:
            raise SampleError(describe_os_error(error), "missing-file") from error
    if isinstance(cell, str | bytes):
        return np.array(cell.item() if isinstance(cell, np.generic) else cell, object)
    if not isinstance(cell, list | tuple) or all(type(one) in (int, float) for one in cell):
        return np.asarray(cell)
    items = list(map(_array, cell))
    if len(shapes := list(dict.fromkeys(one.shape for one in items))) > 1:
        raise SampleError(f"its items have the shapes {shapes[0]} and {shapes[1]}", "bad-row")
    return np.stack(items)
