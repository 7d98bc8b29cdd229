"""A well-conditioned basis for polynomials, and the way from it to ordinary monomials.

Each variable gets polynomials that are nearly orthogonal on its data, from a three-term recurrence. A term is
a product of those, with the same exponents as the monomial that it stands for.
"""

import math
from functools import lru_cache
from itertools import combinations, combinations_with_replacement, product
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from linfast._typing import Array, Matrix

Term = tuple[tuple[int, int], ...]  # (variable, exponent) pairs


def count_terms(n_variables: int, degree: int, interaction_only: bool) -> int:
    """Without the constant."""
    if interaction_only:
        return sum(math.comb(n_variables, k) for k in range(1, min(degree, n_variables) + 1))
    return math.comb(n_variables + degree, degree) - 1


class Layout(NamedTuple):
    """What the basis of a given size is, whatever the data. Terms are in PolynomialFeatures' order."""

    terms: list[Term]  # the constant first
    operands: Array  # for the kernel: the three lines that make each term; see src/expansion.pxi
    steps: Array  # each term's (variable, exponent) in the recurrence, or (0, 0) for a plain product
    entries: Array  # the (monomial, term) positions of the conversion's non-zeros
    factors: Array  # for each entry, the (variable, exponent, power) of the numbers whose product it is


@lru_cache(maxsize=8)
def layout_of(n_variables: int, degree: int, interaction_only: bool) -> Layout:
    choose = combinations if interaction_only else combinations_with_replacement
    chosen = (c for k in range(degree + 1) for c in choose(range(n_variables), k))
    terms = [tuple((v, c.count(v)) for v in sorted(set(c))) for c in chosen]
    position = {term: number for number, term in enumerate(terms)}

    def line(*pairs: tuple[int, int]) -> int:
        return position[tuple(pair for pair in pairs if pair[1] > 0)]

    operands, steps = [], []
    for term in terms[1:]:
        variable, exponent = term[-1]
        if len(term) == 1:
            operands.append((len(terms) + variable, line((variable, exponent - 1)), line((variable, exponent - 2))))
        else:
            operands.append((line(term[-1]), line(*term[:-1]), 0))
        steps.append(term[0] if len(term) == 1 else (0, 0))
    entries, factors, most = [], [], min(degree, n_variables)
    for number, term in enumerate(terms):
        for powers in product(*(range(exponent + 1) for _, exponent in term)):
            entries.append((line(*((v, power) for (v, _), power in zip(term, powers, strict=True))), number))
            used = [(*pair, power) for pair, power in zip(term, powers, strict=True)]
            factors.append(used + [(0, 0, 0)] * (most - len(used)))
    return Layout(terms, np.array(operands, np.intp), np.array(steps), np.array(entries), np.array(factors))


def _coarse(values: Array, units: Array) -> Array:
    """Round to sixteenths of a unit. Short constants keep the terms of round numbers exact."""
    return np.round(16 * values / units) * units / 16


def power_of_two(values: Array) -> Array:
    return np.ldexp(1.0, np.frexp(values)[1])


class Basis(NamedTuple):
    """p[k](x) = ((x − a) p[k−1] − b p[k−2]) c, with (a, b, c) = recurrence[variable, k]."""

    recurrence: Array  # (variables, degree + 1, 3); entry 0 makes a plain product
    degree: int
    interaction_only: bool
    n_levels: int = 0  # a frame's categorical terms, which follow the polynomial's as they are

    @classmethod
    def fitted_to(cls, sample: Array, degree: int, interaction_only: bool, centred: bool) -> Basis:
        """Stieltjes' procedure. Without `centred` the terms are scaled monomials, which span no constant."""
        x = np.ascontiguousarray(sample.T, np.float64)
        recurrence = np.zeros((len(x), 1 + (1 if interaction_only else degree), 3))
        recurrence[:, :, 2] = 1
        origin = x[:, :1] * centred
        deviations = x - origin
        mean = deviations.mean(axis=1, keepdims=True) * centred
        unit = power_of_two(abs(deviations - mean).max(axis=1, keepdims=True))
        scaled, previous, current = deviations / unit, np.zeros_like(x), np.ones_like(x)
        for k in range(1, recurrence.shape[1]):
            a = b = np.zeros_like(unit)
            if centred:
                pulled = scaled * current
                a = _coarse(origin + unit * _projection(pulled, current), unit / 16)
                b = _coarse(unit * _projection(pulled, previous), unit / 16)
            following = (x - a) * current - b * previous
            size = abs(following).max(axis=1, keepdims=True)
            c = 1 / np.where(size > 0, power_of_two(size), unit)
            recurrence[:, k] = np.concatenate([a, b, c], axis=1)
            previous, current = current, following * c
        return cls(recurrence, degree, interaction_only)

    @property
    def layout(self) -> Layout:
        return layout_of(len(self.recurrence), self.degree, self.interaction_only)

    def program(self) -> tuple[Array, Array]:
        """The kernel's operands and constants."""
        layout = self.layout
        return layout.operands, self.recurrence[layout.steps[:, 0], layout.steps[:, 1]]

    def to_monomials(self) -> Matrix:
        """The matrix that takes coefficients of terms to coefficients of monomials, the constant first."""
        n_variables, size, _ = self.recurrence.shape
        table = np.zeros((n_variables, size, size))  # [variable, k, power]: the coefficients of p[k]
        table[:, 0, 0] = 1
        for k in range(1, size):
            a, b, c = self.recurrence[:, k].T[:, :, None]
            table[:, k, 1:] = table[:, k - 1, :-1]
            table[:, k] = (table[:, k] - a * table[:, k - 1] - (b * table[:, k - 2] if k > 1 else 0)) * c
        layout = self.layout
        values = table[tuple(layout.factors.T)].prod(axis=0)
        size = len(layout.terms) + self.n_levels
        entries = tuple(np.c_[layout.entries.T, np.tile(np.arange(len(layout.terms), size), (2, 1))])
        values = np.concatenate([values, np.ones(self.n_levels)])
        if size > 300:
            return sp.csr_array((values, entries), shape=(size, size))
        matrix = np.zeros((size, size))
        matrix[entries] = values
        return matrix

    def powers(self) -> Array:
        powers = np.zeros((len(self.layout.terms) - 1 + self.n_levels, len(self.recurrence)), np.int64)
        for row, term in zip(powers, self.layout.terms[1:], strict=False):
            for variable, exponent in term:
                row[variable] = exponent
        return powers

    def names(self, variables: list[str]) -> list[str]:
        names = [" ".join(variables[v] + f"^{k}" * (k > 1) for v, k in term) for term in self.layout.terms[1:]]
        return names + variables[len(self.recurrence) :]


def _projection(values: Array, onto: Array) -> Array:
    return ((values * onto).sum(axis=1) / np.maximum((onto * onto).sum(axis=1), 1e-300))[:, None]
