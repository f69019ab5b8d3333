"""Which columns matter, and how, found by changing them and predicting again."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from natfit.predictor import Predictor

_ROWS = 2000
_CELLS = 4_000_000
_POINTS = 25
_LEVELS = 10
_LEADING = 6
_MOST_SHUFFLES = 100


@dataclass(frozen=True)
class Effect:
    """The mean prediction with one column set to each of `values`: a row of `means` for each."""

    values: pl.Series
    means: np.ndarray


@dataclass(frozen=True)
class Probe:
    """A model, and the `rows` of a table that it never trained on."""

    predictor: Predictor
    features: Any
    truth: np.ndarray
    weights: np.ndarray
    rows: np.ndarray

    @cached_property
    def _sample(self) -> tuple[dict[str, pl.Series], np.ndarray, np.ndarray]:
        """A large table is thinned. A small one is repeated, which averages over shuffles."""
        rows = np.random.default_rng(0).permutation(self.rows[self.weights[self.rows] > 0])
        names = [column.name for column in self.predictor.encoding.columns]
        count = max(100, min(_ROWS, _CELLS // len(names)))
        rows = np.tile(rows, max(1, count // len(rows)))[:count]
        return _columns(self.features, rows, names), self.truth[rows], self.weights[rows]

    @cached_property
    def importance(self) -> dict[str, float]:
        """The rise in log loss when a column is shuffled, largest first.

        The columns of a wide table are first shuffled in groups, and the idlest groups set aside.
        """
        names = list(self._sample[0])
        while len(names) > _MOST_SHUFFLES:
            groups = [names[start::_MOST_SHUFFLES] for start in range(_MOST_SHUFFLES)]
            groups.sort(key=self._loss, reverse=True)
            names = [name for group in groups[: _MOST_SHUFFLES // 5] for name in group]
        usual = self._loss([])
        rises = {name: self._loss([name]) - usual for name in names}
        return dict(sorted(rises.items(), key=lambda item: -item[1]))

    def _loss(self, shuffled: Sequence[str]) -> float:
        columns, truth, weights = self._sample
        order = pl.Series(np.random.default_rng(1).permutation(len(truth)))
        frame = pl.DataFrame(columns | {name: columns[name].gather(order) for name in shuffled})
        log_density = self.predictor.predictive(frame).log_density(truth)
        return -float(np.average(log_density, weights=weights))

    @cached_property
    def leading_effects(self) -> dict[str, Effect]:
        return {name: self.effect(name) for name in list(self.importance)[:_LEADING]}

    def effect(self, name: str) -> Effect:
        """Partial dependence: every row is given the same value, and the rest are left alone."""
        columns, _, weights = self._sample
        if name not in columns:
            raise ValueError(f"the model has no column {name!r}")
        values = _grid(columns[name].drop_nulls())
        weights = weights[: max(20, len(weights) // 10)]
        rows = pl.Series(np.tile(np.arange(len(weights)), len(values)))
        frame = {other: column.gather(rows) for other, column in columns.items()}
        frame[name] = values.gather(np.repeat(np.arange(len(values)), len(weights)))
        predictive = self.predictor.predictive(pl.DataFrame(frame))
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
    return counts["level"].head(_LEVELS).alias("")


def _columns(features: Any, rows: np.ndarray, names: list[str]) -> dict[str, pl.Series]:
    """Those rows of a frame, an array or a sparse matrix, as the model's columns."""
    if isinstance(features, pl.DataFrame):
        by_name = {values.name: values.alias("") for values in features}
        return {name: by_name[name].gather(rows) for name in names}
    lists: Any
    if hasattr(features, "iloc"):
        taken = features.iloc[rows].astype(object)
        by_name = {str(name): values.where(values.notna(), None) for name, values in taken.items()}
        lists = [by_name[n] for n in names] if set(names) <= set(by_name) else by_name.values()
    elif hasattr(features, "tocsr"):
        lists = features.tocsr()[rows].toarray().T
    else:
        lists = np.asarray(features)[rows].T
    series = (pl.Series(values.tolist(), strict=False) for values in lists)
    return {
        n: s.fill_nan(None) if s.dtype.is_float() else s for n, s in zip(names, series, strict=True)
    }
