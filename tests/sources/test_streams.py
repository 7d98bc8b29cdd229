import numpy as np
import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import ShuffleSplit

import linfast
from linfast import Batches, LinearRegression, LogisticRegression, Ridge, RidgeCV, SGDClassifier, SGDRegressor
from linfast._training import regression_rows
from tests import nist
from tests.helpers import SHOP_COLUMNS, assert_fit, labels_for, shop_frame, table, targets_for

pytestmark = pytest.mark.filterwarnings("ignore::linfast.GridEdgeWarning")


def pieces_of(frame):
    return [frame[:0], frame[:1], frame[1:700], frame[:0], frame[700:1500], frame[1500:]]


def source_of(kind, frame, folder):
    if kind == "batches":
        return Batches(lambda: pieces_of(frame))
    for number, piece in enumerate(pieces_of(frame)):
        piece.to_csv(folder / f"{number}.csv", index=False) if kind == "csv" else piece.to_parquet(
            folder / f"{number}.parquet", index=kind == "parquet"
        )
    if kind == "polars":
        return pl.scan_parquet(folder)
    # The first file is empty, and text has no types of its own.
    return ds.dataset(
        folder, format=kind, schema=ds.dataset(folder / "2.csv", format=kind).schema if kind == "csv" else None
    )


@pytest.mark.parametrize("kind", ["batches", "parquet", "csv", "polars"])
@pytest.mark.parametrize(
    ("model", "target", "most_passes"),
    [
        (LinearRegression(), "sales", 1),
        (Ridge(), "sales", 1),
        (Ridge(positive=True), "sales", 1),
        (linfast.PolynomialRegression(2, 1.0), "sales", 9),
        (linfast.RidgeClassifier(class_weight="balanced"), "tier", 2),
        (LogisticRegression(), "churn", 5),
        (LogisticRegression(class_weight="balanced"), "tier", 5),
    ],
)
def test_sorted_files_give_the_fit_in_memory(rng, tmp_path, kind, model, target, most_passes):
    frame = shop_frame(rng, 2000)[[*SHOP_COLUMNS, target, "weight"]]
    frame = frame.sort_values("shop" if target == "sales" else target, ascending=False)
    source = source_of(kind, frame, tmp_path)
    streamed, expected = clone(model).fit(source, target, "weight"), model.fit(frame, target, "weight")
    assert_array_equal(streamed.term_names_, expected.term_names_)
    assert_fit(streamed, expected, 1e-3 if isinstance(model, LogisticRegression) else 1e-8)
    assert streamed.convergence_.n_passes <= most_passes
    assert_allclose(*(getattr(expected, "decision_function", expected.predict)(rows) for rows in (source, frame)))
    assert expected.score(source, target, "weight") == pytest.approx(expected.score(frame, target, "weight"))


@pytest.mark.parametrize("forms", [(np.asarray,) * 3, (sp.csr_array,) * 3, (np.asarray, sp.csr_array, np.asarray)])
def test_tuples_of_arrays(rng, forms):
    X = table(rng, 900, 5) + np.arange(900)[:, None] // 300 * 9
    y, labels = targets_for(rng, X, 2), labels_for(rng, X)

    def batches(y):
        return Batches(
            lambda: ((form(X[k : k + 300]), y[k : k + 300]) for form, k in zip(forms, (0, 300, 600), strict=True))
        )

    assert_fit(Ridge().fit(batches(y)), Ridge().fit(X, y))
    assert_fit(LogisticRegression(tol=1e-9).fit(batches(labels)), LogisticRegression(tol=1e-9).fit(X, labels), 1e-7)


@pytest.mark.parametrize(("name", "digits"), [("Filip", 7), ("Longley", 11), ("Wampler5", 12)])
def test_ill_conditioned_rows_are_read_again(public_data, name, digits):
    data = nist.read(public_data, name)
    model = LinearRegression().fit(Batches(lambda: ((data.X[k : k + 5], data.y[k : k + 5]) for k in range(0, 90, 5))))
    assert nist.correct_digits(nist.all_coefficients(model), data.coef) >= digits


