"""How a blend's errors vary from row to row, learnt from its held-out residuals."""

from dataclasses import dataclass, replace

import numpy as np

from natfit.model.likelihoods import LogVariance
from natfit.optimize import minimize
from natfit.predictor.targets import Noise
from natfit.training.calibration import blend_shares, noise_shape
from natfit.training.crossfit import CrossFit
from natfit.training.progress import Progress
from natfit.training.recipes import NOISE
from natfit.training.splits import Fold

TUNE = dict(cap=25, shrink=1.0, dis=0.0, smooth=10)
_FEWEST_ROWS = 100  # For a network to learn anything of the noise from.


@dataclass(frozen=True)
class FittedNoise:
    model: Noise
    spreads: np.ndarray  # For the held-out rows, from the networks that never saw them.


def fit_noise(crossfit: CrossFit, means: np.ndarray, progress: Progress) -> FittedNoise:
    """`means` are the blend's held-out predictions."""
    targets, weights = crossfit.truth
    residuals = targets - means
    level = np.average(residuals**2, 0, weights) + 1e-24
    noise = Noise(level, trend=_trend(means[:, 0], residuals[:, 0] ** 2 / level, weights))
    logs = np.asarray(noise.trend_at(means))
    if len(means) >= _FEWEST_ROWS and len(crossfit.folds) > 1 and crossfit.time_left() > 0:
        # One wild residual would otherwise decide the noise of its whole neighbourhood.
        squares = np.minimum(residuals**2 / level / np.exp(logs), TUNE["cap"])
        squares /= np.average(squares, 0, weights) + 1e-300
        candidate = _on_held_out(crossfit, squares).networks(NOISE, progress, 1, LogVariance())
        (share,) = blend_shares(
            LogVariance(), np.zeros(1), candidate.outputs[None], squares, weights
        )
        noise = replace(noise, members=candidate.sharing(float(share)))
        logs = logs + share * candidate.impartial
    spreads = np.sqrt(level * np.exp(logs))
    shape, scale = noise_shape(residuals / spreads, weights)
    model = replace(
        noise, variance=level * scale * TUNE["shrink"], shape=shape, disagreement=TUNE["dis"]
    )
    return FittedNoise(model, spreads * np.sqrt(scale))


def _on_held_out(crossfit: CrossFit, targets: np.ndarray) -> CrossFit:
    """The same test folds, with `targets` for their rows, each trained on the other folds' rows."""
    rows, first = np.unique(
        np.concatenate([fold.test for fold in crossfit.folds]), return_index=True
    )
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
    smoothing = TUNE["smooth"] * steps.T @ steps + 0.01 * np.eye(len(knots))

    def objective(heights: np.ndarray) -> tuple[float, np.ndarray]:
        losses, errors = LogVariance().loss(
            (basis @ heights)[:, None], squares[:, None] + 1e-6, weights
        )
        return losses.sum() + heights @ smoothing @ heights / 2, errors[
            :, 0
        ] @ basis + smoothing @ heights

    return np.stack([knots, minimize(objective, np.zeros(len(knots)), max_iter=100, tol=1e-2).x])
