"""What the evidence found for each term that has a prior of its own."""

from collections.abc import Iterator

import numpy as np

from natfit.arrays import Array, to_numpy
from natfit.objective.objective import Objective
from natfit.posterior.laplace import Laplace
from natfit.posterior.term_priors import TermDecay, TermPrior, of_eigenvalues
from natfit.predictor.records import TermFit
from natfit.tables.encoding import Encoding
from natfit.tables.features import FeatureMap
from natfit.tables.placing import term_features
from natfit.tables.terms import Smooth

_ROUNDED_UP = 0.05  # Effective degrees of freedom this far past a whole number test one more.


def term_fits(
    encoding: Encoding,
    features: FeatureMap,
    decay: TermDecay,
    objective: Objective,
    weights: Array,
    laplace: Laplace,
) -> Iterator[TermFit]:
    places = term_features(encoding, features)
    priors = {own.term: own for own in decay.terms if own.term is not None}
    for index, prior in priors.items():
        if prior.by_level:
            yield _random(index, prior)
        elif isinstance(term := encoding.terms[index], Smooth):
            yield _smooth(index, places[index][: term.size], objective, weights, laplace)
        else:
            yield TermFit(index)


def _random(index: int, prior: TermPrior) -> TermFit:
    def variances(logs: np.ndarray) -> np.ndarray:  # They come from the largest down.
        return np.exp(-logs) * (np.arange(len(logs)) < len(logs) - prior.at_zero)

    return TermFit(index, covariance=of_eigenvalues(variances, prior.logs))


def _smooth(
    index: int, places: np.ndarray, objective: Objective, fitted: Array, laplace: Laplace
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
    statistic = np.sum((vectors[:, -rank:].T @ weights) ** 2 / values[-rank:, None])
    rank, left = rank * outputs, max(objective.rows.weight - laplace.determined / outputs - 1, 1)
    with_noise = objective.model.likelihood.has_noise
    p_value = fdtrc(rank, left, statistic / rank) if with_noise else chdtrc(rank, statistic)
    return TermFit(index, freedom=float(np.trace(smoother)) * outputs, p_value=float(p_value))
