"""How a model's level has moved with a date, and how well that could have been foreseen.

The model, with the date held at its last value, accounts for the seasons and the other columns.
What it leaves of the targets is a series of levels. Simple forecasts of that series are tried from
many points in its past. The best of them carry the trend on, and their errors give the doubt. No
model is fitted again, so this suits any member and any likelihood.
"""

from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from natfit.predictor import Predictor
from natfit.predictor.drift import Drift
from natfit.tables.table import Table
from natfit.training.preparing.dataset import Dataset, sample

_ROWS, _CELLS = 5000, 1 << 20  # To measure the levels on.
_FEWEST_PERIODS, _MOST_PERIODS = 8, 120  # Into which the dates are cut.
_MOST_ERRORS = 1 << 18  # Of one kind of forecast, over all the outputs.
_FEWEST_CYCLES = 1.25  # With fewer in training, a season cannot be told from the trend.
_MANY_CYCLES = 4  # With fewer, the last is a large part of the rows.

# These were chosen on public series other than those of the calibration suite. Times are shares of
# the span of training.
_FIRST_ORIGIN, _LONGEST_HORIZON = 0.2, 0.25
_LEVEL_MEMORIES = (0.01, 0.03, 0.1, 0.3, np.inf)
_SLOPES = ((np.inf, 0.0), *product((0.1, 0.3, np.inf), (0.5, 1.0)))  # A memory, and a damping.
_EVIDENCE = 6.0  # The forecasts overlap, so they count as few trials when the kinds are weighed.
_BANDS = 4  # Of horizons, each with a variance of its own.
# The future has breaks that the past had not, and the model has seen the past that it is tried on.
# So past errors count several times over, less what noise explains, and any trend may stop.
_ALLOWANCE, _NOISE_ALLOWANCE = 4.0, 2.0
_SLOPE_DOUBT = 0.8  # The standard deviation of a slope, as a share of itself.


class _Levels(NamedTuple):
    """A row for each period. `times` run up to 0 at the edge, in spans of training."""

    times: np.ndarray
    values: np.ndarray
    noise: np.ndarray  # The variance of each that the model's own noise accounts for.


