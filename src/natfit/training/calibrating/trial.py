"""Spending a blend's time where it pays: a candidate goes on only while it adds to the others."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from natfit.kernels.threads import at_most, map_threads
from natfit.training.calibrating.shares import blend_shares
from natfit.training.fitting.crossfit import Candidate, CrossFit
from natfit.training.progress import Progress

# In nats: the least that more work must gain for each row, and in all, where a useless member gains
# a quarter by chance. Higher bars save more time, and stop more members that still help a little.
_LEAST_ROW_GAIN, _LEAST_GAIN = 3e-4, 0.5
_AUDITION_ROWS = 1400  # Held out in one fold. Fewer are too noisy to turn a candidate away by.
# The share of the loss that a candidate must take off there, to be worth five times the work again.
_AUDITION_GAIN = 0.003
_AUDITION_TIME = 0.1  # For each, of what is left of a budget.


@dataclass
class Trial:
    """`rivals` are the pooled held-out outputs of the members that were fitted before."""

    crossfit: CrossFit
    rivals: np.ndarray
    best_gain: float = 0.0

    def earns(self, outputs: np.ndarray) -> bool:
        """Whether `outputs` lower the rivals' loss by clearly more than any offered before."""
        gain, before = self.gain(outputs)[0], self.best_gain
        self.best_gain = max(gain, before)
        return gain - before > max(_LEAST_ROW_GAIN * self.crossfit.truth[1].sum(), _LEAST_GAIN)

    def gain(self, outputs: np.ndarray) -> tuple[float, float]:
        """What `outputs` take off the rivals' loss, and that loss, in nats."""
        likelihood, base = self.crossfit.dataset.stated, self.crossfit.base
        (targets, weights), pair = self.crossfit.truth, np.array([self.rivals, outputs])
        shares = blend_shares(likelihood, base, pair, targets, weights)
        targets = targets if targets.ndim == 1 else targets.astype(np.float64)
        alone, together = (
            likelihood.loss(own, targets, weights)[0].sum()
            for own in (pair[0], base + np.tensordot(shares, pair - base, 1))
        )
        dispersion = likelihood.implied_dispersion(alone, weights.sum() * outputs.shape[1])
        return float((alone - together) / dispersion), float(alone / dispersion)


def turned_away(
    candidates: list[Candidate], crossfit: CrossFit, rivals: np.ndarray
) -> list[Candidate]:
    """Those that add too little to the `rivals` on the first fold, if that is large enough."""
    first = crossfit.folds[0]
    if len(first.test) < _AUDITION_ROWS or len(crossfit.folds) < 3:
        return []

    def fails(job: tuple[Candidate, np.random.Generator]) -> bool:
        alone = replace(crossfit, folds=[first], rng=job[1], final=False)
        trial, seconds = Trial(alone, rivals[: len(first.test)]), _AUDITION_TIME * alone.time_left()
        fitted = job[0].cross_fit(replace(alone, earns=trial.earns), Progress(), seconds)
        gain, loss = trial.gain(fitted.outputs)
        return gain < _AUDITION_GAIN * loss

    # On a device they take turns, because torch's first linear-algebra call is not thread-safe.
    with at_most(len(candidates) if crossfit.settings.device == "cpu" else 1):
        failed = map_threads(
            fails, zip(candidates, crossfit.rng.spawn(len(candidates)), strict=True)
        )
    return list(itertools.compress(candidates, failed))
