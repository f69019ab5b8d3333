"""Cuts a kernel's work into jobs. Only sizes decide the cuts, so threads never change a result."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from natfit.kernels.compiler.entry import Entry
from natfit.kernels.compiler.graph import REDUCTIONS
from natfit.kernels.compiler.job import ACROSS_BLOCK, ALONG_BLOCK, Arrays, Direction, Job
from natfit.kernels.compiler.memory import Spacing
from natfit.kernels.compiler.program import trace
from natfit.kernels.compiler.tiling import Tiling
from natfit.kernels.threads import map_threads

SMALLEST_JOB = 1 << 17  # Elements. Waking a thread takes about as long as a kernel on these.
# Larger jobs span several huge pages, so two threads seldom fault in the same one. But up to
# `BALANCED_JOBS` are cut regardless, so that a thread that starts late still finds work.
LARGE_JOB, BALANCED_JOBS = 1 << 20, 8
SHORTEST_PIECE = 64  # Columns. Merging shorter pieces would cost as much as visiting them.
LONGEST_PIECE = 2048  # Blocks. A longer chain of additions could be out by more than 1e-13.

_MERGES = {"sum": np.add, "max": np.fmax, "min": np.fmin}
_STAGE, _SLOTS = map(Job._fields.index, ("stage", "slots"))

Launch = Callable[[Arrays, Arrays], float | None]  # An `Entry` that knows its jobs.


def launcher(tiling: Tiling, entry: Entry) -> Launch:
    job, variant = tiling.job, tiling.variant
    count = job_count(job.count * job.length)
    along = variant.direction is Direction.ALONG
    block = ALONG_BLOCK * variant.lanes if along else ACROSS_BLOCK // 2
    for_threads = min(count // job.last_tile, job.length // SHORTEST_PIECE)
    pieces = max(for_threads, math.ceil(job.stop / (block * LONGEST_PIECE)), 1)
    tiles = ranges(job.last_tile, max(count // pieces, 1))
    spans = [{"first_tile": first, "last_tile": last} for first, last in tiles]
    if pieces > 1 or tiling.folds > 1:
        return _SplitRows(tiling, entry, spans, ranges(job.stop, pieces))
    jobs = [tiling.encode(**span) for span in spans]
    return partial(entry, jobs[0]) if len(jobs) == 1 else partial(_run_jobs, entry, jobs)


def job_count(elements: int) -> int:
    """A power of two, so that the usual numbers of threads get equal shares."""
    count = min(math.isqrt(2 * elements // SMALLEST_JOB), max(elements // LARGE_JOB, BALANCED_JOBS))
    return 1 << max(count.bit_length() - 1, 0)


def ranges(size: int, parts: int) -> list[tuple[int, int]]:
    parts = min(parts, size)
    return list(pairwise(size * part // parts for part in range(parts + 1)))


def _run_jobs(entry: Entry, jobs: Any, operands: Arrays, outputs: Arrays) -> float | None:
    totals: list[Any] = map_threads(lambda job: entry(job, operands, outputs), jobs)
    return None if None in totals else sum(totals)


class _SplitRows:
    """Rows too long to leave to one thread. Each pass is shared, and its sums are then merged."""

    def __init__(
        self, tiling: Tiling, entry: Entry, spans: list[dict[str, int]], pieces: list[Any]
    ) -> None:
        job, folds = tiling.job, tiling.folds
        self._tiling, self._entry = tiling, entry
        self._program = program = trace(tiling.variant.specialization)
        rows, parts = job.rows // folds, [{"start": start, "stop": stop} for start, stop in pieces]
        if left := job.length % folds:  # These columns make one short last fold.
            parts.append({"start": job.stop, "stop": job.stop + 1, "rows": left * rows})
        self._slots_shape = (len(parts), job.last_tile, len(program.slots), job.width)
        size = np.dtype(np.float64).itemsize * math.prod(self._slots_shape[1:])
        self._sweeps = np.array(
            [
                tiling.encode(slots=n * size, **part, **span)
                for n, part in enumerate(parts)
                for span in spans
            ]
        )
        self._ending = tiling.encode(rows=rows, stage=len(program.passes))

    def __call__(self, operands: Arrays, outputs: Arrays) -> float | None:
        job, folds, program = self._tiling.job, self._tiling.folds, self._program
        slots, sweeps, ending = (
            np.empty(self._slots_shape),
            self._sweeps.copy(),
            self._ending.copy(),
        )
        ending[_SLOTS] = slots.ctypes.data
        sweeps[:, _SLOTS] += ending[_SLOTS]
        # By piece, tile, slot, fold and row.
        values = slots[..., : job.tile_rows].reshape(*slots.shape[:3], folds, -1)
        folded = self._folded(operands) if folds > 1 else operands
        for stage, sweep in enumerate(program.passes):
            merging = [(node.op, values[:, :, program.slots[node]]) for node in sweep.reductions]
            for op, partials in merging:
                partials[-1] = REDUCTIONS[op]  # A short last fold resets only its own rows.
            sweeps[:, _STAGE] = stage
            # Each pass begins with what the one before left in the cache.
            _run_jobs(self._entry, sweeps[::-1] if stage % 2 else sweeps, folded, outputs)
            with np.errstate(all="ignore"):
                for op, partials in merging:
                    merged = _MERGES[op].reduce(partials)
                    if folds > 1:  # Contiguous folds reduce several times as quickly.
                        by_row = _MERGES[op].reduce(merged.transpose(0, 2, 1).copy(), axis=2)
                        merged = by_row[:, None].repeat(folds, axis=1)
                    partials[...] = merged
        return self._entry(ending, operands, outputs)

    def _folded(self, operands: Arrays) -> Arrays:
        """Repeat each row's own values for its folds. An index lies in just one of them."""
        folded, folds, program = list(operands), self._tiling.folds, self._program
        for number, access in self._tiling.variant.accesses:
            node = program.operands.get(number)
            if node is None or node.along or access.spacing is not Spacing.ADJACENT:
                continue
            values = np.tile(operands[number].ravel(), (folds, 1))
            if number in program.indices:
                column, fold = np.divmod(values.astype(np.int64), folds)
                values[...] = np.where(fold == np.arange(folds)[:, None], column, -1)
            folded[number] = np.array(values.ravel(), ndmin=operands[number].ndim)
        return tuple(folded)
