"""--loss, --order, --exposure and --offset."""

import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from natfit import LinearRegressor, load


@pytest.fixture(scope="module")
def policies(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("losses") / "policies.csv"
    age, years = rng.normal(size=300).round(2), rng.uniform(0.2, 3, 300).round(2)
    claims = rng.poisson(years * np.exp(0.6 * age - 1))
    risk = np.take(["low", "medium", "very, very high"], np.minimum(claims, 2))
    pl.DataFrame({"age": age, "years": years, "claims": claims, "risk": risk}).write_csv(path)
    return path


def fit(natfit, policies, target, *options):
    other, out = "risk" if target == "claims" else "claims", policies.with_name("model.natfit")
    common = "--target", target, "--drop", other, "--model", "linear", "--out", out
    return natfit("fit", policies, *common, *options), out


def test_an_exposure_goes_from_fit_to_predict_and_evaluate(natfit, policies):
    result, out = fit(
        natfit, policies, "claims", "--loss", "poisson", "--exposure", "years", "--json"
    )
    facts, table = json.loads(result.out), pl.read_csv(policies)
    assert {"name": "years", "use": "exposure"}.items() <= facts["columns"][1].items()
    same = LinearRegressor(loss="poisson", exposure="years").fit(
        table["age", "years"], table["claims"]
    )
    predicted = natfit("predict", out, policies).frame()["prediction"]
    assert_allclose(predicted, same.predict(table["age", "years"]), rtol=5e-3)
    scores = json.loads(natfit("evaluate", out, policies, "--json").out)
    wanted = facts["held_out"]["baseline"]["loss"]
    assert scores["baseline"]["loss"] == pytest.approx(wanted, abs=0.03)
    assert natfit("show", out).status == 0


def test_an_exposure_alone_chooses_a_loss_and_an_offset_is_no_feature(natfit, policies):
    report = policies.with_name("report.html")
    result, out = fit(natfit, policies, "claims", "--exposure", "years", "--report", report)
    assert result.status == 0, result.err
    assert load(out).likelihood_.name == "negative_binomial"
    result, out = fit(natfit, policies, "claims", "--loss", "student-t", "--offset", "years")
    assert load(out).coef_names_ == ["age"]


def test_the_order_of_classes(natfit, policies):
    result, out = fit(natfit, policies, "risk", "--order", 'low, medium, "very, very high"')
    assert result.status == 0, result.err
    assert load(out).likelihood_.order == ("low", "medium", "very, very high")
    assert "low|medium" in natfit("show", out).out


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("risk", "--loss ordinal", "--order"),
        ("risk", "--order low,medium", "must name 'very, very high'"),
        ("risk", "--loss gamma --order a,b", "--order needs --loss ordinal"),
        ("claims", "--loss poison", "--loss takes one of"),
        ("claims", "--loss gamma", "above zero"),
        ("claims", "--exposure age", "must be a number above zero"),
        ("claims", "--exposure years --drop years", "years"),
    ],
)
def test_refusals(natfit, policies, target, options, message):
    result, _ = fit(natfit, policies, target, *options.split())
    assert result.status != 0
    assert message in result.err
