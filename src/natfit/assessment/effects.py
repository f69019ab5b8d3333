"""Partial dependence: the mean prediction over all the rows, as one column varies."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from natfit.assessment.influence import most_rows
from natfit.cells.names import natural_order
from natfit.predictor import Predictor
from natfit.predictor.tally import Tally

# A rare class's mean rests on a few high probabilities, so a plain sample of 200 rows can be a
# fifth too high or too low. Many rows are predicted once for each column, to choose those few well.
MOST_ROWS, _TRIED = 20_000, 200
_POINTS = 25  # Values of a number to try.
_LEVELS = 10  # The commonest levels of a text column to try.


@dataclass(frozen=True)
class Effect:
    """The mean prediction with one column set to each of `values`: a row of `means` for each."""

    values: pl.Series
    means: np.ndarray


class Population(NamedTuple):
    """Rows of X to average over."""

    rows: np.ndarray
    weights: np.ndarray


class _Pool(NamedTuple):
    columns: dict[str, pl.Series]
    weights: np.ndarray
    mean: np.ndarray


@dataclass(frozen=True)
class Effects:
    """`effects[name]` is a column's `Effect`. `features_at` fetches rows of X."""

    predictor: Predictor
    features_at: Callable[[np.ndarray], pl.DataFrame]
    population: Population
    _known: dict[str, Effect] = field(default_factory=dict, init=False)

    @property
    def mean(self) -> np.ndarray:
        """The mean prediction with nothing changed."""
        return self._pool.mean

    @property
    def free_text(self) -> list[str]:
        """The columns that have no effect to draw."""
        return [column.name for column in self.predictor.encoding.columns if column.is_free_text]

    def __getitem__(self, name: str) -> Effect:
        if name not in self._pool.columns:
            raise ValueError(f"the model has no column {name!r}")
        if name in self.free_text:
            raise ValueError(f"column {name!r} holds free text, which has no values to compare")
        if name not in self._known:
            self._known[name] = self._effect(name)
        return self._known[name]

    def _effect(self, name: str) -> Effect:
        columns, weights, _ = self._pool
        values = _grid(columns[name].gather(_evenly(weights, MOST_ROWS)).drop_nulls())
        # With the column held still, the predictions show how the other columns set rows apart.
        still = self._outputs(name, values.slice(len(values) // 2, 1), np.arange(len(weights)))
        rows, weights = _representatives(still[0], weights, _TRIED)
        return Effect(values, np.average(self._outputs(name, values, rows), 1, weights))

    @cached_property
    def _pool(self) -> _Pool:
        rows, weights = self.population
        used = np.random.default_rng(0).permutation(np.flatnonzero(weights))
        used = np.sort(used[: most_rows(self.predictor, MOST_ROWS)])
        frame = self.features_at(rows[used])
        columns = {values.name: values.alias("") for values in frame}
        return _Pool(columns, weights[used], np.average(self._predicted(frame), 0, weights[used]))

    def _outputs(self, name: str, values: pl.Series, rows: np.ndarray) -> np.ndarray:
        """For those `rows` of the pool, at each of a column's `values`: (values, rows, outputs)."""
        tiled = pl.Series(np.tile(rows, len(values)))
        frame = {other: column.gather(tiled) for other, column in self._pool.columns.items()}
        frame[name] = values.gather(np.repeat(np.arange(len(values)), len(rows)))
        return self._predicted(pl.DataFrame(frame)).reshape(len(values), len(rows), -1)

    def _predicted(self, frame: pl.DataFrame) -> np.ndarray:
        """These rows are not the user's, so any that are unfamiliar go unreported."""
        predictive = self.predictor.predictive(frame, tally=Tally())
        outputs = predictive.mean if self.predictor.classes is None else predictive.probabilities
        return outputs.reshape(frame.height, -1)


def _representatives(
    outputs: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` rows, with weights, whose outputs have much the same mean as all of them.

    They are evenly spaced in the order of the outputs, but closer together among the unusual ones.
    """
    if len(weights) <= count:
        return np.arange(len(weights)), weights
    deviations = outputs - np.average(outputs, 0, weights)
    deviations /= np.average(abs(deviations), 0, weights) + np.finfo(outputs.dtype).tiny
    order = np.lexsort((deviations.max(axis=1), deviations.argmax(axis=1)))
    sizes = 1 + abs(deviations).max(axis=1)
    rows, times = np.unique(order[_evenly((weights * sizes)[order], count)], return_counts=True)
    return rows, times / sizes[rows]


def _evenly(weights: np.ndarray, count: int) -> np.ndarray:
    """The positions at the middles of `count` equal shares of the weight."""
    ends = weights.cumsum(dtype=np.float64)
    return np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])


def _grid(observed: pl.Series) -> pl.Series:
    if observed.is_empty():
        return observed.extend_constant(None, 1)
    if observed.dtype.is_numeric() or observed.dtype.is_temporal():
        positions = np.round(np.linspace(0.01, 0.99, _POINTS) * (len(observed) - 1)).astype(int)
        values = observed.sort().gather(positions).unique(maintain_order=True)
        # Where nearly all rows have one value, the column's effect lies in the rest.
        is_flat = len(values) == 1 < observed.n_unique()
        return _grid(observed.unique()) if is_flat else values
    counts = observed.alias("level").value_counts().sort("count", "level", descending=[True, False])
    commonest = counts["level"].head(_LEVELS)
    return pl.Series(sorted(commonest, key=natural_order), dtype=observed.dtype)
