"""Rows in memory: a dense array or a CSR matrix."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from linfast._frames.table import Table, as_array, numbers_of, plain
from linfast._kernels import Link, Loss, kernels
from linfast._labels import weigh_classes
from linfast._rows.base import ROWS_AT_ONCE, SINGLE, Rows, add
from linfast._rows.chunk import Chunk, linked_width
from linfast._threads import threads_for
from linfast._typing import Array, Matrix
from linfast._validation import column_label, refuse_non_finite

if TYPE_CHECKING:
    from linfast._basis import Basis
    from linfast._frames.schema import Schema

# A kernel call stays about this short for each thread, so that Python sees a Ctrl-C in good time.
CYCLES_PER_CALL = 5e8


class ArrayRows(Rows):
    dense: Array | list[Array] | None
    sparse: Matrix
    picks: Array | None = None  # the stored rows that are in use
    groups: Array | None = None
    expansion: tuple[Array, Array] | None = None  # see src/expansion.pxi
    is_shifted = False
    batch = 0  # its number, in a source of several

    def __init__(
        self,
        X: Matrix | Table,
        targets: Array | None = None,
        weights: Array | None = None,
        *,
        intercept: bool,
        centre: bool = True,
        schema: Schema | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.targets, self.weights = targets, weights
        self.intercept, self.schema, self.n_jobs = bool(intercept), schema, n_jobs
        self.width, self.tally = X.shape[1] + self.intercept, [0.0]
        self._hold(X)
        self.block = self._make_block()
        if intercept and centre:
            means, self.target_shift = kernels.rough_means(self.block)
            if self.dense is not None:
                self.shift[: self.n_dense], self.is_shifted = means, True
                self.block = self._make_block()
        else:
            self.target_shift = np.zeros(0 if targets is None else targets.size // self.n_rows)

    @cached_property
    def shift(self) -> Array:  # type: ignore[override]
        """Made when it is asked for, since a million zeros take longer than predicting for a hundred documents."""
        return np.zeros(self.width)

    def _hold(self, X: Matrix | Table) -> None:
        self.X, self.n_rows = X, X.shape[0]
        if isinstance(X, Table):
            self.dense, self.sparse = X.numbers, X.levels
        else:
            self.dense, self.sparse = (X, None) if isinstance(X, np.ndarray) else (None, X)
        self.n_dense = self.width - (0 if self.sparse is None else self.sparse.shape[1])
        self.n_stored = 0 if self.sparse is None else int(self.sparse.indptr[-1]) / max(1, self.n_rows)
        self.precision = SINGLE if X.dtype == np.float32 else 2.0**-52

    def _make_block(self) -> kernels.Block:
        shift = self.shift[1 : self.n_dense] if self.is_shifted else None
        arrays = (self.targets, self.weights, self.picks)
        return kernels.Block(
            self.dense, self.sparse, self.intercept, shift, *arrays, None, self.expansion, self.n_exclusive
        )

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

    def expanded(self, basis: Basis) -> ArrayRows:
        from linfast._rows.polynomial import PolynomialRows  # which derives from this class

        return PolynomialRows.expanding(self, basis)

    def weighted_picks(self) -> Array:
        """The stored rows that are in use, and have some weight."""
        used = np.arange(self.n_rows) if self.picks is None else self.picks
        return used if self.weights is None else used[self.weights[used] > 0]

    def typical_values(self, count: int) -> Array:
        used = self.weighted_picks()
        values = numbers_of(self.X[used[:: len(used) // count + 1]])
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
        columns[:, self.intercept :] = as_array(X)
        return columns - self.shift

    def in_memory(self, needed_by: str) -> Self:
        return self

    def blocks(self) -> Iterator[Self]:
        yield self

    def with_shift(self, shift: Array | None, target_shift: Array | None = None) -> Self:
        target_shift = self.target_shift if target_shift is None else target_shift
        if shift is None:
            return self.replace(shift=np.zeros(self.width), is_shifted=False)
        dense = {"X": as_array(self.X)} if self.sparse is not None and shift[self.n_dense :].any() else {}
        return self.replace(shift=shift, target_shift=target_shift, is_shifted=self.intercept, **dense)

    def recentred(self) -> Self:
        """With a shift from these rows themselves."""
        if not self.intercept or self.expansion:
            return self
        means, target_means = kernels.rough_means(self.block)
        return self.with_shift(np.pad(means, (0, self.width - len(means))), target_means)

    def by_rows(self) -> Self:
        """With each row's dense values together in memory, copied there if need be."""
        if isinstance(self.X, Table):
            return self.replace(X=Table(np.ascontiguousarray(self.X.stacked_numbers()), self.sparse))
        is_so = self.dense is None or self.X.flags.c_contiguous or self.X.strides[1] == self.X.itemsize
        return self if is_so else self.replace(X=np.ascontiguousarray(self.X))

    def as_floats(self) -> Self:
        """With dense columns of one float type, converted if need be."""
        if not isinstance(self.dense, list) or all(column.dtype == self.X.dtype for column in self.dense):
            return self
        return self.replace(X=Table([column.astype(self.X.dtype, copy=False) for column in self.dense], self.sparse))

    def eliminating(self) -> Self:
        count = self.schema.n_exclusive if self.schema and isinstance(self.X, Table) else 0
        return self.replace(n_exclusive=count) if 0 < count < self.width else self

    def with_class_factors(self, factors: Array | None) -> Self:
        assert self.targets is not None
        own = vars(self).get("sample_weights", self.weights)
        return self.replace(weights=weigh_classes(own, factors, self.targets), sample_weights=own)

    def with_class_targets(self, table: Array, means: Array) -> Self:
        assert self.targets is not None
        return self.replace(targets=table.take(self.targets, axis=0), target_shift=means * self.intercept)

    def total_weight(self) -> float:
        if self.weights is None:
            return float(self.n_rows)
        return float((self.weights if self.picks is None else self.weights[self.picks]).sum(dtype=np.float64))

    def squared_lengths(self) -> Array:
        """Of the stored rows, with the intercept's 1."""
        X = plain(self.X)
        squares = np.square(X, dtype=np.float64) if self.sparse is None else X.multiply(X)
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
        dense = self.dense
        run = 8 if isinstance(dense, list) or (dense is not None and dense.strides[0] == dense.itemsize) else 1
        stretch = max(run, self.n_rows * run // count)
        starts = np.arange(0, self.n_rows - stretch + 1, stretch)
        starts += np.random.default_rng(seed).integers(0, stretch - run + 1, len(starts))
        return self.subset((starts[:, None] + np.arange(run)).ravel())

    def reduce[Result](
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

    def predict(self, coef: Array, link: Link = Link.IDENTITY, offset: float = 0.0) -> Array:
        """The linked margins, a row for each row."""
        out = np.empty((self.n_rows, linked_width(coef, link)))

        def predict_chunk(chunk: Chunk) -> None:
            chunk.predict(coef, link, out[chunk.start : chunk.stop], offset)

        try:
            self.reduce(predict_chunk, self.pass_cycles(coef.shape[1]))
        except FloatingPointError:
            self.refuse_non_finite()
            raise ValueError("X times the coefficients overflows float64.") from None
        return out

    def transposed_times(self, values: Array) -> Array:
        """X' values: at coefficients of zero, that is the squared loss's gradient with minus them for targets."""
        zeros = np.zeros((self.width, values.size // len(values)))
        return self.replace(targets=-values, weights=None).sweep(zeros, Loss.SQUARED, zeros.shape[1]).gradient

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
        refuse_non_finite(self.X.stacked_numbers() if isinstance(self.X, Table) else self.X, "X", self.schema)
        if self.targets is not None:
            refuse_non_finite(self.targets, "y")

    def refuse_overflow(self) -> NoReturn:
        """Name what made the sums of finite values overflow."""
        X = plain(self.X)
        X = X if self.sparse is None else X.copy()  # SciPy's abs sorts a matrix in place
        extents = as_array(abs(X).max(axis=0)).ravel()
        for name, values in [("y", self.targets), ("sample_weight", self.weights)]:
            if values is not None and abs(values).max() > extents.max():
                raise ValueError(f"The values in {name} are too large to sum in float64; rescale them.") from None
        self._refuse_scale(column_label(int(extents.argmax()), self.schema), "large")
