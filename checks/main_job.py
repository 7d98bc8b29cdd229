"""The main job, with only the required dependencies."""

import importlib

import numpy as np
import scipy.sparse as sp

import linfast

linfast.show_config()
rng = np.random.default_rng(0)
Z = rng.normal(size=(50_000, 20))
X, y = Z * 10.0 ** rng.integers(-1, 5, 20) + 100, Z[:, 0] + rng.normal(size=50_000)

ols = linfast.LinearRegression().fit(X, y)
np.testing.assert_allclose(ols.coef_, linfast.reference.normal_equations(X, y)[0], rtol=1e-8)
logistic = linfast.LogisticRegression(tol=1e-10).fit(sp.csr_array(X), y > 0)
np.testing.assert_allclose(logistic.coef_, linfast.reference.newton(X, y > 0)[0], rtol=1e-6)
assert ols.summary(X, y, cov_type="HC3").p_value[1] < 1e-9
for model in (
    linfast.RidgeCV(cv=5),
    linfast.SGDRegressor(),
    linfast.PolynomialRegression(1),
    linfast.Ridge(positive=True),
):
    assert model.fit(X, y).score(X, y) > 0.99 * ols.score(X, y)
for model in (linfast.LogisticRegressionCV(), linfast.SGDClassifier(), linfast.RidgeClassifier()):
    assert model.fit(X, np.digitize(y, [-1, 1])).score(X, np.digitize(y, [-1, 1])) > 0.55
assert np.isfinite(linfast.learning_curve(ols, X, y)[2]).all()
assert np.allclose(linfast.Ridge(0).fit(linfast.Batches(lambda: [(X[:99], y[:99]), (X[99:], y[99:])])).coef_, ols.coef_)
linfast.save(logistic, "model.linfast")
assert (linfast.load("model.linfast").predict(X) == logistic.predict(X)).all()

for needs_extra in (lambda: linfast.plot.residuals(ols, X, y), lambda: importlib.import_module("linfast.onnx")):
    try:
        needs_extra()
    except ImportError as error:
        print(error)
    else:
        raise AssertionError("This environment has more than the required dependencies.")
