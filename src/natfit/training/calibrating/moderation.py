"""How far to trust a linear classifier's posterior variances.

Where classes are nearly separable the posterior is skewed: it reaches far toward larger weights,
and hardly at all toward smaller ones. A Gaussian is symmetric, so it doubts too much. Leave-one-out
predictions, which the posterior gives without refitting, show by how much.
"""

from functools import partial, reduce

import numpy as np

from natfit.data.rows import Block
from natfit.data.shards import add
from natfit.model.likelihoods.classes import LogitLikelihood
from natfit.objective.floors import TINY_DOUBLE
from natfit.objective.linalg import squared_lengths
from natfit.posterior.laplace import Laplace
from natfit.predictor import Chunk, NetworkMember
from natfit.tables.table import Table
from natfit.training.preparing.dataset import Dataset, spread

_STRENGTHS = np.array([1.0, 0.5, 0.25, 0.1, 0.03])  # Factors to try on the variances.
_LEAST_GAIN = 1.0  # In nats: what the rows must gain for Laplace's own answer to be set aside.
_ROWS = 1000  # Enough to choose among five factors.
_ROWS_PER_WEIGHT = 200  # With more, the variances are too small for the factor to matter.
# Of a row's curvature, once its own is taken out. It bounds one Newton step.
_LEAST_REMAINDER = 0.05


def moderation_for(
    dataset: Dataset, whole: NetworkMember, kept: NetworkMember, laplace: Laplace
) -> float:
    """The factor on the variances of `kept` that gives the least leave-one-out loss.

    `whole` is the same member with all of its covariance, from which the predictions come.
    """
    # An approximate form overstates the variances by about as much as it overcounts γ.
    scale = min(laplace.determined / (float(laplace.by_input[0].sum()) + TINY_DOUBLE), 1)
    scale, likelihood = 1.0 if laplace.curvature.exact else scale, dataset.stated
    if not isinstance(likelihood, LogitLikelihood):
        return scale
    if dataset.weight > _ROWS_PER_WEIGHT * laplace.determined:
        return scale
    rows = spread(dataset.used, _ROWS)
    sums = reduce(add, dataset.at(rows, partial(_left_out, likelihood, whole, kept, scale)))
    losses, (left_out_variance, kept_variance) = sums[:-2], sums[-2:]
    strength = float(_STRENGTHS[(losses + _LEAST_GAIN * (1 - _STRENGTHS)).argmin()])
    if type(kept.covariance) is type(whole.covariance) or not kept_variance:
        return scale * strength
    return strength * float(left_out_variance / kept_variance)


def _left_out(
    likelihood: LogitLikelihood,
    whole: NetworkMember,
    kept: NetworkMember,
    scale: float,
    part: Block[Table],
    rows: np.ndarray,
) -> np.ndarray:
    """The loss at each strength, and then the sums of the two kinds of variance."""
    targets = part.targets[rows]
    hard = targets.ndim == 1 or (targets.shape[1] == 1 and not (targets * (1 - targets)).any())
    if not hard or not len(rows):
        return np.zeros(len(_STRENGTHS) + 2)
    targets = targets if targets.ndim == 1 else targets.astype(np.float64)
    chunk = Chunk(part.inputs.take(rows), np.arange(len(rows)), np.empty(0), np.float64)
    outputs, variance = whole.posterior(chunk)
    direction = likelihood.odds_direction(outputs, targets)
    errors = -np.expm1(-likelihood.loss(outputs, targets, None)[0]).reshape(-1, 1)
    # Undo one Newton step's worth of the row's own pull, on the log odds of its own class.
    variances = scale * variance(direction)[:, None]
    variances /= np.maximum(1 - variances * errors * (1 - errors), _LEAST_REMAINDER)
    logits = outputs - variances * errors * direction / squared_lengths(direction)[:, None]
    weights = np.ones(len(rows)) if part.weights is None else part.weights[rows]
    trials = likelihood.moderate(logits, _STRENGTHS[:, None, None] * variances)
    repeated = np.concatenate([targets] * len(_STRENGTHS))
    losses = likelihood.loss(trials.reshape(len(repeated), -1), repeated, None)[0]
    losses = losses.reshape(len(_STRENGTHS), -1) @ weights
    diagonal = type(kept.covariance) is not type(whole.covariance)
    own = weights @ kept.posterior(chunk)[1](direction) if diagonal else 0
    return np.array([*losses, weights @ variances[:, 0], own])
