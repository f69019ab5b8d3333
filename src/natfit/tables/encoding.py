"""A model's record of its input columns, which decides how every later X is read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from natfit.data.shards import Shards, add
from natfit.kernels import engine_features
from natfit.model.operators import Sparse
from natfit.schema import stored
from natfit.tables import inputs
from natfit.tables.columns import Column, Survey
from natfit.tables.table import InfiniteValue, Table

Weighted: TypeAlias = tuple[Any, np.ndarray | None]  # Some rows of X, and their weights.


@stored("matrix_encoding", "width dense scattered")
@dataclass(frozen=True)
class MatrixEncoding:
    """Numeric columns, known by position.

    From a sparse matrix, the mostly non-zero columns are `dense`, the others `scattered`, and those
    that were empty in training are in neither.
    """

    width: int
    dense: np.ndarray | None = None
    scattered: np.ndarray | None = None
    named = False

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(Column(f"x{position}") for position in range(self.width))

    def number_columns(self) -> np.ndarray:
        """The column of X that each of the table's numbers comes from."""
        return np.arange(self.width) if self.dense is None else self.dense

    def sparse_columns(self) -> np.ndarray:
        return np.arange(0) if self.scattered is None else self.scattered

    def table(self, X: Any) -> Table:
        X = inputs.normalise(X)
        _check_width(X, self.width)
        if inputs.is_frame(X) or X.dtype.kind not in "fu":
            X = self._by_column.table(X).numbers
        if self.dense is None:
            return Table(X if isinstance(X, np.ndarray) else X.toarray())
        from scipy.sparse import csr_array

        return self._parted(X if inputs.is_sparse(X) else csr_array(X))

    @cached_property
    def _by_column(self) -> "FrameEncoding":
        return FrameEncoding(self.columns, named=False)

    @cached_property
    def _places(self) -> np.ndarray:
        """For each column of X, its place among the dense and then the scattered ones, or −1."""
        kept = np.append(self.number_columns(), self.sparse_columns())
        places = np.full(self.width, -1, np.int32)
        places[kept] = np.arange(len(kept))
        return places

    def _parted(self, X: Any) -> Table:
        numbers = np.zeros((X.shape[0], len(self.number_columns())), X.dtype)
        width = len(self.sparse_columns())
        if not np.isfinite(X.data).all():
            _refuse_infinity(X)
        elif width == self.width:
            return Table(numbers, Sparse.from_csr(X))
        starts, columns, values = map(np.empty_like, (X.indptr, X.indices, X.data))
        engine_features.part_columns(
            X.indptr, X.indices, X.data, self._places, numbers, starts, columns, values
        )
        return Table(numbers, Sparse(starts, columns[: starts[-1]], values[: starts[-1]], width))


@stored("frame_encoding", "columns named")
@dataclass(frozen=True)
class FrameEncoding:
    """Columns of any kind, known by name if `named` and X has names, and otherwise by position."""

    columns: tuple[Column, ...]
    named: bool

    @property
    def width(self) -> int:
        return len(self.columns)

    def number_columns(self) -> np.ndarray:
        return np.repeat(np.arange(self.width), [len(c.number_names) for c in self.columns])

    def sparse_columns(self) -> np.ndarray:
        return np.repeat(np.arange(self.width), [len(c.levels) for c in self.columns])

    @cached_property
    def _all_numbers(self) -> bool:
        return all(column.kind == "number" for column in self.columns)

    def table(self, X: Any) -> Table:
        X = inputs.normalise(X)
        X = X.toarray() if inputs.is_sparse(X) else X
        positions = self._positions(X)
        if self._all_numbers and (matrix := inputs.matrix(X)) is not None:
            return Table(matrix if positions == sorted(positions) else matrix[:, positions])
        numbers = np.empty((X.shape[0], len(self.number_columns())), order="F")
        codes, filled, levels = [], 0, 0
        for column, position in zip(self.columns, positions, strict=True):
            cells = inputs.column(X, position)
            if column.kind == "text":
                own = column.codes(cells)
                codes.append(np.where(own < 0, own, own + levels))
                levels += len(column.levels)
                continue
            for values in column.numbers(cells):
                numbers[:, filled] = values
                filled += 1
        return Table(numbers, _indicators(np.stack(codes, axis=1), levels) if levels else None)

    def _positions(self, X: Any) -> list[int]:
        names = inputs.column_names(X) if self.named else None
        if names is None:
            _check_width(X, self.width)
            return list(range(self.width))
        found = {name: position for position, name in enumerate(names)}
        if missing := [column.name for column in self.columns if column.name not in found]:
            raise ValueError(f"X lacks the column {missing[0]!r}, which the model was fitted with")
        positions = [found.pop(column.name) for column in self.columns]
        if extra := list(found):
            raise ValueError(f"X has the column {extra[0]!r}, which the model was not fitted with")
        return positions


