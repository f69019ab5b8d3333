"""Features for training: held where there is room, and otherwise computed at each visit."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from natfit.arrays import Array, like, to_numpy
from natfit.data.rows import Source
from natfit.kernels.threads import map_threads
from natfit.model.operators import Dense, Operator
from natfit.tables.features import FeatureMap
from natfit.tables.table import Table

SPARE_BYTES = 128 << 20  # Features may take this, and half of what the table itself does.
_CHUNK_ENTRIES = 1 << 19


@dataclass(frozen=True)
class Deferred:
    """Computing a batch's features costs little more than reading them from memory would."""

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
        values = self.features(self.table, index, to_numpy(self.template).dtype).array()
        return Dense(like(values, self.template))


def source(table: Table, features: FeatureMap, template: Array, spare: int) -> Source:
    """The features of `table`, in the library, precision and device of `template`."""
    dtype, count = to_numpy(template).dtype, len(table)
    if not features.dense:
        return features(table, np.arange(count), dtype)
    deferred = Deferred(table, features, template)
    size = deferred.entries * dtype.itemsize
    step = _CHUNK_ENTRIES // max(features.width, 1) + 1
    if not isinstance(template, np.ndarray):
        return _on_device(deferred, 64 * step) if size < _device_room(template) else deferred
    if size > table.numbers.nbytes / 2 + spare:
        return deferred
    held = np.empty(deferred.shape, dtype)

    def fill(start: int) -> None:
        rows = np.arange(start, min(start + step, count))
        features.fill(table, rows, held[start : start + step])

    map_threads(fill, range(0, count, step))
    return Dense(held)


def _device_room(template: Array) -> float:
    import torch

    return torch.cuda.mem_get_info(template.device)[0] / 2 if template.is_cuda else SPARE_BYTES


def _on_device(deferred: Deferred, step: int) -> Dense:
    held = deferred.template.new_empty(deferred.shape)
    for start in range(0, len(held), step):
        held[start : start + step] = deferred.take(slice(start, start + step)).array()
    return Dense(held)
