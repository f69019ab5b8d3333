"""New gaps, unseen levels and far values: what is predicted, how surely, and what is said."""

import warnings
from functools import cache

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import natfit
from benchmarks.calibration.unfamiliar import SPOILERS, table
from natfit import UnfamiliarRowsWarning

pytestmark = pytest.mark.filterwarnings("ignore::natfit.UnfamiliarRowsWarning")

X, SIGNAL = table(np.random.default_rng(0), 2400)
LUCK = np.random.default_rng(1)
TARGETS = {
    "Regressor": SIGNAL + LUCK.normal(0, 0.3, len(X)),
    "Classifier": LUCK.random(len(X)) < expit(3 * SIGNAL),
}
NEW, FAMILIES = X[400:], ["Linear", "Net", "Auto"]


@cache
def fitted(family, role):
    return getattr(natfit, family + role)().fit(X[:400], TARGETS[role][:400])


def coverage(model, rows, y=TARGETS["Regressor"][400:]):
    lower, upper = model.predict_interval(rows).T
    return np.mean((lower <= y) & (y <= upper))


def overconfidence(family, rows):
    chances = fitted(family, "Classifier").predict_proba(rows)
    return np.mean(chances.max(axis=1) - (chances.argmax(axis=1) == TARGETS["Classifier"][400:]))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("case", ["a new gap", "gaps in two like columns", "an unseen level"])
def test_an_unknown_cell_is_allowed_for(family, case):
    rows = SPOILERS[case](NEW)
    assert 0.85 < coverage(fitted(family, "Regressor"), rows) < 0.99
    assert overconfidence(family, rows) < max(overconfidence(family, NEW), 0) + 0.02


@pytest.mark.parametrize("family", ["Net", "Auto"])
@pytest.mark.parametrize("cell", [-999.0, 100.0, 1e300])
def test_a_mistyped_cell_gives_a_plausible_and_less_sure_answer(family, cell):
    rows, y, model = NEW.with_columns(size=cell), TARGETS["Regressor"], fitted(family, "Regressor")
    mean, std = model.predict(rows, return_std=True)
    assert_allclose(model.predict(rows), mean)
    assert y.min() < mean.min() < mean.max() < y.max()
    assert (model.predict(NEW, return_std=True)[1] < std).all()
    assert std.max() < np.ptp(y)
    assert coverage(model, rows) > 0.9
    model = fitted(family, "Classifier")
    assert natfit.log_loss(TARGETS["Classifier"][400:], model.predict_proba(rows)) < 0.6
    usual, odd = (np.ptp(model.predict_distribution(own).interval(), axis=2) for own in (NEW, rows))
    assert odd.mean() > 2 * usual.mean()


def test_a_prediction_has_no_jump_as_a_value_leaves_the_range():
    """It is tried on a network, since a blend's trees have steps of their own."""
    sizes = np.linspace(10, 40, 3000)
    rows = NEW[[0] * len(sizes)].with_columns(size=sizes)
    mean, std = fitted("Net", "Regressor").predict(rows, return_std=True)
    assert abs(np.diff([mean, std])).max() < 0.03
    assert mean[sizes.searchsorted(14.5)] > mean[sizes.searchsorted(X["size"][:400].max())] + 0.3


@pytest.mark.parametrize("loss", ["poisson", "negative_binomial", "gamma", "student_t"])
def test_every_likelihood_allows_for_a_gap(loss):
    rng, means = np.random.default_rng(0), 50 * np.exp(SIGNAL / 3)
    draws = {"gamma": rng.gamma(50, means / 50), "student_t": TARGETS["Regressor"]}
    y = draws.get(loss, rng.poisson(means))
    model = natfit.LinearRegressor(loss=loss).fit(X[:400], y[:400])
    assert 0.85 < coverage(model, SPOILERS["a new gap"](NEW), y[400:]) < 0.99


def test_a_linear_model_stays_linear():
    model, rows = fitted("Linear", "Regressor"), NEW[:3].with_columns(size=1e6)
    moved = model.predict(rows) - model.predict(NEW[:3])
    assert_allclose(moved, model.coef_[0] * (1e6 - NEW["size"][:3].to_numpy()))


