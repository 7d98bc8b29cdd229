"""Least squares with no negative slope."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack
from scipy.optimize import Bounds, minimize, nnls

from linfast._kernels import Curvature, Loss
from linfast._penalty import Penalty
from linfast._root import Root
from linfast._rows import Rows
from linfast._solvers.report import Convergence
from linfast._solvers.triangles import inverse_root
from linfast._typing import Array, Matrix

LARGEST_ACTIVE_SET = 1000  # columns
PIVOTING_FROM, MOST_PIVOTS = 50, 25
MOST_INFLATION = 1e3  # up to here, a Gram keeps about 12 digits
ROUNDING = 1e-14  # of a gradient, for columns and a target of length one


def solve_nonnegative(root: Root, penalty: Penalty) -> Array:
    """Exact, on the compressed rows: by block pivoting, or else Lawson and Hanson's method. Unshifted."""
    start, n_features = int(root.intercept), root.width - root.intercept
    gamma: Matrix = np.diag(np.sqrt(penalty.shape)) if penalty.operator is None else penalty.operator
    gamma = np.sqrt(penalty.strength) * (gamma.toarray() if sp.issparse(gamma) else gamma)
    centred = root.centred()
    design = np.concatenate([centred[:, :n_features], gamma[:, start:]])
    lengths = np.linalg.norm(design, axis=0)
    lengths[lengths == 0] = 1
    coef = np.zeros((root.width, len(root.shift) - root.width))
    design /= lengths
    gram = design.T @ design if n_features >= PIVOTING_FROM else None
    is_mild = gram is not None and inverse_root(gram, np.zeros(n_features))[1] <= MOST_INFLATION
    for k, target in enumerate(centred[:, n_features:].T):
        size = np.linalg.norm(target) or 1.0
        padded = np.pad(target / size, (0, len(gamma)))
        slopes = _by_pivoting(gram, padded @ design) if gram is not None and is_mild else None
        slopes = nnls(design, padded, maxiter=50 * n_features)[0] if slopes is None else slopes
        coef[start:, k] = slopes * size / lengths
    if root.intercept:
        means = root.means()[1]
        coef[0] = means[root.width :] - means[1 : root.width] @ coef[1:]
    return coef


def _by_pivoting(gram: Array, pull: Array) -> Array | None:
    """Free every slope that would rise and hold every negative one, all at once. None if that does not settle."""
    is_free = pull > 0
    for _ in range(MOST_PIVOTS):
        slopes, free = np.zeros_like(pull), np.flatnonzero(is_free)
        if len(free):
            slopes[free] = lapack.dposv(gram.take(free, 0).take(free, 1).T, pull[free], overwrite_a=True)[1]
        is_wrong = np.where(is_free, slopes < 0, pull - gram @ slopes > ROUNDING)
        if not is_wrong.any():
            return slopes
        is_free ^= is_wrong
    return None


def solve_nonnegative_iteratively(rows: Rows, penalty: Penalty, tol: float, max_iter: int) -> tuple[Array, Convergence]:
    """SciPy's bounded L-BFGS on centred and scaled columns, for problems too wide to compress."""
    origin = np.zeros((rows.width, len(rows.target_shift)))
    origin[0] = rows.target_shift
    values, _, (sums, squares) = rows.sweep(origin, Loss.SQUARED, origin.shape[1], Curvature.DIAGONAL)
    means = sums / sums[0] if rows.intercept else np.zeros_like(sums)
    means[0] = 0
    size = np.sqrt(values.sum()) or 1.0
    curvature = np.maximum(squares - sums * means, 1e-13 * squares) + penalty.diagonal[:, None]
    units = np.divide(size, np.sqrt(curvature), out=np.zeros_like(curvature), where=curvature > 0)

    def coefficients(scaled: Array) -> Array:
        change = scaled.reshape(origin.shape) * units
        change[0] -= (means * change).sum(axis=0)
        return origin + change

    def objective(scaled: Array) -> tuple[float, Array]:
        coef = coefficients(scaled)
        values, gradient, _ = rows.sweep(coef, Loss.SQUARED, coef.shape[1])
        value = values.sum() + penalty.add_to(gradient, coef)
        return value / size**2, (units * (gradient - means * gradient[0])).ravel() / size**2

    lower = np.zeros_like(origin)
    lower[: rows.intercept] = -np.inf
    options = {"maxiter": max_iter, "maxfun": 3 * max_iter, "gtol": 0, "ftol": (tol / 100) ** 2}
    result = minimize(objective, 0 * origin.ravel(), jac=True, bounds=Bounds(lower.ravel()), options=options)
    free = np.where((result.x > 0) | (result.jac < 0), result.jac, 0)
    report = Convergence(
        "lbfgs", result.status != 1, result.nit, rows.passes, free @ free / 2 / max(result.fun, 1e-300)
    )
    return rows.unshifted(coefficients(result.x)), report
