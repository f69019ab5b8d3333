"""A likelihood, a term and a member are each one file, which may lie outside the package."""

import runpy
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import natfit
from natfit import schema
from natfit.model.likelihoods import LOSSES
from natfit.tables.terms import TERMS
from natfit.training.fitting.crossfit import CANDIDATES

REGRESSORS = [natfit.LinearRegressor, natfit.NetRegressor, natfit.AutoRegressor]


@pytest.fixture
def extend():
    """Imports an extension, which other tests must not meet."""
    with ExitStack() as stack:
        for registry in (LOSSES, TERMS, CANDIDATES, schema.BY_TAG, schema.BY_CLASS):
            stack.enter_context(mock.patch.dict(registry))
        yield lambda name: runpy.run_path(Path(__file__).parent / "extensions" / f"{name}.py")


def reloaded(model, tmp_path):
    model.save(tmp_path / "model")
    return natfit.load(tmp_path / "model")


@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_likelihood(extend, kind, tmp_path):
    extend("rayleigh")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 2))
    y = rng.rayleigh(50 * np.exp(X[:, 0] / 2))
    model = reloaded(kind(loss="rayleigh").fit(X[:400], y[:400]), tmp_path)
    constant = natfit.LinearRegressor(loss="rayleigh").fit(0 * X[:400], y[:400])
    gain = model.log_density(X[400:], y[400:]) - constant.log_density(X[400:], y[400:])
    assert gain.mean() > 0.4  # In nats. The true model gains 0.5.
    lower, upper = model.predict_interval(X[400:]).T
    assert lower.min() > 0
    assert np.mean((lower < y[400:]) & (y[400:] < upper)) == pytest.approx(0.9, abs=0.03)
    with pytest.raises(ValueError, match="above zero, but row 1 is -2"):
        kind(loss="rayleigh").fit(X[:3], [1, -2, 3])


def bearings():
    """They go round the circle thousands of times, so the numbers themselves say nothing."""
    rng = np.random.default_rng(0)
    degrees = rng.uniform(0, 1e6, 600)
    return pl.DataFrame({"wind_degrees": degrees}), 3 * np.sin(np.radians(degrees)) + rng.normal(
        size=600
    )


@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_term(extend, kind, tmp_path):
    extend("compass")
    X, y = bearings()
    model = reloaded(kind().fit(X[:200], y[:200]), tmp_path)
    assert model.score(X[200:], y[200:]) > 0.75  # A constant has R² of 0, and the truth 0.82.


def test_a_term_names_its_features_and_sets_their_prior(extend):
    extend("compass")
    model = natfit.LinearRegressor(1e9).fit(*bearings())
    assert model.coef_names_ == ["wind_degrees", "wind_degrees (north)", "wind_degrees (east)"]
    assert_allclose(model.coef_, [0, 0, 3], atol=0.2)


@pytest.mark.parametrize("kind", [natfit.AutoClassifier, natfit.AutoRegressor])
def test_a_member(extend, kind, tmp_path):
    extend("parity")
    rng = np.random.default_rng(0)
    X = rng.integers(10**6, size=(800, 1))
    y = (X[:, 0] % 2 + rng.normal(0, 0.3, 800)).round(2)
    y = y > 0.5 if kind is natfit.AutoClassifier else y
    held_out = (model := kind()).fit_and_assess(X[:300], y[:300])
    assert held_out.loss < held_out.baseline_loss - 0.4  # No other member can find a parity.
    assert_allclose(reloaded(model, tmp_path).predict(X[300:]), model.predict(X[300:]))
    assert model.score(X[300:], y[300:]) > 0.65  # A constant has accuracy 0.5, or R² of 0.
