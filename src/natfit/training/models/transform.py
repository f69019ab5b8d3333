"""Choosing whether a blend models a target or its logarithm."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from natfit.training.calibrating.noise import noise_by_output, scaled_noise
from natfit.training.fitting.crossfit import CrossFit
from natfit.training.fitting.design import NetworkSpec
from natfit.training.members.networks import Networks
from natfit.training.progress import Progress

_SCOUT = Networks(NetworkSpec((32, 32), effort=0.4, all_rows=False))  # Quick, and good enough.
_SCOUT_TIME = 0.1  # Its share of what is left of a budget.
# In nats for each row. A smaller gain does not pay for fitting the mean only indirectly.
_CLEAR_GAIN = 0.05
# Two folds settle the matter if they hold so many rows, or put the gain so many standard errors
# from that bar. Otherwise the rest are tried too.
_ENOUGH_ROWS, _ENOUGH_ERRORS = 4000, 3


def with_better_transform(plain: CrossFit) -> CrossFit:
    """With the target's logarithm, if that clearly raises a quick network's held-out density."""
    dataset = plain.dataset.logged()
    if dataset is None or plain.time_left() <= 0:
        return plain
    logged = replace(plain, splitter=replace(plain.splitter, dataset=dataset))
    outputs: tuple[list[np.ndarray], ...] = [], []
    for start, stop in pairwise(sorted({0, min(2, len(plain.folds)), len(plain.folds)})):
        densities = []
        for crossfit, own in zip((logged, plain), outputs, strict=True):
            some = replace(crossfit, folds=plain.folds[start:stop])
            own.append(_SCOUT.cross_fit(some, Progress(), _SCOUT_TIME * some.time_left()).outputs)
            tested = replace(crossfit, folds=plain.folds[:stop])
            densities.append(_densities(tested, np.concatenate(own, dtype=np.float64)))
        gains, weights = np.subtract(*densities), tested.truth[1]
        gain = np.average(gains, weights=weights)
        std_error = math.sqrt(np.average((gains - gain) ** 2, weights=weights) / len(gains))
        if len(gains) >= _ENOUGH_ROWS or abs(gain - _CLEAR_GAIN) > _ENOUGH_ERRORS * std_error:
            break
    return logged if gain > _CLEAR_GAIN + std_error else plain


def _densities(crossfit: CrossFit, means: np.ndarray) -> np.ndarray:
    """Each held-out row's log density around its mean, in the target's own units."""
    target, (targets, weights) = crossfit.dataset.target, crossfit.truth
    noise = noise_by_output(means, targets - means, weights)
    variances = noise.variance * np.exp(noise.trend_at(means))
    logs = scaled_noise(targets - means, variances, weights).log_densities - np.log(target.scale)
    return (logs - (targets * target.scale + target.shift) * target.log)[:, 0]