@pytest.mark.parametrize("family", FAMILIES)
def test_rows_inside_the_ranges_are_as_they_would_be_with_no_such_doubt(family):
    for role, stated in (("Regressor", "std"), ("Classifier", "probabilities")):
        predictor, inside = fitted(family, role).predictor_, X[:400]
        bare = predictor.calibrated(novelty=type(predictor.calibrator.novelty)())
        mixed = pl.concat([inside, SPOILERS["a new gap"](inside), inside.with_columns(age=1e4)])
        own, plain = predictor.predictive(mixed), bare.predictive(inside)
        assert_allclose(getattr(own, stated)[:400], getattr(plain, stated), 1e-9)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("role", TARGETS)
def test_one_warning_names_the_columns_and_counts_the_rows(family, role):
    rows, model = NEW[np.tile(np.arange(2000), 4)], fitted(family, role)
    rows[[0, 7000], "size"], rows[[0, 1, 7999], "age"] = -999.0, None
    rows[[1, 2], "shop"], rows[3, "shop"] = None, "new"
    for method in {"predict", "predict_proba", "predict_distribution"} & {*dir(model)}:
        with warnings.catch_warnings(record=True, action="always") as caught:
            getattr(model, method)(NEW)
            getattr(model, method)(rows)
        (warning,) = caught
        assert (warning.category, warning.filename) == (UnfamiliarRowsWarning, __file__)
        assert str(warning.message) == (
            "5 rows have a value far outside the training range in 'size' (2), "
            "or a gap where training had none in 'age' (3), 'shop' (2)."
        )


@pytest.mark.parametrize("rows", [20, 200, 5000])
def test_ordinary_rows_of_any_shape_raise_no_warning(rows):
    rng, size = np.random.default_rng(0), 2 * rows
    draws = rng.normal(size=size), rng.lognormal(size=size), rng.poisson(1, size), rng.random(size)
    numbers = np.column_stack([*draws, rng.standard_t(5, size), rng.random(size) < 0.05])
    numbers[::7, 0] = np.nan
    model = natfit.LinearRegressor().fit(numbers[:rows], rng.normal(size=rows))
    with warnings.catch_warnings(action="error"):
        model.predict(numbers[rows:])


def test_a_wide_table_allows_for_a_gap():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(3000, 300))
    y = 3 * numbers[:, 150] + rng.normal(size=3000)
    model = natfit.LinearRegressor().fit(numbers[:2000], y[:2000])
    numbers[:, 150] = np.nan
    assert 0.85 < coverage(model, numbers[2000:], y[2000:]) < 0.99


def test_a_stream_allows_for_a_gap_and_bounds_a_far_value():
    model, y = natfit.NetRegressor(), TARGETS["Regressor"]
    for start in [0, 200] * 15:
        model.partial_fit(X[start : start + 200], y[start : start + 200])
    assert coverage(model, SPOILERS["a new gap"](NEW)) > 0.85
    assert abs(model.predict(NEW.with_columns(size=1e9))).max() < abs(y).max()


def test_a_stream_remembers_the_levels_that_its_last_rows_lack():
    model, y = natfit.NetRegressor(epochs=20).fit(X[:400], SIGNAL[:400]), SIGNAL
    usual = model.predict(NEW, return_std=True)[1]
    model.partial_fit(X[:1], y[:1])
    assert model.predict(NEW, return_std=True)[1].mean() < 1.5 * usual.mean()
    assert coverage(model, SPOILERS["a new gap"](NEW), y[400:]) > 0.85


def test_a_saved_model_keeps_its_doubts(tmp_path):
    model, rows = fitted("Auto", "Regressor"), pl.concat(own(NEW[:5]) for own in SPOILERS.values())
    model.save(tmp_path / "model")
    saved = natfit.load(tmp_path / "model")
    assert_array_equal(saved.predict_interval(rows), model.predict_interval(rows))