@pytest.mark.parametrize("batch_size", [1, 64, None])
@pytest.mark.parametrize("order", ["churn", "shop"])
def test_descent_streams_sorted_files(rng, batch_size, order):
    frame = shop_frame(rng, 2000)[[*SHOP_COLUMNS, "churn"]].sort_values(order)
    model = SGDClassifier(batch_size=batch_size, random_state=0)
    least = clone(model).set_params(tol=1e-6, batch_size=None).fit(frame, "churn").loss_curve_[-1]
    assert model.fit(Batches(lambda: pieces_of(frame)), "churn").loss_curve_[-1] < 1.005 * least
    assert model.n_iter_ < 25


def test_textbook_descent_and_early_stopping_stream(rng):
    frame = shop_frame(rng, 2000)[["visits", "region", "sales"]]
    model = SGDRegressor(eta0=0.01, shuffle=False, max_iter=2, tol=None)
    source = Batches(lambda: pieces_of(frame))
    assert_fit(clone(model).fit(source, "sales"), model.fit(frame, "sales"))
    stopped = SGDRegressor(early_stopping=True, random_state=0).fit(source, "sales")
    assert stopped.score(frame, "sales") > 0.99 * Ridge().fit(frame, "sales").score(frame, "sales")


def test_cross_validation_and_summaries(rng):
    frame = shop_frame(rng, 2000).sort_values("region")
    data = frame[["price", "region", "sales"]]
    for model, rows, target in [
        (RidgeCV([0.1, 100], cv=3), data, "sales"),
        (RidgeCV([0.1, 100]), data, "sales"),
        (
            linfast.LogisticRegressionCV(Cs=[0.01, 1], cv=3, tol=1e-9, scoring="neg_log_loss"),
            frame[["price", "region", "tier"]],
            "tier",
        ),
    ]:
        streamed = clone(model).fit(Batches(lambda rows=rows: pieces_of(rows)), target)
        assert_allclose(streamed.cv_scores_, model.fit(rows, target).cv_scores_, rtol=1e-7)
    model, source = LinearRegression().fit(data, "sales"), Batches(lambda: pieces_of(frame))
    for options in ({}, {"cov_type": "HC3"}, {"cov_type": "cluster", "groups": "shop"}):
        assert_allclose(
            model.summary(source, "sales", **options).stderr, model.summary(frame, "sales", **options).stderr
        )
    with pytest.raises(ValueError, match="cv must be a number of folds"):
        RidgeCV(cv=ShuffleSplit()).fit(Batches(lambda: pieces_of(data)), "sales")


def test_one_shot_iterators(rng):
    frame = shop_frame(rng, 2000)[["price", "region", "churn"]]
    assert_fit(Ridge().fit(iter(pieces_of(frame)), "churn"), Ridge().fit(frame, "churn"))
    spent = iter(pieces_of(frame))
    for source in (iter(pieces_of(frame)), Batches(lambda: spent)):
        with pytest.raises(ValueError, match="more than one pass"):
            LogisticRegression().fit(source, "churn")


@pytest.mark.parametrize("model", [Ridge(), LogisticRegression()])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda part: part.assign(price=part["price"].mask(np.arange(50) == 7)),
            "In batch 1: .*NaN at row 7, column 'price'",
        ),
        (lambda part: part.drop(columns="region"), "'region' is in some of the rows"),
        (lambda part: part.astype({"price": str}), "'price' has text"),
    ],
)
def test_a_bad_batch_is_named(rng, model, spoil, message):
    frame = shop_frame(rng, 100)[["price", "region", "churn"]]
    with pytest.raises(ValueError, match=message):
        model.fit(Batches(lambda: [frame[:50], spoil(frame[50:])]), "churn")


def test_partitioned_and_filtered_datasets(rng, tmp_path):
    frame = shop_frame(rng)[["price", "sales", "region"]]
    frame.to_parquet(tmp_path, partition_cols=["region"])
    dataset = ds.dataset(tmp_path, partitioning="hive")
    assert_fit(Ridge().fit(dataset, "sales"), Ridge().fit(frame, "sales"))
    assert_fit(
        Ridge().fit(dataset.filter(ds.field("price") > 4e4), "sales"), Ridge().fit(frame[frame["price"] > 4e4], "sales")
    )


