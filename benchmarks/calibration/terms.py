"""Random effects and smooths, at the default weight decay."""

from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.calibration.claims import Claim, covered
from benchmarks.calibration.coefficients import (
    COVERAGE,
    Generator,
    holds,
    interval,
    p_value,
)
from natfit import LinearClassifier, LinearRegressor
from natfit.inference.terms import curves


def _fitted(formula: str | None, table: pl.DataFrame, link: np.ndarray, noise: str, rng: Generator):
    if noise == "binary":
        return LinearClassifier(formula=formula).fit(table, rng.random(len(link)) < expit(link))
    if noise == "counts":  # They vary more than Poisson's do.
        y = rng.poisson(np.exp(link) * rng.gamma(3, 1 / 3, len(link)))
        return LinearRegressor(formula=formula, loss="poisson").fit(table, y)
    errors = (
        rng.normal(size=len(link)) if noise == "normal" else rng.exponential(size=len(link)) - 1
    )
    return LinearRegressor(formula=formula).fit(table, link + errors)


def _schools(count: int, noise: str, rng: Generator, slopes: float = 0.0):
    """Groups of uneven size. `policy` is the same throughout a group."""
    school = np.repeat(np.arange(count), np.ceil(rng.lognormal(2.5, 0.6, count)).astype(int))
    effects, x = rng.normal(size=(3, count)), rng.normal(size=len(school))
    table = pl.DataFrame({"x": x, "policy": effects[0, school], "school": school})
    link = x * (0.5 + slopes * effects[1, school]) + 0.3 * effects[0, school]
    formula = f"x + policy + ({'1 + x' if slopes else '1'} | school)"
    return _fitted(formula, table, link + 0.7 * effects[2, school], noise, rng), 0.7 * effects[2]


def _fixed(count: int, noise: str, rng: Generator, slopes: float = 0.0) -> np.ndarray:
    return holds(_schools(count, noise, rng, slopes)[0].summary(), {"x": 0.5, "policy": 0.3})


def _small_groups(formula: str | None, rng: Generator) -> np.ndarray:
    person, x = rng.integers(200, size=1500), rng.normal(size=1500)
    table = pl.DataFrame({"x": x, "person": [f"p{own}" for own in person]})
    model = _fitted(formula, table, x + rng.normal(size=200)[person], "binary", rng)
    return holds(model.summary(), {"x": 1})


def _levels(rng: Generator) -> np.ndarray:
    model, truth = _schools(40, "normal", rng)
    effects = model.random_effects()
    estimate, reach = effects["estimate"][:40], 1.96 * effects["std_error"][:40]
    return covered(estimate - reach, estimate + reach, truth)


def _new_groups(rng: Generator) -> np.ndarray:
    x, policy, effect, noise = rng.normal(size=(4, 50))
    new = pl.DataFrame({"x": x, "policy": policy, "school": np.arange(50) + 1000})
    lower, upper = _schools(30, "normal", rng)[0].predict_interval(new, 0.95).T
    return covered(lower, upper, 0.5 * x + 0.3 * policy + 0.7 * effect + noise)


def _band(rows: int, waves: float, noise: str, rng: Generator) -> np.ndarray:
    def curve(x: np.ndarray) -> np.ndarray:
        return np.sin(2 * np.pi * waves * x)

    x, z = rng.random((2, rows))
    model = _fitted("s(x) + s(z)", pl.DataFrame({"x": x, "z": z}), curve(x) + z, noise, rng)
    band = curves(model.predictor_, "x")["s(x)"]
    return covered(band.lower[:, 0], band.upper[:, 0], curve(band.values) - curve(x).mean())


def _no_curve(noise: str, rng: Generator) -> np.ndarray:
    x, z = rng.random((2, 300))
    model = _fitted("s(x) + s(z)", pl.DataFrame({"x": x, "z": z}), np.sin(6 * z), noise, rng)
    return model.smooths()["p_value"][:1] < 0.05


def _across(design: str, measure: str, trial) -> Claim:
    return Claim(design, measure, 0.95, COVERAGE, trial, 200)


CLAIMS = [
    interval("6 groups", partial(_fixed, 6, "normal"), 400),
    interval("8 groups, with random slopes", partial(_fixed, 8, "normal", slopes=0.4), 400),
    interval("30 groups, skewed noise", partial(_fixed, 30, "skewed"), 400),
    interval("30 groups, logistic", partial(_fixed, 30, "binary"), 400),
    interval("200 small groups, logistic", partial(_small_groups, "x + (1 | person)"), 400),
    interval("200 small groups, logistic, no formula", partial(_small_groups, None), 400),
    interval("10 groups, overdispersed counts", partial(_fixed, 10, "counts"), 400),
    _across("40 groups' own effects", "95% interval covers", _levels),
    _across("Rows of new groups", "95% prediction interval covers", _new_groups),
    _across("A wave, 200 rows", "95% band covers", partial(_band, 200, 1, "normal")),
    _across("A slight bend, skewed noise", "95% band covers", partial(_band, 200, 0.25, "skewed")),
    _across("A wave, logistic, 600 rows", "95% band covers", partial(_band, 600, 1, "binary")),
    _across("A wave, overdispersed counts", "95% band covers", partial(_band, 400, 1, "counts")),
    p_value("A smooth with no effect", partial(_no_curve, "normal"), 400),
    p_value("A smooth with no effect, overdispersed counts", partial(_no_curve, "counts"), 400),
]
