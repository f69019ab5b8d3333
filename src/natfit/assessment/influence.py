"""Which columns matter, found by shuffling them and predicting again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from natfit.cells.batch import by_turns
from natfit.predictor import Predictor
from natfit.predictor.tally import Tally
from natfit.tables import inputs
from natfit.tables.columns import Column

# These bound the time that a report takes, and are enough for what the eye can tell in its plots.
_ROWS, _FEWEST_ROWS = 2000, 100
_CELLS = 4_000_000
_MOST_SHUFFLES, _GROUPS_KEPT = 100, 20


class _Sample(NamedTuple):
    columns: dict[str, pl.Series]
    truth: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Probe:
    """A model, and the `rows` of X that it never trained on. `features_at` fetches rows of X."""

    predictor: Predictor
    features_at: Callable[[np.ndarray], pl.DataFrame]
    rows: np.ndarray
    truth: np.ndarray
    weights: np.ndarray

    @cached_property
    def _typical(self) -> _Sample:
        return self._sample(np.zeros(len(self.truth), int))

    @cached_property
    def _scored(self) -> _Sample:
        """The loss is mostly that of the rare classes, which a plain sample could all but miss."""
        return self._typical if self.predictor.classes is None else self._sample(self.truth)

    def _sample(self, strata: np.ndarray) -> _Sample:
        """Rows from each stratum in turn. A small table is repeated, to average over shuffles."""
        count = most_rows(self.predictor, _ROWS)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.weights))
        taken = np.resize(rows[by_turns(pl.Series(strata[rows]))], count)
        own = strata[taken]
        weights = self.weights[taken] * np.bincount(strata[rows])[own] / np.bincount(own)[own]
        columns = {values.name: values.alias("") for values in self.features_at(self.rows[taken])}
        return _Sample(columns, self.truth[taken], weights)

    @cached_property
    def importance(self) -> dict[str, float]:
        """The rise in log loss when a column is shuffled, largest first.

        The columns of a wide table are first shuffled in groups, and the idlest groups set aside.
        """
        names = list(self._typical.columns)
        while len(names) > _MOST_SHUFFLES:
            groups = [names[start::_MOST_SHUFFLES] for start in range(_MOST_SHUFFLES)]
            groups.sort(key=self._loss, reverse=True)
            names = [name for group in groups[:_GROUPS_KEPT] for name in group]
        usual = self._loss([])
        rises = {name: self._loss([name]) - usual for name in names}
        return dict(sorted(rises.items(), key=lambda item: -item[1]))

    def _loss(self, shuffled: Sequence[str]) -> float:
        scored = self._scored
        order = pl.Series(np.random.default_rng(1).permutation(len(scored.truth)))
        strangers = {name: self._typical.columns[name].gather(order) for name in shuffled}
        frame = pl.DataFrame(scored.columns | strangers)
        # These rows are not the user's, so any that are unfamiliar go unreported.
        logs = self.predictor.predictive(frame, tally=Tally()).log_density(scored.truth)
        # A value that the target cannot take is as impossible whatever is shuffled.
        return -float(np.average(np.where(np.isinf(logs), 0, logs), weights=scored.weights))


def most_rows(predictor: Predictor, wanted: int) -> int:
    """Fewer than are `wanted` of a wide table."""
    return max(_FEWEST_ROWS, min(wanted, _CELLS // predictor.encoding.width))


def take_rows(X: Any, predictor: Predictor, rows: np.ndarray) -> pl.DataFrame:
    """Those rows of a frame, an array or a sparse matrix, as the model's columns."""
    encoding, taken = predictor.encoding, inputs.take(inputs.normalise(X), rows)
    cells = encoding.cells(taken.toarray() if inputs.is_sparse(taken) else taken)
    return pl.DataFrame({own.name: _series(own, cells[own.name]) for own in encoding.columns})


def _series(column: Column, cells: inputs.Vector) -> pl.Series:
    if column.kind != "text":
        return pl.Series(values := column.values(cells), nan_to_null=values.dtype.kind == "f")
    names, codes = column.names(cells)
    return pl.Series(names, dtype=pl.String).gather(codes % len(names))
