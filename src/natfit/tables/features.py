"""A table's rows as a model's inputs."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from natfit.kernels import engine_features
from natfit.kernels.threads import map_threads
from natfit.model.operators import Dense, Operator, Sparse
from natfit.schema import stored
from natfit.tables.encoding import Encoding
from natfit.tables.statistics import Statistics
from natfit.tables.table import InfiniteValue, Table

_TAIL = 0.01  # The share of rows at each end of a column that its ramps leave flat.
_GAP_FLAG = (0.0, 0.0, 0.0, 1.0)  # A ramp that never climbs, and is 1 at a gap.
_DENSE_FILL = 1 / 16  # Above this share of non-zero entries, dense products are faster.
_WIDEST_DENSE = 2048  # Sparse columns. More would take too much memory as dense ones.
_RUN_ROWS = 1 << 14  # Sparse rows that one thread makes at a time.
_BULK = (0.02, 0.98)  # Robust scaling goes by the values between these quantiles.


@stored(
    "feature_map",
    "sources shifts scales ramp_sources ramp_shapes sparse_scales dense constant clip",
)
@dataclass(frozen=True)
class FeatureMap:
    """The features, in order: scaled numbers, ramps, sparse columns, and the constant 1.

    A constant column gives no feature. A gap gives zero, and sets a flag, which is a kind of ramp.
    """

    sources: np.ndarray
    shifts: np.ndarray
    scales: np.ndarray  # Multipliers.
    ramp_sources: np.ndarray
    ramp_shapes: np.ndarray
    sparse_scales: np.ndarray
    dense: bool
    constant: bool = True
    clip: float = math.inf

    @classmethod
    def standard(cls, statistics: Statistics, weight: float, constant: bool = True) -> "FeatureMap":
        """Standardised columns. With no `constant` to absorb a shift, they are only scaled."""
        numbers = statistics.numbers
        spread = numbers.std if constant else np.hypot(numbers.std, numbers.mean)
        sources = np.flatnonzero(spread > 0)
        flagged = np.flatnonzero((numbers.gaps > 0) & (numbers.weight > 0))
        held = len(sources) + len(flagged) + 1
        fill = (held + statistics.filled.sum() / weight) / (held + len(statistics.filled))
        return cls(
            sources=sources,
            shifts=numbers.mean[sources] * constant,
            scales=1 / spread[sources],
            ramp_sources=flagged,
            ramp_shapes=np.repeat(np.array(_GAP_FLAG)[:, None], len(flagged), axis=1),
            sparse_scales=statistics.sparse_scales(),
            dense=bool(fill > _DENSE_FILL and len(statistics.filled) <= _WIDEST_DENSE),
            constant=constant,
        )

    def with_constant_columns(self, statistics: Statistics) -> "FeatureMap":
        """With a feature for every column, since rows yet to come may vary where these did not."""
        shifts = statistics.numbers.mean.copy()
        scales = 1 / np.maximum(abs(shifts), 1)
        shifts[self.sources], scales[self.sources] = self.shifts, self.scales
        return replace(self, sources=np.arange(len(shifts)), shifts=shifts, scales=scales)

    def robust(self, ordered: np.ndarray, clip: float) -> "FeatureMap":
        """Scaled by the bulk of each column, with outliers softly clipped.

        `ordered` is a sample of the table's numbers, with each column sorted.
        """
        values = ordered[:, self.sources]
        low, high = _quantiles(values, np.array(_BULK))
        usable = high - low > 1e-15 * abs(high)
        span = np.where(usable, high - low, 1)
        present = np.maximum((values == values).sum(axis=0), 1)
        bulk = (np.clip(values, low, high) - low) / span
        centre = np.nansum(bulk, axis=0) / present
        spread = np.sqrt(np.nansum((bulk - centre) ** 2, axis=0) / present)
        shifts = np.where(usable, low + centre * span, self.shifts)
        scales = np.divide(1, spread * span, out=self.scales.copy(), where=usable)
        return replace(self, shifts=shifts, scales=scales, clip=clip)

    def binned(self, ordered: np.ndarray, bins: int) -> "FeatureMap":
        """With a ramp across each of up to `bins` quantile bins of each column."""
        edges = _quantiles(ordered[:, self.sources], np.linspace(_TAIL, 1 - _TAIL, bins + 1))
        sources, shapes = [self.ramp_sources], [self.ramp_shapes]
        for source, own in zip(self.sources, edges.T, strict=True):
            values = ordered[:, source][~np.isnan(ordered[:, source])]
            distinct = np.unique(values)
            knots = distinct if len(distinct) <= bins + 1 else np.unique(own)
            if len(knots) > 2:
                feet, slopes = knots[:-1], 1 / np.diff(knots)
                means = np.clip((values[:, None] - feet) * slopes, 0, 1).mean(axis=0)
                sources.append(np.full(len(feet), source))
                shapes.append(np.stack([feet, slopes, means, np.zeros_like(feet)]))
        return replace(self, ramp_sources=np.concatenate(sources), ramp_shapes=np.hstack(shapes))

    @cached_property
    def numeric_width(self) -> int:
        return len(self.sources) + len(self.ramp_sources)

    @cached_property
    def width(self) -> int:
        return self.numeric_width + len(self.sparse_scales) + self.constant

    def columns(self, encoding: Encoding) -> np.ndarray:
        """For each feature, the column of X that it comes from. The constant is one past them."""
        numbers = encoding.number_columns()[np.append(self.sources, self.ramp_sources)]
        constant = np.full(int(self.constant), encoding.width)
        return np.concatenate([numbers, encoding.sparse_columns(), constant])

    @property
    def multipliers(self) -> np.ndarray:
        """Each feature's factor on the value that its term gave."""
        ramps, constant = np.ones(len(self.ramp_sources)), np.ones(int(self.constant))
        return np.concatenate([self.scales, ramps, self.sparse_scales, constant])

    def prior_units(self, standardize: bool) -> np.ndarray:
        """Each feature's prior precision at a weight decay of 1. The constant has none."""
        # The features are standardised anyway, for the arithmetic's sake. The prior may undo it.
        units = np.ones(self.width) if standardize else np.clip(self.multipliers, 1e-15, 1e15) ** 2
        units[self.width - self.constant :] = 0
        return units

    def fits(self, numbers: int, sparse: int) -> bool:
        """Whether it can safely be applied to a table with so many columns of each kind."""
        sources = np.append(self.sources, self.ramp_sources)
        return (
            self.shifts.shape == self.scales.shape == (len(self.sources),)
            and self.ramp_shapes.shape == (4, len(self.ramp_sources))
            and self.sparse_scales.shape == (sparse,)
            and isinstance(self.constant, bool)
            and sources.dtype.kind == "i"
            and bool(((sources >= 0) & (sources < numbers)).all())
        )

    def __call__(self, table: Table, rows: np.ndarray, dtype: Any) -> Operator:
        if not self.dense:
            return self._interleaved(table, rows, dtype)
        self.fill(table, rows, out := np.empty((len(rows), self.width), dtype))
        return Dense(out)

    def fill(self, table: Table, rows: np.ndarray, out: np.ndarray) -> None:
        """Write the features that are held densely."""
        numbers, sparse = table.numbers, table.sparse
        if engine_features.standardise(
            numbers, rows, self.sources, self.shifts, self.scales, self.clip, out
        ):
            raise InfiniteValue.first_in(numbers, rows)
        if len(self.ramp_sources):
            engine_features.ramps(
                numbers, rows, self.ramp_sources, self.ramp_shapes, len(self.sources), out
            )
        if self.dense and sparse is not None:
            parts = (sparse.starts, sparse.columns, sparse.values, self.sparse_scales)
            engine_features.scatter(*parts, rows, self.numeric_width, out)
        if self.dense and self.constant:
            out[:, -1] = 1

    def _interleaved(self, table: Table, rows: np.ndarray, dtype: Any) -> Sparse:
        sparse, held = table.sparse, self.numeric_width
        assert sparse is not None
        lengths = sparse.starts[rows + 1] - sparse.starts[rows] + (held + self.constant)
        starts = np.cumulative_sum(lengths, dtype=np.int64, include_initial=True)
        columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], dtype)
        parts = (sparse.starts, sparse.columns, sparse.values, self.sparse_scales)

        def write(first: int) -> None:
            own = rows[first : first + _RUN_ROWS]
            self.fill(table, own, dense := np.empty((len(own), held), dtype))
            out = starts[first:], columns, values
            engine_features.interleave(*parts, own, dense, self.constant, *out)

        map_threads(write, range(0, len(rows), _RUN_ROWS))
        return Sparse(starts, columns, values, self.width)


def _quantiles(ordered: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Values at `levels` of each sorted column, whose gaps come last."""
    last = np.maximum(np.count_nonzero(ordered == ordered, axis=0) - 1, 0)
    return np.take_along_axis(ordered, np.rint(levels[:, None] * last).astype(np.intp), axis=0)
