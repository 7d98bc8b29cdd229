"""Data and comparisons that several test modules use."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.testing import assert_allclose

from linfast import reference


def long_csr(X):
    matrix = sp.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


# The forms that the kernels read in place.
LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "C32": lambda X: np.ascontiguousarray(X, np.float32),
    "F32": lambda X: np.asfortranarray(X, np.float32),
    "csr": sp.csr_array,
    "csr32": lambda X: sp.csr_matrix(X, dtype=np.float32),
    "csr64": long_csr,
    "csr64-32": lambda X: long_csr(X.astype(np.float32)),
}


def table(rng, n_rows, n_columns, density=0.7):
    """Columns with some zeros, whose values are exact in float32."""
    X = rng.normal(0.5, 1, (n_rows, n_columns)) * (rng.uniform(size=(n_rows, n_columns)) < density)
    return X.astype(np.float32).astype(np.float64)


def targets_for(rng, X, n_targets=None):
    shape = () if n_targets is None else (n_targets,)
    return X @ rng.normal(size=(X.shape[1], *shape)) + 3 + rng.normal(size=(X.shape[0], *shape))


def labels_for(rng, X, n_classes=2):
    margins = X @ rng.normal(size=(X.shape[1], n_classes))
    margins = (margins - margins.mean(axis=0)) / margins.std(axis=0)
    return (margins + rng.gumbel(size=margins.shape)).argmax(axis=1)


def assert_fit(model, expected, rtol=1e-9):
    """Compare with another model, or with a reference's (coef, intercept)."""
    coef, intercept = expected if isinstance(expected, tuple) else (expected.coef_, expected.intercept_)
    assert_allclose(model.coef_, coef, rtol=rtol, atol=rtol * np.abs(coef).max())
    assert_allclose(model.intercept_, intercept, rtol=rtol, atol=10 * rtol * max(1, np.abs(coef).max()))


def assert_logistic_optimum(model, X, y, weights=None):
    """The promise at the defaults: 1e-6 of the objective, and 1% of a standard error in every direction."""
    X = X.toarray() if sp.issparse(X) else np.asarray(X, float)
    weights = np.ones(len(X)) if weights is None else weights
    means = X.mean(axis=0) * model.fit_intercept
    design, codes = np.c_[np.ones(len(X)), X - means], np.unique(y, return_inverse=True)[1]

    def objective(coef, intercept):
        stacked = np.r_[[intercept + coef @ means], coef.T]
        loss = reference.logistic_loss if len(coef) == 1 else reference.softmax_loss
        value, _, hessian = loss(design, codes, weights, stacked[:, 0] if len(coef) == 1 else stacked)
        penalty = np.r_[np.zeros(len(coef)), np.full(coef.size, 1 / model.C)]
        return stacked.ravel(), value + np.sum(coef**2) / (2 * model.C), hessian + np.diag(penalty)

    best, least, hessian = objective(*reference.newton(X, y, model.C, weights, model.fit_intercept))
    found, value, _ = objective(model.coef_, model.intercept_)
    assert value - least <= 1e-6 * least
    assert (found - best) @ hessian @ (found - best) <= 0.01**2
    assert model.convergence_.converged


def shop_frame(rng, n_rows=600, n_shops=12):
    """Numbers, text and a flag; then the targets `sales`, `churn` and `tier`, and a `weight`."""
    frame = pd.DataFrame(
        {
            "price": rng.uniform(1e4, 9e4, n_rows),
            "region": rng.choice(["north", "east", "west"], n_rows),
            "visits": rng.integers(0, 9, n_rows),
            "shop": [f"shop {number:04}" for number in rng.integers(0, n_shops, n_rows)],
            "member": rng.uniform(size=n_rows) < 0.4,
        }
    )
    X = pd.get_dummies(frame).to_numpy(float)
    X[:, 0] /= 2e4
    tiers = np.array(["gold", "basic", "plus"])[labels_for(rng, X, 3)]
    return frame.assign(
        sales=targets_for(rng, X), churn=labels_for(rng, X), tier=tiers, weight=rng.uniform(0.5, 2, n_rows)
    )


SHOP_COLUMNS = ["price", "region", "visits", "shop", "member"]


def rare_class_with_a_heavy_tail(seed, n_rows):
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=(n_rows, 2))
    scores = normal @ rng.normal(size=2) + rng.normal(size=n_rows)
    return np.c_[np.exp(2.5 * normal[:, 0]), normal[:, 1]], scores > np.quantile(scores, 0.9)
