"""Fitting a model to all the rows, and assessing it on folds that were held out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from natfit.assessment.assessment import Assessment
from natfit.assessment.influence import Probe, take_rows
from natfit.distributions import ClassDistribution, Distribution, Forecast
from natfit.model.likelihoods import Likelihood
from natfit.predictor import Predictor
from natfit.training.models.blend import Blend
from natfit.training.preparing.dataset import Dataset
from natfit.training.progress import Progress
from natfit.training.run import FitArguments, fit_family, labelled, prepare, working
from natfit.training.settings import Settings
from natfit.training.splitting.counts import origins, with_counts_shared
from natfit.training.splitting.folds import (
    FEW_ROWS,
    FOLDS,
    Fold,
    Splitter,
    tested_rows,
    tested_truth,
    training_truth,
)

# The folds, the likelihood of each, the predictions for their test rows, and the model that never
# saw the last fold's.
_Outcome = tuple[list[Fold], list[Likelihood], Distribution, Predictor]


def fit_and_assess(settings: Settings, arguments: FitArguments) -> Assessment:
    """Its `predictor` is the model of all the rows."""
    with working(settings) as progress:
        splitter = whole = prepare(settings, arguments)
        if settings.weight_kind == "frequency":
            splitter = with_counts_shared(whole)
        if settings.family == "auto":
            final, outcome = _assessed_blend(splitter, settings, progress)
            folds, likelihoods, predictive, last = outcome
        else:
            folds, likelihoods, predictive, last = _refits(
                splitter, settings, progress.part(0, 4, 3)
            )
            every, start = (whole, last) if settings.family == "linear" else (splitter, None)
            final = fit_family(every, settings, progress.part(3, 4), start)
        dataset, rows, unseen = splitter.dataset, tested_rows(folds), folds[-1].test
        if splitter is not whole:
            origin = origins(whole.dataset)
            rows, unseen = origin[rows], np.unique(origin[unseen])
        (targets, weights), decode = tested_truth(dataset, folds), dataset.values
        unseen_targets, unseen_weights = whole.dataset.truth(unseen)
        features_at = partial(take_rows, arguments.X, last)
        probe = Probe(last, features_at, unseen, decode(unseen_targets), unseen_weights)
        first, *later = map(partial(_baseline, dataset), folds, likelihoods)
        baseline = first.followed_by(later)
        return Assessment(final, predictive, baseline, decode(targets), weights, rows, probe)


def _assessed_blend(
    splitter: Splitter, settings: Settings, progress: Progress
) -> tuple[Predictor, _Outcome]:
    blend = Blend.fit(splitter, settings, progress)
    if len(blend.folds) > 2:
        final = labelled(blend.predictor(), settings)
        predictive = _with_odds(blend.held_out(), partial(_blend_odds, blend, final))
        return final, (blend.folds, blend.fold_likelihoods, predictive, blend.without_fold(-1))
    # One fold has no other to make its choices. Each of two trains on the other's test rows, so
    # a chance likeness between them would sway the choices and flatter the score alike.
    return labelled(blend.predictor(), settings), _refits(splitter, settings, progress)


def _refits(splitter: Splitter, settings: Settings, progress: Progress) -> _Outcome:
    """A whole fit to each fold's training rows."""
    dataset, likelihoods, distributions = splitter.dataset, [], []
    fit: Predictor | None = None
    folds = splitter.folds(FOLDS, settings.rng(), one=len(dataset.used) > FEW_ROWS)
    for index, fold in enumerate(folds):
        inner = replace(splitter, dataset=dataset.only(fold.train))
        start = fit if settings.family == "linear" else None
        fit = fit_family(inner, settings, progress.part(index, len(folds)), start)
        if fit.likelihood.has_noise and fit.calibrator.noise is None:
            raise ValueError("a held-out density needs the posterior: fit with uncertainty=True")
        forecast = Forecast.concatenate(dataset.on_rows(fold.test, fit.forecast))
        likelihoods.append(fit.likelihood)
        odds = partial(dataset.predict, fold.test, fit.log_odds)
        distributions.append(_with_odds(fit.distribution(forecast), odds))
    if fit is None:
        raise ValueError("there are too few independent rows to hold any out")
    return folds, likelihoods, distributions[0].followed_by(distributions[1:]), fit


def _with_odds(predictive: Distribution, odds: Callable[[], np.ndarray]) -> Distribution:
    if isinstance(predictive, ClassDistribution):
        return replace(predictive, odds=odds)
    return predictive


def _blend_odds(blend: Blend, final: Predictor) -> np.ndarray:
    """Each fold's, from the members that never saw it."""
    each = []
    for index, fold in enumerate(blend.folds):
        unseeing = blend.without_fold(index).calibrated(odds=final.calibrator.odds)
        each.append(blend.crossfit.dataset.predict(fold.test, unseeing.log_odds))
    return np.concatenate(each)


def _baseline(dataset: Dataset, fold: Fold, likelihood: Likelihood) -> Distribution:
    """For the fold's test rows, from its training targets alone."""
    target, (targets, weights) = dataset.target, training_truth(dataset, fold)
    marginal = likelihood.marginal(target, target.decode(targets), weights)
    return likelihood.baseline(target, marginal, len(fold.test))
