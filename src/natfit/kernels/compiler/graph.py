"""Expressions that are recorded instead of computed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

BOOLEAN = np.dtype(bool)
REDUCTIONS = {"sum": 0.0, "max": -np.inf, "min": np.inf}  # With the value that each starts from.


def _operator(op: str, *, reflected: bool = False, test: bool = False) -> Callable[..., Any]:
    def method(self: "Node", other: Any) -> "Node":
        args = (self, as_node(other, self.dtype))
        return node(op, BOOLEAN if test else self.dtype, *(args[::-1] if reflected else args))

    return method


@dataclass(frozen=True, eq=False)
class Node:
    """One operation. Equal expressions are one object, so nothing is computed twice.

    `==` records a comparison. Look nodes up in dictionaries, never in lists.
    """

    op: str
    dtype: np.dtype
    args: tuple["Node", ...]
    detail: Any  # A constant's value, or an operand's position.
    along: bool  # Whether it varies along a row.
    stage: int  # How many passes over the row must end before it is known.

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", reflected=True)
    __and__, __or__ = _operator("and"), _operator("or")
    __lshift__, __rshift__ = _operator("shl"), _operator("shr")
    __lt__, __gt__ = _operator("<", test=True), _operator(">", test=True)
    __le__, __ge__ = _operator("<=", test=True), _operator(">=", test=True)
    __eq__ = _operator("==", test=True)
    __hash__ = object.__hash__

    def __neg__(self) -> "Node":
        return node("neg", self.dtype, self)

    def __abs__(self) -> "Node":
        return node("abs", self.dtype, self)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on its data; use `where`")

    def astype(self, dtype: Any) -> "Node":
        return self if self.dtype == dtype else node("cast", np.dtype(dtype), self)

    def view(self, dtype: Any) -> "Node":
        return node("view", np.dtype(dtype), self)


_nodes: dict[Any, Node] = {}


def node(op: str, dtype: np.dtype, *args: Node, detail: Any = None, along: bool = False) -> Node:
    stage = max((arg.stage for arg in args), default=0) + (op in REDUCTIONS)
    along = op not in REDUCTIONS and (along or any(arg.along for arg in args))
    key = (op, dtype, tuple(map(id, args)), detail, along)
    return _nodes.setdefault(key, Node(op, dtype, args, detail, along, stage))


def as_node(value: Any, dtype: np.dtype) -> Node:
    """A number takes the type of whatever it meets."""
    return value if isinstance(value, Node) else node("constant", dtype, detail=value)


def reachable(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """`roots` and what they are computed from, without looking behind a node that says `stop`."""
    seen: dict[Node, None] = {}
    pending = list(roots)
    while pending:
        current = pending.pop()
        if current not in seen:
            seen[current] = None
            pending.extend(() if stop and stop(current) else current.args)
    return list(seen)
