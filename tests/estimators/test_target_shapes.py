"""loss="auto" finds what kind of number the target is. The true distribution is the yardstick."""

import functools

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit

import natfit
from natfit import AutoRegressor, LinearRegressor, NetRegressor

X, NEW = np.random.default_rng(0).normal(size=(2, 1000, 2))
LEVELS = np.arange(0.05, 1, 0.1)
# Each is a quantile function, of a row's first column and a level.
TRUTHS = {
    "gaussian": lambda x, u: x + stats.norm.ppf(u),
    "skewed": lambda x, u: x + stats.expon.ppf(u),
    "heavy": lambda x, u: x + stats.t.ppf(u, 2.2),
    "amounts": lambda x, u: np.exp(x / 2) * stats.gamma.ppf(u, 1.5),
    "zeros": lambda x, u: np.maximum(x + stats.norm.ppf(u), 0) ** 2,
    "capped": lambda x, u: np.minimum(x + stats.norm.ppf(u), np.log(2)),
    "poisson": lambda x, u: stats.poisson.ppf(u, np.exp(x / 2)),
    "counts": lambda x, u: stats.nbinom.ppf(u, 1, 1 / (1 + np.exp(x))),
    "score": lambda x, u: stats.binom.ppf(u, 5, expit(x)),
    "share": lambda x, u: expit(1.5 * x + stats.norm.ppf(u)),
}


def drawn(name, rows, seed=1):
    return TRUTHS[name](rows[:, 0], np.random.default_rng(seed).random(len(rows)))


@functools.cache
def assessed(name):
    model = AutoRegressor(cv=3)
    return model, model.fit_and_assess(X, drawn(name, X))


def pinball(quantiles, y):
    errors = y[:, None] - quantiles
    return np.maximum(LEVELS * errors, (LEVELS - 1) * errors).mean()


@pytest.mark.parametrize("name", ["skewed", "zeros", "capped", "counts", "score", "share"])
def test_the_quantiles_are_nearly_the_true_ones(name):
    (model, held_out), y = assessed(name), drawn(name, NEW, 2)
    found, best = model.predict_distribution(NEW), TRUTHS[name](NEW[:, :1], LEVELS)
    assert pinball(found.quantile(LEVELS), y) < 1.04 * pinball(best, y)
    assert stats.kstest(found.pit(y, 0), "uniform").statistic < 0.07
    assert_allclose(model.predict(NEW), found.mean)
    atoms = (0, np.log(2))
    assert np.isin(held_out.truth, atoms).sum() == np.isin(drawn(name, X), atoms).sum()
    assert stats.kstest(held_out.predictive.pit(held_out.truth, 0), "uniform").statistic < 0.05


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("zeros", 0, np.inf),
        ("counts", 0, np.inf),
        ("capped", -np.inf, np.log(2)),
        ("score", 0, 5),
        ("share", 0, 1),
    ],
)
def test_nothing_passes_a_bound_even_far_from_the_rows(name, low, high):
    model = assessed(name)[0]
    assert (model.likelihood_.domain.low, model.likelihood_.domain.high) == (low, high)
    found = model.predict_distribution(np.clip(NEW * 3, -4, 4))
    values = found.quantile([1e-9, 0.5, 1 - 1e-9])
    for own in (values, found.mean):
        assert low <= own.min() and own.max() <= high
    assert (values == np.round(values)).all() == (name in ("counts", "score"))


def test_gaussian_noise_stays_gaussian():
    assert assessed("gaussian")[0].likelihood_.name == "squared_error"


def test_the_mean_is_no_worse_than_that_of_squared_error():
    y, true = drawn("zeros", X), TRUTHS["zeros"](NEW[:, :1], np.arange(0.001, 1, 0.002)).mean(1)
    plain = AutoRegressor(cv=3, loss="squared_error").fit(X, y)
    errors = [np.std(own.predict(NEW) - true) for own in (assessed("zeros")[0], plain)]
    assert plain.likelihood_.name == "squared_error"
    assert errors[0] < 1.05 * errors[1]


def test_a_better_shape_alone_does_not_beat_the_baseline():
    noise = AutoRegressor(cv=3, time_budget=0).fit_and_assess(X[:400], drawn("zeros", NEW[:400]))
    assert noise.loss == pytest.approx(noise.baseline_loss, abs=0.03)
    assert "clearly beats" not in noise.verdict()
    assert "clearly beats" in assessed("zeros")[1].verdict()


def test_the_shape_allows_for_a_mean_that_is_wrong():
    y = np.maximum(X[:300, 0], 0)
    linear_only = AutoRegressor(cv=3, time_budget=0).fit_and_assess(X[:300], y)
    assert linear_only.scores["model"]["coverage"] > 0.87
    assert linear_only.loss < linear_only.baseline_loss


def test_a_file_keeps_the_shape(tmp_path):
    model = assessed("score")[0]
    model.save(tmp_path / "model")
    assert_array_equal(
        natfit.load(tmp_path / "model").log_density(NEW, 2), model.log_density(NEW, 2)
    )


def test_on_dask_the_shape_is_found_too():
    rows = da.from_array(X[:300], chunks=(150, 2))
    model = AutoRegressor(cv=2, time_budget=0).fit(
        rows, da.from_array(drawn("counts", X[:300]), 150)
    )
    assert model.likelihood_.domain.describe() == "whole numbers from 0 up"
    assert_array_equal(model.predict_interval(rows).compute(), model.predict_interval(X[:300]))


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("gaussian", "squared_error"),
        ("heavy", "student_t"),
        ("amounts", "gamma"),
        ("poisson", "poisson"),
        ("counts", "negative_binomial"),
        ("zeros", "tweedie"),
    ],
)
def test_a_linear_model_chooses_the_family(name, family):
    y = drawn(name, X)
    model = LinearRegressor(loss="auto").fit(X, y)
    assert model.likelihood_.name == family
    assert_allclose(model.predict(NEW), LinearRegressor(loss=family).fit(X, y).predict(NEW))


def test_a_network_chooses_the_family_and_keeps_it():
    y, model = drawn("amounts", X[:300]), NetRegressor(hidden=(8,), cv=2, loss="auto")
    with pytest.raises(ValueError, match="all the rows at once"):
        model.partial_fit(X[:300], y)
    assert model.fit(X[:300], y).partial_fit(X[:300], y).likelihood_.name == "gamma"
