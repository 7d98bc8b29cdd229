"""A rank-revealing inverse of a Hessian, as accurate as a QR factorisation of the rows.

Cholesky on a Gram matrix squares the condition number, so it resolves only the directions that stand well
clear of the Gram's rounding. The others are made orthogonal to those, measured again on the rows themselves
with one Hessian product, and factorised in their turn. This is blocked Cholesky QR with reorthogonalisation,
applied to the weak directions alone: a well-conditioned problem pays nothing, and X is never copied.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from linfast._kernels import Loss
from linfast._penalty import Penalty
from linfast._rows import Rows
from linfast._rows.arrow import Arrow
from linfast._solvers.arrow import factorise_arrow
from linfast._solvers.rough import MOST_WEAKNESS, RoughFactor, rough_factor
from linfast._solvers.triangles import divided_by, inverse_root, pivoted_root
from linfast._threads import blas_for_factorising
from linfast._typing import Array

EPS = float(np.finfo(np.float64).eps)
# A direction counts as resolved while this share of its squared length is its own.
RESOLUTION = {False: 1e-6, True: 1e-4}  # by whether the Gram is a rough one
MOST_ROUNDS = 8  # each round reaches further down by the resolution, so this passes float64's range


class Factor(NamedTuple):
    basis: Array  # (width, rank), orthonormal under the Hessian, so that basis @ basis.T inverts it
    inflation: float  # the largest variance inflation, which estimates the scaled condition number
    null: Array | None = None  # (width, width - rank): the directions lost in the rounding of the data
    root: Array | None = None  # (rank, width) with root.T @ root the Hessian; only if Cholesky fell short

    @property
    def rank(self) -> int:
        return self.basis.shape[1]

    def solve(self, gradient: Array) -> Array:
        return self.basis.dot(self.basis.T.dot(gradient))


def is_ill_conditioned(factor: Any) -> bool:
    """Whether the rounding of the rows may reach half the digits of a solution."""
    return factor.null is not None or factor.inflation > 1e8


def gram_times(rows: Rows, directions: Array) -> Array:
    """X'SX times the directions: the squared loss's gradient, were every target zero."""
    return rows.without_targets().sweep(directions, Loss.SQUARED, directions.shape[1]).gradient


def sum_rounding(rows: Rows) -> float:
    """Of a sum over the rows. Equal terms round alike, so it grows with their number: of sparse values, or of tiles."""
    return EPS * (16 + rows.n_rows / (8 if rows.n_stored else 2048))


def rounding_noise(rows: Rows, gram: Any, precision: float | Array) -> Array:
    """For each column, the length of the error that storing it and multiplying by it may have left."""
    lengths = np.sqrt(gram.diagonal())
    return 2 * precision * (lengths + lengths.item(0) * abs(rows.shift)) + sum_rounding(rows) * lengths


def cholesky(rows: Rows, gram: Array, penalty: Penalty) -> tuple[Array, float]:
    """A factor's basis and inflation, as far as the Gram alone can tell them."""
    with blas_for_factorising(len(gram), rows.n_jobs):
        if penalty.operator is None:
            return inverse_root(gram, penalty.diagonal)
        return inverse_root(gram + penalty.matrix(), np.zeros(len(gram)))


def factorise_roughly(
    rows: Rows, gram: Any, penalty: Penalty, most_weakness: float = MOST_WEAKNESS
) -> RoughFactor | None:
    """For a Gram that only has to precondition, if no direction of it can be lost in the rounding of the data."""
    if isinstance(gram, Arrow):
        return None
    diagonal = penalty.diagonal
    if penalty.operator is not None:
        gram, diagonal = gram + penalty.matrix(), 0 * diagonal
    if not penalty.strength:
        blur = np.sum(rounding_noise(rows, gram, rows.precisions) ** 2 / np.maximum(gram.diagonal(), 1e-300))
        most_weakness = min(most_weakness, 0.01 / max(blur, 1e-300))
    return rough_factor(gram, diagonal, rows.n_jobs, most_weakness)


