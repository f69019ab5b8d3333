"""Features for training: held where there is room, and otherwise computed at each visit."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from natfit.arrays import Array, like
from natfit.data.rows import Source
from natfit.kernels import engine_sparse
from natfit.kernels.threads import map_threads
from natfit.model.operators import Dense, Operator, Sparse
from natfit.tables.features import FeatureMap
from natfit.tables.table import Table

# Each spends memory to save time. All are round figures.
SPARE_BYTES = 128 << 20  # Features are held if they take at most this, plus half the table's size.
WIDEST_ON_DEVICE = 8192  # Up to so many sparse features, a GPU multiplies them as dense ones.
_CHUNK_ENTRIES = 1 << 19  # Features computed at a time, so that they stay in cache.
_CHUNKS_PER_TRANSFER = 16  # A copy to a device has a fixed cost, so it takes several chunks.
_MANY_ENTRIES = 1 << 20  # Fewer stay in cache, and are not worth compiling the kernels again for.


@dataclass(frozen=True)
class Deferred:
    """Features that are computed for each batch, which costs little more than reading them."""

    table: Table
    features: FeatureMap
    template: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.table), self.features.width

    @property
    def entries(self) -> int:
        return self.shape[0] * self.shape[1]

    def take(self, rows: Any) -> Operator:
        index = np.arange(*rows.indices(len(self.table))) if isinstance(rows, slice) else rows
        values = self.features(self.table, index, _numpy_type(self.template)).array()
        return Dense(_send(values, self.template))


@dataclass(frozen=True)
class OffsetSource:
    """Features whose batches carry their rows' offsets."""

    features: Source
    offsets: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.features.shape

    @property
    def entries(self) -> int:
        return self.features.entries

    def take(self, rows: Any) -> Operator:
        return replace(self.features.take(rows), offsets=self.offsets[rows])


def source(table: Table, features: FeatureMap, template: Array, spare: int) -> Source:
    """The features of `table`, in the library, precision and device of `template`."""
    dtype, count, on_host = _numpy_type(template), len(table), isinstance(template, np.ndarray)
    if not features.dense and (on_host or features.width > WIDEST_ON_DEVICE):
        return _indicators(table, features, dtype) or features(table, np.arange(count), dtype)
    deferred = Deferred(table, features, template)
    size = deferred.entries * dtype.itemsize
    step = _CHUNK_ENTRIES // max(features.width, 1) + 1
    if not on_host:
        fits = size < _device_room(template)
        return _on_device(deferred, _CHUNKS_PER_TRANSFER * step) if fits else deferred
    if size > table.numbers.nbytes / 2 + spare:
        return deferred
    held = np.empty(deferred.shape, dtype)

    def fill(start: int) -> None:
        rows = np.arange(start, min(start + step, count))
        features.fill(table, rows, held[start : start + step])

    map_threads(fill, range(0, count, step))
    return Dense(held)


def _indicators(table: Table, features: FeatureMap, dtype: Any) -> Sparse | None:
    """Many indicators and the constant, with one 1 for all their values. None for other features.

    A pass over them waits on memory, so it is quicker for each byte that it need not read.
    """
    levels = table.sparse
    if levels is None or levels.entries < _MANY_ENTRIES or features.numeric_width:
        return None
    if not (
        features.constant and (features.sparse_scales == 1).all() and (levels.values == 1).all()
    ):
        return None
    columns = np.empty(levels.entries + len(table), np.int32)
    engine_sparse.append_column(levels.starts, levels.columns, levels.width, columns)
    ones = np.broadcast_to(np.ones(1, dtype), columns.shape)
    return Sparse(levels.starts + np.arange(len(table) + 1), columns, ones, features.width)


def warn_if_left_on_host(features: FeatureMap, template: Array) -> None:
    on_device = not isinstance(template, np.ndarray)
    if on_device and not features.dense and features.width > WIDEST_ON_DEVICE:
        warnings.warn(
            f"X gives {features.width:,} sparse features, and a GPU takes {WIDEST_ON_DEVICE:,} at "
            "most: the products with X run on the CPU",
            stacklevel=2,
        )


def _numpy_type(template: Array) -> np.dtype[Any]:
    return np.dtype(f"f{template.dtype.itemsize}")


def _send(values: np.ndarray, template: Array) -> Array:
    if not getattr(template, "is_cuda", False):
        return like(values, template)
    import torch

    # From pinned memory, the copy runs while the host computes the next batch.
    return torch.from_numpy(values).pin_memory().to(template.device, non_blocking=True)


def _device_room(template: Array) -> float:
    """Half of what is free, counting what torch holds but does not use. The rest is for work."""
    if not template.is_cuda:
        return SPARE_BYTES
    from torch import cuda

    device = template.device
    idle = cuda.memory_reserved(device) - cuda.memory_allocated(device)
    return (cuda.mem_get_info(device)[0] + idle) / 2


def _on_device(deferred: Deferred, step: int) -> Dense:
    held = deferred.template.new_empty(deferred.shape)

    def fill(start: int) -> None:
        held[start : start + step] = deferred.take(slice(start, start + step)).array()

    map_threads(fill, range(0, len(held), step))
    return Dense(held)
