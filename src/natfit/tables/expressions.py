"""Arithmetic on columns, as a formula writes it. An expression is data, and is never run."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

# ("column", name), ("number", value), or one of `OPERATIONS` followed by its operands.
Expression: TypeAlias = tuple[Any, ...]

OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "negative": operator.neg,
    "log": np.log,
    "sqrt": np.sqrt,
}


def names_in(expression: Expression) -> list[str]:
    kind, *operands = expression
    if kind in ("column", "number"):
        return operands if kind == "column" else []
    return list(dict.fromkeys(name for operand in operands for name in names_in(operand)))


def evaluate(expression: Expression, column: Callable[[str], Any]) -> Any:
    """`column` gives the numbers under a name."""
    kind, *operands = expression
    if kind in ("column", "number"):
        return column(operands[0]) if kind == "column" else np.float64(operands[0])
    with np.errstate(all="ignore"):
        return OPERATIONS[kind](*(evaluate(operand, column) for operand in operands))


def finite_values(expression: Expression, column: Callable[[str], np.ndarray]) -> np.ndarray:
    """A gap in a column stays a gap. Any other value that is not finite is an error."""
    values = {name: column(name) for name in names_in(expression)}
    result = evaluate(expression, values.__getitem__)
    if not np.isfinite(result).all():
        undefined = ~np.isfinite(result) & ~np.isnan([*values.values()]).any(axis=0)
        if undefined.any():
            row = int(undefined.argmax())
            cells = ", ".join(f"{name} is {own[row]:g}" for name, own in values.items())
            raise ValueError(f"{spelled(expression)} is not finite in row {row}, where {cells}")
    return result


def spelled(expression: Expression, outermost: bool = True) -> str:
    kind, *operands = expression
    if kind in ("column", "number"):
        return operands[0] if kind == "column" else f"{operands[0]:g}"
    if kind in ("log", "sqrt"):
        return f"{kind}({spelled(operands[0])})"
    parts = [spelled(operand, False) for operand in operands]
    text = f"-{parts[0]}" if kind == "negative" else f" {kind} ".join(parts)
    return text if outermost else f"({text})"
