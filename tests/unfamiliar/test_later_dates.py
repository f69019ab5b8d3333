"""Past the last date, the trend goes on and the doubt grows."""

import warnings
from functools import cache

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import natfit
from benchmarks.calibration.later_dates import simulated

MONTHS = np.arange(-36, 156)
X = pl.DataFrame({"month": (np.datetime64("2000-01") + MONTHS).astype("M8[D]")})
TRUTH = 50 + MONTHS / 4 + 3 * np.sin(2 * np.pi * MONTHS / 12)
Y = TRUTH + np.random.default_rng(0).normal(size=len(X)) / 2
EARLIER, SEEN, LATER = slice(0, 36), slice(36, 156), slice(156, None)


@cache
def fitted(family):
    return getattr(natfit, f"{family}Regressor")().fit(X[SEEN], Y[SEEN])


@pytest.mark.parametrize("family", ["Linear", "Net", "Auto"])
def test_a_trend_and_a_season_go_on_either_way(family):
    with warnings.catch_warnings(action="error"):
        mean, std = fitted(family).predict(X, return_std=True)
    assert_allclose(fitted(family).predict(X), mean)
    for rows in (EARLIER, LATER):
        assert np.sqrt(np.mean((mean - TRUTH)[rows] ** 2)) < 1.5  # Holding the level would give 5.
    assert std[SEEN].mean() < 0.8
    assert min(std[0], std[-1]) > 1.5 * max(std[35], std[156])


def test_a_mistyped_year_is_named_and_does_no_harm():
    with pytest.warns(natfit.UnfamiliarRowsWarning, match=r"1 row has .* 'month' \(1\)"):
        mean = fitted("Auto").predict(pl.DataFrame({"month": np.array(["9009-01-01"], "M8[D]")}))
    assert Y.min() < mean[0] < Y.max()


def test_intervals_cover_a_level_that_wanders():
    generators = np.random.default_rng(0).spawn(30)
    assert np.mean([simulated("Linear", 0, 0.2, rng) for rng in generators]) > 0.85


def test_a_season_that_training_saw_only_part_of_is_not_made_up():
    days = np.arange(240)
    frame = pl.DataFrame({"day": np.datetime64("2021-01-01") + days})
    y = days / 20 + np.random.default_rng(0).normal(size=240) / 2
    mean = natfit.NetRegressor().fit(frame[:120], y[:120]).predict(frame[120:])
    assert abs(mean - days[120:] / 20).max() < 2.5


def test_a_classifier_doubts_a_rate_that_has_wandered():
    rng, days = np.random.default_rng(0), np.arange(3000) // 10
    x, frame = rng.normal(size=3000), pl.DataFrame({"day": np.datetime64("2021-01-01") + days})
    y = rng.random(3000) < expit(3 * x + 2 * np.sin(days / 12))
    model = natfit.LinearClassifier().fit(frame.with_columns(x=x), y)
    rows = pl.DataFrame({"day": np.array(["2020-11-15", "2021-01-01"], "M8[D]"), "x": 2.0})
    earlier, first = model.decision_function(rows)
    assert 0 < earlier < 0.8 * first


def test_a_saved_model_forecasts_as_it_did(tmp_path):
    fitted("Auto").save(tmp_path / "model")
    saved = natfit.load(tmp_path / "model")
    assert_array_equal(saved.predict_interval(X), fitted("Auto").predict_interval(X))
