"""Quantiles, and how the target is taken."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from natfit.files.outcome import are_counts


def test_quantiles_are_added_as_columns(natfit, fitted, penguins):
    model, _ = fitted("body_mass_g")
    frame = natfit("predict", model, penguins, "--quantiles", "0.05, .5,0.5").frame()
    assert frame.columns == ["prediction", "std", "lower", "upper", "q_0.05", "q_0.5"]
    assert_allclose(frame["q_0.05"], frame["lower"])
    assert_allclose(frame["q_0.5"], frame["prediction"])


@pytest.mark.parametrize(
    ("target", "levels", "message"),
    [
        ("body_mass_g", "10,90", "shares between 0 and 1"),
        ("body_mass_g", "median", "shares between 0 and 1"),
        ("body_mass_g", "nan", "shares between 0 and 1"),
        ("species", "0.5", "predicts classes"),
    ],
)
def test_bad_quantiles_are_refused(natfit, fitted, penguins, target, levels, message):
    result = natfit("predict", fitted(target)[0], penguins, "--quantiles", levels)
    assert result.status and message in result.err and not result.out


@pytest.mark.parametrize(
    ("first", "frequencies", "expected"),
    [
        (0, [3541, 599, 176, 48, 20, 12, 5, 1, 4], True),  # Hospital stays, in NMES1988.
        (0, [37, 37, 18, 6, 2], True),
        (0, [500, 40, 90, 110, 80, 40, 15, 4], True),  # Many zeros, and then a hump.
        (1, [280, 340, 150, 130, 60, 20, 8, 2], True),  # People in a household.
        (0, [178, 182, 177, 183, 181, 182, 181, 179, 174, 180], False),  # Digits.
        (0, [3] * 10, False),
        (0, [700, 200, 100], False),
        (0, [900, 400, 30, 500, 20], False),
        (1, [500, 300, 100, 30, 5], False),  # Ratings, however poor.
        (3, [10, 53, 681, 638, 199, 18], False),
    ],
)
def test_counts_are_told_from_labels(first, frequencies, expected):
    values = np.repeat(np.arange(len(frequencies)) + first, frequencies)
    assert are_counts(pl.Series(values, dtype=pl.Float64)) == expected


def test_counts_are_fitted_as_numbers_and_a_negative_one_is_pointed_out(natfit):
    rng = np.random.default_rng(0)
    stays = pl.DataFrame({"x": (x := rng.normal(size=300)), "y": rng.poisson(np.exp(x / 2 - 0.5))})
    stays.write_csv("stays.csv")
    result = natfit("fit", "stays.csv", "--target", "y")
    assert "'y' as a count); --task classify changes that" in result.err
    assert "whole numbers from 0 up; --loss changes that" in result.err and "CRPS" in result.out
    assert "whole numbers from 0 up" in natfit("show", "stays.natfit").out
    assert natfit("predict", "stays.natfit", "stays.csv").frame()["lower"].min() == 0
    pl.concat([stays, pl.DataFrame({"x": 0.0, "y": [-1]})]).write_csv("later.csv")
    scores = json.loads(natfit("evaluate", "stays.natfit", "later.csv", "--json").out)
    assert scores["model"]["loss"] is None and scores["model"]["crps"] < scores["baseline"]["crps"]
    assert "rules out the true value in 1 row" in scores["notes"][-1]
