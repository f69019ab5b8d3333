"""A formula made ready for arrays of one layout: its kernel, its outputs and its jobs."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from natfit.kernels import recycling
from natfit.kernels.compiler.geometry import choose, strides_of
from natfit.kernels.compiler.job import Arrays
from natfit.kernels.compiler.launch import launcher
from natfit.kernels.compiler.program import Program
from natfit.kernels.operands import BFLOAT16, Frame, type_name


class Plan:
    """Safe only for arrays with the shapes, strides and types of those it was made for.

    `run(operands)` gives the formula's results, or None if a row was faulty.
    """

    def __init__(self, program: Program, frame: Frame, operands: Arrays, out: Any) -> None:
        dtype = _result_type(frame, operands)
        lead = max(program.operands, key=lambda n: (operands[n].size, -n))
        arrays = {}
        for number in sorted(program.operands):
            x, along = operands[number], program.recipe.parameters[number].runs_along
            arrays[number] = strides_of(x.shape, x.strides, x.itemsize, frame, along)
        shapes, self.allocators = [], []
        for number, node in program.outputs.items():
            shapes.append(shape := frame.shape if node.along else frame.batch)
            strides = (
                _strides_like(operands[lead], shape, dtype.itemsize) if out is None else out.strides
            )
            arrays[number] = strides_of(shape, strides, dtype.itemsize, frame, node.along)
            self.allocators.append(_allocator(shape, dtype, strides))
        self.launch = launcher(choose(program, frame, arrays, lead))
        self._has_total = program.total is not None
        self._scalar = np.float32 if dtype == BFLOAT16 else dtype.type
        # On a few numbers the call is all overhead, so the usual cases have short cuts.
        self.run = self._run
        if not shapes:
            self.run = self._run_for_total
        elif len(shapes) == 1 and shapes[0] and not self._has_total:
            self.run = self._run_for_array

    def _run(self, operands: Arrays) -> Any:
        outputs = tuple(map(operator.call, self.allocators))
        faulty, total = self.launch(operands, outputs)
        if faulty:
            return None
        if self._has_total:
            return self._scalar(total), *outputs
        results = outputs if outputs[0].ndim else (outputs[0][()], *outputs[1:])
        return results if len(results) > 1 else results[0]

    def _run_for_array(self, operands: Arrays) -> Any:
        output = self.allocators[0]()
        return None if self.launch(operands, (output,))[0] else output

    def _run_for_total(self, operands: Arrays) -> Any:
        faulty, total = self.launch(operands, ())
        return None if faulty else self._scalar(total)


def _result_type(frame: Frame, operands: Arrays) -> np.dtype:
    """An operand's own type if one fits, since that may be a bfloat16 that NumPy cannot name."""
    held = [x.dtype for x in operands if x is not None and type_name(x) == frame.result]
    return held[0] if held else np.dtype(frame.result)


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
    small = math.prod(shape) * dtype.itemsize < recycling.SMALLEST
    if small and strides == _strides_like(None, shape, dtype.itemsize):
        return partial(np.empty, shape, dtype)
    return partial(recycling.empty, shape, dtype, strides)
