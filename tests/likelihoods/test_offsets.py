"""Exposures and offsets: columns that are added to the output, and are not features."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats

import natfit
from natfit import AutoRegressor, LinearClassifier, LinearRegressor, NetRegressor

MODELS = {
    "linear": (LinearRegressor, {}),
    "net": (NetRegressor, {"hidden": (8,), "cv": 2}),
    "auto": (AutoRegressor, {"cv": 3}),
}


def towns(rows, seed=0):
    """Cases among very different numbers of people, and their true rate."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=rows), "people": 10 ** rng.uniform(4, 7, rows)})
    X["kind"] = rng.choice(["a", "b"], rows)
    rate = 1e-5 * np.exp(0.5 * X["x"] + 0.3 * (X["kind"] == "b"))
    return X, rng.poisson(rate * X["people"] * rng.gamma(10, 0.1, rows)), rate


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("loss", ["negative_binomial", "tweedie"])
def test_the_mean_is_in_proportion_to_the_exposure(name, loss, tmp_path):
    (X, y, rate), (kind, settings) = towns(400), MODELS[name]
    kind(loss=loss, exposure="people", **settings).fit(X, y).save(tmp_path / "model.natfit")
    model = natfit.load(tmp_path / "model.natfit")
    mean, rates = model.predict(X), model.predict(X.assign(people=1))
    assert_allclose(mean, rates * X["people"], rtol=1e-9)
    assert_allclose(model.predict_distribution(X).mean, mean)
    assert abs(np.log(rates / rate)).mean() < 0.12
    levels = model.predict_distribution(X).pit(y, random_state=0)
    assert np.mean(abs(levels - 0.5) < 0.45) == pytest.approx(0.9, abs=0.06)


def test_a_stream_takes_an_exposure():
    model = NetRegressor((8,), loss="poisson", exposure="people")
    for seed in range(20):
        X, y, rate = towns(200, seed)
        model.partial_fit(X, y)
    assert abs(np.log(model.predict(X.assign(people=1)) / rate)).mean() < 0.15


def test_devices_partitions_and_positions_agree():
    import dask.dataframe as dd

    X, y, _ = towns(300)
    X = X.assign(kind=X["kind"] == "b").astype(float)
    wanted = LinearRegressor(loss="poisson", exposure="people", tol=1e-4).fit(X, y)
    assert wanted.coef_names_ == ["x", "kind"]
    lazy = dd.from_pandas(X.assign(y=y), npartitions=3)
    for settings, data in [
        ({"exposure": "people", "device": "torch"}, (X, y)),
        ({"exposure": "people"}, (lazy[list(X)], lazy["y"])),
        ({"exposure": 1}, (X.to_numpy(), y)),
        ({"offset": "people"}, (X.assign(people=np.log(X["people"])), y)),
    ]:
        model = LinearRegressor(loss="poisson", tol=1e-4, **settings).fit(*data)
        assert_allclose(np.asarray(model.predict(data[0])), wanted.predict(X), rtol=1e-4)


def test_offsets_on_a_mean_and_on_log_odds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2)) * [1, 2]
    y = 5 + X.sum(axis=1) + rng.logistic(size=300)
    shifted = LinearRegressor(0).fit(X[:, :1], y - X[:, 1])
    model = LinearRegressor(0, offset=1).fit(X, y)
    assert_allclose(model.predict_interval(X), shifted.predict_interval(X[:, :1]) + X[:, 1:])
    known = sm.GLM(y > 5, sm.add_constant(X[:, 0]), sm.families.Binomial(), offset=X[:, 1]).fit()
    odds = LinearClassifier(0, offset=1).fit(X, y > 5)
    assert_allclose(odds.predict_proba(X)[:, 1], known.mu, rtol=1e-6)
    network = natfit.NetClassifier((8,), cv=2, offset=1).fit(X, y > 5)
    assert abs(network.predict_proba(X)[:, 1] - known.mu).mean() < 0.04


def test_the_baseline_knows_the_exposure():
    X, y, _ = towns(300)
    assessment = LinearRegressor(loss="poisson", exposure="people").fit_and_assess(X, y)
    one_rate = X["people"] * y.sum() / X["people"].sum()
    wanted = -stats.poisson.logpmf(y, one_rate).mean()
    assert assessment.baseline_loss == pytest.approx(wanted, rel=0.05)


def test_auto_beside_an_exposure_has_a_log_link():
    X, y, _ = towns(60)
    for values, name in [(y, "negative_binomial"), (y + 0.5, "gamma"), (y / 2, "tweedie")]:
        model = LinearRegressor(loss="auto", exposure="people").fit(X, values)
        assert model.likelihood_.name == name
    logged = AutoRegressor(exposure="people", target_transform="log", cv=2, time_budget=0)
    rates = logged.fit(X, X["people"] * np.exp(X["x"])).predict(X.assign(people=1))
    assert_allclose(rates, np.exp(X["x"]), rtol=0.01)


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({"exposure": "folk"}, {}, "exposure names 'folk', which is not a column"),
        ({"exposure": "kind"}, {}, "'kind' must hold numbers"),
        ({"exposure": "people"}, {"people": [1, 1, 0] * 10}, "above zero, but row 2 is 0"),
        ({"offset": "x"}, {"x": [1, None] * 15}, "row 1 is a gap"),
        ({"exposure": "people", "offset": "people"}, {}, "already"),
        ({"exposure": "people", "loss": "squared_error"}, {}, "needs a loss whose mean"),
    ],
)
def test_refusals(settings, change, message):
    X, y, _ = towns(30)
    with pytest.raises(ValueError, match=message):
        LinearRegressor(**{"loss": "poisson"} | settings).fit(X.assign(**change), y)


def test_several_outputs_and_sparse_matrices_are_refused():
    with pytest.raises(ValueError, match="one output"):
        LinearClassifier(offset=0).fit(np.eye(6), [0, 1, 2] * 2)
    with pytest.raises(ValueError, match="not a sparse matrix"):
        LinearRegressor(offset=0).fit(sparse.eye_array(6, format="csr"), range(6))
