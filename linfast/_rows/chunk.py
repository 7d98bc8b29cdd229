"""Some rows of a block in memory: what the function of a pass is given."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from linfast._frames.table import take_rows
from linfast._kernels import Curvature, Link, Loss, kernels
from linfast._typing import Array

if TYPE_CHECKING:
    from linfast._rows.array import ArrayRows

WILD_COEFFICIENT = 1e100  # beyond this, an overflow is the coefficients' fault and not the data's


def linked_width(coef: Array, link: Link) -> int:
    return 2 if link in (Link.SIGMOID, Link.LOG_SIGMOID) else 1 if link == Link.CHOOSE else coef.shape[1]


class Chunk(NamedTuple):
    """Rows [start, stop) of a block in memory, and the threads that a kernel may use on them."""

    rows: ArrayRows
    start: int
    stop: int
    threads: int

    def span(self) -> tuple[kernels.Block, int, int, int]:
        """The first arguments of every kernel."""
        return self.rows.block, self.start, self.stop, self.threads

    def sweep(
        self, coef: Array, loss: Loss, n_outputs: int, curvature: Curvature, single: bool, *options: Any
    ) -> tuple:
        try:
            return kernels.sweep(*self.span(), coef, loss, n_outputs, curvature, single, *options)
        except FloatingPointError:
            self.rows.refuse_non_finite()
            if single or not abs(coef).max() < WILD_COEFFICIENT:
                raise
            self.rows.refuse_overflow()

    def precise_gradient(self, coef: Array, output: int) -> tuple[float, Array]:
        return kernels.precise_gradient(*self.span(), coef, output)

    def predict(self, coef: Array, link: Link = Link.IDENTITY, out: Array | None = None, offset: float = 0.0) -> Array:
        if out is None:
            out = np.empty((self.stop - self.start, linked_width(coef, link)))
        kernels.predict(*self.span(), coef, link, out, offset)
        return out

    def take(self, values: Any) -> Any:
        """This chunk's part of something that has an entry for each stored row."""
        if values is None:
            return None
        span = slice(self.start, self.stop)
        return take_rows(values, span if self.rows.picks is None else self.rows.picks[span])

    def weights(self) -> Array:
        weights = self.take(self.rows.weights)
        return np.ones(self.stop - self.start) if weights is None else weights.astype(np.float64, copy=False)

    def as_rows(self) -> ArrayRows:
        """These rows alone."""
        arrays = {name: self.take(getattr(self.rows, name)) for name in ("X", "targets", "weights", "groups")}
        return self.rows.replace(**arrays, picks=None, tally=[0.0])
