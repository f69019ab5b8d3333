"""Scoring again for new levels of a column, and for the latest dates.

Rows that are held out at random have their fellows in training: the same person's other rows, and
the days around theirs. One more model is fitted, to a sample that lacks some levels and the latest
dates. It is scored on those, and on rows held out at random, so that like is compared with like.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from natfit.assessment.assessment import Assessment
from natfit.assessment.predictions import baseline_for, predictive_for
from natfit.assessment.scored import SecondScore, mean_and_variance
from natfit.assessment.screening import FEWEST_LEVELS, Suspect, suspect_among, table_at
from natfit.data.rows import Block
from natfit.data.shards import InMemory
from natfit.predictor import Predictor
from natfit.tables.table import Table
from natfit.training.models.blend import Blend
from natfit.training.models.text_scores import as_read_by
from natfit.training.preparing.dataset import Dataset, sample
from natfit.training.progress import Progress
from natfit.training.run import fit_family
from natfit.training.settings import Settings
from natfit.training.splitting.folds import FOLDS, Fold, Splitter

# The sample is a share of the rows, within limits, so that it takes under a quarter of the time.
_SAMPLED, _FEWEST_ROWS, _MOST_ROWS = 0.25, 1500, 30_000
_LINEAR_EFFORT = 0.4  # A linear model has two fits to compare with, where a blend has dozens.
_NEW_LEVELS, _LATEST = 0.35, 0.2  # The shares of the levels, and of the rows, that are set aside.
_FEWEST_TESTED = 10
_BUDGET = 0.2  # Of a time budget.

# A score changes much if the loss rises by a share of the gain over the baseline, or by so many
# nats, which make a regression's errors half as large again.
_SHARE_OF_GAIN, _MANY_NATS = 0.25, 0.4
# Standard errors by which it must rise. A column of levels has already passed a screen.
_SURE = {"new_levels": 1.5, "later_dates": 2.5}
_WILDEST = 3.0  # In nats above the usual loss. A few worse rows would swamp the standard error.


class _Trial(NamedTuple):
    kind: str
    column: str
    aside: np.ndarray  # For each row of the sample, whether it is kept from training.
    units: np.ndarray  # For each, a number that it shares with the rows that err as it does.


def second_scores(
    first: Assessment, splitter: Splitter, settings: Settings, others: Mapping[str, np.ndarray]
) -> tuple[SecondScore, ...]:
    """Those that are much worse than the `first`. `others` has codes for columns left out of X."""
    dataset, rng = splitter.dataset, np.random.default_rng(0)
    if not first.loss < first.baseline_loss:
        return ()
    suspect, effort = None, _LINEAR_EFFORT if settings.family == "linear" else 1.0
    if splitter.groups is None:
        suspect = suspect_among(dataset, _squared_error(first, dataset), others, effort)
    date = _leading_date(dataset) if splitter.times is None else None
    if suspect is None and date is None:
        return ()
    rows = _sampled(dataset, suspect, effort * _SAMPLED, rng)
    small = Splitter(_gathered(dataset, rows))
    if splitter.groups is not None:
        small = replace(small, groups=splitter.clusters()[np.searchsorted(dataset.used, rows)])
    trials = list(_trials(small.dataset, rows, suspect, date, rng))
    if not trials:
        return ()
    return tuple(_scores(first, small, trials, settings, rng))


def _squared_error(first: Assessment, dataset: Dataset) -> float:
    """On the scale of the encoded targets. For classes, a lower bound on it."""
    if first.predictor.classes is not None:
        return min(first.loss, 1) / 4
    errors = (first.predictive.mean - first.truth).reshape(len(first.truth), -1)
    errors /= first.truth.reshape(errors.shape).std(axis=0) + 1e-300
    spreads = dataset.truth(sample(dataset.used, _FEWEST_ROWS, np.random.default_rng(0)))[0].std(0)
    return float(np.average(errors**2, 0, first.weights) @ spreads**2)


def _leading_date(dataset: Dataset) -> int | None:
    """The number of the date that reaches latest: when the row was made, and not a birthday."""
    moments = dataset.statistics.numbers
    dates = np.flatnonzero(np.isinf(dataset.encoding.periods()) & moments.varies)
    return int(dates[moments.mean[dates].argmax()]) if len(dates) else None


def _sampled(
    dataset: Dataset, suspect: Suspect | None, share: float, rng: np.random.Generator
) -> np.ndarray:
    """Whole levels where that leaves enough of them, so that each is as well known as it was."""
    used = dataset.used
    most = int(np.clip(share * len(used), _FEWEST_ROWS, _MOST_ROWS))
    if suspect is not None:
        used = used[~np.isnan(suspect.levels[used])]
        codes = np.unique(suspect.levels[used], return_inverse=True)[1]
        kept = max((codes.max() + 1) * most / len(used), 3 * FEWEST_LEVELS)
        used = used[rng.permutation(codes.max() + 1)[codes] < kept]
    return sample(used, most, rng)


def _gathered(dataset: Dataset, rows: np.ndarray) -> Dataset:
    """Those rows alone, in this process."""
    return replace(dataset, parts=InMemory([Block(table_at(dataset, rows), *dataset.truth(rows))]))


def _trials(
    small: Dataset,
    rows: np.ndarray,
    suspect: Suspect | None,
    date: int | None,
    rng: np.random.Generator,
) -> Iterator[_Trial]:
    if suspect is not None:
        codes = np.unique(suspect.levels[rows], return_inverse=True)[1]
        order = rng.permutation(codes.max() + 1)
        yield _Trial("new_levels", suspect.name, order[codes] < _NEW_LEVELS * len(order), codes)
    if date is not None:
        days = small.column(partial(_number, date))
        distinct, codes = np.unique(days, return_inverse=True)
        if len(distinct) >= FEWEST_LEVELS:
            name = small.encoding.columns[small.encoding.number_columns()[date]].name
            yield _Trial("later_dates", name, days > np.nanquantile(days, 1 - _LATEST), codes)


def _number(number: int, part: Block[Table]) -> np.ndarray:
    return part.inputs.numbers[:, number]


def _scores(
    first: Assessment,
    small: Splitter,
    trials: list[_Trial],
    settings: Settings,
    rng: np.random.Generator,
) -> Iterator[SecondScore]:
    dataset, aside = small.dataset, np.sum([trial.aside for trial in trials], axis=0)
    if len(rest := np.flatnonzero(aside == 0)) < FOLDS * _FEWEST_TESTED:
        return
    for usual in replace(small, dataset=dataset.only(rest)).folds(FOLDS + 1, rng, one=True):
        fit = _fitted(replace(small, dataset=dataset.only(usual.train)), settings, rng)
        ordinary = _scored(dataset, usual, fit, _Trial("", "", aside == 0, dataset.used))
        for trial in trials:
            split = usual.train, np.flatnonzero(trial.aside & (aside == 1))
            for fold in replace(small, cv=[split]).folds(1, rng):
                own = _scored(dataset, fold, fit, trial)
                if len(fold.test) >= _FEWEST_TESTED and _is_much_worse(own, ordinary, first):
                    yield replace(own, decision=first.decision)


def _fitted(splitter: Splitter, settings: Settings, rng: np.random.Generator) -> Predictor:
    """As the model was fitted, but with one fold where it had five."""
    budget = settings.time_budget and _BUDGET * settings.time_budget
    folds = splitter.folds(FOLDS, rng, one=True)
    splitter = replace(splitter, cv=[(fold.train, fold.test) for fold in folds] or None)
    settings = replace(settings, time_budget=budget)
    if settings.family == "auto":
        return Blend.fit(splitter, settings, Progress(), final=False).predictor()
    return fit_family(splitter, settings, Progress())


def _scored(dataset: Dataset, fold: Fold, fit: Predictor, trial: _Trial) -> SecondScore:
    dataset = as_read_by(fit.encoding, dataset)
    targets, weights = dataset.truth(fold.test)
    both = predictive_for(dataset, fold, fit), baseline_for(dataset, fold, fit.likelihood)
    rows = dataset.values(targets), weights, trial.units[fold.test]
    return SecondScore(*both, *rows, trial.kind, trial.column)


def _is_much_worse(own: SecondScore, ordinary: SecondScore, first: Assessment) -> bool:
    """Both than the same fit's score on `ordinary` rows, and than the first score."""
    losses = [-each.predictive.log_density(each.truth) for each in (own, ordinary)]
    worst = np.median(losses[1]) + _WILDEST
    (loss, variance), (usual, usual_variance) = (
        mean_and_variance(np.minimum(values, worst), each.weights, each.units)
        for values, each in zip(losses, (own, ordinary), strict=True)
    )
    much = min(_SHARE_OF_GAIN * (first.baseline_loss - first.loss), _MANY_NATS)
    chance = _SURE[own.kind] * (variance + usual_variance) ** 0.5
    return loss - usual > max(much, chance) and loss - first.loss > much
