"""The shares of a blend's members, which for one member are a temperature."""

from typing import Any

import numpy as np

from natfit.model.likelihoods import Likelihood
from natfit.optimize import minimize

_PULL = 4.0  # The prior's precision around equal shares, which steadies a small table.
_MOST_ENTRIES = 1 << 19  # Held-out outputs of each member. A few shares need no more.


def base_of(base: np.ndarray, rows: Any) -> np.ndarray:
    """The base outputs of `rows`. They differ between rows only where there are offsets."""
    return base if base.ndim == 1 else base[rows]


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
    base = base_of(base, rows)
    moves, count = outputs[:, rows].astype(np.float64) - base, len(outputs)
    targets, weights = np.ascontiguousarray(targets[rows]), np.ascontiguousarray(weights[rows])
    targets = targets if targets.ndim == 1 else targets.astype(np.float64)
    if likelihood.has_noise:
        losses = likelihood.loss(base + moves.mean(axis=0), targets, weights)[0]
        weights = weights / (
            likelihood.implied_dispersion(losses.sum(), weights.sum() * base.shape[-1]) + 1e-12
        )
    moves = moves.reshape(count, -1)

    def objective(roots: np.ndarray) -> tuple[float, np.ndarray]:
        shares = roots**2
        pooled = base + (shares @ moves).reshape(len(targets), -1)
        losses, errors = likelihood.loss(pooled, targets, weights)
        excess = shares - 1 / count
        slopes = moves @ errors.ravel() + _PULL * excess
        return losses.sum() + _PULL / 2 * excess @ excess, 2 * roots * slopes

    return minimize(objective, np.full(count, count**-0.5), max_iter=60, tol=1e-2).x ** 2
