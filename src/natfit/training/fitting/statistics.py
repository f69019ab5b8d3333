"""The figures that describe a fit, in the user's own units."""

import math
from typing import Any

import numpy as np

from natfit.arrays import Array
from natfit.model.likelihoods import Outcomes, Parametric
from natfit.objective.objective import Objective
from natfit.posterior import evidence
from natfit.posterior.laplace import Laplace
from natfit.predictor.records import FitStatistics
from natfit.tables.features import FeatureMap
from natfit.training.preparing.dataset import Dataset


def fit_statistics(
    dataset: Dataset,
    objective: Objective,
    weights: Array,
    laplace: Laplace | None,
    value: float,
    weight_decay: Any,
    outcomes: Outcomes | None = None,
) -> FitStatistics:
    """The log-likelihood, and what the posterior adds. `value` is the objective's at `weights`.

    A named family's log-likelihood comes from its density, and so needs the rows' `outcomes`.
    """
    model, prior, total = objective.model, objective.prior, objective.rows.weight
    likelihood, log_scale = model.likelihood, float(np.log(dataset.target.scale).sum())
    if isinstance(likelihood, Parametric):
        assert outcomes is not None
        best = likelihood.log_likelihood(outcomes) - total * log_scale
    elif likelihood.has_noise:
        losses = evidence.output_losses(objective, weights) if laplace is None else laplace.losses
        likeliest = likelihood.implied_dispersion(losses, total)
        best = evidence.log_likelihood(model, losses, total, likeliest) - total * log_scale
    else:
        best = float(prior.penalty(weights)[0]) - value
    if laplace is None:
        return FitStatistics(weight_decay, best)
    fit, freedom, dispersion, log_evidence = best, None, None, None
    if likelihood.has_noise:
        flat = evidence.unpenalised(model, prior) / model.network.outputs
        fitted = laplace.determined / model.network.outputs + flat * bool(prior.precisions[0].any())
        freedom, dispersion = max(total - fitted, 1.0), laplace.noise
        if outcomes is None:
            fit = evidence.log_likelihood(model, laplace.losses, total, dispersion)
            fit -= total * log_scale
        # A flat prior has density 1 in the target's own units, not in the standardised ones.
        fit += flat * log_scale
    if prior.precisions[0].any() or weight_decay != 0:
        occam = evidence.log_occam_factor(model, prior, weights, laplace.covariance, laplace.noise)
        log_evidence = fit + occam
    return FitStatistics(weight_decay, best, laplace.determined, log_evidence, freedom, dispersion)


def per_column(dataset: Dataset, features: FeatureMap, precisions: np.ndarray) -> list[float]:
    """The features' precisions, for each column of X. A column that gave none has infinity."""
    values = np.full(dataset.encoding.width + 1, math.inf)
    np.minimum.at(values, features.columns(dataset.encoding), precisions)
    return values[:-1].tolist()
