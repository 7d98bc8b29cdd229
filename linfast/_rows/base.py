"""What every source of rows offers a solver: passes whose results add up."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from operator import methodcaller
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

import numpy as np

from linfast._kernels import VECTOR_COST, Curvature, Loss
from linfast._labels import class_totals
from linfast._rows.arrow import Arrow
from linfast._rows.chunk import Chunk
from linfast._rows.spread import Spread
from linfast._typing import Array
from linfast._validation import column_label

if TYPE_CHECKING:
    from linfast._basis import Basis
    from linfast._frames.schema import Schema
    from linfast._moments import Moments
    from linfast._rows.array import ArrayRows


ROWS_AT_ONCE = 1 << 15  # for passes that keep an array entry for each row
SINGLE = 2.0**-23
# Sums of squares below these have lost digits to underflow.
LEAST_SQUARES = {True: 1e-25, False: 1e-295}


class Sums(NamedTuple):
    """The result of a fused pass."""

    values: Array
    gradient: Array
    curvature: Any

    def plus(self, other: Sums) -> Sums:
        return Sums(*(a + b for a, b in zip(self, other, strict=True)))


def add(first: Any, second: Any) -> Any:
    """Add results entry by entry, into the first one's arrays."""
    if isinstance(first, tuple):
        return tuple(map(add, first, second, strict=True))
    if first is not None:
        first += second
    return first


def _add_doubled(first: tuple[float, Array], second: tuple[float, Array]) -> tuple[float, Array]:
    (a, a_low), (b, b_low) = first[1].T, second[1].T
    high = a + b
    absorbed = high - a
    return first[0] + second[0], np.c_[high, (a - (high - absorbed)) + (b - absorbed) + a_low + b_low]


