"""What a full-batch step rule needs of a function, and the line search that the rules share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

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
    low, high = _Trial(0.0, 0.0, descent), _Trial(math.inf, math.nan, math.nan)
    best, best_fall = None, 0.0
    for _ in range(_TRIALS):
        point = evaluate(problem, start.x + length * direction)
        trial = _Trial(length, decrease(problem, start, point), float(point.gradient @ direction))
        lower = math.isfinite(trial.slope + trial.fall) and trial.fall >= -1e-4 * length * descent
        if lower and abs(trial.slope) <= -flatness * descent:
            return point, length
        if lower and trial.fall > best_fall:
            best, best_fall = (point, length), trial.fall
        low, high = (trial, high) if lower and trial.slope < 0 else (low, trial)
        if high.length - low.length < 1e-2 * low.length:
            break
        length = _beyond(low, descent) if high.length == math.inf else _between(low, high)
    return best


class _Trial(NamedTuple):
    length: float
    fall: float
    slope: float


def _beyond(low: _Trial, descent: float) -> float:
    """Where a straight line through the slopes crosses zero, within reason."""
    flattened = 1 - low.slope / descent
    return low.length * min(max(1 / flattened if flattened > 0 else math.inf, 1.1), 10)


def _between(low: _Trial, high: _Trial) -> float:
    """The least of the cubic through both trials, kept clear of the ends."""
    span, share = high.length - low.length, 0.25
    if high.slope > 0 and math.isfinite(high.slope + high.fall):
        bend = low.slope + high.slope + 3 * (high.fall - low.fall) / span
        root = math.hypot(bend, math.sqrt(-low.slope) * math.sqrt(high.slope))
        share = 1 - (high.slope + root - bend) / (high.slope - low.slope + 2 * root)
    return low.length + span * min(0.9, max(0.1, share))
