"""A formula: the maths of one kernel, as a function that any backend can run."""

import inspect
from collections.abc import Callable
from typing import Any

from natfit.kernels.operands import Domain, FormulaParameter, domain_of

Function = Callable[..., Any]
Operands = tuple[Any, ...]
Options = tuple[Any, ...]  # The values of a formula's keyword-only parameters, in order.


class Formula:
    """A function of a backend, of operands annotated with their roles, and of keyword options.

    An operand that is None is left out of the kernel. Several results come back as a tuple.
    A `shortcut` is a quicker function that compiled code tries first. It rejects any row on which
    it would lose precision, and the call is then repeated with `function`.
    """

    def __init__(
        self, function: Function, elementwise: bool, shortcut: Function | None, wide: bool = False
    ) -> None:
        self.function, self.elementwise, self.shortcut = function, elementwise, shortcut
        _, *arguments = inspect.signature(function).parameters.values()
        self.options = tuple(it.name for it in arguments if it.kind is it.KEYWORD_ONLY)
        self.parameters = tuple(
            FormulaParameter(it.name, it.annotation.__metadata__[0])
            for it in arguments
            if it.name not in self.options
        )
        self.latest_plan: Any = None  # A `KernelPlan`, which `calls.run` tries first.
        # The same formula, but its results are not rounded to half precision.
        self.wide: Formula = self if wide else Formula(function, elementwise, shortcut, wide=True)

    def domain(self, operands: Operands, axis: int | None) -> Domain:
        domain = domain_of(self.parameters, operands, None if self.elementwise else axis)
        if self is self.wide and domain.result.endswith("float16"):
            return domain._replace(result="float32")
        return domain

    def keywords(self, options: Options) -> dict[str, Any]:
        return dict(zip(self.options, options, strict=True))


def formula(function: Function, shortcut: Function | None = None) -> Formula:
    """A formula on the rows that lie along one axis."""
    return Formula(function, elementwise=False, shortcut=shortcut)


def elementwise(function: Function) -> Formula:
    """A formula for which each element is a row of its own."""
    return Formula(function, elementwise=True, shortcut=None)
