"""Choosing whether a blend models a target or its logarithm."""

import math
from dataclasses import replace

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
_LARGE_FOLD = 2000  # Held-out rows. Two such folds measure that gain as well as it is needed.


def with_better_transform(plain: CrossFit) -> CrossFit:
    """With the target's logarithm, if that clearly raises a quick network's held-out density."""
    dataset = plain.dataset.logged()
    if dataset is None or plain.time_left() <= 0:
        return plain
    logged = replace(plain, splitter=replace(plain.splitter, dataset=dataset))
    folds = plain.folds[: 2 if len(plain.folds[0].test) >= _LARGE_FOLD else None]
    scouts = replace(logged, folds=folds), replace(plain, folds=folds)
    gains, weights = np.subtract(*map(_scouted_densities, scouts)), scouts[1].truth[1]
    gain = np.average(gains, weights=weights)
    std_error = math.sqrt(np.average((gains - gain) ** 2, weights=weights) / len(gains))
    return logged if gain > _CLEAR_GAIN + std_error else plain


def _scouted_densities(crossfit: CrossFit) -> np.ndarray:
    """Each held-out row's log density, in the target's own units."""
    target, (targets, weights) = crossfit.dataset.target, crossfit.truth
    fitted = _SCOUT.cross_fit(crossfit, Progress(), _SCOUT_TIME * crossfit.time_left())
    means = fitted.outputs.astype(np.float64)
    noise = noise_by_output(means, targets - means, weights)
    variances = noise.variance * np.exp(noise.trend_at(means))
    logs = scaled_noise(targets - means, variances, weights).log_densities - np.log(target.scale)
    return (logs - (targets * target.scale + target.shift) * target.log)[:, 0]
