"""Predictive intervals, from few rows and from many."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.calibration.claims import Claim, covered
from natfit import AutoRegressor, LinearRegressor, NetRegressor

_NEW_ROWS = 500


def _coverage(
    kind: Any, rows: int, columns: int, slope: float, noise: str, rng: np.random.Generator
) -> float:
    X = rng.normal(size=(rows + _NEW_ROWS, columns))
    errors = rng.standard_t(3, len(X)) if noise == "heavy" else rng.normal(size=len(X))
    y = slope * X[:, 0] + errors * (np.exp(X[:, 1] / 2) if noise == "uneven" else 1)
    lower, upper = kind().fit(X[:rows], y[:rows]).predict_interval(X[rows:], 0.9).T
    return covered(lower, upper, y[rows:]).mean()


def _claim(kind: Any, rows: int, columns: int, slope: float = 1, noise: str = "") -> Claim:
    design = f"{kind.__name__}: {rows} rows, {columns} columns"
    design += f", {noise} noise" * bool(noise) + f", a slope of {slope}" * (slope != 1)
    trials = (400 if rows < 100 else 100) if kind is LinearRegressor else 40 if rows < 100 else 10
    trial = partial(_coverage, kind, rows, columns, slope, noise)
    return Claim(design, "90% interval covers", 0.9, (0.86, 0.97), trial, trials)


CLAIMS = [
    _claim(LinearRegressor, 8, 2),
    _claim(LinearRegressor, 8, 2, slope=0),
    _claim(LinearRegressor, 8, 2, slope=30),
    _claim(LinearRegressor, 8, 7),
    _claim(LinearRegressor, 8, 12),
    _claim(LinearRegressor, 10, 2, noise="heavy"),
    _claim(LinearRegressor, 20, 19),
    _claim(LinearRegressor, 400, 5),
    _claim(LinearRegressor, 400, 5, noise="heavy"),
    *(_claim(kind, rows, 2) for kind in (NetRegressor, AutoRegressor) for rows in (8, 20)),
    *(_claim(kind, 400, 5, noise="uneven") for kind in (NetRegressor, AutoRegressor)),
]
