"""A model's record of its input columns, which decides how every later X is read."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np

from natfit.cells.names import tidy_name
from natfit.cells.spelling import Spelling
from natfit.data.shards import add
from natfit.kernels import engine_features, engine_sparse
from natfit.kernels.threads import map_threads
from natfit.model.operators import Sparse
from natfit.schema import stored
from natfit.tables import inputs
from natfit.tables.columns import NEW_GAP, Column
from natfit.tables.inputs import Frame, Vector
from natfit.tables.table import InfiniteValue, Table
from natfit.tables.terms import Number, Term

Gaps: TypeAlias = dict[int, np.ndarray]  # Some rows, for each of some columns.

_MANY_ROWS = 100_000  # A column of so many takes long enough to repay waking a thread.
_MOST_COPIED = 1 << 15  # Cells. Copying so few takes some tens of microseconds.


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
    left_out = ()

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        return tuple(Column(f"x{position}") for position in range(self.width))

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(Number((column,)) for column in self.columns)

    def precisions(self) -> tuple[np.ndarray, np.ndarray]:
        return np.ones(len(self.number_columns())), np.ones(len(self.sparse_columns()))

    def number_columns(self) -> np.ndarray:
        """The column of X that each of the table's numbers comes from."""
        return np.arange(self.width) if self.dense is None else self.dense

    def sparse_columns(self) -> np.ndarray:
        return np.arange(0) if self.scattered is None else self.scattered

    def factors(self) -> np.ndarray:
        return np.full(len(self.sparse_columns()), -1)

    def hashed(self) -> np.ndarray:
        return np.zeros(len(self.sparse_columns()), bool)

    def periods(self) -> np.ndarray:
        return np.zeros(len(self.number_columns()))

    def table(self, X: Any, gaps: Gaps | None = None) -> Table:
        X = inputs.normalise(X)
        _check_width(X, self.width)
        if not inputs.is_sparse(X):
            matrix = None if isinstance(X, Frame) else inputs.matrix(X)
            X = self._by_column.table(X).numbers if matrix is None else matrix
        if self.dense is None:
            return Table(_usual(X if isinstance(X, np.ndarray) else X.toarray()))
        from scipy.sparse import csr_array

        return self._parted(X if inputs.is_sparse(X) else csr_array(X))

    def cells(self, X: Any) -> dict[str, Vector]:
        return self._by_column.cells(X)

    @cached_property
    def _by_column(self) -> "FrameEncoding":
        return FrameEncoding(self.columns, self.terms, named=False)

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


