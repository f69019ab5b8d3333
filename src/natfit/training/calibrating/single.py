"""Calibrating one member by its twins: fits like it, each of which lacked some rows."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from natfit.model.likelihoods import Likelihood, Outcomes, Parametric
from natfit.predictor import Calibrator, Chunk, NetworkMember
from natfit.predictor.calibrator import Noise
from natfit.tables.table import Table
from natfit.training.calibrating.noise import scaled_noise
from natfit.training.calibrating.parameters import by_density, pooled_parameters
from natfit.training.calibrating.shares import blend_shares
from natfit.training.preparing.dataset import Dataset

# Factors on the posterior variances to try. An approximate posterior overstates them, and the
# held-out loss is too flat in the factor for a finer grid to help.
_MODERATIONS = (0.0, 0.03, 0.1, 0.3, 1.0)


class TwinOutputs(NamedTuple):
    """A twin on rows that it never saw. `variances` are its posterior's, at unit dispersion."""

    outputs: np.ndarray
    variances: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    base: np.ndarray  # For each row, the outputs that know only its offset.

    @classmethod
    def of(cls, twin: NetworkMember, dataset: Dataset, rows: np.ndarray) -> "TwinOutputs":
        predictor = dataset.predictor([twin], Calibrator(moderation=1.0))

        def evaluate(table: Table) -> np.ndarray:
            compute = partial(_outputs_and_variances, twin, predictor.likelihood)
            return predictor.chunks(table).joined(compute).astype(float)

        outputs, variances = np.hsplit(dataset.predict(rows, evaluate), 2)
        targets, weights = dataset.truth(rows)
        targets = targets if targets.ndim == 1 else targets.astype(float)
        base = np.broadcast_to(dataset.base_at(rows), outputs.shape)
        return cls(outputs, variances, targets, weights, base)


def _outputs_and_variances(twin: NetworkMember, likelihood: Likelihood, chunk: Chunk) -> np.ndarray:
    if twin.covariance is None:
        return np.hstack([outputs := twin.outputs(chunk), np.zeros_like(outputs)])
    outputs, variance = twin.posterior(chunk)
    variances = likelihood.output_variances(outputs, variance)
    return np.hstack([outputs, np.broadcast_to(variances, outputs.shape)])


def calibrated_by(twins: list[TwinOutputs], dataset: Dataset) -> tuple[Dataset, Calibrator]:
    """The moderation, and with it the noise or the temperature, that give the least loss.

    The dataset comes back with the likelihood's own parameters fitted to the same rows.
    """
    held_out = TwinOutputs(*map(np.concatenate, zip(*twins, strict=True)))
    trial = _with_noise if dataset.stated.has_noise else _with_temperature
    moderations = _MODERATIONS if held_out.variances.any() else (0.0,)
    if isinstance(dataset.likelihood, Parametric):
        return _with_parameters(dataset.likelihood, held_out, moderations, dataset)
    trials = [trial(held_out, moderation, dataset) for moderation in moderations]
    return dataset, min(trials, key=lambda pair: pair[0])[1]


def _with_parameters(
    likelihood: Parametric, rows: TwinOutputs, moderations: tuple[float, ...], dataset: Dataset
) -> tuple[Dataset, Calibrator]:
    outcomes = Outcomes(rows.outputs, rows.targets, rows.weights, rows.variances)
    base, share = rows.base, 1.0
    if dataset.target.labels is not None:  # A temperature would bias a regression's total.
        likelihood, (share,) = pooled_parameters(likelihood, base, rows.outputs[None], outcomes)
        outcomes = replace(outcomes, outputs=base + share * (rows.outputs - base))
    likelihood, moderation = by_density(likelihood, dataset.target, outcomes, moderations)
    noise = Noise(np.array([likelihood.noise_variance])) if likelihood.has_noise else None
    return dataset.with_likelihood(likelihood), Calibrator((float(share),), moderation, noise)


def _with_noise(rows: TwinOutputs, moderation: float, dataset: Dataset) -> tuple[float, Calibrator]:
    likelihood = dataset.stated
    residuals = likelihood.residuals(rows.outputs, rows.targets)
    factors = 1 + moderation * rows.variances * likelihood.fisher(rows.outputs, None).diagonal
    variance = np.average(residuals**2 / factors, 0, rows.weights) + 1e-12
    shape, factor, logs = scaled_noise(residuals, variance * factors, rows.weights)
    calibrator = Calibrator(moderation=moderation, noise=Noise(factor * variance, shape))
    return -float(np.sum(rows.weights @ logs)), calibrator


def _with_temperature(
    rows: TwinOutputs, moderation: float, dataset: Dataset
) -> tuple[float, Calibrator]:
    likelihood, base = dataset.stated, rows.base
    outputs = likelihood.moderate(rows.outputs, moderation * rows.variances)
    (share,) = blend_shares(likelihood, base, outputs[None], rows.targets, rows.weights)
    losses = likelihood.loss(base + share * (outputs - base), rows.targets, rows.weights)[0]
    return float(losses.sum()), Calibrator((float(share),), moderation)
