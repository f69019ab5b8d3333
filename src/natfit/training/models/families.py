"""`loss="auto"` for a linear model or one network: a named family, chosen by held-out CRPS."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from natfit.data.shards import Shards
from natfit.distributions import Forecast
from natfit.distributions.support import Support
from natfit.predictor import Predictor
from natfit.training.models.text_scores import as_read_by
from natfit.training.preparing.dataset import Dataset, sample
from natfit.training.preparing.examples import Examples
from natfit.training.preparing.support import support_of
from natfit.training.preparing.targets import learn_target
from natfit.training.settings import Settings
from natfit.training.splitting.counts import with_counts_shared
from natfit.training.splitting.folds import FEW_ROWS, Splitter

_FOLDS = 3  # Each family is fitted to each, and only their ranking matters.
_MOST_TRAINED, _MOST_SCORED = 20_000, 5000  # Rows. Families that these cannot part are alike.
_SLIGHT = 0.001  # A share of the CRPS that is not worth a further parameter, however sure it is.

Fit = Callable[[Splitter, Settings], Predictor]


def with_best_family(
    examples: Shards[Examples], splitter: Splitter, settings: Settings, fit: Fit
) -> Splitter:
    """The simplest family that comes within a standard error of the best."""
    if splitter.dataset.outputs > 1:
        return splitter
    candidates, encoding = [], splitter.dataset.encoding
    for name in _families(support_of(examples)):
        try:
            learnt = learn_target(examples, replace(settings, loss=name), None)
        except ValueError:  # The target has a value that this family cannot take.
            continue
        candidates.append(replace(splitter, dataset=Dataset.encode(examples, encoding, *learnt)))
    trial = replace(settings, uncertainty=True, random_state=int(settings.rng().integers(2**31)))
    scored = [_held_out_crps(own, trial, fit) for own in candidates]
    losses, weights = np.array([own for own, _ in scored]), scored[0][1]
    if not len(weights):
        return splitter
    shares = weights / weights.sum()
    gaps = losses - losses[np.nanargmin(losses @ shares)]
    errors = np.linalg.norm(shares * (gaps - (gaps @ shares)[:, None]), axis=1)
    return candidates[np.argmax(gaps @ shares <= errors + _SLIGHT * np.nanmin(losses @ shares))]


def _families(support: Support) -> list[str]:
    """In order of preference: those that respect what the target can be, and then the simplest."""
    counts = ["poisson", "negative_binomial"] if support.whole else []
    amounts = ["tweedie" if 0 in support.atoms else "gamma"]
    symmetric = ["squared_error", "student_t"]
    if support.low < 0:
        return symmetric + counts + amounts
    # A few zeros are enough to rule out the gamma.
    return list(dict.fromkeys([*counts, *amounts, *symmetric, "tweedie"]))


def _held_out_crps(splitter: Splitter, settings: Settings, fit: Fit) -> tuple[np.ndarray, ...]:
    """Each held-out row's, and its weight. The folds depend on the seed, and not on the family."""
    if settings.weight_kind == "frequency":
        splitter = with_counts_shared(splitter)
    dataset, rng = splitter.dataset, settings.rng()
    losses, weights = [np.empty(0)], [np.empty(0)]
    for fold in splitter.folds(_FOLDS, rng, one=len(dataset.used) > FEW_ROWS):
        train, test = sample(fold.train, _MOST_TRAINED, rng), sample(fold.test, _MOST_SCORED, rng)
        fitted = fit(replace(splitter, dataset=dataset.only(train)), settings)
        forecasts = as_read_by(fitted.encoding, dataset).on_rows(test, fitted.forecast)
        predictive = fitted.distribution(Forecast.concatenate(forecasts))
        targets, own = dataset.truth(test)
        losses.append(predictive.crps(dataset.target.decode(targets)).ravel())
        weights.append(own)
    return np.concatenate(losses), np.concatenate(weights)
