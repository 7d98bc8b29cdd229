from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from linfast import reference
from linfast._kernels import Curvature, Link, Loss, kernels
from tests.helpers import LAYOUTS, table

pytestmark = pytest.mark.usefixtures("build")
SHAPES = [(1, 1), (7, 3), (33, 8), (300, 17), (1031, 41), (70, 203)]


def block_of(X, shift, targets=None, weights=None, picks=None):
    if sp.issparse(X):
        return kernels.Block(None, X, True, None, targets, weights, picks)
    return kernels.Block(X, None, True, shift, targets, weights, picks)


@pytest.fixture(params=LAYOUTS)
def problems(request, rng):
    """For each shape: X in a layout, the shift, the explicit design and weights."""
    found = []
    for shape in SHAPES:
        X = table(rng, *shape)
        shift = rng.normal(size=shape[1]) * ("csr" not in request.param)
        found.append(
            (LAYOUTS[request.param](X), shift, np.c_[np.ones(shape[0]), X - shift], rng.uniform(0, 2, shape[0]))
        )
    return found


def close(found, expected, tolerance=1e-12):
    assert_allclose(found, expected, rtol=tolerance, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("loss", [Loss.SQUARED, Loss.LOGISTIC])
def test_pointwise_losses(problems, rng, loss, threads):
    oracle = reference.squared_loss if loss == Loss.SQUARED else reference.logistic_loss
    for X, shift, design, weights in problems:
        n_rows, width = design.shape
        y = rng.normal(size=n_rows) if loss == Loss.SQUARED else rng.integers(0, 2, n_rows).astype(np.uint8)
        coef = rng.normal(size=(width, 3)) / np.sqrt(width)
        for given in (weights, None):
            value, gradient, hessian = oracle(design, y, np.ones(n_rows) if given is None else given, coef[:, 0])
            common = (block_of(X, shift, y, given), 0, n_rows, threads)
            for curvature in (Curvature.NO_CURVATURE, Curvature.DIAGONAL, Curvature.GRAM):
                found = kernels.sweep(*common, coef[:, :1].copy(), loss, 1, curvature)
                close(found[0], [value])
                close(found[1][:, 0], gradient)
                if curvature == Curvature.DIAGONAL:
                    close(found[2][:, :, 0], [hessian[0], hessian.diagonal()])
            close(found[2][0], hessian)
            rough = kernels.sweep(*common, coef[:, :1].copy(), loss, 1, Curvature.GRAM, True)[2][0]
            close(rough, hessian, 1e-5 if width < 24 else 3e-4)
            close(kernels.sweep(*common, coef, loss, 1)[1][:, 1:], hessian @ coef[:, 1:])


@pytest.mark.parametrize("n_classes", [3, 10])
def test_softmax(problems, rng, n_classes):
    for X, shift, design, weights in problems[:5]:
        n_rows, width = design.shape
        y = rng.integers(0, n_classes, n_rows).astype(np.int32)
        coef, direction = rng.normal(size=(2, width, n_classes)) / np.sqrt(width)
        value, gradient, hessian = reference.softmax_loss(design, y, weights, coef)
        blocks = hessian.reshape(width, n_classes, width, n_classes).transpose(1, 3, 0, 2)

        def sweep(coef, *options):
            return kernels.sweep(block, 0, n_rows, 2, coef, Loss.SOFTMAX, n_classes, *options)  # noqa: B023

        block = block_of(X, shift, y, weights)
        values, products, _ = sweep(np.c_[coef, direction])
        close(values, [value])
        close(products, np.c_[gradient, (hessian @ direction.ravel()).reshape(width, -1)])
        close(sweep(coef, Curvature.CLASS_PAIRS)[2], -blocks[np.tril_indices(n_classes, -1)])
        close(sweep(coef, Curvature.GRAM)[2], blocks[np.diag_indices(n_classes)])
        close(sweep(coef, Curvature.GRAM, False, 2)[2][0], blocks[2, 2])
        close(sweep(coef, Curvature.DIAGONAL)[2][1].ravel(), hessian.diagonal())
        typical = blocks[np.diag_indices(n_classes)].mean(axis=0)
        close(sweep(coef, Curvature.MEAN_DIAGONAL)[2][:, :, 0], [typical[0], typical.diagonal()])


@pytest.mark.parametrize("depth", [*range(1, 27), 47, 49, 73])
def test_sparse_rows_of_every_length_with_any_number_of_outputs(rng, depth):
    lengths = np.arange(300) % 14
    starts = np.r_[0, lengths.cumsum()]
    X = sp.csr_array((rng.normal(size=starts[-1]), rng.integers(0, 9, starts[-1]) * 999, starts), (300, 7993))
    y, coef = rng.normal(size=(300, depth)), rng.normal(size=(X.shape[1], depth))
    found = kernels.sweep(kernels.Block(None, X, False, None, y), 0, 300, 2, coef, Loss.SQUARED, depth)
    close(found[1], X.T @ (X @ coef - y))


def test_picked_rows_and_ranges(problems, rng):
    for X, shift, design, weights in problems[2:]:
        picks = rng.integers(0, len(design), 50)
        y, coef = rng.normal(size=(len(design), 2)), rng.normal(size=(design.shape[1], 2))
        found = kernels.sweep(block_of(X, shift, y, weights, picks), 5, 48, 2, coef, Loss.SQUARED, 2)
        used = picks[5:48]
        for k in range(2):
            value, gradient, _ = reference.squared_loss(design[used], y[used, k], weights[used], coef[:, k])
            close(found[0][k], value)
            close(found[1][:, k], gradient)


@pytest.mark.parametrize(
    ("link", "depth", "oracle"),
    [
        (Link.IDENTITY, 1, lambda m: m),
        (Link.IDENTITY, 11, lambda m: m),
        (Link.SIGMOID, 1, lambda m: special.expit(np.c_[-m, m])),
        (Link.LOG_SIGMOID, 1, lambda m: special.log_expit(np.c_[-m, m])),
        (Link.NORMALISE, 4, lambda m: special.softmax(m, axis=1)),
        (Link.LOG_NORMALISE, 4, lambda m: special.log_softmax(m, axis=1)),
    ],
)
def test_predict(problems, rng, link, depth, oracle):
    for X, shift, design, _ in problems:
        coef = rng.normal(size=(design.shape[1], depth))
        expected = oracle(design @ coef)
        out = np.empty_like(expected)
        kernels.predict(block_of(X, shift), 0, len(design), 3, coef, link, out)
        close(out, expected)


def test_precise_gradient_survives_cancellation(problems, rng):
    exact = np.vectorize(Fraction, otypes=[object])
    for X, shift, design, weights in problems[1:4]:
        stored = np.c_[np.ones(len(design)), X.toarray() if sp.issparse(X) else X].astype(float)
        coef = rng.normal(size=design.shape[1])
        y = stored @ coef  # so the residuals are pure rounding
        residuals = exact(stored) @ exact(coef) - exact(y)
        expected = (exact(stored) - exact(np.r_[0, shift])).T @ (exact(weights) * residuals)
        value, pairs = kernels.precise_gradient(block_of(X, shift, y, weights), 0, len(y), 3, coef, 0)
        close(pairs.sum(axis=1), expected.astype(float), 1e-11)
        close(value, float(exact(weights) @ residuals**2 / 2), 1e-11)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("threads", [2, 5, 16])
def test_threads_share_a_large_gram(rng, form, threads):
    X = table(rng, 200, 730, density=0.1)
    design = np.c_[np.ones(200), X]
    block = block_of(form(X), None, np.ones(200))
    _, gradient, grams = kernels.sweep(block, 0, 200, threads, np.zeros((731, 1)), Loss.SQUARED, 1, Curvature.GRAM)
    close(grams[0], design.T @ design)
    close(gradient[:, 0], -design.sum(axis=0))


def test_unsorted_and_repeated_sparse_indices():
    X = sp.csr_array(([1.0, 2, 3, 4, 5], [2, 0, 2, 1, 1], [0, 3, 5]), shape=(2, 3))
    design = np.array([[1, 2, 0, 4], [1, 0, 9, 0]])
    gram = kernels.sweep(block_of(X, None), 0, 2, 1, np.zeros((4, 1)), Loss.SQUARED, 1, Curvature.GRAM)[2][0]
    assert_array_equal(gram, design.T @ design)


def test_confident_rows_keep_their_tiny_loss():
    block = kernels.Block(np.array([[1.0]]), None, False, None, np.array([1], np.uint8))
    for loss, coef in [(Loss.LOGISTIC, [[100.0]]), (Loss.SOFTMAX, [[0.0, 100.0, -900.0]])]:
        values, gradient, _ = kernels.sweep(block, 0, 1, 1, np.array(coef), loss, len(coef[0]))
        assert_allclose([values[0], -gradient.min()], np.exp(-100), rtol=1e-14)


@pytest.mark.parametrize("row", range(9))
def test_an_outlier_does_not_drag_the_shift(rng, row):
    X = rng.normal([5, 0, -1e6], size=(40, 3))
    X[row] = 1e14
    assert_allclose(kernels.rough_means(kernels.Block(X, None, True))[0], [0, 5, 0, -1e6], atol=2)


@pytest.mark.parametrize("name", ["coef", "matrix"])
@pytest.mark.parametrize("shape", [(), (3,), (3, 0)])
def test_descent_refuses_arrays_of_other_shapes(name, shape):
    arrays = {"coef": np.zeros((3, 1)), "summed": None, "scales": np.ones(3), "matrix": None, "drift": None}
    numbers = {"epsilon": 0, "alpha": 0, "weight_unit": 1, "rate": 1, "power": 0, "time": 1}
    block = block_of(np.ones((4, 2)), None, np.ones(4))
    with pytest.raises(ValueError, match="a column of coefficients"):
        kernels.descend(block, 0, 4, 1, 1, loss=Loss.SQUARED, **numbers, **arrays | {name: np.zeros(shape)})


@pytest.mark.parametrize("threads", [2, 7, 64])
@pytest.mark.parametrize("n_outputs", [1, 9, 19])
@pytest.mark.parametrize("direction", [1, -1])
def test_threads_share_rows_of_very_uneven_length(rng, threads, n_outputs, direction):
    X = (rng.normal(size=(90, 500)) * (np.arange(500) < 500 // np.arange(1, 91)[:, None] ** 2))[::direction]
    block, coef = kernels.Block(None, sp.csr_array(X), False), rng.normal(size=(500, n_outputs))
    margins = np.full((87, n_outputs), np.nan)
    kernels.predict(block, 3, 90, threads, coef, Link.IDENTITY, margins)
    assert_allclose(margins, X[3:] @ coef, atol=1e-11)
    assert_allclose(
        kernels.sweep(block, 3, 90, threads, coef, Loss.SQUARED, n_outputs)[1], X[3:].T @ margins, atol=1e-9
    )
