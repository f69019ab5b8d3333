"""With no prior, estimates and standard errors are the classical ones.

The data come with statsmodels: Spector and Mazzeo (1980), the American National Election Studies
of 1996, and Longley (1967). Longley's certified values are from NIST's Statistical Reference
Datasets.
"""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from natfit import LinearClassifier, LinearRegressor

OPTIMIZERS = ["auto", "momentum", "conjugate_gradient", "natural_gradient"]
LONGLEY = np.array(
    [
        (-3482258.63459582, 890420.383607373),
        (15.0618722713733, 84.9149257747669),
        (-0.358191792925910e-01, 0.334910077722432e-01),
        (-2.02022980381683, 0.488399681651699),
        (-1.03322686717359, 0.214274163161675),
        (-0.511041056535807e-01, 0.226073200069370),
        (1829.15146461355, 455.478499142212),
    ]
)


def noisy_line(rows=40):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3)) * [1, 50, 0.01] + [0, 1000, 3]
    return X, X @ [1, 0.02, 70] + rng.normal(size=rows)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_logistic_regression_matches_statsmodels_on_spector(optimizer, device):
    data = sm.datasets.spector.load_pandas()
    wanted = sm.Logit(data.endog, sm.add_constant(data.exog)).fit(disp=False, tol=1e-12)
    model = LinearClassifier(0, optimizer=optimizer, device=device).fit(data.exog, data.endog)
    summary = model.summary()
    assert summary["name"] == ["intercept", "GPA", "TUCE", "PSI"]
    assert_allclose(summary["estimate"], wanted.params, 1e-6)
    assert_allclose(summary["std_error"], wanted.bse, 1e-6)
    assert_allclose(np.c_[summary["lower"], summary["upper"]], wanted.conf_int(), 1e-6)
    assert_allclose(model.covariance_, wanted.cov_params(), 1e-6)
    assert_allclose(model.log_likelihood_, wanted.llf, 1e-10)
    assert_allclose(model.predict_proba(data.exog)[:, 1], wanted.predict(), 1e-6)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_softmax_regression_matches_statsmodels_on_anes96(optimizer, device):
    data = sm.datasets.anes96.load_pandas().data
    X, y = data[["logpopul", "selfLR", "age", "educ", "income"]], data["PID"]
    wanted = sm.MNLogit(y.to_numpy(), sm.add_constant(X.to_numpy())).fit(disp=False, tol=1e-12)
    model = LinearClassifier(0, optimizer=optimizer, device=device).fit(X, y)
    summary = model.summary()
    assert model.log_likelihood_ == pytest.approx(-1461.922747, abs=1e-6)
    assert_allclose(summary["estimate"], wanted.params.T.ravel(), 1e-6)
    assert_allclose(summary["std_error"], wanted.bse.T.ravel(), 1e-6)
    assert_allclose(model.covariance_, wanted.cov_params(), 1e-6, 1e-10)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_least_squares_matches_the_certified_values_on_longley(optimizer, device):
    data = sm.datasets.longley.load_pandas()
    model = LinearRegressor(0, optimizer=optimizer, device=device).fit(data.exog, data.endog)
    assert_allclose(model.summary()["estimate"], LONGLEY[:, 0], 1e-8)
    assert_allclose(model.summary()["std_error"], LONGLEY[:, 1], 1e-8)


@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_matches_statsmodels(intercept):
    X, y = noisy_line()
    wanted = sm.OLS(y, sm.add_constant(X) if intercept else X).fit()
    model = LinearRegressor(0, fit_intercept=intercept).fit(X, y)
    summary = model.summary(0.8)
    assert_allclose(summary["estimate"], wanted.params, 1e-8)
    assert_allclose(np.c_[summary["lower"], summary["upper"]], wanted.conf_int(0.2), 1e-8)
    assert_allclose(model.covariance_, wanted.cov_params(), 1e-7)
    assert_allclose(model.log_likelihood_, wanted.llf, 1e-10)
    assert_allclose(model.predict(X, return_std=True)[1], wanted.get_prediction().se_obs, 1e-7)


def test_relative_weights_match_weighted_least_squares():
    X, y = noisy_line()
    weights = np.random.default_rng(1).uniform(10, 90, len(y))
    wanted = sm.WLS(y, sm.add_constant(X), weights).fit()
    summary = LinearRegressor(0, covariance="model").fit(X, y, weights).summary()
    assert_allclose(summary["estimate"], wanted.params, 1e-8)
    assert_allclose(summary["std_error"], wanted.bse, 1e-8)


def test_text_levels_are_contrasts_against_the_first():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(size=90), "site": rng.choice(list("cab"), 90)})
    frame["ill"] = (rng.logistic(size=90) < frame["dose"] + (frame["site"] == "b")).astype(int)
    wanted = smf.logit("ill ~ dose + site", frame).fit(disp=False, tol=1e-12)
    summary = LinearClassifier(0).fit(frame[["dose", "site"]], frame["ill"]).summary()
    order = ["Intercept", "dose", "site[T.b]", "site[T.c]"]
    assert summary["name"] == ["intercept", "dose", "site=b", "site=c"]
    assert_allclose(summary["estimate"], wanted.params[order], 1e-6)
    assert_allclose(summary["std_error"], wanted.bse[order], 1e-6)


def test_a_repeated_column_has_no_standard_error_and_spoils_no_other():
    X, y = noisy_line()
    wanted = sm.OLS(y, sm.add_constant(X)).fit()
    model = LinearRegressor(0).fit(np.c_[X, X[:, 2]], y)
    assert_allclose(model.predict(np.c_[X, X[:, 2]]), wanted.predict(), 1e-9)
    assert_allclose(model.summary()["std_error"], [*wanted.bse[:3], np.inf, np.inf], 1e-6)


def test_there_is_no_evidence_without_a_prior():
    with pytest.raises(AttributeError, match="no evidence"):
        _ = LinearRegressor(0).fit(*noisy_line()).log_evidence_


def separable(case):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    coin = rng.integers(2, size=60)
    rare = np.arange(60) < 4
    return {
        "wholly": (X, X[:, 0] + X[:, 1] > 0),
        "by a rare flag": (np.c_[X, rare], coin | rare),
        "one class of three": (X, np.where(X[:, 0] > 0.5, 2, coin)),
        "more columns than rows": (rng.normal(size=(20, 50)), coin[:20]),
    }[case]


@pytest.mark.parametrize("optimizer", OPTIMIZERS[1:])
@pytest.mark.parametrize(
    "case", ["wholly", "by a rare flag", "one class of three", "more columns than rows"]
)
def test_separable_classes_get_an_error_that_names_the_way_out(case, optimizer):
    with pytest.raises(ValueError, match=r"separable.*weight_decay"):
        LinearClassifier(0, optimizer=optimizer).fit(*separable(case))


def test_classes_that_barely_overlap_have_a_fit():
    x = np.linspace(-1, 1, 200)
    y = (x > 0).astype(int)
    y[99], y[100] = 1, 0
    wanted = sm.GLM(y, sm.add_constant(x), sm.families.Binomial()).fit(tol=1e-14)
    assert_allclose(LinearClassifier(0).fit(x[:, None], y).coef_[0], wanted.params[1:], 1e-6)
