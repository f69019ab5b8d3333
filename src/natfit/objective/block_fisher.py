"""The Fisher matrix of a linear model with random effects, inverted by its structure.

A row has one level of a group, so that group's part of the matrix is block diagonal. The largest
group is eliminated, which leaves a much smaller matrix: its Schur complement. That is factorised
whole if it can be. Otherwise conjugate gradients solve with it, and probes find its inverse's
diagonal.
"""

from abc import ABC, abstractmethod
from functools import cached_property, partial
from typing import Any

import numpy as np

from natfit.arrays import Array, like, to_numpy
from natfit.data.rows import Batch, Rows
from natfit.kernels import engine_blocks
from natfit.model.operators import Dense, Operator, Sparse
from natfit.model.prior import Prior
from natfit.objective.curvature import Curvature, OfBatch
from natfit.objective.floors import TINY_DOUBLE
from natfit.objective.level_covariance import LevelCovariance, explained_root
from natfit.objective.linalg import inverse_root, root_log_det, squared_lengths
from natfit.objective.model import Model

_LARGEST_DENSE = 2500  # The side from which factorising takes longer than probing: about 0.5 s.
# The error of a group's γ is about 1 over the root of this, and only large groups are probed.
_PROBES = 4
_SOLVE_TOL, _MOST_SOLVE_STEPS = 1e-6, 500
_BATCH_ROWS = 1 << 19  # Sparse sums are slow, so the batches are as large as memory easily allows.
_DENSE_BATCH_ROWS = 1 << 17  # A small matrix is quickly summed, and then memory is what costs.
# Products for each entry of the matrix, from which summing it densely is faster.
_SPARSE_PRODUCT = 4
_ALIASED = 1e-13  # A share of a flat weight's own curvature, which bounds an aliased one.


class BlockFisher(Curvature):
    """`statistic` is a SciPy sparse matrix. `model.levels` says which weights to eliminate."""

    exact = True

    @classmethod
    def of_batch(cls, model: Model, weights: Array, share: float, last: Any) -> OfBatch:
        return partial(_gram, model, weights)

    @classmethod
    def batch_rows(cls, model: Model, rows: Rows) -> int:
        return _DENSE_BATCH_ROWS if rows.width**2 < _BATCH_ROWS else _BATCH_ROWS

    @cached_property
    def parts(self) -> "_Parts":
        return _Parts(self.model, self.statistic)

    def covariance(self, prior: Prior) -> Any:
        small = len(self.parts.rest) <= _LARGEST_DENSE
        return (_Factorised if small else _Probed)(self.model, self.parts, prior)


def _gram(model: Model, weights: Array, batch: Batch) -> Any:
    from scipy.sparse import csr_array

    curvatures = to_numpy(model.fisher(weights, batch).diagonal)[:, 0].astype(np.float64)
    count, width = batch.inputs.shape
    if width**2 * _SPARSE_PRODUCT < batch.inputs.entries**2 / count:
        return csr_array(to_numpy(batch.inputs.gram(like(curvatures, weights)))).astype(np.float64)
    rows = _csr(batch.inputs)
    values = rows.data * np.repeat(curvatures, np.diff(rows.indptr))
    return rows.T.tocsr() @ csr_array((values, rows.indices, rows.indptr), rows.shape)


def _csr(inputs: Operator) -> Any:
    from scipy.sparse import csr_array

    return csr_array(to_numpy(inputs.values)) if isinstance(inputs, Dense) else inputs.csr()


class _Parts:
    """The matrix as [[D, B], [Bᵀ, A]]: D is over the `eliminated` weights, and A the `rest`."""

    def __init__(self, model: Model, matrix: Any) -> None:
        assert model.levels is not None
        self.eliminated = eliminated = model.levels.eliminated
        self.places = np.zeros(matrix.shape[0], np.int64)
        self.places[eliminated.ravel()] = -1 - np.arange(eliminated.size)
        self.rest = np.flatnonzero(self.places == 0)
        self.places[self.rest] = np.arange(len(self.rest))
        self.blocks = blocks_of(matrix, eliminated)
        self.corner = matrix[self.rest][:, self.rest]
        self.floor = _ALIASED * self.corner.diagonal()
        border = matrix[eliminated.ravel()][:, self.rest].tobsr((eliminated.shape[1], 1))
        border.sort_indices()
        self.starts, self.columns, self.border = border.indptr, border.indices, border.data[..., 0]
        self.entry_levels = np.repeat(np.arange(len(eliminated)), np.diff(self.starts))

    def on_pattern(self, values: np.ndarray) -> Any:
        """A sparse matrix like B, with other `values`."""
        from scipy.sparse import bsr_array, csr_array

        shape = self.eliminated.size, len(self.rest)
        if values.shape[1] == 1:
            return csr_array((values[:, 0], self.columns, self.starts), shape)
        return bsr_array((values[..., None], self.columns, self.starts), shape).tocsr()


