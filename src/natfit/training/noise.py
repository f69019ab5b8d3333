"""How a blend's errors vary from row to row, learnt from its held-out residuals."""

import math
from dataclasses import dataclass, replace

import numpy as np

from natfit.model.likelihoods import LogVariance
from natfit.optimize import minimize
from natfit.predictor import Predictor
from natfit.predictor.targets import Noise, Quantity
from natfit.training.calibration import blend_shares, noise_shape
from natfit.training.crossfit import CrossFit
from natfit.training.progress import Progress
from natfit.training.recipes import NOISE
from natfit.training.splits import Fold, tested_rows

_SMOOTHING = 10  # The prior precision of a step in the log variance from one knot to the next.
_WILDEST = 5  # Standard deviations.
_DISSENT = 0.25  # A mean of members is in less doubt than one of them.
_MOST_ROWS = 2000  # To compare the errors on seen and unseen rows by.
_FEWEST_ROWS = 100  # For a network to learn anything of the noise from.


@dataclass(frozen=True)
class FittedNoise:
    model: Noise
    residuals: np.ndarray
    spreads: np.ndarray  # For the held-out rows, from the networks that never saw them.


def fit_noise(crossfit: CrossFit, means: np.ndarray, progress: Progress) -> FittedNoise:
    """`means` are the blend's held-out predictions."""
    (targets, weights), target = crossfit.truth, crossfit.dataset.target
    assert isinstance(target, Quantity)
    residuals = targets - means
    noise = _by_mean(means, residuals, weights)
    variances = noise.variance * np.exp(noise.trend_at(means))
    factors = np.ones_like(variances)
    if len(means) >= _FEWEST_ROWS and len(crossfit.folds) > 1 and crossfit.time_left() > 0:
        # One wild residual would otherwise decide the noise of its whole neighbourhood.
        squares = np.minimum(residuals**2 / variances, _WILDEST**2)
        squares /= np.average(squares, 0, weights) + 1e-300
        candidate = _on_held_out(crossfit, squares).networks(NOISE, progress, 1, LogVariance())
        (share,) = blend_shares(
            LogVariance(), np.zeros(1), candidate.outputs[None], squares, weights
        )
        noise = replace(noise, members=candidate.sharing(float(share)))
        factors = np.exp(share * candidate.impartial)
    # Under exp(), a wide component would rule the mean and the deviation, however small its share.
    rungs = 6 if not target.log else 4 if noise.variance[0] * target.scale[0] ** 2 < 0.2 else 3
    shape, scale = noise_shape(residuals / np.sqrt(variances * factors), weights, rungs)
    for fold in range(len(crossfit.folds) * (len(crossfit.folds) > 1)):
        own = crossfit.which_fold == fold
        impartial = _by_mean(means[~own], residuals[~own], weights[~own])
        variances[own] = impartial.variance * np.exp(impartial.trend_at(means[own]))
    spreads = np.sqrt(scale * variances * factors)
    noise = replace(noise, variance=noise.variance * scale, shape=shape)
    return FittedNoise(noise, residuals, spreads)


def for_whole_blend(noise: FittedNoise, crossfit: CrossFit, blend: Predictor) -> Noise:
    """Narrowed, because the whole blend errs less than the members that the noise was measured on.

    They saw four fifths of the rows, and were not averaged, so the blend is as good as they would
    be with about twice the rows. The error has fallen as a power of the rows, and only the part of
    it that training on a row removes can go on falling.
    """
    dataset, (targets, weights) = crossfit.dataset, crossfit.truth
    rows = tested_rows(crossfit.folds)
    some = np.argsort(rows)[:: len(rows) // _MOST_ROWS + 1]
    spreads, weights = noise.spreads[some], weights[some]
    seen = np.abs(targets[some] - dataset.predict(rows[some], blend.outputs)) / spreads
    unseen = np.abs(noise.residuals[some]) / spreads
    reducible = 1 - min(((weights @ seen).item() / ((weights @ unseen).item() + 1e-300)) ** 2, 1)
    power = -np.average(np.log(spreads[:, 0]), weights=weights) / math.log(len(dataset.used))
    factor = 2 ** (-2 * reducible * np.clip(power, 0, 1))
    return replace(noise.model, variance=noise.model.variance * factor, dissent=_DISSENT)


def log_densities(means: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The residuals' log densities, under noise that depends on the predicted mean alone."""
    noise = _by_mean(means, residuals, weights)
    variances = noise.variance * np.exp(noise.trend_at(means))
    shape, scale = noise_shape(residuals / np.sqrt(variances), weights)
    spreads = np.sqrt(scale * variances)
    return (shape.log_density(residuals / spreads) - np.log(spreads))[:, 0]


def _by_mean(means: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> Noise:
    level = np.average(residuals**2, 0, weights) + 1e-24
    return Noise(level, trend=_trend(means[:, 0], residuals[:, 0] ** 2 / level, weights))


def _on_held_out(crossfit: CrossFit, targets: np.ndarray) -> CrossFit:
    """The same test folds, with `targets` for their rows, each trained on the other folds' rows."""
    rows, first = np.unique(tested_rows(crossfit.folds), return_index=True)
    dataset = crossfit.dataset.only(rows).retargeted(rows, targets[first])
    others = [np.setdiff1d(rows, fold.test) for fold in crossfit.folds]
    folds = [
        Fold(train if len(train) else rows, fold.test)
        for train, fold in zip(others, crossfit.folds, strict=True)
    ]
    return replace(crossfit, dataset=dataset, folds=folds)


def _trend(means: np.ndarray, squares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The log variance as a broken line in the predicted mean: its knots, and its heights there."""
    knots = np.unique(np.quantile(means, [0.01, 0.25, 0.5, 0.75, 0.99]))
    basis = np.stack([np.interp(means, knots, unit) for unit in np.eye(len(knots))], axis=1)
    steps = np.diff(np.eye(len(knots)), axis=0)
    smoothing = _SMOOTHING * steps.T @ steps + 0.01 * np.eye(len(knots))

    def objective(heights: np.ndarray) -> tuple[float, np.ndarray]:
        logs, pull = basis @ heights, smoothing @ heights
        losses, errors = LogVariance().loss(logs[:, None], squares[:, None] + 1e-6, weights)
        return losses.sum() + heights @ pull / 2, errors[:, 0] @ basis + pull

    return np.stack([knots, minimize(objective, np.zeros(len(knots)), max_iter=100, tol=1e-2).x])
