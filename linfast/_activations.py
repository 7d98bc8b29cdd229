"""The logistic and softmax functions. float32 stays float32; every other real type becomes float64."""

import numpy as np
from numpy.typing import ArrayLike

from linfast._kernels import Link, kernels
from linfast._threads import threads_for
from linfast._typing import Array


def sigmoid(x: ArrayLike) -> Array:
    """1 / (1 + exp(-x)), elementwise."""
    return _elementwise(x, Link.SIGMOID)


def log_sigmoid(x: ArrayLike) -> Array:
    """log(sigmoid(x)), elementwise and accurate in both tails."""
    return _elementwise(x, Link.LOG_SIGMOID)


def softmax(x: ArrayLike, axis: int | None = -1) -> Array:
    """exp(x) / sum(exp(x)) along `axis`, or over the whole array for None.

    Entries of +inf share the probability. A NaN, or -inf throughout, makes the whole slice NaN.
    """
    return _along(x, axis, Link.NORMALISE)


def log_softmax(x: ArrayLike, axis: int | None = -1) -> Array:
    """log(softmax(x)), accurate even where one entry has nearly all the probability."""
    return _along(x, axis, Link.LOG_NORMALISE)


def _apply(values: Array, link: Link) -> Array:
    if values.dtype.kind not in "biuf":
        raise TypeError(f"Expected real numbers, not {values.dtype}.")
    dtype = np.float32 if values.dtype == np.float32 else np.float64
    return kernels.activate(np.require(values, dtype, ["C", "A"]), link, threads_for(4 * values.size))


def _elementwise(x: ArrayLike, link: Link) -> Array:
    values = np.asarray(x)
    return _apply(values.T, link).T if values.flags.fnc else _apply(values, link)[()]


def _along(x: ArrayLike, axis: int | None, link: Link) -> Array:
    values = np.asarray(x)
    if axis is None or values.ndim == 0:
        return _apply(values.ravel(), link).reshape(values.shape)[()]
    return _apply(values.swapaxes(axis, -1), link).swapaxes(axis, -1)
