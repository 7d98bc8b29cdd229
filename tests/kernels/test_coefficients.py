"""Arithmetic on a column for each output, against NumPy's broadcasting."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from linfast._kernels import kernels

pytestmark = [
    pytest.mark.usefixtures("build"),
    pytest.mark.parametrize("shape", [(1, 1), (1, 3), (700, 1), (101, 3), (40, 19), (3, 300)]),
]


def test_dots_and_blends(rng, shape):
    (first, second), (own, factors) = rng.normal(size=(2, *shape)), rng.normal(size=(2, shape[1]))
    assert_allclose(kernels.column_dots(first, np.asfortranarray(second)), (first * second).sum(axis=0))
    expected = own * first + factors * second
    kernels.blend_columns(first, own, second, factors)
    assert_allclose(first, expected)


def test_a_penalty(rng, shape):
    (gradient, coef), diagonal = rng.normal(size=(2, *shape)), rng.uniform(size=shape[0])
    expected = gradient + diagonal[:, None] * coef
    assert_allclose(kernels.add_pull(gradient, diagonal, coef), diagonal @ coef**2)
    assert_allclose(gradient, expected)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_centred_step(rng, shape, is_shared):
    gradient, (means, inverse) = rng.normal(size=shape), rng.normal(size=(2, shape[0], 1 if is_shared else shape[1]))
    expected = (gradient - means * gradient[0]) * inverse
    expected[0] -= (means * expected).sum(axis=0)
    assert_allclose(kernels.solve_centred(gradient, means, inverse), expected)
