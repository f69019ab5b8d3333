"""The Shapley values of any function of a table, by evaluating it on mixtures."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from natfit.data.blas import serial_blas
from natfit.explanation.coalitions import Coalitions
from natfit.explanation.mixtures import Mixer
from natfit.kernels.threads import map_threads
from natfit.tables.table import Table

# Mixtures that are predicted together. Fewer leave Python's own time showing, and more take memory.
_FEWEST_MIXTURES, _MOST_CELLS = 2048, 1 << 20


@dataclass(frozen=True)
class Game:
    """`value` gives a row of outputs for each row of a table."""

    value: Callable[[Table], np.ndarray]
    mixer: Mixer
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
            values[start : start + step] = self.value(table)
        return values.reshape(len(rows), size, outputs)
