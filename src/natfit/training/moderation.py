"""How far to trust a linear classifier's posterior variances.

Where classes are nearly separable the posterior is skewed: it reaches far toward larger weights,
and hardly at all toward smaller ones. A Gaussian is symmetric, so it doubts too much. Leave-one-out
predictions, which the posterior gives without refitting, show by how much.
"""

from functools import partial

import numpy as np

from natfit.model.likelihoods import Bernoulli, Categorical, Likelihood
from natfit.objective.linalg import squared_lengths
from natfit.posterior.laplace import Laplace
from natfit.posterior.predictive import moderate, odds_direction
from natfit.predictor.member import Member
from natfit.training.dataset import Dataset, Part, sample

_STRENGTHS = np.array([1.0, 0.5, 0.25, 0.1, 0.03])
_RELUCTANCE = 1.0  # In nats: what the rows must gain for Laplace's own answer to be set aside.
_ROWS = 1000


def moderation_for(dataset: Dataset, member: Member, laplace: Laplace) -> float:
    """The factor on the variances that gives the least leave-one-out loss."""
    # An approximate form overstates the variances by about as much as it overcounts γ.
    scale = min(laplace.determined / (float(laplace.by_input[0].sum()) + 1e-300), 1)
    scale = 1.0 if laplace.curvature.exact else scale
    # With many rows for each weight the variances are small, and the Gaussian is good.
    if dataset.weight > 200 * laplace.determined:
        return scale
    rows = sample(dataset.used, _ROWS, np.random.default_rng(0))
    losses = sum(dataset.at(rows, partial(_left_out_losses, member, scale)))
    return scale * float(_STRENGTHS[np.argmin(losses + _RELUCTANCE * (1 - _STRENGTHS))])


def _left_out_losses(member: Member, scale: float, part: Part, rows: np.ndarray) -> np.ndarray:
    targets = part.targets[rows]
    hard = targets.ndim == 1 or (targets.shape[1] == 1 and np.isin(targets, (0, 1)).all())
    if not hard or not len(rows):
        return np.zeros(len(_STRENGTHS))
    trace = member.forward(member.features(part.table, rows, np.float64), np.empty(0))
    likelihood: Likelihood = Categorical() if targets.ndim == 1 else Bernoulli()
    if targets.ndim == 1:
        direction = odds_direction(trace.outputs, targets)
    else:
        targets = targets.astype(np.float64)
        direction = 2 * targets - 1
    misses = -np.expm1(-likelihood.loss(trace.outputs, targets, None)[0]).reshape(-1, 1)
    # Undo one Newton step's worth of the row's own pull, on the log odds of its own class.
    variances = scale * member.variance(trace, direction)[:, None]
    variances /= np.maximum(1 - variances * misses * (1 - misses), 0.05)
    logits = trace.outputs - variances * misses * direction / squared_lengths(direction)[:, None]
    weights = None if part.weights is None else part.weights[rows]
    trials = (moderate(logits, strength * variances) for strength in _STRENGTHS)
    return np.array([likelihood.loss(trial, targets, weights)[0].sum() for trial in trials])
