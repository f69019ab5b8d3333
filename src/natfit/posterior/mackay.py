"""MacKay's search for the weight decay of a linear model: λ ← γ / (β‖w‖²), to its fixed point."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from natfit.arrays import Array, like, to_numpy
from natfit.model.prior import Prior
from natfit.objective import costs
from natfit.objective.curvature import Curvature, DiagonalFisher
from natfit.objective.model import Model
from natfit.objective.objective import Objective
from natfit.optimize.driver import Result
from natfit.posterior.laplace import Laplace

_ROUNDS = 100
_SAMPLED_ROUNDS = 8
_ROUGH_STEP = 0.05  # In log λ: as near as an estimate of γ can get.
_LONGEST_STEP = 3.0  # In log λ.
# λ stays within these multiples of the rows' weight. At the top the data hold no signal, and at the
# bottom the model passes through every row.
_RANGE = (1e-12, 1e4)


@dataclass(frozen=True)
class Decay:
    """A λ for each group of inputs. An input's precision is its group's times `units`."""

    values: np.ndarray
    groups: np.ndarray
    units: np.ndarray  # Zero for the intercept.

    def prior(self, model: Model, template: Array) -> Prior:
        return Prior(model.network, [like(self.values[self.groups] * self.units, template)])

    def equivalent_to(self, rows: float) -> float:
        """The λ that pulls on a typical weight about as hard as so many rows do."""
        return rows / float(np.median(self.units[self.units > 0]))

    def totals(self, per_input: np.ndarray) -> np.ndarray:
        return np.bincount(self.groups, per_input, len(self.values))


def search(
    objective: Objective,
    decay: Decay,
    weights: Array,
    minimise: Callable[[Array, float], Result],
    tol: float,
) -> tuple[Decay, Result, Laplace]:
    """Alternate between fitting the weights, with `minimise(start, tol)`, and updating λ.

    Where the curvature is approximate, so is λ, and the weights and posterior are drafts.
    """
    model, rows = objective.model, objective.rows
    least, most = (math.log(decay.equivalent_to(rows.weight) * multiple) for multiple in _RANGE)
    form = costs.posterior_form(model, rows, False)
    rough = not form.exact
    # With many weights, a distance of several standard errors in all is little for each.
    slack = max(tol, 1.0, 0.1 * math.sqrt(model.network.size) * rough)
    # One λ needs only γ in all, which probes find whatever the form.
    form = DiagonalFisher if rough and len(decay.values) == 1 else form
    share = costs.posterior_share(form, rows) if rough else costs.search_share(model, rows)
    root, fit = _Secant(), _Fit(objective, minimise, weights, tol, form, share)
    for left in reversed(range(_ROUNDS)):
        result, laplace = fit.at(decay, slack)
        logs = np.log(decay.values)
        misses, counts = _misses(decay, laplace, to_numpy(result.x), rows.weight)
        step = np.clip(logs + root.step(logs, misses), least, most) - logs
        # A change in log λ moves the weights by at most this many standard errors.
        movement, longest = math.sqrt(counts @ np.minimum(step**2, 1)), np.abs(step).max()
        if rough or fit.share < 1:
            settled = longest < _ROUGH_STEP
        else:
            settled = movement <= _enough(objective, tol, len(logs))
        # Where the evidence has levelled off, going further would change nothing.
        settled |= counts @ np.abs(misses * step) < 1e-4 and longest > 10 * np.abs(misses).max()
        if not rough and fit.share < 1 and (settled or left <= _ROUNDS - _SAMPLED_ROUNDS):
            root, fit, settled = _Secant(), replace(fit, share=1.0, measured_at=None), True
        elif not left or (settled and (slack <= tol or rough)):
            break
        slack = (0.2 if rough else 0.03) * movement
        slack = tol if settled or slack < 3 * tol else slack
        decay = replace(decay, values=np.exp(logs + step))
    if slack > tol and not rough:
        result, laplace = fit.at(decay, tol)
    return decay, result, laplace


@dataclass
class _Fit:
    """Fits at one λ after another, each of which reuses what it can of the last."""

    objective: Objective
    minimise: Callable[[Array, float], Result]
    weights: Array
    tol: float
    form: type[Curvature]
    share: float  # Of the rows, to measure the curvature on.
    laplace: Laplace | None = None
    measured_at: Array = None

    def at(self, decay: Decay, slack: float) -> tuple[Result, Laplace]:
        objective, last = self.objective, self.laplace
        objective.prior = decay.prior(objective.model, objective.rows.template)
        covariance = None
        if last is not None and last.curvature.exact:
            if objective.model.likelihood.has_noise:
                # A Gaussian's curvature never changes, so this makes the fit one Newton step.
                covariance = last.curvature.covariance(objective.prior)
            inverse = (covariance or last.covariance).times
            objective.upkeep.adopt(last.curvature, objective.prior, inverse, objective.passes)
        result = self.minimise(self.weights, slack)
        self.weights = result.x
        if last is not None and (covariance or self._has_hardly_moved()):
            curvature = last.curvature
        else:
            self.measured_at = result.x
            curvature = objective.measure(self.form, result.x, self.share)
        self.laplace = Laplace.at(objective, result.x, curvature, covariance)
        return result, self.laplace

    def _has_hardly_moved(self) -> bool:
        if self.measured_at is None:
            return False
        moved, share = self.weights - self.measured_at, self.tol / 10 if self.share == 1 else 0.03
        return float(moved @ moved) <= share**2 * float(self.weights @ self.weights)


def _enough(objective: Objective, tol: float, groups: int) -> float:
    if groups > 1:
        return 10 * tol  # Fading a column out takes for ever, and the last of it changes nothing.
    return tol / 100 if objective.model.likelihood.has_noise else tol


def _misses(
    decay: Decay, laplace: Laplace, weights: np.ndarray, rows: float
) -> tuple[np.ndarray, np.ndarray]:
    """How far MacKay's update would move each log λ, and each group's γ."""
    matrix = weights.astype(np.float64).reshape(len(decay.units), -1)
    squares = decay.totals(decay.units * (matrix**2 / laplace.noise).sum(axis=1))
    counts = decay.totals(laplace.by_input[0])
    counts *= laplace.determined / max(counts.sum(), 1e-300)
    if len(counts) > rows / 2 and len(counts) > 1:
        # So many precisions could fit the noise themselves. Each is drawn to the shared one.
        counts, squares = counts + 1, squares + squares.sum() / max(counts.sum(), 1e-300)
    return np.log(counts + 1e-150) - np.log(decay.values * squares + 1e-200), counts


class _Secant:
    """Speeds up a fixed-point iteration, which crawls where the evidence is flat."""

    def __init__(self) -> None:
        self._last: tuple[np.ndarray, np.ndarray] | None = None

    def step(self, logs: np.ndarray, misses: np.ndarray) -> np.ndarray:
        gain = 1.0
        if self._last is not None and len(logs) == 1:
            moved, change = float((logs - self._last[0])[0]), float((self._last[1] - misses)[0])
            # A miss that did not shrink means that the fixed point is still far off.
            gain = moved / change if moved * change > 0 else 2 * abs(moved / (misses[0] or 1)) + 1
        self._last = logs, misses
        return np.clip(min(gain, 50) * misses, -_LONGEST_STEP, _LONGEST_STEP)
