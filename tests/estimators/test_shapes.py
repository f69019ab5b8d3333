"""Every shape of problem: sparse, wide, collinear, tiny, lopsided, and with many classes."""

import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import softmax
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import StandardScaler

from natfit import LinearClassifier, LinearRegressor, NetClassifier

OPTIMIZERS = ["momentum", "conjugate_gradient", "natural_gradient"]


def table(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 300) if shape == "wide" else (150, 4)) + 1
    if shape == "collinear":
        X = np.c_[X, X[:, 0], X[:, 1] - X[:, 2], np.full(len(X), 14.62), np.zeros(len(X))]
    if shape == "sparse":
        X = np.c_[X, rng.poisson(0.03, (150, 200))]
    y = X[:, 0] - X[:, 1] + rng.normal(size=len(X))
    return sparse.csr_array(X) if shape == "sparse" else X, y


def documents(rows, words):
    """Counts of a dozen words each, of which two tell the class."""
    rng, y = np.random.default_rng(0), np.arange(rows) % 2
    columns = rng.integers(words, size=(rows, 12))
    columns[:, :2] = 5 * y[:, None] + rng.integers(5, size=(rows, 2))
    where = np.repeat(np.arange(rows), 12), columns.ravel()
    return sparse.csr_array((np.ones(columns.size), where), shape=(rows, words)), y


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("shape", ["wide", "collinear", "sparse"])
def test_weight_decay_is_ridges_alpha(shape, optimizer, device):
    X, y = table(shape)
    model = LinearRegressor(3.0, standardize=False, optimizer=optimizer, tol=1e-6, device=device)
    wanted = Ridge(3.0).fit(X.toarray() if shape == "sparse" else X, y)
    assert_allclose(model.fit(X, y).coef_, wanted.coef_, atol=1e-5)
    assert_allclose(model.intercept_, wanted.intercept_, atol=1e-4)


@pytest.mark.parametrize("cuts", [[0], [-1, 1]], ids=["logistic", "softmax"])
@pytest.mark.parametrize("shape", ["wide", "collinear", "sparse"])
def test_weight_decay_is_one_over_scikit_learns_c(shape, cuts, device):
    X, y = table(shape)
    y = np.digitize(y, cuts)
    model = LinearClassifier(2.0, standardize=False, tol=1e-6, device=device).fit(X, y)
    wanted = LogisticRegression(C=0.5, solver="newton-cg", tol=1e-12).fit(X, y)
    assert_allclose(model.coef_, wanted.coef_, atol=1e-5, strict=True)
    assert_allclose(model.intercept_, wanted.intercept_, atol=1e-4, strict=True)
    assert_allclose(model.predict_proba(X), wanted.predict_proba(X), atol=1e-5)


def test_the_prior_is_on_standardised_coefficients():
    X, y = table("tall")
    scaler = StandardScaler().fit(X := X * [1, 100, 0.01, 5])
    wanted = Ridge(30.0).fit(scaler.transform(X), y).coef_ / scaler.scale_
    assert_allclose(LinearRegressor(30.0).fit(X, y).coef_, wanted, 1e-4)


def test_several_targets_are_fitted_as_ridge_fits_them():
    X, y = table("tall")
    targets = np.c_[y, 1000 * X[:, 2] + 50 * y]
    model, wanted = LinearRegressor(3.0, standardize=False).fit(X, targets), Ridge(3.0)
    assert_allclose(model.coef_, wanted.fit(X, targets).coef_, 1e-4, strict=True)
    assert_allclose(model.intercept_, wanted.intercept_, 1e-4, strict=True)
    assert model.predict_interval(X).shape == (len(X), 2, 2)
    assert model.log_density(X, targets).shape == (len(X),)


def test_filled_columns_of_a_sparse_matrix_are_standardised():
    X, y = table("sparse")
    stretched = X @ sparse.diags_array([1e6, *np.ones(X.shape[1] - 1)])
    wanted = LinearRegressor().fit(X, y).predict(X)
    assert_allclose(LinearRegressor().fit(stretched, y).predict(stretched), wanted, atol=1e-4)


