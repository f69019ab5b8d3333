"""The model that knows only each row's offset."""

from typing import Any

import numpy as np

from natfit.distributions import Distribution, Forecast
from natfit.model.likelihoods.base import Likelihood
from natfit.model.likelihoods.parametric import BASELINE_TOL, Outcomes, Parametric
from natfit.model.targets import Marginal, Target

# Fisher scoring, from a start that is seldom far off. All are round figures.
_MOST_STEPS, _LONGEST_STEP = 50, 2.0
_TOL = 1e-3  # On the scale of the outputs, whose usual spread is 1.


def constant_beside(
    likelihood: Likelihood, offsets: Any, targets: np.ndarray, weights: np.ndarray, count: int = 1
) -> np.ndarray:
    """The `count` outputs that fit best, if each row has the same plus its own of `offsets`."""
    constant = likelihood.constant_outputs(targets, weights, count)
    if offsets is None:
        return constant
    constant = constant - np.average(offsets, 0, weights)
    targets = targets if targets.ndim == 1 else targets.astype(np.float64)
    for _ in range(_MOST_STEPS):
        slope = likelihood.loss(constant + offsets, targets, weights)[1].sum()
        step = slope / (likelihood.fisher(constant + offsets, weights).diagonal.sum() + 1e-300)
        constant = constant - np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        if abs(step) < _TOL:
            break
    return constant


def marginal_beside(
    likelihood: Likelihood, offsets: Any, target: Target, truth: np.ndarray, weights: np.ndarray
) -> Marginal:
    """`likelihood.marginal`, for a baseline that knows the `offsets`, if there are any."""
    if offsets is None:
        return likelihood.marginal(target, truth, weights)
    used = weights > 0
    offsets, targets, weights = offsets[used], target.encode(truth[used]), weights[used]
    constant = constant_beside(likelihood, offsets, targets, weights)
    if isinstance(likelihood, Parametric):
        outcomes = Outcomes(constant + offsets, targets, weights)
        likelihood = likelihood.loosened().fitted(outcomes, BASELINE_TOL)[0]
    losses = likelihood.loss(constant + offsets, targets, weights)[0].sum(keepdims=True)
    noise = likelihood.implied_dispersion(losses.ravel(), weights.sum())
    return Marginal(constant, np.sqrt(noise), likelihood)


def baseline_beside(
    likelihood: Likelihood, offsets: Any, target: Target, marginal: Marginal, rows: int
) -> Distribution:
    if offsets is None:
        return likelihood.baseline(target, marginal, rows)
    assert marginal.std is not None
    forecast = Forecast(marginal.mean + offsets, dispersion=marginal.std**2)
    return marginal.likelihood.distribution(target, forecast)
