"""Newton's method, with each step found by conjugate gradient."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from natfit.arrays import Array, namespace
from natfit.objective.minibatch import Minibatch
from natfit.optimize.optimizer import Optimizer
from natfit.optimize.problem import Point, Problem, decrease, evaluate

# The trust region's rules go by the ratio of the actual reduction to the predicted one. The three
# ratios are textbook values. Faster changes of the radius adapt sooner, and oscillate more.
_ACCEPTED_RATIO, _POOR_RATIO, _GOOD_RATIO = 1e-4, 0.25, 0.75
_SHRINK, _GROW = 4, 3
_FIRST_RADIUS = 10  # In natural-gradient steps: a round figure, wide enough seldom to bind.
_MOST_REJECTIONS = 40  # By then the radius is far below rounding.

# A closer solve gives a better step, and takes more Hessian products. All are round figures.
_LOOSEST_TOL, _INNER_STEPS = 0.3, 250
_MINIBATCH_TOL = 0.1
_MINIBATCH_STEPS = 2  # Further steps would fit the noise of one minibatch.


@dataclass(frozen=True)
class Solution:
    x: Array
    reduction: float  # bᵀx − ½xᵀAx
    length: float  # In the preconditioner's norm.
    on_boundary: bool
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
    # With M the matrix that `precondition` inverts, and r the residual: rᵀM⁻¹r, dᵀMd, xᵀMx, xᵀMd.
    rr = first_rr = dd = float(residual @ direction)
    reduction = xx = xd = 0.0
    for step in range(steps):
        if rr <= tol**2 * first_rr:
            return Solution(x, reduction, math.sqrt(xx), False, step)
        product = multiply(direction)
        curvature = float(direction @ product)
        to_boundary = (math.sqrt(xd * xd + dd * max(radius * radius - xx, 0)) - xd) / dd
        on_boundary = not curvature > 0 or rr / curvature >= to_boundary
        alpha = to_boundary if on_boundary else rr / curvature
        if alpha == math.inf:  # Negative curvature, and no boundary to stop at.
            alpha = float(step == 0)
        x = x + alpha * direction
        reduction += alpha * rr - 0.5 * alpha * alpha * curvature
        xx += alpha * (2 * xd + alpha * dd)
        if on_boundary or step == steps - 1:
            break
        residual = residual - alpha * product
        preconditioned = precondition(residual)
        last_rr, rr = rr, float(residual @ preconditioned)
        beta = rr / last_rr
        xd, dd = beta * (xd + alpha * dd), rr + beta * beta * dd
        direction = preconditioned + beta * direction
    return Solution(x, reduction, math.sqrt(xx), on_boundary, step + 1)


@dataclass(frozen=True)
class ConjugateGradient(Optimizer, name="conjugate_gradient"):
    """Newton's method in a trust region, with each step found by conjugate gradient.

    Each step s minimises the quadratic gᵀs + ½sᵀHs. H is the exact Hessian, which is used only
    through its products with vectors. The Fisher matrix preconditions the solve and shapes the
    region. There is nothing to set.

    Examples
    --------
    >>> from natfit import minimize
    >>> minimize(lambda x: (x @ x, 2 * x), [3.0, 4.0], ConjugateGradient()).success
    True
    """

    # Its directions avoid the stiff ones, so they move predictions less than their length suggests.
    # At natural gradient's step size it underfitted.
    step_scale = 2

    def points(self, problem: Problem, start: Point) -> Iterator[tuple[Point, float]]:
        point, radius, first = start, math.inf, None
        while True:
            precondition = problem.preconditioner(point.x)
            size = math.sqrt(max(float(point.gradient @ precondition(point.gradient)), 0))
            if first is None:
                first, radius = size, _FIRST_RADIUS * size
            # Far from the optimum the quadratic is rough, and not worth solving closely.
            tol = min(_LOOSEST_TOL, math.sqrt(size / first)) if size else 0
            newton = partial(problem.hessian_product, point.x)
            inner = partial(
                solve, newton, -point.gradient, precondition, steps=_INNER_STEPS, tol=tol
            )
            solution = inner(radius=radius)
            yield point, max(solution.reduction, 0.5 * size * size if solution.on_boundary else 0)
            for _ in range(_MOST_REJECTIONS):
                if not solution.reduction > 0:
                    return
                trial = evaluate(problem, point.x + solution.x)
                ratio = decrease(problem, point, trial) / solution.reduction
                if not _POOR_RATIO < ratio < math.inf:
                    radius = solution.length / _SHRINK
                elif ratio > _GOOD_RATIO:
                    radius = max(radius, _GROW * solution.length)
                if _ACCEPTED_RATIO < ratio < math.inf:
                    break
                solution = inner(radius=radius)
            else:
                return
            point = trial

    def move(self, minibatch: Minibatch, velocity: Array, pace: float) -> tuple[Array, Array]:
        gradient, precondition = minibatch.gradient, minibatch.precondition
        natural = precondition(gradient)
        radius = math.sqrt(max(float(gradient @ natural), 0))
        solution = solve(
            minibatch.hessian_product,
            gradient,
            precondition,
            steps=_MINIBATCH_STEPS,
            tol=_MINIBATCH_TOL,
            radius=radius,
        )
        # The flattest directions of one minibatch are flat by chance. So its quadratic is not
        # trusted for the size, and only half way for the direction, as in Powell's dogleg.
        direction = (natural + solution.x * (radius / (solution.length or 1))) / 2
        return minibatch.capped(direction, velocity, pace)
