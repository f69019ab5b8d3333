"""MacKay's updates for a network, made between epochs from the curvature that training keeps."""

import numpy as np

from natfit.arrays import Array, like, to_numpy
from natfit.model.prior import Prior
from natfit.objective.curvature import Curvature
from natfit.posterior import evidence

TUNE = dict(inflate=1.0, step=3.0, hyper=0.0, hidden_inflate=1.0, power=1.0)
_RANGE = (1e-8, 1e7)


def revised(
    prior: Prior, weights: Array, curvature: Curvature, noise: float, mode: str, columns: np.ndarray
) -> Prior:
    """The prior after one update λ ← γ / (β‖w‖²), for each group of weights.

    "evidence" has one group. Otherwise each later layer is a group, and so are the weights that
    leave each column of X, which `columns` gives for each input.
    """
    model = curvature.model
    counts = np.concatenate(evidence.determined(model, prior, curvature.covariance(prior)))
    layers = model.network.split(weights)
    squares = np.concatenate([to_numpy((matrix * matrix).sum(axis=1)) for matrix in layers]) / noise
    old = np.concatenate([to_numpy(precision) for precision in prior.precisions])
    sizes, penalised = [len(matrix) for matrix in layers], old > 0
    later = np.repeat(np.arange(1, len(sizes)), sizes[1:])
    groups = np.append(columns, columns.max() + later) * (mode != "evidence")
    totals = (
        np.bincount(groups, values * penalised)[groups] + 1e-30 for values in (counts, squares)
    )
    new = np.divide(*totals)
    if mode == "auto":
        first = slice(0, sizes[0] - 1)
        pooled = counts[first].sum() / (squares[first].sum() + 1e-30) + 1e-30
        new[first] = pooled * (new[first] / pooled) ** TUNE["power"]
        new[: sizes[0]] *= TUNE["inflate"]
        new[sizes[0] :] *= TUNE["hidden_inflate"]
    # The weights are still on their way, so λ may only go a little way ahead of them.
    new = np.clip(np.clip(new, old / TUNE["step"], old * TUNE["step"]), *_RANGE) * penalised
    return Prior(
        model.network, [like(own, weights) for own in np.split(new, np.cumsum(sizes)[:-1])]
    )


def typical(prior: Prior, weights: Array) -> float:
    """The one λ that would put the same penalty on these weights."""
    penalised = weights * (prior.diagonal > 0)
    return 2 * float(prior.penalty(weights)[0]) / (float(penalised @ penalised) + 1e-30)
