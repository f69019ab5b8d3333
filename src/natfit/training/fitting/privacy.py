"""Keeping training rows out of a posterior covariance.

The covariance is the inverse of a sum of the rows' outer products. With fewer rows than features,
that sum spans the rows, and they can be solved for. And the sum's line for a feature that only one
row has is that very row.
"""

import operator
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from natfit.arrays import like, on_host, to_numpy
from natfit.data.rows import Block
from natfit.data.shards import add
from natfit.model.prior import Prior
from natfit.objective.covariance import (
    Covariance,
    ExactCovariance,
    FactoredCovariance,
    LayerCovariance,
)
from natfit.objective.curvature import Curvature
from natfit.objective.level_covariance import LevelCovariance
from natfit.objective.linalg import squared_lengths
from natfit.predictor import NetworkMember
from natfit.tables.features import FeatureMap
from natfit.tables.placing import term_features
from natfit.tables.statistics import Moments, Statistics
from natfit.tables.table import Table
from natfit.training.preparing.dataset import Dataset
from natfit.training.splitting.folds import Splitter

# With more rows for each feature than this, no likely number of copies would leave too few
# distinct ones, and the pass that finds copies is saved.
_MOST_COPIES = 20
# A summary adds up to two more sums over the same rows, each with other factors on them. Three
# different sums of three rows could be solved for the rows.
_FEW_ROWS = 3
_ROUNDING = 1e-3  # Allowed for in a column's moments, so that a doubtful one is hidden.


def is_wide(splitter: Splitter, features: FeatureMap) -> bool:
    """Whether there are fewer distinct rows than features."""
    free = free_features(splitter.dataset, features)
    return len(splitter.dataset.used) < _MOST_COPIES * free and splitter.records < free


def free_features(dataset: Dataset, features: FeatureMap) -> int:
    """A text column's indicators add up to the constant, so one of them does not count."""
    levels = np.bincount(dataset.encoding.sparse_columns())
    return features.width - int(np.count_nonzero(levels > 1))


def without_rows(
    member: NetworkMember, splitter: Splitter, source: tuple[Curvature, Prior] | None = None
) -> NetworkMember:
    """With as much of its covariance as reveals no row. An exact one needs its `source`."""
    covariance, features, dataset = member.covariance, member.features, splitter.dataset
    kept: Covariance
    if covariance is None:
        return member
    if isinstance(covariance, LevelCovariance):
        kept = covariance.apart(_revealing(member, covariance, splitter))
        return replace(member, covariance=kept)
    wide = is_wide(splitter, features)
    if isinstance(covariance, FactoredCovariance):
        first, *later = without_few_rows(covariance, len(dataset.used), first_too=False).layers
        revealing = first.input_basis is not None and (
            wide or lone_features(dataset, features).any()
        )
        layers = [_diagonal(first) if revealing else first, *later]
        same = all(map(operator.is_, layers, covariance.layers))
        kept = covariance if same else replace(covariance, layers=layers)
    elif wide or covariance.prior_variances is not None:
        kept = _marginals(covariance)
    elif member.statistics and member.statistics.weight_decay == 0 and not member.statistics.terms:
        return member  # Classical standard errors need every term.
    elif source is not None and (lone := lone_features(dataset, features)).any():
        curvature, prior = source
        blurred = _blurred(to_numpy(curvature.statistic), lone, dataset, features)
        curvature = replace(curvature, statistic=like(blurred, curvature.statistic))
        kept = on_host(curvature.covariance(prior))
    else:
        return member
    return replace(member, covariance=kept)


def _revealing(
    member: NetworkMember, covariance: LevelCovariance, splitter: Splitter
) -> np.ndarray:
    """The features whose covariance with the fixed effects would give a row away."""
    dataset, features, fixed = splitter.dataset, member.features, covariance.root.shape[1]
    if len(dataset.used) < _MOST_COPIES * fixed and splitter.records < fixed:
        return np.ones(features.width, bool)
    hidden = lone_features(dataset, features)
    if member.statistics and member.statistics.weight_decay == 0:
        hidden &= covariance.variances > 0  # A flat prior needs its correlations.
    filled = np.append(np.zeros(features.numeric_width), dataset.statistics.filled)
    for own in term_features(dataset.encoding, features):
        # A group's effects add up to nothing, so the others would give a single one away.
        others = own[(filled[own] > 0) & ~hidden[own]]
        if hidden[own].any() and len(others):
            hidden[others[filled[others].argmin()]] = True
    first, second = covariance.pairs
    hidden[first[hidden[second]]] = hidden[second[hidden[first]]] = True
    return hidden


