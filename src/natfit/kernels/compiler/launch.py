"""Cuts a kernel's work into jobs. Only sizes decide the cuts, so threads never change a result."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

from natfit.kernels.compiler.entry import entry_of
from natfit.kernels.compiler.geometry import Geometry, task_count
from natfit.kernels.compiler.job import ACROSS_BLOCK, ALL_STAGES, ALONG_BLOCK, Arrays, Direction
from natfit.kernels.compiler.native import CELLS, INTEGER, OBJECT
from natfit.kernels.compiler.split import Split
from natfit.kernels.compiler.team import WORTH_WAKING, share, team

SHORTEST_PIECE = 64  # Columns. Merging shorter pieces would cost as much as visiting them.
LONGEST_PIECE = 2048  # Blocks. A longer chain of additions could be out by more than 1e-13.

Launch = Callable[[Arrays, Arrays], tuple[bool, float]]


def launcher(geometry: Geometry) -> tuple[Launch, bool]:
    """`launch(operands, outputs) -> (faulty, total)`, and whether that is a single job."""
    job, entry = geometry.job, entry_of(geometry.variant)
    elements = job.count * job.length
    tasks = task_count(elements)
    along = geometry.variant.direction is Direction.ALONG
    block = ALONG_BLOCK * geometry.variant.lanes if along else ACROSS_BLOCK // 2
    for_threads = min(tasks // job.tiles, job.length // SHORTEST_PIECE)
    pieces = max(for_threads, math.ceil(job.stop / (block * LONGEST_PIECE)), 1)
    tiles = ranges(job.tiles, max(tasks // pieces, 1))
    if pieces > 1 or geometry.folds > 1:
        return Split(geometry, tiles, ranges(job.stop, pieces)).launch, False
    jobs = tuple(geometry.encode(first_tile=first, last_tile=last) for first, last in tiles)
    if len(jobs) == 1:
        return partial(entry.call, ALL_STAGES, 0, jobs[0]), True
    compiled = share.compile((INTEGER, INTEGER, INTEGER, OBJECT, OBJECT, OBJECT, CELLS, INTEGER))
    leader = partial(compiled, entry.address, ALL_STAGES, 0, jobs)
    return partial(team.run, leader, len(jobs), elements >= WORTH_WAKING), False


def ranges(size: int, parts: int) -> list[tuple[int, int]]:
    parts = min(parts, size)
    return list(pairwise(size * part // parts for part in range(parts + 1)))
