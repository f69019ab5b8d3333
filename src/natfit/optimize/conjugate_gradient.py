"""Newton's method, with each step found by conjugate gradient."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from natfit.arrays import Array, namespace
from natfit.objective.minibatch import Minibatch
from natfit.optimize.optimizer import Optimizer
from natfit.optimize.problem import Point, Problem, decrease, evaluate

_REJECTIONS = 40
_INNER_STEPS = 250
_MINIBATCH_STEPS = 2  # Further steps fit the quadratic of one minibatch, noise and all.


@dataclass(frozen=True)
class Solution:
    x: Array
    gain: float  # bᵀx − ½xᵀAx
    length: float  # In the preconditioner's norm.
    bounded: bool
    steps: int


def solve(
    multiply: Callable[[Array], Array],
    target: Array,
    precondition: Callable[[Array], Array],
    *,
    steps: int,
    tol: float,
    radius: float = math.inf,
) -> Solution:
    """Solve Ax = b by preconditioned conjugate gradient, until the residual has shrunk by `tol`.

    It stops on the edge of the trust region if it gets there, or meets negative curvature
    (Steihaug's method). Lengths are updated by recurrence, so the preconditioner is never inverted.
    """
    x, residual = namespace(target).zeros_like(target), target
    direction = precondition(residual)
    left = first = direction_length = float(residual @ direction)
    gain = length = overlap = 0.0
    for step in range(steps):
        if left <= tol**2 * first:
            return Solution(x, gain, math.sqrt(length), False, step)
        product = multiply(direction)
        curvature = float(direction @ product)
        spare = max(radius * radius - length, 0)
        room = math.sqrt(overlap * overlap + direction_length * spare) - overlap
        bounded = not curvature > 0 or left / curvature >= room / direction_length
        size = room / direction_length if bounded else left / curvature
        if size == math.inf:
            size = float(step == 0)
        x = x + size * direction
        gain += size * left - 0.5 * size * size * curvature
        length += size * (2 * overlap + size * direction_length)
        if bounded or step == steps - 1:
            break
        residual = residual - size * product
        preconditioned = precondition(residual)
        before, left = left, float(residual @ preconditioned)
        overlap = left / before * (overlap + size * direction_length)
        direction_length = left + (left / before) * (left / before) * direction_length
        direction = preconditioned + left / before * direction
    return Solution(x, gain, math.sqrt(length), bounded, step + 1)


@dataclass(frozen=True)
class ConjugateGradient(Optimizer, name="conjugate_gradient"):
    """Step to the least of the quadratic gᵀs + ½sᵀHs, within a trust region: Newton-CG.

    H is the exact Hessian, used only through its products with vectors. The Fisher matrix
    preconditions the solve, and shapes the region.

    >>> from natfit import minimize
    >>> minimize(lambda x: (x @ x, 2 * x), [3.0, 4.0], ConjugateGradient()).success
    True
    """

    # Its directions avoid the stiff ones, so they move predictions less than their length suggests.
    step_scale = 2

    def points(self, problem: Problem, start: Point) -> Iterator[tuple[Point, float]]:
        point, radius, first = start, math.inf, None
        while True:
            precondition = problem.preconditioner(point.x)
            size = math.sqrt(max(float(point.gradient @ precondition(point.gradient)), 0))
            if first is None:
                first, radius = size, 10 * size
            # Far from the optimum the quadratic is rough, and not worth solving closely.
            tol = min(0.3, math.sqrt(size / first)) if size else 0
            newton = partial(problem.hessian_product, point.x)
            inner = partial(
                solve, newton, -point.gradient, precondition, steps=_INNER_STEPS, tol=tol
            )
            solution = inner(radius=radius)
            yield point, max(solution.gain, 0.5 * size * size if solution.bounded else 0)
            for _ in range(_REJECTIONS):
                if not solution.gain > 0:
                    return
                trial = evaluate(problem, point.x + solution.x)
                agreement = decrease(problem, point, trial) / solution.gain
                if not 0.25 < agreement < math.inf:
                    radius = solution.length / 4
                elif agreement > 0.75:
                    radius = max(radius, 3 * solution.length)
                if 1e-4 < agreement < math.inf:
                    break
                solution = inner(radius=radius)
            else:
                return
            point = trial

    def move(self, minibatch: Minibatch, velocity: Array, pace: float) -> tuple[Array, Array]:
        gradient, precondition = minibatch.gradient, minibatch.precondition
        natural = precondition(gradient)
        reach = math.sqrt(max(float(gradient @ natural), 0))
        solution = solve(
            minibatch.hessian_product,
            gradient,
            precondition,
            steps=_MINIBATCH_STEPS,
            tol=0.1,
            radius=reach,
        )
        # The flattest directions of one minibatch are flat by chance. So its quadratic is not
        # trusted for the size, and only half way for the direction, as in Powell's dogleg.
        direction = (natural + solution.x * (reach / (solution.length or 1))) / 2
        return minibatch.capped(direction, velocity, pace)