def without_few_rows(
    covariance: FactoredCovariance, rows: float, first_too: bool = True
) -> FactoredCovariance:
    """With each layer that has more inputs than there are `rows` made diagonal in them."""
    layers = [
        _diagonal(layer) if rows < len(layer.variances) and (index or first_too) else layer
        for index, layer in enumerate(covariance.layers)
    ]
    return replace(covariance, layers=layers)


def _diagonal(layer: LayerCovariance) -> LayerCovariance:
    if layer.input_basis is None:
        return layer
    return LayerCovariance(layer.input_basis**2 @ layer.variances, None, layer.output_basis)


def _marginals(exact: ExactCovariance) -> FactoredCovariance:
    free = exact.outputs - (exact.contrasts is not None)
    variances = np.maximum(exact.input_variances()[0], 0) / free
    if exact.unidentified is not None:
        loose = squared_lengths(exact.unidentified).reshape(-1, len(variances)).sum(axis=0)
        variances[loose > 1e-12] = np.inf
    layer = LayerCovariance(np.repeat(variances[:, None], exact.outputs, axis=1))
    return FactoredCovariance([layer], exact.log_det)


def lone_features(dataset: Dataset, features: FeatureMap) -> np.ndarray:
    """Which features take their usual value in every row but one."""
    numbers, lone = dataset.statistics.numbers, np.zeros(features.width, bool)
    # One row holds all of a column's variance only if the others are equal.
    below, above, weight = _reaches(numbers, features)
    alone = np.maximum(below, above) >= (1 - _ROUNDING) * np.sqrt(np.maximum(weight - 1, 0))
    flagged = np.minimum(numbers.gaps, numbers.weight)[features.ramp_sources] <= 1
    lone[: features.numeric_width] = np.concatenate([alone, flagged])
    if len(features.sparse_scales):
        rows = dataset.parts.reduce(_rows_filled, add)
        lone[features.numeric_width :][: len(rows)] = rows == 1
    return lone


def rare_features(dataset: Dataset, features: FeatureMap) -> np.ndarray:
    """Which features take their usual value in all but a few rows."""
    numbers, rare = dataset.statistics.numbers, np.zeros(features.width, bool)
    below, above, weight = _reaches(numbers, features)
    # Only a column of two values has the greatest variance that its mean and its range allow.
    two_valued = np.sqrt(below * above) <= 1 + _ROUNDING
    few = np.minimum(below, above) * weight < (_FEW_ROWS + 0.5) * (below + above)
    flagged = np.minimum(numbers.gaps, numbers.weight)[features.ramp_sources] <= _FEW_ROWS
    rare[: features.numeric_width] = np.append(two_valued & few, flagged)
    if len(features.sparse_scales):
        rows = dataset.parts.reduce(_rows_filled, add)
        rare[features.numeric_width :][: len(rows)] = rows <= _FEW_ROWS
    return rare


def _reaches(numbers: Moments, features: FeatureMap) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How many deviations each feature's column goes below and above its mean, and its weight."""
    low, mean, high, std, weight = (
        own[features.sources]
        for own in (numbers.low, numbers.mean, numbers.high, numbers.std, numbers.weight)
    )
    std = np.where(std > 0, std, np.inf)
    return np.maximum(mean / std - low / std, 0), np.maximum(high / std - mean / std, 0), weight


def own_directions(chosen: np.ndarray, dataset: Dataset, features: FeatureMap) -> np.ndarray:
    """For each chosen feature, the change of weights that moves only the rows that have it."""
    numbers = dataset.statistics.numbers
    below, above, _ = _reaches(numbers, features)
    usual = np.where(below < above, numbers.low[features.sources], numbers.high[features.sources])
    values = np.zeros(features.width)
    values[: len(features.sources)] = (usual - features.shifts) * features.scales
    directions = (np.arange(features.width)[:, None] == np.flatnonzero(chosen)).astype(float)
    directions[-1] -= values[chosen] * features.constant
    return directions


