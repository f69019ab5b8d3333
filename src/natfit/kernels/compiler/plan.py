"""A formula made ready for arrays of one layout: its kernel, its outputs and its threads."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from natfit.kernels.compiler.entry import entry_point
from natfit.kernels.compiler.geometry import Geometry, choose, strides_of
from natfit.kernels.compiler.job import Direction
from natfit.kernels.compiler.program import Program
from natfit.kernels.operands import BFLOAT16, Frame, type_name
from natfit.kernels.threads import map_threads

Arrays = tuple[Any, ...]
# Whether a row was faulty, then the totals.
Outcome = tuple[Any, ...]

TASK_ELEMENTS = 1 << 15  # Waking a thread takes about as long as this much work.
PIECE_BLOCKS = 2048  # The longest chain of additions that keeps a sum within 1e-13.
_MERGES = {"sum": np.add, "max": np.maximum, "min": np.minimum}


class Plan:
    """Safe only for arrays with the shapes, strides and types of those it was made for."""

    def __init__(self, program: Program, frame: Frame, operands: Arrays, out: Any) -> None:
        dtype = _result_type(frame, operands)
        lead = max(program.operands, key=lambda n: (operands[n].size, -n))
        arrays = {}
        for number in sorted(program.operands):
            x, along = operands[number], program.recipe.parameters[number].runs_along
            arrays[number] = strides_of(x.shape, x.strides, x.itemsize, frame, along)
        allocators = []
        for number, node in program.outputs.items():
            shape = frame.shape if node.along else frame.batch
            strides = (
                _strides_like(operands[lead], shape, dtype.itemsize) if out is None else out.strides
            )
            arrays[number] = strides_of(shape, strides, dtype.itemsize, frame, node.along)
            allocators.append(_allocator(shape, dtype, strides))
        self.allocate = allocators[0] if allocators else tuple
        self.launch = _launcher(program, choose(program, frame, arrays, lead))
        self._allocators = allocators
        self._scalar = np.float32 if dtype == BFLOAT16 else dtype.type

    def run(self, operands: Arrays) -> Any:
        """The formula's results, or None if a row was faulty."""
        outputs: Arrays = ()
        for allocate in self._allocators:
            outputs += (allocate(),)
        faulty, *totals = self.launch(operands, outputs)
        if faulty:
            return None
        results: Arrays = tuple(map(self._scalar, totals)) if totals else ()
        for output in outputs:
            results += (output if output.ndim else output[()],)
        return results if len(results) > 1 else results[0]


def _result_type(frame: Frame, operands: Arrays) -> np.dtype:
    held = (x.dtype for x in operands if x is not None and type_name(x) == frame.result)
    return next(held, None) or np.dtype(frame.result)


def _strides_like(model: np.ndarray | None, shape: tuple[int, ...], item: int) -> tuple[int, ...]:
    """Strides without gaps, in the order of `model`'s if it has this shape and repeats nothing."""
    order = list(range(len(shape)))[::-1]
    if (
        model is not None
        and model.shape == shape
        and not model.flags.c_contiguous
        and all(model.strides)
    ):
        order.sort(key=lambda axis: abs(model.strides[axis]))
    strides = [0] * len(shape)
    for axis in order:
        strides[axis], item = item, item * shape[axis]
    return tuple(strides)


def _allocator(
    shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...]
) -> Callable[[], Any]:
    if strides == _strides_like(None, shape, dtype.itemsize):
        return partial(np.empty, shape, dtype)
    return partial(np.ndarray, shape, dtype, None, 0, strides)


def _launcher(program: Program, geometry: Geometry) -> Callable[[Arrays, Arrays], Outcome]:
    """The work is cut by its size alone, so the number of threads never changes a result."""
    job, call = geometry.job, entry_point(geometry.variant)
    tiles, tasks = job.last_tile, task_count(job.count * job.length)
    if job.count == 0:
        return partial(call, geometry.encode(last_tile=0))
    block = 64 * geometry.variant.lanes if geometry.variant.direction is Direction.ALONG else 8
    pieces = max(min(tasks // tiles, job.length // 256), -(-job.length // (block * PIECE_BLOCKS)))
    if pieces > 1:
        return _Split(
            program, geometry, ranges(tiles, max(tasks // pieces, 1)), ranges(job.length, pieces)
        )
    jobs = [geometry.encode(first_tile=a, last_tile=b) for a, b in ranges(tiles, tasks)]
    return partial(call, jobs[0]) if len(jobs) == 1 else partial(_share, call, jobs)


def task_count(elements: int) -> int:
    """Tasks grow in size as well as in number, so that threads seldom fault in the same page."""
    return 1 << max(math.isqrt(elements // TASK_ELEMENTS).bit_length() - 1, 0)


def ranges(size: int, parts: int) -> list[tuple[int, int]]:
    parts = min(parts, size)
    return list(pairwise(size * part // parts for part in range(parts + 1)))


def _share(
    call: Callable[..., Outcome], jobs: Sequence[np.ndarray], operands: Arrays, outputs: Arrays
) -> Outcome:
    faults, *totals = zip(*map_threads(lambda job: call(job, operands, outputs), jobs), strict=True)
    return any(faults), *map(sum, totals)


class _Split:
    """For rows too long to leave to one thread. Each pass is shared, and its sums then merged."""

    def __init__(
        self,
        program: Program,
        geometry: Geometry,
        tiles: list[tuple[int, int]],
        pieces: list[tuple[int, int]],
    ) -> None:
        job = geometry.job
        self._program = program
        self._call = entry_point(geometry.variant)
        self._shape = (job.last_tile, len(program.slots), job.width)
        self._jobs = np.array(
            [
                [geometry.encode(first_tile=a, last_tile=b, start=c, stop=d) for a, b in tiles]
                for c, d in pieces
            ]
        )

    def __call__(self, operands: Arrays, outputs: Arrays) -> Outcome:
        jobs = self._jobs.copy()
        slots = np.zeros((len(jobs), *self._shape))
        addresses, stages = jobs[..., 0], jobs[..., 1]
        addresses[:] = slots.ctypes.data + slots.strides[0] * np.arange(len(jobs))[:, None]
        for stage, trip in enumerate(self._program.passes):
            stages[:] = stage
            _share(self._call, list(jobs.reshape(-1, jobs.shape[-1])), operands, outputs)
            with np.errstate(all="ignore"):
                for node in trip.reductions:
                    parts = slots[:, :, self._program.slots[node]]
                    parts[:] = _MERGES[node.op].reduce(parts)
        stages[:] = len(self._program.passes)
        return _share(self._call, list(jobs[0]), operands, outputs)
