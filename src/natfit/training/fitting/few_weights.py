"""Newton's method for a model whose whole Fisher matrix is cheap to measure at every step.

The search for λ rides along. Each step also solves MacKay's equation on the quadratic that it has
measured, so the weights are never fitted to a λ that is then dropped. If it has not converged
after a few steps, the general optimiser goes on from there.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from natfit.arrays import Array, like, to_numpy
from natfit.model.likelihoods import Bernoulli, Categorical, Gaussian
from natfit.objective import costs
from natfit.objective.linalg import inverse_root
from natfit.objective.model import Model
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
_LEAST_FREEDOM = 1e-6  # Left to the noise, where the model passes through every row.


def suits(objective: Objective, decay: mackay.Decay, searched: bool) -> bool:
    """The Fisher matrix must be the Hessian, and a search must be for one λ and one noise."""
    model = objective.model
    kind, outputs = type(model.likelihood), model.network.outputs
    is_natural = kind is Categorical or (kind in (Bernoulli, Gaussian) and outputs == 1)
    if not is_natural or type(decay) is not mackay.Decay:
        return False
    has_rows = objective.rows.weight >= _ROWS_PER_INPUT * objective.rows.width
    may_search = len(decay.values) == 1 and has_rows
    return (may_search or not searched) and costs.has_cheap_fisher(model, objective.rows, searched)


@dataclass
class JointNewton:
    """If it is `searched`, `decay` follows the steps."""

    objective: Objective
    decay: mackay.Decay
    searched: bool

    def steps(self, weights: Array) -> Iterator[Step]:
        objective, first, model = self.objective, self.decay, self.objective.model
        given = np.concatenate([first.values[first.groups] * first.units] * model.free_outputs)
        search = _Search(objective, first, given) if self.searched else None
        precisions, distances = given, []
        here: _Quadratic | None = _Quadratic.at(objective, weights)
        while here is not None and len(distances) < _MOST_STEPS:
            solution = here.solved(precisions)
            distance = objective.distance(solution.value, here.gradient, solution.gap)
            if search is not None:
                self.decay = replace(first, values=first.values * math.exp(search.log_factor))
                distance = max(distance, search.aim(solution))
            distances.append(distance)
            stop = Stop.ROUNDING if self._has_stalled(distances) else None
            yield Step(here.weights, solution.value, distance, stop=stop)
            solution = solution if search is None else search.follow(here)
            precisions, here = solution.precisions, self._toward(here, solution)

    def _has_stalled(self, distances: list[float]) -> bool:
        is_late = self.objective.cache.quadratic and len(distances) > _EXACT_STEPS
        return is_late and distances[-1] > distances[-2] / 2

    def _toward(self, here: "_Quadratic", solution: "_Solution") -> "_Quadratic | None":
        """The whole step, or the longest half or quarter of it that does not overshoot."""
        objective, move = self.objective, solution.move
        ceiling = solution.value + _ROUNDING_UNITS * objective.rounding * abs(solution.value)
        for _ in range(_MOST_TRIALS):
            weights = as_weights(here.centre + move, *_layout(objective.model))
            there = _Quadratic.at(objective, like(weights, here.weights))
            if objective.cache.quadratic or there.value(solution.precisions) <= ceiling:
                return there
            move = move / 2
        return None


def _layout(model: Model) -> tuple[int, bool]:
    return model.network.outputs, model.likelihood.shift_invariant


class _Solution(NamedTuple):
    """The least of a quadratic under a prior. `value` is at its centre, and `gap` above that."""

    precisions: np.ndarray
    value: float
    root: np.ndarray  # Of the covariance.
    move: np.ndarray
    optimum: np.ndarray
    gap: float


class _Quadratic(NamedTuple):
    """The loss around some `weights`, which `as_parameters` arranges as `centre`."""

    weights: Array
    centre: np.ndarray
    loss: float
    gradient: np.ndarray
    fisher: np.ndarray

    @classmethod
    def at(cls, objective: Objective, weights: Array) -> "_Quadratic":
        (loss, gradient, curvature), layout = objective.expansion(weights), _layout(objective.model)
        centre = as_parameters(to_numpy(weights), *layout).ravel()
        gradient = as_parameters(to_numpy(gradient), *layout).ravel()
        return cls(weights, centre, loss, gradient, to_numpy(curvature.statistic))

    def value(self, precisions: np.ndarray) -> float:
        return self.loss + float(self.centre.dot(precisions * self.centre)) / 2

    def solved(self, precisions: np.ndarray) -> _Solution:
        root = inverse_root(self.fisher + np.diag(precisions))
        whitened = (self.gradient + precisions * self.centre).dot(root)
        move, gap = -root.dot(whitened), float(whitened.dot(whitened)) / 2
        return _Solution(precisions, self.value(precisions), root, move, self.centre + move, gap)


class _Search:
    """Newton's method in log λ, on MacKay's equation γ = βwᵀΛw."""

    def __init__(self, objective: Objective, first: mackay.Decay, given: np.ndarray) -> None:
        self.objective, self.given, self.penalised = objective, given, np.count_nonzero(given)
        ends, start = first.log_range(objective.rows.weight), math.log(first.values[0])
        self.least, self.most = (end - start for end in ends)
        self.slack = mackay.slack(first, objective.model)
        self.log_factor = self.change = 0.0  # On the `given` precisions: so far, and next.

    def aim(self, solution: _Solution) -> float:
        """Choose the next change, and say how far λ is from settled, as the tolerance measures."""
        objective, weights, root = self.objective, solution.optimum, solution.root
        pull, shares = solution.precisions * weights, (root.T * solution.precisions).dot(root)
        shrunk, whitened = float(shares.trace()), pull.dot(root)
        determined = max(self.penalised - shrunk, mackay.LEAST_COUNT)
        penalty = float(pull.dot(weights)) + mackay.LEAST_PENALTY
        # The slopes in log λ, of γ and of the loss.
        fading, worsening = float(np.vdot(shares, shares)) - shrunk, float(whitened.dot(whitened))
        error = math.log(determined / penalty)
        slope = fading / determined + 2 * worsening / penalty - 1
        if objective.model.likelihood.has_noise:
            loss = solution.value - solution.gap - penalty / 2
            loss = max(loss, objective.rounding * solution.value, mackay.LEAST_PENALTY)
            flat = len(weights) - self.penalised
            freedom = max(objective.rows.weight - determined - flat, _LEAST_FREEDOM)
            error += math.log(2 * loss / freedom)
            slope += worsening / loss + fading / freedom
        change = min(max(error / max(-slope, _LEAST_SLOPE), -_LONGEST_STEP), _LONGEST_STEP)
        self.change = min(max(self.log_factor + change, self.least), self.most) - self.log_factor
        return math.sqrt(determined) * min(abs(self.change), 1) / self.slack

    def follow(self, quadratic: _Quadratic) -> _Solution:
        """Make the change. Where the quadratic is exact, λ goes all the way, with no pass."""
        for _ in range(_MOST_STEPS):
            self.log_factor += self.change
            solution = quadratic.solved(self.given * math.exp(self.log_factor))
            if not self.objective.cache.quadratic or abs(self.change) < _SETTLED:
                break
            self.aim(solution)
        return solution
