"""Summarising the training rows as a background for explanations, without keeping any of them.

A linear model needs only its features' means. Other models get a few made-up rows. Each column is
sorted and cut into slices of five rows or more, and the made-up rows take the slices' means, so
the column keeps its mean and its spread. Which row takes which slice follows a random blend of
all the rows, whose columns are correlated as the real ones are (Iman and Conover's method).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from natfit.data.blas import serial_blas
from natfit.data.rows import Block, localise
from natfit.data.shards import Shards, add
from natfit.explanation.linear import column_means, is_linear
from natfit.explanation.mixtures import joint_terms
from natfit.predictor import Predictor
from natfit.predictor.background import DAY, EPOCH, Background, SyntheticRows
from natfit.tables import inputs
from natfit.tables.columns import Column
from natfit.tables.encoding import Encoding, MatrixEncoding
from natfit.tables.table import Table
from natfit.training.preparing.dataset import Dataset, sample
from natfit.training.preparing.examples import Examples

_FEWEST_ROWS = 5  # Behind any saved figure, the usual least for published statistics.
# An exact explanation's time grows with these, and the background's error falls as their root.
_MOST_SYNTHETIC_ROWS = 32
_SAMPLE_ROWS = 2048  # So many that the sample's error is an eighth of the made-up rows' own.
_BATCH_COLUMNS = 32  # Sliced at a time, so that they stay in cache.
_MOST_SPARSE_COLUMNS = 256  # The fullest of a sparse matrix. Each costs every explanation time.


def with_background(
    predictor: Predictor,
    dataset: Dataset,
    examples: Callable[[], Shards[Examples]],
    earlier: Background | None = None,
) -> Predictor:
    """`examples` fetches the rows that `dataset` encodes. A stream keeps its `earlier` background
    unless these rows make a larger one."""
    means = None
    if is_linear(predictor):
        means = column_means(predictor, _feature_means(predictor, dataset))
        if not joint_terms(predictor.encoding):
            return replace(predictor, background=Background(means=means))
    had = len(earlier.rows) if earlier and earlier.rows else 0
    if min(len(dataset.used) // _FEWEST_ROWS, _MOST_SYNTHETIC_ROWS) <= had:
        return replace(predictor, background=earlier)
    rows = _synthetic_rows(predictor.encoding, dataset, examples())
    return replace(predictor, background=Background(rows, means))


def _feature_means(predictor: Predictor, dataset: Dataset) -> np.ndarray:
    features, statistics = predictor.only_member.features, dataset.statistics
    present = statistics.numbers.weight / dataset.weight
    centred = (statistics.numbers.mean[features.sources] - features.shifts) * features.scales
    sums = statistics.filled
    if statistics.others.any():
        # The mean of a column that few rows fill would give their values away.
        sums = np.where(sums < _FEWEST_ROWS, 0, dataset.parts.reduce(_sparse_sums, add))
    parts = (
        centred * present[features.sources],
        1 - present[features.ramp_sources],
        sums * features.sparse_scales / dataset.weight,
        np.ones(int(features.constant)),
    )
    return np.concatenate(parts)


def _sparse_sums(part: Block[Table]) -> np.ndarray:
    assert part.inputs.sparse is not None
    weights = np.ones(len(part.inputs)) if part.weights is None else part.weights
    return part.inputs.sparse.transposed_product(weights[:, None].astype(np.float64))[:, 0]


@serial_blas()
def _synthetic_rows(
    encoding: Encoding, dataset: Dataset, examples: Shards[Examples]
) -> SyntheticRows:
    rng, positions = np.random.default_rng(0), _summarised(encoding, dataset)
    rows = sample(dataset.used, _SAMPLE_ROWS, rng)
    pieces = examples.map(partial(_values, encoding, positions), localise(rows, dataset.sizes))
    columns = np.ascontiguousarray(np.concatenate(pieces.gather(np.asarray)).T)
    weights = dataset.weights(rows)
    count = min(max(int(weights.sum() / weights.max() / _FEWEST_ROWS), 1), _MOST_SYNTHETIC_ROWS)
    blends = rng.standard_normal((count, len(rows))) * np.sqrt(weights)
    kinds = np.full(len(positions), "number")
    if not isinstance(encoding, MatrixEncoding):
        kinds = np.array([encoding.columns[at].kind for at in positions], str)
    made, is_text = np.empty((count, len(positions))), kinds == "text"
    for places in _with_equal_gaps(columns, ~is_text):
        made[:, places] = _slice_means(columns[places], weights, blends)
    for place in np.flatnonzero(is_text):
        made[:, place] = _levels(columns[place], weights, blends)
    for place in np.flatnonzero(kinds == "date"):
        if not np.nansum(columns[place] % 1):
            made[:, place] = np.round(made[:, place])
    return SyntheticRows(positions, made)


def _with_equal_gaps(columns: np.ndarray, chosen: np.ndarray) -> list[np.ndarray]:
    """The places of the `chosen` columns: those with no gap in batches, and the others alone."""
    has_gaps = np.isnan(columns).any(axis=1)
    whole, step = np.flatnonzero(chosen & ~has_gaps), _BATCH_COLUMNS
    batches = [whole[start : start + step] for start in range(0, len(whole), step)]
    return [*batches, *np.flatnonzero(chosen & has_gaps)[:, None]]


def _summarised(encoding: Encoding, dataset: Dataset) -> np.ndarray:
    """The positions of the columns to summarise. Free text has no mean that would not quote it."""
    if not isinstance(encoding, MatrixEncoding):
        return np.flatnonzero([own.kind != "text" or bool(own.levels) for own in encoding.columns])
    filled = dataset.statistics.filled
    fullest = np.argsort(-filled, kind="stable")[:_MOST_SPARSE_COLUMNS]
    enough = filled[fullest] >= max(_FEWEST_ROWS, dataset.weight / _MOST_SYNTHETIC_ROWS / 2)
    return np.union1d(encoding.number_columns(), encoding.sparse_columns()[fullest[enough]])


def _values(encoding: Encoding, positions: np.ndarray, part: Examples, rows: np.ndarray) -> Any:
    """Those rows and columns, in the form that `SyntheticRows` holds."""
    X = inputs.take(part.X, rows)
    if inputs.is_sparse(X):
        return X[:, positions].toarray().astype(np.float64)
    if isinstance(encoding, MatrixEncoding):
        return encoding.table(X).numbers.astype(np.float64)
    cells, values = encoding.cells(X), np.empty((len(rows), len(positions)))
    for place, column in enumerate(encoding.columns[at] for at in positions):
        values[:, place] = _as_floats(column, cells[column.name])
    return values


def _as_floats(column: Column, cells: inputs.Vector) -> np.ndarray:
    if column.kind == "text":
        return np.where((codes := column.codes(cells)) < 0, np.nan, codes)
    values = column.values(cells)
    return (values.astype("M8[us]") - EPOCH) / DAY if column.kind == "date" else values


def _slice_means(columns: np.ndarray, weights: np.ndarray, blends: np.ndarray) -> np.ndarray:
    """A row for each blend, from `columns` whose gaps are in the same rows.

    Gaps get their share of the blends, in whole slices.
    """
    known, each = ~np.isnan(columns[0]), np.arange(len(columns))[:, None]
    made, total = np.full((len(blends), len(columns)), np.nan), weights[known].sum()
    if not total:
        return made
    most = max(int(total / weights.max() / _FEWEST_ROWS), known.all())
    count = min(round(len(blends) * total / weights.sum()), most)
    order = np.argsort(columns)[:, : known.sum()]
    ordered, shares = columns[each, order], weights[order] / total
    least, greatest = ordered[:, :1], ordered[:, -1:]
    ends, sums = np.cumulative_sum(
        [shares, (ordered - least) * shares], axis=2, include_initial=True
    )
    cuts = np.linspace(0, 1, count + 1)
    means = np.diff([np.interp(cuts, *own) for own in zip(ends, sums, strict=True)]) * count
    ranks = np.zeros(columns.shape)
    ranks[each, order] = _middle_ranks(ordered, ends)
    takers = np.argsort(blends @ (known.mean() - known), kind="stable")[:count]
    takers = takers[np.argsort(ranks @ blends[takers].T, kind="stable")]
    made[takers, each] = np.clip(least + means, least, greatest)
    return made


def _middle_ranks(ordered: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """From −1 to 1, for values that span their `ends`. Ties share the middle of their ranks."""
    lows, highs, tied = ends[:, :-1].copy(), ends[:, 1:].copy(), ordered[:, 1:] == ordered[:, :-1]
    lows[:, 1:][tied], highs[:, :-1][tied] = 0, np.inf
    return np.maximum.accumulate(lows, 1) + np.minimum.accumulate(highs[:, ::-1], 1)[:, ::-1] - 1


def _levels(codes: np.ndarray, weights: np.ndarray, blends: np.ndarray) -> np.ndarray:
    """A level for each blend. Each level gets its share, from the blends that hold most of it."""
    from scipy.optimize import linear_sum_assignment

    levels, indices, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    shares = np.bincount(indices, weights) / weights.sum()
    slots = np.searchsorted(np.cumsum(shares), (np.arange(len(blends)) + 0.5) / len(blends))
    # A rare level goes anywhere, since its place would tell of its few rows' other cells.
    held = (indices[:, None] == slots) - shares[slots]
    affinities = blends @ held * (sizes[slots] >= _FEWEST_ROWS) / np.sqrt(shares[slots])
    return levels[slots[linear_sum_assignment(affinities, maximize=True)[1]]]
