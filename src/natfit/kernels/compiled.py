"""Formulas on NumPy arrays, by compiled kernels. A plan is made once for each layout."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numba
from numpy import ndarray

from natfit.kernels import portable
from natfit.kernels.compiler.entry import converts_float16
from natfit.kernels.compiler.plan import runner
from natfit.kernels.compiler.program import Specialization, trace
from natfit.kernels.formula import Formula, Operands, Options
from natfit.kernels.operands import type_name

# Making a plan again takes a fraction of a millisecond. Keeping one takes a few kilobytes.
_MOST_PLANS = 2048


@dataclass(frozen=True, slots=True)
class KernelPlan:
    """How to run a formula on one layout. On any other, `run` would stray out of bounds."""

    run: Callable[..., Any]
    axis: Any
    options: Options
    layouts: list[tuple[Any, ...]]  # Each operand's position, class, dtype, shape and strides.


_plans: dict[Any, KernelPlan] = {}


def run(formula: Formula, operands: Operands, axis: int, options: Options) -> Any:
    plan = plan_for(formula, operands, axis, options)
    results = plan and plan.run(operands)
    return run_again(formula, operands, axis, options) if results is None else results


def run_again(formula: Formula, operands: Operands, axis: int, options: Options) -> Any:
    """After a kernel has rejected a row. Only the portable backend can say which, and why."""
    if formula.shortcut:
        return run(_without_shortcut(formula), operands, axis, options)
    return portable.run(formula, operands, axis, options)


def known_plan(
    formula: Formula, arrays: Operands, axis: Any, options: Options, new: Any = None
) -> KernelPlan | None:
    """The plan for arrays of these types, shapes and strides. A `new` one is kept if none is."""
    key: Any = (formula, axis, options)
    for x in arrays:
        key = (key, x.dtype, x.shape, x.strides) if type(x) is ndarray else (key, x is None)
    try:
        return _plans.setdefault(key, new) if new else _plans.get(key)
    except TypeError:  # A list of axes has no hash.
        return None


def plan_for(
    formula: Formula, operands: Operands, axis: Any, options: Options, out: ndarray | None = None
) -> KernelPlan | None:
    """None if no kernel can take these arrays. Raises ValueError if they do not fit together."""
    if numba.config.DISABLE_JIT:
        return None
    arrays = operands if out is None else (*operands, out)
    if plan := known_plan(formula, arrays, axis, options):
        return plan
    domain = formula.domain(operands, axis)
    stored = tuple(None if x is None else type_name(x) for x in operands)
    if 0 in domain.shape or ("float16" in stored and not converts_float16()):
        return None
    specialization = Specialization(
        formula.shortcut or formula.function,
        formula.parameters,
        tuple(formula.keywords(options).items()),
        stored,
        formula.elementwise,
        domain.working,
        domain.result,
        column_type="int32" if domain.length < 2**31 else "int64",
    )
    if len(_plans) >= _MOST_PLANS:
        _plans.clear()
    layouts = [
        (n, type(x), *(getattr(x, name, None) for name in ("dtype", "shape", "strides")))
        for n, x in enumerate(operands)
    ]
    plan = KernelPlan(runner(trace(specialization), domain, operands, out), axis, options, layouts)
    return known_plan(formula, arrays, axis, options, plan)


@cache
def _without_shortcut(formula: Formula) -> Formula:
    return Formula(formula.function, formula.elementwise, None, wide=formula is formula.wide)
