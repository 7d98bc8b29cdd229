"""Approximations to the inverse Hessian of a classification objective, from cheap and rough to exact."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp
from scipy.linalg import helmert

from linfast._kernels import Curvature, Link
from linfast._memory import fits_in_memory
from linfast._objective import Objective, Point, balanced
from linfast._penalty import Penalty
from linfast._rows.base import ROWS_AT_ONCE
from linfast._rows.chunk import Chunk
from linfast._solvers.diagonal import Diagonal
from linfast._solvers.factor import (
    EPS,
    RESOLUTION,
    Factor,
    cholesky,
    factorise,
    factorise_roughly,
    rounding_noise,
)
from linfast._solvers.heavy import HeavyBlock
from linfast._solvers.rough import RoughFactor
from linfast._solvers.roughness import is_too_rough
from linfast._typing import Array

ITERATION_CYCLES = 8e4  # what Python adds to an iteration
SINGLE_FROM = 24  # dense columns from which a rough Gram is faster
LARGEST_FACTORISATION = 8000
GOLDEN = 0.6180339887498949  # its multiples spread evenly, modulo 1
SMALL_MATRICES = 4e6  # bytes; beyond this, softmax keeps only a few classes' Grams at a time


class Preconditioner(Protocol):
    @property
    def safety(self) -> float:
        """How many times it may understate the Newton decrement."""

    @property
    def is_scaled(self) -> bool:
        """Whether a step of length one is about right."""

    def solve(self, gradient: Array) -> Array: ...


class Tier(NamedTuple):
    """A kind of preconditioner."""

    curvature: Curvature
    n_rows: int  # that it is measured on
    cost: float  # in iterations
    single: bool = False
    is_exact: bool = False
    is_fused: bool = False  # measured in the same pass as the gradient
    stale_after: float = 1.05  # the objective has fallen by this factor

    def request(self) -> tuple[Curvature, bool]:
        """What to ask of the pass that evaluates the point."""
        return self.curvature if self.is_fused else Curvature.NO_CURVATURE, self.single and self.is_fused


def available_tiers(objective: Objective) -> list[Tier]:
    rows, n_outputs = objective.rows, objective.n_outputs
    n_rows, width = rows.n_rows, rows.width
    iteration = n_rows * (rows.pass_cycles(n_outputs) + rows.read_cycles()) + 60 * width * n_outputs + ITERATION_CYCLES
    single = rows.n_dense >= SINGLE_FROM
    gram = rows.gram_cycles(single)
    # With one output, a diagonal mostly changes by a common factor, which L-BFGS finds by itself.
    tiers = [Tier(Curvature.DIAGONAL, n_rows, 1.0, is_fused=True, stale_after=2.5 if n_outputs == 1 else 1.05)]
    if rows.n_exclusive:
        head = width - rows.n_exclusive
        cost_of_arrows = n_outputs * (n_rows * gram + width * head * (20 + head / 4)) / iteration
        arrows = Tier(Curvature.GRAM, n_rows, cost_of_arrows, False, n_outputs == 1, True)
        return tiers + [arrows] * (n_outputs * width * head < LARGEST_FACTORISATION**2 / 4)
    if width > LARGEST_FACTORISATION or not fits_in_memory(8 * width**2 * (3 + n_outputs)):
        return tiers

    def cost(n_grams: float, count: int, size: int, n_factors: int) -> float:
        factor = size**3 / 100 + 4 * size**2 if single and size == width else size**3 / 12 + 20 * size**2
        return (n_grams * count * gram + n_factors * factor) / iteration

    whole = cost(n_outputs, n_rows, width, n_outputs)
    count = int(max(8 * width, 1.5 * n_rows / whole))
    sampled = cost(n_outputs, count, width, n_outputs) + 0.7 * n_outputs
    if whole > max(4, 1.5 * sampled) and not rows.is_read_anew:
        tiers.append(Tier(Curvature.GRAM, count, sampled, single))
    tiers.append(Tier(Curvature.GRAM, n_rows, whole, single, n_outputs == 1, not _is_large(objective)))
    size = width * (n_outputs - 1)
    if 0 < size <= LARGEST_FACTORISATION and fits_in_memory(8 * 5 * size**2):
        exact = cost(n_outputs * (n_outputs - 1) / 2, n_rows, size, 1)
        tiers.append(Tier(Curvature.CLASS_PAIRS, n_rows, exact, single, True, True))
    return tiers


def build(
    objective: Objective, tier: Tier, point: Point, seed: int, heavy: HeavyBlock | None = None
) -> Preconditioner | None:
    """The preconditioner at `point`, or None if the tier misses some direction of the data."""
    rows, single = objective.rows, tier.single and objective.allows_single
    if tier.curvature == Curvature.DIAGONAL:
        diagonal = Diagonal(point.curvature, objective.penalty, rows.intercept, heavy=heavy)
        return diagonal if objective.n_outputs == 1 else Balanced(diagonal)
    if tier.curvature == Curvature.CLASS_PAIRS:
        try:
            with np.errstate(over="raise", invalid="raise"):
                return SoftmaxHessian(objective, point, single)
        except FloatingPointError:  # separated rows have all but lost their curvature
            return None
    if tier.n_rows == rows.n_rows:
        blocks: ClassBlocks | None = exact_blocks(objective, point.coef, point.curvature, single)
    else:
        blocks = _sampled_blocks(objective, point.coef, tier.n_rows / rows.n_rows, single, seed)
    return blocks if blocks is None or objective.n_outputs == 1 else Balanced(blocks)


class Balanced:
    """Keeps softmax coefficients summing to zero over the classes, where the optimum lies."""

    is_scaled = False

    def __init__(self, inner: Preconditioner) -> None:
        self.inner, self.safety = inner, max(inner.safety, 4.0)

    def solve(self, gradient: Array) -> Array:
        return balanced(self.inner.solve(gradient))


class ClassBlocks(NamedTuple):
    """Each output's own block of the Hessian. With two classes and all rows, that is the whole Hessian."""

    factors: list[Factor | RoughFactor]
    safety: float = 1.0
    is_scaled: bool = True

    def solve(self, gradient: Array) -> Array:
        if len(self.factors) == 1:
            return self.factors[0].solve(gradient)
        return np.array([factor.solve(g) for factor, g in zip(self.factors, gradient.T, strict=True)]).T.copy()


