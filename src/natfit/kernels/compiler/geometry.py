"""Chooses how to walk a set of arrays, from their shapes and strides alone."""

import math
from typing import NamedTuple

import numpy as np

from natfit.kernels.compiler.job import (
    ALL_STAGES,
    PACKED_ELEMENTS,
    TILE_ROWS,
    VECTOR_BYTES,
    Access,
    Direction,
    Job,
    Variant,
)
from natfit.kernels.compiler.memory import Spacing
from natfit.kernels.compiler.program import Program
from natfit.kernels.operands import Frame, without

SHORT_ROW_VECTORS = 4  # Below this, transposing costs less than a ragged last vector does.
CACHED_BYTES = 16_384  # A tile this large is still in the nearest cache for its next pass.


class Strides(NamedTuple):
    """In bytes, and 0 where the array is broadcast."""

    item: int
    column: int
    batch: tuple[int, ...]


class Dimension(NamedTuple):
    size: int
    strides: dict[int, int]  # By the number of the array.


class Geometry(NamedTuple):
    variant: Variant
    job: Job  # For the whole batch.
    tail: list[int]  # What follows the job's head.

    def encode(self, **changes: int) -> np.ndarray:
        return np.array([*self.job._replace(**changes), *self.tail], dtype=np.int64)


def strides_of(
    shape: tuple[int, ...], strides: tuple[int, ...], item: int, frame: Frame, along: bool
) -> Strides:
    rank = len(frame.shape if along else frame.batch)
    own = tuple(stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True))
    full = (0,) * (rank - len(shape)) + own
    if along and frame.axis is not None:
        return Strides(item, full[frame.axis], without(full, frame.axis))
    return Strides(item, 0, full)


def choose(program: Program, frame: Frame, arrays: dict[int, Strides], lead: int) -> Geometry:
    """The walk that suits the array numbered `lead`. The others follow it as best they can."""
    lanes = VECTOR_BYTES // np.dtype(frame.working).itemsize
    outer = _merge(frame.batch, arrays, lead)
    inner = outer.pop(_inner_dimension(outer, arrays[lead].item, lead, lanes))
    direction = _direction(frame, arrays[lead], inner.size, inner.strides[lead], lanes)
    accesses = tuple(
        (
            n,
            _access(
                direction, program.arrays[n].along, it, inner.strides[n], frame.length, inner.size
            ),
        )
        for n, it in arrays.items()
    )
    tile_rows = min(
        _tile_rows(direction, frame, arrays[lead], inner.strides[lead], lanes), inner.size
    )
    tiles_per_run = -(-inner.size // tile_rows)
    job = Job(
        slots=0,
        stage=ALL_STAGES,
        first_tile=0,
        last_tile=tiles_per_run * math.prod(it.size for it in outer),
        start=0,
        stop=frame.length,
        length=frame.length,
        count=math.prod(frame.batch),
        rows=inner.size,
        tile_rows=tile_rows,
        width=-(-tile_rows // lanes) * lanes,
        tiles_per_run=tiles_per_run,
    )
    tail = [it.size for it in outer]
    for number, strides in arrays.items():
        tail += [strides.column, *(it.strides[number] for it in (inner, *outer))]
    return Geometry(Variant(program.recipe, direction, lanes, len(outer), accesses), job, tail)


def _merge(batch: tuple[int, ...], arrays: dict[int, Strides], lead: int) -> list[Dimension]:
    """The batch's dimensions, fastest first, joined wherever every array steps evenly."""
    dimensions = [
        Dimension(size, {number: it.batch[axis] for number, it in arrays.items()})
        for axis, size in enumerate(batch)
        if size > 1
    ]
    merged: list[Dimension] = []
    for size, strides in sorted(dimensions, key=lambda it: abs(it.strides[lead]) or math.inf):
        last = merged[-1] if merged else None
        if last and all(strides[n] == stride * last.size for n, stride in last.strides.items()):
            merged[-1] = Dimension(last.size * size, last.strides)
        else:
            merged.append(Dimension(size, strides))
    return merged or [Dimension(1, dict.fromkeys(arrays, 0))]


def _inner_dimension(dimensions: list[Dimension], item: int, lead: int, lanes: int) -> int:
    """The fastest dimension that fills a vector, or else the longest."""
    sizes = [min(it.size, lanes) for it in dimensions]
    return sizes.index(max(sizes))


def _direction(frame: Frame, lead: Strides, rows: int, row_stride: int, lanes: int) -> Direction:
    if frame.axis is None or (rows >= lanes and row_stride == lead.item):
        return Direction.ACROSS
    if rows >= lanes and 0 < frame.length < SHORT_ROW_VECTORS * lanes:
        return Direction.PACKED
    return Direction.ALONG


def _access(
    direction: Direction, along: bool, array: Strides, row_stride: int, length: int, rows: int
) -> Access:
    if along and direction is Direction.PACKED:
        piece = min(4, 1 << length.bit_length() - 1) if array.column == array.item else 1
        return Access(Spacing.ADJACENT, piece)
    size, stride = (
        (length, array.column) if along and direction is Direction.ALONG else (rows, row_stride)
    )
    if stride == array.item or size <= 1:
        return Access(Spacing.ADJACENT)
    return Access(Spacing.STRIDED if stride else Spacing.REPEATED)


def _tile_rows(
    direction: Direction, frame: Frame, lead: Strides, row_stride: int, lanes: int
) -> int:
    if frame.axis is None:
        return 4 * TILE_ROWS
    if direction is Direction.ACROSS or (
        direction is Direction.ALONG and abs(row_stride) < abs(lead.column)
    ):
        return TILE_ROWS
    elements = min(PACKED_ELEMENTS, CACHED_BYTES * lanes // VECTOR_BYTES)
    fitting = min(elements // max(frame.length, 1), TILE_ROWS)
    return fitting // lanes * lanes or max(fitting, 1)