def factorise(
    rows: Rows,
    gram: Any,
    penalty: Penalty,
    times: Callable[[Array], Array],
    resolution: float = RESOLUTION[False],
    noise: Array | None = None,
) -> Any:
    """A Factor of gram + penalty, or its like for an Arrow. `times` multiplies by the Gram through the rows."""
    # A penalised optimum is unique for the data as given, however coarsely they were rounded.
    precision = EPS if penalty.strength else rows.precisions
    if not isinstance(gram, Arrow):
        basis, inflation = cholesky(rows, gram, penalty)
        if inflation * resolution < 1 and penalty.strength:
            return Factor(basis, inflation)
    noise = rounding_noise(rows, gram, precision) if noise is None else noise
    if isinstance(gram, Arrow):
        lengths, own_noise = np.sqrt(gram.diagonal() + penalty.diagonal), noise[: len(gram.head)]

        def factorise_head(head: Array, squares: Array, times: Callable[[Array], Array]) -> Factor:
            return _by_rounds(head, squares, times, resolution, own_noise, sum_rounding(rows))

        return factorise_arrow(gram, penalty, times, factorise_head, lambda null: _without_dust(null, lengths, noise))
    if inflation * resolution < 1 and max(noise.dot(abs(basis)).tolist()) < 1:
        return Factor(basis, inflation)
    del basis
    hessian = gram + penalty.matrix()
    with blas_for_factorising(len(gram), rows.n_jobs):
        return _by_rounds(
            hessian, hessian.diagonal(), lambda v: times(v) + penalty.times(v), resolution, noise, sum_rounding(rows)
        )


def _by_rounds(
    hessian: Array, squares: Array, times: Callable[[Array], Array], resolution: float, noise: Array, rounding: float
) -> Factor:
    """`squares` is the diagonal that the Hessian's rounding is relative to."""
    width = len(hessian)
    basis, root, nulls = np.empty((width, 0)), np.empty((0, width)), []
    # Each pending direction is one of the original columns, less parts of the accepted directions.
    columns, pending = np.arange(width), np.eye(width)
    inner, lengths, floors = hessian, np.sqrt(squares), noise**2
    doubts = floors
    for _ in range(MOST_ROUNDS):
        # Stretching a direction's scale by its noise defers it until the cleaner ones have had their turn.
        scales = np.sqrt(np.maximum(squares, doubts / resolution))
        is_null = abs(inner.diagonal()) <= floors  # a negative length is a measurement that is still too coarse
        nulls.append(pending[:, is_null])
        live = np.flatnonzero(~is_null)
        triangle, order = pivoted_root(inner[np.ix_(live, live)], scales[live], resolution)
        order, rank = live[order], len(triangle)
        accepted = divided_by(pending[:, order[:rank]], triangle[:, :rank])
        new_rows = np.zeros((rank, width))
        new_rows[:, columns[order]] = triangle
        basis, root = np.c_[basis, accepted], np.r_[root, new_rows]
        columns, pending = columns[order[rank:]], pending[:, order[rank:]] - accepted @ triangle[:, rank:]
        if not len(columns):
            break
        products = times(np.ascontiguousarray(pending))
        inner, overlap = pending.T @ products, basis.T @ products
        # Of the two estimates of each entry, the one through the shorter direction's product is the better.
        squares = abs(inner.diagonal())
        inner = np.where(squares[:, None] >= squares, inner, inner.T) - overlap.T @ overlap
        pending = pending - basis @ overlap
        root[:, columns] += overlap
        # A measurement is uncertain by the rounding of the direction's terms, times the direction's own length.
        blur = 2 * rounding * (lengths @ abs(pending))
        floors = np.maximum(((noise[:, None] * pending) ** 2).sum(axis=0), blur**2)
        doubts = np.maximum(floors, blur * np.sqrt(squares))
    null = np.concatenate([*nulls, pending], axis=1)
    inflation = float(((lengths[:, None] * basis) ** 2).sum(axis=1).max(initial=1))
    return Factor(basis, inflation, _without_dust(null, lengths, noise) if null.size else None, root)


def _without_dust(null: Array, lengths: Array, noise: Array) -> Array:
    """Zero the entries that only rounding put there: in other units they could outweigh the real ones."""
    shares = abs(null) * lengths[:, None]
    dust = np.maximum(1e-11 * shares.max(axis=0), np.minimum(noise @ abs(null), 1e-3 * shares.max(axis=0)))
    return np.where(shares < dust, 0, null) + np.where(lengths[:, None] == 0, null, 0) * (dust > 0)
