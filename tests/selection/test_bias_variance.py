import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.neighbors import KNeighborsRegressor

from linfast import LinearRegression, PolynomialRegression, Ridge, bias_variance
from tests.helpers import table


def wave(X):
    return np.sin(2 * X[:, 0])


@pytest.mark.parametrize(
    ("model", "shape", "name", "values"),
    [
        (PolynomialRegression(), (40, 1), "degree", [1, 3, 5]),
        (Ridge(), (30, 8), "alpha", [0.1, 10, 1000]),
        (LinearRegression(), (10, 25), "fit_intercept", [True, False]),
    ],
)
def test_closed_form_matches_simulation(rng, model, shape, name, values):
    X = table(rng, *shape, 1)
    options = {"truth": wave, "noise_std": 0.5, "X_test": 0.8 * X[:15] + 0.1, "param_name": name, "param_range": values}
    exact = bias_variance(model, X, **options)
    drawn = bias_variance(model, X, **options, method="resample", n_resamples=1000, random_state=0)
    assert (exact.method, drawn.method) == ("closed form", "simulation")
    assert_allclose(drawn.per_point.variance, exact.per_point.variance, rtol=0.2)
    assert_allclose(drawn.bias_squared, exact.bias_squared, rtol=0.05, atol=0.003)
    assert_allclose(exact.error, exact.bias_squared + exact.variance + 0.25)


def test_least_squares_has_the_textbook_variance(rng):
    result = bias_variance(LinearRegression(), table(rng, 50, 4), truth=lambda X: X.sum(axis=1), noise_std=2)
    assert (result.variance, result.noise) == (pytest.approx(4 * 5 / 50), 4)
    assert result.bias_squared == pytest.approx(0, abs=1e-20)


def test_any_estimator(rng):
    result = bias_variance(KNeighborsRegressor(4), table(rng, 60, 2, 1), truth=wave, noise_std=1, random_state=0)
    assert result.variance == pytest.approx(1 / 4, rel=0.1)


@pytest.mark.parametrize("has_test_set", [False, True])
def test_real_data_cannot_tell_bias_from_noise(rng, has_test_set):
    X, X_test = rng.uniform(-2, 2, (2, 1500, 1))
    y, y_test = (wave(A) + rng.normal(size=1500) for A in (X, X_test))
    test = {"X_test": X_test, "y_test": y_test} if has_test_set else {}
    result = bias_variance(PolynomialRegression(3), X, y, **test, random_state=0)
    exact = bias_variance(PolynomialRegression(3), X, truth=wave, noise_std=1)
    assert (result.bias_squared, result.noise) == (None, None)
    assert "cannot be told apart" in str(result)
    assert result.bias_squared_plus_noise == pytest.approx(exact.bias_squared_plus_noise, rel=0.1)
    assert result.variance == pytest.approx(exact.variance, rel=0.3)


def test_needs_truth_or_targets(rng):
    with pytest.raises(ValueError, match="either truth and noise_std, or y"):
        bias_variance(Ridge(), table(rng, 9, 2), truth=wave)


def test_needs_values_for_its_parameter(rng):
    with pytest.raises(ValueError, match="param_range has no values"):
        bias_variance(Ridge(), table(rng, 9, 2), truth=wave, noise_std=1, param_name="alpha", param_range=[])
