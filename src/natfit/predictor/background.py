"""What a model remembers of its training rows, for explanations to compare a row with."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from natfit.schema import stored
from natfit.tables.columns import Column
from natfit.tables.encoding import Encoding, MatrixEncoding

DAY = np.timedelta64(1, "D").astype("m8[us]")
EPOCH = np.datetime64(0, "us")


@stored("synthetic_rows", "positions values")
@dataclass(frozen=True)
class SyntheticRows:
    """Made-up rows, with a column of `values` for each of the columns of X at `positions`.

    A date is a count of days, a level is its code, and NaN is a gap. The other columns are empty:
    zero in a sparse matrix, and a gap in a frame.
    """

    positions: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def as_input(self, encoding: Encoding) -> Any:
        """An X for `encoding`."""
        if isinstance(encoding, MatrixEncoding):
            from scipy.sparse import csr_array

            rows, places = np.indices(self.values.shape).reshape(2, -1)
            entries = self.values.ravel(), (rows, self.positions[places])
            return csr_array(entries, (len(self), encoding.width))
        known = dict(zip(self.positions.tolist(), self.values.T, strict=True))
        gaps = np.full(len(self), np.nan)
        cells = np.empty((len(self), encoding.width), object)
        for position, column in enumerate(encoding.columns):
            cells[:, position] = _cells(column, known.get(position, gaps))
        return cells


def _cells(column: Column, values: np.ndarray) -> Any:
    if column.kind == "date":
        return (EPOCH + values * DAY).tolist()
    if column.kind == "text":
        return [None if np.isnan(code) else column.levels[int(code)] for code in values]
    return values


@stored("background", "rows means")
@dataclass(frozen=True)
class Background:
    """A linear model has `means`, and needs `rows` only for its offsets and joint terms.

    `means` is what each column adds to the outputs on average, through the terms that use it alone.
    """

    rows: SyntheticRows | None = None
    means: np.ndarray | None = None
