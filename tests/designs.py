"""Awkward columns, each made from independent normal ones."""

import numpy as np
import pytest


def plain(rng, X):
    return X


def unscaled(rng, X):
    return (X + rng.uniform(0, 100, X.shape[1])) * 10.0 ** rng.uniform(-4, 6, X.shape[1])


def heavy_tails(rng, X):
    return rng.standard_cauchy(X.shape)


def wild_rows(rng, X):
    X[::500] *= 1e4
    return X


def rare_flags(rng, X):
    return np.c_[X[:, :10], (rng.uniform(size=X.shape) < 0.01)[:, 10:]]


def every_level(rng, X):
    return np.c_[X[:, 20:], np.eye(20)[rng.integers(0, 20, len(X))]]


def repeated_and_constant(rng, X):
    X[:, 1], X[:, 2], X[:, 3] = 3 * X[:, 0], 7, X[:, 4] - X[:, 5]
    return X


def close_to(gap):
    def nearly_dependent(rng, X):
        X[:, 1::7] = X[:, :1] + gap * X[:, 1::7]
        return X

    return pytest.param(nearly_dependent, id=f"within {gap}")


DESIGNS = [plain, unscaled, heavy_tails, wild_rows, rare_flags, every_level, repeated_and_constant]
DESIGNS += map(close_to, [3e-2, 1e-2, 3e-3, 1e-4])
