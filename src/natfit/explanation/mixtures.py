"""Rows that take some cells from a row of X, and the rest from a row of the background.

Most terms use one column, so their features are copied from the one table or the other. Only the
joint terms are computed again, from mixed cells.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from natfit.model.operators import Sparse
from natfit.tables import inputs
from natfit.tables.columns import Column
from natfit.tables.encoding import Encoding, FrameEncoding
from natfit.tables.table import Table
from natfit.tables.terms import Term


def joint_terms(encoding: Encoding) -> list[int]:
    """The places of the terms that use several columns, or that share the table's one offset."""
    terms = encoding.terms if isinstance(encoding, FrameEncoding) else ()
    return [at for at, term in enumerate(terms) if len(term.columns) > 1 or _gives_offsets(term)]


def _gives_offsets(term: Term) -> bool:
    return type(term).offsets is not Term.offsets


def columns_of(encoding: Encoding, terms: Sequence[int]) -> list[int]:
    """The positions of the columns that those terms use."""
    names = {column.name for at in terms for column in encoding.terms[at].columns}
    return [at for at, own in enumerate(encoding.columns) if own.name in names] if terms else []


@dataclass(frozen=True)
class EncodedRows:
    """A table, with the cells of the columns that joint terms use, by position."""

    table: Table
    cells: dict[int, np.ndarray]

    @classmethod
    def of(cls, encoding: Encoding, X: Any, table: Table) -> "EncodedRows":
        if not (positions := columns_of(encoding, joint_terms(encoding))):
            return cls(table, {})
        X = inputs.normalise(X)
        vectors = encoding.cells(X.toarray() if inputs.is_sparse(X) else X)
        columns = {at: encoding.columns[at] for at in positions}
        return cls(table, {at: plain_cells(own, vectors[own.name]) for at, own in columns.items()})

    def __len__(self) -> int:
        return len(self.table)


def plain_cells(column: Column, vector: inputs.Vector) -> np.ndarray:
    """As the model reads them: floats, instants or the names of levels."""
    if column.kind != "text":
        return column.values(vector)
    names, codes = column.names(vector)
    return np.array(names, object)[codes]


@dataclass(frozen=True)
class RowMixer:
    """Only the columns at `players` come from `rows`, and only the `joint` terms are mixed."""

    encoding: Encoding
    rows: EncodedRows
    background: EncodedRows
    players: np.ndarray
    joint: Sequence[int]

    def table(self, rows: np.ndarray, references: np.ndarray, kept: np.ndarray) -> Table:
        """A row for each of `rows`, with the players that are not `kept` from its reference."""
        own, other = self.rows.table, self.background.table
        kept = np.pad(kept, ((0, 0), (0, 1)))  # The last stands for the columns that do not play.
        takes_own = kept[:, self._number_players]
        numbers = np.where(takes_own, own.numbers[rows], other.numbers[references])
        sparse = None
        if own.sparse is not None and other.sparse is not None:
            sparse = self._entries(own.sparse.take(rows), kept)
            sparse += self._entries(other.sparse.take(references), ~kept)
        if not self.joint:
            return Table(numbers, None if sparse is None else Sparse.from_csr(sparse))
        again = self._joint_table(rows, references, kept)
        places, sparse_places = self._joint_features
        numbers[:, places] = again.numbers
        if again.sparse is not None:
            columns = sparse_places[again.sparse.columns]
            width = len(self._sparse_players)
            sparse += replace(again.sparse, columns=columns, width=width).csr()
        return Table(numbers, None if sparse is None else Sparse.from_csr(sparse), again.offsets)

    def _entries(self, sparse: Sparse, kept: np.ndarray) -> Any:
        """Those of the kept players, and of no joint term."""
        rows = np.repeat(np.arange(len(kept)), np.diff(sparse.starts))
        wanted = kept[rows, self._sparse_players[sparse.columns]] & self._is_copied[sparse.columns]
        starts = np.cumulative_sum(wanted, dtype=np.int64, include_initial=True)[sparse.starts]
        return Sparse(starts, sparse.columns[wanted], sparse.values[wanted], sparse.width).csr()

    def _joint_table(self, rows: np.ndarray, references: np.ndarray, kept: np.ndarray) -> Table:
        own, other = self.rows.cells, self.background.cells
        cells = [
            np.where(kept[:, self._seats[at]], own[at][rows], other[at][references])
            for at in self._joint_columns
        ]
        try:
            return self._joint_encoding.table(np.rec.fromarrays(cells))
        except ValueError as error:
            raise ValueError(
                "an explanation mixes a row's cells with the background's, and the model cannot "
                f"take one of the mixtures ({error}). Make that term a column of X"
            ) from error

    @cached_property
    def _seats(self) -> np.ndarray:
        """For each column, its place among the players, or one past them."""
        seats = np.full(self.encoding.width, len(self.players))
        seats[self.players] = np.arange(len(self.players))
        return seats

    @cached_property
    def _number_players(self) -> np.ndarray:
        return self._seats[self.encoding.number_columns()]

    @cached_property
    def _sparse_players(self) -> np.ndarray:
        return self._seats[self.encoding.sparse_columns()]

    @cached_property
    def _is_copied(self) -> np.ndarray:
        is_copied = np.ones(len(self._sparse_players), bool)
        is_copied[self._joint_features[1]] = False
        return is_copied

    @cached_property
    def _joint_features(self) -> tuple[np.ndarray, np.ndarray]:
        return features_of(self.encoding, self.joint)

    @cached_property
    def _joint_columns(self) -> list[int]:
        return columns_of(self.encoding, self.joint)

    @cached_property
    def _joint_encoding(self) -> FrameEncoding:
        columns = tuple(self.encoding.columns[at] for at in self._joint_columns)
        return FrameEncoding(columns, tuple(self.encoding.terms[at] for at in self.joint), False)


def features_of(encoding: Encoding, terms: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The places of those terms' numbers in a table, and of their sparse features."""
    if not terms:
        return np.arange(0), np.arange(0)
    assert isinstance(encoding, FrameEncoding)
    numbers, sparse = (np.flatnonzero(np.isin(own, terms)) for own in encoding.feature_terms())
    return numbers, sparse
