"""Coefficients, at the default weight decay unless the design says otherwise."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.calibration.claims import Claim, covered
from natfit import LinearClassifier, LinearRegressor

Generator = np.random.Generator
COVERAGE, FALSE_ALARMS = (0.91, 0.98), (0.0, 0.08)


def holds(table: Any, truth: dict[str, float]) -> np.ndarray:
    """Whether the intervals of the named rows hold their true values."""
    rows = [table["name"].index(name) for name in truth]
    return covered(table["lower"][rows], table["upper"][rows], np.array(list(truth.values())))


def alarms(table: Any, *names: str) -> np.ndarray:
    p_values = table["p_value"][[table["name"].index(name) for name in names]]
    return np.where(np.isnan(p_values), np.nan, p_values < 0.05)


def interval(design: str, trial: Callable[[Generator], Any], trials: int = 1000) -> Claim:
    return Claim(design, "95% interval covers", 0.95, COVERAGE, trial, trials)


def p_value(design: str, trial: Callable[[Generator], Any], trials: int = 1000) -> Claim:
    return Claim(design, "Null p-value is under 0.05", 0.05, FALSE_ALARMS, trial, trials)


def fitted(X: Any, signal: Any, rng: Generator, binary: bool, **settings: Any) -> Any:
    if binary:
        return LinearClassifier(**settings).fit(X, rng.random(len(signal)) < expit(signal))
    return LinearRegressor(**settings).fit(X, signal + rng.normal(size=len(signal)))


def _trial_arm(binary: bool, effect: float, rng: Generator, **settings: Any) -> np.ndarray:
    treated = rng.random(300) < 0.5
    X = pl.DataFrame(rng.normal(size=(300, 10)))
    X = X.with_columns(arm=np.where(treated, "treated", "control"))
    model = fitted(X, effect * treated - 1, rng, binary, **settings)
    return holds(model.summary(), {"arm=treated": effect})


def _confounded(binary: bool, rng: Generator, **settings: Any) -> np.ndarray:
    """The first column has no effect of its own, but follows the four that do."""
    X = rng.normal(size=(400, 1)) * 0.9 + rng.normal(size=(400, 8)) * 0.44
    return alarms(fitted(X, X[:, 1:5].sum(axis=1) / 3, rng, binary, **settings).summary(), "x0")


def _one_effect(binary: bool, shape: tuple[int, int], effect: float, rng: Generator) -> np.ndarray:
    X = rng.normal(size=shape)
    return holds(fitted(X, effect * X[:, 0], rng, binary).summary(), {"x0": effect})


def _rare_events(rng: Generator) -> np.ndarray:
    X = rng.normal(size=(2000, 6))
    return holds(fitted(X, X[:, 0] - 4.5, rng, True).summary(), {"x0": 1, "intercept": -4.5})


def _rare_levels(binary: bool, levels: int, rng: Generator) -> np.ndarray:
    """Many levels have one row or no event. The dose depends on the level.

    Over 20 levels are a random effect, and have no rows in the summary.
    """
    site, effects = np.minimum(rng.geometric(4.8 / levels, 400), levels), rng.normal(size=41)
    dose = effects[site] / 2 + rng.normal(size=400)
    X = pl.DataFrame({"dose": dose, "site": [f"s{own:02}" for own in site]})
    table = fitted(X, dose / 2 + effects[site], rng, binary).summary()
    level = {"site=s02": effects[2] - effects[1]} if "site=s02" in table["name"] else {}
    return holds(table, {"dose": 0.5, **level})


def _panel(binary: bool, rng: Generator) -> np.ndarray:
    """Each of 100 people has five rows, and their own level goes closely with the column."""
    person = np.repeat(np.arange(100), 5)
    level = rng.normal(size=100)[person]
    X = pl.DataFrame({"x": level + rng.normal(size=500), "person": [f"p{own}" for own in person]})
    return alarms(fitted(X, level, rng, binary).summary(), "x")


def _class_weights(rng: Generator) -> np.ndarray:
    X = rng.normal(size=(800, 6))
    model = fitted(X, X[:, 0] - 2.5, rng, True, class_weight="balanced")
    return holds(model.summary(), {"x0": 1, "x1": 0})


def _four_classes(rng: Generator) -> np.ndarray:
    X, slopes = rng.normal(size=(500, 8)), np.array([0, 0.3, 1, -1.5])
    y = (np.outer(X[:, 0], slopes) + rng.gumbel(size=(500, 4))).argmax(axis=1)
    return holds(LinearClassifier().fit(X, y).summary(), {f"{k}: x0": slopes[k] for k in (1, 2, 3)})


def _two_targets(rng: Generator) -> np.ndarray:
    X = rng.normal(size=(60, 8))
    y = np.outer(X[:, 0], [0.4, 30]) + rng.normal(size=(60, 2)) * [1, 100]
    return holds(LinearRegressor().fit(X, y).summary(), {"y0: x0": 0.4, "y1: x0": 30})


def _contrast(rng: Generator) -> np.ndarray:
    arm = rng.integers(3, size=200)
    X = pl.DataFrame(rng.normal(size=(200, 5))).with_columns(arm=np.array(list("abc"))[arm])
    table = fitted(X, np.array([0, 0.8, -0.4])[arm], rng, True).contrast({"arm=b": 1, "arm=c": -1})
    return covered(table["lower"], table["upper"], 1.2)


def _marginal_effect(rng: Generator) -> np.ndarray:
    X = rng.normal(size=(300, 6))
    chances = expit(X[:, 0] - 1)
    table = fitted(X, X[:, 0] - 1, rng, True).marginal_effects(X)
    return holds(table, {"x0": np.mean(chances * (1 - chances))})


CLAIMS = [
    interval("Logistic: a weak arm, 10 useless columns", partial(_trial_arm, True, 0.4)),
    interval("Logistic: a strong arm, 10 useless columns", partial(_trial_arm, True, 2.5)),
    interval("Gaussian: a weak arm, 10 useless columns", partial(_trial_arm, False, 0.2)),
    interval(
        "Logistic: an arm, under relevance",
        partial(_trial_arm, True, 0.6, weight_decay="relevance"),
        500,
    ),
    p_value("Logistic: a confounded column", partial(_confounded, True)),
    p_value("Gaussian: a confounded column", partial(_confounded, False)),
    p_value(
        "Gaussian: a confounded column, under relevance",
        partial(_confounded, False, weight_decay="relevance"),
        500,
    ),
    interval("Gaussian: 12 rows, 6 columns", partial(_one_effect, False, (12, 6), 0.7)),
    interval("Logistic: 60 rows, 5 columns", partial(_one_effect, True, (60, 5), 1.0)),
    interval("Logistic: 500 rows, 40 columns", partial(_one_effect, True, (500, 40), 0.7)),
    interval("Logistic: log odds of 3 for a deviation", partial(_one_effect, True, (400, 8), 3.0)),
    interval("Logistic: 35 events in 2,000 rows", _rare_events),
    interval("Gaussian: a confounder of 20 levels, some rare", partial(_rare_levels, False, 20)),
    interval("Logistic: a confounder of 20 levels, some rare", partial(_rare_levels, True, 20)),
    interval("Gaussian: a confounder of 40 levels, some rare", partial(_rare_levels, False, 40)),
    interval("Logistic: a confounder of 40 levels, some rare", partial(_rare_levels, True, 40)),
    p_value("Gaussian: a column that goes with 100 people", partial(_panel, False)),
    p_value("Logistic: a column that goes with 100 people", partial(_panel, True)),
    interval("Logistic: balanced class weights", _class_weights),
    interval("Four classes", _four_classes, 500),
    interval("Two targets", _two_targets),
    interval("A contrast of two levels", _contrast),
    interval("A marginal effect on a probability", _marginal_effect),
]
