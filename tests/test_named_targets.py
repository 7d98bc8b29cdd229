"""Targets that are columns of a frame."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import linfast
from linfast import Batches, LinearRegression, LogisticRegression, Ridge

SLOPES = [[2, 0], [0, -5]]


@pytest.fixture
def frame(rng):
    X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"])
    return X.assign(u=2 * X["a"], v=-5 * X["b"])


@pytest.mark.parametrize("has_category", [False, True])
@pytest.mark.parametrize("by_name", [False, True])
def test_later_targets_are_matched_by_name(frame, tmp_path, has_category, by_name):
    def arguments(rows, names):
        rows = rows.assign(kind=["x", "y"] * (len(rows) // 2)) if has_category else rows
        return (rows, names) if by_name else (rows.drop(columns=names), rows[names])

    linfast.save(LinearRegression().fit(*arguments(frame[:30], ["u", "v"])), tmp_path / "model")
    model = linfast.load(tmp_path / "model").partial_fit(*arguments(frame[30:], ["v", "u"]))
    assert_allclose(model.coef_[:, :2], SLOPES, atol=1e-12)
    assert model.score(*arguments(frame, ["v", "u"])) == pytest.approx(1)
    assert model.score(Batches(lambda: [arguments(frame, ["v", "u"])])) == pytest.approx(1)


def test_fits_of_targets_in_two_orders_do_not_merge(frame):
    with pytest.raises(ValueError, match=r"\['u', 'v'\] in some rows, but \['v', 'u'\]"):
        Ridge().fit(frame, ["u", "v"]).merge(Ridge().fit(frame, ["v", "u"]))
    with pytest.raises(ValueError, match=r"\['u', 'v'\] in some rows, but \['v', 'u'\]"):
        Ridge().fit(Batches(lambda: [(frame[["a", "b"]], frame[names]) for names in (["u", "v"], ["v", "u"])]))


@pytest.mark.parametrize("names", [("u", "v"), pd.Index(["u", "v"])])
def test_any_sequence_of_names(frame, names):
    assert_allclose(LinearRegression().fit(frame, names).coef_, SLOPES, atol=1e-12)
    assert_allclose(LinearRegression().fit(Batches(lambda: [frame]), names).coef_, SLOPES, atol=1e-12)


def test_numbered_targets_are_matched_by_position(frame):
    X, y = frame[["a", "b"]], frame[["u", "v"]]
    model = LinearRegression().fit(X, y.set_axis([1, 0], axis=1))
    assert model.score(X, y.set_axis([0, 1], axis=1)) == pytest.approx(1)


def test_a_list_of_one_name_for_a_classifier(frame):
    frame["u"] = frame["u"] + frame["b"] > 0
    assert_allclose(LogisticRegression().fit(frame, ["u"]).coef_, LogisticRegression().fit(frame, "u").coef_)


def test_a_missing_value_among_nullable_targets(frame):
    y = frame[["u", "v"]].astype("Float64")
    y.loc[3, "v"] = pd.NA
    with pytest.raises(ValueError, match="y contains NaN at row 3, column 1"):
        Ridge().fit(frame[["a", "b"]], y)


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas])
def test_a_missing_duration(frame, convert):
    frame["u"] = pd.to_timedelta(frame["u"].where(frame.index != 3), unit="s")
    with pytest.raises(ValueError, match="y contains NaN at row 3"):
        Ridge().fit(convert(frame), "u")
    with pytest.raises(ValueError, match="X contains NaN at row 3"):
        Ridge().fit(frame[["u"]].to_numpy(), frame["v"])


@pytest.mark.parametrize("as_labels", [lambda y: (y > 0).astype(object), lambda y: pd.cut(y, 3)])
def test_scoring_labels_that_are_objects(frame, as_labels):
    X, y, weights = frame[["a", "b"]], as_labels(frame["u"] + np.arange(60) % 3), np.arange(60)
    model = LogisticRegression().fit(X, y)
    is_right = [a == b for a, b in zip(model.predict(X), y, strict=True)]
    assert model.score(X, y, weights) == pytest.approx(weights @ is_right / weights.sum())


def test_a_name_may_not_move_among_other_names(frame):
    X, model = frame[["a", "b"]], LinearRegression().fit(frame, ["u", "v"])
    others = frame[["v", "u"]].set_axis(["w", "u"], axis=1)
    with pytest.raises(ValueError, match=r"targets are \['u', 'v'\] in some rows"):
        model.partial_fit(X, others)
    with pytest.raises(ValueError, match=r"targets are \['u', 'v'\] in some rows"):
        model.merge(LinearRegression().fit(X, others))
