"""The last fifth of a series, predicted from its dates.

`python -m benchmarks.calibration.later_dates` also prints the public series' errors.
"""

from functools import cache, partial

import numpy as np
import polars as pl

import natfit
from benchmarks.calibration.claims import Claim, covered
from benchmarks.datasets.series import SERIES, load_series
from benchmarks.harness import print_header, print_row

_DAYS = 1000


@cache
def forecast(name: str) -> tuple[float, float]:
    """Auto's coverage, and its RMSE as a share of that of repeating the last season."""
    X, y = load_series(name)
    past = len(y) * 4 // 5
    predictive = natfit.AutoRegressor().fit(X[:past], y[:past]).predict_distribution(X[past:])
    naive = np.resize(y[past - SERIES[name].season : past], len(y) - past)
    errors = [np.linalg.norm(own - y[past:]) for own in (predictive.mean, naive)]
    return covered(*predictive.interval(0.9).T, y[past:]).mean(), errors[0] / errors[1]


def simulated(family: str, slope: float, wander: float, rng: np.random.Generator) -> float:
    """Daily values with a weekly cycle, a trend, and a level that takes a random walk."""
    days, past = np.arange(_DAYS), _DAYS * 4 // 5
    level = slope * days + wander * rng.normal(size=_DAYS).cumsum()
    y = level + np.sin(2 * np.pi * days / 7) + rng.normal(size=_DAYS) / 2
    X = pl.DataFrame({"day": np.datetime64("2020-01-01") + days})
    model = getattr(natfit, f"{family}Regressor")().fit(X[:past], y[:past])
    return covered(*model.predict_interval(X[past:]).T, y[past:]).mean()


def _public(names: list[str], _: np.random.Generator) -> list[float]:
    return [forecast(name)[0] for name in names]


_MEASURE = "In 90% interval"
_KINDS = {"a steady level": (0, 0), "a straight trend": (0.005, 0), "a random walk": (0, 0.2)}
CLAIMS = [
    *(
        Claim(f"{family}, {kind}", _MEASURE, 0.9, (0.8, 1), partial(simulated, family, *own), count)
        for family, count in (("Linear", 60), ("Auto", 4))
        for kind, own in _KINDS.items()
    ),
    Claim("Auto, eight public series", _MEASURE, 0.9, (0.8, 1), partial(_public, [*SERIES]), 1),
    *(Claim(f"Auto, {own}", _MEASURE, 0.9, (0.6, 1), partial(_public, [own]), 1) for own in SERIES),
]

if __name__ == "__main__":
    print_header("Series", _MEASURE, "RMSE ÷ seasonal naive")
    for name in SERIES:
        print_row((name, f"{forecast(name)[0]:.0%}", f"{forecast(name)[1]:.2f}"))
    coverages, shares = np.transpose([forecast(name) for name in SERIES])
    print_row(("All", f"{coverages.mean():.0%}", f"{np.exp(np.log(shares).mean()):.2f}"))
