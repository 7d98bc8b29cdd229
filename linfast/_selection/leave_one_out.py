"""Each row's exact residual under ridge fitted to all the others, with more rows than columns."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from linfast._moments import Moments
from linfast._penalty import Penalty
from linfast._rows import ArrayRows, Chunk, Rows
from linfast._selection.ridge_path import spectra
from linfast._threads import blas_for_factorising
from linfast._typing import Array

VALUES_AT_ONCE = 1 << 18
LEAST_REMAINING = 1e-9  # of 1 − leverage; below this it is mostly rounding, and the row is called lone


def left_out_residuals(
    rows: Rows, moments: Moments, unit: Penalty, alphas: Array, consume: Callable[[Chunk, Array], Any]
) -> Any:
    """Sum `consume` over chunks, given each row's residual without that row as (rows, alphas, targets)."""
    bands = list(spectra(rows, moments, unit, alphas))

    def residuals_of(known: dict[int, Array], chunk: Chunk) -> tuple[Any, list[int]]:
        targets, weights = chunk.take(chunk.rows.targets).reshape(chunk.stop - chunk.start, 1, -1), chunk.weights()
        residuals, lone = np.empty((len(targets), len(alphas), targets.shape[2])), []
        for spectrum in bands:
            rotated = chunk.predict(spectrum.vectors)
            squares = ArrayRows(np.square(rotated, out=rotated), intercept=False, n_jobs=chunk.threads)
            remaining = 1 - weights[:, None] * squares.predict(spectrum.gains)
            fitted = chunk.predict(np.hstack(list(spectrum.coefs))).reshape(len(targets), len(spectrum.coefs), -1)
            residuals[:, spectrum.positions] = (targets - fitted) / remaining.clip(1e-16)[:, :, None]
            lone += (chunk.start + np.flatnonzero(remaining[:, 0] < LEAST_REMAINING)).tolist()
        for row in filter(range(chunk.start, chunk.stop).__contains__, known):
            residuals[row - chunk.start] = known[row]
        return consume(chunk, residuals), lone

    most_rows = max(512, VALUES_AT_ONCE // (rows.width + len(alphas)))
    summed = partial(rows.reduce, cycles=rows.pass_cycles(rows.width), most_rows=most_rows)
    total, found = summed(partial(residuals_of, {}))
    if not found or not isinstance(rows, ArrayRows):
        return total
    lone = np.unique(found)[: rows.target_spread().n_rows - 1]  # some other row must settle the intercept
    known = dict(zip(lone.tolist(), _lone_residuals(rows, lone, unit, alphas), strict=True))
    return summed(partial(residuals_of, known))[0]


def _lone_residuals(rows: ArrayRows, lone: Array, unit: Penalty, alphas: Array) -> Array:
    """Fit the other rows, and take that as the prior of a dual over these, in which nothing cancels."""
    others = rows.subset(np.delete(np.arange(rows.n_rows), lone)).recentred()
    chunk = Chunk(rows.with_shift(others.shift * others.intercept).subset(lone), 0, len(lone), 1)
    targets = chunk.take(rows.targets).reshape(len(lone), -1)
    residuals = np.empty((len(lone), len(alphas), targets.shape[1]))
    for spectrum in spectra(others, Moments.of(others), unit, alphas):
        rotated = chunk.predict(spectrum.vectors)
        for position, gains, coef in zip(spectrum.positions, spectrum.gains.T, spectrum.coefs, strict=True):
            # The root of the rows' covariance, from its factors: forming it would drown all but their largest part.
            factors = np.c_[rotated * np.sqrt(gains), np.diag(chunk.weights() ** -0.5)].T
            with blas_for_factorising(len(factors), rows.n_jobs):
                root = np.linalg.inv(np.linalg.qr(factors[np.argsort(-abs(factors).max(axis=1))], mode="r"))
                multipliers = root @ (root.T @ (targets - chunk.predict(coef)))
            residuals[:, position] = multipliers / np.square(root).sum(axis=1)[:, None]
    return residuals
