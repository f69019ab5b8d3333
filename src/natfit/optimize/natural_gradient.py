"""Natural gradient."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from natfit.arrays import Array
from natfit.objective.minibatch import TUNE, Minibatch
from natfit.optimize.optimizer import Optimizer
from natfit.optimize.problem import Point, Problem, line_search


@dataclass(frozen=True)
class NaturalGradient(Optimizer, name="natural_gradient"):
    """w ← w − η(F + Λ + damping)⁻¹g, where F is the Fisher matrix and Λ the prior's precision.

    F is measured now and then, in the form that a cost model finds worthwhile. On whole passes, the
    last few steps correct it (L-BFGS) and a line search sets η. On minibatches, F is a Kronecker
    product for each layer, and η caps the step in the Fisher norm (Martens and Grosse's K-FAC).

    >>> from natfit import minimize
    >>> bowl, fisher = lambda x: (x @ x, 2 * x), lambda x, v: 2 * v
    >>> minimize(bowl, [8.0], NaturalGradient(), hessp=fisher).nit
    1
    """

    def points(self, problem: Problem, start: Point) -> Iterator[tuple[Point, float]]:
        point, solve = start, None
        pairs: deque[tuple[Array, Array, float]] = deque(maxlen=problem.memory)
        while True:
            solve, stale = problem.preconditioner(point.x), solve
            if solve is not stale and TUNE["clear"]:
                pairs.clear()
            direction = -_corrected(solve, pairs, point.gradient)
            yield point, -0.5 * float(direction @ point.gradient)
            found = line_search(problem, point, direction, 1.0, TUNE["flat"])
            if found is None and pairs:
                pairs.clear()
                found = line_search(problem, point, -solve(point.gradient), 1.0, 0.9)
            if found is None:
                return
            step, change = found[0].x - point.x, found[0].gradient - point.gradient
            if 0 < (curvature := float(step @ change)) < math.inf:
                pairs.append((step, change, curvature))
            point = found[0]

    def move(self, minibatch: Minibatch, velocity: Array, pace: float) -> tuple[Array, Array]:
        direction = minibatch.precondition(minibatch.gradient)
        return minibatch.capped(direction, velocity, pace)


def _corrected(
    solve: Callable[[Array], Array], pairs: deque[tuple[Array, Array, float]], gradient: Array
) -> Array:
    """`solve(gradient)`, made to agree with how the gradient changed over the past steps."""
    shares = []
    for step, change, curvature in reversed(pairs):
        shares.append(float(step @ gradient) / curvature)
        gradient = gradient - shares[-1] * change
    direction = solve(gradient)
    if pairs:
        _, change, curvature = pairs[-1]
        direction = direction * (curvature / max(float(change @ solve(change)), 1e-300))
    for (step, change, curvature), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - float(change @ direction) / curvature) * step
    return direction
