"""Which columns matter, and how, found by changing them and predicting again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from natfit.cells.batch import by_turns
from natfit.cells.names import natural_order
from natfit.predictor import Predictor
from natfit.predictor.tally import Tally
from natfit.tables import inputs
from natfit.tables.columns import Column

# These bound the time that a report takes, and are enough for what the eye can tell in its plots.
_ROWS = 2000
_CELLS = 4_000_000
_POINTS = 25  # Values of a number to try.
_LEVELS = 10  # The commonest levels of a text column to try.
_LEADING = 6  # Columns whose effects are drawn.
_MOST_SHUFFLES = 100


@dataclass(frozen=True)
class Effect:
    """The mean prediction with one column set to each of `values`: a row of `means` for each."""

    values: pl.Series
    means: np.ndarray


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
        count = max(100, min(_ROWS, _CELLS // self.predictor.encoding.width))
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
            names = [name for group in groups[: _MOST_SHUFFLES // 5] for name in group]
        usual = self._loss([])
        rises = {name: self._loss([name]) - usual for name in names}
        return dict(sorted(rises.items(), key=lambda item: -item[1]))

    def _loss(self, shuffled: Sequence[str]) -> float:
        scored = self._scored
        order = pl.Series(np.random.default_rng(1).permutation(len(scored.truth)))
        strangers = {name: self._typical.columns[name].gather(order) for name in shuffled}
        logs = self._predictive(scored.columns | strangers).log_density(scored.truth)
        # A value that the target cannot take is as impossible whatever is shuffled.
        return -float(np.average(np.where(np.isinf(logs), 0, logs), weights=scored.weights))

    def _predictive(self, columns: dict[str, pl.Series]) -> Any:
        """These rows are not the user's, so any that are unfamiliar go unreported."""
        return self.predictor.predictive(pl.DataFrame(columns), tally=Tally())

    @cached_property
    def leading_effects(self) -> dict[str, Effect]:
        names = [name for name in self.importance if name not in self._free_text]
        return {name: self.effect(name) for name in names[:_LEADING]}

    @property
    def _free_text(self) -> list[str]:
        return [column.name for column in self.predictor.encoding.columns if column.is_free_text]

    def effect(self, name: str) -> Effect:
        """Partial dependence: every row is given the same value, and the rest are left alone."""
        columns, _, weights = self._typical
        if name not in columns:
            raise ValueError(f"the model has no column {name!r}")
        if name in self._free_text:
            raise ValueError(f"column {name!r} holds free text, which has no values to compare")
        values = _grid(columns[name].drop_nulls())
        weights = weights[: max(20, len(weights) // 10)]
        rows = pl.Series(np.tile(np.arange(len(weights)), len(values)))
        frame = {other: column.gather(rows) for other, column in columns.items()}
        frame[name] = values.gather(np.repeat(np.arange(len(values)), len(weights)))
        predictive = self._predictive(frame)
        output = predictive.mean if self.predictor.classes is None else predictive.probabilities
        means = np.average(np.reshape(output, (len(values), len(weights), -1)), 1, weights)
        return Effect(values, means)


def _grid(observed: pl.Series) -> pl.Series:
    if observed.is_empty():
        return observed.extend_constant(None, 1)
    if observed.dtype.is_numeric() or observed.dtype.is_temporal():
        positions = np.round(np.linspace(0.01, 0.99, _POINTS) * (len(observed) - 1)).astype(int)
        return observed.sort().gather(positions).unique(maintain_order=True)
    counts = observed.alias("level").value_counts().sort("count", "level", descending=[True, False])
    commonest = counts["level"].head(_LEVELS)
    return pl.Series(sorted(commonest, key=natural_order), dtype=observed.dtype)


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
