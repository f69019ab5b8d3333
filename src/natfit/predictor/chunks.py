"""Predicting a table in pieces that fit in the processor's cache."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from natfit.arrays import Array, computing_on, empty_on, like
from natfit.data.blas import serial_blas
from natfit.kernels import recycling
from natfit.kernels.threads import map_threads
from natfit.model.operators import Dense, Operator
from natfit.predictor.hats import Hats
from natfit.tables.features import FeatureMap
from natfit.tables.table import Table

Result = TypeVar("Result")

# From so many rows on, a table takes quicker routes, which compile more kernels and work in single
# precision. Below it the time hardly shows, and a row's prediction is the same in any batch.
MANY_ROWS = 10_000
_CHUNK_ENTRIES = 1 << 19  # A few megabytes, which a core's cache holds.
_FEWEST_ROWS = 256  # In a chunk, so that Python's own time stays small beside the arithmetic.
_VECTOR_ROWS = 256  # A chunk has a multiple of so many, so that no loop over them has a slow tail.
_DEVICE_FACTOR = 64  # On the rows in a chunk. A GPU wants few, large products.
_SMALL_PRODUCT = 1 << 20  # Too little work for BLAS to wake its threads.


@dataclass(slots=True)
class Chunk:
    """Consecutive rows of a table, and an empty array in the precision and device to work in."""

    table: Table
    rows: np.ndarray
    template: Array
    dtype: Any
    span: slice = field(init=False)
    _last: tuple[FeatureMap, bool, Operator] | None = None

    def __post_init__(self) -> None:
        first = self.rows.item(0) if len(self.rows) else 0
        self.span = slice(first, first + len(self.rows))

    @property
    def offsets(self) -> np.ndarray | None:
        return None if self.table.offsets is None else self.table.offsets[self.rows]

    def plus_offsets(self, outputs: np.ndarray) -> np.ndarray:
        return outputs if self.table.offsets is None else outputs + self.offsets

    @property
    def is_of_many(self) -> bool:
        """Whether the quicker routes for many rows on the CPU are open to it."""
        return len(self.table) >= MANY_ROWS and isinstance(self.template, np.ndarray)

    def features(self, feature_map: FeatureMap, hats: Hats | None = None) -> Operator:
        """Members of one kind share a map, and come one after another, so the last is kept."""
        last = self._last
        if last is None or last[0] is not feature_map or last[1] != bool(hats):
            inputs = (hats or feature_map)(self.table, self.rows, self.dtype)
            if not isinstance(self.template, np.ndarray) and isinstance(inputs, Dense):
                inputs = Dense(like(inputs.values, self.template))
            if self.table.offsets is not None:
                inputs.offsets = like(self.offsets, self.template)
            last = self._last = feature_map, bool(hats), inputs
        return last[2]


@dataclass(slots=True)
class Chunks:
    """A table, cut for a model that holds `entries_per_row` numbers for each row."""

    table: Table
    entries_per_row: int
    device: str
    dtype: Any

    def each(self, compute: Callable[[Chunk], Result]) -> list[Result]:
        count = len(self.table)
        if self.device == "cpu" and (
            count == 1 or count * self.entries_per_row**2 <= _SMALL_PRODUCT
        ):
            return [compute(self._chunk(0, count))]
        step = self._step
        spans = [(start, min(start + step, count)) for start in range(0, count or 1, step)]
        if self.device != "cpu":
            with computing_on(self.device):
                return [compute(self._chunk(*span)) for span in spans]
        with serial_blas():
            return map_threads(lambda span: compute(self._chunk(*span)), spans)

    def joined(self, compute: Callable[[Chunk], np.ndarray]) -> np.ndarray:
        """The results end to end, each written to its place while it is still in cache."""
        if (count := len(self.table)) <= _FEWEST_ROWS or count <= self._step:
            return self.each(compute)[0]
        results: list[np.ndarray] = []  # The first chunk to finish shows the shape and the type.

        def fill(chunk: Chunk) -> None:
            own = compute(chunk)
            if not results:
                empty: Any = recycling.empty if own.dtype.kind == "f" else np.empty
                results.append(empty((count, *own.shape[1:]), own.dtype))
            results[0][chunk.span] = own

        self.each(fill)
        return results[0]

    @property
    def _step(self) -> int:
        step = _CHUNK_ENTRIES // self.entries_per_row + _FEWEST_ROWS
        if self.device != "cpu":
            return step * _DEVICE_FACTOR
        count = len(self.table)
        equal = math.ceil(count / math.ceil(count / step))  # Equal chunks keep the threads level.
        return equal + -equal % _VECTOR_ROWS

    def _chunk(self, start: int, stop: int) -> Chunk:
        return Chunk(
            self.table, np.arange(start, stop), empty_on(self.device, self.dtype), self.dtype
        )
