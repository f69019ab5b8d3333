"""Gradient descent with momentum."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real

from natfit.arrays import Array, namespace
from natfit.objective.minibatch import Minibatch
from natfit.optimize.optimizer import Optimizer
from natfit.optimize.problem import Point, Problem, evaluate, line_search, rounding_error

_USUAL_MOMENTUM = 0.9  # The textbook value.
# A fixed rate has diverged if the value grows by this factor, or stays above its start for so many
# steps. Both are round figures, wide enough to let momentum overshoot and come back.
DIVERGENCE = 1e3
_STEPS_ABOVE_THE_START = 50
# Conjugate directions need a close line search, which takes more trials. Textbooks give 0.1 to 0.4.
_SLOPE_RATIO = 0.2
_GAP_IN_STEPS = 10  # A round guess at the gap, in gains of the last step. Less may stop early.


@dataclass(frozen=True)
class Momentum(Optimizer, name="momentum"):
    """Gradient descent with momentum: v ← αv + (1 − α)g, then w ← w − ηv.

    Here g is the gradient of the whole objective, which is a sum over rows, and v starts at zero.

    Parameters
    ----------
    learning_rate : float, optional
        η. If you give it, the formula is followed exactly. By default a line search finds it, and
        on minibatches it is set so that each step has a fixed size in the Fisher norm.
    momentum : float, optional
        α, at least 0 and below 1. By default it is 0.9 beside a `learning_rate`, and otherwise
        comes from the Polak-Ribière rule.

    Examples
    --------
    >>> from natfit import minimize
    >>> rule = Momentum(learning_rate=0.25, momentum=0)
    >>> minimize(lambda x: (x @ x, 2 * x), [8.0], rule, max_iter=3).x
    array([1.])
    """

    learning_rate: float | None = None
    momentum: float | None = None

    # A plain gradient lies along a few stiff directions, where steps cancel. So it needs longer
    # steps and many more of them, at a cost in noise and time. All three are round figures.
    batch_scale = 0.25
    step_scale = 10
    epoch_scale = 12

    def __post_init__(self) -> None:
        rate, momentum = self.learning_rate, self.momentum
        if rate is not None and not (isinstance(rate, Real) and 0 < rate < math.inf):
            raise ValueError(f"learning_rate must be a positive number, not {rate!r}")
        if momentum is not None and not (isinstance(momentum, Real) and 0 <= momentum < 1):
            raise ValueError(f"momentum must be at least 0 and less than 1, not {momentum!r}")

    @property
    def has_fixed_rate(self) -> bool:
        return self.learning_rate is not None

    def points(self, problem: Problem, start: Point) -> Iterator[tuple[Point, float]]:
        if self.learning_rate is None:
            return self._searched(problem, start)
        return self._fixed(problem, start, self.learning_rate)

    def move(self, minibatch: Minibatch, velocity: Array, pace: float) -> tuple[Array, Array]:
        velocity = self._blend(velocity, minibatch.gradient)
        if self.learning_rate is not None:
            return self.learning_rate * velocity, velocity
        return minibatch.steady_rate(velocity) * pace * velocity, velocity

    def _blend(self, velocity: Array, gradient: Array) -> Array:
        alpha = _USUAL_MOMENTUM if self.momentum is None else self.momentum
        return alpha * velocity + (1 - alpha) * gradient

    def _fixed(self, problem: Problem, start: Point, rate: float) -> Iterator[tuple[Point, float]]:
        point, velocity = start, namespace(start.x).zeros_like(start.x)
        ceiling = start.value + DIVERGENCE * (abs(start.value) + rate * _squared(start.gradient))
        above = 0
        while -math.inf < point.value <= ceiling and above < _STEPS_ABOVE_THE_START:
            yield point, rate * _squared(point.gradient)
            velocity = self._blend(velocity, point.gradient)
            point = evaluate(problem, point.x - rate * velocity)
            above = above + 1 if point.value > start.value + rounding_error(problem, start) else 0
        raise diverged(self)

    def _searched(self, problem: Problem, point: Point) -> Iterator[tuple[Point, float]]:
        velocity, fall = point.gradient, math.sqrt(_squared(point.gradient))
        gap = math.inf if fall else 0.0
        while True:
            yield point, gap
            found = None
            for direction in (velocity, point.gradient):
                slope = float(direction @ point.gradient)
                if slope > 0:
                    length = fall / slope  # Expect this step to gain what the last one did.
                    found = line_search(problem, point, -direction, length, _SLOPE_RATIO)
                if found:
                    break
            if not found:
                return
            before, (point, rate) = point.gradient, found
            fall = rate * slope
            gap = _GAP_IN_STEPS * fall
            velocity = self._conjugate(direction, slope, before, point.gradient)

    def _conjugate(self, velocity: Array, slope: float, before: Array, gradient: Array) -> Array:
        if self.momentum is not None:
            return self._blend(velocity, gradient)
        # This ratio of α to 1 − α undoes none of the last step's work, on a quadratic.
        odds = max(float(gradient @ (gradient - before)) / slope, 0)
        return (odds * velocity + gradient) / (1 + odds)


def diverged(optimizer: Optimizer) -> FloatingPointError:
    return FloatingPointError(
        f"{optimizer} diverged. Lower learning_rate, which multiplies the gradient of the sum over "
        "rows, or leave it out and it sets itself"
    )


def _squared(vector: Array) -> float:
    return float(vector @ vector)