def _is_large(objective: Objective) -> bool:
    rows, n_outputs = objective.rows, objective.n_outputs
    is_one_pass_better = rows.n_exclusive or rows.is_read_anew
    return n_outputs > 1 and 8 * n_outputs * rows.width**2 >= SMALL_MATRICES and not is_one_pass_better


def _for_each_output(
    objective: Objective, coef: Array, factor_of: Callable[[int], Factor | RoughFactor | None]
) -> list | None:
    factors: list[Factor | RoughFactor] = []
    for k in range(objective.n_outputs):
        if k and _is_large(objective) and not coef[objective.rows.intercept :].any():
            return factors * objective.n_outputs  # until a slope moves, the blocks differ only in size
        if (factor := factor_of(k)) is None:
            return None
        factors.append(factor)
    return factors


def _measure_grams(objective: Objective, coef: Array, outputs: slice, single: bool) -> Array:
    return objective.rows.sweep(coef, objective.loss, objective.n_outputs, Curvature.GRAM, single, outputs).curvature


def block_factor(
    objective: Objective, coef: Array, output: int, gram: Array | None, single: bool
) -> Factor | RoughFactor:
    rows, n_outputs = objective.rows, objective.n_outputs

    def times(directions: Array) -> Array:
        spread = np.zeros((rows.width, directions.shape[1] * n_outputs))
        spread[:, output::n_outputs] = directions
        return objective.curvature_times(coef, spread)[:, output::n_outputs]

    if gram is None:
        gram = _measure_grams(objective, coef, slice(output, output + 1), single)[0]
    rough = factorise_roughly(rows, gram, objective.penalty) if single else None
    if single and rough is None and is_too_rough(gram, objective.penalty):
        objective.allows_single = False
        return block_factor(objective, coef, output, None, False)
    return rough or factorise(rows, gram, objective.penalty, times, RESOLUTION[single])


def _grams_in_turn(objective: Objective, coef: Array, single: bool) -> Iterator[Array]:
    """Each pass finds every class's margins, so it measures enough Grams to outweigh that."""
    rows = objective.rows
    size = max(1, int(2 * rows.pass_cycles(objective.n_outputs) / rows.gram_cycles(single)))
    size = size if coef[rows.intercept :].any() else 1  # at a flat start, one serves every class
    for first in range(0, objective.n_outputs, size):
        yield from _measure_grams(objective, coef, slice(first, first + size), single)


