"""Keeping a preconditioner worth its cost: when to measure it, in what form, how damped."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from natfit.arrays import Array
from natfit.model.prior import Prior
from natfit.objective.costs import Choice
from natfit.objective.curvature import Curvature, Preconditioner

_OVERDAMPED = 100


class _Inverse(NamedTuple):
    times: Preconditioner
    prior: Prior
    doubt: float


@dataclass
class Upkeep:
    """The curvature's cost so far is kept to about that of the passes so far.

    An easy problem ends before it has paid for a good form, and a hard one soon earns it.
    """

    choices: list[Choice]
    pass_cost: float
    extremes: Array
    dear: bool  # Whether a pass costs far more than its arithmetic.
    quadratic: bool  # Whether the curvature never changes, so that a good form lasts.
    curvature: Curvature | None = None
    exact_at: float = math.nan  # The objective's value there, if `curvature` is exact.
    _value: float = math.inf
    _unrest: float = 1.0  # The objective's last change, as a share of it.
    _overshoots: int = 0
    _next: float = 0.0
    _insistent: bool = False
    _inverse: _Inverse | None = None

    def observe(self, value: float) -> None:
        """Take note of the objective's value at the latest point."""
        self._unrest = abs(value - self._value) / (abs(value) + 1e-300)
        self._overshoots += not value <= self._value + 1e-6 * abs(self._value)
        self._value = value

    def due(self, passes: int) -> Choice | None:
        """The form to measure now, if it is time."""
        if passes < self._next:
            return None
        allowance = (passes + (4 if self.dear or self.quadratic else 1)) * self.pass_cost
        while any(choice.cost <= allowance for choice in self.choices[1:]):
            del self.choices[0]
        return self.choices[0]

    def renew(self, curvature: Curvature, passes: int) -> None:
        self.curvature, self._inverse = curvature, None
        whole = curvature.exact and self.choices[0].share == 1
        self.exact_at = self._value if whole else math.nan
        repaid = passes + self.choices[0].cost / self.pass_cost / 2
        # The curvature settles as the weights do, so it is measured ever less often.
        later = (1.4 if self.dear else 1.8) * passes + 1
        self._next = 0 if self._insistent else max(later, repaid)

    def adopt(
        self, curvature: Curvature, prior: Prior, inverse: Preconditioner, passes: int
    ) -> None:
        """Precondition with a curvature that was measured for another purpose."""
        self.curvature, self._inverse = curvature, _Inverse(inverse, prior, 0.0)
        self.choices, self.exact_at = self.choices[-1:], math.nan
        self._next = passes + max(8, self.choices[0].cost / self.pass_cost)

    def insist_on(self, form: type[Curvature]) -> None:
        """Newton's method: `form` on every row at every step, undamped, whatever it costs."""
        self.choices, self.extremes = [Choice(form, 1.0, 0)], 0.0
        self._next, self._insistent = 0, True

    def inverse(self, prior: Prior) -> Preconditioner:
        """(F + Λ + damping)⁻¹.

        Along a column with a few extreme rows, the loss is like a hinge: flat where it is measured,
        and steep one step on. Once steps have overshot, and until the fit settles, those rows are
        taken to be in some doubt.
        """
        assert self.curvature is not None
        doubt = min(0.25, 5 * self._unrest) * min(self._overshoots / 3, 1)
        if self._inverse is None or self._is_stale(self._inverse, prior, doubt):
            first, *later = prior.precisions
            damped = replace(prior, precisions=[first + doubt * self.extremes, *later])
            self._inverse = _Inverse(self.curvature.preconditioner(damped), prior, doubt)
        return self._inverse.times

    def _is_stale(self, inverse: _Inverse, prior: Prior, doubt: float) -> bool:
        if inverse.prior is not prior:
            return True
        overdamped = inverse.doubt > _OVERDAMPED * doubt
        return overdamped and bool((inverse.doubt * self.extremes > prior.precisions[0]).any())
