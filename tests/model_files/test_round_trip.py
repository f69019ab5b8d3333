"""A loaded model is the one that was saved."""

import datetime

import numpy as np
import pandas as pd
import pytest
import safetensors
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold

import natfit

RNG = np.random.default_rng(0)
NUMBERS = RNG.normal(size=(120, 3))
FRAME = pd.DataFrame(NUMBERS, columns=["a", "ü", ""]).mask(NUMBERS > 2)
FRAME["site"] = RNG.choice(["x", "y", None], 120)
FRAME["day"] = pd.date_range("2020-01-01", periods=120)
WIDE = RNG.normal(size=(120, 900))
WORDS = sparse.csr_array(RNG.poisson(0.01, (120, 900)))
AMOUNT = np.exp(NUMBERS[:, 0] + RNG.normal(size=120) / 3)
GRADE = np.array(["low", "mid", "top"])[np.digitize(AMOUNT, [0.7, 1.5])]
SMALL = {"hidden": (8,), "cv": 2}


def reloaded(model, folder):
    model.save(folder / "model.natfit")
    return natfit.load(str(folder / "model.natfit"))


def answers(model, X):
    if hasattr(model, "classes_"):
        return [model.predict(X), model.predict_proba(X)]
    return [model.predict(X), model.predict_interval(X)]


@pytest.mark.parametrize(
    ("model", "X", "y"),
    [
        (natfit.LinearClassifier(), FRAME, GRADE),
        (natfit.LinearClassifier(0), NUMBERS[:, 1:], GRADE),
        (natfit.LinearClassifier(2.0, device="torch"), WORDS, AMOUNT > 1),
        (natfit.LinearRegressor("relevance"), FRAME, AMOUNT),
        (natfit.LinearRegressor(), WIDE, NUMBERS),
        (natfit.NetClassifier(**SMALL), FRAME, GRADE),
        (natfit.NetClassifier(**SMALL, activation="tanh"), WORDS, (NUMBERS > 0).astype(int)),
        (natfit.NetRegressor(**SMALL, device="torch"), FRAME, AMOUNT),
        (natfit.AutoClassifier(cv=2), FRAME, GRADE),
        (natfit.AutoRegressor(cv=2, target_transform="log"), FRAME, AMOUNT),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_kind_of_model_predicts_the_same(model, X, y, tmp_path):
    copy = reloaded(model.fit(X, y).set_params(device="cpu"), tmp_path)
    assert type(copy) is type(model)
    assert copy.get_params() == model.get_params()
    assert copy.history_ == model.history_
    for found, wanted in zip(answers(copy, X), answers(model, X), strict=True):
        assert_array_equal(found, wanted, strict=True)


def test_the_fitted_attributes_come_back(tmp_path):
    model = natfit.LinearClassifier().fit(FRAME, GRADE)
    copy = reloaded(model, tmp_path)
    names = ["coef_", "covariance_", "log_evidence_", "weight_decay_", "feature_names_in_"]
    for name in names:
        assert_array_equal(getattr(copy, name), getattr(model, name), strict=True)
    assert repr(copy.summary()) == repr(model.summary())


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array([-3, 9], np.int8),
        np.array([0.5, 1.5]),
        np.array(["", "ü\n"], object),
        np.array([b"a", b"b"]),
        np.array(["2020-01-01", "2021-01-01"], "M8[D]"),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_values(labels, tmp_path):
    model = natfit.LinearClassifier().fit(NUMBERS, labels[np.arange(120) % 2])
    assert reloaded(model, tmp_path).classes_.tolist() == model.classes_.tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": natfit.Momentum(momentum=0.5)},
        {"class_weight": {"low": 2.0}},
        {"categorical": ["site"], "random_state": None},
        {"weight_decay": np.float32(0.5), "max_iter": np.int64(50)},
    ],
    ids=lambda options: next(iter(options)),
)
def test_settings_come_back(options, tmp_path):
    model = natfit.LinearClassifier(**options).fit(FRAME, GRADE)
    assert reloaded(model, tmp_path).get_params() == model.get_params()


def test_settings_that_are_objects_do_not_stop_a_save(tmp_path):
    options = {"cv": KFold(2), "random_state": np.random.RandomState(0)}
    model = natfit.NetRegressor((8,), **options).fit(NUMBERS, AMOUNT)
    assert_array_equal(reloaded(model, tmp_path).predict(NUMBERS), model.predict(NUMBERS))


def test_a_loaded_network_can_go_on_training(tmp_path):
    model = reloaded(natfit.NetClassifier((8,), epochs=1).fit(NUMBERS, GRADE), tmp_path)
    before = model.score(NUMBERS, GRADE)
    for _ in range(10):
        model.partial_fit(NUMBERS, GRADE)
    assert model.score(NUMBERS, GRADE) > before


def test_the_file_is_plain_safetensors_with_a_format_version(tmp_path):
    natfit.LinearRegressor().fit(NUMBERS, AMOUNT).save(tmp_path / "model")
    with safetensors.safe_open(tmp_path / "model", "numpy") as file:
        assert file.metadata()["natfit_format"] == "3"
