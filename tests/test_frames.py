import datetime
import decimal
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import PolynomialFeatures

import linfast
from linfast import LinearRegression, LogisticRegression, Ridge, RidgeCV, SGDRegressor, reference
from tests.helpers import SHOP_COLUMNS, assert_fit, shop_frame

pytestmark = pytest.mark.filterwarnings("ignore::linfast.GridEdgeWarning")


def categorical(frame):
    return frame.astype(dict.fromkeys(frame.select_dtypes(["str", "object"]), "category"))


BACKENDS = {
    "pandas": lambda frame: frame,
    "pandas objects": lambda frame: frame.astype(dict.fromkeys(frame.select_dtypes("str"), object)),
    "pandas categories": categorical,
    "pandas nullable": lambda frame: frame.convert_dtypes(),
    "pandas arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "polars categories": lambda frame: pl.from_pandas(categorical(frame)),
    "pyarrow": lambda frame: pa.concat_tables(pa.table(part.reset_index(drop=True)) for part in (frame[:9], frame[9:])),
    "pyarrow dictionaries": lambda frame: pa.table(categorical(frame).reset_index(drop=True)),
}
MODELS = [
    (LinearRegression(), "sales"),
    (Ridge(3.0), "sales"),
    (RidgeCV([0.1, 10], cv=3), "sales"),
    (RidgeCV([0.1, 10]), "sales"),
    (SGDRegressor(eta0=1e-11, shuffle=False, max_iter=2, tol=None), "sales"),
    (linfast.RidgeClassifier(), "tier"),
    (LogisticRegression(tol=1e-9), "tier"),
    (LogisticRegression(C=np.inf, tol=1e-9), "churn"),
    (linfast.LogisticRegressionCV(Cs=[0.1, 1], tol=1e-9), "churn"),
]


def dummies(frame, model):
    return pd.get_dummies(frame[SHOP_COLUMNS], prefix_sep="=")[model.term_names_].to_numpy(float)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("model", "target"), MODELS)
def test_a_frame_fits_as_its_dummies_do(rng, backend, model, target):
    frame = shop_frame(rng)
    given = BACKENDS[backend](frame[[*SHOP_COLUMNS, target, "weight"]])
    model = clone(model).fit(given, target, sample_weight="weight")
    X = dummies(frame, model)
    expected = clone(model).fit(X, frame[target].to_numpy(), sample_weight=frame["weight"].to_numpy())
    assert_fit(model, expected, 1e-7)
    assert list(model.feature_names_in_) == SHOP_COLUMNS
    assert ("region=east" in model.term_names_) == model._is_penalised
    assert model.score(given, target) == pytest.approx(expected.score(X, frame[target]))
    assert model.score(BACKENDS[backend](frame[frame.columns[::-1]]), frame[target]) == model.score(given, target)


def test_without_an_intercept_the_first_category_keeps_every_level(rng):
    frame = shop_frame(rng)[[*SHOP_COLUMNS, "sales"]]
    model = LinearRegression(fit_intercept=False).fit(frame, "sales")
    assert model.rank_ == len(model.coef_) == 3 + 3 + 11
    assert_allclose(model.predict(frame), LinearRegression().fit(frame, "sales").predict(frame))


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (LinearRegression(), "sales"),
        (Ridge(), "sales"),
        (LogisticRegression(tol=1e-9), "churn"),
        (LogisticRegression(tol=1e-9), "tier"),
    ],
)
def test_a_large_category_is_eliminated(rng, model, target):
    frame = shop_frame(rng, 5000, 400)
    frame["region"] = np.where(frame["shop"] < "shop 0100", "south", frame["region"])  # nested, so rank-deficient
    model.fit(frame[SHOP_COLUMNS[::-1]], frame[target])
    expected = clone(model).fit(sp.csr_array(dummies(frame, model)), frame[target].to_numpy())
    assert_fit(model, expected, 1e-6)
    assert getattr(model, "rank_", 0) == getattr(expected, "rank_", 0)


