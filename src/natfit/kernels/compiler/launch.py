"""Cuts a kernel's work into jobs. Only sizes decide the cuts, so threads never change a result."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from natfit.kernels.compiler.entry import entry_of
from natfit.kernels.compiler.geometry import Geometry, task_count
from natfit.kernels.compiler.graph import REDUCTIONS
from natfit.kernels.compiler.job import ACROSS_BLOCK, ALONG_BLOCK, Direction
from natfit.kernels.compiler.program import trace
from natfit.kernels.compiler.team import WORTH_WAKING, team

Arrays = tuple[Any, ...]
# Takes the operands and the outputs. Returns whether a row was faulty, and the total.
Launch = Callable[[Arrays, Arrays], tuple[bool, float]]

SHORTEST_PIECE = 256  # Columns. Shorter pieces would need slots comparable in size to the input.
LONGEST_PIECE = 2048  # Blocks. A longer chain of additions could be out by more than 1e-13.
_MERGES = {"sum": np.add, "max": np.maximum, "min": np.minimum}


def launcher(geometry: Geometry) -> Launch:
    job, entry = geometry.job, entry_of(geometry.variant)
    tiles, elements = job.last_tile, job.count * job.length
    if job.count == 0:
        return partial(entry.call, geometry.encode(last_tile=0))
    tasks = task_count(elements)
    along = geometry.variant.direction is Direction.ALONG
    block = ALONG_BLOCK * geometry.variant.lanes if along else ACROSS_BLOCK
    for_threads = min(tasks // tiles, job.stop // SHORTEST_PIECE) if elements >= WORTH_WAKING else 1
    pieces = max(for_threads, math.ceil(job.stop / (block * LONGEST_PIECE)), 1)
    if pieces > 1 or geometry.folds > 1:
        return _Split(geometry, ranges(tiles, max(tasks // pieces, 1)), ranges(job.stop, pieces))
    jobs = tuple(geometry.encode(first_tile=a, last_tile=b) for a, b in ranges(tiles, tasks))
    if len(jobs) == 1:
        return partial(entry.call, jobs[0])
    return partial(team.run, entry.address, jobs, elements)


def ranges(size: int, parts: int) -> list[tuple[int, int]]:
    parts = min(parts, size)
    return list(pairwise(size * part // parts for part in range(parts + 1)))


class _Split:
    """For rows too long to leave to one thread. Each pass is shared, and its sums then merged."""

    def __init__(
        self, geometry: Geometry, tiles: list[tuple[int, int]], pieces: list[tuple[int, int]]
    ) -> None:
        job, self._folds = geometry.job, geometry.folds
        self._program = trace(geometry.variant.recipe)
        self._run = partial(team.run, entry_of(geometry.variant).address)
        self._elements, self._rows = job.count * job.length, job.tile_rows
        self._slots_shape = (job.last_tile, len(self._program.slots), job.width)
        unfolded = job.rows // self._folds
        parts = [{"start": start, "stop": stop} for start, stop in pieces]
        if left := job.length % self._folds:  # These columns make one short last fold.
            parts.append({"start": job.stop, "stop": job.stop + 1, "rows": left * unfolded})
        parts.append({"rows": unfolded})  # For the last stage, which visits no columns.
        self._jobs = np.array(
            [
                [geometry.encode(first_tile=a, last_tile=b, **part) for a, b in tiles]
                for part in parts
            ]
        )

    def __call__(self, operands: Arrays, outputs: Arrays) -> tuple[bool, float]:
        jobs = self._jobs.copy()
        slots = np.zeros((len(jobs), *self._slots_shape))
        addresses, stages = jobs[..., 0], jobs[..., 1]
        addresses[:] = slots.ctypes.data + slots.strides[0] * np.arange(len(jobs))[:, None]
        sweeps = tuple(jobs[:-1].reshape(-1, jobs.shape[-1]))
        for stage, trip in enumerate(self._program.passes):
            sums = [
                (it.op, slots[:, :, self._program.slots[it], : self._rows])
                for it in trip.reductions
            ]
            for op, parts in sums:
                parts[:] = REDUCTIONS[op]
            stages[:] = stage
            self._run(sweeps, self._elements, operands, outputs)
            for op, parts in sums:
                self._merge(op, parts)
        stages[:] = len(self._program.passes)
        return self._run(tuple(jobs[-1]), 0, operands, outputs)

    def _merge(self, op: str, parts: np.ndarray) -> None:
        with np.errstate(all="ignore"):
            folded = _MERGES[op].reduce(parts).reshape(parts.shape[1], self._folds, -1)
            parts[:] = np.tile(_MERGES[op].reduce(folded, axis=1), self._folds)