def exact_blocks(objective: Objective, coef: Array, grams: Array | None, single: bool) -> ClassBlocks:
    in_turn = _grams_in_turn(objective, coef, single) if grams is None else iter(grams)

    def factor_of(k: int) -> Factor | RoughFactor:
        return block_factor(objective, coef, k, next(in_turn), single)

    return ClassBlocks(_for_each_output(objective, coef, factor_of) or [])


def _sampled_blocks(objective: Objective, coef: Array, share: float, single: bool, seed: int) -> ClassBlocks | None:
    """Blocks from a share of the rows, each drawn with a chance that follows its curvature."""
    rows, is_binary = objective.rows, objective.n_outputs == 1
    least_chance = share / 4
    kept: dict[int, Array] = {}  # each chunk's probabilities serve every class, if they are small beside X

    def probabilities(chunk: Chunk) -> Array:
        if chunk.start in kept:
            return kept[chunk.start]
        found = chunk.predict(coef, Link.SIGMOID if is_binary else Link.NORMALISE)
        if not is_binary and 16 * objective.n_outputs <= rows.n_dense + rows.n_stored:
            kept[chunk.start] = found
        return found

    def factor_of(k: int) -> Factor | RoughFactor | None:
        def sampled_gram(chunk: Chunk) -> Array:
            probability = probabilities(chunk)[:, k]
            curvatures = chunk.weights() * probability * (1 - probability)
            chances = np.clip(share * curvatures / (curvatures.mean() or 1), least_chance, 1)
            # Systematic sampling: a row is drawn when the running sum of the chances passes a whole number.
            picks = np.flatnonzero(np.diff(np.floor(chances.cumsum() + seed * GOLDEN % 1), prepend=0))
            sample = chunk.as_rows().replace(targets=None, weights=curvatures / chances, picks=picks)
            return sample.gram(single)

        gram = rows.reduce(sampled_gram, rows.pass_cycles(), most_rows=ROWS_AT_ONCE)
        if rough := factorise_roughly(rows, gram, objective.penalty):
            return rough
        basis, inflation = cholesky(rows, gram, objective.penalty)
        return Factor(basis, inflation) if inflation * RESOLUTION[False] < 1 else None

    factors = _for_each_output(objective, coef, factor_of)
    # No row counts for more than 1 / least_chance times itself, which bounds what the sample can overstate.
    return None if factors is None else ClassBlocks(factors, 1 / least_chance)


@lru_cache(maxsize=4)
def _contrasts(n_classes: int) -> tuple[Array, Array]:
    """Helmert's, and each one's difference between each pair of classes."""
    contrasts, (first, second) = helmert(n_classes), np.tril_indices(n_classes, -1)
    return contrasts, contrasts[:, first] - contrasts[:, second]


class SoftmaxHessian:
    """The exact Hessian, in an orthonormal basis of the contrasts between classes."""

    safety = 1.0
    is_scaled = True

    def __init__(self, objective: Objective, point: Point, single: bool) -> None:
        rows, penalty = objective.rows, objective.penalty
        contrasts, differences = _contrasts(objective.n_outputs)
        self.contrasts, n_contrasts, width = contrasts, len(contrasts), rows.width
        shares = (differences[:, None] * differences).reshape(n_contrasts**2, -1)
        hessian = (shares @ point.curvature.reshape(-1, width**2)).reshape(n_contrasts, n_contrasts, width, width)
        precision = EPS if penalty.strength else rows.precisions
        noise = np.concatenate([rounding_noise(rows, hessian[a, a], precision) for a in range(n_contrasts)])
        hessian = hessian.transpose(0, 2, 1, 3).reshape(n_contrasts * width, -1)

        def times(directions: Array) -> Array:
            by_class = directions.reshape(n_contrasts, width, -1).transpose(1, 2, 0) @ contrasts
            products = objective.curvature_times(point.coef, by_class.reshape(width, -1))
            return (products.reshape(by_class.shape) @ contrasts.T).transpose(2, 0, 1).reshape(directions.shape)

        self.factor = factorise(rows, hessian, _repeated(penalty, n_contrasts), times, RESOLUTION[single], noise)

    def solve(self, gradient: Array) -> Array:
        step = self.factor.solve((self.contrasts @ gradient.T).ravel())
        return step.reshape(len(self.contrasts), -1).T @ self.contrasts


def _repeated(penalty: Penalty, count: int) -> Penalty:
    operator = (
        None if penalty.operator is None else sp.block_diag([sp.csr_array(penalty.operator)] * count, format="csr")
    )
    return Penalty(penalty.strength, np.tile(penalty.shape, count), operator)
