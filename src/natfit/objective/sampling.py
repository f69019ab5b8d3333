"""Estimating a curvature from the rows that carry most of it."""

import math

import numpy as np

from natfit.arrays import Array, like, to_numpy
from natfit.data.rows import Batch
from natfit.kernels import engine_curvature
from natfit.model.operators import Operator
from natfit.model.row_fisher import row_sums
from natfit.objective.model import Model

_CANDIDATES = 8  # Rows looked at for each one that is kept.


def thin(model: Model, weights: Array, batch: Batch, share: float) -> Batch:
    """About `share` of the rows, reweighted to carry the curvature of them all."""
    if share >= 1:
        return batch
    if share * _CANDIDATES < 0.5:
        # Weighing up every row would cost far more than the few that are wanted.
        count = math.ceil(share * _CANDIDATES * len(batch))
        rows = np.sort(np.random.default_rng(batch.position).integers(len(batch), size=count))
        batch = _boosted(batch, rows, np.full(count, len(batch) / count), weights)
        share = 1 / _CANDIDATES
    importances = leverages(batch.inputs, row_sums(model.fisher(weights, batch).diagonal))
    return _boosted(batch, *draw(to_numpy(importances)[:, 0], share), weights)


def leverages(inputs: Operator, doubts: Array) -> Array:
    """For each column of `doubts`, each row's shares of the Gram matrix's diagonal, added up.

    A sample by doubt alone would miss the few rows that hold all of a rare column's curvature.
    """
    squares = inputs.squared()
    return doubts * squares.product(1 / (squares.transposed_product(doubts) + 1e-12))


def _boosted(batch: Batch, rows: np.ndarray, boosts: np.ndarray, template: Array) -> Batch:
    weights = like(boosts, template) * (1 if batch.weights is None else batch.weights[rows])
    return Batch(batch.inputs.take(rows), batch.targets[rows], weights, batch.position)


def draw(importance: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """A systematic sample in proportion to `importance`, and the inverses of its rows' chances."""
    rows, boosts = np.arange(len(importance)), np.ones(len(importance))
    if share >= 1:
        return rows, boosts
    count = engine_curvature.draw(importance, max(share * len(rows), 1.0), rows, boosts)
    return rows[:count], boosts[:count]