def without_small_clusters(clusters: np.ndarray, parameters: int) -> np.ndarray:
    """Each row's cluster, with those of a few rows merged if their gradients could be recovered.

    With no more clusters than parameters, a robust covariance spans the clusters' gradients, and
    one row's gradient is a multiple of the row. Errors for coarser clusters are still valid.
    """
    sizes = np.bincount(clusters)
    small = np.count_nonzero(sizes <= _FEW_ROWS)
    if len(sizes) > parameters + 1 or not small:
        return clusters
    merged, label, rows = np.empty(len(sizes), np.intp), 0, 0
    for cluster in np.argsort(sizes, kind="stable"):
        merged[cluster], rows = label, rows + sizes[cluster]
        label, rows = (label + 1, 0) if rows > _FEW_ROWS else (label, rows)
    return np.minimum(merged, max(label - 1, 0))[clusters]


def pools(lone: np.ndarray, dataset: Dataset, features: FeatureMap) -> np.ndarray:
    """A number for each feature, which those in a pool share. It is −1 for other `lone` ones."""
    numbers = np.where(lone, -1, np.arange(features.width))
    for pool in _pooled_levels(lone, dataset, features):
        numbers[features.numeric_width + pool] = features.numeric_width + pool[0]
    return numbers


def _pooled_levels(
    lone: np.ndarray, dataset: Dataset, features: FeatureMap
) -> Iterator[np.ndarray]:
    """Each text column's lone levels, with the rarest other level if there is only one."""
    columns, filled = dataset.encoding.sparse_columns(), dataset.statistics.filled
    lone = lone[features.numeric_width :][: len(columns)]
    for column in np.unique(columns[lone]):
        levels = np.flatnonzero(columns == column)
        if len(levels) > 1:
            by_rarity = levels[np.lexsort((filled[levels], filled[levels] == 0, ~lone[levels]))]
            yield by_rarity[: max(lone[levels].sum(), 2)]


def _rows_filled(part: Block[Table]) -> np.ndarray:
    """For each sparse column, how many observations have it. A frequency counts as several."""
    sparse = part.inputs.sparse
    assert sparse is not None
    if (weights := part.weights) is not None and (weights != np.round(weights)).any():
        weights = np.sign(weights)
    return Statistics.of(Table(np.empty((sparse.shape[0], 0)), sparse), weights).filled


def _blurred(
    fisher: np.ndarray, lone: np.ndarray, dataset: Dataset, features: FeatureMap
) -> np.ndarray:
    """The Fisher matrix, without the knowledge of which row has each `lone` feature.

    A lone level's line cannot simply be erased, since its column's other levels add up to the rest
    of the total. So the lone levels form a pool, and each row in the pool is taken to have a share
    of every level in it.
    """
    free, lone, first = len(fisher) // features.width, lone.copy(), features.numeric_width
    blocks = fisher.reshape(free, features.width, free, features.width).copy()
    filled = dataset.statistics.filled
    for pool in _pooled_levels(lone.copy(), dataset, features):
        _share(blocks, first + pool, filled[pool] / filled[pool].sum())
        lone[first + pool] = False
    own = blocks[:, lone, :, lone]
    blocks[:, lone], blocks[..., lone] = 0, 0
    blocks[:, lone, :, lone] = own
    return blocks.reshape(fisher.shape)


def _share(blocks: np.ndarray, pool: np.ndarray, shares: np.ndarray) -> None:
    total = blocks[:, pool, :, pool].sum(axis=0)
    blocks[:, pool] = shares[:, None, None] * blocks[:, pool].sum(axis=1, keepdims=True)
    blocks[..., pool] = shares * blocks[..., pool].sum(axis=3, keepdims=True)
    blocks[:, pool[:, None], :, pool] = 0
    blocks[:, pool, :, pool] = shares[:, None, None] * total
