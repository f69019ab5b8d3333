"""Newton's method in the weights and λ together, where the whole Fisher matrix is cheap.

Each step also solves MacKay's equation on the quadratic that it has measured, so the weights are
never fitted to a λ that is then dropped. If it has not converged after a few steps, the general
search goes on from there.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from natfit.arrays import Array, like, to_numpy
from natfit.model.likelihoods import Bernoulli, Categorical, Gaussian
from natfit.objective import costs
from natfit.objective.linalg import inverse_root
from natfit.objective.objective import Objective
from natfit.optimize.driver import Step, Stop
from natfit.posterior import mackay
from natfit.predictor.unshrunk import as_parameters, as_weights

# All are round figures, which change how long a fit takes and not its optimum.
_MOST_STEPS = 16  # An ordinary fit takes about six.
_MOST_TRIALS = 3  # Of one step, each half as long as the last.
_ROUNDING_UNITS = 100  # A smaller rise of the objective is no overshoot.
_EXACT_STEPS = 3  # On an exact quadratic, later steps only mend the rounding of these.
# With fewer rows, the evidence can be flat all the way to a model that passes through them.
_ROWS_PER_INPUT = 1.5
_LONGEST_STEP = 2.0  # In log λ. Further off, the quadratic says little.
_SETTLED = 1e-3  # In log λ. What is left after so short a step is about its square.
_LEAST_SLOPE = 0.02  # Of the error in MacKay's equation, where the evidence is flat.


def suits(objective: Objective, decay: mackay.Decay) -> bool:
    """There must be one λ and one noise, and the Fisher matrix must be the Hessian."""
    model, rows = objective.model, objective.rows
    kind, outputs = type(model.likelihood), model.network.outputs
    is_natural = kind is Categorical or (kind in (Bernoulli, Gaussian) and outputs == 1)
    is_plain = type(decay) is mackay.Decay and len(decay.values) == 1
    has_rows = rows.weight >= _ROWS_PER_INPUT * rows.width
    return is_natural and is_plain and has_rows and costs.has_cheap_fisher(model, rows)


class _Quadratic(NamedTuple):
    """The loss around some `weights`, which `as_parameters` arranges as `centre`."""

    weights: Array
    centre: np.ndarray
    loss: float
    gradient: np.ndarray
    fisher: np.ndarray

    def value(self, precisions: np.ndarray) -> float:
        return self.loss + float(self.centre.dot(precisions * self.centre)) / 2

    def solved(self, precisions: np.ndarray) -> "_Solution":
        root = inverse_root(self.fisher + np.diag(precisions))
        whitened = (self.gradient + precisions * self.centre).dot(root)
        optimum, gap = self.centre - root.dot(whitened), float(whitened.dot(whitened)) / 2
        return _Solution(precisions, root, optimum, self.value(precisions), gap)


class _Solution(NamedTuple):
    """The least of a quadratic under a prior, which is `gap` below the `value` at its centre."""

    precisions: np.ndarray
    root: np.ndarray  # Of the covariance.
    optimum: np.ndarray
    value: float
    gap: float


class JointSearch:
    """`decay` is that of the latest step."""

    def __init__(self, objective: Objective, decay: mackay.Decay) -> None:
        model = objective.model
        self.objective, self.decay = objective, decay
        self._layout = model.network.outputs, model.likelihood.shift_invariant
        self._is_exact = model.likelihood.constant_curvature  # Whether the loss is a quadratic.
        self._units = np.concatenate([decay.units] * model.free_outputs)
        self._penalised = int(np.count_nonzero(self._units))
        self._least, self._most = decay.log_range(objective.rows.weight)

    def steps(self, weights: Array) -> Iterator[Step]:
        objective, log_decay = self.objective, math.log(self.decay.values[0])
        slack, distance = mackay.slack(self.decay, objective.model), math.inf
        here = self._expansion(weights)
        for index in range(_MOST_STEPS):
            solution = here.solved(math.exp(log_decay) * self._units)
            change, movement = self._change(solution, log_decay)
            to_optimum = objective.distance(solution.value, here.gradient, solution.gap)
            last, distance = distance, max(to_optimum, movement / slack)
            stalled = self._is_exact and index >= _EXACT_STEPS and distance > last / 2
            self.decay = replace(self.decay, values=np.array([math.exp(log_decay)]))
            stop = Stop.ROUNDING if stalled else None
            yield Step(here.weights, solution.value, distance, stop=stop)
            # On an exact quadratic, λ goes all the way with no further pass.
            for _ in range(_MOST_STEPS):
                log_decay += change
                solution = here.solved(math.exp(log_decay) * self._units)
                if not self._is_exact or abs(change) < _SETTLED:
                    break
                change = self._change(solution, log_decay)[0]
            if (there := self._toward(here, solution)) is None:
                return
            here = there

    def _expansion(self, weights: Array) -> _Quadratic:
        loss, gradient, curvature = self.objective.expansion(weights)
        centre = as_parameters(to_numpy(weights), *self._layout).ravel()
        gradient = as_parameters(to_numpy(gradient), *self._layout).ravel()
        return _Quadratic(weights, centre, loss, gradient, to_numpy(curvature.statistic))

    def _toward(self, here: _Quadratic, solution: _Solution) -> _Quadratic | None:
        """The whole step, or the longest half or quarter of it that does not overshoot."""
        aim, noise = solution.optimum, self.objective.rounding * abs(solution.value)
        ceiling = math.inf if self._is_exact else solution.value + _ROUNDING_UNITS * noise
        for _ in range(_MOST_TRIALS):
            there = self._expansion(like(as_weights(aim, *self._layout), here.weights))
            if there.value(solution.precisions) <= ceiling:
                return there
            aim = (aim + here.centre) / 2
        return None

    def _change(self, solution: _Solution, log_decay: float) -> tuple[float, float]:
        """Newton's step in log λ toward γ = βwᵀΛw, and the most that it can move the weights."""
        objective, weights, root = self.objective, solution.optimum, solution.root
        pull, shares = solution.precisions * weights, (root.T * solution.precisions).dot(root)
        shrunk, whitened = float(shares.trace()), pull.dot(root)
        determined = max(self._penalised - shrunk, mackay.LEAST_COUNT)
        penalty = float(pull.dot(weights)) + mackay.LEAST_PENALTY
        # The slopes in log λ, of γ and of the loss.
        fading, worsening = float(np.vdot(shares, shares)) - shrunk, float(whitened.dot(whitened))
        error = math.log(determined / penalty)
        slope = fading / determined + 2 * worsening / penalty - 1
        if objective.model.likelihood.has_noise:
            loss = solution.value - solution.gap - penalty / 2
            loss = max(loss, objective.rounding * solution.value, mackay.LEAST_PENALTY)
            freedom = objective.rows.weight - determined - (len(weights) - self._penalised)
            error += math.log(2 * loss / freedom)
            slope += worsening / loss + fading / freedom
        change = min(max(error / max(-slope, _LEAST_SLOPE), -_LONGEST_STEP), _LONGEST_STEP)
        change = min(max(log_decay + change, self._least), self._most) - log_decay
        return change, math.sqrt(determined) * min(abs(change), 1)
