"""The quadratic penalty ½ strength ‖Γw‖², on coefficients that may start with an unpenalised intercept."""

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from linfast._kernels import kernels
from linfast._typing import Array, Matrix
from linfast._validation import as_reals, is_labelled, refuse_non_finite

if TYPE_CHECKING:
    from linfast._frames.schema import Schema


class Penalty:
    """Γ is diagonal unless `operator` is set. `diagonal` is that of the penalty's Hessian in both cases."""

    def __init__(self, strength: float, shape: Array, operator: Matrix | None = None) -> None:
        self.strength, self.shape = strength, shape
        self.operator = operator if strength else None
        self.diagonal = strength * shape

    @classmethod
    def of(
        cls, strength: float, width: int, intercept: bool, tikhonov: Any = None, schema: Schema | None = None
    ) -> Penalty:
        shape = np.empty(width)
        shape[0], shape[1:] = not intercept, 1
        if tikhonov is None:
            return cls(strength, shape)
        gamma = _as_gamma(_by_term(tikhonov, schema), width - intercept)
        if gamma.ndim == 1:
            shape[intercept:] = gamma**2
            return cls(strength, shape)
        if sp.issparse(gamma):
            operator = sp.hstack([sp.csr_array((gamma.shape[0], int(intercept))), gamma], format="csr")
        else:
            operator = np.c_[np.zeros((len(gamma), int(intercept))), gamma]
        return cls(strength, (operator * operator).sum(axis=0), operator)

    def scaled(self, factor: float) -> Penalty:
        return Penalty(self.strength * factor, self.shape, self.operator)

    def norm_shape(self, intercept: bool) -> Array:
        """Of the norm that the solution keeps small. With no strength, that is the plain length of the slopes."""
        return self.shape if self.strength else Penalty.of(0, len(self.shape), intercept).shape

    def covers(self, intercept: bool) -> bool:
        """Whether Γ is diagonal and penalises every slope."""
        return self.operator is None and bool(
            np.count_nonzero(self.diagonal[intercept:]) == len(self.diagonal) - intercept
        )

    def times(self, coef: Array) -> Array:
        """The gradient at `coef`, which is also the Hessian's product with it."""
        if self.operator is None:
            return self.diagonal[:, None] * coef
        return self.operator.T @ (self.strength * (self.operator @ coef))

    def add_to(self, gradient: Array, coef: Array) -> float:
        """Add the gradient at `coef` in place, and return the value."""
        if self.operator is None:
            return sum(kernels.add_pull(gradient, self.diagonal, coef).tolist()) / 2
        pull = self.times(coef)
        gradient += pull
        return float(np.vdot(coef, pull)) / 2

    def matrix(self) -> Array:
        if self.operator is None:
            return np.diag(self.diagonal)
        product = self.strength * (self.operator.T @ self.operator)
        return product.toarray() if sp.issparse(product) else product


def _by_term(tikhonov: Any, schema: Schema | None) -> Any:
    """In the terms' order, if pandas labels it with their names."""
    if schema is None or not is_labelled(tikhonov) or set(schema.terms).isdisjoint(labels := set(tikhonov.keys())):
        return tikhonov
    levels = tuple(f"{category.name}=" for category in schema.categories)  # a fold or a batch may lack some
    if odd := {name for name in labels ^ set(schema.terms) if not (name in labels and name.startswith(levels))}:
        raise ValueError(f"tikhonov's labels must be the terms' names, but {min(odd)!r} is not in both.")
    return tikhonov[schema.terms]


def _as_gamma(tikhonov: Any, n_features: int) -> Matrix:
    gamma = sp.csr_array(tikhonov, dtype=float) if sp.issparse(tikhonov) else as_reals(tikhonov, "tikhonov")
    if gamma.ndim not in (1, 2) or gamma.shape[-1] != n_features:
        raise ValueError(
            f"tikhonov must be a vector of {n_features} numbers or a matrix with {n_features} columns, one for "
            f"each coefficient, but its shape is {gamma.shape}."
        )
    refuse_non_finite(gamma, "tikhonov")
    return gamma.astype(np.float64)
