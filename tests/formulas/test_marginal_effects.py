"""A column's marginal effect goes through every term that it is in."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats
from statsmodels.tools.numdiff import approx_fprime

from natfit import LinearClassifier, LinearRegressor

ROWS = 400


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=ROWS),
            "z": rng.lognormal(0, 2, ROWS),
            "w": rng.normal(size=ROWS),
            "kind": rng.choice(list("abc"), ROWS),
            "code": rng.integers(3, size=ROWS),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(700, size=ROWS), "D"),
        }
    )
    link = np.sin(frame.x) * (1 + (frame.kind == "b")) + np.log(frame.z) / 4 + frame.code / 3
    return frame.assign(y=link + rng.normal(size=ROWS), passed=1 * (link > rng.logistic(size=ROWS)))


def by_definition(predict, table, name):
    """The mean change in `predict`, between two copies of the table."""
    column, _, level = name.partition("=")
    if level:
        values = sorted(table[column].unique())
        high, low = values[list(map(str, values)).index(level)], values[0]
        span = 1
    elif column == "day":
        high, low, span = table.day + pd.Timedelta(days=1), table.day - pd.Timedelta(days=1), 2
    else:
        span = 1e-4 * (table.z if column == "z" else 1)
        high, low = table[column] + span / 2, table[column] - span / 2
    after, before = (predict(table.assign(**{column: own})) for own in (high, low))
    return np.nanmean((after - before) / span)


def test_interactions_and_transforms_match_the_delta_method_on_statsmodels_fit(table):
    formula = "passed ~ w + x * kind + I(x^2) + log(z) * C(code)"
    found = LinearClassifier(0, formula=formula).fit(table).marginal_effects(table)
    assert found["name"] == ["w", "x", "z", "kind=b", "kind=c", "code=1", "code=2"]

    def design(rows):
        x, log = rows.x, np.log(rows.z)
        kinds, codes = [rows.kind == own for own in "bc"], [rows.code == own for own in (1, 2)]
        products = [x * own for own in kinds] + [log * own for own in codes]
        return sm.add_constant(
            np.column_stack([rows.w, x, x**2, log, *kinds, *codes, *products]), has_constant="add"
        )

    def effects(parameters):
        def predict(rows):
            return special.expit(design(rows) @ parameters)

        return np.array([by_definition(predict, table, name) for name in found["name"]])

    fit = sm.Logit(table.passed.to_numpy(), design(table)).fit(disp=0)
    gradients = approx_fprime(fit.params, effects, 1e-4, centered=True)
    errors = np.sqrt(np.diag(gradients @ fit.cov_params() @ gradients.T))
    assert_allclose(found["estimate"], effects(fit.params), 1e-4)
    assert_allclose(found["std_error"], errors, 1e-4)


@pytest.mark.filterwarnings("ignore::natfit.UnfamiliarRowsWarning")
@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("w + s(x)", ["w", "x"]),
        ("kind + s(x, by=kind) + s(day)", ["x", "kind=b", "kind=c", "day"]),
        ("s(x, w) + s(w, by=code)", ["x", "w", "code"]),
        ("x + (x + w | kind)", ["x"]),
        ("0 + poly(x, 2):kind + offset(w)", ["x", "kind=b", "kind=c"]),
    ],
)
def test_smooths_and_random_slopes_match_the_change_in_the_predictions(table, terms, names):
    model = LinearRegressor(0, formula=f"y ~ {terms}").fit(table)
    found = model.marginal_effects(rows := table[table.day.dt.year == 2020][:150])
    assert found["name"] == names
    wanted = [by_definition(model.predict, rows, name) for name in names]
    assert_allclose(found["estimate"], wanted, 1e-5)
    assert np.isfinite(found["lower"]).all()


def test_a_slope_is_the_mean_over_the_rows_that_have_a_value(table):
    gappy = table.assign(x=table.x.where(table.w < 1))
    model = LinearRegressor(0, formula="y ~ s(x)").fit(gappy)
    wanted = by_definition(model.predict, gappy.dropna(), "x")
    assert model.marginal_effects(gappy)["estimate"] == pytest.approx([wanted], 1e-5)


def test_a_balanced_random_slope_has_lmer_tests_interval(reference):
    r, table = reference("sleepstudy")
    found = LinearRegressor(0, formula=r["formula"]).fit(table).marginal_effects(table)
    assert_allclose(found["estimate"], r["estimate"][1], 1e-3)
    reach = r["std_error"][1] * stats.t.ppf(0.975, 17)
    assert_allclose(found["upper"] - found["estimate"], reach, 1e-3)


def test_the_effects_on_ordered_classes_match_the_predictions(table):
    model = LinearClassifier(0, formula="~ x * kind", loss="ordinal")
    found = model.fit(table, np.digitize(table.y, [0, 1])).marginal_effects(table)
    wanted = [
        by_definition(lambda rows, at=at: model.predict_proba(rows)[:, at], table, name)
        for at in range(3)
        for name in ("x", "kind=b", "kind=c")
    ]
    assert_allclose(found["estimate"], wanted, 1e-4)