class Rows(ABC):
    """Rows of [1 | X - shift], with their targets and weights; the column of ones only with an intercept.

    Solvers work on these shifted columns, so their coefficients are (width, outputs) with the intercept first.
    """

    n_rows: int
    width: int
    intercept: bool
    shift: Array  # one for each column; zero for the intercept and for sparse columns
    target_shift: Array  # rough means of the targets, or zeros without an intercept
    n_dense: int  # dense columns, the intercept included
    n_stored: float  # stored sparse values in an average row
    precision: float  # the relative rounding of X as it was given; of its finest column, in a frame
    schema: Schema | None  # of a frame
    n_exclusive = 0  # last columns whose block of a Gram is kept as a diagonal; see `eliminating`
    can_sample = True
    is_read_anew = False  # for each pass
    known_moments: Moments | None = None  # measured while the source was first read
    n_jobs: int | None
    tally: list[float]  # holds the number of passes so far, and is shared with views of the same rows

    @abstractmethod
    def reduce[Result](
        self,
        function: Callable[[Chunk], Result],
        cycles: float,
        merge: Callable[[Result, Result], Result] = add,
        most_rows: int | None = None,
        reads_columns: bool = True,
    ) -> Result:
        """Apply `function`, which costs about `cycles` a row, to every chunk, and merge the results."""

    @abstractmethod
    def sample(self, count: int, seed: int) -> ArrayRows:
        """About `count` of the rows, drawn from all parts of the source, with the same shift."""

    def on_sample[Result](self, count: int, seed: int, function: Callable[[ArrayRows], Result]) -> Result | None:
        """The function of a sample, wherever that is; or None if there is no sample."""
        return function(self.sample(count, seed))

    @abstractmethod
    def blocks(self) -> Iterator[ArrayRows]:
        """The rows in order, a block in memory at a time."""

    @abstractmethod
    def with_shift(self, shift: Array | None, target_shift: Array | None = None) -> Self:
        """The same rows with another shift of the dense columns, or none."""

    @abstractmethod
    def eliminating(self) -> Self:
        """The same rows, whose Grams are `Arrow`s if the last columns are a large category's."""

    @abstractmethod
    def with_class_factors(self, factors: Array | None) -> Self:
        """The sample weights times each class's factor, or those weights alone."""

    @abstractmethod
    def with_class_targets(self, table: Array, means: Array) -> Self:
        """With a row of `table` as the targets of each class."""

    def read_cycles(self) -> float:
        """What it costs to get at a row, on top of the work on it."""
        return 0.0

    @abstractmethod
    def total_weight(self) -> float: ...

    @abstractmethod
    def split(self, share: float, seed: int, by_target: bool) -> tuple[Self, Self]:
        """Most of the rows, and a random share held out from them, which is fair to each class if `by_target`."""

    @abstractmethod
    def without_targets(self) -> Self:
        """The same rows with every target zero."""

    @property
    def precisions(self) -> Array:
        """Each column's, since a frame may have float32 beside finer types."""
        found = np.full(self.width, self.precision)
        if self.schema is not None:
            found[self.intercept + self.schema.single_terms] = SINGLE
        return found

    @property
    def passes(self) -> float:
        return self.tally[0]

    @abstractmethod
    def typical_values(self, count: int) -> Array:
        """At most `count` stored rows of X that have weight, as a dense array."""

    @abstractmethod
    def expanded(self, basis: Basis) -> Rows:
        """The same rows with polynomial terms for columns."""

    @property
    @abstractmethod
    def has_flat_targets(self) -> bool: ...

    @property
    @abstractmethod
    def is_weighted(self) -> bool: ...

    @property
    def n_blocks(self) -> int:
        return 1

    def pass_cycles(self, depth: int = 1) -> float:
        """Roughly what a fused pass costs for each row. Only ratios between the costs matter."""
        arithmetic = VECTOR_COST * depth * (4 + self.n_dense / 7)
        return 5 + arithmetic + 1.2 * self.n_dense + self.n_stored * (4 + 3 * (depth > 1) + depth / 3)

    def gram_cycles(self, single: bool = False) -> float:
        dense = self.n_dense * (self.n_dense + 16) / (56 if single else 32)
        dense = min(dense, self.n_dense * (self.n_dense + 240) / 130) if single else dense  # in integers
        return VECTOR_COST * dense + self.n_stored * (10 + 2 * self.n_stored + 1.5 * self.n_dense)

    def sweep(
        self,
        coef: Array,
        loss: Loss,
        n_outputs: int,
        curvature: Curvature = Curvature.NO_CURVATURE,
        single: bool = False,
        only: slice | None = None,
        *,
        epsilon: float = 0.0,
        value_only: bool = False,
    ) -> Sums:
        """The fused pass of src/sweep.pxi over all rows. `single` is a wish: data beyond its range decline it.

        Grams are of `only` these outputs, if that is given.
        """
        cycles = self.pass_cycles(coef.shape[1])
        first, n_grams = (
            (only.start, only.stop - only.start) if only else (-1, 1 if loss == Loss.SQUARED else n_outputs)
        )
        if curvature > Curvature.DIAGONAL:
            cycles += self.gram_cycles(single) * n_grams * (n_grams / 2 if curvature > Curvature.GRAM else 1)

        arguments = (coef, loss, n_outputs, curvature, single, first, epsilon, value_only, n_grams)
        try:
            sums = Sums(*self.reduce(methodcaller("sweep", *arguments), cycles))
            if self.n_exclusive and curvature == Curvature.GRAM:
                return sums._replace(curvature=list(map(Arrow.of, sums.curvature)))
            if curvature and not value_only and (single or not np.count_nonzero(coef[1:])):
                self._check_underflow(sums, curvature, single)
        except FloatingPointError:
            if not single:
                raise
            return self.sweep(coef, loss, n_outputs, curvature, False, only, epsilon=epsilon)
        return sums

    def gram(self, single: bool = False) -> Any:
        """X'SX."""
        return self.sweep(np.zeros((self.width, 1)), Loss.SQUARED, 1, Curvature.GRAM, single).curvature[0]

    def column_moments(self) -> Array:
        """Each column's weighted sum, then its sum of squares, as (2, width, 1)."""
        return self.sweep(np.zeros((self.width, 1)), Loss.SQUARED, 1, Curvature.DIAGONAL).curvature

    def constant_model(self) -> Array:
        """The coefficients that predict the targets' shift."""
        coef = np.zeros((self.width, len(self.target_shift)))
        coef[0] = self.target_shift
        return coef

    def _check_underflow(self, sums: Sums, curvature: Curvature, single: bool) -> None:
        squares = sums.curvature[1].T if curvature <= Curvature.DIAGONAL else sums.curvature.diagonal(0, 1, 2)
        if not np.count_nonzero(squares < LEAST_SQUARES[single]):
            return
        # A column of zeros has no gradient either.
        lost = (squares.max(axis=0) < LEAST_SQUARES[single]) & sums.gradient.any(axis=1)
        if lost.any():
            if single:
                raise FloatingPointError
            self._refuse_scale(self.label(int(lost.argmax())), "small")

    def _refuse_scale(self, label: str, fault: str) -> NoReturn:
        raise ValueError(
            f"The values in {label} of X are too {fault} to be squared and summed in float64; rescale them."
        ) from None

    def target_spread(self) -> Spread:
        def spread(chunk: Chunk) -> Spread:
            with np.errstate(invalid="ignore", over="ignore"):  # the next sweep says what is wrong
                return Spread.of(chunk.take(chunk.rows.targets), chunk.take(chunk.rows.weights))

        return self.reduce(spread, 5, Spread.merge, 4 * ROWS_AT_ONCE, reads_columns=False)

    def class_totals(self, n_classes: int) -> Array:
        """Each class's weight, for targets that are class numbers."""

        def totals(chunk: Chunk) -> Array:
            return class_totals(chunk.take(chunk.rows.targets), n_classes, chunk.take(chunk.rows.weights))

        return self.reduce(totals, 5, reads_columns=False)

    def in_memory(self, needed_by: str) -> ArrayRows:
        raise ValueError(f"{needed_by} needs all the rows in memory, and these are not.")

    def precise_gradient(self, coef: Array, output: int) -> tuple[float, Array]:
        """One target's squared loss and gradient, summed in doubled precision, at unshifted coefficients."""
        value, gradient = self.reduce(
            methodcaller("precise_gradient", coef, output),
            2 * self.pass_cycles(),
            _add_doubled,
        )
        return value, gradient.sum(axis=1)

    def unshifted(self, coef: Array) -> Array:
        """Coefficients for the columns as the user gave them."""
        coef = coef.copy()
        coef[0] -= self.shift[: self.n_dense].dot(coef[: self.n_dense])
        return coef

    def shifted(self, coef: Array) -> Array:
        coef = coef.copy()
        coef[0] += self.shift[: self.n_dense] @ coef[: self.n_dense]
        return coef

    def label(self, column: int) -> str:
        return (
            "the weighted intercept" if column < self.intercept else column_label(column - self.intercept, self.schema)
        )
