"""The order of the rows in an epoch."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import chisquare

from linfast._kernels import kernels


def shuffled(n_rows, seed, threads=1, among=None):
    X, picks = np.zeros((n_rows, 1)), np.zeros(n_rows if among is None else len(among), np.intp)
    source, block = (kernels.Block(X, None, False, picks=own) for own in (among, picks))
    kernels.shuffle_rows(source, block, seed, threads)
    return picks


@pytest.mark.parametrize("n_rows", [1, 2, 3, 5, 63, 64, 65, 1025, 100_003])
def test_every_row_comes_once_on_any_number_of_threads(n_rows):
    order = shuffled(n_rows, 7)
    assert_array_equal(np.sort(order), np.arange(n_rows))
    assert_array_equal(shuffled(n_rows, 7, threads=5), order)
    assert_array_equal(shuffled(2 * n_rows, 7, among=2 * np.arange(n_rows)), 2 * order)


@pytest.mark.parametrize("n_rows", [2, 3, 7, 20])
def test_any_two_rows_are_as_likely_to_come_first(n_rows):
    firsts = np.array([shuffled(n_rows, seed)[:2] for seed in range(6000)])
    counts = np.bincount(firsts @ [n_rows, 1], minlength=n_rows**2).reshape(n_rows, n_rows)
    assert chisquare(counts[~np.eye(n_rows, dtype=bool)]).pvalue > 1e-4


@pytest.mark.parametrize("lag", [1, 2, 256, 512])
def test_neighbours_are_unrelated(lag):
    order = shuffled(200_000, 1)
    for bins in (order * 30 // len(order), order % 30):
        assert chisquare(np.bincount(30 * bins[lag:] + bins[:-lag])).pvalue > 1e-4
