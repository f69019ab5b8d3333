"""The summary reads as a statistician expects, and agrees with statsmodels."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from natfit import LinearClassifier, LinearRegressor

GRADES = ["none", "mild", "grave"]


def trial(rows=150):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=rows), "dose": rng.choice([5, 10, 20], rows)})
    X["grade"] = pd.Categorical(rng.choice(GRADES, rows), ["unused", *GRADES])
    return X, X["age"] + (X["grade"] == "grave") + rng.logistic(size=rows)


def reference(fit, formula, X, y, **options):
    frame = X.assign(y=y, grade=X["grade"].cat.remove_unused_categories())
    return fit(formula, frame).fit(**options)


@pytest.mark.parametrize(
    "spell", [lambda X: X, lambda X: pl.from_pandas(X).cast({"grade": pl.Enum(GRADES)})]
)
def test_levels_keep_their_declared_or_numeric_order(spell):
    X, y = trial()
    wanted = reference(smf.logit, "y ~ C(dose) + grade + age", X, 1 * (y > 0), disp=0, tol=1e-12)
    model, order = (
        LinearClassifier(0, categorical=["dose"]).fit(spell(X), y > 0),
        [0, 5, 1, 2, 3, 4],
    )
    summary, odds = model.summary(), model.odds_ratios(0.9)
    assert summary["name"][2:] == ["dose=10", "dose=20", "grade=mild", "grade=grave"]
    assert_allclose(summary["p_value"], wanted.pvalues.iloc[order], 1e-6)
    assert_allclose(odds["estimate"], np.exp(wanted.params.iloc[order]), 1e-6)
    assert_allclose(odds["lower"], np.exp(wanted.conf_int(0.1)[0].iloc[order]), 1e-6)
    for words in ("of True against False", "dose=5, grade=none", f"{wanted.llf:.2f}"):
        assert words in repr(summary)


def test_the_first_text_column_stands_in_for_a_missing_intercept():
    X, y = trial()
    wanted = reference(smf.ols, "y ~ 0 + C(dose) + grade + age", X, y)
    summary = LinearRegressor(0, fit_intercept=False, categorical=["dose"]).fit(X, y).summary()
    columns = {"estimate": wanted.params, "std_error": wanted.bse, "p_value": wanted.pvalues}
    for name, values in columns.items():
        assert_allclose(summary[name], np.roll(values, 1), 1e-6)


def test_only_a_prior_adds_the_column_of_shrunk_values():
    assert "shrunk" in LinearRegressor().fit(*trial()).summary()
    assert "shrunk" not in LinearRegressor(0).fit(*trial()).summary()


def test_coefficients_follow_a_refit_and_refuse_an_edit():
    X, y = trial()
    model = LinearRegressor(0)
    before = model.fit(X, y).coef_
    assert_allclose(model.fit(X, 2 * y).coef_, 2 * before, atol=1e-8)
    with pytest.raises(ValueError, match="read-only"):
        model.coef_[0] = 0
