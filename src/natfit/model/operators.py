"""How a layer sees its inputs: as a matrix that can only be multiplied.

A network's inputs may bring `offsets`, a column that it adds to its outputs. Products ignore them.
"""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from natfit.arrays import Array, double, like, namespace, to_numpy
from natfit.kernels import engine_curvature, engine_sparse

# Each chooses the faster of two ways to one result, so a rough figure is enough.
_NARROW = 16  # Below this width, BLAS's symmetric product is slower than its general one.
# Pairs of columns pay for at least so many Gram matrices, of at most so many columns for each.
_FEWEST_GRAMS_BY_PAIRS, _COLUMNS_PER_GRAM = 6, 6
_PAIRS_AT_ONCE = 1 << 17  # Products of two columns held at a time, so that they stay in cache.
_FEWEST_ROWS_AT_ONCE = 256  # With fewer, Python's overhead outweighs the cache.


@dataclass(slots=True)
class Dense:
    """Rows held in a NumPy array or a tensor."""

    values: Array
    offsets: Array | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def entries(self) -> int:
        return self.shape[0] * self.shape[1]

    def take(self, rows: Array | slice) -> "Dense":
        offsets = None if self.offsets is None else self.offsets[rows]
        if isinstance(self.values, np.ndarray) and not isinstance(rows, slice):
            return Dense(self.values.take(rows, axis=0), offsets)
        return Dense(self.values[rows], offsets)

    def product(self, matrix: Array) -> Array:
        return self.values @ matrix

    def transposed_product(self, matrix: Array) -> Array:
        return self.values.T @ matrix

    def squared(self) -> "Dense":
        return Dense(self.values * self.values)

    def array(self) -> Array:
        return self.values

    def gram(self, weights: Array | None = None) -> Array:
        """Xᵀ diag(weights) X."""
        rows = self.values
        if weights is not None and self.shape[1] < _NARROW:
            return (rows * weights[:, None]).T @ rows
        if weights is not None:
            rows = rows * namespace(rows).sqrt(weights)[:, None]
        return rows.T @ rows

    def grams(self, weights: Array) -> Array:
        """One Gram matrix for each column of `weights`, stacked along the first axis."""
        xp = namespace(weights)
        (rows, width), count = self.shape, weights.shape[1]
        if count == 1:
            return self.gram(weights[:, 0])[None]
        if count < _FEWEST_GRAMS_BY_PAIRS or width > _COLUMNS_PER_GRAM * count:
            return xp.stack([self.gram(weights[:, column]) for column in range(count)])
        # Many small matrices come faster from one large product with the pairs of columns.
        left, right = np.triu_indices(width)
        step, packed = max(_PAIRS_AT_ONCE // len(left), _FEWEST_ROWS_AT_ONCE), 0
        for start in range(0, max(rows, 1), step):
            values = self.values[start : start + step]
            packed += weights[start : start + step].T @ pair_products(values, values, 0)
        position = np.empty((width, width), dtype=np.intp)
        position[left, right] = position[right, left] = np.arange(len(left))
        return xp.asarray(packed)[:, position]

    def forms(self, matrices: np.ndarray) -> Array:
        """xᵀMx for each row x, and each symmetric M along the last axis, in double precision."""
        rows, (left, right) = double(self.values), np.triu_indices(self.shape[1])
        packed = matrices[left, right] * (1 + (left != right))[:, None]
        return pair_products(rows, rows, 0) @ like(packed, rows)


@dataclass(slots=True)
class Sparse:
    """Rows in compressed sparse row form, in main memory, with no column repeated in a row."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    width: int
    offsets: Array | None = None

    @classmethod
    def from_csr(cls, matrix: Any) -> "Sparse":
        return cls(matrix.indptr, matrix.indices, matrix.data, matrix.shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.width

    @property
    def entries(self) -> int:
        return int(self.starts[-1] - self.starts[0])

    def take(self, rows: Array | slice) -> "Sparse":
        offsets = None if self.offsets is None else self.offsets[rows]
        if isinstance(rows, slice):
            first, last, _ = rows.indices(self.shape[0])
            starts = self.starts[first : last + 1]
            span = slice(starts[0], starts[-1])
            columns, values = self.columns[span], self.values[span]
            return Sparse(starts - starts[0], columns, values, self.width, offsets)
        index = to_numpy(rows)
        lengths = self.starts[index + 1] - self.starts[index]
        starts = np.cumulative_sum(lengths, dtype=np.int64, include_initial=True)
        columns, values = (np.empty(starts[-1], own.dtype) for own in (self.columns, self.values))
        engine_sparse.take(self.starts, self.columns, self.values, index, columns, values)
        return Sparse(starts, columns, values, self.width, offsets)

    def product(self, matrix: Array) -> Array:
        if len(matrix) != self.width:
            raise ValueError(f"cannot multiply {self.width} columns by {len(matrix)} rows")
        return self._apply(engine_sparse.product, matrix, (self.shape[0],))

    def transposed_product(self, matrix: Array) -> Array:
        return self._apply(engine_sparse.transposed_product, matrix, (self.width,))

    def squared(self) -> "Sparse":
        if self.values.strides == (0,):  # One value stands for them all.
            squares = np.broadcast_to(self.values[:1] ** 2, self.values.shape)
            return Sparse(self.starts, self.columns, squares, self.width)
        return Sparse(self.starts, self.columns, self.values * self.values, self.width)

    def array(self) -> Array:
        return self.csr().toarray()

    def gram(self, weights: Array | None = None) -> Array:
        if weights is None:
            weights = np.ones(self.shape[0], self.values.dtype)
        return like(self.grams(weights[:, None])[0], weights)

    def grams(self, weights: Array) -> Array:
        xp = namespace(weights)
        # A long sum taken one term at a time needs double precision.
        precise = xp.astype(weights, xp.float64)
        half = self._apply(engine_sparse.half_grams, precise, (self.width, self.width))
        return xp.permute_dims(half, (2, 0, 1)) + xp.permute_dims(half, (2, 1, 0))

    def forms(self, matrices: np.ndarray) -> Array:
        out = np.zeros((self.shape[0], matrices.shape[2]))
        engine_sparse.forms(self.starts, self.columns, self.values, matrices, out)
        return out

    def _apply(self, kernel: Any, matrix: Array, leading: tuple[int, ...]) -> Array:
        operand = np.ascontiguousarray(to_numpy(matrix))
        out = np.zeros((*leading, operand.shape[1]), operand.dtype)
        kernel(self.starts, self.columns, self.values, operand, out)
        return like(out, matrix)

    def csr(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.values, self.columns, self.starts), shape=self.shape)


Operator: TypeAlias = Dense | Sparse


def stack(operators: list[Any]) -> Operator:
    """The rows of operators of one kind, end to end."""
    offsets = joined_offsets(operators)
    if isinstance(operators[0], Dense):
        xp = namespace(operators[0].values)
        return Dense(xp.concat([part.values for part in operators]), offsets)
    from scipy.sparse import vstack

    stacked = Sparse.from_csr(vstack([part.csr() for part in operators], format="csr"))
    return replace(stacked, offsets=offsets)


def joined_offsets(parts: list[Any]) -> Array | None:
    first = parts[0].offsets
    return None if first is None else namespace(first).concat([part.offsets for part in parts])


def pair_products(left: Array, right: Array, offset: int) -> Array:
    """For each row, left[i] · right[j] over j ≥ i + `offset`, in the order of `triu_indices`."""
    rows, width = left.shape
    if not isinstance(left, np.ndarray):
        first, second = np.triu_indices(width, offset)
        return left[:, first] * right[:, second]
    out = np.empty((rows, (width - offset) * (width - offset + 1) // 2), left.dtype)
    engine_curvature.pair_products(left, right, offset, out)
    return out