def blocks_of(matrix: Any, features: np.ndarray) -> np.ndarray:
    """The square block of a sparse matrix for each row of `features`."""
    first, second = np.broadcast_arrays(features[:, :, None], features[:, None])
    if features.shape[1] == 1:
        return matrix.diagonal()[first]
    return matrix[first.ravel(), second.ravel()].reshape(first.shape)


class _Eliminated(ABC):
    """(F + Λ)⁻¹. With G = D⁻¹B and S = A − BᵀG, it is [[D⁻¹ + GS⁻¹Gᵀ, −GS⁻¹], [−S⁻¹Gᵀ, S⁻¹]]."""

    def __init__(self, model: Model, parts: _Parts, prior: Prior) -> None:
        assert model.levels is not None
        self.parts, self.outputs, self.random = parts, model.network.outputs, model.levels.random
        self.prior, diagonal = prior, to_numpy(prior.precisions[0]).astype(np.float64)
        blocks = parts.blocks + diagonal[parts.eliminated, None] * np.eye(parts.blocks.shape[1])
        self.corner, self.added = parts.corner, diagonal[parts.rest] + parts.floor
        if len(prior.couplings):
            blocks += blocks_of(prior.off_diagonal, parts.eliminated)
            self.corner = self.corner + prior.off_diagonal[parts.rest][:, parts.rest]
        single = blocks.shape[1] == 1
        self.inverse_blocks = 1 / blocks if single else np.linalg.inv(blocks)
        self.blocks_log_det = (np.log(blocks) if single else np.linalg.slogdet(blocks)[1]).sum()
        self.gains = _times_blocks(self.inverse_blocks[parts.entry_levels], parts.border)
        self.gain_matrix = parts.on_pattern(self.gains)
        self.transposed_gains = self.gain_matrix.T

    @abstractmethod
    def solve_rest(self, columns: np.ndarray) -> np.ndarray:
        """S⁻¹ `columns`."""

    @abstractmethod
    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The covariance of those inputs' weights, summed over the outputs.

        Two random effects must be of one level.
        """

    @property
    @abstractmethod
    def log_det(self) -> float: ...

    def solve(self, columns: np.ndarray) -> np.ndarray:
        parts, result = self.parts, np.empty(columns.shape)
        own, flat = columns[parts.eliminated], parts.eliminated.ravel()
        rest = self.solve_rest(columns[parts.rest] - self.transposed_gains @ columns[flat])
        result[parts.rest] = rest
        result[flat] = np.einsum("lab,lbk->lak", self.inverse_blocks, own).reshape(len(flat), -1)
        result[flat] -= self.gain_matrix @ rest
        return result

    def times(self, vector: Array) -> Array:
        return like(self.solve(to_numpy(vector).reshape(-1, self.outputs)).ravel(), vector)

    def input_variances(self) -> list[Array]:
        every = np.arange(len(self.random))
        return [self.between(every, every)]

    def _in_blocks(self, blocks: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The entries of `blocks` for pairs of places among the eliminated weights."""
        size = blocks.shape[1]
        return blocks[(-1 - first) // size, (-1 - first) % size, (-1 - second) % size]


def _times_blocks(blocks: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (
        blocks[:, 0] * vectors
        if vectors.shape[1] == 1
        else np.einsum("nab,nb->na", blocks, vectors)
    )


class _Factorised(_Eliminated):
    @cached_property
    def _factor(self) -> np.ndarray:
        parts, lower = self.parts, self.corner.toarray()
        lower[np.diag_indices_from(lower)] += self.added
        engine_blocks.subtract_products(
            parts.starts, parts.columns, parts.border, self.gains, lower
        )
        return inverse_root(np.tril(lower) + np.tril(lower, -1).T)

    def solve_rest(self, columns: np.ndarray) -> np.ndarray:
        return self._factor @ (self._factor.T @ columns)

    @property
    def log_det(self) -> float:
        return self.outputs * (root_log_det(self._factor) - float(self.blocks_log_det))

    @cached_property
    def _selected(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The inverse, only where the matrix itself has entries: its blocks, border and corner."""
        parts, corner, border = self.parts, self._factor @ self._factor.T, np.empty_like(self.gains)
        engine_blocks.products_on_pattern(parts.starts, parts.columns, self.gains, corner, border)
        blocks = self.inverse_blocks.copy()
        for first, second in np.ndindex(blocks.shape[1:]):
            products = border[:, first] * self.gains[:, second]
            blocks[:, first, second] += np.bincount(parts.entry_levels, products, len(blocks))
        return blocks, -border, corner

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        (blocks, _, corner), result = self._selected, np.empty(len(first))
        first, second = self.parts.places[first], self.parts.places[second]
        own = first < 0
        result[own] = self._in_blocks(blocks, first[own], second[own])
        result[~own] = corner[first[~own], second[~own]]
        return self.outputs * result

    def variance(self, inputs: list[Operator], errors: list[Array]) -> Array:
        """It is exact for the training rows, whose pairs of levels all have an entry."""
        (blocks, border, corner), parts, rows = self._selected, self.parts, inputs[0]
        rows = Sparse.from_csr(_csr(rows)) if isinstance(rows, Dense) else rows
        own, forms = (rows.starts, rows.columns, rows.values), np.empty(rows.shape[0])
        known = parts.places, blocks, parts.starts, parts.columns, border, corner
        spare = np.empty(len(corner), np.uintp), np.empty(len(corner))
        engine_blocks.row_forms(own, *known, spare, forms)
        return like(forms, errors[0]) * squared_lengths(errors[0])


class _Probed(_Eliminated):
    @cached_property
    def _root(self) -> np.ndarray:
        return explained_root(self.solve, self.random)

    @cached_property
    def _border(self) -> Any:
        return self.parts.on_pattern(self.parts.border).T

    @cached_property
    def _diagonal(self) -> np.ndarray:
        parts = self.parts
        taken = np.bincount(parts.columns, np.vecdot(parts.border, self.gains), len(parts.rest))
        return self.corner.diagonal() + self.added - taken

    def solve_rest(self, columns: np.ndarray) -> np.ndarray:
        """Conjugate gradients on every column at once, preconditioned by the diagonal."""
        solution, residual = np.zeros(columns.shape), columns.copy()
        direction = residual / self._diagonal[:, None]
        first = size = np.vecdot(residual.T, direction.T)
        for _ in range(_MOST_SOLVE_STEPS):
            if (size <= _SOLVE_TOL**2 * first).all():
                break
            product = self.corner @ direction - self._border @ (self.gain_matrix @ direction)
            product += self.added[:, None] * direction
            length = size / (np.vecdot(direction.T, product.T) + TINY_DOUBLE)
            solution += length * direction
            residual -= length * product
            scaled, before = residual / self._diagonal[:, None], size
            size = np.vecdot(residual.T, scaled.T)
            direction = scaled + size / (before + TINY_DOUBLE) * direction
        return solution

    @property
    def log_det(self) -> float:
        """Approximate: the levels that were not eliminated count as independent."""
        levels = np.log(self._diagonal[self.random[self.parts.rest]]).sum()
        fixed = np.linalg.slogdet(self._root[~self.random])[1]
        return self.outputs * float(2 * fixed - levels - self.blocks_log_det)

    @cached_property
    def _probes(self) -> tuple[np.ndarray, np.ndarray]:
        """Columns u and y, whose products yuᵀ have the mean that R Rᵀ and D⁻¹ leave unexplained."""
        parts, rest, root = self.parts, self.parts.rest, self._root[self.parts.rest]
        # The same signs every time, so that the search for λ follows a smooth function.
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(rest), _PROBES))
        signs *= self.random[rest, None]
        scales = self._diagonal[:, None] ** 0.5
        solved = self.solve_rest(signs * scales) - root @ (root.T @ (signs * scales))
        both = np.empty((2, len(self.random), _PROBES))
        for whole, own in zip(both, (signs / scales, solved), strict=True):
            whole[rest], whole[parts.eliminated.ravel()] = own, -(self.gain_matrix @ own)
        return both[0], both[1]

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        (signs, solved), places = self._probes, self.parts.places
        result = np.vecdot(signs[first], solved[second]) + np.vecdot(signs[second], solved[first])
        result = result / (2 * _PROBES) + np.vecdot(self._root[first], self._root[second])
        own = places[first] < 0
        result[own] += self._in_blocks(self.inverse_blocks, places[first[own]], places[second[own]])
        return self.outputs * result

    def variance(self, inputs: list[Operator], errors: list[Array]) -> Array:
        return self._compact.variance(inputs, errors)

    @cached_property
    def _compact(self) -> LevelCovariance:
        return LevelCovariance.of(self, self.random, self.prior.pairs)