def test_descent_polynomials_curves_and_summaries(rng):
    frame = shop_frame(rng, 3000, 200)
    data, exact = frame[[*SHOP_COLUMNS, "sales"]], Ridge(0.3).fit(frame[SHOP_COLUMNS], frame["sales"])
    assert SGDRegressor(random_state=0).fit(data, "sales").score(data, "sales") > exact.score(data, "sales") - 0.002
    polynomial = linfast.PolynomialRegression(2, 1.0).fit(data[["visits", "region", "sales"]], "sales")
    X = np.c_[PolynomialFeatures(2, include_bias=False).fit_transform(data[["visits"]]), pd.get_dummies(data["region"])]
    assert_fit(polynomial, reference.ridge(X, data["sales"], 1.0))
    assert list(polynomial.term_names_[:3]) == ["visits", "visits^2", "region=east"]
    curves = [
        linfast.learning_curve(exact, *given)[2] for given in [(data, "sales"), (dummies(frame, exact), frame["sales"])]
    ]
    assert_allclose(*curves)
    data = frame[["price", "region", "shop", "sales"]]
    model, X = (
        LinearRegression().fit(data.drop(columns="shop"), "sales"),
        pd.get_dummies(data.iloc[:, :2], drop_first=True),
    )
    summary = model.summary(pl.from_pandas(data), "sales", cov_type="cluster", groups="shop")
    expected = (
        LinearRegression().fit(X, data["sales"]).summary(X, data["sales"], cov_type="cluster", groups=data["shop"])
    )
    assert_allclose(summary.stderr, expected.stderr)
    assert summary.names == ["intercept", "price", "region=north", "region=west"]
    assert RidgeCV(cv=GroupKFold(3)).fit(data, "sales", groups="shop").n_features_in_ == 2


def test_the_declared_order_chooses_the_reference(rng):
    frame = shop_frame(rng)[["region", "sales"]]
    order = ["west", "unused", "north", "east"]
    for given in (
        frame.astype({"region": pd.CategoricalDtype(order)}),
        pl.from_pandas(frame).cast({"region": pl.Enum(order)}),
    ):
        assert list(LinearRegression().fit(given, "sales").term_names_) == ["region=north", "region=east"]


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_decimals_and_several_named_targets(convert):
    frame = convert(
        {"x": [decimal.Decimal(n) / 4 for n in range(9)], "a": list(range(9)), "b": [2.0 * n for n in range(9)]}
    )
    assert_allclose(LinearRegression().fit(frame, ["a", "b"]).coef_, [[4], [8]])


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_large_numeric_frames_are_read_by_column(rng, backend):
    frame = pd.DataFrame({f"c{j}": rng.normal(size=9001) for j in range(11)})
    y = frame.sum(axis=1).to_numpy() + rng.normal(size=9001)
    for model in (Ridge(), SGDRegressor(eta0=0.01, shuffle=False, max_iter=1, tol=None), SGDRegressor(random_state=0)):
        assert_fit(clone(model).fit(BACKENDS[backend](frame), y), model.fit(frame.to_numpy(), y))


@pytest.mark.parametrize("backend", ["pandas", "pandas nullable", "polars", "pyarrow dictionaries"])
def test_prediction_errors_name_their_cause(rng, backend):
    frame, convert = shop_frame(rng)[[*SHOP_COLUMNS, "sales"]], BACKENDS[backend]
    model, is_fifth = Ridge().fit(convert(frame), "sales"), frame.index == 5
    for column in ("price", "visits", "region"):
        with pytest.raises(ValueError, match=f"(NaN|missing value) at row 5, column '{column}'"):
            model.predict(convert(frame.assign(**{column: frame[column].mask(is_fifth)})))
    with pytest.raises(ValueError, match=r"no column named 'shop'\. It has '"):
        model.predict(convert(frame.drop(columns="shop")))
    with pytest.raises(ValueError, match="'visits' has text or categories here, but numbers"):
        model.predict(convert(frame.astype({"visits": str})))
    unseen = convert(frame.assign(region=frame["region"].mask(is_fifth, "south")))
    with pytest.raises(ValueError, match="'region' has the level 'south'"):
        model.predict(unseen)
    effect = model.coef_[list(model.term_names_).index(f"region={frame['region'][5]}")]
    assert_allclose(model.set_params(handle_unknown="ignore").predict(unseen), model.predict(frame) - effect * is_fifth)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"{n % 90 * 1.25:.2f}" for n in range(599)] + ["n/a"], "look like numbers .*'n/a' does not"),
        ([f"${n % 90 * 1000:,}" for n in range(600)], "look like numbers"),
        ([f"user-{n}" for n in range(600)], "looks like an ID"),
        (["east", "west", " west"] * 200, "' west' and 'west', which differ only in surrounding spaces"),
        (["Bern", "Z\u00fcrich", "Zu\u0308rich"] * 200, "differ only in surrounding spaces or Unicode form"),
        (pd.date_range("2020-01-01", periods=600), "has the type Datetime"),
        (["a", 1] * 300, "mixes values"),
    ],
)
def test_columns_that_are_not_categories_are_refused(rng, values, message):
    with pytest.raises(ValueError, match=f"Column 'odd' .*{message}"):
        Ridge().fit(shop_frame(rng)[["price", "sales"]].assign(odd=values), "sales")


