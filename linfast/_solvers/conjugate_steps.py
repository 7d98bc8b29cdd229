"""The recurrence of preconditioned conjugate gradients, for several right-hand sides at once."""

from collections.abc import Callable, Iterator

import numpy as np

from linfast._kernels import kernels
from linfast._typing import Array

EXACT_FIT = 1e-26  # a gap this small beside the targets' own sum of squares is rounding


def ratio(a: Array, b: Array) -> Array:
    return np.divide(a, b, out=np.zeros(a.shape), where=b > 0)


def conjugate_steps(
    times: Callable[[Array], Array], precondition: Callable[[Array], Array], coef: Array, gradient: Array
) -> Iterator[tuple[Array, Array, Array]]:
    """Move the columns of `coef` and `gradient` in place. Yields each step's length, and g' M g before and after."""
    direction = np.ascontiguousarray(precondition(gradient))
    alignment, ones = kernels.column_dots(gradient, direction), np.ones(coef.shape[1])
    while True:
        product = times(direction)
        step = ratio(alignment, kernels.column_dots(direction, product))
        kernels.blend_columns(coef, ones, direction, -step)
        kernels.blend_columns(gradient, ones, product, -step)
        preconditioned = precondition(gradient)
        previous, alignment = alignment, kernels.column_dots(gradient, preconditioned)
        yield step, previous, alignment
        kernels.blend_columns(direction, ratio(alignment, previous), preconditioned, ones)
