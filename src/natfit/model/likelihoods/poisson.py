"""Counts whose variance equals their mean."""

from dataclasses import dataclass

import numpy as np

from natfit.arrays import Array
from natfit.model.likelihoods.log_link import LogLink, times_log_ratio
from natfit.model.likelihoods.negative_binomial import Counts, saturated_counts
from natfit.model.likelihoods.parametric import Outcomes
from natfit.model.row_fisher import IndependentFisher, RowFisher, weigh
from natfit.schema import stored


@stored("poisson", "free")
@dataclass(frozen=True)
class Poisson(LogLink, name="poisson"):
    """Counts of independent events, with mean μ = exp(output) and variance μ.

    It has no parameter. Most real counts vary more than this. Their means are still fitted
    rightly, but their intervals need `NegativeBinomial`.

    Examples
    --------
    >>> from natfit import LinearRegressor
    >>> model = LinearRegressor(0, loss=Poisson()).fit([[0], [0], [1], [1]], [1, 3, 5, 7])
    >>> model.predict([[0], [1]]).round(6)
    array([2., 6.])
    """

    robust_variance = True

    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        means = self.inverse_link(outputs)
        errors = means - targets
        return weigh(times_log_ratio(targets, means) + errors, weights), weigh(errors, weights)

    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        return IndependentFisher(weigh(self.inverse_link(outputs), weights))

    def saturated(self, outcomes: Outcomes) -> float:
        return saturated_counts(outcomes)

    def around(self, mean: np.ndarray, dispersion: np.ndarray, doubt: np.ndarray) -> Counts:
        return Counts(mean, doubt)
