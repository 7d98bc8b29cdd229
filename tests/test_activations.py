import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from linfast import log_sigmoid, log_softmax, sigmoid, softmax

pytestmark = pytest.mark.usefixtures("build")
INF, NAN = np.inf, np.nan


def ulps(found, exact):
    return np.max(np.abs(found - exact) / np.spacing(np.abs(exact).astype(found.dtype)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("function", "oracle"),
    [(sigmoid, lambda x: 1 / (1 + mpmath.exp(-x))), (log_sigmoid, lambda x: -mpmath.log1p(mpmath.exp(-x)))],
)
def test_within_a_few_ulp(rng, function, oracle, dtype):
    x = np.r_[rng.normal(0, 3, 700), rng.uniform(-745, 745, 300), rng.normal(0, 1e-8, 21)].astype(dtype)
    with mpmath.workdps(40):
        exact = np.array([float(oracle(mpmath.mpf(float(value)))) for value in x])
    assert function(x).dtype == dtype
    assert ulps(function(x), exact) <= 3


def test_extremes():
    x = [-INF, -1000, 0, 1000, INF, NAN]
    assert_array_equal(sigmoid(x), [0, 0, 0.5, 1, 1, NAN])
    assert_allclose(log_sigmoid(x), [-INF, -1000, -np.log(2), 0, 0, NAN], rtol=1e-15)


@pytest.mark.parametrize("length", [1, 2, 9, 48, 49, 301])
def test_softmax_within_a_few_ulp(rng, length):
    x = np.round(rng.normal(0, 8, (5, length)) * 64) / 64  # so that differences are exact
    with mpmath.workdps(60):
        logs = [[value - mpmath.log(mpmath.fsum(map(mpmath.exp, row))) for value in row] for row in x.tolist()]
        probabilities = np.array([[float(mpmath.exp(value)) for value in row] for row in logs])
    assert ulps(softmax(x), probabilities) <= 5
    assert_allclose(log_softmax(x), np.array(logs, float), rtol=1e-15, atol=1e-55)


@pytest.mark.parametrize("padding", [0, 70])
def test_softmax_extremes(padding):
    x = np.array([[1000, -1000, 0], [INF, 0, INF], [-INF, 0, 0], [0, NAN, 1], [NAN, INF, 1], [-INF] * 3])
    x = np.c_[x, np.full((6, padding), -INF)]
    expected = np.array([[1, 0, 0], [0.5, 0, 0.5], [0, 0.5, 0.5], [NAN] * 3, [NAN] * 3, [NAN] * 3])
    assert_array_equal(softmax(x)[:, :3], expected)
    assert_allclose(np.exp(log_softmax(x))[:, :3], expected, rtol=1e-15)
    assert_array_equal(log_softmax(x)[0, :3], [0, -2000, -1000])


@pytest.mark.parametrize("axis", [0, 1, -1, None])
def test_axes_and_threads(rng, axis):
    x = rng.normal(size=(70, 5, 301))
    assert_allclose(softmax(x, axis), special.softmax(x, axis), rtol=1e-13)
    assert_allclose(log_softmax(x, axis), special.log_softmax(x, axis), rtol=1e-12)


def test_shapes_and_types(rng):
    x = rng.normal(size=(6, 8))
    for view in (x.T, x[::2, ::3], x.astype(">f8"), x.tolist(), x > 0, x[:0]):
        assert_allclose(sigmoid(view), special.expit(np.asarray(view, float)), rtol=1e-15)
    assert isinstance(sigmoid(0), float)
    assert softmax(x[:, :0]).shape == (6, 0)
    with pytest.raises(TypeError, match="real numbers"):
        sigmoid([1j])
