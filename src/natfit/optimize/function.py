"""The optimisers, on a function of the user's own."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from natfit.arrays import Array, like, namespace
from natfit.optimize.conjugate_gradient import ConjugateGradient, solve
from natfit.optimize.driver import Result, Step, Stopping
from natfit.optimize.natural_gradient import NaturalGradient
from natfit.optimize.optimizer import Optimizer, choose, descend

_SPARE_STEPS = 10  # In theory a solve takes a step for each unknown. Rounding calls for more.


def minimize(
    fun: Callable[[Array], tuple[Any, Array]],
    x0: Any,
    optimizer: Optimizer | str = "auto",
    hessp: Callable[[Array, Array], Array] | None = None,
    max_iter: int = 10_000,
    tol: float = 1e-8,
    callback: Callable[[Array], object] | None = None,
) -> Result:
    """Minimise a smooth function of your own with one of natfit's optimisers.

    Parameters
    ----------
    fun : callable
        `fun(x)` returns the pair (value, gradient).
    x0 : list, array or tensor
        Where to start. It may have any shape.
    optimizer : str or optimiser, default="auto"
        "momentum", "conjugate_gradient", "natural_gradient", or an instance such as `Momentum()`.
        "auto" uses conjugate gradient if `hessp` is given, and L-BFGS otherwise.
    hessp : callable, optional
        `hessp(x, v)` multiplies v by the curvature at x. Conjugate gradient expects the Hessian,
        and otherwise takes differences of gradients. Natural gradient needs the Fisher matrix.
    max_iter : int, default=10000
        The most steps to take.
    tol : float, default=1e-8
        It stops when no entry of the gradient is larger than this.
    callback : callable, optional
        It is called with x at the start, and after each step.

    Returns
    -------
    Result
        It has the best point `x`, the value `fun` there, the number of steps `nit`, `success`, a
        `message`, and a `history` with one record for each step.

    Examples
    --------
    >>> result = minimize(lambda x: ((x - 3) @ (x - 3), 2 * (x - 3)), [0.0, 1.0])
    >>> result.x.round(6), result.success
    (array([3., 3.]), True)
    """
    if max_iter < 0 or not tol >= 0:
        raise ValueError(f"max_iter and tol must not be negative, but are {max_iter} and {tol}")
    automatic = optimizer == "auto"
    rule = ConjugateGradient() if automatic and hessp is not None else choose(optimizer)
    natural = isinstance(rule, NaturalGradient) and not automatic
    if natural and hessp is None:
        raise ValueError("natural gradient needs hessp(x, v), the Fisher matrix's product with v")
    start = x0.detach() if hasattr(x0, "detach") else np.asarray(x0)
    xp = namespace(start)
    start = xp.astype(start, xp.float32 if start.dtype == xp.float32 else xp.float64, copy=True)
    problem = _Function(fun, hessp, start, natural)

    def watch(index: int, step: Step) -> None:
        if callback is not None:
            callback(xp.asarray(step.x.reshape(start.shape), copy=True))

    result = descend(problem, start.reshape(-1), rule, Stopping(max_iter, tol), watch)
    return replace(result, x=result.x.reshape(start.shape))


class _Function:
    memory = 10  # A textbook value for L-BFGS.

    def __init__(self, fun: Callable[..., Any], hessp: Any, start: Array, natural: bool) -> None:
        self._fun, self._hessp, self._shape, self._natural = fun, hessp, start.shape, natural
        self._scale = float(abs(start).max()) or 1.0
        self.rounding = float(namespace(start).finfo(start.dtype).eps)

    def evaluate(self, x: Array) -> tuple[float, Array]:
        answer = self._fun(self._shaped(x))
        if not isinstance(answer, tuple | list) or len(answer) != 2:
            raise ValueError("fun must return a pair: (value, gradient)")
        value = answer[0].item() if hasattr(answer[0], "item") else answer[0]
        return float(value), _flat(answer[1], x, "the gradient")

    def hessian_product(self, x: Array, direction: Array) -> Array:
        if self._hessp is not None:
            return _flat(self._hessp(self._shaped(x), self._shaped(direction)), x, "hessp's result")
        scale = self._scale + float(abs(x).max())
        # The cube root balances a central difference's truncation error against its rounding.
        size = self.rounding ** (1 / 3) * scale / float(abs(direction).max())
        ahead, behind = (self.evaluate(x + sign * size * direction)[1] for sign in (1, -1))
        return (ahead - behind) / (2 * size)

    def preconditioner(self, x: Array) -> Callable[[Array], Array]:
        if not self._natural:
            return _unchanged
        fisher, steps = partial(self.hessian_product, x), 2 * len(x) + _SPARE_STEPS
        return lambda v: solve(fisher, v, _unchanged, steps=steps, tol=self.rounding**0.5).x

    def distance(self, value: float, gradient: Array, gap: float) -> float:
        return float(abs(gradient).max())

    def _shaped(self, vector: Array) -> Array:
        # A copy, because the user's function may write to its argument.
        return namespace(vector).asarray(vector.reshape(self._shape), copy=True)


def _unchanged(vector: Array) -> Array:
    return vector


def _flat(values: Any, x: Array, name: str) -> Array:
    values = like(values.detach() if hasattr(values, "detach") else values, x).reshape(-1)
    if values.shape != x.shape:
        raise ValueError(f"{name} has {len(values)} entries, but x has {len(x)}")
    return namespace(x).asarray(values, copy=True)
