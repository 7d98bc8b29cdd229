import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skl2onnx import to_onnx
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import linfast
import linfast.onnx
from tests.helpers import labels_for, shop_frame, table, targets_for

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def run(model, X, **options):
    exported = to_onnx(model, X[:1], **options).SerializeToString()
    return onnxruntime.InferenceSession(exported, providers=["CPUExecutionProvider"]).run(None, {"X": X})


@pytest.mark.parametrize(
    ("model", "n_targets"),
    [
        (linfast.LinearRegression(), 2),
        (linfast.Ridge(), None),
        (linfast.RidgeCV(), None),
        (linfast.SGDRegressor(), None),
        (linfast.PolynomialRegression(4), None),
        (linfast.PolynomialRegression(2, interaction_only=True), 2),
    ],
)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_regressors_keep_their_digits_on_unscaled_columns(rng, model, n_targets, dtype):
    X = table(rng, 200, 3)
    y, X = targets_for(rng, X, n_targets), (X + 1e5).astype(dtype)
    assert_allclose(run(model.fit(X, y), X)[0], model.predict(X).reshape(200, -1), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    "model",
    [linfast.LogisticRegression(), linfast.LogisticRegressionCV(), linfast.SGDClassifier(), linfast.RidgeClassifier()],
)
@pytest.mark.parametrize("classes", [[3, 7], ["a", "b", "c"]])
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_classifiers(rng, model, classes, in_pipeline):
    X = table(rng, 200, 3).astype("f4")
    model = make_pipeline(StandardScaler(), clone(model)) if in_pipeline else clone(model)
    model.fit(X, np.array(classes)[labels_for(rng, X, len(classes))])
    labels, scores = run(model, X, options={"zipmap": False})
    assert_array_equal(labels, model.predict(X))
    assert_array_equal(run(model, X)[0], labels)
    if hasattr(model, "predict_proba"):
        assert_allclose(scores, model.predict_proba(X), atol=1e-6)


def test_categories_are_refused(rng):
    model = linfast.Ridge().fit(shop_frame(rng)[["price", "region", "sales"]], "sales")
    with pytest.raises(ValueError, match="categorical columns cannot be exported"):
        to_onnx(model, np.zeros((1, 2)))


def test_a_frames_columns_are_matched_by_name(rng):
    frame = shop_frame(rng)
    model, X = linfast.LogisticRegression().fit(frame[["price", "visits"]], frame["tier"]), frame[["visits", "price"]]
    session = onnxruntime.InferenceSession(to_onnx(model, X[:1]).SerializeToString())
    assert_array_equal(session.run(None, {name: X[[name]].to_numpy() for name in X})[0], model.predict(X))


def test_a_sample_may_have_other_columns_but_must_have_the_models(rng):
    frame = shop_frame(rng).assign(other=1.0)
    model, X = linfast.Ridge().fit(frame[["price", "visits"]], frame["sales"]), frame[["other", "visits", "price"]]
    session = onnxruntime.InferenceSession(to_onnx(model, X[:1]).SerializeToString())
    found = session.run(None, {given.name: X[[given.name]].to_numpy() for given in session.get_inputs()})[0]
    assert_allclose(found[:, 0], model.predict(X), rtol=1e-6)
    with pytest.raises(ValueError, match="no column named 'price'"):
        to_onnx(model, X[["visits", "other"]][:1])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
@pytest.mark.parametrize(
    "model",
    [
        linfast.LogisticRegression(),
        linfast.RidgeClassifier(),
        make_pipeline(StandardScaler(), linfast.LogisticRegression()),
    ],
)
def test_a_calibrator_gets_what_it_was_fitted_on(rng, model, method, n_classes):
    X = rng.normal(size=(300, 3)).astype("f4")
    model = CalibratedClassifierCV(model, method=method).fit(X, labels_for(rng, X, n_classes))
    assert_allclose(run(model, X, options={"zipmap": False})[1], model.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(GridSearchCV(linfast.SGDClassifier(random_state=0), {"alpha": [0.1]})),
        OneVsRestClassifier(linfast.LogisticRegression()),
        OneVsRestClassifier(linfast.RidgeClassifier()),
        BaggingClassifier(linfast.LogisticRegression(), 3, random_state=0),
    ],
)
def test_wrappers(rng, model, dtype):
    X = rng.normal(size=(300, 3)).astype(dtype)
    labels, scores = run(model.fit(X, labels_for(rng, X)), X, options={"zipmap": False})
    assert_array_equal(labels.ravel(), model.predict(X))
    if hasattr(model, "predict_proba"):
        assert_allclose(scores, model.predict_proba(X), atol=1e-5)


def test_an_integer_first_column_costs_no_digits(rng):
    X = shop_frame(rng)[["visits", "price"]].astype({"visits": "i8"})
    model = linfast.Ridge().fit(X, 1e9 + X.sum(axis=1))
    session = onnxruntime.InferenceSession(to_onnx(model, X[:1]).SerializeToString())
    assert_allclose(
        session.run(None, {name: X[[name]].to_numpy() for name in X})[0][:, 0], model.predict(X), rtol=1e-13
    )
