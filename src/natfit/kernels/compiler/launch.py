"""Cuts a kernel's work into jobs. Only sizes decide the cuts, so threads never change a result."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numba import float64

from natfit.kernels.compiler.entry import entry_of
from natfit.kernels.compiler.geometry import Geometry, task_count
from natfit.kernels.compiler.graph import REDUCTIONS
from natfit.kernels.compiler.job import ACROSS_BLOCK, ALL_STAGES, ALONG_BLOCK, Direction
from natfit.kernels.compiler.native import CELLS, INTEGER, OBJECT
from natfit.kernels.compiler.program import Program, trace
from natfit.kernels.compiler.team import share, team
from natfit.kernels.jit import kernel

Arrays = tuple[Any, ...]
# Takes the operands and the outputs. Returns whether a row was faulty, and the total.
Launch = Callable[[Arrays, Arrays], tuple[bool, float]]

SHORTEST_PIECE = 64  # Columns. Merging shorter pieces would cost as much as visiting them.
LONGEST_PIECE = 2048  # Blocks. A longer chain of additions could be out by more than 1e-13.

_SHARING = (OBJECT, OBJECT, CELLS, INTEGER)  # The operands, the outputs, the board and the seats.


def launcher(geometry: Geometry) -> Launch:
    job, entry = geometry.job, entry_of(geometry.variant)
    elements = job.count * job.length
    tasks = task_count(elements)
    along = geometry.variant.direction is Direction.ALONG
    block = ALONG_BLOCK * geometry.variant.lanes if along else ACROSS_BLOCK
    for_threads = min(tasks // job.tiles, job.length // SHORTEST_PIECE)
    pieces = max(for_threads, math.ceil(job.stop / (block * LONGEST_PIECE)), 1)
    if pieces > 1 or geometry.folds > 1:
        return _split(
            geometry, ranges(job.tiles, max(tasks // pieces, 1)), ranges(job.stop, pieces)
        )
    jobs = tuple(geometry.encode(first_tile=a, last_tile=b) for a, b in ranges(job.tiles, tasks))
    if len(jobs) == 1:
        return partial(entry.call, ALL_STAGES, 0, jobs[0])
    leader = share.compile((INTEGER, INTEGER, INTEGER, OBJECT, *_SHARING))
    return partial(
        team.run, partial(leader, entry.address, ALL_STAGES, 0, jobs), len(jobs), elements
    )


def ranges(size: int, parts: int) -> list[tuple[int, int]]:
    parts = min(parts, size)
    return list(pairwise(size * part // parts for part in range(parts + 1)))


def _split(
    geometry: Geometry, tiles: list[tuple[int, int]], pieces: list[tuple[int, int]]
) -> Launch:
    """For rows too long to leave to one thread. Each pass is shared, and its sums then merged."""
    job, folds, program = geometry.job, geometry.folds, trace(geometry.variant.recipe)
    rows = job.rows // folds
    parts = [{"start": start, "stop": stop} for start, stop in pieces]
    if left := job.length % folds:  # These columns make one short last fold.
        parts.append({"start": job.stop, "stop": job.stop + 1, "rows": left * rows})
    sweeps = tuple(
        geometry.encode(piece=piece, first_tile=first, last_tile=last, **part)
        for piece, part in enumerate(parts)
        for first, last in tiles
    )
    endings = tuple(
        geometry.encode(first_tile=first, last_tile=last, rows=rows) for first, last in tiles
    )
    kinds = (INTEGER, OBJECT, OBJECT, float64[:, ::1], INTEGER, INTEGER, float64[:, :, :, ::1])
    known = (
        entry_of(geometry.variant).address,
        sweeps,
        endings,
        _starts(program),
        job.tile_rows // folds,
        folds,
    )
    leader = partial(_run_stages.compile((*kinds, *_SHARING)), *known)
    shape, elements = (len(parts), job.tiles, len(program.slots), job.width), job.count * job.length
    return lambda operands, outputs: team.run(
        leader, len(sweeps), elements, np.empty(shape), operands, outputs
    )


def _starts(program: Program) -> np.ndarray:
    """By stage and slot, the value that a reduction starts from, which tells which it is."""
    starts = np.full((len(program.passes), len(program.slots)), np.nan)
    for stage, trip in enumerate(program.passes):
        for node in trip.reductions:
            starts[stage, program.slots[node]] = REDUCTIONS[node.op]
    return starts


@partial(kernel, exact=True)
def _run_stages(
    entry: int,
    sweeps: Any,
    endings: Any,
    starts: Any,
    rows: int,
    folds: int,
    slots: Any,
    operands: Any,
    outputs: Any,
    board: Any,
    seats: int,
) -> tuple[bool, float]:
    stages, count = starts.shape
    address = np.int64(slots.ctypes.data)
    for stage in range(stages):
        for slot in range(count):
            if not np.isnan(starts[stage, slot]):  # A short last fold resets only its own rows.
                for row in range(rows * folds):
                    slots[-1, 0, slot, row] = starts[stage, slot]
        share(entry, stage, address, sweeps, operands, outputs, board, seats)
        for slot in range(count):
            if not np.isnan(starts[stage, slot]):
                _merge(slots, slot, starts[stage, slot], rows, folds)
    return share(entry, stages, address, endings, operands, outputs, board, np.int64(0))


@partial(kernel, exact=True)
def _merge(slots: Any, slot: int, start: float, rows: int, folds: int) -> None:
    """Give every piece and fold of each row the reduction over all of them."""
    for tile in range(slots.shape[1]):
        for piece in range(1, len(slots)):
            for row in range(rows * folds):
                slots[0, tile, slot, row] = _combine(
                    start, slots[0, tile, slot, row], slots[piece, tile, slot, row]
                )
        merged = slots[0, tile, slot]
        for row in range(rows * folds - 1, rows - 1, -1):
            merged[row - rows] = _combine(start, merged[row - rows], merged[row])
        for row in range(rows, rows * folds):
            merged[row] = merged[row - rows]
        for piece in range(1, len(slots)):
            for row in range(rows * folds):
                slots[piece, tile, slot, row] = merged[row]


@partial(kernel, exact=True)
def _combine(start: float, a: float, b: float) -> float:
    return a + b if start == 0 else max(a, b) if start < 0 else min(a, b)
