"""What an optimiser is: a step rule for whole passes, and one for minibatches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np

from natfit.arrays import Array
from natfit.objective.minibatch import Minibatch
from natfit.optimize.driver import Result, Step, Stop, Stopping, drive
from natfit.optimize.problem import (
    CLEAR_OF_ROUNDING,
    Point,
    Problem,
    decrease,
    evaluate,
    rounding_error,
)

OPTIMIZERS: dict[str, type["Optimizer"]] = {}

# All are round figures. Larger ones give up later, and waste more steps at the limit of precision.
_IDLE_STEPS = 12  # After so many steps without progress, only rounding is left.
_IDLE_DIVISOR = 4  # A long run may idle for a quarter of its steps more.
_FLOOR_ERRORS = 1e3  # A gap within so many rounding errors is as small as it can get.
# A rule that sees little of the curvature underestimates the gap. So the gap is taken to be at
# least what the last eighth of the steps gained. A longer window is safer, and stops later.
_RECENT_DIVISOR = 8


class Optimizer(ABC):
    """Settings only, so that one instance can serve many fits. Subclasses register under `name`."""

    # Its batch size, step size and number of epochs, as multiples of natural gradient's.
    batch_scale: ClassVar[float] = 1.0
    step_scale: ClassVar[float] = 1.0
    epoch_scale: ClassVar[int] = 1

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            OPTIMIZERS[name] = cls

    @property
    def has_fixed_rate(self) -> bool:
        """Whether the user has fixed the step, so that nothing may shrink or undo it."""
        return False

    @abstractmethod
    def points(self, problem: Problem, start: Point) -> Iterator[tuple[Point, float]]:
        """Each point from `start` on, with an estimate of its value's gap to the least."""

    @abstractmethod
    def move(self, minibatch: Minibatch, velocity: Array, pace: float) -> tuple[Array, Array]:
        """The step to subtract from the weights, and the new velocity.

        `pace` falls from 1 to 0 as training anneals.
        """


def choose(optimizer: object) -> Optimizer:
    if isinstance(optimizer, Optimizer):
        return optimizer
    # The cost model picks natural gradient's form of curvature, down to one as cheap as momentum.
    name = "natural_gradient" if optimizer == "auto" else optimizer
    if not isinstance(name, str) or name not in OPTIMIZERS:
        names = ", ".join(map(repr, ["auto", *sorted(OPTIMIZERS)]))
        raise ValueError(f"optimizer must be an optimiser or one of {names}, not {optimizer!r}")
    return OPTIMIZERS[name]()


def descend(
    problem: Problem,
    x: Array,
    optimizer: Optimizer,
    stopping: Stopping,
    watch: Callable[[int, Step], None] | None = None,
) -> Result:
    """Minimise `problem` from `x`, with whole passes."""
    # A trial point may overflow. The rule sees that in the value, and steps back.
    with np.errstate(over="ignore", invalid="ignore"):
        start = evaluate(problem, x)
        if not np.isfinite(start.value + float(abs(start.gradient).max())):
            raise ValueError("the value or the gradient is not finite at the starting point")
        return drive(_steps(problem, start, optimizer), stopping, watch)


def _steps(problem: Problem, start: Point, optimizer: Optimizer) -> Iterator[Step]:
    """The points of `optimizer`, each with its distance, and a reason to stop if it stalls."""
    falls: list[float] = []
    previous, improved, idle, gap = start, start, 0, 0.0
    first = nearest = np.inf
    reason, start_error = Stop.ROUNDING, rounding_error(problem, start)
    for point, gap in optimizer.points(problem, start):
        falls.append(decrease(problem, previous, point) if point is not previous else 0.0)
        recent = sum(falls[len(falls) - len(falls) // _RECENT_DIVISOR :])
        distance = problem.distance(point.value, point.gradient, max(gap, recent))
        lower = improved.value - point.value > rounding_error(problem, improved)
        progress = lower or distance < nearest or optimizer.has_fixed_rate
        idle, improved = (0, point) if progress else (idle + 1, improved)
        previous, nearest = point, min(nearest, distance)
        first = distance if point is start else first
        # To have moved, and got no nearer, is a sign of a wrong gradient or of no minimum.
        moved = abs(point.value - start.value) > CLEAR_OF_ROUNDING * start_error
        reason = Stop.STUCK if moved and not nearest < first else Stop.ROUNDING
        stalled = idle >= _IDLE_STEPS + len(falls) // _IDLE_DIVISOR
        yield Step(point.x, point.value, distance, stop=reason if stalled else None)
    # Where the minimum is zero, the starting value sets the scale of the rounding.
    floor = max(rounding_error(problem, previous), problem.rounding * start_error)
    at_floor = gap <= _FLOOR_ERRORS * floor
    yield Step(previous.x, previous.value, stop=reason if at_floor else Stop.STUCK)
