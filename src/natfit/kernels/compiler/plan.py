"""A formula made ready for arrays of one layout: its kernel, its outputs and its jobs."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from natfit.kernels import recycling
from natfit.kernels.compiler.dispatch import Route
from natfit.kernels.compiler.entry import entry_of
from natfit.kernels.compiler.geometry import choose, strides_of
from natfit.kernels.compiler.job import Arrays
from natfit.kernels.compiler.launch import launcher
from natfit.kernels.compiler.program import Program
from natfit.kernels.operands import BFLOAT16, Frame, type_name

Allocator = Callable[[], np.ndarray]


class Plan:
    """Safe only for arrays with the shapes, strides and types of those it was made for."""

    def __init__(self, program: Program, frame: Frame, operands: Arrays, out: Any) -> None:
        dtype = _result_type(frame, operands)
        lead = max(program.operands, key=lambda n: (operands[n].size, -n))
        arrays = {}
        for number in sorted(program.operands):
            x, along = operands[number], program.recipe.parameters[number].runs_along
            arrays[number] = strides_of(x.shape, x.strides, x.itemsize, frame, along)
        shapes, self._allocators = [], []
        for number, node in program.outputs.items():
            shapes.append(shape := frame.shape if node.along else frame.batch)
            own = _strides_like(operands[lead], shape, dtype.itemsize)
            strides = own if out is None else out.strides
            arrays[number] = strides_of(shape, strides, dtype.itemsize, frame, node.along)
            self._allocators.append(_allocator(shape, dtype, strides))
        geometry = choose(program, frame, arrays, lead)
        self._launch, is_one_job = launcher(geometry)
        self._total = None if program.total is None else _scalar(dtype)
        self.route = Route(self.run)
        if is_one_job and len(shapes) + (self._total is not None) == 1:
            entry, job = entry_of(geometry.variant).address, geometry.encode()
            allocate = self._allocators[0] if shapes else None
            finish = operator.itemgetter(()) if shapes == [()] else self._total
            self.route = Route(self.run, entry, job, allocate, finish)

    def run(self, operands: Arrays, outputs: Arrays = ()) -> Any:
        """The formula's results, or None if a row was faulty."""
        outputs = outputs or tuple(map(operator.call, self._allocators))
        faulty, total = self._launch(operands, outputs)
        if faulty:
            return None
        if self._total is not None:
            outputs = (self._total(total), *outputs)
        elif not outputs[0].ndim:
            outputs = (outputs[0][()], *outputs[1:])
        return outputs if len(outputs) > 1 else outputs[0]


def _scalar(dtype: np.dtype) -> Any:
    """Makes a NumPy scalar. Multiplying by one is several times as quick as the constructor."""
    if dtype.kind == "f":
        return dtype.type(1).__mul__
    return np.float32 if dtype == BFLOAT16 else dtype.type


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


def _allocator(shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...]) -> Allocator:
    small = math.prod(shape) * dtype.itemsize < recycling.SMALLEST
    if small and strides == _strides_like(None, shape, dtype.itemsize):
        return partial(np.empty, shape, dtype)
    return partial(recycling.empty, shape, dtype, strides)
