"""Joining the rows of records into the arrays of a batch."""

from collections.abc import Collection, Iterable
from itertools import chain, pairwise
from typing import Any

import numpy as np

from tfrec_cli.core.errors import TfrecError
from tfrec_cli.core.sample import Array
from tfrec_cli.core.text import some_of
from tfrec_cli.core.values import VALUE_TYPES, ValueType
from tfrec_cli.features.profile import Profile
from tfrec_cli.features.spec import COLUMN, FeatureSpec, RecordSpec
from tfrec_cli.features.tensorarrays import NUMPY_DTYPES, array_of_arrays, stacked_or_apart
from tfrec_cli.records.block import Column

Row = dict[str, Any]  # a list of values, or an image's array, for each key

Batch = dict[str, Array]


_SCALARS: dict[type, Any] = {int: np.int64, float: np.float32, bytes: bytes}


class Collator:
    """Joins rows into batches. The first records settle which keys are ragged, for all batches."""

    def __init__(
        self,
        spec: RecordSpec,
        profile: Profile,
        names: Collection[str],
        *,
        are_windows: bool,
    ) -> None:
        """With `names`, it gives only those features."""
        self._spec, self._profile, self.names, self.are_windows = spec, profile, names, are_windows
        present = [key for key, one in profile.features.items() if one.present]
        rare = [
            one.key for one in spec.with_role(COLUMN) if one.optional and one.key not in present
        ]
        self._keys = [*present, *rare]
        self._is_choosy = bool(names) or any(one.key != one.name for one in spec.specs.values())
        self._optional = {key for key in self._keys if profile[key].present < profile.parsed}
        self._even = {  # the keys whose equally long lists make one array
            key
            for key in set(present) - self._optional - profile.sequences.keys()
            if not (profile.is_ragged(spec[key]) or spec[key].storage)
        }

    def keys_of(self, rows: list[Row]) -> Iterable[str]:
        keys = dict.fromkeys(chain(*rows, self._keys))
        return list(filter(self._is_given, keys)) if self._is_choosy else keys

    def _is_given(self, key: str) -> bool:
        own = self._spec[key]
        is_part = own.is_tensor and own.layout and key != own.layout.key
        return not is_part and (not self.names or own.name in self.names)

    def is_optional(self, key: str) -> bool:
        return key in self._optional

    def collate(self, rows: list[Row]) -> Batch:
        return {
            self._spec[key].name: self._column(key, [row.get(key) for row in rows])
            for key in self.keys_of(rows)
        }

    def item(self, row: Row) -> Row:
        """A row as it would be inside a batch."""
        return {self._spec[key].name: self.cell(key, row.get(key)) for key in self.keys_of([row])}

    def cell(self, key: str, cell: Any) -> Any:
        if isinstance(cell, np.ndarray):
            return cell.copy()[()]  # PyTorch wants arrays that can be written to
        if cell and key in self._even and len(cell) == 1 and type(cell[0]) in _SCALARS:
            return _SCALARS[type(cell[0])](cell[0])
        return self._column(key, [cell])[0]

    def stored_column(self, key: str, stored: Column) -> Array | None:
        """One that any batch can be cut from, unless a batch's form depends on its records."""
        kind = self._type(key)
        if not kind or stored.type_counts.keys() - {kind} or key in self._profile.sequences:
            return None
        found = stored.values(kind)
        if key not in self._even:
            bounds = pairwise([0, *stored.counts.cumsum().tolist()])
            empty = found[:0]
            return array_of_arrays([found[a:b] if a < b else empty for a, b in bounds])
        if not stored.width:
            return None
        return found.reshape(-1, stored.width) if stored.width > 1 else found

    def _type(self, key: str) -> ValueType | None:
        return self._profile[key].kind or self._spec[key].type

    def repeated(self, key: str, cell: Any, count: int) -> Array:
        if key in self._even and cell:
            return self._joined(key, [cell]).repeat(count, axis=0)
        return self._column(key, [cell] * count)

    def _column(self, key: str, cells: list[Any]) -> Array:
        own = self._spec[key]
        if own.storage:
            if key in self._optional or any(cell is None for cell in cells):
                return array_of_arrays(cells)
            _refuse_other_shapes(own, cells)
        if own.storage or (own.is_tensor and all(isinstance(cell, np.ndarray) for cell in cells)):
            return array_of_arrays(cells) if self._varies(own) else stacked_or_apart(cells)
        if self.are_windows and own.in_sequence:
            return stacked_or_apart([self._joined(key, steps or []) for steps in cells])
        if own.tensor_dtype and all(isinstance(cell, np.ndarray) for cell in cells):
            is_even = key not in self._optional and len({cell.shape for cell in cells}) == 1
            return np.stack(cells) if is_even else array_of_arrays(cells)
        if any(isinstance(cell, np.ndarray) for cell in cells):  # the masks of objects
            return array_of_arrays(cells)
        cells = [cell or [] for cell in cells]
        if key in self._profile.sequences or any(
            isinstance(cell[0], list) for cell in cells if cell
        ):
            return array_of_arrays([self._joined(key, steps) for steps in cells])
        if self._profile.is_ragged(own) or key in self._optional:
            dtype = self._dtype(key, cells)
            return array_of_arrays([np.array(cell, dtype) for cell in cells])
        return self._joined(key, cells)

    def _varies(self, spec: FeatureSpec) -> bool:
        """Whether the first records differ in the length of a declared sequence."""
        seen = self._profile[spec.key]
        if not (spec.layout and spec.layout.levels) or (self.are_windows and spec.per_step):
            return False
        return spec.per_object or seen.shortest < seen.longest

    def _joined(self, key: str, cells: list[list[Any]]) -> Array:
        """One array if the lists are equally long, with single values out of their lists."""
        dtype, lengths = self._dtype(key, cells), set(map(len, cells))
        if len(lengths) > 1:
            return array_of_arrays([np.array(cell, dtype) for cell in cells])
        joined = np.array(cells, dtype)
        return joined[:, 0] if lengths == {1} else joined

    def _dtype(self, key: str, cells: list[list[Any]]) -> Any:
        kinds = {VALUE_TYPES[type(cell[0])] for cell in cells if cell}
        if len(kinds) > 1:
            raise TfrecError(
                f'"{key}" is {" and ".join(sorted(kinds))} within a batch; '
                "tfrec verify --deep names the records"
            )
        return NUMPY_DTYPES.get(kinds.pop() if kinds else self._type(key), object)


def _refuse_other_shapes(spec: FeatureSpec, cells: list[Array]) -> None:
    """Records may differ in their number of frames."""
    rank = len(spec.layout.shape) if spec.layout else 2 if spec.role == "mask" else 3
    if len(shapes := {one.shape[-rank:] for one in cells if one.dtype != object}) > 1:
        raise TfrecError(
            f'"{spec.key}" differs in shape within a batch ({some_of(sorted(shapes), 3)}); '
            "pass resize=, or color="
        )
