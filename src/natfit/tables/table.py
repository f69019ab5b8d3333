"""Rows as numbers, before any scaling."""

from dataclasses import dataclass

import numpy as np

from natfit.model.operators import Sparse, joined_offsets, stack


@dataclass(slots=True)
class Table:
    """`numbers` may be the user's own array, and has NaN for a gap.

    `sparse` holds the indicators of text levels, or the mostly zero columns of a sparse matrix.
    `offsets` is a column of what each row adds to a model's output.
    """

    numbers: np.ndarray
    sparse: Sparse | None = None
    offsets: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray | slice) -> "Table":
        sparse = None if self.sparse is None else self.sparse.take(rows)
        return Table(
            self.numbers[rows], sparse, None if self.offsets is None else self.offsets[rows]
        )

    @staticmethod
    def stack(tables: list["Table"]) -> "Table":
        parts = [table.sparse for table in tables if table.sparse is not None]
        sparse = stack(parts) if parts else None
        assert sparse is None or isinstance(sparse, Sparse)
        return Table(
            np.concatenate([own.numbers for own in tables]), sparse, joined_offsets(tables)
        )


class InfiniteValue(ValueError):
    """An infinity among a table's numbers. The encoding knows the column's name."""

    def __init__(self, row: int, number: int) -> None:
        super().__init__(row, number)
        self.row, self.number = row, number

    @classmethod
    def first_in(cls, numbers: np.ndarray, rows: np.ndarray) -> "InfiniteValue":
        row, number = np.argwhere(np.isinf(numbers[rows]))[0]
        return cls(int(rows[row]), int(number))
