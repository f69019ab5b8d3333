"""Spending a blend's time where it pays: a candidate goes on only while it adds to the others."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from natfit.kernels.threads import at_most, map_threads
from natfit.training.calibrating.shares import blend_shares
from natfit.training.fitting.crossfit import Candidate, CrossFit
from natfit.training.progress import Progress

# In nats: the least that more work must gain for each row, and in all, where a useless member gains
# a quarter by chance. Higher bars save more time, and stop more members that still help a little.
_LEAST_ROW_GAIN, _LEAST_GAIN = 3e-4, 0.5
_AUDITION_ROWS = 1400  # Held out in one fold. Fewer are too noisy to turn a candidate away by.
# The share of the loss that a candidate must take off there, to be worth the other folds' work.
# On a smaller fold that work is less and the gain is harder to see, so the bar falls in proportion.
_AUDITION_GAIN, _FULL_BAR_ROWS = 0.003, 5000
_AUDITION_TIME = 0.1  # For each, of what is left of a budget.


class Joined(NamedTuple):
    """A candidate `pooled` with its rivals takes `gain` off their `loss`. Both are in nats."""

    pooled: np.ndarray
    gain: float
    loss: float


@dataclass
class Trial:
    """`rivals` are the pooled held-out outputs of the members that were fitted before."""

    crossfit: CrossFit
    rivals: np.ndarray
    best_gain: float = 0.0

    def earns(self, outputs: np.ndarray) -> bool:
        """Whether `outputs` lower the rivals' loss by clearly more than any offered before."""
        gain, before = self.joined(outputs).gain, self.best_gain
        self.best_gain = max(gain, before)
        return gain - before > max(_LEAST_ROW_GAIN * self.crossfit.truth[1].sum(), _LEAST_GAIN)

    def joined(self, outputs: np.ndarray) -> Joined:
        likelihood, base = self.crossfit.dataset.stated, self.crossfit.base
        (targets, weights), pair = self.crossfit.truth, np.array([self.rivals, outputs])
        shares = blend_shares(likelihood, base, pair, targets, weights)
        pooled = base + np.tensordot(shares, pair - base, 1)
        targets = targets if targets.ndim == 1 else targets.astype(np.float64)
        alone, together = (
            likelihood.loss(own, targets, weights)[0].sum() for own in (pair[0], pooled)
        )
        dispersion = likelihood.implied_dispersion(alone, weights.sum() * outputs.shape[1])
        return Joined(pooled, float((alone - together) / dispersion), float(alone / dispersion))


def turned_away(
    candidates: list[Candidate], crossfit: CrossFit, rivals: np.ndarray
) -> list[Candidate]:
    """Those that add too little on the first fold, if that is large enough to tell.

    The best joins the `rivals` first, so that one which only repeats it is turned away.
    """
    first = crossfit.folds[0]
    if len(first.test) < _AUDITION_ROWS or len(crossfit.folds) < 3:
        return []
    alone, rivals = replace(crossfit, folds=[first], final=False), rivals[: len(first.test)]

    def auditioned(job: tuple[Candidate, np.random.Generator]) -> np.ndarray:
        own = replace(alone, rng=job[1], earns=Trial(alone, rivals).earns)
        return job[0].cross_fit(own, Progress(), _AUDITION_TIME * alone.time_left()).outputs

    # On a device they take turns, because torch's first linear-algebra call is not thread-safe.
    with at_most(len(candidates) if crossfit.settings.device == "cpu" else 1):
        jobs = zip(candidates, crossfit.rng.spawn(len(candidates)), strict=True)
        waiting = dict(enumerate(map_threads(auditioned, jobs)))
    bar = _AUDITION_GAIN * min(len(first.test) / _FULL_BAR_ROWS, 1)
    while waiting:
        each = {at: Trial(alone, rivals).joined(outputs) for at, outputs in waiting.items()}
        best = max(each, key=lambda at: each[at].gain)
        if each[best].gain < bar * each[best].loss:
            break
        rivals = each[best].pooled
        del waiting[best]
    return [candidates[at] for at in waiting]
