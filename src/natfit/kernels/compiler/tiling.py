"""Chooses the loop order and the tiles for a set of arrays, from their shapes and strides alone."""

import math
from typing import NamedTuple

import numpy as np

from natfit.kernels.compiler.job import (
    ALL_STAGES,
    FOLDED_VECTORS,
    ROW_VECTORS,
    TILE_ROWS,
    TILE_VECTORS,
    VECTOR_BYTES,
    Access,
    Direction,
    Job,
    Variant,
)
from natfit.kernels.compiler.memory import Spacing
from natfit.kernels.compiler.program import Program
from natfit.kernels.operands import Domain, without

# On shorter rows, transposing costs less than each row's ragged end and sum across lanes do. The
# first is as many columns as a tile has room for. A result as large must be transposed back.
SHORT_ROW, SHORT_WRITTEN_ROW = TILE_VECTORS // ROW_VECTORS, 48
FEW_ROW_VECTORS = 3  # Rows side by side that fill fewer vectors are worth folding.
LONGEST_UNROLLED = 4  # Each length up to this has its own kernel. Longer rows spill the registers.
SMALLEST_FOLDED = 1 << 16  # Elements. On fewer, merging the folds costs more than they save.
SHUFFLE_BYTES = 16  # Shuffles are cheapest within stretches of this size.


class Strides(NamedTuple):
    """In bytes, and 0 where the array is broadcast."""

    item: int
    column: int
    batch: tuple[int, ...]


class Dimension(NamedTuple):
    size: int
    strides: dict[int, int]  # By the number of the array.


class Tiling(NamedTuple):
    variant: Variant
    job: Job  # For the whole batch.
    tail: list[int]  # What follows the job's head.
    folds: int  # How many columns are laid side by side, as if they were more rows.

    def encode(self, **changes: int) -> np.ndarray:
        return np.array([*self.job._replace(**changes), *self.tail], dtype=np.int64)


def strides_of(
    shape: tuple[int, ...], strides: tuple[int, ...], item: int, domain: Domain, along: bool
) -> Strides:
    rank = len(domain.shape if along else domain.batch)
    own = tuple(stride if size > 1 else 0 for size, stride in zip(shape, strides, strict=True))
    full = (0,) * (rank - len(shape)) + own
    if along and domain.axis is not None:
        return Strides(item, full[domain.axis], without(full, domain.axis))
    return Strides(item, 0, full)


def choose(program: Program, domain: Domain, arrays: dict[int, Strides], lead: int) -> Tiling:
    """The walk that suits the array numbered `lead`. The others follow it as best they can."""
    lanes = VECTOR_BYTES // np.dtype(domain.working).itemsize
    outer = _merge(domain.batch, arrays, lead)
    filled = [min(it.size, lanes) for it in outer]
    inner = outer.pop(filled.index(max(filled)))  # The fastest that fills a vector, or the longest.
    folds = 1 if outer else _folds(program, domain, arrays, inner, lanes)
    inner = inner._replace(size=inner.size * folds)
    direction = _direction(program, domain, arrays[lead], inner, lead, lanes)
    accesses, tail = [], [it.size for it in outer]
    for number, array in arrays.items():
        walked = direction if program.arrays[number].along else Direction.ACROSS
        accesses.append(
            (number, _access(walked, array, domain.length, inner.size, inner.strides[number]))
        )
        tail += [array.column * folds, *(it.strides[number] for it in (inner, *outer))]
    unrolled = domain.length if direction is Direction.UNROLLED else 0
    variant = Variant(
        program.specialization, direction, lanes, unrolled, len(outer), tuple(accesses)
    )
    tile_rows = (
        inner.size
        if folds > 1
        else _tile_rows(direction, domain, arrays[lead], inner.strides[lead], lanes)
    )
    job = _job(domain, inner.size, min(tile_rows, inner.size), outer, ROW_VECTORS * lanes)
    return Tiling(variant, job._replace(stop=domain.length // folds), tail, folds)


def _job(domain: Domain, rows: int, tile_rows: int, outer: list[Dimension], lanes: int) -> Job:
    tiles_per_run = math.ceil(rows / tile_rows)
    tiles = tiles_per_run * math.prod(it.size for it in outer)
    return Job(
        stage=ALL_STAGES,
        slots=0,
        first_tile=0,
        last_tile=tiles,
        start=0,
        stop=domain.length,
        length=domain.length,
        count=math.prod(domain.batch),
        rows=rows,
        tile_rows=tile_rows,
        width=math.ceil(tile_rows / lanes) * lanes,
        tiles_per_run=tiles_per_run,
    )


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


def _folds(
    program: Program, domain: Domain, arrays: dict[int, Strides], inner: Dimension, lanes: int
) -> int:
    """A few long, interleaved rows read as one stream if whole vectors of columns are folded."""
    if not 1 < inner.size < FEW_ROW_VECTORS * lanes or inner.size * domain.length < SMALLEST_FOLDED:
        return 1
    for number, array in arrays.items():
        if program.arrays[number].along:
            fits = (inner.strides[number], array.column) == (array.item, array.item * inner.size)
        elif number in program.indices:  # Folding needs −1 for "no column".
            fits = (
                inner.strides[number] == array.item and program.operands[number].dtype.kind == "i"
            )
        else:
            fits = number in program.outputs or inner.strides[number] in (0, array.item)
        if not fits:
            return 1
    return lanes * max(FOLDED_VECTORS // inner.size, 1)


def _direction(
    program: Program, domain: Domain, array: Strides, inner: Dimension, lead: int, lanes: int
) -> Direction:
    if domain.axis is not None and inner.size >= lanes and domain.length <= LONGEST_UNROLLED:
        return Direction.UNROLLED
    if domain.axis is None or (inner.size >= lanes and inner.strides[lead] == array.item):
        return Direction.ACROSS
    writes_rows = any(node.along for node in program.outputs.values())
    if inner.size >= lanes and domain.length < (SHORT_WRITTEN_ROW if writes_rows else SHORT_ROW):
        return Direction.PACKED
    return Direction.ALONG


def _access(
    direction: Direction, array: Strides, length: int, rows: int, row_stride: int
) -> Access:
    if direction is Direction.PACKED:
        piece = min(4, SHUFFLE_BYTES // array.item) if array.column == array.item else 1
        return Access(Spacing.ADJACENT, piece)
    without_gaps = (array.column, row_stride) == (array.item, array.item * length)
    if direction is Direction.UNROLLED and without_gaps:
        return Access(Spacing.ADJACENT, length)
    size, stride = (length, array.column) if direction is Direction.ALONG else (rows, row_stride)
    if stride == array.item or size <= 1:
        return Access(Spacing.ADJACENT, unit_stride=0 if direction is Direction.ALONG else 1)
    return Access(Spacing.STRIDED if stride else Spacing.REPEATED)


def _tile_rows(
    direction: Direction, domain: Domain, array: Strides, row_stride: int, lanes: int
) -> int:
    if domain.axis is None or direction is Direction.UNROLLED:
        return 2 * TILE_ROWS  # It has no slots.
    if direction is Direction.ACROSS or (
        direction is Direction.ALONG and abs(row_stride) < abs(array.column)
    ):
        return TILE_ROWS  # Neighbouring rows share their cache lines.
    fitting = min(TILE_VECTORS * lanes // domain.length, TILE_ROWS)
    return fitting - fitting % (ROW_VECTORS * lanes) or max(fitting, 1)
