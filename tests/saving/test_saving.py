import json
import os
import pickle
import struct
from operator import attrgetter

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

import linfast
from linfast._saving import container, state
from tests.saving.models import FOLDER, answers, fitted_models, rows

NAMES = list(fitted_models())


@pytest.fixture
def path(tmp_path):
    linfast.save(fitted_models()["ols"], tmp_path / "model")
    return tmp_path / "model"


def test_every_estimator_is_covered():
    assert {type(model) for model in fitted_models().values()} == set(state.ESTIMATORS.values())


@pytest.mark.parametrize("name", NAMES)
def test_round_trips_are_identical(name, tmp_path):
    model = fitted_models()[name]
    linfast.save(model, tmp_path / "own")
    joblib.dump(model, tmp_path / "joblib")
    copies = [linfast.load(tmp_path / "own"), joblib.load(tmp_path / "joblib"), pickle.loads(pickle.dumps(model))]
    public = [name for name in dir(model) if name.endswith("_") and not name.startswith("_") and hasattr(model, name)]
    for attribute in public:
        assert_equal(getattr(copies[0], attribute), getattr(model, attribute))
    assert b"avx" not in pickle.dumps(model)
    expected = answers(model)
    assert all(answers(copy) == expected for copy in copies)


@pytest.mark.parametrize("version", range(1, container.VERSION + 1))
def test_files_of_every_format_version(version):
    folder = FOLDER / f"version-{version}"
    saved = json.loads((folder / "answers.json").read_text())
    assert set(saved) == set(NAMES) or version < container.VERSION
    for name, expected in saved.items():
        assert_allclose(answers(linfast.load(folder / f"{name}.linfast")), expected, rtol=1e-7, err_msg=name)


@pytest.mark.parametrize("cls", [linfast.Ridge, linfast.SGDRegressor])
def test_no_training_row_is_kept(cls, rng, tmp_path):
    X, model = rng.normal(size=(50, 3)), cls()
    for i in range(50):
        model.partial_fit(X[i : i + 1], X[i : i + 1].sum(axis=1))
    linfast.save(model, tmp_path / "model")
    assert not any(value.tobytes() in (tmp_path / "model").read_bytes() for value in X.ravel())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:-1], "truncated"),
        (lambda content: content[:10], "truncated"),
        (lambda content: b"", "not a linfast model"),
        (lambda content: pickle.dumps([1]), "not a linfast model"),
        (lambda content: content + b"\n", "damaged"),
        (lambda content: content[:-40] + b"?" + content[-39:], "checksum"),
        (lambda content: content[:8] + struct.pack("<I", 99) + content[12:], "version 99, is newer"),
        (lambda content: content[:20] + struct.pack("<Q", 2**60) + content[28:], "too large"),
    ],
)
def test_bad_files(path, spoil, message):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        linfast.load(path)


@pytest.mark.parametrize(
    "change",
    [
        {"predict": 1},
        {"__class__": 1},
        {"intercept_": {"eval": "1"}},
        {"intercept_": {"array": {"dtype": "|O", "shape": [1], "order": "C"}}},
        {"intercept_": {"array": {"dtype": "<f8", "shape": [10**9], "order": "C"}}},
        {"_schema": None},
    ],
)
def test_crafted_files(path, change):
    description, data = state.describe(linfast.load(path))
    description["fitted"] |= change
    path.write_bytes(b"".join(container.pack(description, data)))
    with pytest.raises(ValueError, match="does not describe a valid model"):
        linfast.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    before, data = path.read_bytes(), rows()
    with pytest.raises(TypeError, match=r"scoring holds a function.*set_params\(scoring=None\)"):
        linfast.save(linfast.RidgeCV([1], scoring=lambda *_: 0).fit(data["array"], data["y"]), path)

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        linfast.save(linfast.Ridge(np.float32(2)), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


DAYS = pd.date_range("2024-01-01", periods=120)
TIMES = {
    "naive": DAYS + pd.Timedelta(1),
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "offset": DAYS.tz_localize("+05:30"),
    "spans": DAYS - DAYS[0],
}


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
@pytest.mark.parametrize(
    "levels_of", [lambda times: pd.cut(times, 3), lambda times: pd.Categorical(times[::40].repeat(40))]
)
def test_times_as_levels_and_labels(times, levels_of, tmp_path):
    X, y = pd.DataFrame({"when": levels_of(times)}), np.arange(120.0)
    linfast.save(model := linfast.LinearRegression().fit(X, y), tmp_path / "model")
    assert repr(linfast.load(tmp_path / "model")._schema) == repr(model._schema)
    assert_equal(linfast.load(tmp_path / "model").predict(X), model.predict(X))
    linfast.save(model := linfast.RidgeClassifier().fit(y[:, None], X["when"]), tmp_path / "model")
    assert repr(linfast.load(tmp_path / "model").classes_) == repr(model.classes_)


def test_intervals_of_times_from_version_4():
    X = pd.DataFrame({name: pd.cut(TIMES[name], count) for name, count in [("zoned", 2), ("spans", 3)]})
    expected = linfast.Ridge().fit(X, np.arange(120.0)).predict(X)
    assert_allclose(linfast.load(FOLDER / "version-4" / "time-intervals.linfast").predict(X), expected)


def test_what_could_not_be_loaded_is_not_saved(path):
    before, model = path.read_bytes(), linfast.load(path)
    model.coef_[0] = np.nan
    with pytest.raises(ValueError, match=r"could not be loaded again.*not finite"):
        linfast.save(model, path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["pipe", "folder/"])
def test_only_a_regular_file_is_replaced(tmp_path, name):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        linfast.save(linfast.Ridge(), f"{tmp_path}/{name}")
    assert [path.is_fifo() for path in tmp_path.iterdir()] == [True]


def test_a_replaced_file_keeps_its_readers(path):
    if os.geteuid() == 0:
        os.chown(path, 1234, 4321)
    path.chmod(0o640)
    access = attrgetter("st_uid", "st_gid", "st_mode")
    before = access(path.stat())
    linfast.save(linfast.Ridge(3.0), os.fsencode(path))
    assert access(path.stat()) == before
    assert linfast.load(path).alpha == 3
