"""A Gram matrix whose last columns are the levels of one category, so that their own block is diagonal."""

from typing import NamedTuple

import numpy as np

from linfast._typing import Array


class Arrow(NamedTuple):
    head: Array  # among the other columns
    cross: Array  # (levels, other columns)
    tail: Array  # the levels' diagonal

    @classmethod
    def of(cls, packed: Array) -> Arrow:
        """From the kernel's (width, other columns + 1) array, where the diagonal takes the last place."""
        size = packed.shape[1] - 1
        return cls(packed[:size, :size], packed[size:, :size], packed[size:, size])

    def diagonal(self) -> Array:
        return np.concatenate([self.head.diagonal(), self.tail])