@stored("frame_encoding", "columns terms named left_out numbered ignored ignores_others")
@dataclass(frozen=True)
class FrameEncoding:
    """Columns of any kind, known by name if `named` and X has names, and otherwise by position.

    The table holds the numbers of each of `terms` in turn, and likewise their sparse features.
    `left_out` has the name of each column that varies but gives no feature, and the reason.
    `numbered` says that pandas called the columns 0, 1, 2 and so on, which follow them about.
    `ignored` names the columns of a training file that never came here, and that X may have too.
    Under a formula, which `ignores_others`, it may have any.
    """

    columns: tuple[Column, ...]
    terms: tuple[Term, ...]
    named: bool
    left_out: tuple[tuple[str, str], ...] = ()
    numbered: bool = False
    ignored: tuple[str, ...] = ()
    ignores_others: bool = False

    @property
    def width(self) -> int:
        return len(self.columns)

    def number_columns(self) -> np.ndarray:
        """For each of the table's numbers, the first of the columns that it comes from."""
        return np.repeat(*self._layout[:, [0, 1]].T)

    def sparse_columns(self) -> np.ndarray:
        return np.repeat(*self._layout[:, [0, 2]].T)

    def feature_terms(self) -> tuple[np.ndarray, np.ndarray]:
        """The term that each of the table's numbers comes from, and each of its sparse features."""
        places = np.arange(len(self.terms))
        return np.repeat(places, self._layout[:, 1]), np.repeat(places, self._layout[:, 2])

    def factors(self) -> np.ndarray:
        """For each sparse feature, the term that it is a level of, or −1 if it is no level."""
        places = [place if term.is_factor else -1 for place, term in enumerate(self.terms)]
        return np.repeat(np.array(places, np.intp), self._layout[:, 2])

    def hashed(self) -> np.ndarray:
        """For each sparse feature, whether it is a hash."""
        return np.repeat(np.array([own.is_hashed for own in self.terms], bool), self._layout[:, 2])

    def periods(self) -> np.ndarray:
        return np.array([period for term in self.terms for period in term.periods], float)

    def precisions(self) -> tuple[np.ndarray, np.ndarray]:
        """The terms' relative prior precisions, for the numbers and for the sparse features."""
        numbers, sparse = [np.empty(0)], [np.empty(0)]
        for term, (_, count, others) in zip(self.terms, self._layout, strict=True):
            own = np.broadcast_to(term.precisions, count + others)
            numbers.append(own[:count])
            sparse.append(own[count:])
        return np.concatenate(numbers), np.concatenate(sparse)

    def spelled(
        self, spellings: Mapping[str, Spelling], unused: Mapping[str, str | None]
    ) -> "FrameEncoding":
        """For columns that were read from a file before they came here.

        `unused` has the file's other columns, with a reason for each that counts as left out.
        """

        def respelled(columns: tuple[Column, ...]) -> tuple[Column, ...]:
            # A formula may take a column of numbers as levels, which have no spelling.
            return tuple(
                replace(own, spelling=spellings.get(own.name, own.spelling))
                if own.kind == self.columns[self._places[own.name]].kind
                else own
                for own in columns
            )

        return replace(
            self,
            columns=respelled(self.columns),
            terms=tuple(replace(term, columns=respelled(term.columns)) for term in self.terms),
            left_out=(*self.left_out, *((name, why) for name, why in unused.items() if why)),
            ignored=tuple(unused),
        )

    @cached_property
    def _places(self) -> dict[str, int]:
        return {column.name: place for place, column in enumerate(self.columns)}

    @cached_property
    def _layout(self) -> np.ndarray:
        """For each term: its first column, and its counts of numbers and of sparse features."""
        rows = [
            (self._places[term.columns[0].name], len(term.number_names), term.sparse_count)
            for term in self.terms
        ]
        return np.array(rows, np.intp).reshape(-1, 3)

    @cached_property
    def _is_matrix(self) -> bool:
        """Whether the table is X itself, if X holds only numbers."""
        plain = all(column.kind == "number" and not column.sentinels for column in self.columns)
        plain &= not self.ignores_others
        return plain and self.terms == tuple(Number((column,)) for column in self.columns)

    def table(self, X: Any, gaps: Gaps | None = None) -> Table:
        """`gaps` gains the rows of each text column's gaps, if training had none there."""
        X = inputs.normalise(X)
        X = X.toarray() if inputs.is_sparse(X) else X
        positions = self.positions(X)
        if self._is_matrix and (matrix := inputs.matrix(X)) is not None:
            return Table(_usual(matrix if positions == sorted(positions) else matrix[:, positions]))
        cells = self.cells(X)
        numbers = np.empty((X.shape[0], self._layout[:, 1].sum()), order="F")
        firsts = accumulate(self._layout[:, 1].tolist(), initial=0)

        def read(placed: tuple[Term, int]) -> tuple[Any, np.ndarray | None]:
            term, first = placed
            own = [cells[column.name] for column in term.columns]
            for place, values in enumerate(term.numbers(*own), first):
                numbers[:, place] = values
            return term.sparse(*own) if term.sparse_count else None, term.offsets(*own)

        has_text = any(column.is_free_text for column in self.columns)  # It uses every thread.
        each = map_threads if repays_threads(X) and not has_text else map
        found = each(read, zip(self.terms, firsts, strict=False))
        sparse, offsets = [], None
        for term, (codes, added) in zip(self.terms, found, strict=True):
            if codes is not None:
                sparse.append((codes, term.sparse_count))
            if gaps is not None and term.is_factor and (new := np.equal(codes, NEW_GAP)).any():
                gaps[self._places[term.columns[0].name]] = np.flatnonzero(new)
            if added is not None:
                offsets = add(offsets, added[:, None])
        return Table(_usual(numbers), _side_by_side(sparse) if sparse else None, offsets)

    def cells(self, X: Any) -> dict[str, Vector]:
        """The columns of a normalised X, under the model's names for them."""
        return dict(zip(self._places, inputs.vectors(X, self.positions(X)), strict=True))

    def positions(self, X: Any) -> list[int]:
        """Where each of the columns is in a normalised X."""
        if not isinstance(X, Frame) or not (self.named and self._goes_by_name(X)):
            _check_width(X, self.width)
            labels = X.labels if isinstance(X, Frame) and self.numbered else ()
            moved = set(labels) == set(range(self.width))
            return np.argsort(labels).tolist() if moved else list(range(self.width))
        found = {name: position for position, name in enumerate(X.names)}
        if not found.keys() >= self._places.keys():  # The command line tidies a file's names.
            found = {n if n in self._places else tidy_name(n): at for n, at in found.items()}
        if missing := [name for name in self._places if name not in found]:
            raise ValueError(f"X lacks the column {missing[0]!r}, which the model was fitted with")
        positions = [found.pop(name) for name in self._places]
        extra = [name for name in found if tidy_name(name) not in self.ignored]
        if extra and not self.ignores_others:
            raise ValueError(f"X has the column {extra[0]!r}, which the model was not fitted with")
        return positions

    def _goes_by_name(self, X: Frame) -> bool:
        return not X.is_numbered or set(X.names) == set(self._places)