@pytest.mark.parametrize("model", [LinearRegression(), LinearRegression(fit_intercept=False), Ridge()])
def test_partial_fit_and_merge_take_in_new_levels(rng, model):
    frame = shop_frame(rng)[[*SHOP_COLUMNS, "sales"]].sort_values("shop", ascending=False)
    updated = clone(model).fit(frame[:200], "sales").partial_fit(pl.from_pandas(frame[200:203]), "sales")
    updated.merge(clone(model).partial_fit(frame[203:][frame.columns[::-1]], "sales"))
    assert_array_equal(updated.term_names_, model.fit(frame, "sales").term_names_)
    assert_fit(updated, model, 1e-8)


def test_frames_as_people_save_and_make_them(rng, tmp_path):
    frame = shop_frame(rng)[["price", "region", "sales"]]
    shuffled, model = frame.sample(frac=1, random_state=0), Ridge().fit(frame, "sales")
    assert_fit(Ridge().fit(pa.table(shuffled), "sales"), model)
    assert_fit(Ridge().fit(frame.astype({"price": pd.SparseDtype(float)}), "sales"), model)
    with pytest.raises(ValueError, match="column with no name"):
        Ridge().fit(pl.read_csv(frame.to_csv().encode()), "sales")
    with pytest.raises(ValueError, match=r"empty text\) at row 3, column 'region'"):
        Ridge().fit(frame.assign(region=frame["region"].mask(frame.index == 3, "")), "sales")
    with pytest.raises(ValueError, match="missing value at row 0, column 'region'"):
        model.predict({"price": 1, "region": pd.NA})
    months = pd.period_range("2020-01", periods=3, freq="M").repeat(200).astype("category")
    binned = frame.assign(price=pd.cut(frame["price"], 3), month=months)
    linfast.save(model.fit(binned, "sales"), tmp_path / "model")
    assert_array_equal(linfast.load(tmp_path / "model").predict(binned), model.predict(binned))
    rare = frame.assign(region=frame["region"].mask(frame.index == 3, "south"))
    assert linfast.bias_variance(Ridge(), rare, "sales", n_resamples=9, random_state=rng).variance > 0


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_arrow, pl.DataFrame.to_pandas])
@pytest.mark.parametrize("n_rows", [50, 11_000])
def test_plain_numbers_of_mixed_types(rng, convert, n_rows):
    types = {"a": pl.Float32, "b": pl.Int64, "c": pl.UInt64, "d": pl.Int8, "e": pl.Boolean}
    X, y = rng.integers(0, 2, (n_rows, 5)) * [0.5, 2**25 + 1, 2**40, -100, 1], rng.normal(size=n_rows)
    frame = pl.DataFrame(X, list(types)).cast(types)
    model = Ridge().fit(convert(frame), y)
    assert_fit(model, Ridge().fit(X, y), rtol=1e-12)
    for name in "be":
        holed = frame.with_columns(pl.when(pl.int_range(n_rows) != 7).then(pl.col(name)))
        with pytest.raises(ValueError, match=f"row 7, column '{name}'"):
            model.predict(convert(holed))


