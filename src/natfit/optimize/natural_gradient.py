"""Natural gradient."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from natfit.arrays import Array
from natfit.objective.floors import TINY
from natfit.objective.minibatch import Minibatch
from natfit.optimize.optimizer import Optimizer
from natfit.optimize.problem import Point, Problem, line_search

# A loose line search mostly takes its first trial, and a close one gains more in each step. This is
# a round figure, a little below the textbook 0.9 for quasi-Newton methods.
_SLOPE_RATIO = 0.7


@dataclass(frozen=True)
class NaturalGradient(Optimizer, name="natural_gradient"):
    """Natural gradient, the default optimiser: w ← w − η(F + Λ + damping)⁻¹g.

    F is the Fisher matrix, and Λ is the prior's precision. F is measured now and then, in the form
    that a cost model finds worthwhile. On whole passes, the last few steps correct it (L-BFGS) and
    a line search sets η. On minibatches, F is a Kronecker product for each layer, and η caps the
    step in the Fisher norm (Martens and Grosse's K-FAC). There is nothing to set.

    Examples
    --------
    >>> from natfit import minimize
    >>> bowl, fisher = lambda x: (x @ x, 2 * x), lambda x, v: 2 * v
    >>> minimize(bowl, [8.0], NaturalGradient(), hessp=fisher).nit
    1
    """

    def points(self, problem: Problem, start: Point) -> Iterator[tuple[Point, float]]:
        point, before, solve, before_natural = start, start, None, None
        memory: deque[_SecantPair] = deque(maxlen=problem.memory)
        while True:
            solve, last_solve = problem.preconditioner(point.x), solve
            natural = solve(point.gradient)
            step, change = point.x - before.x, point.gradient - before.gradient
            if solve is not last_solve:
                memory.clear()  # A fresh F knows more than the steps that corrected the old one.
            elif 0 < (curvature := float(step @ change)) < math.inf:
                memory.append(_SecantPair(step, change, natural - before_natural, curvature))
            direction = -_corrected(point.gradient, natural, memory)
            yield point, -0.5 * float(direction @ point.gradient)
            found = line_search(problem, point, direction, 1.0, _SLOPE_RATIO)
            if found is None and memory:
                memory.clear()
                found = line_search(problem, point, -natural, 1.0, _SLOPE_RATIO)
            if found is None:
                return
            before, before_natural, point = point, natural, found[0]

    def move(self, minibatch: Minibatch, velocity: Array, pace: float) -> tuple[Array, Array]:
        direction = minibatch.precondition(minibatch.gradient)
        return minibatch.capped(direction, velocity, pace)


class _SecantPair(NamedTuple):
    """A past step, and how the gradient and the natural gradient changed over it."""

    step: Array
    change: Array
    natural_change: Array
    curvature: float


def _corrected(gradient: Array, natural: Array, memory: "deque[_SecantPair]") -> Array:
    """The natural gradient, made to agree with the past steps: L-BFGS's two loops."""
    if not memory:
        return natural
    shares = []
    for past in reversed(memory):
        shares.append(float(past.step @ gradient) / past.curvature)
        gradient = gradient - shares[-1] * past.change
        natural = natural - shares[-1] * past.natural_change
    last = memory[-1]
    expected = float(last.change @ last.natural_change)
    natural *= last.curvature / max(expected, TINY * last.curvature)
    for past, share in zip(memory, reversed(shares), strict=True):
        natural += (share - float(past.change @ natural) / past.curvature) * past.step
    return natural
