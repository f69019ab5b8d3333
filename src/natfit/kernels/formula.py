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
from natfit.kernels.compiler import dispatch
from natfit.kernels.compiler.dispatch import CONSTANTS, Route, key_of
from natfit.kernels.compiler.entry import converts_float16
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

Function = Callable[..., Any]
Operands = tuple[Any, ...]
Options = dict[str, Any]

_ROUTES_KEPT = 256


class Formula:
    """A function of a backend, of operands annotated with their roles, and of keyword options.

    An operand that is None is left out of the kernel. Several results come back as a tuple.
    A `shortcut` is a quicker function for the compiler, which rejects the rows that it would spoil.
    """

    def __init__(
        self, function: Function, elementwise: bool, shortcut: Function | None, wide: bool = False
    ) -> None:
        self.function, self.elementwise, self._shortcut = function, elementwise, shortcut
        _, *arguments = inspect.signature(function).parameters.values()
        self.options = tuple(it.name for it in arguments if it.kind is it.KEYWORD_ONLY)
        self.parameters = tuple(
            Parameter(it.name, it.annotation.__metadata__[0])
            for it in arguments
            if it.name not in self.options
        )
        self._routes: dict[Any, Route] = {}
        # The same formula, but its results are not rounded to half precision.
        self.wide: Formula = self if wide else Formula(function, elementwise, shortcut, wide=True)

    def run(self, operands: Operands, axis: Axes = -1, *options: Any) -> Any:
        """Compiled for arrays in main memory, portable elsewhere, and differentiable on tensors.

        The options come in order, since keywords would take longer than a short row does.
        """
        if type(operands[0]) is ndarray and self._routes:
            results = dispatch.run(self._routes, operands, axis, options, CONSTANTS)
            if results is None:
                return self._run_carefully(operands, axis, self._named(options))
            if results is not NotImplemented:
                return results
        return self._run_anything(operands, axis, self._named(options))

    def run_into(self, out: Array, value: Any, axis: Axes) -> Array:
        """For a formula with no checks that turns one array into another like it."""
        (operand,) = self._as_arrays((value,))
        check_out(out, operand, self.frame((operand,), None).result)
        if isinstance(out, ndarray) and overlap_unevenly(operand, out):
            operand = operand.copy()
        route = None
        if not (is_tensor(out) or _spans_several(axis)):
            # `out` may be of a subclass.
            route = self._route(self.function, (operand,), axis, {}, np.asarray(out))
        if route is None:
            out[...] = self.run((operand,), axis)
        else:
            route.run((operand,), (out,))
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
        if self is self.wide and frame.result.endswith("float16"):
            return frame._replace(result="float32")
        return frame

    def _run_anything(self, values: Operands, axis: Any, options: Options) -> Any:
        operands = self._as_arrays(values)
        if _spans_several(axis):
            return self._run_joined(operands, axis, options)
        if is_tensor(operands[0]):
            from natfit.kernels import tensors

            return tensors.run(self, operands, axis, options)
        results = self._run_compiled(self._shortcut or self.function, operands, axis, options)
        return self._run_carefully(operands, axis, options) if results is None else results

    def _run_carefully(self, operands: Operands, axis: Any, options: Options) -> Any:
        """A kernel only notices a bad row. The portable backend finds it and raises the error."""
        results = self._shortcut and self._run_compiled(self.function, operands, axis, options)
        return self.portable(operands, axis, options) if results is None else results

    def _run_compiled(
        self, function: Function, operands: Operands, axis: int, options: Options
    ) -> Any:
        route = self._route(function, operands, axis, options)
        return None if route is None else route.run(operands)

    def _run_joined(self, operands: Operands, axes: Axes, options: Options) -> Any:
        joined = JoinedAxes(self.frame(operands, None).shape, axes)
        pairs = zip(self.parameters, operands, strict=True)
        operands = tuple(joined.join(x) if it.runs_along else x for it, x in pairs)
        return joined.part(self.run(operands, joined.axis, *options.values()))

    def _named(self, options: tuple[Any, ...]) -> Options:
        return dict(zip(self.options, options, strict=True))

    def _as_arrays(self, values: Operands) -> Operands:
        named = {it.name: value for it, value in zip(self.parameters, values, strict=True)}
        for name, role in self.parameters:
            if role in (Role.DATA, Role.TARGET, Role.INDEX) and named[name] is None:
                raise TypeError(f"{name} must hold real numbers, not None")
        arrays = zip(self.parameters, as_arrays(**named), strict=True)
        return tuple(as_indices(x, name) if role is Role.INDEX else x for (name, role), x in arrays)

    def _route(
        self, function: Function, operands: Operands, axis: Any, options: Options, out: Array = None
    ) -> Route | None:
        """The route for arrays laid out like these, or None if no kernel can take them."""
        if numba.config.DISABLE_JIT:
            return None
        key = key_of(operands if out is None else (*operands, out), axis, tuple(options.values()))
        if self._shortcut and function is self.function:
            key = (key, "careful")
        if (route := self._routes.get(key)) is not None:
            return route
        frame = self.frame(operands, axis)
        stored = tuple(None if x is None else type_name(x) for x in operands)
        if 0 in frame.shape or ("float16" in stored and not converts_float16()):
            return None
        recipe = Recipe(
            function,
            self.parameters,
            tuple(options.items()),
            stored,
            self.elementwise,
            frame.working,
            frame.result,
            column_type="int32" if frame.length < 2**31 else "int64",
        )
        if len(self._routes) >= _ROUTES_KEPT:
            self._routes.clear()
        route = self._routes[key] = Plan(trace(recipe), frame, operands, out).route
        return route


def formula(function: Function, shortcut: Function | None = None) -> Formula:
    """A formula on the rows that lie along one axis."""
    return Formula(function, elementwise=False, shortcut=shortcut)


def elementwise(function: Function) -> Formula:
    """A formula for which each element is a row of its own."""
    return Formula(function, elementwise=True, shortcut=None)


def _spans_several(axis: Axes) -> bool:
    return axis is None or isinstance(axis, (tuple, list))