def test_integers_too_long_for_numpy(rng):
    X, y = rng.integers(0, 9, (30, 2)), rng.normal(size=30)
    assert_fit(Ridge().fit(pl.DataFrame(X, ["a", "b"]).cast({"a": pl.Int128}), y), Ridge().fit(X, y))


@pytest.mark.parametrize("high", ["a", "z"])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_positive_fit_does_not_depend_on_the_names_of_levels(high, method):
    frame = pd.DataFrame({"level": [high, "m", "n"] * 10})
    y = np.tile([5.0, 1, 2], 10)
    assert_allclose(getattr(LinearRegression(positive=True), method)(frame, y).predict(frame), y)


@pytest.mark.parametrize("value", [datetime.date(2020, 1, 2), datetime.time(9), [1, 2]])
def test_objects_that_are_no_levels(value):
    frame = pd.DataFrame({"x": [1.0, 2, 4], "odd": pd.Series([value] * 3, dtype=object)})
    with pytest.raises(ValueError, match="Column 'odd' has the type"):
        Ridge().fit(frame, [1, 2, 3])


def test_a_saved_index_is_no_feature(rng):
    frame = shop_frame(rng).rename_axis("id").sample(frac=1, random_state=0)
    assert "id" not in Ridge().fit(pa.Table.from_pandas(frame), "sales").feature_names_in_
    model = Ridge().fit(pa.table(frame).select(["id", "price", "sales"]), "sales")
    assert model.feature_names_in_.tolist() == ["id", "price"]
    assert model.score(pa.table(frame), "sales") == model.score(frame.reset_index(), "sales")
    table = pa.table(frame)
    assert "id" not in Ridge().fit(table.append_column("more", table["price"]), "sales").feature_names_in_
    without_target = table.drop_columns("sales")
    for X, y in [(without_target, table["sales"]), (without_target.append_column("sales", table["sales"]), "sales")]:
        with pytest.raises(ValueError, match="'id' is the index that pandas stored"):
            Ridge().fit(X, y)
    assert_allclose(*(linfast.learning_curve(Ridge(), X, "sales")[2] for X in (table, frame)))
    assert "__null_dask_index__" not in Ridge().fit(frame.assign(__null_dask_index__=1), "sales").feature_names_in_
    with pytest.raises(ValueError, match="saved row numbers"):
        Ridge().fit(pd.read_csv(io.StringIO(frame.rename_axis(None).to_csv())), "sales")


@pytest.mark.parametrize("dtype", ["f2", "f4", "i1", "u8", "?"])
def test_a_small_arrow_table_of_mixed_numbers(rng, dtype):
    a, b, y = rng.integers(0, 9, 30).astype(dtype), rng.normal(size=30), rng.normal(size=30)
    assert_allclose(Ridge().fit(pa.table({"a": a, "b": b}), y).coef_, Ridge().fit(np.c_[a, b], y).coef_)


def test_ordered_dictionaries_that_differ_between_chunks():
    parts = [pd.DataFrame({"size": pd.Categorical(list(s), ordered=True), "y": [1.0, 3, 1]}) for s in ("aba", "aca")]
    model = LinearRegression().fit(pa.concat_tables(map(pa.table, parts)), "y")
    assert dict(zip(model.term_names_, model.coef_, strict=True)) == pytest.approx({"size=b": 2, "size=c": 2})


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("model", [Ridge(), LogisticRegression(), SGDRegressor(random_state=0), RidgeCV([1, 10], cv=3)])
def test_sparse_columns_stay_sparse(rng, monkeypatch, model, is_streamed):
    words, y = sp.random_array((90, 30), density=0.1, rng=rng, format="csc"), np.arange(90) % 2
    frame = pd.DataFrame.sparse.from_spmatrix((9 * words).astype(int)).add_prefix("word")
    frame["length"] = rng.normal(size=90)
    X = sp.csr_array(frame.to_numpy(float))
    monkeypatch.delattr(linfast._frames.columns, "numbers")
    both = [[linfast.Batches(lambda X=X: [(X, y)])] if is_streamed else [X, y] for X in (frame, X)]
    found, expected = (clone(model).fit(*arguments) for arguments in both)
    assert_allclose(found.coef_, expected.coef_, atol=1e-9)
    assert_allclose(found.predict(frame[frame.columns[::-1]]), expected.predict(X), atol=1e-9)
    assert_allclose(found.predict(dict(frame.iloc[0])), expected.predict(X[:1]), atol=1e-9)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [(["east", "west"], ["east", "west "], "surrounding spaces"), (range(15), range(15, 30), "look like numbers")],
)
def test_later_levels_are_checked_like_the_first(rng, first, second, message):
    parts = [pd.DataFrame({"kind": list(map(str, levels)) * 3}) for levels in (first, second)]
    y = rng.normal(size=len(parts[0]))
    model = Ridge().fit(parts[0], y)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(parts[1], y)
    with pytest.raises(ValueError, match=message):
        model.merge(Ridge().fit(parts[1], y))
    assert len(model.coef_) == len(first)


