"""Names for the types that cross modules."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
type Matrix = Any  # a dense array or a SciPy sparse matrix; SciPy ships no types for the latter
