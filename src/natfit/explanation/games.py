"""The Shapley values of any function of a table, by evaluating it on mixtures."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from natfit.data.blas import serial_blas
from natfit.explanation.coalitions import Coalitions
from natfit.explanation.mixtures import RowMixer
from natfit.kernels.threads import map_threads
from natfit.tables.table import Table

# Mixtures that are predicted together. Fewer leave Python's own time showing, and more take memory.
_FEWEST_MIXTURES, _MOST_CELLS = 2048, 1 << 20


@dataclass(frozen=True)
class Game:
    """`value` gives a row of outputs for each row of a table."""

    value: Callable[[Table], np.ndarray]
    mixer: RowMixer
    coalitions: Coalitions

    def shapley(self, rows: np.ndarray, own: np.ndarray, empty: np.ndarray) -> np.ndarray:
        """`own` is those rows' value, and `empty` the background's."""
        step = max(_FEWEST_MIXTURES // max(len(self.coalitions), 1), 1)
        results = np.empty((len(rows), self.coalitions.players, own.shape[1]))

        def fill(start: int) -> None:
            span = slice(start, start + step)
            mixed = self._mixed(rows[span], own.shape[1])
            results[span] = self.coalitions.shapley(mixed, own[span], empty)

        with serial_blas():
            map_threads(fill, range(0, len(rows), step))
        return results

    def _mixed(self, rows: np.ndarray, outputs: int) -> np.ndarray:
        size = len(self.coalitions)
        values = np.empty((len(rows) * size, outputs))
        width = self.coalitions.players + self.mixer.rows.table.numbers.shape[1]
        step = _MOST_CELLS // (width + 1) + 1
        for start in range(0, len(values), step):
            places, indices = np.divmod(np.arange(start, min(start + step, len(values))), size)
            table = self.mixer.table(rows[places], *self.coalitions.at(indices))
            is_new = _differs_from_last(table)
            distinct = self.value(table.take(np.flatnonzero(is_new)))
            values[start : start + step] = distinct[np.cumsum(is_new) - 1]
        return values.reshape(len(rows), size, outputs)


def _differs_from_last(table: Table) -> np.ndarray:
    """A mixture repeats the one before it where the row and the background share a cell's value.

    That is common with levels, counts and zeros, and such a mixture need not be predicted again.
    """
    differs = np.zeros(len(table), bool)
    differs[0] = True
    for own in (table.numbers, table.offsets):
        if own is not None:
            same = (own[1:] == own[:-1]) | (np.isnan(own[1:]) & np.isnan(own[:-1]))
            differs[1:] |= ~same.all(axis=1)
    if table.sparse is not None:
        entries = table.sparse.csr()
        differs[1:] |= np.diff((entries[1:] != entries[:-1]).indptr) > 0
    return differs
