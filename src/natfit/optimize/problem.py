"""What a full-batch step rule needs of a function, and the line search that the rules share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from natfit.arrays import Array

# Round figures for rounding. Too small, and noise passes for progress. Too large, and a fit ends
# before its last digits.
_ROUNDING_UNITS = 16  # The error of a long sum, in units of its last place.
CLEAR_OF_ROUNDING = 8  # A change of so many such errors is real.

# The line search. Armijo's constant is the textbook value. The others are round figures that trade
# the number of trials against how close they come, and their exact values matter little.
_ARMIJO = 1e-4
_MOST_TRIALS = 40
_NARROWEST_BRACKET = 1e-2  # As a share of the length.
_LEAST_GROWTH, _MOST_GROWTH = 1.1, 10  # Of the length, until a minimum is bracketed.
_MARGIN = 0.1  # The share of a bracket, at each end, in which no trial falls.
_BACKTRACK = 0.25  # The share of a bracket to go, where no cubic can be fitted.


class Problem(Protocol):
    @property
    def rounding(self) -> float:
        """The relative precision of its arithmetic."""

    @property
    def memory(self) -> int:
        """How many past steps a rule may keep."""

    def evaluate(self, x: Array) -> tuple[float, Array]: ...

    def hessian_product(self, x: Array, direction: Array) -> Array: ...

    def preconditioner(self, x: Array) -> Callable[[Array], Array]:
        """Multiplication by an approximate inverse of the curvature at `x`."""

    def distance(self, value: float, gradient: Array, gap: float) -> float:
        """What the tolerance bounds, at a point whose value is about `gap` above the least."""


@dataclass(frozen=True, slots=True)
class Point:
    x: Array
    value: float
    gradient: Array


def evaluate(problem: Problem, x: Array) -> Point:
    return Point(x, *problem.evaluate(x))


def rounding_error(problem: Problem, point: Point) -> float:
    """How far rounding alone may move the value."""
    return _ROUNDING_UNITS * problem.rounding * abs(point.value)


def decrease(problem: Problem, before: Point, after: Point) -> float:
    """The fall in value. Where rounding hides it, the gradients still show it."""
    fall = before.value - after.value
    if abs(fall) > CLEAR_OF_ROUNDING * rounding_error(problem, before) or not math.isfinite(fall):
        return fall
    return 0.5 * float((before.gradient + after.gradient) @ (before.x - after.x))


def line_search(
    problem: Problem, start: Point, direction: Array, length: float, slope_ratio: float
) -> tuple[Point, float] | None:
    """A point along `direction` that meets the strong Wolfe conditions, and its step length.

    There the slope is at most `slope_ratio` of the first. Failing that, it gives the lowest point
    that it tried, or None if no length helps.
    """
    first_slope = float(start.gradient @ direction)
    if not first_slope < 0:
        return None
    low, high = _LinePoint(0.0, 0.0, first_slope), _LinePoint(math.inf, math.nan, math.nan)
    best, best_fall = None, 0.0
    for _ in range(_MOST_TRIALS):
        point = evaluate(problem, start.x + length * direction)
        slope = float(point.gradient @ direction)
        trial = _LinePoint(length, decrease(problem, start, point), slope)
        required = -_ARMIJO * length * first_slope
        lower = math.isfinite(trial.slope + trial.fall) and trial.fall >= required
        if lower and abs(trial.slope) <= -slope_ratio * first_slope:
            return point, length
        if lower and trial.fall > best_fall:
            best, best_fall = (point, length), trial.fall
        low, high = (trial, high) if lower and trial.slope < 0 else (low, trial)
        if high.length - low.length < _NARROWEST_BRACKET * low.length:
            break
        bracketed = high.length < math.inf
        length = _interpolate(low, high) if bracketed else _extrapolate(low, first_slope)
    return best


class _LinePoint(NamedTuple):
    length: float
    fall: float
    slope: float


def _extrapolate(low: _LinePoint, first_slope: float) -> float:
    """Where a straight line through the slopes crosses zero, within reason."""
    flattened = 1 - low.slope / first_slope
    growth = 1 / flattened if flattened > 0 else math.inf
    return low.length * min(max(growth, _LEAST_GROWTH), _MOST_GROWTH)


def _interpolate(low: _LinePoint, high: _LinePoint) -> float:
    """The least of the cubic through both trials, kept clear of the ends."""
    span, share = high.length - low.length, _BACKTRACK
    if high.slope > 0 and math.isfinite(high.slope + high.fall):
        bend = low.slope + high.slope + 3 * (high.fall - low.fall) / span
        root = math.hypot(bend, math.sqrt(-low.slope) * math.sqrt(high.slope))
        share = 1 - (high.slope + root - bend) / (high.slope - low.slope + 2 * root)
    return low.length + span * min(1 - _MARGIN, max(_MARGIN, share))
