"""What a formula means, and what it refuses."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

import natfit
from natfit import LinearClassifier, LinearRegressor
from natfit.inference.terms import curves

ROWS = 600


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    school = rng.integers(30, size=ROWS)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=ROWS),
            "z": rng.uniform(1, 5, ROWS),
            "kind": rng.choice(list("abc"), ROWS),
            "code": rng.integers(3, size=ROWS),
            "school": school + 100,
        }
    )
    link = frame.x * (1 + rng.normal(0, 0.4, 30)[school]) + np.sin(2 * frame.z)
    link += rng.normal(0, 0.8, 30)[school]
    return frame.assign(y=link + rng.normal(0, 0.5, ROWS), link=link)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("x * kind + log(z)", "x * kind + np.log(z)"),
        ("kind * C(code) - kind:C(code) + x:z", "kind + C(code) + x:z"),
        ("0 + kind + kind:x", "0 + kind + kind:x"),
        ("x + z - 1", "x + z - 1"),
        ("kind / x + sqrt(z + 1)", "kind / x + np.sqrt(z + 1)"),
        ("(x + z + kind)^2", "(x + z + kind)**2"),
        ("poly(z, 3) + I(x^2)", "z + I(z**2) + I(z**3) + I(x**2)"),
        (". - link - school", "x + z + kind + code"),
        ("1", "1"),
    ],
)
def test_fixed_effects_match_statsmodels(table, ours, theirs):
    model = LinearRegressor(0, formula=f"y ~ {ours}").fit(table)
    wanted = smf.ols(f"y ~ {theirs}", table).fit()
    assert_allclose(model.predict(table), wanted.fittedvalues, atol=1e-8)
    assert len(model.summary()["name"]) == len(wanted.params)
    if "poly" not in ours:
        assert_allclose(np.sort(model.summary()["std_error"]), np.sort(wanted.bse), rtol=1e-6)


def test_the_target_may_come_apart_and_names_may_be_odd(table):
    odd = table.rename(columns={"x": "x (cm) ~ 2", "y": "the y"})
    wanted = LinearRegressor(formula="y ~ x + s(z)").fit(table).predict(table)
    for formula, y in (("`the y` ~ `x (cm) ~ 2` + s(z)", None), ("`x (cm) ~ 2` + s(z)", table.y)):
        assert_allclose(LinearRegressor(formula=formula).fit(odd, y).predict(odd), wanted)
    model = LinearRegressor(formula="y ~ x + s(z) + (1 | school)")
    assert cross_val_score(model, table, table.y, cv=2).min() > 0.7
    assert model.fit(table).score(table) == model.score(table.drop(columns="y"), table.y)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ exec(x)", r"exec\(\).*C, I, log, sqrt, poly, offset and s"),
        ("y ~ __import__('os').system('true')", "cannot be read past"),
        ("y ~ x.__class__", "'x.__class__', which is not a column"),
        ("y ~ knid", "Did you mean 'kind'"),
        ("y ~ log(x)", r"log\(x\) is not finite in row \d+, where x is -"),
        ("y ~ s(kind)", "'kind' holds text"),
        ("y ~ s(z, k=1000)", "k must be a whole number from 3"),
        ("y ~ s(z):kind", "by=group"),
        ("y ~ (1 | log(z))", "must be a column"),
        ("y ~ x +", "cannot be read past"),
        ("cbind(code, school) ~ x", "LinearClassifier"),
        ("y ~ " + "(" * 3000 + "x" + ")" * 3000, "too deeply nested"),
        ("y ~ " + "*".join(f"a{i}" for i in range(40)), "up to 1,000 interactions"),
    ],
    ids=lambda own: own[:30],
)
def test_a_faulty_formula_is_explained(table, formula, message):
    with pytest.raises(ValueError, match=message):
        LinearRegressor(formula=formula).fit(table)


def targets(table):
    rng, link = np.random.default_rng(1), table.link.to_numpy()
    noisy = link + rng.logistic(size=ROWS)
    return {
        "student_t": link + rng.standard_t(4, ROWS) / 2,
        "poisson": rng.poisson(np.exp(link)),
        "negative_binomial": rng.poisson(np.exp(link) * rng.gamma(4, 1 / 4, ROWS)),
        "gamma": rng.gamma(4, np.exp(link) / 4),
        "tweedie": rng.gamma(rng.poisson(np.exp(link / 2)), np.exp(link / 2)),
        "binary": noisy > 0,
        "ordinal": np.digitize(noisy, [-1, 0, 1]),
        "softmax": (np.c_[link, 0 * link, -link] + rng.gumbel(size=(ROWS, 3))).argmax(axis=1),
    }


@pytest.mark.parametrize(
    "family",
    [
        "student_t",
        "poisson",
        "negative_binomial",
        "gamma",
        "tweedie",
        "binary",
        "ordinal",
        "softmax",
    ],
)
def test_every_likelihood_finds_the_groups_and_the_curve(table, family, tmp_path):
    formula, y = "x + s(z) + (1 + x | school)", targets(table)[family]
    model = LinearRegressor(formula=formula, loss=family)
    if family in ("binary", "ordinal", "softmax"):
        loss = family if family == "ordinal" else "cross_entropy"
        model = LinearClassifier(formula=formula, loss=loss)
    model.fit(table, y).save(tmp_path / "model")
    model = natfit.load(tmp_path / "model")
    assert model.variance_components()["std"][0] == pytest.approx(0.8, abs=0.35)
    assert model.smooths()["p_value"][0] < 1e-3
    summary = pd.DataFrame(model.summary()).set_index("name")
    row, truth = (summary.loc["1: x"], -1) if family == "softmax" else (summary.loc["x"], 1)
    assert abs(row.estimate - truth) < 3 * row.std_error < 1


def test_a_new_level_gets_the_populations_mean_and_its_groups_variance(table):
    model = LinearRegressor(0, formula="y ~ x + (1 + x | school)").fit(table)
    new = pl.DataFrame({"x": [0.0, 2.0], "school": [7, 7]})
    mean, std = model.predict(new, return_std=True)
    design, parts = np.c_[[1, 1], new["x"]], model.variance_components()
    assert_allclose(mean, design @ model.summary()["estimate"])
    between = np.outer(parts["std"][:2], parts["std"][:2])
    between *= np.where(np.eye(2), 1, parts["corr_intercept"][1])
    wanted = np.vecdot(design @ (between + model.covariance_), design) + parts["std"][2] ** 2
    assert_allclose(std**2, wanted, rtol=0.03)


def test_gaps_and_frequency_weights(table):
    counts = np.arange(ROWS) % 3
    gappy = table.mask(np.arange(ROWS)[:, None] % [17, 19, 23, 29, 31, 999, 999] == 5)
    gappy["y"] = table.y
    formula = "y ~ x * kind + s(z) + (1 + x | school)"
    model = LinearRegressor(0, formula=formula, weight_kind="frequency")
    repeated = LinearRegressor(0, formula=formula).fit(gappy.loc[gappy.index.repeat(counts)])
    assert_allclose(
        model.fit(gappy, None, counts).predict(gappy), repeated.predict(gappy), atol=5e-3
    )


def test_an_offset_is_an_exposure(table):
    frame = table.assign(n=np.random.default_rng(0).poisson(table.z * np.exp(table.link / 2)))
    options = {"weight_decay": 0, "loss": "poisson"}
    model = LinearRegressor(formula="n ~ x + offset(log(z)) + (1 | school)", **options).fit(frame)
    other = LinearRegressor(formula="n ~ x + (1 | school)", exposure="z", **options).fit(frame)
    assert_allclose(model.predict(frame), other.predict(frame), rtol=1e-4)
    assert_allclose(model.predict(frame.assign(z=2 * frame.z)), 2 * model.predict(frame))


@pytest.mark.parametrize("place", ["dask", "torch"])
def test_it_fits_alike_anywhere(table, place):
    formula = "y ~ x + s(z) + (1 + x | school) + (1 | school:kind:code)"
    wanted = LinearRegressor(0, formula=formula).fit(table)
    model = LinearRegressor(0, formula=formula, device="torch" if place == "torch" else "cpu")
    model.fit(dd.from_pandas(table, npartitions=3) if place == "dask" else table)
    assert_allclose(model.predict(table), wanted.predict(table), atol=1e-4)


def test_a_column_of_many_levels_gets_its_own_prior_unasked(table):
    X = table[["x", "kind"]].assign(school=table.school.astype(str), noise=table.z)
    model = LinearRegressor().fit(X, table.y)
    assert model.weight_decay_.shape == (4,)
    assert len(set(model.weight_decay_)) == 2
    assert_allclose(
        LinearRegressor(model.weight_decay_).fit(X, table.y).coef_, model.coef_, atol=1e-3
    )
    reml = LinearRegressor(0, formula="y ~ x + kind + z + (1 | school)").fit(table)
    assert_allclose(
        model.variance_components()["std"], reml.variance_components()["std"], rtol=0.01
    )
    for column in ("estimate", "std_error"):
        assert_allclose(model.summary()[column], reml.summary()[column], atol=5e-3)
    assert len(model.random_effects()["level"]) == 30


@pytest.mark.parametrize("slopes", ["1", "1 + x"])
def test_a_level_of_one_row_does_not_give_that_row_away(table, slopes):
    """Its covariance with the fixed effects would be a multiple of the row."""
    frame = table.assign(school=np.where(table.index == 0, 999, table.school))
    formula = f"y ~ x + z + ({slopes} | school)"
    safe, whole = (
        LinearRegressor(formula=formula, store_rows=own).fit(frame) for own in (False, True)
    )
    place = next(at for at, name in enumerate(safe.coef_names_) if "999" in name)
    hidden, exact = (own.predictor_.only_member.covariance.root for own in (safe, whole))
    assert abs(exact[place]).max() > 1e-4 > 1e8 * abs(hidden[place]).max()
    # The levels' effects add up to nothing, so the others must not add up to it.
    step = slopes.count("+") + 1
    lost = -(hidden[2:-1:step] @ hidden[:2].T).sum(axis=0)
    assert not np.allclose(lost, exact[place] @ exact[:2].T, rtol=0.01)
    assert whole.predictor_.only_member.holds_rows
    assert_allclose(safe.predict_interval(frame), whole.predict_interval(frame), atol=0.05)


@pytest.mark.parametrize("decay", [0, 0.1])
def test_a_column_of_levels_with_no_effect_leaves_a_band_as_it_was(table, decay):
    fits = (LinearRegressor(decay, formula=f"y ~ s(z){more}") for more in ("", " + kind"))
    alone, beside = (curves(own.fit(table).predictor_, "z")["s(z)"] for own in fits)
    assert_allclose(beside.upper - beside.lower, alone.upper - alone.lower, rtol=0.02)
