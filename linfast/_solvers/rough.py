"""A float32 Cholesky factor of a rough Gram, which serves to precondition at a fraction of an exact one's cost."""

from typing import NamedTuple

import numpy as np

from linfast._kernels import kernels
from linfast._threads import threads_for
from linfast._typing import Array

ROUGH_FROM = 96  # columns
# The inverse of the scaled matrix's least eigenvalue, up to which a step gains at least a digit.
MOST_WEAKNESS = 3e4


class RoughFactor(NamedTuple):
    """Has what solvers use of a `Factor`."""

    cholesky: kernels.RoughCholesky
    rank: int
    inflation: float
    null: None = None
    root: None = None

    def solve(self, gradient: Array) -> Array:
        return self.cholesky.solve(gradient.reshape(self.rank, -1)).reshape(gradient.shape)


def rough_factor(
    gram: Array, added_diagonal: Array, n_jobs: int | None, most_weakness: float = MOST_WEAKNESS
) -> RoughFactor | None:
    """None if the matrix is too small to gain by it, or has a direction too weak for its rounding."""
    size = len(gram)
    if size < ROUGH_FROM:
        return None
    gram = gram if gram.strides[1] == gram.itemsize else np.ascontiguousarray(gram.T)
    try:
        cholesky = kernels.RoughCholesky(gram, added_diagonal, threads_for(size**3 / 4000, n_jobs))
    except FloatingPointError:
        return None
    # Inverse iteration, from two starts without pattern, finds the weakest direction.
    lengths = np.sqrt(gram.diagonal() + added_diagonal)[:, None]
    weakest = np.sin(np.arange(1.0, 2 * size + 1) ** 2).reshape(size, 2)
    for _ in range(2):
        weakest = lengths * cholesky.solve(lengths * weakest / np.linalg.norm(weakest, axis=0))
    weakness = np.linalg.norm(weakest, axis=0)
    if not weakness.max() < most_weakness:
        return None
    return RoughFactor(cholesky, size, float((weakest**2 / weakness).max()))
