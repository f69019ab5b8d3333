"""A formula, and the one place that chooses how it is run."""

import inspect
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy import ndarray

from natfit.arrays import Array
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

    def __init__(self, function: Callable[..., Any], *, elementwise: bool) -> None:
        self.function = function
        self.elementwise = elementwise
        self.parameters = tuple(
            Parameter(it.name, it.annotation.__metadata__[0])
            for it in list(inspect.signature(function).parameters.values())[1:]
            if it.kind is not it.KEYWORD_ONLY
        )
        self._plans: dict[tuple[Any, ...], Plan] = {}

    def run(self, *operands: Any, axis: int = -1, **options: Any) -> Any:
        """Compiled for arrays in main memory, portable elsewhere, and differentiable on tensors."""
        plan = None
        if type(operands[0]) is ndarray and self._plans:
            key = (self._layouts(operands, _EXAMPLE), axis)
            plan = self._plans.get(key + tuple(options.values()) if options else key)
        if plan is None:
            return self._run_anything(operands, axis, options)
        results = plan.run(operands)
        # A kernel only notices a bad row. The portable backend finds it and raises the error.
        return self.portable(operands, axis, options) if results is None else results

    def map(self, operand: Any, axis: int = -1, out: Any = None) -> Any:
        """`run`, for a formula with no checks that turns one array into another like it."""
        if out is not None:
            return self._map_into(operand, axis, out)
        if type(operand) is ndarray and self._plans:
            plan = self._plans.get((self._layouts(operands := (operand,), _EXAMPLE), axis))
            if plan is not None:
                result = plan.allocators[0]()
                plan.launch(operands, (result,))
                return result
        return self.run(operand, axis=axis)

    def portable(self, operands: Operands, axis: int, options: Options) -> Any:
        """Run as plain array code, and raise ValueError for a bad row."""
        with np.errstate(all="ignore"):
            backend = self.backend(operands, axis)
            results = backend.run(self.function, options)
        backend.raise_faults()
        return results

    def backend(self, operands: Operands, axis: int) -> Portable:
        return Portable(self.parameters, operands, self.frame(operands, axis))

    def _run_anything(self, values: Operands, axis: int, options: Options) -> Any:
        operands = self._as_arrays(values)
        if is_tensor(operands[0]):
            from natfit.kernels import tensors

            return tensors.run(self, operands, axis, options)
        plan = self._plan(operands, axis, options)
        results = None if plan is None else plan.run(operands)
        return self.portable(operands, axis, options) if results is None else results

    def _map_into(self, value: Any, axis: int, out: Array) -> Array:
        (operand,) = self._as_arrays((value,))
        check_out(out, operand, self.frame((operand,), axis).result)
        plain = None if is_tensor(out) else np.asarray(out)  # It may be of a subclass.
        plan = None if plain is None else self._plan((operand,), axis, {}, plain)
        if plan is None:
            out[...] = self.run(operand, axis=axis)
        elif overlap_unevenly(operand, out):
            self._map_into(operand.copy(), axis, out)
        else:
            plan.launch((operand,), (plain,))
        return out

    def _as_arrays(self, values: Operands) -> Operands:
        named = {it.name: value for it, value in zip(self.parameters, values, strict=True)}
        for name, role in self.parameters:
            if role in (Role.DATA, Role.TARGET, Role.INDEX) and named[name] is None:
                raise TypeError(f"{name} must hold real numbers, not None")
        arrays = zip(self.parameters, as_arrays(**named), strict=True)
        return tuple(as_indices(x, name) if role is Role.INDEX else x for (name, role), x in arrays)

    def frame(self, operands: Operands, axis: int) -> Frame:
        return frame_of(self.parameters, operands, axis, self.elementwise)

    def _plan(
        self, operands: Operands, axis: int, options: Options, out: Array = None
    ) -> Plan | None:
        """The plan for arrays laid out like these, or None if no kernel can take them."""
        if numba.config.DISABLE_JIT:
            return None
        arrays = operands if out is None else (*operands, out)
        self._layouts = layout_reader()
        key = (self._layouts(arrays, _EXAMPLE), axis, *options.values())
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