def drifts_of(predictor: Predictor, dataset: Dataset, bends: bool) -> tuple[Drift, ...]:
    """Both ends of each date. A model that never `bends` keeps its own trend, and gains doubt."""
    periods, moments = dataset.encoding.periods(), dataset.statistics.numbers
    columns, drifts = dataset.encoding.number_columns(), []
    for number in np.flatnonzero(np.isinf(periods) & moments.varies).tolist():
        most = min(_ROWS, _CELLS // len(periods) + _MOST_PERIODS)
        rows = sample(dataset.used, most, np.random.default_rng(0))
        span = moments.high[number] - moments.low[number]
        slow = (columns == columns[number]) & (periods * _FEWEST_CYCLES > span)
        held = np.flatnonzero(slow & bends)
        # The future is most like the recent past. But a model that bends can pass off the last of a
        # few cycles as the season, so that only the earlier ones show how far the level wanders.
        cycle = periods[(columns == columns[number]) & ~slow].max(initial=0)
        recency = 0 if bends and cycle * _MANY_CYCLES > span else 2
        clock = dataset.predict(rows, partial(_numbers, np.append(held, number)))
        dated = ~np.isnan(clock[:, -1])
        rows, clock = rows[dated], clock[dated]
        if len(np.unique(clock[:, -1])) < _FEWEST_PERIODS:
            continue
        for direction, edge in ((1, moments.high[number]), (-1, moments.low[number])):
            times = (clock[:, -1] - edge) * direction / span
            values = clock[times.argmax(), :-1]
            levels = _levels(predictor, dataset, rows, times, held, values)
            level, slope, horizons, variances = _foreseen(levels, bends, recency)
            forecast = level, slope / span, horizons * span, variances
            drifts.append(Drift(number, float(edge), direction, held, values, *forecast))
    return tuple(drifts)


def _numbers(which: np.ndarray, table: Table) -> np.ndarray:
    return table.numbers[:, which].astype(np.float64)


def _levels(
    predictor: Predictor,
    dataset: Dataset,
    rows: np.ndarray,
    times: np.ndarray,
    held: np.ndarray,
    values: np.ndarray,
) -> _Levels:
    """For each period, the shift from the held outputs that suits its rows: one Newton step."""
    both = dataset.predict(rows, partial(_as_dated_and_held, predictor, held, values))
    (outputs, at_edge), (targets, weights) = np.hsplit(both, 2), dataset.truth(rows)
    likelihood, noise = predictor.likelihood, predictor.calibrator.noise
    targets = targets if targets.ndim == 1 else targets.astype(np.float64)
    outputs = np.ascontiguousarray(outputs)
    gradients = likelihood.loss(outputs, targets, None)[1]
    information = likelihood.fisher(outputs, None).diagonal
    distinct, ranks = np.unique(times, return_inverse=True)
    period = ranks * min(len(distinct), _MOST_PERIODS) // len(distinct)

    def total(terms: np.ndarray) -> np.ndarray:
        sums = np.zeros((period.max() + 1, terms.shape[1]))
        np.add.at(sums, period, weights[:, None] * terms)
        return sums

    dispersion = 1.0
    if likelihood.has_noise:
        # Without a noise of its own, the model states no interval, and only the trend is used.
        dispersion = noise.variance * np.exp(noise.trend_at(outputs)) if noise else 0.0
    # Where a classifier is sure of a whole period, this keeps one surprise from moving it far.
    precision = total(information) + (predictor.classes is not None)
    levels = (total(information * (outputs - at_edge) - gradients)) / precision
    variances = total(weights[:, None] * information * dispersion) / precision**2
    centres = total(times[:, None]) / total(np.ones((len(times), 1)))
    return _Levels(centres[:, 0], levels, variances)


def _as_dated_and_held(
    predictor: Predictor, held: np.ndarray, values: np.ndarray, table: Table
) -> np.ndarray:
    numbers = table.numbers.copy()
    numbers[:, held] = values
    both = predictor.outputs(table), predictor.outputs(replace(table, numbers=numbers))
    return np.hstack(both, dtype=np.float64)


def _foreseen(levels: _Levels, bends: bool, recency: int) -> tuple[np.ndarray, ...]:
    """The level at the edge, the slope, some horizons, and the variance of the errors at each."""
    times, values, noise = levels
    origins, targets = np.triu_indices(len(times), 1)
    ahead = times[targets] - times[origins]
    usable = origins >= max(_FIRST_ORIGIN * len(times), 3)
    usable &= (ahead <= _LONGEST_HORIZON) | (targets == origins + 1)
    pairs = np.flatnonzero(usable)[:: usable.sum() * values.shape[1] // _MOST_ERRORS + 1]
    origins, targets, ahead = origins[pairs], targets[pairs], ahead[pairs]
    weights = (targets / len(times)) ** recency

    def errors(line: np.ndarray) -> np.ndarray:
        return values[targets] - line[0, origins] - line[1, origins] * ahead[:, None]

    slopes = {memory: _slopes(levels, memory) for memory in {own for own, _ in _SLOPES}}
    kinds = product(_LEVEL_MEMORIES, _SLOPES) if bends else [(np.inf, (np.inf, 1.0))]
    lines = np.array([_lines(levels, own, damping * slopes[of]) for own, (of, damping) in kinds])
    # Errors grow with the horizon, and the long ones must not drown the short.
    losses = np.array([weights / ahead**2 @ (errors(own) ** 2).sum(1) + 1e-300 for own in lines])
    line = np.average(lines, 0, (losses.min() / losses) ** _EVIDENCE)
    excess = _ALLOWANCE * errors(line) ** 2 - _NOISE_ALLOWANCE * noise[targets]
    bands = np.array_split(np.argsort(ahead), min(_BANDS, len(ahead)))
    horizons = np.array([ahead[band].mean() for band in bands])
    variances = np.array([np.average(excess[band], 0, weights[band]) for band in bands])
    variances = np.maximum.accumulate(np.maximum(variances, 0))
    variances += (_SLOPE_DOUBT * horizons[:, None] * line[1, -1]) ** 2
    level, slope = line[:, -1] * bends
    # At the edge itself a row is an ordinary one.
    horizons, variances = np.append(0, horizons), np.vstack([0 * slope, variances])
    return level - slope * times[-1], slope, horizons, variances


def _memory(times: np.ndarray, length: float) -> np.ndarray:
    """For each origin, weights on the periods up to it that sum to 1, and fade over `length`."""
    weights = np.tril(np.exp(-abs(times[:, None] - times) / length))
    return weights / weights.sum(axis=1, keepdims=True)


def _slopes(levels: _Levels, memory: float) -> np.ndarray:
    """The least-squares slope, as seen from each origin."""
    weights = _memory(levels.times, memory)
    apart = levels.times - (weights @ levels.times)[:, None]
    return (weights * apart) @ levels.values / ((weights * apart**2).sum(1, keepdims=True) + 1e-12)


def _lines(levels: _Levels, memory: float, slopes: np.ndarray) -> np.ndarray:
    """The height at each origin of a line with that origin's slope, over the slopes themselves."""
    weights = _memory(levels.times, memory)
    lag = levels.times - weights @ levels.times
    return np.stack([weights @ levels.values + slopes * lag[:, None], slopes])
