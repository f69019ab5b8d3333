"""How far to trust a linear classifier's posterior variances.

Where classes are nearly separable the posterior is skewed: it reaches far toward larger weights,
and hardly at all toward smaller ones. A Gaussian is symmetric, so it doubts too much. Leave-one-out
predictions, which the posterior gives without refitting, show by how much.
"""

from functools import partial

import numpy as np

from natfit.model.likelihoods import Categorical
from natfit.posterior.predictive import moderate, odds_direction
from natfit.predictor.member import Member
from natfit.training.dataset import Dataset, Part, sample

_STRENGTHS = np.array([1.0, 0.5, 0.25, 0.1, 0.03])
_RELUCTANCE = 3.0  # In nats: what the rows must gain for Laplace's own answer to be set aside.
_ROWS = 1000


def moderation_for(dataset: Dataset, member: Member) -> float:
    """The factor on the variances that gives the least leave-one-out loss."""
    # With many rows for each weight the variances are small, and the Gaussian is good.
    if dataset.weight > 200 * member.facts["effective_parameters"]:
        return 1.0
    rows = sample(dataset.used, _ROWS, np.random.default_rng(0))
    losses = sum(dataset.at(rows, partial(_left_out_losses, member)))
    return float(_STRENGTHS[np.argmin(losses + _RELUCTANCE * (1 - _STRENGTHS))])


def _left_out_losses(member: Member, part: Part, rows: np.ndarray) -> np.ndarray:
    targets = part.targets[rows]
    hard = targets.ndim == 1 or (targets.shape[1] == 1 and np.isin(targets, (0, 1)).all())
    if not hard or not len(rows):
        return np.zeros(len(_STRENGTHS))
    trace = member.forward(member.features(part.table, rows, np.float64), np.empty(0))
    if targets.ndim == 1:
        direction = odds_direction(trace.outputs, targets)
        losses = Categorical().loss(trace.outputs, targets, None)[0]
        margins = -np.log(np.expm1(np.clip(losses, 1e-300, 700)))
    else:
        direction = 2.0 * targets - 1
        margins = (direction * trace.outputs)[:, 0]
    # Undo one Newton step's worth of the row's own pull, on the log odds of its own class.
    variances, misses = member.variance(trace, direction), 0.5 - 0.5 * np.tanh(margins / 2)
    variances /= np.maximum(1 - variances * misses * (1 - misses), 0.05)
    margins = moderate(margins - variances * misses, _STRENGTHS[:, None] * variances)
    losses = np.logaddexp(0, -margins)
    return losses.sum(axis=1) if part.weights is None else losses @ part.weights[rows]
