"""The objective that every linear solver is judged on, in code that none of them shares."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import log_softmax

from benchmarks.datasets.cache import cached_json

TARGET_GAP = 1e-4
# The minimum is found a hundred times more exactly than any solver has to match it.
MINIMUM_PRECISION = TARGET_GAP / 100

LinearMap = Callable[[np.ndarray], np.ndarray]


class LogisticProblem:
    """Summed cross entropy plus ½‖coefficients‖², in float64. The intercepts are free.

    Weights have a row per column of X, then one for the intercepts, and a column per output.
    """

    def __init__(self, name: str, X: Any, y: np.ndarray) -> None:
        self.name, self.X = name, X
        classes, self.y = np.unique(y, return_inverse=True)
        self.outputs = 1 if len(classes) == 2 else len(classes)
        ones = np.ones((len(y), 1))
        self._design = sparse.hstack([X, ones], "csr") if sparse.issparse(X) else np.c_[X, ones]
        self._decay = np.r_[np.ones(X.shape[1]), 0][:, None]

    @cached_property
    def minimum(self) -> float:
        return cached_json(f"linear/{self.name}/minimum", self._minimize)

    def gap(self, model: Any) -> float:
        """How far a fitted model's objective is above the minimum, as a share of it."""
        weights = np.c_[np.atleast_2d(model.coef_), np.ravel(model.intercept_)].T
        return self._objective(weights.astype(np.float64)) / self.minimum - 1

    def _log_probabilities(self, weights: np.ndarray) -> np.ndarray:
        logits = self._design @ weights
        if self.outputs == 1:
            logits = np.c_[np.zeros_like(logits), logits]
        return log_softmax(logits, axis=1)

    def _objective(self, weights: np.ndarray) -> float:
        log_likelihood = np.take_along_axis(self._log_probabilities(weights), self.y[:, None], 1)
        return float(np.sum(self._decay * weights**2) / 2 - log_likelihood.sum())

    def _minimize(self) -> float:
        """Newton's method, until a step promises next to nothing."""
        weights = np.zeros((self._design.shape[1], self.outputs))
        value = self._objective(weights)
        while True:
            step, promised = self._newton_step(weights)
            if promised < MINIMUM_PRECISION * value:
                return min(value, self._objective(weights + step))
            while (trial := self._objective(weights + step)) > value:
                step /= 2
            weights, value = weights + step, trial

    def _newton_step(self, weights: np.ndarray) -> tuple[np.ndarray, float]:
        """The step, and the fall in the objective that it promises."""
        p = np.exp(self._log_probabilities(weights))
        errors = p - (self.y[:, None] == np.arange(p.shape[1]))
        p, errors = p[:, -self.outputs :].astype(np.float32), errors[:, -self.outputs :]
        gradient = self._design.T @ errors + self._decay * weights
        design = self._design.astype(np.float32)  # Curvature need only be rough.

        def hessian(direction: np.ndarray) -> np.ndarray:
            moved = p * (design @ direction.astype(np.float32))
            moved -= p * moved.sum(axis=1, keepdims=True)
            return design.T @ moved + self._decay * direction

        step = _solve(hessian, -gradient, _preconditioner(design, p * (1 - p)))
        return step, -np.vdot(gradient, step) / 2


def _preconditioner(design: Any, variances: np.ndarray) -> LinearMap:
    """A rough inverse of the Hessian: diagonal if sparse, else one block for all the outputs."""
    if sparse.issparse(design):
        diagonal = design.power(2).T @ variances.mean(axis=1, keepdims=True) + 1
        return lambda residual: residual / diagonal
    weighted = design * np.sqrt(variances.mean(axis=1, keepdims=True))
    inverse = np.linalg.inv(weighted.T @ weighted + np.eye(design.shape[1]))
    return lambda residual: inverse @ residual


def _solve(matrix: LinearMap, right: np.ndarray, preconditioner: LinearMap) -> np.ndarray:
    def flattened(apply: LinearMap) -> LinearOperator:
        shape = (right.size, right.size)
        return LinearOperator(shape, lambda v: apply(v.reshape(right.shape)).ravel(), dtype=float)

    solution, _ = cg(
        flattened(matrix), right.ravel(), rtol=0.1, maxiter=100, M=flattened(preconditioner)
    )
    return solution.reshape(right.shape)
