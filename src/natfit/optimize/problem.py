"""What a full-batch step rule needs of a function, and the line search that the rules share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from natfit.arrays import Array

_TRIALS = 40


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


def noise(problem: Problem, point: Point) -> float:
    """How far rounding alone may move the value."""
    return 16 * problem.rounding * abs(point.value)


def decrease(problem: Problem, before: Point, after: Point) -> float:
    """The fall in value. Where rounding hides it, the gradients still show it."""
    fall = before.value - after.value
    if abs(fall) > 8 * noise(problem, before) or not math.isfinite(fall):
        return fall
    return 0.5 * float((before.gradient + after.gradient) @ (before.x - after.x))


def line_search(
    problem: Problem, start: Point, direction: Array, length: float, flatness: float
) -> tuple[Point, float] | None:
    """A lower point along `direction`, where the slope has shrunk by `flatness`, and its length.

    None means that no length helps.
    """
    descent = float(start.gradient @ direction)
    if not descent < 0:
        return None
    low, low_slope, high, high_slope = 0.0, descent, math.inf, math.nan
    best, best_fall = None, 0.0
    for _ in range(_TRIALS):
        point = evaluate(problem, start.x + length * direction)
        slope = float(point.gradient @ direction)
        fall = decrease(problem, start, point)
        lower = math.isfinite(slope + fall) and fall >= -1e-4 * length * descent
        if lower and abs(slope) <= -flatness * descent:
            return point, length
        if lower and fall > best_fall:
            best, best_fall = (point, length), fall
        if lower and slope < 0:
            low, low_slope = length, slope
        else:
            high, high_slope = length, slope
        if high - low < 1e-2 * low:
            break
        length = _next_length(descent, low, low_slope, high, high_slope)
    return best


def _next_length(descent: float, low: float, low_slope: float, high: float, slope: float) -> float:
    """Where a straight line through the known slopes crosses zero, kept clear of the ends."""
    if high == math.inf:
        flattened = 1 - low_slope / descent
        return low * min(max(1 / flattened if flattened > 0 else math.inf, 1.1), 10)
    share = low_slope / (low_slope - slope) if slope > 0 else 0.25
    return low + (high - low) * min(max(share, 0.1), 0.9)
