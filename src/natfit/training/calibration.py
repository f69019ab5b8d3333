"""Fitting a few numbers to held-out predictions: a blend's shares, and the shape of the noise."""

import numpy as np

from natfit.model.likelihoods import Likelihood
from natfit.optimize import minimize
from natfit.posterior.predictive import NoiseShape

_PULL = 4.0  # The prior's precision around equal shares, which steadies a small table.
_MOST_ENTRIES = 1 << 19


def blend_shares(
    likelihood: Likelihood,
    base: np.ndarray,
    outputs: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """The shares s ≥ 0 for which base + Σ s·(outputs − base) has the least loss.

    They need not sum to 1: their sum is the inverse of a temperature.
    """
    rows = slice(None, None, outputs[0].size // _MOST_ENTRIES + 1)
    moves, count = outputs[:, rows].astype(np.float64) - base, len(outputs)
    targets, weights = np.ascontiguousarray(targets[rows]), np.ascontiguousarray(weights[rows])
    targets = targets if targets.ndim == 1 else targets.astype(np.float64)
    if likelihood.has_noise:
        noise = np.average((moves.mean(axis=0) - targets) ** 2, 0, weights).mean()
        weights = weights / (noise + 1e-12)
    moves = moves.reshape(count, -1)

    def objective(roots: np.ndarray) -> tuple[float, np.ndarray]:
        shares = roots**2
        pooled = base + (shares @ moves).reshape(len(targets), -1)
        losses, errors = likelihood.loss(pooled, targets, weights)
        excess = shares - 1 / count
        slopes = moves @ errors.ravel() + _PULL * excess
        return losses.sum() + _PULL / 2 * excess @ excess, 2 * roots * slopes

    return minimize(objective, np.full(count, count**-0.5), max_iter=60, tol=1e-2).x ** 2


def noise_shape(
    residuals: np.ndarray, weights: np.ndarray, rungs: int = 6
) -> tuple[NoiseShape, float]:
    """The mixture of Gaussians that fits standardised `residuals`, and its variance.

    The spreads are a fixed ladder and only their shares are fitted, so none can collapse onto
    residuals that happen to be zero. Fewer `rungs` leave out the widest.
    """
    squares, weights = residuals.ravel() ** 2, np.repeat(weights, residuals.shape[1])
    variances = (np.average(squares, weights=weights) + 1e-30) * 3.0 ** np.arange(-2, rungs - 2)
    logs = -0.5 * (squares[:, None] / variances + np.log(variances))
    densities = np.exp(logs - logs.max(axis=1, keepdims=True))
    # A few imagined rows keep a small table's noise near Gaussian, with a little in the tails.
    imagined = np.array([0.2, 1, 6, 1, 0.2, 0.02])[:rungs]
    shares = imagined / imagined.sum()
    for _ in range(100):
        counts = imagined + shares * ((weights / (densities @ shares)) @ densities)
        shares = counts / counts.sum()
    variance = float(shares @ variances)
    spreads = np.sqrt(variances / variance)
    return NoiseShape(tuple(shares.tolist()), tuple(spreads.tolist())), variance
