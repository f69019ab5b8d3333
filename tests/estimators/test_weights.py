"""Weights and soft labels mean what repeated rows would."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression

from natfit import LinearClassifier, LinearRegressor, NetClassifier


def table(classes=3, rows=120):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    y = np.digitize(X[:, 0] + rng.normal(size=rows), [0.8, -0.3][: classes - 1][::-1])
    return X, y, rng.integers(4, size=rows)


def answers(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X, return_std=True)


@pytest.mark.parametrize("linear", [LinearClassifier, LinearRegressor])
def test_frequency_weights_equal_repeated_rows(linear, device):
    X, y, counts = table()
    X = pd.DataFrame(X).mask(X > 1.8).assign(site=np.where(X[:, 1] > 0, "a", "b"))
    rows = np.repeat(np.arange(len(y)), counts)
    weighted = linear(weight_kind="frequency", tol=1e-6, device=device).fit(X, y, counts)
    repeated = linear(tol=1e-6).fit(X.iloc[rows], y[rows])
    assert_allclose(answers(weighted, X), answers(repeated, X), 1e-5)
    assert_allclose(weighted.log_evidence_, repeated.log_evidence_, 1e-6)
    assert_allclose(weighted.summary()["upper"], repeated.summary()["upper"], 1e-4)


def test_the_scale_of_relative_weights_does_not_matter(kind):
    X, y, counts = table(rows=60)
    small, large = (kind().fit(X, y, counts * 2.0**power) for power in (-30, 30))
    assert_allclose(answers(small, X), answers(large, X), 1e-6)


@pytest.mark.parametrize("linear", [LinearClassifier, LinearRegressor])
def test_relative_weights_are_rescaled_to_mean_one_over_the_rows_that_have_any(linear):
    X, y, counts = table()
    wanted = linear(weight_kind="frequency").fit(X, y, counts / counts[counts > 0].mean())
    assert_allclose(linear().fit(X, y, counts).log_evidence_, wanted.log_evidence_, 1e-6)


def test_rows_of_weight_zero_have_no_say(kind):
    X, y, counts = table(rows=60)
    kept = counts > 0
    spoilt = kind().fit(np.where(kept[:, None], X, 1e6), np.where(kept, y, 99), kept)
    assert_allclose(answers(spoilt, X), answers(kind().fit(X[kept], y[kept]), X), atol=2e-3)


def test_weights_move_every_model_to_the_weighted_mean(kind):
    X, y = np.random.default_rng(0).normal(size=(200, 1)), np.arange(200) % 2
    model = kind().fit(X, y, 1 + 3 * y)
    found = model.predict_proba(X)[:, 1] if is_classifier(model) else model.predict(X)
    assert found.mean() == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize("classes", [2, 3])
def test_balanced_class_weights_match_scikit_learn(classes):
    X, y, _ = table(classes)
    model = LinearClassifier(1.0, standardize=False, class_weight="balanced", tol=1e-6).fit(X, y)
    wanted = LogisticRegression(class_weight="balanced", tol=1e-10).fit(X, y)
    assert_allclose(model.predict_proba(X), wanted.predict_proba(X), atol=1e-5)


def test_class_weights_keep_the_total():
    X, y, _ = table()
    by_class = LinearClassifier(class_weight={0: 500, 1: 100, 2: 200}).fit(X, y)
    by_row = LinearClassifier().fit(X, y, np.array([5, 1, 2])[y])
    assert_allclose(by_class.log_evidence_, by_row.log_evidence_, 1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_soft_labels_equal_a_weighted_row_for_each_class(classes):
    X = table()[0]
    soft = np.random.default_rng(1).dirichlet(np.ones(classes), len(X))
    rows = np.repeat(X, classes, axis=0), np.tile(np.arange(classes), len(X)), soft.ravel()
    wanted = LogisticRegression(tol=1e-10).fit(*rows)
    model = LinearClassifier(1.0, standardize=False, tol=1e-6).fit_proba(X, soft)
    assert_allclose(model.predict_proba(X), wanted.predict_proba(X), atol=1e-5)


def test_every_classifier_learns_soft_labels_named_by_a_frame(classifier):
    X = table()[0]
    chances = 1 / (1 + np.exp(-2 * X[:, 0]))
    model = classifier().fit_proba(X, pd.DataFrame({"yes": chances, "no": 1 - chances}))
    found = model.predict_proba(X)[:, model.classes_.tolist().index("yes")]
    assert np.abs(found - chances).mean() < 0.06
    assert model.predict([[3, 0, 0]]).tolist() == ["yes"]


def test_each_of_several_labels_has_its_own_probability():
    X = table(rows=300)[0]
    labels = np.c_[X[:, :2] > 0, np.zeros(300), np.ones(300)].astype(int)
    model = NetClassifier((16,), cv=2).fit(X, labels)
    assert np.abs(model.predict_proba(X) - labels).mean() < 0.1
    assert np.mean(model.predict(X) == labels) > 0.97
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X), 1e-6)
