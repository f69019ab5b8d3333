"""Scores that rest on knowing a person or a period are measured again without that knowledge."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import natfit
from benchmarks.calibration import second_scores as designs


@pytest.mark.parametrize(
    ("design", "wanted"),
    [
        (designs.ordinary, []),
        (designs.ordinary_classes, []),
        (partial(designs.labelled_people, 150), ["who"]),
        (designs.measured_people, ["who"]),
        (designs.turning_trend, ["day"]),
    ],
)
def test_a_second_score_comes_where_it_is_needed(design, wanted):
    generators = np.random.default_rng(0).spawn(5)
    assert [designs.second_columns("Linear", design, rng) for rng in generators] == [wanted] * 5


def test_the_second_score_is_what_new_people_get():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(200), 4)
    X = rng.normal(size=(200, 6))[person] + rng.normal(0, 0.05, (800, 6))
    X, y = np.column_stack([X, rng.permutation(200)[person]]), rng.integers(2, size=200)[person]
    held_out = natfit.AutoClassifier().fit_and_assess(X, y)
    (second,) = held_out.second_scores
    assert (second.kind, second.column) == ("new_levels", "x6")
    assert held_out.scores["model"]["accuracy"] > 0.9
    assert second.scores["model"]["accuracy"] == pytest.approx(0.5, abs=0.15)
    assert "clearly beats" not in held_out.verdict()


def test_what_the_user_holds_out_is_not_scored_twice():
    X, y = designs.measured_people(np.random.default_rng(0))
    assert not natfit.LinearRegressor().fit_and_assess(X, y, groups=X["who"]).second_scores
    X, y = designs.turning_trend(np.random.default_rng(0))
    assert not natfit.LinearRegressor().fit_and_assess(X, y, times=X["day"]).second_scores


def test_the_people_are_found_in_a_sample_of_many_rows():
    rng = np.random.default_rng(0)
    person = rng.integers(5000, size=30_000)
    X = pl.DataFrame({"who": person.astype(str), "x": rng.normal(size=len(person))})
    y = rng.normal(size=5000)[person] + rng.normal(0, 0.3, len(person))
    (second,) = natfit.LinearRegressor(0.1, uncertainty=True).fit_and_assess(X, y).second_scores
    assert second.scores["model"]["rmse"] == pytest.approx(np.hypot(1, 0.3), rel=0.1)


@pytest.mark.parametrize("family", ["Linear", "Net", "Auto"])
def test_times_change_the_score_and_not_the_model(family):
    X, y = (own[:120] for own in designs.turning_trend(np.random.default_rng(0)))
    X, kind = X.select("x", "day"), getattr(natfit, f"{family}Regressor")
    model = kind(cv=2)
    held_out = model.fit_and_assess(X, y, times=X["day"])
    assert X["day"][held_out.rows].min() >= X["day"].sort()[59]
    assert_array_equal(model.predict_interval(X), kind(cv=2).fit(X, y).predict_interval(X))
