"""A formula, and the one place that chooses how it is run."""

import inspect
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy import ndarray

from natfit.arrays import Array
from natfit.kernels.axes import Axes, JoinedAxes
from natfit.kernels.backend import Role
from natfit.kernels.compiler.entry import converts_float16
from natfit.kernels.compiler.layouts import layout_reader
from natfit.kernels.compiler.plan import Plan
from natfit.kernels.compiler.program import Recipe, trace
from natfit.kernels.inputs import as_arrays, as_indices, is_tensor
from natfit.kernels.operands import (
    Frame,
    Parameter,
    check_out,
    frame_of,
    overlap_unevenly,
    type_name,
)
from natfit.kernels.portable import Portable

Operands = tuple[Any, ...]
Options = dict[str, Any]

_PLANS_KEPT = 256
_EXAMPLE = np.empty(0)


class Formula:
    """A function of a backend, of operands annotated with their roles, and of keyword options.

    An operand that is None is left out of the kernel. Several results come back as a tuple.
    """

    def __init__(
        self, function: Callable[..., Any], *, elementwise: bool, narrows: bool = True
    ) -> None:
        self.function, self.elementwise, self._narrows = function, elementwise, narrows
        _, *arguments = inspect.signature(function).parameters.values()
        self.options = tuple(it.name for it in arguments if it.kind is it.KEYWORD_ONLY)
        self.parameters = tuple(
            Parameter(it.name, it.annotation.__metadata__[0])
            for it in arguments
            if it.name not in self.options
        )
        self._plans: dict[tuple[Any, ...], Plan] = {}
        # The same formula, but its results are not rounded to half precision.
        self.wide: Formula = (
            Formula(function, elementwise=elementwise, narrows=False) if narrows else self
        )

    def run(self, operands: Operands, axis: Axes = -1, *options: Any) -> Any:
        """Compiled for arrays in main memory, portable elsewhere, and differentiable on tensors.

        The options come in order, since keywords would take longer than a short row does.
        """
        if type(operands[0]) is ndarray and self._plans:
            plan = self._plans.get((self._layouts(operands, _EXAMPLE), axis, options))
            if plan is not None and (results := plan.run(operands)) is not None:
                return results
        return self._run_anything(operands, axis, dict(zip(self.options, options, strict=True)))

    def run_into(self, out: Array, value: Any, axis: Axes) -> Array:
        """For a formula with no checks that turns one array into another like it."""
        (operand,) = self._as_arrays((value,))
        check_out(out, operand, self.frame((operand,), None).result)
        plan = None
        if not (is_tensor(out) or _spans_several(axis)):
            plan = self._plan((operand,), axis, {}, np.asarray(out))  # It may be of a subclass.
        if plan is None:
            out[...] = self.run((operand,), axis)
        elif overlap_unevenly(operand, out):
            self.run_into(out, operand.copy(), axis)
        else:
            plan.launch((operand,), (out,))
        return out

    def portable(self, operands: Operands, axis: int, options: Options) -> Any:
        """Run as plain array code, and raise ValueError for a bad row."""
        with np.errstate(all="ignore"):
            backend = Portable(self.parameters, operands, self.frame(operands, axis))
            results = backend.run(self.function, options)
        backend.raise_faults()
        return results

    def without_waiting(self, operands: Operands, axis: int, options: Options) -> tuple[Any, Any]:
        """The portable results, and a boolean on the device for any bad row, or else None."""
        backend = Portable(self.parameters, operands, self.frame(operands, axis))
        return backend.run(self.function, options), backend.any_fault()

    def frame(self, operands: Operands, axis: int | None) -> Frame:
        frame = frame_of(self.parameters, operands, None if self.elementwise else axis)
        if not self._narrows and frame.result.endswith("float16"):
            return frame._replace(result="float32")
        return frame

    def _run_anything(self, values: Operands, axis: Any, options: Options) -> Any:
        operands = self._as_arrays(values)
        if _spans_several(axis):
            return self._run_joined(operands, axis, options)
        if is_tensor(operands[0]):
            from natfit.kernels import tensors

            return tensors.run(self, operands, axis, options)
        plan = self._plan(operands, axis, options)
        results = None if plan is None else plan.run(operands)
        # A kernel only notices a bad row. The portable backend finds it and raises the error.
        return self.portable(operands, axis, options) if results is None else results

    def _run_joined(self, operands: Operands, axes: Axes, options: Options) -> Any:
        joined = JoinedAxes(self.frame(operands, None).shape, axes)
        pairs = zip(self.parameters, operands, strict=True)
        operands = tuple(joined.join(x) if it.runs_along else x for it, x in pairs)
        return joined.part(self.run(operands, joined.axis, *options.values()))

    def _as_arrays(self, values: Operands) -> Operands:
        named = {it.name: value for it, value in zip(self.parameters, values, strict=True)}
        for name, role in self.parameters:
            if role in (Role.DATA, Role.TARGET, Role.INDEX) and named[name] is None:
                raise TypeError(f"{name} must hold real numbers, not None")
        arrays = zip(self.parameters, as_arrays(**named), strict=True)
        return tuple(as_indices(x, name) if role is Role.INDEX else x for (name, role), x in arrays)

    def _plan(
        self, operands: Operands, axis: Any, options: Options, out: Array = None
    ) -> Plan | None:
        """The plan for arrays laid out like these, or None if no kernel can take them."""
        if numba.config.DISABLE_JIT:
            return None
        arrays = operands if out is None else (*operands, out)
        self._layouts = layout_reader()
        key = (self._layouts(arrays, _EXAMPLE), axis, tuple(options.values()))
        if (plan := self._plans.get(key)) is not None:
            return plan
        frame = self.frame(operands, axis)
        stored = tuple(None if x is None else type_name(x) for x in operands)
        if 0 in frame.shape or ("float16" in stored and not converts_float16()):
            return None
        recipe = Recipe(
            self.function,
            self.parameters,
            tuple(options.items()),
            stored,
            self.elementwise,
            frame.working,
            frame.result,
            column_type="int32" if frame.length < 2**31 else "int64",
        )
        if len(self._plans) >= _PLANS_KEPT:
            self._plans.clear()
        plan = self._plans[key] = Plan(trace(recipe), frame, operands, out)
        return plan


def formula(function: Callable[..., Any]) -> Formula:
    """A formula on the rows that lie along one axis."""
    return Formula(function, elementwise=False)


def elementwise(function: Callable[..., Any]) -> Formula:
    """A formula for which each element is a row of its own."""
    return Formula(function, elementwise=True)


def _spans_several(axis: Axes) -> bool:
    return axis is None or isinstance(axis, tuple)
