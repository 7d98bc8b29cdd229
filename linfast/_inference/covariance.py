"""The middle of a sandwich covariance, in the whitened coordinates where its bread is the identity."""

import functools

import numpy as np
import scipy.sparse as sp

from linfast._inference.likelihoods import Likelihood
from linfast._labels import encode_groups
from linfast._moments import Moments
from linfast._rows import ArrayRows, Chunk
from linfast._rows.base import ROWS_AT_ONCE, add
from linfast._typing import Array

COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster")
VALUES_AT_ONCE = 1 << 20


def _rows_at_once(likelihood: Likelihood) -> int:
    return min(ROWS_AT_ONCE, max(1024, VALUES_AT_ONCE // likelihood.basis.shape[2]))


def _scores(likelihood: Likelihood, chunk: Chunk) -> Array:
    """Each row's unweighted gradient."""
    residuals = likelihood.residuals(chunk)
    pairs = zip(likelihood.basis, residuals.T, strict=True)
    return functools.reduce(add, (chunk.predict(np.ascontiguousarray(b)) * r[:, None] for b, r in pairs))


def _gram(values: Array, weights: Array | None, n_jobs: int | None) -> Array:
    return Moments.of(ArrayRows(values, np.zeros(len(values)), weights, intercept=False, n_jobs=n_jobs)).gram


def heteroskedastic(likelihood: Likelihood, leverage_power: int) -> Array:
    """Σ score score' / (1 − leverage)**power over the observations."""
    rows, basis = likelihood.rows, np.ascontiguousarray(likelihood.basis[0])
    # Whitening each row costs two Grams more, and is needed only where whitening the sum would lose digits.
    whitens_rows = len(likelihood.basis) > 1 or not likelihood.is_well_conditioned

    def middle(chunk: Chunk) -> Array:
        weights = chunk.weights()
        factors = weights if likelihood.are_counts else weights**2
        if leverage_power:
            whitened = chunk.predict(basis)
            leverage = np.einsum("ij,ij->i", whitened, whitened) * (1 if likelihood.are_counts else weights)
            if (is_lone := (leverage > 1 - 1e-9) & (weights > 0)).any():
                row = "A row" if rows.is_read_anew else f"Row {chunk.start + is_lone.argmax()}"
                raise ValueError(
                    f"{row} has a leverage of 1: it alone decides a term, as a level's only row does. HC2 and HC3 are "
                    "undefined, and HC0 and HC1 understate that term's error. Drop the row, or merge its level."
                )
            factors = factors / np.where(weights > 0, 1 - leverage, 1) ** leverage_power
        if whitens_rows:
            return _gram(_scores(likelihood, chunk), factors, rows.n_jobs)
        return Moments.of(chunk.as_rows().replace(weights=factors * likelihood.residuals(chunk)[:, 0] ** 2)).gram

    summed = rows.reduce(middle, 3 * rows.gram_cycles(), most_rows=_rows_at_once(likelihood))
    return summed if whitens_rows else basis.T @ summed @ basis


def _by_group(groups: Array, values: Array, weights: Array) -> tuple[Array, Array]:
    labels, codes = encode_groups(groups)
    members = sp.csc_array((weights, codes, np.arange(len(codes) + 1)), shape=(len(labels), len(codes)))
    return labels, members @ values


def clustered(likelihood: Likelihood) -> tuple[Array, int]:
    """Σ score score' over the clusters, and their number."""

    def sums(chunk: Chunk) -> list[tuple[Array, Array]]:
        weights = chunk.weights()
        used = slice(None) if weights.all() else weights > 0
        if not weights.any():
            return []
        return [_by_group(chunk.take(chunk.rows.groups)[used], _scores(likelihood, chunk)[used], weights[used])]

    def joined(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
        labels, values = map(np.concatenate, zip(*parts, strict=True))
        return _by_group(labels, values, np.ones(len(labels)))

    def merge(first: list[tuple[Array, Array]], second: list[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
        # Joining only when the parts have doubled keeps both time and memory linear.
        parts = first + second
        return [joined(parts)] if parts and sum(len(p[0]) for p in parts) > 2 * len(parts[0][0]) else parts

    rows = likelihood.rows
    labels, values = joined(rows.reduce(sums, 2 * rows.gram_cycles(), merge, _rows_at_once(likelihood)))
    if len(labels) < 2:
        raise ValueError("Clustered standard errors need at least 2 groups.")
    return _gram(values, None, rows.n_jobs), len(labels)
