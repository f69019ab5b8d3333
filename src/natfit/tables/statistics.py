"""Weighted statistics of a table's columns. Those of separate rows can be added together."""

import operator
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from natfit.kernels import engine_features, engine_sparse
from natfit.kernels.threads import map_threads, thread_count
from natfit.tables.table import InfiniteValue, Table

_THREADED_CELLS = 1 << 19  # A round figure: a smaller table is read too quickly to repay threads.
# Limits of double precision.
_ROUNDING = 1e-15  # A few units in the last place.
_LEAST_STD, _MOST_STD = 1e-150, 1e150  # Beyond these, squares underflow or overflow.


@dataclass(frozen=True)
class Moments:
    """An entry for each column of numbers. `weight` is that of the rows that have a value."""

    weight: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray  # The sum of squared deviations from the mean.
    low: np.ndarray
    high: np.ndarray
    gaps: np.ndarray

    @classmethod
    def of(cls, numbers: np.ndarray, weights: np.ndarray | None) -> "Moments":
        def measure(rows: slice) -> Moments:
            out = np.empty((6, numbers.shape[1]))
            engine_features.moments(numbers[rows], _or_empty(weights)[rows], out)
            return cls(*out)

        pieces = thread_count() if numbers.size > _THREADED_CELLS else 1
        step = -(-max(len(numbers), 1) // pieces)
        spans = [slice(start, start + step) for start in range(0, max(len(numbers), 1), step)]
        moments = reduce(cls.__add__, map_threads(measure, spans))
        unweighted = weights is not None and np.isinf(numbers[weights == 0]).any()
        if unweighted or (moments.high == np.inf).any() or (moments.low == -np.inf).any():
            raise InfiniteValue.first_in(numbers, np.arange(len(numbers)))
        return moments

    def __add__(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        share = other.weight / np.where(weight > 0, weight, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            apart = other.mean - self.mean
            mean = np.where(self.weight > 0, self.mean + share * apart, other.mean)
            deviation = self.deviation + other.deviation + apart**2 * (share * self.weight)
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(weight, mean, deviation, low, high, self.gaps + other.gaps)

    @cached_property
    def varies(self) -> np.ndarray:
        """Whether a column's values differ by more than rounding."""
        return self.high - self.low > _ROUNDING * np.maximum(abs(self.high), abs(self.low))

    @cached_property
    def std(self) -> np.ndarray:
        """The standard deviation, or 0 for a constant column."""
        std = np.sqrt(np.maximum(self.deviation, 0) / np.where(self.weight > 0, self.weight, 1))
        # Where the squares are out of range, a quarter of the span stands in.
        usable = (std > _LEAST_STD) & (std < _MOST_STD)
        return np.where(self.varies, np.where(usable, std, (self.high - self.low) / 4), 0)


@dataclass(frozen=True)
class Statistics:
    """`numbers` for the dense columns. The rest have an entry for each sparse column."""

    numbers: Moments
    filled: np.ndarray  # The weight of the rows in which it is not zero.
    squares: np.ndarray
    others: np.ndarray  # The weight of the rows in which it is neither 0 nor 1.

    @classmethod
    def of(cls, table: Table, weights: np.ndarray | None) -> "Statistics":
        moments, sparse = Moments.of(table.numbers, weights), table.sparse
        if sparse is None:
            return cls(moments, *np.zeros((3, 0)))
        sums = np.zeros((3, sparse.width))
        engine_sparse.column_sums(
            sparse.starts, sparse.columns, sparse.values, _or_empty(weights), sums
        )
        return cls(moments, *sums)

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(*map(operator.add, vars(self).values(), vars(other).values()))

    def sparse_scales(self) -> np.ndarray:
        """1 for an indicator, and for the others one factor that gives their entries unit size.

        Scaling each by its own spread would free a rare word or level from the prior.
        """
        measured = self.others > 0
        if not measured.any():
            return np.ones(len(measured))
        shared = np.sqrt(self.filled[measured].sum() / self.squares[measured].sum())
        return np.where(measured, shared, 1)


def _or_empty(weights: np.ndarray | None) -> np.ndarray:
    """With None for an argument, a kernel would be compiled a second time."""
    return np.empty(0) if weights is None else weights
