"""At weight_decay=0 a formula's fit is REML, and agrees with lme4 and mgcv."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from natfit import LinearClassifier, LinearRegressor
from natfit.objective import block_fisher

MIXED = ["sleepstudy", "uncorrelated", "singular", "Penicillin", "Pastes", "Dyestuff2", "InstEval"]


def deviations(model):
    return np.sort(model.variance_components()["std"])


@pytest.mark.parametrize("name", MIXED)
def test_linear_mixed_models_match_lme4(reference, name):
    r, table = reference(name)
    model = LinearRegressor(0, formula=r["formula"]).fit(table)
    assert_allclose(deviations(model), np.sort(r["std"]), rtol=1e-3, atol=1e-6)
    assert_allclose(model.summary()["estimate"], r["estimate"], rtol=1e-3)
    assert_allclose(model.summary()["std_error"], r["std_error"], rtol=1e-3)
    assert_allclose(model.predict(table[:20]), r["fitted"], rtol=1e-3)
    assert model.log_evidence_ == pytest.approx(r["reml"], abs=0.01)
    assert model.stop_reason_.startswith("converged")
    if r["correlation"]:
        found = model.variance_components()["corr_intercept"]
        assert np.nanmax(found) == pytest.approx(r["correlation"][0], abs=1e-3)


def test_a_variance_that_goes_to_zero_is_zero(reference):
    r, table = reference("Dyestuff2")
    model = LinearRegressor(0, formula=r["formula"]).fit(table)
    assert model.variance_components()["std"][0] == 0
    assert not model.random_effects()["estimate"].any()


def test_probes_agree_with_the_factorisation(reference, monkeypatch):
    monkeypatch.setattr(block_fisher, "_LARGEST_DENSE", 0)
    r, table = reference("InstEval")
    model = LinearRegressor(0, formula=r["formula"]).fit(table)
    assert_allclose(deviations(model), np.sort(r["std"]), rtol=5e-3)
    assert_allclose(model.summary()["std_error"], r["std_error"], rtol=5e-3)


@pytest.mark.parametrize("name", ["cbpp", "VerbAgg", "grouseticks"])
def test_generalised_mixed_models_match_mgcv(reference, name):
    r, table = reference(name)
    model = LinearClassifier(0, formula=r["formula"])
    if name == "grouseticks":
        model = LinearRegressor(0, formula=r["formula"], loss="poisson")
    summary = model.fit(table).summary()
    assert_allclose(model.variance_components()["std"], r["std"], rtol=0.02)
    for column in ("estimate", "std_error"):  # R puts numbers and levels in the formula's order.
        assert_allclose(np.sort(summary[column]), np.sort(r[column]), rtol=0.02)


@pytest.mark.parametrize("name", ["mcycle", "mcycle, more waves", "CPS1988", "by group", "tensor"])
def test_smooths_match_mgcv(reference, name):
    r, table = reference(name)
    gamma = name == "CPS1988"
    model = LinearRegressor(0, formula=r["formula"], loss="gamma" if gamma else "squared_error")
    means = model.fit(table).predict(table[r["rows"]])
    assert (
        abs((np.log(means) if gamma else means) - r["link"]) < np.divide(r["std_error"], 2)
    ).all()
    assert_allclose(model.smooths()["edf"], r["edf"], rtol=0.1)


@pytest.mark.parametrize(
    ("name", "freedom"),
    # In a balanced design Satterthwaite's is exact: the groups, less one. Penicillin's mixes three
    # mean squares, 89.844 + 4.6039 − 0.3024, of 5, 23 and 115 degrees.
    [("sleepstudy", [17, 17]), ("Pastes", [9]), ("Penicillin", [5.487])],
)
def test_degrees_of_freedom_are_satterthwaites(reference, name, freedom):
    from scipy.stats import t

    r, table = reference(name)
    summary = LinearRegressor(0, formula=r["formula"]).fit(table).summary()
    reach = (summary["upper"] - summary["estimate"]) / summary["std_error"]
    assert_allclose(reach, t.ppf(0.975, freedom), rtol=1e-3)
