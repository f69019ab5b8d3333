"""What the evidence found for each term that has a prior of its own."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from natfit.arrays import Array, double, to_numpy
from natfit.data.rows import Batch
from natfit.objective.floors import TINY_DOUBLE
from natfit.objective.model import Model
from natfit.objective.objective import Objective
from natfit.posterior.laplace import Laplace
from natfit.posterior.term_priors import TermDecay, TermPrior, of_eigenvalues
from natfit.predictor.records import TermFit
from natfit.tables.features import FeatureMap
from natfit.tables.placing import term_features
from natfit.tables.terms import Smooth
from natfit.training.preparing.dataset import Dataset

_ROUNDED_UP = 0.05  # Effective degrees of freedom this far past a whole number test one more.


def term_fits(
    dataset: Dataset,
    features: FeatureMap,
    decay: TermDecay,
    objective: Objective,
    weights: Array,
    laplace: Laplace,
    is_robust: bool,
) -> Iterator[TermFit]:
    """`is_robust` says not to trust the likelihood for the variance of the target."""
    encoding, first = dataset.encoding, features.numeric_width
    places, sparse = term_features(encoding, features), np.arange(len(features.sparse_scales))
    fixed = sparse[(encoding.factors() >= 0) & decay.shared[first + sparse]]
    shares = dataset.statistics.filled[fixed] / dataset.weight * features.sparse_scales[fixed]
    priors = {own.term: own for own in decay.terms if own.term is not None}
    is_quasi = is_robust and not all(own.by_level for own in priors.values())
    overdispersion = _overdispersion(objective, weights, laplace) if is_quasi else 1.0
    for index, prior in priors.items():
        if prior.by_level:
            yield _random(index, prior)
        elif isinstance(term := encoding.terms[index], Smooth):
            own = places[index][: term.size]
            smooth = _smooth(index, own, objective, weights, laplace, overdispersion)
            yield replace(smooth, levels=first + fixed, shares=shares)
        else:
            yield TermFit(index)


def _overdispersion(objective: Objective, weights: Array, laplace: Laplace) -> float:
    """Pearson's estimate of how much more the rows vary than the fit assumed, if they do."""
    total = float(objective.sum(partial(_pearson_squares, objective.model, weights)))
    freedom = max(objective.rows.weight - laplace.determined - 1, 1)
    return max(total / freedom / float(laplace.noise[0]), 1.0)


def _pearson_squares(model: Model, weights: Array, batch: Batch) -> Array:
    outputs = model.outputs(weights, batch)
    errors = model.likelihood.loss(outputs, batch.targets, batch.weights)[1]
    information = model.likelihood.fisher(outputs, batch.weights).diagonal
    return (double(errors) ** 2 / (double(information) + TINY_DOUBLE)).sum()


def _random(index: int, prior: TermPrior) -> TermFit:
    def variances(logs: np.ndarray) -> np.ndarray:  # They come from the largest down.
        return np.exp(-logs) * (np.arange(len(logs)) < len(logs) - prior.at_zero)

    return TermFit(index, covariance=of_eigenvalues(variances, prior.logs))


def _smooth(
    index: int,
    places: np.ndarray,
    objective: Objective,
    fitted: Array,
    laplace: Laplace,
    overdispersion: float,
) -> TermFit:
    """Wood's test, with a whole number as its rank: the weights' best-determined directions."""
    from scipy.special import chdtrc, fdtrc

    own, outputs = places[places >= 0], objective.model.free_outputs
    first, second = (side.ravel() for side in np.meshgrid(own, own))
    covariance = laplace.covariance.between(first, second).reshape(len(own), -1) / outputs  # type: ignore[union-attr]
    smoother = np.eye(len(own)) - covariance * to_numpy(objective.prior.precisions[0])[own]
    rank = 2 * np.trace(smoother) - np.trace(smoother @ smoother)
    rank = int(np.clip(np.ceil(rank - _ROUNDED_UP), 1, len(own)))
    values, vectors = np.linalg.eigh(covariance)
    weights = to_numpy(fitted).reshape(objective.model.network.shapes[0])[own] / laplace.noise**0.5
    statistic = (
        np.sum((vectors[:, -rank:].T @ weights) ** 2 / values[-rank:, None]) / overdispersion
    )
    rank, left = rank * outputs, max(objective.rows.weight - laplace.determined / outputs - 1, 1)
    with_noise = objective.model.likelihood.has_noise
    p_value = fdtrc(rank, left, statistic / rank) if with_noise else chdtrc(rank, statistic)
    freedom = float(np.trace(smoother)) * outputs
    return TermFit(index, None, freedom, float(p_value), overdispersion)
