"""Rows too long to leave to one thread. Each pass is shared, and its sums are then merged."""

from functools import partial
from typing import Any

import numpy as np
from numba import float64

from natfit.kernels.compiler.entry import entry_of
from natfit.kernels.compiler.geometry import Geometry
from natfit.kernels.compiler.graph import REDUCTIONS
from natfit.kernels.compiler.job import Arrays
from natfit.kernels.compiler.memory import Spacing
from natfit.kernels.compiler.native import CELLS, INTEGER, OBJECT
from natfit.kernels.compiler.program import Program, trace
from natfit.kernels.compiler.team import WORTH_WAKING, share, team
from natfit.kernels.jit import kernel

_PLANNED = (INTEGER, OBJECT, OBJECT, OBJECT, float64[:, ::1], INTEGER, INTEGER)
_PER_CALL = (float64[:, :, :, ::1], OBJECT, OBJECT, OBJECT, CELLS, INTEGER)


class Split:
    def __init__(
        self, geometry: Geometry, tiles: list[tuple[int, int]], pieces: list[tuple[int, int]]
    ) -> None:
        job, folds, variant = geometry.job, geometry.folds, geometry.variant
        program, rows = trace(variant.recipe), job.rows // folds
        parts = [{"start": start, "stop": stop} for start, stop in pieces]
        if left := job.length % folds:  # These columns make one short last fold.
            parts.append({"start": job.stop, "stop": job.stop + 1, "rows": left * rows})
        spans = [{"first_tile": first, "last_tile": last} for first, last in tiles]
        sweeps = tuple(
            geometry.encode(piece=n, **part, **span)
            for n, part in enumerate(parts)
            for span in spans
        )
        endings = tuple(geometry.encode(rows=rows, **span) for span in spans)
        stages = partial(_run_stages.compile(_PLANNED + _PER_CALL), entry_of(variant).address)
        leader = partial(
            stages, sweeps, sweeps[::-1], endings, _starts(program), job.tile_rows // folds, folds
        )
        self._run = partial(team.run, leader, len(sweeps), job.count * job.length >= WORTH_WAKING)
        self._slots_shape = (len(parts), job.tiles, len(program.slots), job.width)
        self._folds, self._indices = folds, program.indices
        self._to_fold = [
            number
            for number, access in variant.accesses
            if folds > 1
            and number in program.operands
            and not program.operands[number].along
            and access.spacing is Spacing.ADJACENT
        ]

    def launch(self, operands: Arrays, outputs: Arrays) -> tuple[bool, float]:
        folded = list(operands)
        for number in self._to_fold:
            folded[number] = self._fold(operands[number].ravel(), number in self._indices)
        outcome: tuple[bool, float] = self._run(
            np.empty(self._slots_shape), tuple(folded), operands, outputs
        )
        return outcome

    def _fold(self, values: np.ndarray, is_index: bool) -> np.ndarray:
        """Each row's value, for each of its folds. A column lies in just one of them."""
        if not is_index:
            return np.tile(values, self._folds)
        column, fold = np.divmod(values.astype(np.int64), self._folds)
        return np.where(fold == np.arange(self._folds)[:, None], column, -1).astype(values.dtype)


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
    forth: Any,
    back: Any,
    endings: Any,
    starts: Any,
    rows: int,
    folds: int,
    slots: Any,
    folded: Any,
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
        sweeps = back if stage % 2 else forth  # Each pass begins with what is still in the cache.
        share(entry, stage, address, sweeps, folded, outputs, board, seats)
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
