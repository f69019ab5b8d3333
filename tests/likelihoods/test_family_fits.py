"""The named families in every kind of model, on data drawn from them."""

from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import natfit
from natfit import Gamma, LinearClassifier, LinearRegressor, NegativeBinomial, Ordinal, Tweedie

TRUE = {
    "negative_binomial": {"theta": 3},
    "gamma": {"dispersion": 0.5},
    "tweedie": {"power": 1.4, "dispersion": 2},
    "student_t": {"degrees_of_freedom": 3, "scale": 0.3},
}
SMALL = {"Linear": {}, "Net": {"hidden": (8,), "cv": 2}, "Auto": {"cv": 2, "time_budget": 0}}


def model_of(kind, loss, **settings):
    task = "Classifier" if getattr(loss, "name", loss) == "ordinal" else "Regressor"
    return getattr(natfit, kind + task)(loss=loss, **SMALL[kind] | settings)


def stated(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict_interval(X)


def test_dask_gives_the_same_predictions_even_with_an_empty_chunk(family, simulated):
    X, y, _ = simulated(family, 100)
    model, lazy = model_of("Linear", family).fit(X, y), da.from_array(X, ((40, 0, 60), 3))
    assert_allclose(stated(model, lazy).compute(), stated(model, X), 1e-5)


def assert_near_truth(model, family, simulated):
    X, y, output = simulated(family, 2000, seed=1)
    assert model.likelihood_.name == family
    for name, value in TRUE.get(family, {}).items():
        assert getattr(model.likelihood_, name) == pytest.approx(value, rel=0.35)
    if family == "ordinal":
        below = 1 / (1 + np.exp(3 * output[:, None] - [-2, 0, 1]))
        assert abs(model.predict_proba(X).cumsum(axis=1)[:, :-1] - below).mean() < 0.03
        return
    mean = model.predict(X)
    assert np.std((mean if family == "student_t" else np.log(mean)) - output) < 0.2
    levels = model.predict_distribution(X).pit(y, random_state=0)
    assert np.mean(abs(levels - 0.5) < 0.45) == pytest.approx(0.9, abs=0.03)


def test_derivatives_match_differences(family, simulated):
    X, y, output = simulated(family, 20_000)
    fitted = model_of("Linear", family).fit(X[:300], y[:300]).predictor_
    likelihood, target = fitted.likelihood, fitted.target
    if family == "ordinal":
        likelihood, output, targets = likelihood.at(np.array([-2.0, 0, 1])), 3 * output, y
    else:
        likelihood = type(likelihood)(**TRUE.get(family, {}))
        targets = y[:, None].astype(float)
    outputs, weights, step = output[:, None], np.linspace(0.5, 1.5, len(y)), 1e-5
    up, down = (likelihood.loss(outputs + own, targets, weights) for own in (step, -step))
    gradient = likelihood.loss(outputs, targets, weights)[1]
    assert_allclose(gradient, (up[0] - down[0]) / (2 * step), atol=1e-7)
    hessian = likelihood.hessian_product(outputs, targets, weights, np.ones_like(outputs))
    assert_allclose(hessian, (up[1] - down[1]) / (2 * step), atol=1e-7)
    # At the truth, the Fisher information is the mean of the Hessian.
    fisher = likelihood.fisher(outputs, weights).diagonal
    assert hessian.sum() == pytest.approx(fisher.sum(), rel=0.02)
    assert len(target.base) == 1


@pytest.mark.parametrize("kind", SMALL)
def test_each_model_finds_the_truth_and_saves_it(kind, family, simulated, tmp_path):
    X, y, _ = simulated(family, 1500)
    model = model_of(kind, family).fit(X, y)
    assert_near_truth(model, family, simulated)
    model.save(tmp_path / "model.natfit")
    loaded = natfit.load(tmp_path / "model.natfit")
    assert loaded.likelihood_ == model.likelihood_
    assert_array_equal(stated(loaded, X[:20]), stated(model, X[:20]))


def test_a_whole_blend_finds_the_truth(simulated):
    X, y, _ = simulated("ordinal", 1500)
    assert_near_truth(natfit.AutoClassifier(loss="ordinal", cv=2).fit(X, y), "ordinal", simulated)


def test_a_stream_finds_the_truth(family, simulated):
    model, classes = model_of("Net", family), {"classes": range(4)} if family == "ordinal" else {}
    for seed in range(25):
        model.partial_fit(*simulated(family, 300, seed=seed + 2)[:2], **classes)
    assert_near_truth(model, family, simulated)


def test_optimisers_devices_partitions_and_counts_agree(family, simulated):
    import dask.array as da

    X, y, _ = simulated(family, 300)
    counts = 1 + np.arange(300) % 2
    make = partial(model_of, "Linear", family, tol=1e-5)
    repeated = np.repeat(X, counts, axis=0), np.repeat(y, counts)
    plain = make().fit(*repeated)
    for other in (
        make(optimizer="momentum").fit(*repeated),
        make(optimizer="conjugate_gradient").fit(*repeated),
        make(device="torch").fit(*repeated),
        make(weight_kind="frequency").fit(X, y, counts),
        make(weight_decay=plain.weight_decay_).fit(*repeated),
        make().fit(*(da.from_array(own, chunks=250) for own in repeated)),
    ):
        assert_allclose(other.coef_, plain.coef_, atol=2e-4)
        assert other.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=2e-3)


