"""A formula made ready for arrays of one layout: its kernel, its outputs and its jobs."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from natfit.kernels import recycling
from natfit.kernels.compiler.entry import entry_point
from natfit.kernels.compiler.job import Arrays
from natfit.kernels.compiler.launch import launcher
from natfit.kernels.compiler.program import Program
from natfit.kernels.compiler.tiling import choose, strides_of
from natfit.kernels.operands import BFLOAT16, Domain, type_name

Allocator = Callable[[], np.ndarray]


def runner(program: Program, domain: Domain, operands: Arrays, out: Any) -> Callable[..., Any]:
    """A function of operands laid out like these, and of `out` if there is one.

    It gives the formula's results, or None if a row was rejected.
    """
    dtype = _result_type(domain, operands)
    lead = max(program.operands, key=lambda n: (operands[n].size, -n))
    arrays = {}
    for number in sorted(program.operands):
        x, along = operands[number], program.specialization.parameters[number].runs_along
        arrays[number] = strides_of(x.shape, x.strides, x.itemsize, domain, along)
    allocators, examples = [], []
    for number, node in program.outputs.items():
        shape = domain.shape if node.along else domain.batch
        strides = _strides_like(operands[lead], shape, dtype) if out is None else out.strides
        arrays[number] = strides_of(shape, strides, dtype.itemsize, domain, node.along)
        allocators.append(_allocator(shape, dtype, strides))
        examples.append(np.empty((0,) * len(shape), dtype))
    tiling = choose(program, domain, arrays, lead)
    launch = launcher(tiling, entry_point(tiling.variant, operands, tuple(examples)))
    as_scalar = np.float32 if dtype == BFLOAT16 else dtype.type

    def one_array(operands: Arrays, out: Any = None) -> Any:
        out = allocators[0]() if out is None else out
        if launch(operands, (out,)) is None:
            return None
        return out if out.ndim else out[()]

    def any_results(operands: Arrays) -> Any:
        outputs = tuple([allocate() for allocate in allocators])
        if (total := launch(operands, outputs)) is None:
            return None
        results: list[Any] = [out if out.ndim else out[()] for out in outputs]
        if program.total is not None:
            results.insert(0, as_scalar(total))
        return tuple(results) if len(results) > 1 else results[0]

    # On a short row, the general case would take longer than the kernel.
    return one_array if len(allocators) == 1 and program.total is None else any_results


def _result_type(domain: Domain, operands: Arrays) -> np.dtype:
    """An operand's own type if one fits, since that may be a bfloat16 that NumPy cannot name."""
    held = [x.dtype for x in operands if x is not None and type_name(x) == domain.result]
    return held[0] if held else np.dtype(domain.result)


def _strides_like(
    model: np.ndarray | None, shape: tuple[int, ...], dtype: np.dtype
) -> tuple[int, ...]:
    """Strides without gaps, in the order of `model`'s if it has this shape and repeats nothing."""
    order = list(range(len(shape)))[::-1]
    if (
        model is not None
        and model.shape == shape
        and not model.flags.c_contiguous
        and all(model.strides)
    ):
        order.sort(key=lambda axis: abs(model.strides[axis]))
    strides, item = [0] * len(shape), dtype.itemsize
    for axis in order:
        strides[axis], item = item, item * shape[axis]
    return tuple(strides)


def _allocator(shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...]) -> Allocator:
    small = math.prod(shape) * dtype.itemsize < recycling.SMALLEST
    if small and strides == _strides_like(None, shape, dtype):
        return partial(np.empty, shape, dtype)
    return partial(recycling.empty, shape, dtype, strides)
