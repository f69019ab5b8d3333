"""Groups and weights, with the default robust errors."""

from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.calibration.coefficients import Generator, alarms, holds, interval, p_value
from natfit import LinearClassifier, LinearRegressor


def _groups(count: int, spread: float, rng: Generator, size: float = 20) -> np.ndarray:
    """`spread` is the deviation of the logarithm of their sizes."""
    sizes = np.ceil(rng.lognormal(np.log(size), spread, count)).astype(int)
    return np.repeat(np.arange(count), sizes)


def _clustered(
    count: int,
    spread: float,
    rng: Generator,
    binary: bool = False,
    weighted: bool = False,
    size: float = 20,
) -> np.ndarray:
    """One column is constant within a group, and one partly so. Neither has an effect."""
    groups = _groups(count, spread, rng, size)
    shared, own = rng.normal(size=(count, 3))[groups], rng.normal(size=(len(groups), 2))
    X = np.c_[shared[:, 0], shared[:, 1] + own[:, 0]]
    y = 0.7 * shared[:, 2] + own[:, 1]
    weights = rng.lognormal(size=count)[groups] if weighted else None
    model = LinearClassifier() if binary else LinearRegressor()
    return alarms(model.fit(X, y > 0 if binary else y, weights, groups).summary(), "x0", "x1")


def _treated_groups(count: int, treated: int, rng: Generator) -> np.ndarray:
    groups = _groups(count, 0.7, rng)
    X = pl.DataFrame({"arm": np.where(groups < treated, "treated", "control")})
    y = 0.5 * (groups < treated) + rng.normal(size=count)[groups] / 2 + rng.normal(size=len(X))
    return holds(LinearRegressor().fit(X, y, groups=groups).summary(), {"arm=treated": 0.5})


def _panel(rng: Generator) -> np.ndarray:
    """Each unit has a level of its own, and both the column and the noise drift within it."""
    units, (x, noise) = np.repeat(np.arange(15), 12), rng.normal(size=(2, 15, 12)).cumsum(axis=2)
    X = pl.DataFrame({"x": x.ravel(), "unit": units.astype(str)})
    return alarms(LinearRegressor().fit(X, noise.ravel(), groups=units).summary(), "x")


def _survey(rows: int, binary: bool, rng: Generator) -> np.ndarray:
    X, y, weights = rng.normal(size=(rows, 3)), rng.normal(size=rows), rng.lognormal(size=rows)
    model = LinearClassifier() if binary else LinearRegressor()
    return alarms(model.fit(X, y > 0 if binary else y, weights).summary(), "x0", "x1", "x2")


def _sampled_by_outcome(rng: Generator) -> np.ndarray:
    X = rng.normal(size=(3000, 3))
    y = X[:, 0] + rng.normal(size=3000)
    chances = 0.03 + 0.3 * expit(2 * y)
    asked = rng.random(3000) < chances
    model = LinearRegressor().fit(X[asked], y[asked], 1 / chances[asked])
    return holds(model.summary(), {"intercept": 0, "x0": 1})


def _uneven_noise(rng: Generator) -> np.ndarray:
    X = rng.normal(size=(100, 3))
    y = X[:, 0] + X[:, 0] * rng.normal(size=100)
    return holds(LinearRegressor(covariance="robust").fit(X, y).summary(), {"x0": 1})


CLAIMS = [
    p_value("10 equal groups", partial(_clustered, 10, 0.0)),
    p_value("10 unequal groups", partial(_clustered, 10, 1.0)),
    p_value("10 unequal groups, logistic", partial(_clustered, 10, 1.0, binary=True)),
    p_value("20 unequal groups, weighted", partial(_clustered, 20, 0.7, weighted=True)),
    p_value("50 unequal groups", partial(_clustered, 50, 1.0), 500),
    p_value("400 very unequal groups", partial(_clustered, 400, 1.5, size=2), 500),
    interval("3 treated groups of 12", partial(_treated_groups, 12, 3)),
    p_value("15 units, each with its own level", _panel),
    p_value("Log-normal weights, 500 rows", partial(_survey, 500, False)),
    p_value("Log-normal weights, 40 rows", partial(_survey, 40, False)),
    p_value("Log-normal weights, 300 rows, logistic", partial(_survey, 300, True)),
    interval("A survey that samples by the outcome", _sampled_by_outcome),
    interval('Uneven noise, with covariance="robust"', _uneven_noise),
]