@pytest.mark.parametrize(("family", "size"), [("poisson", 1e4), ("tweedie", 1e9)])
@pytest.mark.parametrize("kind", ["Linear", "Net"])
def test_large_targets_train_as_well_as_small_ones(kind, family, size, simulated):
    errors = []
    for own in (1, size):
        X, y, output = simulated(family, 600, own)
        errors.append(np.std(np.log(model_of(kind, family).fit(X, y).predict(X)) - output))
    assert errors[1] < 1.1 * errors[0]


def test_wild_rows_do_not_move_a_student_fit(simulated):
    X, y, output = simulated("student_t", 600)
    y[:3] = 1e7
    for kind in ("Linear", "Net"):
        assert abs(model_of(kind, "student_t").fit(X, y).predict(X) - output).mean() < 0.1


@pytest.mark.parametrize("kind", SMALL)
@pytest.mark.parametrize(
    "loss",
    [NegativeBinomial(0.5), Gamma(0.2), Tweedie(1.2, 3.0), natfit.StudentT(5, 40.0)],
    ids=repr,
)
def test_an_instance_fixes_its_values(kind, loss, simulated, tmp_path):
    X, y, _ = simulated(loss.name, 60, 100)
    model = model_of(kind, loss).fit(X, y)
    assert model.likelihood_.values == pytest.approx(loss.values)
    model.save(tmp_path / "model.natfit")
    assert natfit.load(tmp_path / "model.natfit").loss == loss


def test_few_rows_widen_the_intervals_of_counts():
    X, y = np.array([[0.0], [1]] * 2), [1000, 2000, 1000, 2000]
    mean, std = LinearRegressor(0, loss="poisson").fit(X, y).predict(X, return_std=True)
    assert_allclose(std**2, 1.5 * mean, rtol=1e-3)  # Each mean rests on two rows.


@pytest.mark.parametrize("kind", ["Net", "Auto"])
def test_held_out_rows_widen_poissons_intervals(kind, simulated):
    X, y, _ = simulated("negative_binomial", 1500, 1000)
    ends = model_of(kind, "poisson").fit(X[:500], y[:500]).predict_interval(X[500:])
    assert np.mean((ends[:, 0] <= y[500:]) & (y[500:] <= ends[:, 1])) == pytest.approx(
        0.9, abs=0.04
    )


def test_a_wide_table_keeps_its_dispersion():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 200))
    model = LinearRegressor(loss="gamma").fit(X, rng.gamma(4, np.exp(X.sum(axis=1) / 10)))
    assert model.likelihood_.dispersion == pytest.approx(0.25, rel=0.2)


def test_the_baseline_is_the_same_family_without_x(simulated):
    from scipy import stats

    X, y, _ = simulated("gamma", 400)
    scores = LinearRegressor(loss="gamma").fit_and_assess(X, y).scores
    likeliest = stats.gamma(*stats.gamma.fit(y, floc=0))
    assert scores["baseline"]["loss"] == pytest.approx(-likeliest.logpdf(y).mean(), abs=0.02)


