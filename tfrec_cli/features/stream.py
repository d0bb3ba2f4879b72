"""One stream of an episode, such as its actions, or a value of the whole episode."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

from tfrec_cli.core.errors import SampleError
from tfrec_cli.core.sample import Array, Label
from tfrec_cli.core.text import as_bytes
from tfrec_cli.features.kind import Conversion, ConvertSettings, Encoded, FeatureKind
from tfrec_cli.features.spec import COLUMN, FeatureSpec
from tfrec_cli.features.tensorlayout import Sides, TensorLayout

FILES, VIDEO = "image files", "video frames"  # in place of a dtype
# From here on, float32 has less than three decimals, and clocks' times would run together.
BEYOND_FLOAT32 = 1 << 14


class StreamFormat(NamedTuple):
    """What one step holds, or the episode if it is not `per_step`."""

    dtype: str  # NumPy's name, "string", FILES or VIDEO
    shape: Sides = ()
    per_step: bool = True
    is_exact: bool = False  # it has numbers that float32 would blur
    conflict: str = ""  # how two episodes differ, if one feature cannot hold both
    origin: str = ""  # the first episode with it

    def __str__(self) -> str:
        sides = " x ".join(str(side or "any") for side in self.shape)
        return f"{sides} {self.dtype}{' once' * (not self.per_step)} in {self.origin}".strip()

    def merged(self, other: "StreamFormat") -> "StreamFormat":
        import numpy as np

        dtypes, conflict = {self.dtype, other.dtype}, self.conflict or f"{self}, and {other}"
        are_numbers = dtypes.isdisjoint(("string", FILES, VIDEO))
        is_alike = (len(self.shape), self.per_step) == (len(other.shape), other.per_step)
        if not (is_alike and (are_numbers or (len(dtypes), self.shape) == (1, other.shape))):
            return self._replace(conflict=conflict)
        shape = tuple(a if a == b else None for a, b in zip(self.shape, other.shape, strict=True))
        dtype = np.result_type(*dtypes).name if are_numbers else self.dtype
        varies = shape != self.shape and not self.conflict
        origin = conflict if varies and None not in self.shape else self.origin
        return self._replace(
            dtype=dtype, shape=shape, is_exact=self.is_exact or other.is_exact, origin=origin
        )


class StreamKind(FeatureKind):
    """A sample's value is an array or a list, with the steps first. It may be Deferred."""

    def declared(self, details: StreamFormat, source: int) -> Self:
        return super().declared(self.details.merged(details) if self.details else details, source)

    @property
    def layout(self) -> TensorLayout:
        """That of one step. Trainers read plain lists, so only what these cannot hold is bytes."""
        dtype, shape, _, is_exact, *_ = self.details
        dtype = "float32" if "float" in dtype and not is_exact else dtype
        return TensorLayout(
            self.name, dtype, shape, "bytes" if is_exact or None in shape else "none"
        )

    def identity(self, value: Any, name_of: Callable[[Label], str]) -> Any:
        """A video's frames go by the other streams of their episode."""
        return value if isinstance(value, list | str | int | float) else None

    def describe(self, settings: ConvertSettings, *, optional: bool) -> dict[str, FeatureSpec]:
        own = FeatureSpec(COLUMN, self.layout.value_type, COLUMN, is_list=True, optional=optional)
        return {COLUMN: own}

    def encode(self, value: Any, conversion: Conversion) -> Encoded:
        import numpy as np

        layout = self.layout
        if layout.dtype == "string":
            texts = np.array(value, object).ravel()
            return {COLUMN: [one if isinstance(one, bytes) else as_bytes(one) for one in texts]}
        given = np.asarray(value)
        with np.errstate(over="ignore"):
            array = given.astype(np.dtype(layout.dtype).newbyteorder("<"), copy=False)
        if (layout.dtype, given.dtype.itemsize) == ("float32", 8):
            self._account_for_rounding(given, array, conversion)
        if layout.encoding == "bytes":
            return {
                COLUMN: [one.tobytes() for one in (array if self.details.per_step else [array])]
            }
        numbers = array if array.dtype.kind == "f" else array.astype(np.int64)
        return {COLUMN: numbers.ravel().tolist()}

    def _account_for_rounding(self, given: Array, rounded: Array, conversion: Conversion) -> None:
        import numpy as np

        changed = given[np.isfinite(given) & (given != rounded)]
        if len(changed) and (largest := abs(changed).max()) >= BEYOND_FLOAT32 << 6:
            message = (
                f'"{self.name}" holds {largest:g}, which the float32 of its first steps would blur'
            )
            raise SampleError(message, "does-not-fit")
        conversion.omit("exact float64 arrays", len(changed) > 0)
