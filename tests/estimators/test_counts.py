"""A table of counts is the rows that it stands for."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import entropy, norm

import natfit
from natfit.cli import main


@pytest.mark.parametrize("kind", [natfit.NetClassifier, natfit.AutoClassifier])
def test_a_contingency_table_gives_its_own_rates(kind):
    X, y = [["a"], ["a"], ["b"], ["b"], ["c"], ["c"]], [0, 1] * 3
    model = kind(weight_kind="frequency").fit(X, y, [180, 20, 100, 100, 40, 160])
    rates = model.predict_proba([["a"], ["b"], ["c"]])[:, 1]
    np.testing.assert_allclose(rates, [0.1, 0.5, 0.8], atol=0.04)


def test_a_contingency_tables_held_out_loss_is_that_of_its_observations(classifier):
    X, y = [["a"], ["a"], ["b"], ["b"], ["c"], ["c"]], np.array([0, 1] * 3)
    counts = np.array([180, 20, 100, 100, 40, 160])
    held_out = classifier(weight_kind="frequency", cv=3).fit_and_assess(X, y, counts)
    losses = -held_out.predictive.log_density(y[held_out.rows])
    assert held_out.loss == pytest.approx(np.average(losses, weights=held_out.weights))
    repeated = classifier(cv=3).fit_and_assess(np.repeat(X, counts, axis=0), y.repeat(counts))
    assert held_out.loss == pytest.approx(repeated.loss, abs=0.005)
    assert held_out.baseline_loss == pytest.approx(entropy([320, 280]), abs=0.01)
    np.testing.assert_allclose(np.bincount(held_out.rows, held_out.weights), counts)


def test_a_regressions_held_out_loss_is_in_the_targets_own_units():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 1))
    held_out = natfit.LinearRegressor().fit_and_assess(X, 40 * X[:, 0] + rng.normal(0, 30, 1000))
    assert held_out.loss == pytest.approx(norm(scale=30).entropy(), abs=0.06)
    assert held_out.baseline_loss == pytest.approx(norm(scale=50).entropy(), abs=0.06)


def test_a_network_from_the_command_line_remembers_its_total_count(tmp_path):
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": rng.normal(size=60), "y": rng.normal(size=60), "n": [5] * 60})
    table.write_csv(tmp_path / "t.csv")
    options = ["--target", "y", "--hidden", "4", "--count", "n", "--out", str(tmp_path / "m")]
    assert main(["fit", str(tmp_path / "t.csv"), *options]) == 0
    model = natfit.load(tmp_path / "m").partial_fit(table.select("x"), table["y"])
    assert model.history_[-1]["rows"] == 300 + 60