@pytest.mark.parametrize("classes", [pd.to_datetime(["2020", "2021"]).tz_localize("UTC"), np.array([b"a", b"b"])])
def test_unusual_labels_come_back_as_they_were(classes):
    X, y = np.arange(20.0)[:, None], classes[np.arange(20) // 10]
    y = y if isinstance(y, np.ndarray) else pd.Series(y)
    model = LogisticRegression().fit(X, y)
    assert (model.predict(X) == y).all()
    assert model.score(X, y) == 1


def parts_and_total(rng, n_rows):
    """In float32, beside integers whose small difference float32 would lose."""
    (a, b), start = rng.normal(50, 10, (2, n_rows)).astype("f4"), 1_700_000_000 + rng.integers(0, 10**7, n_rows)
    wait = rng.integers(0, 9, n_rows)
    frame = pd.DataFrame({"a": a, "b": b, "total": a + b, "start": start, "end": start + wait})
    return frame, a + wait + rng.normal(size=n_rows) / 100


@pytest.mark.parametrize("n_rows", [300, 12_000])
@pytest.mark.parametrize(
    "convert", [lambda frame: frame, pl.from_pandas, pa.table, lambda f: f.astype({"a": "Float32"})]
)
def test_rank_allows_for_each_columns_own_rounding(rng, tmp_path, convert, n_rows):
    frame, y = parts_and_total(rng, n_rows)
    halves = [(convert(frame[part]), y[part]) for part in (slice(100), slice(100, None))]
    linfast.save(LinearRegression().fit(*halves[0]), tmp_path / "half")
    whole = LinearRegression().fit(convert(frame), y)
    for model in (
        whole,
        LinearRegression().fit(linfast.Batches(lambda: halves)),
        linfast.load(tmp_path / "half").partial_fit(*halves[1]),
    ):
        assert model.rank_ == 4
        assert_allclose(model.coef_, [2 / 3, -1 / 3, 1 / 3, -1, 1], atol=1e-3)
    assert whole.summary(convert(frame), y).aliased.tolist() == [False, True, True, True, False, False]


def test_other_unpenalised_fits_allow_for_that_rounding(rng):
    frame, y = parts_and_total(rng, 2000)
    assert abs(LogisticRegression(C=np.inf).fit(frame, y + rng.logistic(0, 5, 2000) > 54).coef_).max() < 1
    frame = frame.drop(columns=["start", "end"]).assign(wait=frame["end"] - frame["start"])
    assert_allclose(linfast.PolynomialRegression(2).fit(frame, y).coef_[:4], [2 / 3, -1 / 3, 1 / 3, 1], atol=0.01)
    wide = frame[:6].assign(**{f"twice {name}": 2.2 * frame[name][:6] for name in ("a", "b", "total")})
    assert LinearRegression().fit(wide, y[:6]).rank_ == 3


@pytest.mark.parametrize("mark", ["NA", "?", "n/a", "-", "NULL", "#N/A"])
def test_counts_with_a_mark_for_missing_are_no_levels(mark):
    frame = pl.read_csv(io.StringIO("rooms,y\n" + "".join(f"{mark if i == 5 else i % 8},{i}\n" for i in range(40))))
    with pytest.raises(ValueError, match=r"'rooms' is text, but looks like numbers with .* for a missing value"):
        Ridge().fit(frame, "y")
    assert len(Ridge().fit(frame.cast({"rooms": pl.Categorical}), "y").coef_) == 9


@pytest.mark.parametrize("band", ["3+", ">2", "≥ 3"])
def test_counts_with_an_open_band_are_levels(band):
    frame = pd.DataFrame({"children": ["None", "1", "2", band] * 5, "y": [0.0, 1, 4, 9] * 5})
    assert_allclose(LinearRegression().fit(frame, "y").predict(frame), frame["y"], atol=1e-12)


@pytest.mark.parametrize("unit", [1, 1.0])
def test_a_category_of_numbers_survives_parquet(rng, tmp_path, unit):
    frame = pd.DataFrame({"x": rng.normal(size=200), "store": pd.Categorical(unit * rng.integers(3, 8, 200))})
    frame["y"] = frame["x"] + frame["store"].astype(int) % 2
    frame.to_parquet(path := tmp_path / "stores.parquet")
    model = LinearRegression().fit(frame, "y")
    for rows in (ds.dataset(path), pq.read_table(path)):
        assert_allclose(LinearRegression().fit(rows, "y").coef_, [1, -1, 0, -1, 0], atol=1e-9)
    for rows in (ds.dataset(path), pd.read_parquet(path), pl.read_parquet(path), pl.scan_parquet(path)):
        assert_allclose(model.predict(rows), frame["y"])
    with pytest.raises(ValueError, match="X is a path"):
        Ridge().fit(path, "y")


def test_arrow_levels_that_are_not_plain_values():
    frame = pd.DataFrame({"band": pd.cut(np.arange(9), 3), "y": np.arange(9)})
    with pytest.raises(ValueError, match="'band' has levels of the type"):
        Ridge().fit(pa.table(frame), "y")


@pytest.mark.parametrize(("pure", "mixed"), [("A", "BC"), ("B", "AC"), ("A", "B"), ("BC", "A"), ("AD", "BC")])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_levels_that_separate_are_named(pure, mixed, n_classes):
    frame = pd.DataFrame({"c": list(3 * pure + 30 * mixed)})
    y = np.r_[[0] * 3 * len(pure), np.arange(30).repeat(len(mixed)) % n_classes]
    with pytest.warns(linfast.SeparationWarning) as caught:
        LogisticRegression(C=np.inf).fit(frame, y)
    assert [level for level in "ABCD" if f"'c={level}'" in str(caught[0].message)] == list(pure)


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["a", "b"])])
def test_categories_that_polars_hands_to_arrow(kind):
    table = pa.table(pl.DataFrame({"c": list("abab"), "x": [1.0, 2, 4, 3]}, schema={"c": kind, "x": float}))
    model = LinearRegression().fit(table, [1, 12, 4, 13])
    assert_allclose(model.coef_, [1, 10])
    assert_allclose(model.predict(table), [1, 12, 4, 13])
    assert linfast.LogisticRegression().fit(table, "c").classes_.tolist() == ["a", "b"]


@pytest.mark.parametrize("fill", [0.0, 1.0])
@pytest.mark.parametrize("dense", [[], [2]])
def test_sparse_columns_with_no_names(rng, fill, dense):
    X = np.where(rng.uniform(size=(200, 4)) < 0.6, fill, rng.normal(size=(200, 4)))
    frame = pd.DataFrame(X).astype({j: pd.SparseDtype(float, fill) for j in range(4) if j not in dense})
    model = LinearRegression().fit(frame, y := X @ [1, 2, 3, 4] + 5)
    assert_allclose(model.coef_, [1, 2, 3, 4])
    assert_allclose(model.predict(frame), y)


@pytest.mark.parametrize("decimal", [pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256])
def test_decimals_of_every_width(decimal):
    table = pa.table({"price": pa.array([1, 2, 4], decimal(9, 2))})
    assert_allclose(LinearRegression().fit(table, [3, 6, 12]).coef_, [3])


def test_sparse_text_is_refused_by_name():
    with pytest.raises(ValueError, match="Column 'c' has the type Sparse"):
        Ridge().fit(pd.DataFrame({"c": pd.arrays.SparseArray(list("aba"))}), [1, 2, 3])
