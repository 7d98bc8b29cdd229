"""Rows in memory: a dense array or a CSR matrix."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from linfast._kernels import kernels
from linfast._rows.base import ROWS_AT_ONCE, Chunk, Link, Result, Rows, add, linked_width
from linfast._threads import threads_for
from linfast._typing import Array, Matrix
from linfast._validation import column_label, refuse_non_finite

if TYPE_CHECKING:
    from linfast._basis import Basis

# A kernel call stays about this short for each thread, so that Python sees a Ctrl-C in good time.
CYCLES_PER_CALL = 5e8
ROUNDING = {8: 2.0**-52, 4: 2.0**-23}


class ArrayRows(Rows):
    dense: Array | None
    sparse: Matrix
    picks: Array | None = None  # the stored rows that are in use
    groups: Array | None = None
    is_shifted = False

    def __init__(
        self,
        X: Matrix,
        targets: Array | None = None,
        weights: Array | None = None,
        *,
        intercept: bool,
        centre: bool = True,
        names: Array | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.targets, self.weights = targets, weights
        self.intercept, self.names, self.n_jobs = bool(intercept), names, n_jobs
        self.width, self.tally = X.shape[1] + self.intercept, [0.0]
        self.shift = np.zeros(self.width)
        self._hold(X)
        self.block = self._make_block()
        if intercept and centre:
            self.shift[: self.n_dense], self.target_shift = kernels.rough_means(self.block)
            self.is_shifted = True
            self.block = self._make_block()
        else:
            self.target_shift = np.zeros(0 if targets is None else targets.size // self.n_rows)

    def _hold(self, X: Matrix) -> None:
        self.X, self.n_rows = X, X.shape[0]
        self.dense, self.sparse = (X, None) if isinstance(X, np.ndarray) else (None, X)
        self.n_dense = self.width - (0 if self.sparse is None else self.sparse.shape[1])
        self.n_stored = 0 if self.sparse is None else int(self.sparse.indptr[-1]) / max(1, self.n_rows)
        self.precision = ROUNDING[X.dtype.itemsize]

    def _make_block(self) -> kernels.Block:
        shift = self.shift[1 : self.n_dense] if self.is_shifted else None
        arrays = (self.targets, self.weights, self.picks)
        return kernels.Block(self.dense, self.sparse, self.intercept, shift, *arrays)

    def replace(self, **arrays: Any) -> Self:
        """The same columns and shift with another `X`, `targets`, `weights`, `groups` or `picks`."""
        rows = object.__new__(type(self))
        vars(rows).update(vars(self), **arrays)
        if "X" in arrays:
            rows._hold(arrays["X"])
        rows.n_rows = rows.X.shape[0] if rows.picks is None else len(rows.picks)
        rows.block = rows._make_block()
        return rows

    @property
    def has_flat_targets(self) -> bool:
        return self.targets is not None and self.targets.ndim == 1

    @property
    def is_weighted(self) -> bool:
        return self.weights is not None

    @property
    def is_weightless(self) -> bool:
        return self.weights is not None and not self.weights.any()

    def expanded(self, basis: "Basis") -> "ArrayRows":
        from linfast._rows.polynomial import PolynomialRows  # which derives from this class

        return PolynomialRows.expanding(self, basis)

    def typical_values(self, count: int) -> Array:
        used = np.arange(self.n_rows) if self.picks is None else self.picks
        if self.weights is not None:
            used = used[self.weights[used] > 0]
        values = self.X[used[:: len(used) // count + 1]]
        values = values if self.sparse is None else values.toarray()
        if not np.isfinite(values).all():
            self.refuse_non_finite()
        return values

    def materialise(self) -> Array:
        """The shifted columns, then the shifted targets, times the roots of the weights, as one array."""
        whole = Chunk(self, 0, self.n_rows, 1)
        self.refuse_non_finite()
        columns = self._shifted_columns(whole)
        if self.targets is not None:
            targets = whole.take(self.targets).reshape(self.n_rows, -1) - self.target_shift
            columns = np.concatenate([columns, targets], axis=1)
        return columns if self.weights is None else np.sqrt(whole.weights())[:, None] * columns

    def _shifted_columns(self, whole: Chunk) -> Array:
        columns, X = np.ones((self.n_rows, self.width)), whole.take(self.X)
        columns[:, self.intercept :] = X if self.sparse is None else X.toarray()
        return columns - self.shift

    def in_memory(self, needed_by: str) -> Self:
        return self

    def blocks(self) -> Iterator[Self]:
        yield self

    def with_shift(self, shift: Array | None) -> Self:
        if shift is None:
            return self.replace(shift=np.zeros(self.width), is_shifted=False)
        if self.sparse is not None and shift[self.n_dense :].any():
            return self.replace(X=self.X.toarray(), shift=shift, is_shifted=True)
        return self.replace(shift=shift, is_shifted=self.intercept)

    def total_weight(self) -> float:
        if self.weights is None:
            return float(self.n_rows)
        return float((self.weights if self.picks is None else self.weights[self.picks]).sum(dtype=np.float64))

    def squared_lengths(self) -> Array:
        """Of the stored rows, with the intercept's 1."""
        squares = np.square(self.X, dtype=np.float64) if self.sparse is None else self.X.multiply(self.X)
        return np.asarray(squares.sum(axis=1)).ravel() + self.intercept

    def split(self, share: float, seed: int, by_target: bool) -> tuple[Self, Self]:
        order = np.random.default_rng(seed).permutation(self.n_rows)
        if by_target and self.targets is not None:
            order = order[np.argsort(self.targets[order], kind="stable")]
        # Evenly spaced places in that order give each class its share.
        is_held = np.zeros(self.n_rows, bool)
        is_held[order[np.arange(0.5 / share, self.n_rows, 1 / share).astype(np.intp)]] = True
        parts = self.subset(np.flatnonzero(~is_held)), self.subset(np.flatnonzero(is_held))
        if not all(part.total_weight() for part in parts):
            raise ValueError(f"Holding out {share:g} of {self.n_rows} rows leaves one side with no row of any weight.")
        return parts

    def without_targets(self) -> Self:
        return self.replace(targets=None)

    def subset(self, picks: Array) -> Self:
        """The rows at these positions, with no copy."""
        picks = np.ascontiguousarray(picks, np.intp)
        return self.replace(picks=picks if self.picks is None else self.picks[picks])

    def sample(self, count: int, seed: int) -> Self:
        # One short run from each equal stretch: fair to sorted rows, and it uses whole cache lines.
        run = 8 if self.dense is not None and self.dense.flags.f_contiguous else 1
        stretch = max(run, self.n_rows * run // count)
        starts = np.arange(0, self.n_rows - stretch + 1, stretch)
        starts += np.random.default_rng(seed).integers(0, stretch - run + 1, len(starts))
        return self.subset((starts[:, None] + np.arange(run)).ravel())

    def reduce(
        self,
        function: Callable[[Chunk], Result],
        cycles: float,
        merge: Callable[[Result, Result], Result] = add,
        most_rows: int | None = None,
        reads_columns: bool = True,
    ) -> Result:
        n_rows = self.n_rows
        self.tally[0] += reads_columns * n_rows / self.X.shape[0]
        threads = threads_for(cycles * min(n_rows, most_rows or n_rows), self.n_jobs)
        step = most_rows or max(256, int(CYCLES_PER_CALL * threads / cycles))
        result = function(Chunk(self, 0, min(step, n_rows), threads))
        for start in range(step, n_rows, step):
            result = merge(result, function(Chunk(self, start, min(start + step, n_rows), threads)))
        return result

    def predict(self, coef: Array, link: kernels.Link = Link.IDENTITY) -> Array:
        """The linked margins, a row for each row."""
        out = np.empty((self.n_rows, linked_width(coef, link)))

        def predict_chunk(chunk: Chunk) -> None:
            chunk.predict(coef, link, out[chunk.start : chunk.stop])

        try:
            self.reduce(predict_chunk, self.pass_cycles(coef.shape[1]))
        except FloatingPointError:
            self.refuse_non_finite()
            raise ValueError("X times the coefficients overflows float64.") from None
        return out

    def squared_margins(self, coef: Array) -> Array:
        """Each row's sum of squares over the columns of X @ coef."""
        most_rows = max(256, 8 * ROWS_AT_ONCE // max(1, coef.shape[1]))
        pieces = self.reduce(
            lambda chunk: [np.square(chunk.predict(coef)).sum(axis=1)],
            self.pass_cycles(coef.shape[1]),
            most_rows=most_rows,
        )
        return np.concatenate(pieces)

    def refuse_non_finite(self) -> None:
        refuse_non_finite(self.X, "X", self.names)
        if self.targets is not None:
            refuse_non_finite(self.targets, "y")

    def refuse_overflow(self) -> NoReturn:
        """Name what made the sums of finite values overflow."""
        extents = np.maximum(self.X.max(axis=0), -self.X.min(axis=0)) if self.sparse is None else None
        if extents is None:
            extents = abs(self.X).max(axis=0).toarray().ravel()
        for name, values in [("y", self.targets), ("sample_weight", self.weights)]:
            if values is not None and abs(values).max() > extents.max():
                raise ValueError(f"The values in {name} are too large to sum in float64; rescale them.") from None
        self._refuse_scale(column_label(int(extents.argmax()), self.names), "large")
