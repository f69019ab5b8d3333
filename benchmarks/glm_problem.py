"""Counts and amounts to fit, and the objective that every solver is judged on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import mean_tweedie_deviance

from benchmarks.datasets.synthetic import correlated_classes

POWERS = {"poisson": 1.0, "gamma": 2.0, "tweedie": 1.5}
# As in a table of motor policies: a few columns of many levels, and some of few. 300 in all.
LEVELS = (2, 3, 5, 6, 8, 11, 14, 22, 29, 80, 120)


@dataclass
class GLMProblem:
    """Half the summed deviance plus ½‖coefficients‖², with a log link and a free intercept.

    `table` is X as the user has it, and `matrix` the same with its text columns one-hot.
    """

    name: str
    power: float
    table: Any
    matrix: Any
    y: np.ndarray

    def objective(self, model: Any, X: Any) -> float:
        deviance = mean_tweedie_deviance(self.y, model.predict(X), power=self.power)
        return float(len(self.y) * deviance + model.coef_ @ model.coef_) / 2

    @cached_property
    def minimum(self) -> float:
        from sklearn.linear_model import TweedieRegressor

        alpha, solver = 1 / len(self.y), "newton-cholesky"
        exact = TweedieRegressor(power=self.power, alpha=alpha, solver=solver, tol=1e-9)
        return self.objective(exact.fit(self.matrix, self.y), self.matrix)

    def gap(self, model: Any, X: Any) -> float:
        """How far a fitted model's objective is above the minimum, as a share of it."""
        return self.objective(model, X) / self.minimum - 1


def with_levels(family: str, rows: int = 600_000) -> GLMProblem:
    """Text columns whose levels have unequal shares, and go with a hidden trait of the row."""
    rng = np.random.default_rng(0)
    trait, table, blocks = rng.standard_normal(rows), {}, []
    for index, count in enumerate(LEVELS):
        shares = np.cumsum(1 / np.arange(2, count + 2))
        scores = trait + rng.standard_normal(rows)
        codes = np.searchsorted(np.quantile(scores, shares[:-1] / shares[-1]), scores)
        table[f"c{index}"] = pd.Categorical.from_codes(codes, [f"l{k:03}" for k in range(count)])
        blocks.append(sparse.csr_array((np.ones(rows), codes, np.arange(rows + 1))))
    matrix = sparse.hstack(blocks, "csr")
    logs = matrix @ rng.normal(0, 0.2, matrix.shape[1])
    y = _draw(family, logs, rng)
    return GLMProblem(f"{family}-levels", POWERS[family], pd.DataFrame(table), matrix, y)


def dense(family: str, rows: int = 20_000, columns: int = 100) -> GLMProblem:
    """Standardised columns whose covariance had condition number 1e4."""
    rng, X = np.random.default_rng(0), correlated_classes(rows, columns)[0]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    # The target depends on every direction alike, the narrowest included.
    logs = np.linalg.qr(X)[0] @ rng.standard_normal(columns)
    return GLMProblem(f"{family}-dense", POWERS[family], X, X, _draw(family, logs, rng))


def _draw(family: str, logs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Claims, their sizes or their total, where the log mean has a deviation of 0.7."""
    relative = np.exp(0.7 * (logs - logs.mean()) / logs.std())
    if family == "poisson":
        return rng.poisson(0.3 * relative).astype(np.float64)
    if family == "gamma":
        return rng.gamma(1.5, 1000 * relative)
    return rng.gamma(rng.poisson(0.3 * np.sqrt(relative)), 1000 * np.sqrt(relative))
