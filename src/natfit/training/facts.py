"""The figures that describe a fit, in the user's own units."""

import math
from typing import Any

import numpy as np

from natfit.arrays import Array
from natfit.objective.objective import Objective
from natfit.posterior import evidence
from natfit.posterior.laplace import Laplace
from natfit.predictor.targets import Quantity
from natfit.tables.features import FeatureMap
from natfit.training.dataset import Dataset


def fit_facts(
    dataset: Dataset,
    objective: Objective,
    weights: Array,
    laplace: Laplace | None,
    value: float,
    weight_decay: Any,
) -> dict[str, Any]:
    """The log-likelihood, and what the posterior adds. `value` is the objective's at `weights`."""
    model, prior, total = objective.model, objective.prior, objective.rows.weight
    log_scale = (
        float(np.log(dataset.target.scale).sum()) if isinstance(dataset.target, Quantity) else 0
    )
    if model.likelihood.has_noise:
        losses = evidence.output_losses(objective, weights) if laplace is None else laplace.losses
        likeliest = evidence.noise_variances(losses, total, 0)
        fit = evidence.log_likelihood(model, losses, total, likeliest) - total * log_scale
    else:
        fit = float(prior.penalty(weights)[0]) - value
    facts: dict[str, Any] = {"log_likelihood": fit}
    if laplace is None:
        return facts
    facts["effective_parameters"] = laplace.determined
    flat = evidence.unpenalised(model, prior) / model.network.outputs
    if model.likelihood.has_noise:
        fitted = laplace.determined / model.network.outputs + flat * bool(prior.precisions[0].any())
        facts["residual_freedom"] = max(total - fitted, 1.0)
        fit = evidence.log_likelihood(model, laplace.losses, total, laplace.noise)
        # A flat prior has density 1 in the target's own units, not in the standardised ones.
        fit -= (total - flat) * log_scale
    if weight_decay != 0:
        occam = evidence.log_occam_factor(model, prior, weights, laplace.covariance, laplace.noise)
        facts["log_evidence"] = fit + occam
    else:
        facts["log_evidence"] = None
    return facts


def input_columns(dataset: Dataset, features: FeatureMap) -> np.ndarray:
    """For each feature, the column of X that it comes from. The constant has one past the last."""
    encoding = dataset.encoding
    numbers = encoding.number_columns()[np.append(features.sources, features.ramp_sources)]
    constant = np.full(int(features.constant), encoding.width)
    return np.concatenate([numbers, encoding.sparse_columns(), constant])


def per_column(dataset: Dataset, features: FeatureMap, precisions: np.ndarray) -> list[float]:
    """The features' precisions, for each column of X. A column that gave none has infinity."""
    values = np.full(dataset.encoding.width + 1, math.inf)
    np.minimum.at(values, input_columns(dataset, features), precisions)
    return values[:-1].tolist()
