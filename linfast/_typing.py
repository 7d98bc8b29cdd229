"""Names for the types that cross modules."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a dense array or a SciPy sparse matrix; SciPy ships no types for the latter
