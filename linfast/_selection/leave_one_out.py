"""Each row's exact residual under ridge fitted to all the others, with more rows than columns."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from linfast._moments import Moments
from linfast._penalty import Penalty
from linfast._rows import ArrayRows, Chunk, Rows
from linfast._rows.partitioned import PartitionedRows
from linfast._selection.ridge_path import spectra
from linfast._solvers.triangles import inverse_root
from linfast._threads import blas_for_factorising
from linfast._typing import Array

VALUES_AT_ONCE = 1 << 18
LEAST_REMAINING = 1e-11  # of 1 − leverage; below this it is mostly rounding, and the row is called lone
MOST_INFLATION = 1e8
Place = tuple[int, int]  # a batch, and a row in it


def left_out_residuals(
    rows: Rows, moments: Moments, unit: Penalty, alphas: Array, consume: Callable[[Chunk, Array], Any]
) -> Any:
    """Sum `consume` over chunks, given each row's residual without that row as (rows, alphas, targets)."""
    bands = [(spectrum, np.hstack(list(spectrum.coefs))) for spectrum in spectra(rows, moments, unit, alphas)]
    order = np.concatenate([spectrum.positions for spectrum, _ in bands])
    is_in_order = (order[1:] > order[:-1]).all()

    def residuals_of(known: dict[Place, Array], redone: Array, chunk: Chunk) -> tuple[Any, list, Array]:
        """Also the lone rows, and how many there are in each alpha's band."""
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
            # A band's last alpha has as many digits fewer than its first as it is larger.
            least, most = alphas[spectrum.positions[[0, -1]]]
            picks = np.flatnonzero(remaining[:, -1] < LEAST_REMAINING * most / least)
            lone += [_copy_of_row(chunk.rows, row) for row in (chunk.start + picks).tolist()]
            counts[spectrum.positions] = len(picks)
        residuals = np.concatenate(pieces, axis=1) if len(pieces) > 1 else pieces[0]
        residuals = residuals if is_in_order else residuals.take(np.argsort(order), axis=1)
        for (batch, row), values in known.items():
            if batch == chunk.rows.batch and chunk.start <= row < chunk.stop:
                residuals[row - chunk.start, redone] = values
        return consume(chunk, residuals), lone, counts

    n_results = len(alphas) * len(rows.target_shift)
    most_rows = max(min(512, 16 + rows.width // 2), VALUES_AT_ONCE // (rows.width + n_results))
    summed = partial(rows.reduce, cycles=rows.pass_cycles(rows.width + n_results), most_rows=most_rows)
    total, found, counts = summed(partial(residuals_of, {}, np.zeros(0, int)))
    if not found:
        return total
    # Some other row must settle the intercept.
    places, copies = zip(*sorted(dict(found).items())[: rows.target_spread().n_rows - 1], strict=True)
    redone, others = np.flatnonzero(counts), _without(rows, places)
    known = dict(zip(places, _lone_residuals(others, np.array(copies), unit, alphas[redone]), strict=True))
    return summed(partial(residuals_of, known, redone))[0]


def _copy_of_row(rows: ArrayRows, row: int) -> tuple[Place, Array]:
    """Its unshifted columns, its targets and its weight."""
    one = Chunk(rows, row, row + 1, 1)
    columns = one.as_rows().with_shift(None).replace(targets=None, weights=None).materialise()
    return (rows.batch, row), np.r_[columns[0], one.take(rows.targets).ravel(), one.weights()]


def _is_elsewhere(places: tuple[Place, ...], batch: int, rows: ArrayRows) -> Array:
    return ~np.isin(np.arange(rows.n_rows), [row for own, row in places if own == batch])


def _without(rows: Rows, places: tuple[Place, ...]) -> Rows:
    if isinstance(rows, PartitionedRows):
        return rows.selecting(partial(_is_elsewhere, places), rows.n_rows - len(places))
    assert isinstance(rows, ArrayRows)
    return rows.subset(np.flatnonzero(_is_elsewhere(places, rows.batch, rows))).recentred()


def _lone_residuals(others: Rows, copies: Array, unit: Penalty, alphas: Array) -> Array:
    """Fit the other rows, and take that as the prior of a dual over these, in which nothing cancels."""
    columns, targets, weights = copies[:, : others.width] - others.shift, copies[:, others.width : -1], copies[:, -1]
    residuals = np.empty((len(copies), len(alphas), targets.shape[1]))
    for spectrum in spectra(others, Moments.of(others), unit, alphas):
        with blas_for_factorising(len(copies), others.n_jobs):
            rotated = columns @ spectrum.vectors
            for position, gains, coef in zip(spectrum.positions, spectrum.gains.T, spectrum.coefs, strict=True):
                root = _precision_root(rotated * np.sqrt(gains), 1 / weights)
                multipliers = root @ (root.T @ (targets - columns @ coef))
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
