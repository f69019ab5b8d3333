"""The kernel member, against the textbook's Gaussian process."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import expit
from scipy.stats import multivariate_normal

import natfit
from natfit.model.likelihoods import Bernoulli, Gaussian
from natfit.predictor.gaussian_process import BLUR
from natfit.training import run
from natfit.training.fitting.crossfit import CANDIDATES
from natfit.training.members.gaussian_process import weights
from natfit.training.members.gaussian_process.centres import group_means
from natfit.training.members.gaussian_process.coordinates import Coordinates
from natfit.training.members.gaussian_process.metric import Metric, Observations
from natfit.training.settings import Settings


def kernel(points, centres, power):
    return np.exp(-((cdist(points, centres, "sqeuclidean") + BLUR) ** (power / 2)))


def ridge_table(rows, seed=0):
    """A wave along one slanted direction, a level's effect, gaps, and columns that mean nothing."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    X["level"] = rng.choice(["x", "y", "z"], rows)
    mean = np.sin(X.a + X.b) + (X.level == "x")
    X.loc[::9, "e"] = np.nan
    return X, mean.to_numpy(), mean.to_numpy() + rng.normal(0, 0.2, rows)


@pytest.fixture
def alone(monkeypatch):
    for name in set(CANDIDATES) - {"gaussian_process"}:
        monkeypatch.delitem(CANDIDATES, name)


def test_the_gradient_is_that_of_the_evidence():
    X, _, y = ridge_table(30)
    dataset = run.prepare(Settings("auto", "regress"), run.FitArguments(X, y)).dataset
    coordinates, rng = Coordinates.of(dataset), np.random.default_rng(0)
    inputs = dataset.predict(dataset.used, coordinates.values)
    precisions, first = rng.uniform(0.5, 2, 30), Metric.first(coordinates, inputs, 0.01)
    metric = replace(first, parameters=rng.normal(0, 0.2, len(first.parameters)))
    block = Observations(inputs, y[:, None], precisions)
    gradient, amplitude = metric.evidence_gradient(block, None)

    def evidence(move):
        own = replace(metric, parameters=metric.parameters + move)
        points = inputs @ own.projection
        covariance = kernel(points, points, own.power) + np.diag(own.noise / precisions)
        return multivariate_normal.logpdf(y, cov=amplitude * covariance)

    moves = 0.01 * np.eye(len(gradient))
    assert_allclose(gradient, [(evidence(m) - evidence(-m)) / 0.02 for m in moves], atol=3e-3)


@pytest.mark.parametrize("likelihood", [Gaussian(), Bernoulli()])
def test_with_rows_as_centres_the_mode_is_the_exact_one(likelihood, monkeypatch):
    monkeypatch.setattr(weights, "_STEPS", 100)
    rng = np.random.default_rng(0)
    points = rng.normal(size=(40, 3)).astype(np.float32)
    y = (rng.random((40, 1)) < expit(2 * points[:, :1])).astype(float)
    covariance, ridge = kernel(points, points, 1.2), 0.3
    found = weights.mode(points, points, 1.2, lambda f: likelihood.loss(f, y, None), 1, ridge)

    def objective(f):
        losses = (
            (f - y[:, 0]) ** 2 / 2 if likelihood.has_noise else np.logaddexp(0, f) - f * y[:, 0]
        )
        return losses.sum() + ridge / 2 * f @ np.linalg.solve(covariance, f)

    assert_allclose((covariance @ found)[:, 0], minimize(objective, np.zeros(40)).x, atol=5e-3)


@pytest.mark.parametrize(
    ("rows", "most", "count"), [(4, 9, 0), (5, 9, 1), (53, 99, 10), (53, 3, 3)]
)
def test_a_centre_is_the_mean_of_five_distinct_rows_or_more(rows, most, count):
    # Each row has an axis to itself, so a mean shows which rows went into it.
    centres = group_means(np.tile(np.eye(rows), (6, 1)), 5, most)
    assert len(centres) == count
    assert (centres <= 1 / 5).all()
    assert_allclose((centres > 0).sum(axis=0), bool(count))


@pytest.mark.parametrize("store_rows", [False, True])
def test_it_finds_the_direction_that_matters(alone, store_rows, tmp_path):
    (X, _, y), (new, mean, _) = ridge_table(400), ridge_table(500, seed=1)
    model = natfit.AutoRegressor(store_rows=store_rows, cv=2).fit(X, y)
    assert np.std(model.predict(new) - mean) < 0.15  # A linear model misses by 0.5.
    (member,) = model.predictor_.members
    assert len(member.centres) == (400 if store_rows else 80)
    model.save(tmp_path / "model")
    loaded = natfit.load(tmp_path / "model")
    assert loaded.predictor_.holds_rows == store_rows
    assert_allclose(loaded.predict(new), model.predict(new))


def test_its_held_out_loss_is_not_flattered_by_the_metric(alone):
    rng = np.random.default_rng(0)
    held_out = natfit.AutoClassifier().fit_and_assess(
        rng.normal(size=(200, 20)), rng.integers(2, size=200)
    )
    assert held_out.loss > held_out.baseline_loss - 0.01
