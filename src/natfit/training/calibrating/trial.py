"""Spending a blend's time where it pays: a candidate goes on only while it adds to the others."""

from dataclasses import dataclass

import numpy as np

from natfit.training.calibrating.shares import blend_shares
from natfit.training.fitting.crossfit import CrossFit

# In nats: the least that more work must gain for each row, and in all, where a useless member gains
# a quarter by chance. Higher bars save more time, and stop more members that still help a little.
_LEAST_ROW_GAIN, _LEAST_GAIN = 3e-4, 0.5


@dataclass
class Trial:
    """`rivals` are the pooled held-out outputs of the members that were fitted before."""

    crossfit: CrossFit
    rivals: np.ndarray
    best_gain: float = 0.0

    def earns(self, outputs: np.ndarray) -> bool:
        """Whether `outputs` lower the rivals' loss by clearly more than any offered before."""
        gain, before = self._gain(outputs), self.best_gain
        self.best_gain = max(gain, before)
        return gain - before > max(_LEAST_ROW_GAIN * self.crossfit.truth[1].sum(), _LEAST_GAIN)

    def _gain(self, outputs: np.ndarray) -> float:
        likelihood, base = self.crossfit.dataset.stated, self.crossfit.base
        (targets, weights), pair = self.crossfit.truth, np.array([self.rivals, outputs])
        shares = blend_shares(likelihood, base, pair, targets, weights)
        targets = targets if targets.ndim == 1 else targets.astype(np.float64)
        alone, together = (
            likelihood.loss(own, targets, weights)[0].sum()
            for own in (pair[0], base + np.tensordot(shares, pair - base, 1))
        )
        dispersion = likelihood.implied_dispersion(alone, weights.sum() * outputs.shape[1])
        return float((alone - together) / dispersion)
