"""Each row's exact residual under ridge fitted to all the others, with more rows than columns."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from linfast._moments import Moments
from linfast._penalty import Penalty
from linfast._rows import ArrayRows, Chunk, Rows
from linfast._selection.ridge_path import spectra
from linfast._solvers.triangles import inverse_root
from linfast._threads import blas_for_factorising
from linfast._typing import Array

VALUES_AT_ONCE = 1 << 18
LEAST_REMAINING = 1e-11  # of 1 − leverage; below this it is mostly rounding, and the row is called lone
MOST_INFLATION = 1e8


def left_out_residuals(
    rows: Rows, moments: Moments, unit: Penalty, alphas: Array, consume: Callable[[Chunk, Array], Any]
) -> Any:
    """Sum `consume` over chunks, given each row's residual without that row as (rows, alphas, targets)."""
    bands = [(spectrum, np.hstack(list(spectrum.coefs))) for spectrum in spectra(rows, moments, unit, alphas)]
    order = np.concatenate([spectrum.positions for spectrum, _ in bands])
    is_in_order = (order[1:] > order[:-1]).all()

    def residuals_of(known: dict[int, Array], redone: Array, chunk: Chunk) -> tuple[Any, list[int], Array]:
        """Also the lone rows, and how many there are at each alpha."""
        targets, weights = chunk.take(chunk.rows.targets).reshape(chunk.stop - chunk.start, 1, -1), chunk.weights()
        pieces, lone, counts = [], [], np.zeros(len(alphas))
        for spectrum, coefs in bands:
            rotated = chunk.predict(spectrum.vectors)
            squares = ArrayRows(np.square(rotated, out=rotated), intercept=False, n_jobs=chunk.threads)
            remaining = 1 - weights[:, None] * squares.predict(spectrum.gains)
            piece = chunk.predict(coefs).reshape(len(targets), len(spectrum.coefs), -1)
            np.subtract(targets, piece, out=piece)
            piece *= 1 / remaining.clip(1e-16)[:, :, None]
            pieces.append(piece)
            picks = np.flatnonzero(remaining[:, 0] < LEAST_REMAINING)  # a band's first alpha is its least
            lone += (chunk.start + picks).tolist()
            counts[spectrum.positions] = (remaining[picks] < LEAST_REMAINING).sum(axis=0)
        residuals = np.concatenate(pieces, axis=1) if len(pieces) > 1 else pieces[0]
        residuals = residuals if is_in_order else residuals.take(np.argsort(order), axis=1)
        for row in filter(range(chunk.start, chunk.stop).__contains__, known):
            residuals[row - chunk.start, redone] = known[row]
        return consume(chunk, residuals), lone, counts

    n_results = len(alphas) * len(rows.target_shift)
    most_rows = max(min(512, 16 + rows.width // 2), VALUES_AT_ONCE // (rows.width + n_results))
    summed = partial(rows.reduce, cycles=rows.pass_cycles(rows.width + n_results), most_rows=most_rows)
    total, found, counts = summed(partial(residuals_of, {}, np.zeros(0, int)))
    if not found or not isinstance(rows, ArrayRows):
        return total
    lone = np.unique(found)[: rows.target_spread().n_rows - 1]  # some other row must settle the intercept
    redone = np.flatnonzero(counts)
    known = dict(zip(lone.tolist(), _lone_residuals(rows, lone, unit, alphas[redone]), strict=True))
    return summed(partial(residuals_of, known, redone))[0]


def _lone_residuals(rows: ArrayRows, lone: Array, unit: Penalty, alphas: Array) -> Array:
    """Fit the other rows, and take that as the prior of a dual over these, in which nothing cancels."""
    others = rows.subset(np.delete(np.arange(rows.n_rows), lone)).recentred()
    chunk = Chunk(rows.with_shift(others.shift * others.intercept).subset(lone), 0, len(lone), 1)
    targets = chunk.take(rows.targets).reshape(len(lone), -1)
    residuals = np.empty((len(lone), len(alphas), targets.shape[1]))
    for spectrum in spectra(others, Moments.of(others), unit, alphas):
        rotated = chunk.predict(spectrum.vectors)
        for position, gains, coef in zip(spectrum.positions, spectrum.gains.T, spectrum.coefs, strict=True):
            with blas_for_factorising(len(lone), rows.n_jobs):
                root = _precision_root(rotated * np.sqrt(gains), 1 / chunk.weights())
            multipliers = root @ (root.T @ (targets - chunk.predict(coef)))
            residuals[:, position] = multipliers / np.square(root).sum(axis=1)[:, None]
    return residuals


def _precision_root(factors: Array, noise: Array) -> Array:
    """R, where R R' inverts factors factors' + diag(noise)."""
    root, inflation = inverse_root(factors @ factors.T, noise)
    if inflation < MOST_INFLATION:
        return root
    # Rows that share a huge value would lose all else in the product.
    stacked = np.c_[factors, np.diag(np.sqrt(noise))].T
    return np.linalg.inv(np.linalg.qr(stacked[np.argsort(-abs(stacked).max(axis=1))], mode="r"))
