"""The preconditioner that costs no more than a pass: centring, and each column's own curvature."""

import numpy as np

from linfast._kernels import kernels
from linfast._penalty import Penalty
from linfast._rows import Rows
from linfast._solvers.heavy import HeavyBlock, spreads_of
from linfast._typing import Array

# Where the penalty dominates, most eigenvalues sit together at it, and the full diagonal would scatter them.
# On text, this share of the data's part took the fewest passes over a thirtyfold range of penalties.
DATA_SHARE = 0.3
WEAK_PENALTY = 0.04  # of a usual column's curvature; on text, scaling the columns slows the iteration from here
FELT_PENALTY = 1e-5
MOST_WEIGHT = 1000  # of one column, in usual eigenvalues
ENDLESS_WEIGHT = 1e9  # any more moves the shortest solution by a share of about its inverse


def weak_penalty_units(rows: Rows, penalty: Penalty, moments: Array, seeks_shortest: bool) -> Array | None:
    """Scales in proportion to the penalty, if many directions are left to it and it is weak or absent; else None.

    Steps then keep to the rows' span. Under any other scales they would leave it, and take long to find their way back.
    """
    if rows.n_rows >= rows.width or (penalty.strength and not penalty.covers(rows.intercept)):
        return None
    squares = moments[1]
    shape = penalty.norm_shape(rows.intercept)[rows.intercept :, None]
    sizes = (squares[rows.intercept :] / shape)[squares[rows.intercept :] > 0]
    if np.count_nonzero(WEAK_PENALTY * sizes > penalty.strength) <= len(sizes) / 2:
        return None
    units = shape * np.median(sizes)
    # Huge columns would stall the steps. With other scales, only a penalty that is felt leads to the shortest solution.
    is_free = not seeks_shortest or penalty.strength > FELT_PENALTY * np.median(sizes)
    most_weight = (MOST_WEIGHT if is_free else ENDLESS_WEIGHT) * max(1, len(sizes) / rows.n_rows)
    units = np.maximum(units, spreads_of(moments, rows.intercept)[rows.intercept :] / most_weight)
    return np.concatenate([squares[: rows.intercept], units])


class Diagonal:
    # It knows nothing of collinear columns, so it may understate the distance to the optimum by far.
    safety = 1e4
    is_scaled = False

    def __init__(
        self,
        moments: Array,
        penalty: Penalty,
        intercept: bool,
        keep_norm: Array | None = None,
        heavy: HeavyBlock | None = None,
    ) -> None:
        """`keep_norm` replaces the columns' curvatures, for a solver that must not favour some columns."""
        sums, squares = moments
        self.means = np.zeros_like(sums)
        if intercept:
            self.means[1:] = sums[1:] / np.maximum(sums[0], 1e-300)
        # The floor keeps a constant column, whose spread is all rounding, from taking huge steps.
        spread = np.maximum(squares - sums * self.means, 1e-13 * squares) if keep_norm is None else keep_norm
        curvature = DATA_SHARE * spread + penalty.diagonal[:, None]
        self.inverse = np.divide(1, curvature, out=np.zeros_like(curvature), where=curvature > 1e-300)
        self.heavy = None if heavy is None else (heavy.places, heavy.solver(squares))
        self.least_inverse = None
        if penalty.strength and penalty.covers(intercept):
            least = np.broadcast_to(penalty.diagonal[:, None], sums.shape).copy()
            least[0] = np.maximum(sums[0], 1e-300) if intercept else least[0]
            self.least_inverse = 1 / least

    def solve(self, gradient: Array) -> Array:
        step = kernels.solve_centred(gradient, self.means, self.inverse)
        if self.heavy is not None:
            places, solve = self.heavy
            step[places] += solve(gradient)
        return step

    def most_decrement(self, gradient: Array) -> Array:
        """A bound on g' inv(H) g for each output: the Hessian is at least the penalty."""
        if self.least_inverse is None:
            return np.full(gradient.shape[1], np.inf)
        return abs(kernels.column_dots(gradient, kernels.solve_centred(gradient, self.means, self.least_inverse)))
