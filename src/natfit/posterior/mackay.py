"""MacKay's search for the weight decay of a linear model: λ ← γ / (β‖w‖²), to its fixed point.

γ is the number of weights that the data determine, and β the precision of the noise. How the search
goes depends on the curvature that γ comes from: exact, exact on a sample of rows, or approximate.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from natfit.arrays import Array, like, to_numpy
from natfit.model.prior import Prior
from natfit.objective import costs
from natfit.objective.curvature import Curvature, DiagonalFisher
from natfit.objective.floors import TINY_DOUBLE
from natfit.objective.model import Model
from natfit.objective.objective import Objective
from natfit.optimize.driver import Result
from natfit.posterior.laplace import Laplace

# All are round figures. Those that end a search trade the last digits of λ for time.
_MOST_ROUNDS = 100
_MOST_SAMPLED_ROUNDS = 8
_ESTIMATED_STEP = 0.05  # In log λ: about as near as an estimate of γ can get.
_EXACT_TOL_DIVISOR = 100  # A regression's rounds are single Newton steps, so it can afford more.
_GROUPED_TOL_FACTOR = 10  # Fading a column out takes for ever, and the last of it changes nothing.
# The evidence is flat where a step gains less log evidence than this, although the secant method
# has stretched it by more than this factor.
_FLAT_GAIN, _FLAT_STRETCH = 1e-4, 10

# Longer steps cross flat evidence sooner, and may overshoot.
_LONGEST_STEP = 3.0  # In log λ.
_MOST_STRETCH = 50
# λ stays within these multiples of the rows' weight. At the top the data hold no signal, and at the
# bottom the model passes through every row.
_RANGE = (1e-12, 1e4)

# While λ is still moving, the weights are fitted loosely. That saves passes, and disturbs γ.
_FIRST_FIT_TOL = 1.0  # In standard errors, over all the weights together.
_FIRST_FIT_TOL_PER_WEIGHT = 0.1  # Where the curvature is approximate.
_EXACT_FIT_SHARE, _APPROXIMATE_FIT_SHARE = 0.03, 0.2  # Of how far the new λ moves the weights.
_NEARLY_FINAL = 3  # A tolerance within this factor of the final one saves nothing.

# The curvature is reused, which saves a pass, while the weights' relative change is below these.
_REUSE_TOL_DIVISOR = 10
_REUSE_SAMPLED = 0.03

# Floors for the logarithms of γ and of λβ‖w‖². If both are zero, they make λ rise.
LEAST_COUNT, LEAST_PENALTY = 1e-150, 1e-200


@dataclass(frozen=True)
class Decay:
    """A λ for each group of inputs. An input's precision is its group's times `units`."""

    values: np.ndarray
    groups: np.ndarray
    units: np.ndarray  # Zero for the intercept.
    information: float = 1.0  # The Fisher information of a typical row.

    def prior(self, model: Model, template: Array) -> Prior:
        return Prior(model.network, [like(self.values[self.groups] * self.units, template)])

    @property
    def is_searched_by_term(self) -> bool:
        return False

    def iteration(self, objective: Objective) -> Any:
        """What takes it from one round of the search to the next."""
        return _SecantIteration(objective.rows.weight, *self.log_range(objective.rows.weight))

    def equivalent_to(self, rows: float) -> float:
        """The λ that pulls on a typical weight about as hard as so many rows do."""
        return rows * self.information / typical_unit(self.units)

    def log_range(self, rows: float) -> tuple[float, float]:
        """The least and the most log λ."""
        even = self.equivalent_to(rows)
        return math.log(even * _RANGE[0]), math.log(even * _RANGE[1])

    def totals(self, per_input: np.ndarray) -> np.ndarray:
        return np.bincount(self.groups, per_input, len(self.values))


def typical_unit(units: np.ndarray) -> float:
    """The median of those that are not zero."""
    ordered = np.sort(units[units > 0])
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def search(
    objective: Objective,
    decay: Decay,
    weights: Array,
    minimise: Callable[[Array, float], Result],
    tol: float,
) -> tuple[Decay, Result, Laplace]:
    """Alternate between fitting the weights, with `minimise(start, tol)`, and updating λ.

    Where the curvature is approximate, so is λ, and the caller must finish the fit of the weights.
    """
    model, rows = objective.model, objective.rows
    form, fit_tol = costs.posterior_form(model, rows, False), max(tol, _FIRST_FIT_TOL)
    if not form.exact:
        # One λ needs only the total of γ, which probes find whatever the form.
        form = DiagonalFisher if len(decay.values) == 1 else form
        fits = _Refitter(objective, minimise, weights, tol, form, costs.posterior_share(form, rows))
        fit_tol = max(fit_tol, _FIRST_FIT_TOL_PER_WEIGHT * math.sqrt(model.network.size))
        return _search_approximate(fits, decay, fit_tol)
    share = 1.0 if decay.is_searched_by_term else costs.search_share(model, rows)
    fits = _Refitter(objective, minimise, weights, tol, form, share)
    if fits.share < 1:
        decay, fit_tol = _search_sampled(fits, decay, fit_tol), tol
        fits.use_all_rows()
    return _search_exact(fits, decay, fit_tol)


def slack(decay: Decay, model: Model) -> float:
    """How far a last step in λ may move the weights, as a multiple of their tolerance."""
    if decay.is_searched_by_term:
        return 1.0
    if len(decay.values) > 1:
        return _GROUPED_TOL_FACTOR
    return 1 / _EXACT_TOL_DIVISOR if model.likelihood.constant_curvature else 1.0


def _search_exact(fits: "_Refitter", decay: Decay, fit_tol: float) -> tuple[Decay, Result, Laplace]:
    """Go on until a step in λ would move the weights by less than the tolerance."""
    iteration, tol = decay.iteration(fits.objective), fits.tol
    enough = tol * slack(decay, fits.objective.model)
    while True:
        result, laplace = fits.at(decay, fit_tol)
        step = iteration.step(decay, laplace, result.x)
        converged = step.movement <= enough or step.flat
        if (converged and fit_tol <= tol) or fits.count == _MOST_ROUNDS:
            break
        decay = step.decay
        # A term that the data barely determine needs its weights to well within their own size.
        loose = 0.0 if converged or decay.is_searched_by_term else _EXACT_FIT_SHARE * step.movement
        fit_tol = _loosened(tol, loose)
    if fit_tol > tol:
        result, laplace = fits.at(decay, tol)
    return decay, result, laplace


def _search_sampled(fits: "_Refitter", decay: Decay, fit_tol: float) -> Decay:
    """Bring λ near its value cheaply, for the exact search to finish."""
    iteration = decay.iteration(fits.objective)
    for _ in range(_MOST_SAMPLED_ROUNDS):
        result, laplace = fits.at(decay, fit_tol)
        step = iteration.step(decay, laplace, result.x)
        decay, fit_tol = step.decay, _loosened(fits.tol, _EXACT_FIT_SHARE * step.movement)
        if step.longest < _ESTIMATED_STEP or step.flat:
            break
    return decay


def _search_approximate(
    fits: "_Refitter", decay: Decay, fit_tol: float
) -> tuple[Decay, Result, Laplace]:
    """Go on until the steps in λ are lost in the error of γ."""
    iteration = decay.iteration(fits.objective)
    while True:
        result, laplace = fits.at(decay, fit_tol)
        step = iteration.step(decay, laplace, result.x)
        if step.longest < _ESTIMATED_STEP or step.flat or fits.count == _MOST_ROUNDS:
            return decay, result, laplace
        decay, fit_tol = step.decay, _loosened(fits.tol, _APPROXIMATE_FIT_SHARE * step.movement)


def _loosened(tol: float, loose: float) -> float:
    return tol if loose < _NEARLY_FINAL * tol else loose


@dataclass
class _Refitter:
    """Fits at one λ after another, each of which reuses what it can of the last."""

    objective: Objective
    minimise: Callable[[Array, float], Result]
    weights: Array
    tol: float  # Of the final fit.
    form: type[Curvature]
    share: float  # The share of the rows to measure the curvature on.
    count: int = 0
    laplace: Laplace | None = None
    measured_at: Array = None

    def at(self, decay: Decay, fit_tol: float) -> tuple[Result, Laplace]:
        objective, last = self.objective, self.laplace
        objective.prior = prior = decay.prior(objective.model, objective.rows.template)
        covariance, curvature = None, last.curvature if last else None
        constant = objective.model.likelihood.constant_curvature
        if curvature is None and constant and decay.is_searched_by_term:
            curvature = objective.measure(self.form, self.weights)
        if curvature is not None and curvature.exact:
            # If the curvature never changes, a Gaussian's fit is one Newton step.
            renew = constant or costs.has_cheap_inverse(objective.model, objective.rows, self.form)
            inverse: Any = last.covariance if last and not renew else curvature.covariance(prior)
            objective.cache.adopt(curvature, prior, inverse.times, objective.passes)
            covariance = inverse if constant else None
        result = self.minimise(self.weights, fit_tol)
        self.weights, self.count = result.x, self.count + 1
        if not (covariance or self._has_hardly_moved()):
            self.measured_at = result.x
            curvature = objective.measure(self.form, result.x, self.share)
        self.laplace = Laplace.at(objective, result.x, curvature, covariance)
        return result, self.laplace

    def use_all_rows(self) -> None:
        self.share, self.measured_at = 1.0, None

    def _has_hardly_moved(self) -> bool:
        if self.measured_at is None:
            return False
        moved = self.weights - self.measured_at
        limit = self.tol / _REUSE_TOL_DIVISOR if self.share == 1 else _REUSE_SAMPLED
        return float(moved @ moved) <= limit**2 * float(self.weights @ self.weights)


class DecayStep(NamedTuple):
    decay: Decay  # After the step.
    longest: float  # The largest change in a log λ.
    movement: float  # The most that it can move the weights, in standard errors.
    flat: bool  # Whether the evidence has levelled off, so that going on would change nothing.


@dataclass
class _SecantIteration:
    """MacKay's update in log λ. It crawls where the evidence is flat, so secants stretch it."""

    rows: float
    least: float
    most: float
    _last: tuple[np.ndarray, np.ndarray] | None = None

    def step(self, decay: Decay, laplace: Laplace, weights: Array) -> DecayStep:
        logs = np.log(decay.values)
        residuals, counts = _residuals(decay, laplace, to_numpy(weights), self.rows)
        step = np.maximum(self._stretch(logs, residuals) * residuals, -_LONGEST_STEP)
        step = np.minimum(logs + np.minimum(step, _LONGEST_STEP), self.most)
        step = np.maximum(step, self.least) - logs
        self._last = logs, residuals
        longest, gain = np.abs(step).max(), counts @ np.abs(residuals * step)
        return DecayStep(
            replace(decay, values=np.exp(logs + step)),
            longest,
            movement=math.sqrt(counts @ np.minimum(step**2, 1)),
            flat=gain < _FLAT_GAIN and longest > _FLAT_STRETCH * np.abs(residuals).max(),
        )

    def _stretch(self, logs: np.ndarray, residuals: np.ndarray) -> float:
        if self._last is None or len(logs) > 1:
            return 1.0
        moved, shrunk = float((logs - self._last[0])[0]), float((self._last[1] - residuals)[0])
        if moved * shrunk > 0:
            return min(moved / shrunk, _MOST_STRETCH)
        # The residual did not shrink, so the fixed point is still far off: double the last step.
        return min(2 * abs(moved / (residuals[0] or 1)) + 1, _MOST_STRETCH)


def _residuals(
    decay: Decay, laplace: Laplace, weights: np.ndarray, rows: float
) -> tuple[np.ndarray, np.ndarray]:
    """How far MacKay's update would move each log λ, and each group's γ."""
    matrix = weights.astype(np.float64).reshape(len(decay.units), -1)
    squares = decay.totals(decay.units * (matrix**2 / laplace.noise).sum(axis=1))
    counts = decay.totals(laplace.by_input[0])
    counts *= laplace.determined / max(counts.sum(), TINY_DOUBLE)
    if len(counts) > rows / 2 and len(counts) > 1:
        # So many precisions could fit the noise themselves. Each group is given one more weight,
        # of the average size, which draws its λ toward the shared one.
        counts, squares = counts + 1, squares + squares.sum() / max(counts.sum(), TINY_DOUBLE)
    return np.log(counts + LEAST_COUNT) - np.log(decay.values * squares + LEAST_PENALTY), counts
