"""Cholesky factors of large matrices, a block at a time: one LAPACK call would be deaf to Ctrl-C for too long."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from linfast._kernels import cholesky
from linfast._typing import Array

WHOLE = 1200  # up to here, one call
PANEL, STRIP = 384, 1024


def _strips(start: int, stop: int, size: int = STRIP) -> list[slice]:
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def inverse_root(gram: Array, added_diagonal: Array) -> tuple[Array, float]:
    """As in src/cholesky.pyx."""
    if len(gram) <= WHOLE:
        return cholesky.inverse_root(gram, added_diagonal)
    root = np.zeros(gram.shape)
    for panel in _strips(0, len(gram), PANEL):
        done = _strips(0, panel.start)
        overlap = np.empty((panel.start, panel.stop - panel.start))
        for strip in done:
            overlap[strip] = root[: strip.stop, strip].T @ gram[: strip.stop, panel]
        own, inflation = cholesky.inverse_root(gram[panel, panel] - overlap.T @ overlap, added_diagonal[panel])
        if inflation == np.inf:
            return root, inflation
        root[panel, panel], overlap = own, -overlap @ own
        for strip in done:
            root[strip, panel] = root[strip, strip.start : panel.start] @ overlap[strip.start :]
    return root, float((np.einsum("ij,ij->i", root, root) * (gram.diagonal() + added_diagonal)).max())


def pivoted_root(gram: Array, scales: Array, resolution: float) -> tuple[Array, Array]:
    """Rows R and an order with R'R = gram[order][:, order], up to pivots below resolution * scales**2."""
    scaled, size = gram / scales / scales[:, None], len(gram)
    if 0 < size <= WHOLE:
        triangle, order = _pivoted(scaled, resolution)
        return triangle * scales[order], order
    rows = np.zeros((size, size))
    accepted: list[int] = []
    deferred: list[int] = []
    for strip in _strips(0, size):
        rank = len(accepted)
        rest = scaled[strip] - rows[:rank, strip].T @ rows[:rank]
        triangle, order = _pivoted(rest[:, strip].copy(), resolution)
        good = order[: len(triangle)]
        if len(good):
            rows[rank : rank + len(good)] = solve_triangular(triangle[:, : len(good)], rest[good], trans="T")
        accepted += (strip.start + good).tolist()
        deferred += (strip.start + order[len(good) :]).tolist()
    order = np.array(accepted + deferred, np.intp)
    return np.triu(rows[: len(accepted), order]) * scales[order], order


def _pivoted(scaled: Array, resolution: float) -> tuple[Array, Array]:
    # LAPACK always takes the first pivot, however small.
    is_all_weak = not scaled.diagonal().max() > resolution
    triangle, order, rank, _ = lapack.dpstrf(scaled.T, tol=resolution, overwrite_a=True)
    return (triangle[:0], np.arange(len(scaled))) if is_all_weak else (np.triu(triangle[:rank]), order - 1)


def divided_by(matrix: Array, triangle: Array) -> Array:
    """matrix @ inv(triangle), for an upper triangle."""
    quotient = np.empty(matrix.shape)
    for strip in _strips(0, len(triangle), PANEL):
        rest = matrix[:, strip] - quotient[:, : strip.start] @ triangle[: strip.start, strip]
        quotient[:, strip] = solve_triangular(triangle[strip, strip], rest.T, trans="T", check_finite=False).T
    return quotient
