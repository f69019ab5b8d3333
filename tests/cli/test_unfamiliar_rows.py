"""What the commands say of second scores, and of rows unlike the training rows."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from benchmarks.calibration.second_scores import measured_people, ordinary, turning_trend
from natfit.cli import predicting


def write(design):
    X, y = design(np.random.default_rng(0))
    X.with_columns(y=y).write_csv("t.csv")
    return X


def fit(natfit, *options):
    result = natfit("fit", "t.csv", "--target=y", "--model=linear", "--out=m.natfit", *options)
    assert result.status == 0, result.err
    return result.out


def test_both_scores_are_labelled_wherever_they_are_given(natfit):
    write(measured_people)
    printed = fit(natfit, "--report=r.html")
    page = Path("r.html").read_text("utf-8").replace("&#39;", "'")
    for text in (printed, natfit("show", "m.natfit").out, page):
        assert "750 held-out rows with known values of 'who'" in text
        assert "rows with new values of 'who'" in text
    assert "For new values of 'who', the model" in printed


@pytest.mark.parametrize(
    ("design", "options", "wanted"),
    [
        (measured_people, ["--drop=who"], [("new_levels", "who")]),
        (measured_people, ["--group=who"], []),
        (turning_trend, [], [("later_dates", "day")]),
        (ordinary, [], []),
    ],
)
def test_second_scores_in_json(natfit, design, options, wanted):
    write(design)
    held_out = json.loads(fit(natfit, "--json", *options))["held_out"]
    seconds = held_out.get("second_scores", [])
    assert [(own["kind"], own["column"]) for own in seconds] == wanted
    assert all(own["model"]["rmse"] > 1.5 * held_out["model"]["rmse"] for own in seconds)


def test_people_are_found_by_a_column_that_is_left_out_as_an_identifier(natfit):
    X, y = measured_people(np.random.default_rng(0))
    X.with_columns(who=pl.format("p{}@example.org", "who"), y=y).write_csv("t.csv")
    assert "new values of 'who'" in fit(natfit)


def test_predict_counts_unfamiliar_rows_over_all_its_batches(natfit, monkeypatch):
    X = write(ordinary)
    fit(natfit)
    assert natfit("predict", "m.natfit", "t.csv").err == ""
    X[[0, 700], "age"], X[400, "x"] = -999, None
    X.write_csv("new.csv")
    monkeypatch.setattr(predicting, "_MOST_OUTPUT_CELLS", 1000)
    assert natfit("predict", "m.natfit", "new.csv").err == (
        "3 rows have a value far outside the training range in 'age' (2), "
        "or a gap where training had none in 'x' (1).\n"
    )
