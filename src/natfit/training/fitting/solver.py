"""Running an optimiser on a linear model's objective, to a tolerance or to the exact optimum."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from natfit.arrays import Array
from natfit.data.rows import Batch
from natfit.model.likelihoods import Likelihood
from natfit.objective import costs
from natfit.objective.model import Model
from natfit.objective.objective import Objective
from natfit.optimize.driver import HistoryRecord, Result, Step, Stop, Stopping, drive
from natfit.optimize.natural_gradient import NaturalGradient
from natfit.optimize.optimizer import Optimizer, descend
from natfit.predictor.records import TrainingLog
from natfit.training.progress import Progress

_MARGIN = 0.7  # The distance to the optimum is itself an estimate, so aim inside the tolerance.
_USUAL_STEPS = 25  # It only paces the progress bar.
# Limits on the steps of each stage of a maximum-likelihood fit. An ordinary one takes under 20.
_NEWTON_STEPS, _OTHER_STEPS = 100, 1000


@dataclass
class Solver:
    """Runs of the optimiser on one objective, with one history and one limit on their steps."""

    objective: Objective
    optimizer: Optimizer
    most_steps: int
    progress: Progress
    history: list[HistoryRecord] = field(default_factory=list)
    steps: int = 0

    def __call__(self, weights: Array, tol: float) -> Result:
        stopping = self._stopping(tol)
        return self._logged(descend(self.objective, weights, self.optimizer, stopping, self._watch))

    def follow(self, steps: Iterable[Step], tol: float) -> Result:
        """Take the `steps` of another method than the optimiser's."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self._logged(drive(steps, self._stopping(tol), self._watch))

    def _stopping(self, tol: float) -> Stopping:
        return Stopping(self.most_steps - self.steps, _MARGIN * tol)

    def _logged(self, result: Result) -> Result:
        began = self.history[-1]["seconds"] if self.history else 0
        for record in result.history[bool(self.history) :]:
            step, seconds = record["step"] + self.steps, record["seconds"] + began
            self.history.append({**record, "step": step, "seconds": seconds})
        self.steps += result.nit
        return result

    def log(self, last: Result) -> TrainingLog:
        return TrainingLog(self.history, last.message, self.steps, self.objective.passes)

    def maximum_likelihood(self, weights: Array, tol: float) -> Result:
        """Get near with the user's optimiser, and finish with Newton's method if affordable.

        At a true optimum the finish hardly moves an output. With separable classes, some run away.
        """
        objective = self.objective
        model, form = objective.model, costs.posterior_form(objective.model, objective.rows, True)
        self.most_steps = self.steps + _OTHER_STEPS
        result, path = self(weights, 0.1), []
        for aim in (1e-4, max(tol, 1e-7), tol):
            if form.exact:
                objective.use_newton(form)
                self.optimizer = NaturalGradient()
            self.most_steps = self.steps + (_NEWTON_STEPS if form.exact else _OTHER_STEPS)
            result = self(result.x, aim)
            path.append(result.x)
            may_run_away = len(path) == 2 and not model.likelihood.constant_curvature
            if may_run_away and objective.sum(partial(_runaways, model, *path)):
                raise separable(model.likelihood)
        return replace(result, stop=Stop.ROUNDING) if result.stop is Stop.STUCK else result

    def _watch(self, index: int, step: Step) -> None:
        self.progress(1 - math.exp(-(self.steps + index) / _USUAL_STEPS), "Fitting a linear model")


def _runaways(model: Model, before: Array, after: Array, batch: Batch) -> Array:
    """How many outputs moved by far more than the last digits of a converged fit can."""
    outputs = model.outputs(before, batch)
    return (abs(model.outputs(after, batch) - outputs) > 0.5 + 0.02 * abs(outputs)).sum()


def separable(likelihood: Likelihood) -> ValueError:
    return ValueError(
        f"{likelihood.no_maximum}, so there is no maximum-likelihood fit: some "
        "coefficients would be infinite. Use weight_decay='evidence', or a weight_decay above 0"
    )
