"""Counts whose variance equals their mean."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from natfit.arrays import Array
from natfit.model.likelihoods.log_link import LogLink, times_log_ratio
from natfit.model.likelihoods.negative_binomial import Counts, NegativeBinomial, saturated_counts
from natfit.model.likelihoods.parametric import Limits, Outcomes
from natfit.model.row_fisher import IndependentFisher, RowFisher, weigh
from natfit.schema import stored


@stored("poisson", "excess free")
@dataclass(frozen=True)
class Poisson(LogLink, name="poisson"):
    """Counts of independent events, with mean μ = exp(output) and variance μ.

    It has no parameter. Most real counts vary more than this. Their means are still fitted
    rightly, but a linear model's intervals then need `NegativeBinomial`.

    Examples
    --------
    >>> from natfit import LinearRegressor
    >>> model = LinearRegressor(0, loss=Poisson()).fit([[0], [0], [1], [1]], [1, 3, 5, 7])
    >>> model.predict([[0], [1]]).round(6)
    array([2., 6.])
    """

    # The squared relative error that held-out rows showed in the means, where there were any.
    excess: float | None = field(default=None, kw_only=True, repr=False, compare=False)

    robust_variance = True
    limits = {"excess": Limits(0, math.inf, (1e-12, 1e4))}  # noqa: RUF012

    def for_unseen_rows(self) -> Self:
        return replace(self, excess=self.excess or 0.1, free=("excess",))

    def loosened(self) -> Self:
        return self if self.excess is None else self.for_unseen_rows()

    def log_likelihood(self, outcomes: Outcomes) -> float:
        if self.excess is None:
            return super().log_likelihood(outcomes)
        return NegativeBinomial(1 / self.excess).log_likelihood(outcomes)

    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        means = self.inverse_link(outputs)
        errors = means - targets
        return weigh(times_log_ratio(targets, means) + errors, weights), weigh(errors, weights)

    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        return IndependentFisher(weigh(self.inverse_link(outputs), weights))

    def saturated(self, outcomes: Outcomes) -> float:
        return saturated_counts(outcomes)

    def around(self, mean: np.ndarray, dispersion: np.ndarray, doubt: np.ndarray) -> Counts:
        return Counts(mean, doubt + (1 + doubt) * (self.excess or 0))
