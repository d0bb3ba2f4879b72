"""The name for any NumPy array, apart from `pixels` so that using it does not import Pillow."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