Encoding: TypeAlias = MatrixEncoding | FrameEncoding


def repays_threads(X: Any) -> bool:
    """Whether X is a long frame, of a library that lets go of the GIL while a column is read."""
    return isinstance(X, Frame) and X.library == "polars" and X.shape[0] >= _MANY_ROWS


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


def _usual(numbers: np.ndarray) -> np.ndarray:
    """A small table row by row, as its folds will be, so that each kernel is compiled once."""
    flags = numbers.flags
    is_usual = flags.c_contiguous and flags.writeable
    return numbers if is_usual or numbers.size > _MOST_COPIED else numbers.copy()


def _side_by_side(parts: list[tuple[Sparse | np.ndarray, int]]) -> Sparse:
    """The terms' sparse features, each given with its width."""
    codes = [own for own, _ in parts if isinstance(own, np.ndarray)]
    if len(codes) == len(parts):
        return _indicators(codes, [width for _, width in parts])
    from scipy.sparse import hstack

    each = (o if isinstance(o, Sparse) else _indicators([o], [width]) for o, width in parts)
    return Sparse.from_csr(hstack([own.csr() for own in each], format="csr"))


def _indicators(codes: list[np.ndarray], widths: list[int]) -> Sparse:
    """From each term's code for each row, which is negative where the row has no indicator."""
    stacked, firsts = np.array(codes, np.int32), np.cumulative_sum(widths, include_initial=True)
    starts, columns = np.empty(stacked.shape[1] + 1, np.int64), np.empty(stacked.size, np.int32)
    engine_sparse.from_codes(stacked, firsts, starts, columns)
    return Sparse(starts, columns[: starts[-1]], np.ones(starts[-1], np.float32), sum(widths))


def _check_width(X: Any, width: int) -> None:
    if X.shape[1] != width:
        raise ValueError(
            f"X has {X.shape[1]} features, but natfit is expecting {width} features as input"
        )


def _refuse_infinity(X: Any) -> None:
    if len(bad := np.flatnonzero(np.isinf(X.data))):
        raise _infinite(X.indices[bad[0]], int(np.searchsorted(X.indptr, bad[0], "right")) - 1)
