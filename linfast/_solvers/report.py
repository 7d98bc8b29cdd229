"""What a solver reached."""

from typing import NamedTuple


class Convergence(NamedTuple):
    """The `convergence_` of a fitted model."""

    solver: str  # the method that finished the fit
    converged: bool
    n_iter: int
    n_passes: float  # readings of the data; a pass over a sample counts as its share
    gap: float  # the estimated distance of the objective from its optimum, relative to the objective
