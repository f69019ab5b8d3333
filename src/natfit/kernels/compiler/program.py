"""A traced formula, cut into passes over a row."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, NamedTuple

from natfit.kernels.backend import Role
from natfit.kernels.compiler.graph import REDUCTIONS, Node, reachable
from natfit.kernels.compiler.tracer import Tracer
from natfit.kernels.operands import FormulaParameter


class Specialization(NamedTuple):
    """Everything that decides a program."""

    function: Callable[..., Any]
    parameters: tuple[FormulaParameter, ...]
    options: tuple[tuple[str, Any], ...]
    stored: tuple[str | None, ...]  # Each operand's type, or None if it is absent.
    elementwise: bool
    working: str
    result: str
    column_type: str


class Pass(NamedTuple):
    """One pass along a row. Arrays are numbered with the operands first, then the outputs."""

    inputs: list[Node]  # Values of the whole row, computed before the pass.
    loads: dict[Node, int]
    stores: dict[int, Node]
    reductions: list[Node]

    @property
    def arrays(self) -> set[int]:
        return {*self.loads.values(), *self.stores}


@dataclass
class Program:
    specialization: Specialization
    passes: list[Pass]
    operands: dict[int, Node]  # Those that are read.
    outputs: dict[int, Node]
    total: Node | None  # Each row's share of it.
    rejected: Node | None
    slots: dict[Node, int]  # Where each row's values wait between passes.

    @property
    def arrays(self) -> dict[int, Node]:
        return self.operands | self.outputs

    @property
    def indices(self) -> list[int]:
        return [n for n in self.operands if self.specialization.parameters[n].role is Role.INDEX]


@cache
def trace(specialization: Specialization) -> Program:
    tracer = Tracer(specialization.working, specialization.column_type)
    results = specialization.function(
        tracer, *_operands(tracer, specialization), **dict(specialization.options)
    )
    results = results if isinstance(results, tuple) else (results,)
    totals = [result.args[0] for result in results if result.op == "total"]
    arrays = [tracer.stored_as(result, specialization.result) for result in results[len(totals) :]]
    outputs = dict(enumerate(arrays, start=len(specialization.parameters)))
    nodes = reachable([*arrays, *totals, *tracer.rejections])
    passes = _cut(nodes, {number: it for number, it in outputs.items() if it.along})
    waiting = dict.fromkeys(it for sweep in passes for it in (*sweep.inputs, *sweep.reductions))
    return Program(
        specialization,
        passes,
        operands={it.detail: it for it in nodes if it.op == "operand"},
        outputs=outputs,
        total=totals[0] if totals else None,
        rejected=reduce(operator.or_, tracer.rejections) if tracer.rejections else None,
        slots={it: slot for slot, it in enumerate(waiting)},
    )


def _operands(tracer: Tracer, specialization: Specialization) -> list[Node | None]:
    return [
        tracer.operand(
            position,
            stored,
            along=parameter.runs_along and not specialization.elementwise,
            index=parameter.role is Role.INDEX,
        )
        if stored
        else None
        for position, (parameter, stored) in enumerate(
            zip(specialization.parameters, specialization.stored, strict=True)
        )
    ]


def _cut(nodes: list[Node], outputs: dict[int, Node]) -> list[Pass]:
    """Do each reduction as early as it can be done, and write the outputs last."""
    reductions = [it for it in nodes if it.op in REDUCTIONS]
    count = max([it.stage for it in reductions] + [it.stage + 1 for it in outputs.values()] + [0])
    homes = {
        it: number
        for it, (number, output) in zip(
            (it for it in nodes if it.op == "keep"), outputs.items(), strict=False
        )
        if output.dtype == it.dtype
    }
    return [
        _pass(
            [it for it in reductions if it.stage == stage + 1],
            outputs
            if stage == count - 1
            else {n: it for it, n in homes.items() if it.stage == stage},
            {it: number for it, number in homes.items() if it.stage < stage},
        )
        for stage in range(count)
    ]


def _pass(reductions: list[Node], stores: dict[int, Node], parked: dict[Node, int]) -> Pass:
    roots = [*(it.args[0] for it in reductions), *stores.values()]
    nodes = reachable(roots, stop=lambda it: it in parked or not it.along)
    inputs = [it for it in nodes if not it.along and not _is_constant(it)]
    loads = {it: it.detail for it in nodes if it.along and it.op == "operand"}
    loads |= {it: parked[it] for it in nodes if it in parked}
    return Pass(inputs, loads, stores, reductions)


def _is_constant(root: Node) -> bool:
    return all(it.op == "constant" for it in reachable([root]) if not it.args)