def test_the_order_comes_from_the_type_of_y(simulated):
    X, ranks, _ = simulated("ordinal", 200)
    order = ["poor", "fair", "good", "best"]
    words = np.take(order, ranks)
    wanted = LinearClassifier(loss="ordinal").fit(X, ranks).predict_proba(X)[:, [3, 1, 2, 0]]
    for loss, y in [
        ("ordinal", pd.Series(pd.Categorical(words, ["awful", *order], ordered=True))),
        ("ordinal", pd.Categorical(words, order, ordered=True)),
        ("ordinal", pl.Series(words, dtype=pl.Enum(order))),
        (Ordinal(order), words),
    ]:
        model = LinearClassifier(loss=loss).fit(X, y)
        assert model.classes_.tolist() == sorted(order)
        assert model.likelihood_.order == tuple(order)
        assert_allclose(model.predict_proba(X), wanted, atol=1e-9)
        assert_array_equal(model.predict(X), model.classes_[wanted.argmax(axis=1)])
    for y in (words, pd.Series(words, dtype="category")):
        with pytest.raises(ValueError, match="needs the order"):
            LinearClassifier(loss="ordinal").fit(X, y)


def test_two_ordered_classes_are_logistic_regression(simulated):
    X, ranks, _ = simulated("ordinal", 200)
    ordinal, plain = (LinearClassifier(0, loss=own).fit(X, ranks > 1) for own in ("ordinal", None))
    assert_allclose(ordinal.predict_proba(X), plain.predict_proba(X), atol=1e-7)


LINE = np.arange(6.0)[:, None]


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (LinearRegressor(loss="poisson"), [1, 2, -1, 0, 0, 0], "zero or more, but row 2 is -1"),
        (LinearRegressor(loss="negative_binomial"), [1, 2.5, 1, 0, 0, 0], "whole.*row 1 is 2.5"),
        (LinearRegressor(loss="gamma"), [1, 2, 1, 0, 1, 1], "above zero.*row 3 is 0"),
        (LinearRegressor(loss="poisson"), np.ones((6, 2)), "one value for each row"),
        (LinearRegressor(0, loss="poisson"), [0, 0, 0, 0, 0, 4], "y is zero in all the rows"),
        (LinearRegressor(loss="ordinal"), range(6), "is for a classifier"),
        (LinearClassifier(loss="gamma"), [0, 1] * 3, "is for a regressor"),
        (LinearClassifier(0, loss="ordinal"), [0, 0, 1, 1, 2, 2], "separable"),
        (LinearClassifier(loss=Ordinal([0, 1])), [0, 1, 2] * 2, "must name 2 once"),
        (LinearClassifier(loss=Ordinal(cut_points=[0])), [0, 1, 2] * 2, "need 2 cut_points"),
        (natfit.AutoRegressor(loss="gamma", target_transform="log"), [1] * 6, "does not go with"),
    ],
)
def test_refusals(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(LINE, y)


@pytest.mark.parametrize(
    "make",
    [
        partial(Tweedie, 2),
        partial(Gamma, -1.0),
        partial(NegativeBinomial, "2"),
        partial(natfit.StudentT, 2),
        partial(Ordinal, cut_points=[1, 0]),
    ],
)
def test_impossible_parameters_are_refused(make):
    with pytest.raises(ValueError, match="must be"):
        make()


@pytest.mark.parametrize("kind", SMALL)
@pytest.mark.parametrize("value", [0, 3])
def test_a_constant_target_is_predicted(kind, family, value):
    if family != "ordinal" and (family, value) != ("gamma", 0):
        X = np.random.default_rng(0).normal(size=(30, 2))
        mean, std = model_of(kind, family).fit(X, np.full(30, value)).predict(X, return_std=True)
        assert_allclose(mean, value, atol=0.1)
        assert np.isfinite(std).all()


def test_indicators_that_share_one_value_give_the_same_fit(monkeypatch):
    rng = np.random.default_rng(0)
    codes = rng.integers(60, size=(2000, 2))
    X, y = pd.DataFrame(codes).astype("category"), rng.poisson(1 + codes.sum(axis=1) / 30)
    plain = LinearRegressor(loss="poisson").fit(X, y)
    monkeypatch.setattr("natfit.tables.source._MANY_ENTRIES", 0)
    shared = LinearRegressor(loss="poisson").fit(X, y)
    assert_allclose(shared.coef_, plain.coef_, atol=1e-4)
    assert_allclose(shared.summary()["std_error"], plain.summary()["std_error"], rtol=1e-3)
