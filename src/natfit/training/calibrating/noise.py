"""The size and the shape of a regression's noise, from held-out residuals."""

from typing import NamedTuple

import numpy as np

from natfit.distributions import NoiseShape
from natfit.model.likelihoods import LogVariance
from natfit.optimize import minimize
from natfit.predictor.calibrator import Noise

# The mixture's variances are powers of this, from a ninth of the residuals' up. A finer ladder
# would fit no better, since neighbouring Gaussians already blend into each other.
_RUNG = 3.0
# A few imagined rows on each rung keep a small table's noise near Gaussian, with a little in the
# tails. Real rows soon outweigh them.
_IMAGINED_ROWS = np.array([0.2, 1, 6, 1, 0.2, 0.02])
_EM_STEPS = 100
_KNOTS = (0.01, 0.25, 0.5, 0.75, 0.99)  # Quantiles of the prediction.
_SMOOTHING = 10  # The prior precision of a step in the log variance from one knot to the next.
_RIDGE = 0.01  # A weak pull of each knot toward the overall level, for knots with few rows.


class ScaledNoise(NamedTuple):
    shape: NoiseShape
    factor: float  # On the variances that were proposed.
    log_densities: np.ndarray  # Of the residuals.


def scaled_noise(
    residuals: np.ndarray, variances: np.ndarray, weights: np.ndarray, rungs: int | None = None
) -> ScaledNoise:
    """The mixture of Gaussians that fits `residuals`, whose `variances` are known up to a factor.

    The spreads are a fixed ladder and only their shares are fitted, so none can collapse onto
    residuals that happen to be zero. Fewer `rungs` leave out the widest.
    """
    squares = (residuals / np.sqrt(variances)).ravel() ** 2
    weights, imagined = np.repeat(weights, residuals.shape[1]), _IMAGINED_ROWS[:rungs]
    ladder = (np.average(squares, weights=weights) + 1e-30) * _RUNG ** (
        np.arange(len(imagined)) - 2
    )
    logs = -0.5 * (squares[:, None] / ladder + np.log(ladder))
    densities = np.exp(logs - logs.max(axis=1, keepdims=True))
    shares = imagined / imagined.sum()
    for _ in range(_EM_STEPS):
        counts = imagined + shares * ((weights / (densities @ shares)) @ densities)
        shares = counts / counts.sum()
    factor = float(shares @ ladder)
    shape = NoiseShape(tuple(shares.tolist()), tuple(np.sqrt(ladder / factor).tolist()))
    spreads = np.sqrt(factor * variances)
    return ScaledNoise(shape, factor, shape.log_density(residuals / spreads) - np.log(spreads))


def noise_by_output(outputs: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> Noise:
    """Noise whose log variance is a broken line in the prediction."""
    level = np.average(residuals**2, 0, weights) + 1e-24
    squares, knots = residuals**2 / level, np.unique(np.quantile(outputs, _KNOTS))
    basis = np.stack([np.interp(outputs[:, 0], knots, unit) for unit in np.eye(len(knots))], axis=1)
    steps = np.diff(np.eye(len(knots)), axis=0)
    smoothing = _SMOOTHING * steps.T @ steps + _RIDGE * np.eye(len(knots))

    def objective(heights: np.ndarray) -> tuple[float, np.ndarray]:
        logs, pull = basis @ heights, smoothing @ heights
        losses, errors = LogVariance().loss(logs[:, None], squares + 1e-6, weights)
        return losses.sum() + heights @ pull / 2, errors[:, 0] @ basis + pull

    heights = minimize(objective, np.zeros(len(knots)), max_iter=100, tol=1e-2).x
    return Noise(level, trend=np.stack([knots, heights]))