Encoding: TypeAlias = MatrixEncoding | FrameEncoding


def learn_encoding(
    parts: Shards[Weighted], categorical: Sequence[Any] | None, open_ended: bool = False
) -> Encoding:
    """The encoding of an X that is held in parts, each already normalised.

    If `open_ended`, more rows will come, and may use the sparse columns and the declared categories
    that these do not.
    """
    kind, width, names = parts.first(_outline)
    declared = _declared(categorical, names, width)
    if kind == "sparse":
        if declared:
            raise ValueError("categorical= needs an array or a frame, not a sparse matrix")
        filled, total = parts.reduce(_fill, add)
        mostly, used = filled > total / 2, (filled > 0) | open_ended
        return MatrixEncoding(width, np.flatnonzero(mostly), np.flatnonzero(used & ~mostly))
    if kind == "numbers" and not declared:
        return MatrixEncoding(width)
    surveys = parts.reduce(partial(_survey, declared), add)
    labels = names or [f"x{position}" for position in range(width)]
    columns = map(partial(Survey.column, open_ended=open_ended), surveys, labels)
    return FrameEncoding(tuple(columns), named=names is not None)


@contextmanager
def naming_columns(encoding: Encoding) -> Iterator[None]:
    """Give an infinite value its column's name."""
    try:
        yield
    except InfiniteValue as error:
        position = int(encoding.number_columns()[error.number])
        name = repr(encoding.columns[position].name) if encoding.named else position
        raise _infinite(name, error.row) from None


def _infinite(column: object, row: int) -> ValueError:
    return ValueError(f"X is infinite in column {column}, row {row}. Use NaN for a gap")


def _outline(part: Weighted) -> tuple[str, int, list[str] | None]:
    X = part[0]
    numeric = isinstance(X, np.ndarray) and X.dtype.kind in "fu"
    kind = "sparse" if inputs.is_sparse(X) else "numbers" if numeric else "columns"
    return kind, X.shape[1], inputs.column_names(X)


def _declared(categorical: Sequence[Any] | None, names: list[str] | None, width: int) -> set[int]:
    """The positions of the categorical columns, from names, positions or a mask."""
    if categorical is None:
        return set()
    keys = [categorical] if isinstance(categorical, str | int) else list(categorical)
    if len(keys) == width and all(isinstance(key, bool | np.bool_) for key in keys):
        return set(np.flatnonzero(keys).tolist())
    positions = set()
    for key in keys:
        if isinstance(key, str) and names is not None and key in names:
            positions.add(names.index(key))
        elif isinstance(key, int | np.integer) and -width <= key < width:
            positions.add(int(key) % width)
        else:
            raise ValueError(f"categorical names {key!r}, which is not a column of X")
    return positions


def _survey(declared: set[int], part: Weighted) -> list[Survey]:
    X, weights = part
    return [Survey.of(inputs.column(X, at), weights, at in declared) for at in range(X.shape[1])]


def _fill(part: Weighted) -> tuple[np.ndarray, float]:
    """The weight of the rows in which each column is not zero, and of all rows."""
    X, weights = part
    weights = np.ones(X.shape[0]) if weights is None else weights
    entries = np.repeat(weights, np.diff(X.indptr)) * (X.data != 0)
    return np.bincount(X.indices, entries, X.shape[1]), weights.sum()


def _indicators(codes: np.ndarray, width: int) -> Sparse:
    known = codes >= 0
    if known.all():
        starts, columns = np.arange(len(codes) + 1) * codes.shape[1], codes.reshape(-1)
    else:
        starts, columns = np.cumulative_sum(known.sum(axis=1), include_initial=True), codes[known]
    return Sparse(starts, columns, np.ones(len(columns), np.float32), width)


def _check_width(X: Any, width: int) -> None:
    if X.shape[1] != width:
        raise ValueError(
            f"X has {X.shape[1]} features, but natfit is expecting {width} features as input"
        )


def _refuse_infinity(X: Any) -> None:
    if len(bad := np.flatnonzero(np.isinf(X.data))):
        raise _infinite(X.indices[bad[0]], int(np.searchsorted(X.indptr, bad[0], "right")) - 1)
