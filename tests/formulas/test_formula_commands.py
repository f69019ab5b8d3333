"""`--formula`, and the plots of its terms."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import natfit
from natfit.cli.commands import app
from natfit.report import plot_effect


def run(*words, ok=True):
    result = CliRunner().invoke(app, list(map(str, words)))
    assert (result.exit_code == 0) == ok, result.output
    return result.stdout if ok else result.output


@pytest.fixture
def saved(reference, tmp_path):
    def write(name):
        r, table = reference(name)
        table.with_columns(note=pl.lit("<b>")).write_csv(tmp_path / "data.csv")
        return r, tmp_path / "data.csv", tmp_path / "model.natfit"

    return write


def test_the_command_line_gives_lme4s_answers(saved, tmp_path):
    r, data, model = saved("sleepstudy")
    page = tmp_path / "page.html"
    said = run(
        "fit",
        data,
        "--formula",
        r["formula"],
        "--weight-decay",
        0,
        "--out",
        model,
        "--report",
        page,
    )
    assert "Variance components" in said and "24.74" in page.read_text()
    facts = json.loads(run("show", model, "--json"))
    assert_allclose([own["std"] for own in facts["variance_components"]], r["std"], rtol=1e-3)
    assert {"name": "note", "use": "left out", "read": "not in the formula"} in facts["columns"]
    predicted = pl.read_csv(run("predict", model, data).encode())
    assert_allclose(predicted["prediction"][:20], r["fitted"], rtol=1e-3)
    assert natfit.load(model).formula == r["formula"]


def test_successes_and_failures(saved):
    r, data, model = saved("cbpp")
    run("fit", data, "--formula", r["formula"], "--weight-decay", 0, "--out", model)
    fitted, table = natfit.load(model), pl.read_csv(data)
    assert_allclose(fitted.summary()["estimate"], r["estimate"], rtol=0.02)
    counts = np.c_[table["size"] - table["incidence"], table["incidence"]]
    loss = -np.vdot(counts, fitted.predict_log_proba(table)) / counts.sum()
    scores = json.loads(run("evaluate", model, data, "--json"))
    assert scores["model"]["loss"] == pytest.approx(loss)


def test_a_left_side_is_also_what_is_scored(saved):
    _, data, model = saved("sleepstudy")
    run("fit", data, "--formula", "log(Reaction) ~ Days", "--out", model)
    table = pl.read_csv(data)
    errors = natfit.load(model).predict(table) - np.log(table["Reaction"].to_numpy())
    scores = json.loads(run("evaluate", model, data, "--json"))
    assert scores["model"]["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--formula", "Days"], "--target"),
        (["--formula", "Reaction ~ days"], "`Days`"),
        (["--formula", "Reaction ~ Days", "--model", "auto"], "--model linear"),
        (["--formula", "Reaction ~ Days", "--drop", "Days"], "cannot be dropped"),
    ],
)
def test_refusals(saved, words, message):
    _, data, model = saved("sleepstudy")
    assert message in run("fit", data, *words, "--out", model, ok=False)


def test_a_smooth_is_drawn_with_mgcvs_band(reference):
    r, table = reference("mcycle")
    ax = plot_effect(natfit.LinearRegressor(0, formula=r["formula"]).fit(table), "times")
    times, heights = ax.lines[0].get_data()
    corners = ax.collections[0].get_paths()[0].vertices
    reach = [np.ptp(corners[corners[:, 0] == own, 1]) / 2 for own in times]
    at = table["times"][r["rows"]]
    assert_allclose(np.interp(at, times, reach), 1.96 * np.array(r["std_error"]), rtol=0.03)
    assert_allclose(np.interp(at, times, heights) + table["accel"].mean(), r["link"], atol=0.5)
