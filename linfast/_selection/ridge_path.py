"""Ridge for many alphas from one decomposition, and its exact leave-one-out residuals."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from linfast._moments import Moments
from linfast._penalty import Penalty
from linfast._rows import ArrayRows, Rows
from linfast._solvers.direct import solve_direct
from linfast._threads import blas_for_factorising, interruptibly
from linfast._typing import Array

BAND = 1e7  # one decomposition serves alphas up to this many times its own, at the cost of as many digits
FAR_OFF = 1 - 1e-6  # the share of a shifted column's sum of squares that is just its mean


class Spectrum(NamedTuple):
    """inv(Gram + alpha P) = vectors diag(gains[:, k]) vectors', for the alphas at `positions` in the grid."""

    positions: Array
    vectors: Array
    gains: Array
    coefs: Array  # (alphas, width, targets), for the shifted columns


def _diagonalised(basis: Array, penalty: Penalty) -> tuple[Array, Array]:
    shares, rotation = np.linalg.eigh(basis.T @ penalty.times(basis))
    return shares, basis @ rotation


def spectra(rows: Rows, moments: Moments, unit: Penalty, alphas: Array) -> Iterator[Spectrum]:
    """The penalty is diagonalised in a basis where the Hessian is the identity, so no column's units matter."""
    left = np.argsort(alphas)
    left = left[alphas[left] > 0]
    while len(left):
        least = alphas[left[0]]
        positions, left = left[alphas[left] <= BAND * least], left[alphas[left] > BAND * least]
        penalty = unit.scaled(least)
        coef, (basis, *_), _ = solve_direct(rows, moments, penalty)
        with blas_for_factorising(2 * rows.width, rows.n_jobs):
            shares, vectors = interruptibly(_diagonalised, basis, penalty)
        growth = alphas[positions] / least - 1
        gains = 1 / (1 + np.outer(shares, growth))
        # At the least alpha's refined solution, another alpha's gradient is just the added penalty's: it is exact.
        changes = vectors @ ((gains * growth).T[:, :, None] * (vectors.T @ penalty.times(coef)))
        yield Spectrum(positions, vectors, gains, rows.shifted(coef) - changes)


def ridge_path(rows: Rows, moments: Moments, unit: Penalty, alphas: Array, metric: Array | None = None) -> Array:
    """Coefficients for the shifted columns, as (alphas, width, targets). `unit` is the penalty at an alpha of 1."""
    gram = moments.gram
    if (
        isinstance(rows, ArrayRows)
        and rows.is_shifted
        and (gram[0, 1:] ** 2 > FAR_OFF * gram[0, 0] * gram.diagonal()[1:]).any()
    ):
        # The shift of all rows is far from these ones, as when a column is constant outside one fold.
        own = rows.recentred()
        coefs = _path(own, Moments.of(own), unit, alphas, metric)
        coefs[:, 0] += (rows.shift - own.shift) @ coefs
        return coefs
    return _path(rows, moments, unit, alphas, metric)


def _path(rows: Rows, moments: Moments, unit: Penalty, alphas: Array, metric: Array | None) -> Array:
    coefs = np.empty((len(alphas), *moments.origin.shape))
    is_direct = (alphas == 0) | (len(alphas) < 3)
    for position in np.flatnonzero(is_direct):
        coefs[position] = rows.shifted(solve_direct(rows, moments, unit.scaled(alphas[position]), metric=metric).coef)
    for spectrum in spectra(rows, moments, unit, np.where(is_direct, 0, alphas)):
        coefs[spectrum.positions] = spectrum.coefs
    return coefs
