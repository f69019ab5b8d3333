"""The Laplace approximation of the evidence, and the quantities in MacKay's updates."""

import math
from functools import partial

import numpy as np

from natfit.arrays import Array, double, namespace, to_numpy
from natfit.data.rows import Batch
from natfit.model.prior import Prior
from natfit.objective.covariance import Covariance, FactoredCovariance
from natfit.objective.model import Model
from natfit.objective.objective import Objective
from natfit.optimize.conjugate_gradient import solve

# More probes, solved more closely, give a better γ and cost passes. All are round figures. A
# probe's relative variance is about 2/γ, so probes that add up to 500 give γ to about 6%.
_ENOUGH_PROBED = 500
_MOST_PROBES = 8
_PROBE_STEPS, _PROBE_TOL = 25, 0.1


def free_outputs(model: Model) -> list[int]:
    """For each layer, how many weights leave an input, not counting softmax's spare one."""
    return [*model.network.hidden, model.free_outputs]


def determined(model: Model, prior: Prior, covariance: Covariance) -> list[np.ndarray]:
    """γ for each layer and input: how many of its penalised weights the data have determined.

    Σ fᵢ/(fᵢ + λ) = Σ (1 − λ·varianceᵢ). The variances are marginal ones, so the intercepts are
    integrated out.
    """
    layers = zip(free_outputs(model), prior.precisions, covariance.input_variances(), strict=True)
    counts = []
    for outputs, precisions, variances in layers:
        precision = to_numpy(precisions)
        count = outputs - precision * to_numpy(variances)
        if len(prior.couplings):
            assert not isinstance(covariance, FactoredCovariance)
            products = prior.couplings * covariance.between(*prior.pairs)
            count -= np.bincount(prior.pairs.ravel(), np.tile(products, 2), len(count))
        else:
            count = np.maximum(count, 0)
        counts.append(np.where(precision > 0, count, 0))
    return counts


def unpenalised(model: Model, prior: Prior) -> int:
    layers = zip(free_outputs(model), prior.precisions, strict=True)
    return sum(outputs * int((precisions == 0).sum()) for outputs, precisions in layers)


def probe_determined(objective: Objective, weights: Array) -> float:
    """γ = tr(F(F + Λ)⁻¹), without F: the mean of zᵀ(F + Λ)⁻¹z over z drawn from N(0, F).

    A diagonal or Kronecker F overcounts, several times over where columns outnumber rows.
    """
    multiply = partial(objective.fisher_product, weights)
    forms: list[float] = []
    while sum(forms) < _ENOUGH_PROBED and len(forms) < _MOST_PROBES:
        probe = objective.sum(partial(_model_gradient, objective.model, weights, len(forms)))
        precondition = objective.preconditioner(weights)
        solution = solve(multiply, probe, precondition, steps=_PROBE_STEPS, tol=_PROBE_TOL)
        forms.append(2 * solution.reduction)
    return max(float(np.mean(forms)) - unpenalised(objective.model, objective.prior), 0)


def _model_gradient(model: Model, weights: Array, seed: int, batch: Batch) -> Array:
    trace = model.network.forward(weights, batch.inputs)
    rng = np.random.default_rng([seed, batch.position])
    return model.network.gradient(trace, model.sampled_errors(trace, batch, rng))


def output_losses(objective: Objective, weights: Array) -> np.ndarray:
    """The summed loss, for each output where the likelihood tells them apart."""
    if objective.model.network.outputs == 1 and (loss := objective.known_loss(weights)) is not None:
        return np.array([loss])
    return to_numpy(objective.sum(partial(_output_losses, objective.model, weights)))


def _output_losses(model: Model, weights: Array, batch: Batch) -> Array:
    losses = model.likelihood.loss(model.outputs(weights, batch), batch.targets, batch.weights)[0]
    return namespace(losses).sum(double(losses).reshape(len(batch), -1), axis=0)


def log_likelihood(model: Model, losses: np.ndarray, weight: float, noise: np.ndarray) -> float:
    constants = weight * (model.likelihood.constant + 0.5 * np.log(noise))
    return -float((losses / noise + constants).sum())


def log_occam_factor(
    model: Model, prior: Prior, weights: Array, covariance: Covariance, noise: np.ndarray
) -> float:
    """log P(D) − log P(D|w*).

    F and Λ are taken at unit noise, so the noise cancels from their determinants, except for the
    unpenalised weights, whose flat prior has density 1.
    """
    penalties = to_numpy(prior.times(weights) * weights).astype(np.float64)
    per_output = penalties.sum() / len(noise)
    if not model.network.hidden:
        per_output = penalties.reshape(-1, len(noise)).sum(axis=0)
    log_precision = prior.log_det(free_outputs(model))
    flat = unpenalised(model, prior) * (math.log(2 * math.pi) + np.log(noise).sum() / len(noise))
    return 0.5 * float(log_precision + covariance.log_det + flat - (per_output / noise).sum())
