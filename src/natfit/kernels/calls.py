"""The way in: runs a formula on whatever the caller has, by the route that suits it."""

from typing import Any

import numpy as np
from numpy import ndarray

from natfit.arrays import Array
from natfit.kernels import compiled
from natfit.kernels.axes import Axes, JoinedAxes
from natfit.kernels.backend import Role
from natfit.kernels.formula import Formula, Operands, Options
from natfit.kernels.inputs import as_arrays, as_indices, is_tensor
from natfit.kernels.operands import check_out, overlap_unevenly


def run(formula: Formula, values: Operands, axis: Any = -1, options: Options = ()) -> Any:
    """Compiled for arrays in main memory, portable elsewhere, and differentiable on tensors.

    The options come in order, since keywords would take longer than a short row does.
    """
    if type(values[0]) is not ndarray:
        return _convert_and_run(formula, values, axis, options)
    # Arrays laid out like those of an earlier call have passed that call's checks. Hashing their
    # layout takes longer than a short row does, so it is first compared with the latest.
    plan = formula.latest_plan
    if plan and axis is plan.axis and options == plan.options:
        for position, kind, dtype, shape, strides in plan.layouts:
            x = values[position]
            if type(x) is not kind or (
                x is not None and (x.dtype is not dtype or x.shape != shape or x.strides != strides)
            ):
                plan = None
                break
    else:
        plan = None
    if plan is None:
        plan = formula.latest_plan = compiled.known_plan(formula, values, axis, options)
        if plan is None:
            return _convert_and_run(formula, values, axis, options)
    results = plan.run(values)
    return compiled.run_again(formula, values, axis, options) if results is None else results


def _convert_and_run(formula: Formula, values: Operands, axis: Any, options: Options) -> Any:
    operands = _as_operands(formula, values)
    if _spans_several(axis):
        joined = JoinedAxes(formula.domain(operands, None).shape, axis)
        pairs = zip(formula.parameters, operands, strict=True)
        operands = tuple(joined.join(x) if it.runs_along else x for it, x in pairs)
        return joined.part(run(formula, operands, joined.axis, options))
    if is_tensor(operands[0]):
        from natfit.kernels import derivatives, tensors  # noqa: F401  The first fills in the rules.

        return tensors.run(formula, operands, axis, options)
    return compiled.run(formula, operands, axis, options)


def run_into(out: Array, formula: Formula, value: Any, axis: Axes) -> Array:
    """As `run`, for a formula with no checks that turns one array into another like it."""
    (operand,) = _as_operands(formula, (value,))
    check_out(out, operand, formula.domain((operand,), None).result)
    if isinstance(out, ndarray) and overlap_unevenly(operand, out):
        operand = operand.copy()
    is_direct = not (is_tensor(out) or _spans_several(axis))
    if is_direct and (plan := compiled.plan_for(formula, (operand,), axis, (), np.asarray(out))):
        plan.run((operand,), out)
    else:
        out[...] = run(formula, (operand,), axis)
    return out


def _as_operands(formula: Formula, values: Operands) -> Operands:
    named = {it.name: value for it, value in zip(formula.parameters, values, strict=True)}
    for name, role in formula.parameters:
        if role in (Role.DATA, Role.TARGET, Role.INDEX) and named[name] is None:
            raise TypeError(f"{name} must hold real numbers, not None")
    arrays = zip(formula.parameters, as_arrays(**named), strict=True)
    return tuple(as_indices(x, name) if role is Role.INDEX else x for (name, role), x in arrays)


def _spans_several(axis: Axes) -> bool:
    return axis is None or isinstance(axis, (tuple, list))
