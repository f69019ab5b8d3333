"""Keeping a regression's lesser members from straying on odd rows.

A member can earn its share on ordinary rows and still be far out on a few odd ones, whose squared
errors then outweigh all that it gained. Shares alone cannot tell the two kinds of row apart.
"""

import math
from typing import Any

import numpy as np

from natfit.predictor.calibrator import Tether
from natfit.training.calibrating.shares import base_of
from natfit.training.fitting.crossfit import CrossFit

# In standard deviations of the blend's error. From 2 to 3, the held-out loss hardly differed.
_REACH = 2.0
_LEAST_GAIN = 2.0  # In nats, so that chance alone seldom ties a blend.


def tether_for(crossfit: CrossFit, shares: np.ndarray, outputs: np.ndarray, rows: Any) -> Tether:
    """One to the leading member, if that clearly lowers the loss on the held-out `rows`."""
    likelihood, base = crossfit.dataset.stated, base_of(crossfit.base, rows)
    targets, weights = (own[rows] for own in crossfit.truth)
    if not likelihood.has_noise or not len(weights):
        return Tether()

    def pooled(tether: Tether) -> np.ndarray:
        return base + np.tensordot(shares, tether.held(outputs[:, rows]) - base, 1)

    free = pooled(Tether())
    loss = likelihood.loss(free, targets, weights)[0].sum()
    dispersion = float(likelihood.implied_dispersion(loss, weights.sum()))
    information = likelihood.fisher(free, weights).diagonal.sum() / weights.sum()
    tether = Tether((int(shares.argmax()),), _REACH * math.sqrt(dispersion / information))
    gain = (loss - likelihood.loss(pooled(tether), targets, weights)[0].sum()) / dispersion
    return tether if gain > _LEAST_GAIN else Tether()
