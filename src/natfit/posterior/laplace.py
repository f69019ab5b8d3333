"""A fit's Gaussian posterior, and the figures that come with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from natfit.arrays import Array
from natfit.objective import costs
from natfit.objective.covariance import Covariance, ExactCovariance
from natfit.objective.curvature import Curvature
from natfit.objective.objective import Objective
from natfit.posterior import evidence

# An estimate of γ can exceed the number of observations, which the truth cannot. This round share
# of them leaves a few degrees of freedom to measure the noise by.
_MOST_DETERMINED = 0.95


@dataclass(frozen=True)
class Laplace:
    curvature: Curvature
    covariance: Covariance
    by_input: list[np.ndarray]  # γ, the count of weights that the data determine, by layer.
    determined: float  # The total of γ.
    losses: Any  # For each output, where the likelihood has noise.
    noise: np.ndarray  # A variance for each output. 1 where the likelihood has no noise.

    @classmethod
    def at(
        cls,
        objective: Objective,
        weights: Array,
        curvature: Curvature | None = None,
        covariance: Covariance | None = None,
        losses: np.ndarray | None = None,
    ) -> "Laplace":
        """The posterior around `weights`. Parts that are already known may be passed in."""
        model, prior, rows = objective.model, objective.prior, objective.rows
        flat = not prior.precisions[0].any()
        if curvature is None:
            form = costs.posterior_form(model, rows, flat)
            curvature = objective.measure(form, weights, costs.posterior_share(form, rows))
        covariance = covariance or curvature.covariance(prior)
        by_input = evidence.determined(model, prior, covariance)
        determined = float(sum(counts.sum() for counts in by_input))
        fitted = evidence.unpenalised(model, prior)
        if flat:
            fitted -= _unidentified(covariance, model.likelihood.shift_invariant)
        elif not curvature.exact and not model.network.hidden:
            determined = evidence.probe_determined(objective, weights)
        if not curvature.exact:
            determined = min(determined, _MOST_DETERMINED * rows.weight * model.free_outputs)
        noise = np.ones(1)
        if model.likelihood.has_noise:
            losses = evidence.output_losses(objective, weights) if losses is None else losses
            freedom = rows.weight - (determined + fitted) / len(losses)
            noise = model.likelihood.implied_dispersion(losses, freedom)
        return cls(curvature, covariance, by_input, fitted if flat else determined, losses, noise)


def _unidentified(covariance: Covariance, joint: bool) -> int:
    if not isinstance(covariance, ExactCovariance) or covariance.unidentified is None:
        return 0
    return covariance.unidentified.shape[1] * (1 if joint else covariance.outputs)