def test_empty_sources_ids_and_progress(rng, capsys):
    with pytest.raises(ValueError, match="no rows"):
        Ridge().fit(Batches(list), "y")
    frame = pd.DataFrame({"id": [f"u{n}" for n in range(2000)], "x": rng.normal(size=2000), "y": 1.0})
    with pytest.raises(ValueError, match="looks like an ID"):
        Ridge().fit(Batches(lambda: pieces_of(frame)), "y")
    Ridge(verbose=1).fit(Batches(lambda: pieces_of(frame[["x", "y"]])), "y")
    assert "2000row" in capsys.readouterr().err


@pytest.mark.parametrize(("model", "target"), [(LinearRegression, "sales"), (LogisticRegression, "tier")])
def test_a_source_is_scored_as_rows_in_memory_are(rng, model, target):
    frame = shop_frame(rng)[["price", "region", target]]
    model = model(handle_unknown="ignore").fit(frame, target).set_params(fit_intercept=False)
    frame.loc[::3, "region"] = "elsewhere"
    assert model.score(Batches(lambda: pieces_of(frame)), target) == pytest.approx(model.score(frame, target))


def test_files_whose_types_are_wider_than_the_first_ones(rng, tmp_path):
    first = pd.DataFrame({"x": np.arange(300), "kind": pd.Categorical(np.arange(300) % 5).rename_categories(str)})
    second = pd.DataFrame({"x": rng.normal(size=300), "kind": pd.Categorical([f"k{n % 150}" for n in range(300)])})
    parts = [part.assign(y=rng.normal(size=300)) for part in (first, second)]
    for number, part in enumerate(parts):
        part.to_parquet(tmp_path / f"{number}.parquet")
    assert_allclose(Ridge().fit(ds.dataset(tmp_path), "y").coef_, Ridge().fit(pd.concat(parts), "y").coef_, atol=1e-12)


@pytest.mark.filterwarnings("ignore::linfast.GridEdgeWarning")
@pytest.mark.parametrize("places", [[0], [5, 105], [299]])
def test_leave_one_out_of_rows_that_alone_hold_a_huge_value(rng, places):
    X, weights, alphas = rng.normal(size=(300, 5)), rng.uniform(0.5, 2, 300), [10, 0.1, 100]
    y, X[:, :2] = X.sum(axis=1), 0
    X[places, range(len(places))] = 1e8
    source = linfast.Batches(lambda: ((X[i : i + 100], y[i : i + 100], weights[i : i + 100]) for i in (0, 100, 200)))

    def error(row, alpha):
        coef, intercept = linfast.reference.ridge(
            *(np.delete(a, row, 0) for a in (X, y)), alpha, np.delete(weights, row)
        )
        return weights[row] * (y[row] - intercept - (X[row] * X[np.arange(300) != row].any(axis=0)) @ coef) ** 2

    expected = [-np.mean([error(row, alpha) for row in range(300)]) for alpha in alphas]
    assert_allclose(linfast.RidgeCV(alphas).fit(source).cv_scores_[0], expected, rtol=1e-6)


@pytest.mark.parametrize("share", [0.1, 0.25, 0.37, 0.9])
@pytest.mark.parametrize("n_rows", [1000, 1013])
def test_held_out_rows_are_fair_to_a_cycle(share, n_rows):
    numbers = np.arange(n_rows, dtype=float)
    source = linfast.Batches(lambda: ((part[:, None], part) for part in np.array_split(numbers, 7)))
    sides = regression_rows(SGDRegressor(), source, None, None).split(share, 3, False)
    kept, held = (np.concatenate([block.targets[block.picks] for block in side.blocks()]) for side in sides)
    assert [len(kept), len(held)] == [side.n_rows for side in sides]
    assert sorted([*kept, *held]) == numbers.tolist()
    assert_allclose(np.bincount(held.astype(int) % 10) / n_rows * 10, share, atol=0.12)
    assert len(set(kept % 10)) == 10


@pytest.mark.parametrize("narrow", [bool, "f4"])
def test_later_numbers_are_not_rounded_to_the_first_files_type(rng, tmp_path, narrow):
    for number, x in enumerate([(np.arange(20) % 2).astype(narrow), rng.normal(size=20)]):
        pd.DataFrame({"x": x, "y": 2.0 * x}).to_parquet(tmp_path / f"{number}.parquet")
    assert_allclose(LinearRegression().fit(ds.dataset(tmp_path), "y").coef_, [2], rtol=1e-13)
    assert_allclose(LinearRegression().fit(list(ds.dataset(tmp_path).get_fragments())[1], "y").coef_, [2])
