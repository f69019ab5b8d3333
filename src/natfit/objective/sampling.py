"""Estimating a curvature from the rows that carry most of it."""

import math

import numpy as np

from natfit.arrays import Array, like, to_numpy
from natfit.data.rows import Batch
from natfit.kernels import engine_curvature
from natfit.model.operators import Operator
from natfit.model.row_fisher import row_sums
from natfit.objective.floors import LEAST_CURVATURE
from natfit.objective.model import Model

# Rows weighed for each one that is kept. More find the important ones, and take longer. A round
# figure.
_CANDIDATES = 8


def thin(model: Model, weights: Array, batch: Batch, share: float) -> Batch:
    """About `share` of the rows, reweighted to carry the curvature of them all."""
    if share >= 1:
        return batch
    if share * _CANDIDATES < 0.5:
        # Weighing up every row would cost far more than the few that are wanted.
        count = math.ceil(share * _CANDIDATES * len(batch))
        rows = np.sort(np.random.default_rng(batch.position).integers(len(batch), size=count))
        batch = _reweighted(batch, rows, np.full(count, len(batch) / count), weights)
        share = 1 / _CANDIDATES
    importances = leverages(batch.inputs, row_sums(model.fisher(weights, batch).diagonal))
    return _reweighted(batch, *draw(to_numpy(importances)[:, 0], share), weights)


def leverages(inputs: Operator, curvatures: Array) -> Array:
    """Each row's summed shares of the Gram matrix's diagonal, for each column of `curvatures`.

    A sample by the rows' curvatures alone would miss the few rows that fill a rare column.
    """
    squares = inputs.squared()
    diagonals = squares.transposed_product(curvatures) + LEAST_CURVATURE
    return curvatures * squares.product(1 / diagonals)


def _reweighted(batch: Batch, rows: np.ndarray, factors: np.ndarray, template: Array) -> Batch:
    weights = like(factors, template) * (1 if batch.weights is None else batch.weights[rows])
    return Batch(batch.inputs.take(rows), batch.targets[rows], weights, batch.position)


def draw(importance: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """A systematic sample in proportion to `importance`, and the inverses of its rows' chances."""
    rows, factors = np.arange(len(importance)), np.ones(len(importance))
    if share >= 1:
        return rows, factors
    count = engine_curvature.draw(importance, max(share * len(rows), 1.0), rows, factors)
    return rows[:count], factors[:count]
