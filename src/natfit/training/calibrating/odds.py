"""The size of a classifier's uncertainty, from how much better it does on rows that it saw.

That optimism, summed over the rows, is the model's degrees of freedom. It is also the sum of each
row's Fisher information times the variance of its outputs, so it shows how large that variance is.
"""

import numpy as np

from natfit.distributions import Forecast
from natfit.predictor import Predictor
from natfit.predictor.odds import OddsVariance
from natfit.training.preparing.dataset import Dataset

_MOST_ROWS = 5000  # Each is compared with itself, so the difference in loss is steady.
# The rest trade width for safety, and were chosen by the coverage of simulated probabilities.
# On few rows the optimism can vanish by chance, so it is at least this multiple of the divergence
# between the two fits, which share most of their rows.
_DIVERGENCE = 2.0
_LEAST_FREEDOM = 3.0  # For each output. A fit that found nothing could have missed this much.
# The share of the optimism that is error common to a blend's members, which their spread misses.
_COMMON = 0.5
_BIAS = 2.0  # A network that was stopped early errs by more than its variance.


def with_odds(
    predictor: Predictor,
    dataset: Dataset,
    rows: np.ndarray,
    outputs: np.ndarray,
    determined: float | None = None,
) -> Predictor:
    """`outputs` are for `rows`, from fits like `predictor` that never saw them.

    A lone member that has a posterior says how many parameters it takes to be `determined`.
    """
    if predictor.classes is None:
        return predictor
    some = np.argsort(rows)[:: len(rows) // _MOST_ROWS + 1]
    (targets, weights), likelihood = dataset.truth(rows[some]), predictor.likelihood
    unseen, seen = outputs[some], dataset.predict(rows[some], predictor.outputs)
    truth = dataset.target.decode(targets)
    on_unseen, on_seen = (predictor.distribution(Forecast(own)) for own in (unseen, seen))
    optimism = on_unseen.loss(truth, weights) - on_seen.loss(truth, weights)
    free = dataset.outputs - likelihood.shift_invariant
    chances = on_unseen.probabilities
    moved = on_seen.probabilities - chances, on_seen.log_probabilities - on_unseen.log_probabilities
    divergence = np.average(np.vecdot(*moved), weights=weights)
    freedom = max(max(optimism, _DIVERGENCE * divergence) * dataset.weight, _LEAST_FREEDOM * free)
    typical = float(freedom / _information(dataset, chances, weights))
    if determined:
        return predictor.calibrated(odds=OddsVariance(min(_BIAS * freedom / determined, 1.0)))
    common = _COMMON if len(predictor.members) > 1 else 1.0
    return predictor.calibrated(odds=OddsVariance(0.0, common * typical))


def with_least_odds(predictor: Predictor, dataset: Dataset, determined: float) -> Predictor:
    """For a linear model, whose prior the evidence may have closed on a signal that is weak.

    Its posterior also leaves out any cut points that let one output stand for many classes.
    """
    if predictor.classes is None:
        return predictor
    free = dataset.outputs - predictor.likelihood.shift_invariant
    inputs = predictor.only_member.network.inputs - 1
    missing = max(min(_LEAST_FREEDOM, inputs) * free - determined, 0)
    missing += max(len(predictor.classes) - 1 - free, 0)
    if not missing:
        return predictor.calibrated(odds=OddsVariance())
    chances = predictor.distribution(Forecast(dataset.target.base[None])).probabilities
    return predictor.calibrated(odds=OddsVariance(floor=missing / _information(dataset, chances)))


def _information(dataset: Dataset, chances: np.ndarray, weights: np.ndarray | None = None) -> float:
    """All the rows' Fisher information about log odds, from the `chances` of some."""
    each = np.average((chances * (1 - chances)).sum(axis=1), weights=weights) + 1e-12
    # One class's log odds follow from the others', unless a row can have several.
    return float(dataset.weight * each * (1 - dataset.target.is_single / chances.shape[1]))
