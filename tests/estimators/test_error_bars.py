"""Predictive distributions are proper, calibrated, and wider away from the data."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

from natfit import AutoRegressor, LinearClassifier, LinearRegressor, NetRegressor


def table(noise, rows=3400):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 2))
    signal, errors = X[:, 0] + np.sin(2 * X[:, 1]), rng.normal(size=rows)
    return X, {
        "even": signal + errors / 2,
        "uneven": signal + errors * np.where(X[:, 1] > 0, 1, 0.2),
        "skewed": np.exp(signal + errors / 2),
        "heavy": signal + rng.standard_t(2, rows) / 3,
    }[noise]


@pytest.fixture(params=[LinearRegressor, NetRegressor, AutoRegressor])
def regressor(request):
    """Error bars are promised for the default settings."""
    return request.param


@cache
def fitted(kind, noise):
    """A model of the first rows, and the rest of them."""
    X, y = table(noise)
    return kind().fit(X[:400], y[:400]), X[400:], y[400:]


@pytest.mark.parametrize("noise", ["even", "heavy"])
def test_intervals_cover_what_they_claim(regressor, noise):
    model, X, y = fitted(regressor, noise)
    low, high = model.predict_interval(X).T
    assert 0.85 < np.mean((low < y) & (y < high)) < 0.96
    assert model.score(X, y) > 0.2


def test_the_density_the_moments_and_the_interval_are_of_one_distribution(regressor):
    model, X, _ = fitted(regressor, "skewed")
    (mean,), (std,) = model.predict(X[:1], return_std=True)
    grid = np.linspace(mean - 40 * std, mean + 400 * std, 20_000)
    mass = np.exp(model.log_density(np.tile(X[0], (len(grid), 1)), grid)) * (grid[1] - grid[0])
    ends = model.predict_interval(X[:1], level=0.8)[0]
    assert_allclose([mass.sum(), mass @ grid, mass @ (grid - mean) ** 2], [1, mean, std**2], 0.03)
    assert_allclose(np.interp(ends, grid, np.cumsum(mass) - mass / 2), [0.1, 0.9], atol=2e-3)
    assert_allclose(model.predict(X[:1]), mean)


@pytest.mark.parametrize(
    ("kind", "noise"),
    [(NetRegressor, "even"), (AutoRegressor, "uneven"), (AutoRegressor, "skewed")],
)
def test_ten_deviations_away_the_error_bar_is_at_least_twice_as_wide(kind, noise):
    model, X, _ = fitted(kind, noise)
    far = np.array([[10, 0], [-10, 0], [0, 10], [0, -10], [10, 10]])
    usual = np.median(model.predict(X, return_std=True)[1])
    assert model.predict(far, return_std=True)[1].min() > 2 * usual


def test_a_blends_error_bars_follow_the_noise_from_row_to_row():
    model, X, _ = fitted(AutoRegressor, "uneven")
    std = model.predict(X, return_std=True)[1]
    assert np.median(std[X[:, 1] > 0.5]) > 2 * np.median(std[X[:, 1] < -0.5])


def test_a_skewed_target_is_modelled_by_its_logarithm_and_predicted_by_its_mean():
    model, X, y = fitted(AutoRegressor, "skewed")
    medians = np.exp(X[:, 0] + np.sin(2 * X[:, 1]))
    assert np.median(model.predict(X) / medians) > 1.06  # The noise alone would give 1.13.
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.1)
    assert model.score(X, y) > 0.4
    assert model.predict_interval(X, 0.999).min() > 0
    assert model.log_density(X, y).mean() > -0.9  # The truth scores −0.73.


def test_a_classifiers_outputs_agree_with_each_other(classifier):
    X, y = table("even", 100)
    for cuts in ([0], [-0.5, 0.5]):
        model = classifier().fit(X, np.digitize(y, cuts))
        chances, logits = model.predict_proba(3 * X), model.decision_function(3 * X)
        wanted = softmax(logits, axis=1) if len(cuts) > 1 else expit(np.c_[-logits, logits])
        assert_allclose(chances, wanted, 1e-6)
        assert_allclose(np.exp(model.predict_log_proba(3 * X)), chances, 1e-6)
        assert_array_equal(model.predict(3 * X), chances.argmax(axis=1))


def test_moderation_softens_softmax_and_keeps_its_leader():
    X, y = table("even", 40)
    model = LinearClassifier().fit(X, np.digitize(y, [-0.5, 0.5]))
    plain, found = softmax(X @ model.coef_.T + model.intercept_, axis=1), model.predict_proba(X)
    assert (found.max(axis=1) < plain.max(axis=1)).all()
    assert_array_equal(found.argmax(axis=1), plain.argmax(axis=1))


@pytest.mark.parametrize(
    ("weight_decay", "columns"), [(0, 39), (0, 60), ("evidence", 300), ("relevance", 300)]
)
def test_a_fit_that_passes_through_every_row_claims_no_certainty(weight_decay, columns):
    rng, covered = np.random.default_rng(0), []
    for _ in range(6):
        X = rng.normal(size=(240, columns))
        y = X[:, 0] + rng.normal(size=240) / 2
        low, high = LinearRegressor(weight_decay).fit(X[:40], y[:40]).predict_interval(X[40:]).T
        covered.append((low < y[40:]) & (y[40:] < high))
    assert np.mean(covered) > 0.86


def test_a_blends_intervals_are_not_too_wide_where_there_is_no_noise():
    X = np.random.default_rng(0).random((3250, 4))
    y = np.hypot(X[:, 0], 3 * X[:, 1] * X[:, 2] - X[:, 3] / 5)
    low, high = AutoRegressor().fit(X[:250], y[:250]).predict_interval(X[250:]).T
    assert 0.85 < np.mean((low < y[250:]) & (y[250:] < high)) < 0.94


def test_intervals_cover_rows_whose_level_is_new(regressor):
    rng = np.random.default_rng(0)
    shops, x = np.r_[rng.integers(30, size=600), np.arange(30, 1030)], rng.normal(size=1600)
    X = pl.DataFrame({"x": x, "shop": shops.astype(str), "till": rng.choice(["a", "b"], 1600)})
    y = x + rng.normal(size=1030)[shops] + rng.normal(size=1600) / 3
    model = regressor().fit(X[:600], y[:600])
    low, high = model.predict_interval(X[600:]).T
    assert 0.8 < np.mean((low < y[600:]) & (y[600:] < high)) < 0.97
    assert model.predict(X[:600], return_std=True)[1].mean() < 0.45


@pytest.mark.parametrize("kind", [LinearRegressor, NetRegressor, AutoRegressor])
@pytest.mark.parametrize("value", [0.0, -3e8])
def test_a_constant_target_has_intervals_of_no_width(kind, value):
    X = np.random.default_rng(0).normal(size=(150, 2))
    model = kind().fit(X, np.full(150, value))
    assert_allclose(model.predict_interval(X), value, rtol=1e-6, atol=1e-6)
    assert np.isfinite(model.log_density(X, np.full(150, value))).all()
