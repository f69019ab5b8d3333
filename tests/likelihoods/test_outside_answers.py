"""Maximum-likelihood fits against R, statsmodels and SciPy. references/make.R credits the data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats

from natfit import LinearClassifier, LinearRegressor, Ordinal, Tweedie

FOLDER = Path(__file__).parent / "references"
R = json.loads((FOLDER / "r.json").read_text())
EXACT = {"weight_decay": 0, "covariance": "model"}


@pytest.fixture(scope="module")
def nmes():
    X = pd.read_csv(FOLDER / "nmes1988.csv.gz")
    return X, X.pop("visits")


def assert_same(model, known, rtol, rows=slice(None)):
    table = model.summary()
    for name in ("estimate", "std_error"):
        assert_allclose(table[name][rows], known[name], rtol=rtol)
    assert model.log_likelihood_ == pytest.approx(known["log_likelihood"], rel=1e-7)


def test_poisson_with_exposure_matches_glm():
    X = pd.read_csv(FOLDER / "insurance.csv")
    model = LinearRegressor(loss="poisson", exposure="Holders", categorical="District", **EXACT)
    assert_same(model.fit(X.drop(columns="Claims"), X["Claims"]), R["insurance"], 1e-6)


def test_negative_binomial_matches_glm_nb(nmes):
    model = LinearRegressor(loss="negative_binomial", **EXACT).fit(*nmes)
    assert_same(model, R["nmes1988"], 1e-5)
    assert model.likelihood_.theta == pytest.approx(R["nmes1988"]["theta"], rel=1e-5)


def test_ordinal_matches_polr():
    table = pd.read_csv(FOLDER / "housing.csv")
    X, known = table[["Infl", "Type", "Cont"]], R["housing"]
    loss = Ordinal(["Low", "Medium", "High"])
    model = LinearClassifier(loss=loss, weight_kind="frequency", **EXACT)
    model.fit(X, table["Sat"], table["Freq"])
    assert_same(model, known, 1e-5)
    assert_allclose(model.predict_proba(X[:1])[0, [1, 2, 0]], known["fitted"], rtol=1e-6)
    model.fit(pd.get_dummies(X, drop_first=True), table["Sat"], table["Freq"])
    assert_allclose([*model.coef_[0], *model.likelihood_.cut_points], known["estimate"], rtol=1e-5)
    assert model.intercept_ == 0


@pytest.mark.parametrize(
    ("loss", "family", "shift"),
    [
        ("poisson", sm.families.Poisson(), 0),
        ("gamma", sm.families.Gamma(sm.families.links.Log()), 0.5),
        (Tweedie(1.4), sm.families.Tweedie(var_power=1.4), 0),
    ],
)
def test_glms_match_statsmodels_at_our_dispersion(nmes, loss, family, shift):
    X, y = nmes[0][["hospital", "chronic", "school"]], nmes[1] + shift
    model = LinearRegressor(loss=loss, offset="hospital", **EXACT).fit(X / 4, y)
    scale = float(getattr(model.likelihood_, "dispersion", 1))
    glm = sm.GLM(y, sm.add_constant(X.iloc[:, 1:] / 4), family, offset=X["hospital"] / 4)
    fit = glm.fit(scale=scale, tol=1e-14, tol_criterion="params")
    best = family.loglike(y.to_numpy(float), fit.mu, scale=scale)
    assert_same(model, {"estimate": fit.params, "std_error": fit.bse, "log_likelihood": best}, 1e-6)


def test_student_t_matches_a_direct_maximisation(simulated):
    X, y, _ = simulated("student_t", 400, 50)
    model, design = LinearRegressor(loss="student_t", **EXACT).fit(X, y), sm.add_constant(X)

    def loss(point):
        return -stats.t.logpdf(y, np.exp(point[4]), design @ point[:4], np.exp(point[5])).sum()

    best = optimize.minimize(loss, [0, 30, -20, 0, 1, 3], jac="3-point", options={"gtol": 1e-7})
    freedom, scale = np.exp(best.x[4:])
    assert_allclose([*model.likelihood_.values.values()], [freedom, scale], rtol=1e-5)
    errors = (
        scale * np.diag(np.linalg.inv(design.T @ design) * (freedom + 3) / (freedom + 1)) ** 0.5
    )
    known = {"estimate": best.x[:4], "std_error": errors, "log_likelihood": -best.fun}
    assert_same(model, known, 1e-4)


def test_tweedie_finds_the_likeliest_power(simulated):
    X, y, _ = simulated("tweedie", 400)
    model = LinearRegressor(0, loss="tweedie").fit(X, y)

    def loss(point):
        family = sm.families.Tweedie(var_power=point[0])
        return -family.loglike(y, model.predict(X), scale=point[1])

    best = optimize.minimize(loss, [1.4, 2], bounds=[(1.2, 1.8), (1, 4)], tol=1e-12)
    assert_allclose([*model.likelihood_.values.values()], best.x, rtol=1e-4)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_the_evidence_matches_quadrature(loss, simulated):
    X, y, _ = simulated(loss, 200)
    x, model = X[:, 0], LinearRegressor(loss=loss, standardize=False).fit(X[:, :1], y)
    dispersion, grid = getattr(model.likelihood_, "dispersion", 1), np.linspace(-0.5, 0.5, 41)
    intercepts, slopes = np.meshgrid(model.intercept_ + grid, model.coef_[0] + grid)
    means = np.exp(intercepts[..., None] + slopes[..., None] * x)
    if loss == "poisson":
        logs = stats.poisson.logpmf(y, means)
    else:
        logs = stats.gamma.logpdf(y, 1 / dispersion, scale=means * dispersion)
    logs = logs.sum(axis=2) + stats.norm.logpdf(
        slopes, 0, (dispersion / model.weight_decay_) ** 0.5
    )
    integral = np.logaddexp.reduce(logs, axis=None) + 2 * np.log(grid[1] - grid[0])
    assert model.log_evidence_ == pytest.approx(integral, abs=0.1)
