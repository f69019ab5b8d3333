"""Keeping a preconditioner worth its cost: when to measure it, in what form, and how damped."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from natfit.arrays import Array
from natfit.model.prior import Prior
from natfit.objective.costs import FormChoice
from natfit.objective.curvature import Curvature, Preconditioner
from natfit.objective.floors import TINY_DOUBLE

# All are round figures, which change how long a fit takes and not its optimum.

# Fresh curvature saves passes, and takes time to measure. It settles as the weights do, so it is
# measured again only when the count of passes has grown by one of these factors.
_REFRESH_GROWTH = 1.8
_REFRESH_GROWTH_WITH_OVERHEAD = 1.4
_ADVANCE_PASSES = 4  # Spent on curvature ahead of time, where a good form is likely to repay them.
_ADOPTED_PASSES = 8  # The fewest passes for which an adopted curvature is kept.

# More damping prevents overshoots, and slows the last steps.
_MOST_DAMPING = 0.25  # Not tuned: the largest curvature of the logistic loss.
_DAMPING_PER_CHANGE = 5  # Times the objective's last relative change.
_OVERSHOOTS_FOR_FULL_DAMPING = 3
_OVERSHOOT = 1e-6  # A smaller relative rise of the objective may be rounding.
_OVERDAMPED = 100  # The inverse is computed anew once it has this many times the damping needed.


class _DampedInverse(NamedTuple):
    times: Preconditioner
    prior: Prior
    damping: float


@dataclass
class PreconditionerCache:
    """Holds the latest curvature, and spends about as much on curvature as has gone on passes.

    An easy problem ends before it has paid for a good form, and a hard one soon earns it.
    """

    choices: list[FormChoice]
    pass_cost: float
    max_squares: Array  # Each input's largest square.
    high_overhead: bool  # Whether a pass costs far more than its arithmetic.
    quadratic: bool  # Whether the curvature never changes, so that a good form lasts.
    curvature: Curvature | None = None
    exact_at: float = math.nan  # The objective's value where `curvature` was measured, if exactly.
    _value: float = math.inf
    _relative_change: float = 1.0  # Of the objective, between the last two points.
    _overshoots: int = 0
    _refresh_at: float = 0.0  # In passes.
    _newton: bool = False
    _inverse: _DampedInverse | None = None

    def observe(self, value: float) -> None:
        """Take note of the objective's value at the latest point."""
        self._relative_change = abs(value - self._value) / (abs(value) + TINY_DOUBLE)
        self._overshoots += not value <= self._value + _OVERSHOOT * abs(self._value)
        self._value = value

    def due(self, passes: int) -> FormChoice | None:
        """The form to measure now, if it is time."""
        if passes < self._refresh_at:
            return None
        advance = _ADVANCE_PASSES if self.high_overhead or self.quadratic else 1
        budget = (passes + advance) * self.pass_cost
        while any(choice.cost <= budget for choice in self.choices[1:]):
            del self.choices[0]
        return self.choices[0]

    def refresh(self, curvature: Curvature, passes: int) -> None:
        """Take the curvature that `due` asked for, and set when the next one is due."""
        self.curvature, self._inverse = curvature, None
        whole = curvature.exact and self.choices[0].share == 1
        self.exact_at = self._value if whole else math.nan
        half_repaid = passes + self.choices[0].cost / self.pass_cost / 2
        growth = _REFRESH_GROWTH_WITH_OVERHEAD if self.high_overhead else _REFRESH_GROWTH
        self._refresh_at = 0 if self._newton else max(growth * passes + 1, half_repaid)

    def adopt(
        self, curvature: Curvature, prior: Prior, inverse: Preconditioner, passes: int
    ) -> None:
        """Precondition with a curvature that was measured for another purpose."""
        self.curvature, self._inverse = curvature, _DampedInverse(inverse, prior, 0.0)
        self.choices, self.exact_at = self.choices[-1:], math.nan
        self._refresh_at = passes + max(_ADOPTED_PASSES, self.choices[0].cost / self.pass_cost)

    def use_newton(self, form: type[Curvature]) -> None:
        self.choices, self.max_squares = [FormChoice(form, 1.0, 0)], 0.0
        self._refresh_at, self._newton = 0, True

    def inverse(self, prior: Prior) -> Preconditioner:
        """(F + Λ + damping)⁻¹.

        Along a column with a few extreme rows, the loss is like a hinge: flat where it is measured,
        and steep one step on. Once steps have overshot, and until the fit settles, each column is
        damped as if its most extreme row had some curvature.
        """
        assert self.curvature is not None
        damping = min(_MOST_DAMPING, _DAMPING_PER_CHANGE * self._relative_change)
        damping *= min(self._overshoots / _OVERSHOOTS_FOR_FULL_DAMPING, 1)
        if self._inverse is None or self._is_stale(self._inverse, prior, damping):
            first, *later = prior.precisions
            damped = replace(prior, precisions=[first + damping * self.max_squares, *later])
            self._inverse = _DampedInverse(self.curvature.preconditioner(damped), prior, damping)
        return self._inverse.times

    def _is_stale(self, inverse: _DampedInverse, prior: Prior, damping: float) -> bool:
        if inverse.prior is not prior:
            return True
        overdamped = inverse.damping > _OVERDAMPED * damping
        return overdamped and bool((inverse.damping * self.max_squares > prior.precisions[0]).any())
