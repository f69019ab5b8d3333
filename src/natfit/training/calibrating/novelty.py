"""Measuring what a fitted model knows, so that it can tell the rows that lie outside it."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from natfit.model.row_fisher import row_sums
from natfit.predictor import NetworkMember, Predictor
from natfit.predictor.drift import Drift
from natfit.predictor.novelty import Ignorance, Novelty
from natfit.predictor.ranges import Ranges
from natfit.tables.encoding import Encoding
from natfit.tables.statistics import Moments
from natfit.tables.table import Table
from natfit.training.calibrating.drift import drifts_of
from natfit.training.preparing.dataset import Dataset, spread

# Distances beyond a column's range. They trade the harm that a mistyped cell can do against the
# loss on real extremes, and were checked on the held-out rows of the quality benchmark's tables.
_MARGIN = 2.0  # In standard deviations: the least that a value may go before it is held.
_FAR = 4.0  # Likewise, before it is reported, and begins to fade.
_FEW_ROWS = 25  # Times the log of the columns. With so few, a value must go twice as far to be far.
_LONGEST_TAIL = 5.0  # In multiples of the distance from the mean to the edge.
_TREND_SPANS = 5.0  # A date further off than so many times the span of training is a mistake.
_SIDES = np.array([[-1.0], [1.0]])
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
    varies, mean = moments.varies, moments.mean
    std, ends = np.where(varies, moments.std, 1), np.where(varies, [moments.low, moments.high], 0)
    tails = abs(ends - mean)
    room = np.maximum(_MARGIN * std, tails / 2)
    far = np.maximum(_FAR * std, tails * np.minimum(tails / std / 2, _LONGEST_TAIL))
    far *= 1 + _FEW_ROWS * math.log1p(len(std)) / np.maximum(moments.weight, 1)
    if (trends := np.isinf(predictor.encoding.periods())).any():
        room[:, trends] = far[:, trends] = _TREND_SPANS * (ends[1] - ends[0])[trends]
    # A classifier has no noise to compare a small step outside with, and doubts only what is held.
    # A linear model holds nothing, so only what is reported need be found.
    edges = room * (predictor.classes is not None) if bends else far.copy()
    reach, watched = np.full(len(std), _REACH * bends, np.float32), varies.copy()
    for drift in drifts:  # It answers for the trend, and for the slow cycles that it holds.
        edges[:, drift.number] = reach[drift.number] = 0
        watched[np.setdiff1d(drift.held, drift.number)] = False
    edges, far, holds = ends + np.where(watched, [edges, far, room], np.inf) * _SIDES
    edges = far if (edges == far).all() else edges  # One array is half the size in a pickle.
    return Ranges(edges, far, mean, 1 / std, moments.gaps == 0, reach, holds if bends else None)


def ignorance_of(
    predictor: Predictor, dataset: Dataset, typical: np.ndarray, seen: Any
) -> Ignorance | None:
    """An unknown value will differ from a `typical` one by about as much as the known ones do.

    `seen` says which sparse features some training row had.
    """
    of_numbers = dataset.encoding.number_columns()
    cells = len(of_numbers) + dataset.statistics.filled.sum() / dataset.weight + dataset.outputs
    trials = min(_TRIALS, int(_TRIAL_CELLS / cells))
    numbers, levels, texts = _groups(dataset.encoding, max(trials // _FEWEST_ROWS - 2, 1))
    if not (count := len(texts)):
        return None
    most = min(max(trials // (count + 2), _FEWEST_ROWS), _MOST_ROWS)
    if (line := _line_of_numbers(predictor)) is not None:
        hide = partial(_linear_changes, line, typical, numbers, count)
    else:
        hide = partial(_changes, predictor, typical, numbers, levels, count)
        if predictor.classes is not None:  # A variance only tempers its logits, so may be rough.
            most = _FEWEST_ROWS
    rows = spread(dataset.used, most)
    changes, weights = dataset.predict(rows, hide), dataset.weights(rows)
    if predictor.likelihood.shift_invariant:
        changes = changes.reshape(-1, dataset.outputs)
        changes = changes - row_sums(changes) / dataset.outputs
    variances = (weights @ np.square(changes).reshape(len(rows), -1)).reshape(count + 1, -1)
    variances *= (_ALLOWANCE if predictor.classes is None else 1) / weights.sum()
    trained = np.where(seen, levels, -1) if len(levels) else levels
    return Ignorance(numbers, trained, texts, variances[:-1], variances[-1])


def _groups(encoding: Encoding, most: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The group of each number and of each level, and how many text columns each group has."""
    of_numbers, factors = encoding.number_columns(), encoding.factors()
    is_level = factors >= 0
    of_levels = encoding.sparse_columns()[is_level]
    is_hidden = np.zeros(encoding.width, bool)
    is_hidden[of_numbers] = is_hidden[of_levels] = True
    columns = int(np.count_nonzero(is_hidden))
    count = min(columns, most)
    groups = ((is_hidden.cumsum() - 1) * count // max(columns, 1)).astype(np.int16)
    if not len(of_levels):
        return groups[of_numbers], groups[:0], np.zeros(count, np.intp)
    levels = np.full(len(factors), -1, np.int16)
    levels[is_level] = groups[of_levels]
    firsts = np.unique(factors[is_level], return_index=True)[1]
    return groups[of_numbers], levels, np.bincount(groups[of_levels[firsts]], minlength=count)


def _line_of_numbers(predictor: Predictor) -> NetworkMember | None:
    """Its one member, if that is linear in a table of numbers alone."""
    member, *others = predictor.members
    if others or predictor.calibrator.shares != (1.0,) or not isinstance(member, NetworkMember):
        return None
    return None if member.network.hidden or len(member.features.sparse_scales) else member


def _linear_changes(
    member: NetworkMember, typical: np.ndarray, numbers: np.ndarray, count: int, table: Table
) -> np.ndarray:
    """As `_changes`. Each feature's part adds up, so no row is predicted more than once."""
    features, rows = member.features, np.arange(len(table) + 1)
    both = features(Table(np.concatenate([typical[None], table.numbers])), rows, np.float64).array()
    owners = numbers[np.concatenate([features.sources, features.ramp_sources])]
    hidden = owners[:, None] == np.arange(count + 1)
    hidden[:, -1] = True
    weights = member.weights.reshape(features.width, 1, -1)[: len(owners)] * hidden[..., None]
    moves = (both[0] - both[1:])[:, : len(owners)]
    changes = moves @ weights.reshape(len(owners), (count + 1) * member.network.outputs)
    return changes.reshape(len(table), count + 1, -1)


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
