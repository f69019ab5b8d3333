"""A likelihood's own parameters, from outputs for rows that the members never saw."""

from dataclasses import replace
from typing import Any

import numpy as np

from natfit.model.likelihoods import Outcomes, Parametric
from natfit.model.targets import Target
from natfit.predictor.calibrator import Noise
from natfit.training.calibrating.shares import base_of, blend_shares
from natfit.training.fitting.parameters import alternate

_TOL = 0.1  # In standard errors. No held-out score can tell a closer fit from this one.
_MOST_ROWS = 20_000  # They give a dispersion to about 1%.


def pooled_parameters(
    likelihood: Parametric, base: np.ndarray, outputs: np.ndarray, held_out: Outcomes
) -> tuple[Parametric, np.ndarray]:
    """The parameters, and the shares of the members whose `outputs` these are, fitted together."""
    rows = slice(None, None, len(held_out.weights) // _MOST_ROWS + 1)
    outputs, targets, weights = outputs[:, rows], held_out.targets[rows], held_out.weights[rows]
    base = base_of(base, rows)

    def pool(own: Parametric) -> Outcomes:
        shares[:] = blend_shares(own, base, outputs, targets, weights)
        return Outcomes(base + np.tensordot(shares, outputs - base, 1), targets, weights)

    shares = np.empty(len(outputs))
    return alternate(likelihood.for_unseen_rows(), pool, _TOL)[0], shares


def by_density(
    likelihood: Parametric, target: Target, held_out: Outcomes, moderations: tuple[float, ...]
) -> tuple[Parametric, float]:
    """The parameters, and the factor on the variances, that give these rows the most density."""
    trials: list[tuple[float, Parametric, float]] = []
    likelihood = likelihood.for_unseen_rows()
    for moderation in moderations:
        own = replace(held_out, variances=moderation * held_out.variances)
        likelihood = likelihood.fitted(own, _TOL)[0]
        distribution = likelihood.distribution(target, likelihood.forecast_of(own))
        loss = distribution.loss(target.decode(own.targets), own.weights)
        trials.append((loss, likelihood, moderation))
    return min(trials, key=lambda trial: trial[0])[1:]


def rescaled_noise(
    likelihood: Parametric, noise: Noise, dispersions: Any, held_out: Outcomes
) -> tuple[Parametric, Noise, Any]:
    """`noise` and the rows' `dispersions`, at the level that the family's own density prefers.

    They came from squared residuals, which a skewed or heavy tail makes a poor guide to the level.
    """
    typical = np.exp(np.average(np.log(dispersions), 0, held_out.weights))
    likelihood = likelihood.fitted(replace(held_out, factors=dispersions / typical), _TOL)[0]
    factor = likelihood.noise_variance / typical
    return likelihood, replace(noise, variance=noise.variance * factor), dispersions * factor
