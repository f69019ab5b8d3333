"""Measuring what a fitted model knows, so that it can tell the rows that lie outside it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from natfit.predictor import Predictor
from natfit.predictor.drift import Drift
from natfit.predictor.novelty import Ignorance, Novelty
from natfit.predictor.ranges import Ranges
from natfit.tables.statistics import Moments
from natfit.tables.table import Table
from natfit.training.calibrating.drift import drifts_of
from natfit.training.preparing.dataset import Dataset, sample

# Distances beyond a column's range. They trade the harm that a mistyped cell can do against the
# loss on real extremes, and were checked on the held-out rows of the quality benchmark's tables.
_MARGIN = 2.0  # In standard deviations: the least that a value may go before it is held.
_FAR = 4.0  # Likewise, before it is reported, and begins to fade.
_FEW_ROWS = 25  # Times the log of the columns. With so few, a value must go twice as far to be far.
_LONGEST_TAIL = 5.0  # In multiples of the distance from the mean to the edge.
_TREND_SPANS = 5.0  # A date further off than so many times the span of training is a mistake.
_REACH = 4.0  # In standard deviations. By then a bend has made the variance five times the usual.

# What hiding the columns may cost: rows to predict, and their cells. A variance needs few.
_TRIALS, _TRIAL_CELLS = 4000, 1 << 19
_FEWEST_ROWS, _MOST_ROWS = 64, 500  # For each group of columns.
# Errors from an unknown column seldom have the noise's shape, whose 90% interval may be as narrow
# as 1.4 deviations. With this factor on their variance, public tables' coverage stayed over 85%.
_ALLOWANCE = 1.4


def with_novelty(predictor: Predictor, dataset: Dataset, bends: bool) -> Predictor:
    """A model that `bends` is not trusted beyond the training ranges. A linear one stays linear."""
    drifts = drifts_of(predictor, dataset, bends)
    ranges = ranges_of(predictor, dataset.statistics.numbers, bends, drifts)
    ignorance = ignorance_of(predictor, dataset, ranges.typical, dataset.statistics.filled > 0)
    return predictor.calibrated(novelty=Novelty(ranges, ignorance, drifts))


def ranges_of(
    predictor: Predictor, moments: Moments, bends: bool, drifts: tuple[Drift, ...] = ()
) -> Ranges:
    """A long tail on one side makes room on that side, since its next value may be far longer."""
    varies = moments.varies
    std, mean = np.where(varies, moments.std, 1), moments.mean
    ends = np.where(varies, [moments.low, moments.high], 0)
    tails = abs(ends - mean)
    room = np.maximum(_MARGIN * std, tails / 2)
    far = np.maximum(_FAR * std, tails * np.minimum(tails / std / 2, _LONGEST_TAIL))
    far *= 1 + _FEW_ROWS * np.log1p(len(std)) / np.maximum(moments.weight, 1)
    trends = np.isinf(predictor.encoding.periods())
    room, far = (np.where(trends, _TREND_SPANS * (ends[1] - ends[0]), own) for own in (room, far))
    # A classifier has no noise to compare a small step outside with, and doubts only what is held.
    # A linear model holds nothing, so only what is reported need be found.
    edges = far.copy() if not bends else room * (predictor.classes is not None)
    reach, watched = np.full(len(std), _REACH * bends, np.float32), varies.copy()
    for drift in drifts:  # It answers for the trend, and for the slow cycles that it holds.
        edges[:, drift.number] = reach[drift.number] = 0
        watched[np.setdiff1d(drift.held, drift.number)] = False
    edges, far, holds = (
        ends + np.where(watched, own, np.inf) * [[-1], [1]] for own in (edges, far, room)
    )
    edges = far if np.array_equal(edges, far) else edges  # One array is half the size in a pickle.
    return Ranges(edges, far, mean, 1 / std, moments.gaps == 0, reach, holds if bends else None)


def ignorance_of(
    predictor: Predictor, dataset: Dataset, typical: np.ndarray, seen: Any
) -> Ignorance | None:
    """An unknown value will differ from a `typical` one by about as much as the known ones do.

    `seen` says which sparse features some training row had.
    """
    encoding = dataset.encoding
    of_numbers = encoding.number_columns()
    factors, of_sparse = encoding.factors(), encoding.sparse_columns()
    columns = np.union1d(of_numbers, of_sparse[factors >= 0])
    if not len(columns):
        return None
    cells = len(of_numbers) + dataset.statistics.filled.sum() / dataset.weight + dataset.outputs
    trials = min(_TRIALS, int(_TRIAL_CELLS / cells))
    count = min(len(columns), max(trials // _FEWEST_ROWS - 2, 1))
    numbers, levels = (
        (np.searchsorted(columns, own) * count // len(columns)).astype(np.int16)
        for own in (of_numbers, of_sparse if (factors >= 0).any() else of_sparse[:0])
    )
    levels[factors[: len(levels)] < 0] = -1
    most = int(np.clip(trials // (count + 2), _FEWEST_ROWS, _MOST_ROWS))
    rows = sample(dataset.used, most, np.random.default_rng(0))
    hide = partial(_changes, predictor, typical, numbers, levels, count)
    changes = dataset.predict(rows, hide)
    if predictor.likelihood.shift_invariant:
        changes -= changes.mean(axis=2, keepdims=True)
    variances = np.average(changes**2, 0, dataset.truth(rows)[1])
    variances *= _ALLOWANCE if predictor.classes is None else 1
    trained = np.where(seen, levels, -1) if len(levels) else levels
    texts = levels[np.unique(factors[: len(levels)], return_index=True)[1]]
    sizes = np.bincount(texts[texts >= 0], minlength=count)
    return Ignorance(numbers, trained, sizes, variances[:-1], variances[-1])


def _changes(
    predictor: Predictor,
    typical: np.ndarray,
    numbers: np.ndarray,
    levels: np.ndarray,
    count: int,
    table: Table,
) -> np.ndarray:
    """For each row, how the outputs move when each group is hidden, and then when all are."""
    hidden = np.vstack([np.zeros(count, bool), np.eye(count, dtype=bool), np.ones(count, bool)])
    trials = table.take(np.tile(np.arange(len(table)), len(hidden)))
    values = np.where(hidden[:, None, numbers], typical, table.numbers)
    trials = replace(trials, numbers=values.reshape(len(trials), len(numbers)))
    if (sparse := trials.sparse) is not None and len(levels):
        trial = np.repeat(np.arange(len(trials)) // max(len(table), 1), np.diff(sparse.starts))
        groups = levels[sparse.columns]
        shown = (groups < 0) | ~hidden[trial, groups]
        trials = replace(trials, sparse=replace(sparse, values=sparse.values * shown))
    outputs = predictor.outputs(trials).reshape(len(hidden), len(table), -1)
    return np.swapaxes(outputs[1:] - outputs[0], 0, 1)