@pytest.mark.parametrize(
    "convert",
    [sparse.coo_array, sparse.csc_matrix, sparse.lil_array, np.asfortranarray, torch.tensor, list],
)
def test_rows_may_come_in_another_container(convert):
    X, y = table("tall")
    model = LinearRegressor().fit(X, y)
    assert_allclose(model.predict(convert(X)), model.predict(X))
    assert_allclose(LinearRegressor().fit(convert(X), y).predict(X), model.predict(X))


@pytest.mark.parametrize(
    "model", [LinearClassifier(1.0), LinearClassifier(), NetClassifier((16,), cv=2)], ids=repr
)
def test_a_million_sparse_columns_are_never_made_dense(model):
    X, y = documents(400, 1_000_000)
    tracemalloc.start()
    try:
        score = model.fit(X[:250], y[:250]).score(X[250:], y[250:])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert score > 0.95
    assert peak < 300e6  # The dense rows would take 2 GB.


def test_a_thousand_classes_reach_the_optimum():
    rng, y = np.random.default_rng(0), np.arange(2000) % 1000
    X = rng.normal(size=(1000, 6))[y] + rng.normal(size=(2000, 6)) / 3
    model = LinearClassifier(1.0, standardize=False).fit(X, y)
    errors = softmax(X @ model.coef_.T + model.intercept_, axis=1) - np.eye(1000)[y]
    assert_allclose(errors.T @ X + model.coef_, 0, atol=0.02)


@pytest.mark.parametrize("rows", [2, 3, 5])
def test_a_handful_of_rows_gives_finite_and_modest_answers(kind, rows):
    X = np.random.default_rng(0).normal(size=(20, 3))
    model = kind().fit(X[:rows], np.arange(rows) % 2)
    if is_classifier(model):
        assert model.predict_proba(X).min() > 1e-3
    else:
        mean, std = model.predict(X[rows:], return_std=True)
        assert np.isfinite(mean + std).all()
        assert np.median(std) > 0.1


def test_thirty_rows_with_a_class_of_two_are_enough(classifier):
    rng = np.random.default_rng(0)
    y = np.tile(np.repeat([0, 1, 2], [14, 14, 2]), 10)
    X = 2.5 * np.eye(3)[y] + rng.normal(size=(300, 3))
    model = classifier().fit(X[:30], y[:30])
    assert log_loss(y[30:], model.predict_proba(X[30:])) < 0.6  # Knowing nothing scores 0.89.


def test_one_positive_in_a_hundred_is_ranked_and_not_overstated(classifier):
    rng, y = np.random.default_rng(0), np.arange(5000) % 100 == 0
    X = rng.normal(size=(5000, 4)) + np.outer(y, [2, 0, 0, 0])
    chances = classifier().fit(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1]
    assert roc_auc_score(y[1000:], chances) > 0.8
    assert 0.005 < chances.mean() < 0.02


def test_separable_classes_have_a_fit_under_a_prior(classifier):
    X = np.random.default_rng(0).normal(size=(60, 2))
    X[:, 0] += 2 * np.sign(X[:, 0])
    model = classifier().fit(X, X[:, 0] > 0)
    assert model.score(X, X[:, 0] > 0) == 1
    assert np.isfinite(model.predict_log_proba(1e6 * X)).all()


@pytest.mark.parametrize("value", [0.0, 14.62])
def test_a_constant_target_is_predicted_exactly(regressor, value):
    X = table("tall")[0][:40]
    mean, std = regressor().fit(X, np.full(40, value)).predict(X, return_std=True)
    assert_allclose(mean, value, atol=1e-6)
    assert_allclose(std, 0, atol=1e-6)


def test_a_target_with_no_noise_is_recovered():
    X = table("tall")[0]
    model = LinearRegressor().fit(X, X @ [1, 2, 3, 0] + 4)
    assert_allclose([*model.coef_, model.intercept_], [1, 2, 3, 0, 4], atol=1e-6)
    assert model.stop_reason_.startswith("converged")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_tensors_are_taken(dtype):
    X, y = (torch.tensor(values, dtype=dtype, requires_grad=True) for values in table("tall"))
    wanted = LinearRegressor().fit(*table("tall")).coef_
    assert_allclose(LinearRegressor().fit(X, y).coef_, wanted, atol=0.01)
