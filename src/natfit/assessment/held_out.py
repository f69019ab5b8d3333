"""Fitting a model to all the rows, and assessing it on folds that were held out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from natfit.assessment.assessment import Assessment
from natfit.assessment.effects import MOST_ROWS, Population
from natfit.assessment.influence import Probe, take_rows
from natfit.assessment.predictions import baseline_for, predictive_for
from natfit.assessment.rescoring import second_scores
from natfit.distributions import ClassDistribution, Distribution
from natfit.model.likelihoods import Likelihood
from natfit.predictor import Predictor
from natfit.training.models.blend import Blend
from natfit.training.models.text_scores import as_read_by
from natfit.training.preparing.dataset import sample
from natfit.training.progress import Progress
from natfit.training.run import FitArguments, explainable, fit_family, labelled, prepare, working
from natfit.training.settings import Settings
from natfit.training.splitting.counts import origins, with_counts_shared
from natfit.training.splitting.folds import (
    FEW_ROWS,
    FOLDS,
    Fold,
    Splitter,
    tested_rows,
    tested_truth,
)

_FORWARD_FOLDS = 3  # Each is a whole fit. Fewer also test further ahead, as a forecast is used.

# The folds, the likelihood of each, the predictions for their test rows, and the model that never
# saw the last fold's.
_Outcome = tuple[list[Fold], list[Likelihood], Distribution, Predictor]


def fit_and_assess(settings: Settings, arguments: FitArguments) -> Assessment:
    """Its `predictor` is the model of all the rows."""
    if settings.has_trials:
        raise ValueError("scores need one class for each row, and cbind gives two counts")
    with working(settings) as progress:
        timed = prepare(settings, arguments)
        # Times change how the model is scored, and nothing of how it is fitted.
        splitter = whole = replace(timed, times=None)
        if settings.weight_kind == "frequency":
            splitter = with_counts_shared(whole)
        every = whole if settings.family == "linear" else splitter
        if arguments.times is not None:
            splitter = whole = timed
        if settings.family == "auto" and arguments.times is None:
            final, outcome = _assessed_blend(splitter, settings, progress)
        else:
            outcome = _refits(splitter, settings, progress.part(0, 4, 3))
            warm = settings.family == "linear" and arguments.times is None
            final = fit_family(every, settings, progress.part(3, 4), outcome[-1] if warm else None)
        final = explainable(final, whole.dataset, settings, arguments)
        folds, likelihoods, predictive, last = outcome
        dataset, rows, unseen = splitter.dataset, tested_rows(folds), folds[-1].test
        if splitter is not whole:
            origin = origins(whole.dataset)
            rows, unseen = origin[rows], np.unique(origin[unseen])
        (targets, weights), decode = tested_truth(dataset, folds), dataset.values
        unseen_targets, unseen_weights = whole.dataset.truth(unseen)
        features_at = partial(take_rows, arguments.X, last)
        probe = Probe(last, features_at, unseen, decode(unseen_targets), unseen_weights)
        first, *later = map(partial(baseline_for, dataset), folds, likelihoods)
        baseline = first.followed_by(later)
        scored = Assessment(final, predictive, baseline, decode(targets), weights, rows, probe)
        seconds = second_scores(scored, whole, settings, arguments.left_out)
        some = sample(whole.dataset.used, MOST_ROWS, np.random.default_rng(0))
        population = Population(some, whole.dataset.truth(some)[1])
        return replace(scored, second_scores=seconds, population=population)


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
    one = len(dataset.used) > FEW_ROWS
    count = FOLDS if one or splitter.times is None else _FORWARD_FOLDS
    folds = splitter.folds(count, settings.rng(), one=one)
    if settings.time_budget and splitter.times is not None:  # The model itself has the whole one.
        settings = replace(settings, time_budget=settings.time_budget / max(len(folds), 1))
    settings = replace(settings, covariance=None)  # No one reads a fold's summary.
    for index, fold in enumerate(folds):
        inner = replace(splitter, dataset=dataset.only(fold.train), times=None)
        start = fit if settings.family == "linear" else None
        fit = fit_family(inner, settings, progress.part(index, len(folds)), start)
        likelihoods.append(fit.likelihood)
        read = as_read_by(fit.encoding, dataset)
        odds = partial(read.predict, fold.test, fit.log_odds)
        distributions.append(_with_odds(predictive_for(read, fold, fit), odds))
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
