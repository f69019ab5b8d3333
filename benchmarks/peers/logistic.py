"""The peers' solvers for logistic and softmax regression, stopped by a count of iterations."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from benchmarks.linear_problem import LogisticProblem

# Sees the model after each iteration, and raises to stop the solver.
Observer = Callable[[Any], None]

MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
MOST_ITERATIONS = 10_000
UNREACHABLE_TOL = 1e-14


@dataclass(frozen=True)
class ScikitLearn:
    solver: str
    # Enough to tell which thread count is faster. None, if even one can take minutes.
    trial_iterations: int | None

    def model(self, problem: LogisticProblem, iterations: int) -> Any:
        return LogisticRegression(C=1, solver=self.solver, tol=UNREACHABLE_TOL, max_iter=iterations)

    def obstacle(self, problem: LogisticProblem) -> str | None:
        """Why this solver cannot take the problem on, if it cannot."""
        hessian_bytes = (problem.X.shape[1] * problem.outputs) ** 2 * problem.X.dtype.itemsize
        if self.solver == "newton-cholesky" and 2 * hessian_bytes > MEMORY:
            return f"its Hessian and factor need {2 * hessian_bytes / 1e9:,.0f} GB"
        return None

    def fit(self, problem: LogisticProblem, iterations: int) -> Any:
        return _fit_quietly(self.model(problem, iterations), problem)

    def trace(self, problem: LogisticProblem, observe: Observer) -> None:
        """Show every iterate for the price of one fit."""
        if self.solver == "lbfgs":  # A restart would erase its memory.
            model = self.model(problem, MOST_ITERATIONS).set_callbacks(_Callback(observe))
            _fit_quietly(model, problem)
            return
        model = self.model(problem, 1).set_params(warm_start=True)
        for _ in range(MOST_ITERATIONS):
            observe(_fit_quietly(model, problem))


class Glum(ScikitLearn):
    def model(self, problem: LogisticProblem, iterations: int) -> Any:
        from glum import GeneralizedLinearRegressor  # Takes seconds to import.

        return GeneralizedLinearRegressor(
            family="binomial",
            alpha=1 / len(problem.y),  # glum averages the loss.
            l1_ratio=0,
            solver=self.solver,
            gradient_tol=UNREACHABLE_TOL,
            max_iter=iterations,
        )

    def obstacle(self, problem: LogisticProblem) -> str | None:
        return "two classes only" if problem.outputs > 1 else None


@dataclass(frozen=True, eq=False)
class _Callback:
    """scikit-learn's callback protocol, reduced to the end of an iteration."""

    observe: Observer

    def on_fit_task_end(
        self, estimator: Any, context: Any, *, fitted_estimator: Any = None
    ) -> None:
        if context.task_name == "lbfgs-iter" and fitted_estimator is not None:
            self.observe(fitted_estimator)

    def _ignore(self, estimator: Any, context: Any) -> None:
        pass

    setup = teardown = on_fit_task_begin = _ignore


def _fit_quietly(model: Any, problem: LogisticProblem) -> Any:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(problem.X, problem.y)


# The likeliest winner on large problems is first, so that the others can be cut short.
SOLVERS = {
    "newton-cg": ScikitLearn("newton-cg", trial_iterations=4),
    "lbfgs": ScikitLearn("lbfgs", trial_iterations=10),
    "newton-cholesky": ScikitLearn("newton-cholesky", trial_iterations=None),
    "glum": Glum("irls-ls", trial_iterations=1),
}
