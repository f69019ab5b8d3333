"""Formulas run as plain array code, wherever the arrays live."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace

from natfit.arrays import Array, to_numpy
from natfit.kernels.backend import Backend, Role, Value
from natfit.kernels.formula import Formula, Operands, Options
from natfit.kernels.operands import Domain, FormulaParameter, place, type_name
from natfit.kernels.precision import EPSILONS, PRECISIONS


def run(formula: Formula, operands: Operands, axis: int, options: Options) -> Any:
    """Raises ValueError for a rejected row, and names it."""
    with np.errstate(all="ignore"):
        backend = Portable(formula.parameters, operands, formula.domain(operands, axis))
        results = backend.run(formula.function, formula.keywords(options))
    backend.raise_if_rejected()
    return results


def run_without_waiting(
    formula: Formula, operands: Operands, axis: int, options: Options
) -> tuple[Any, Any]:
    """The results, and a boolean on the device for any rejected row, or None if none can be."""
    backend = Portable(formula.parameters, operands, formula.domain(operands, axis))
    return backend.run(formula.function, formula.keywords(options)), backend.any_rejected()


class _Check(NamedTuple):
    rejected: Array
    name: str
    message: str
    shown: Array


class Portable(Backend):
    """Only `raise_if_rejected` waits for the device, so `torch.compile` can fuse the rest."""

    def __init__(
        self, parameters: Sequence[FormulaParameter], operands: Sequence[Array], domain: Domain
    ):
        self.precision = PRECISIONS[domain.working]
        self.length, self.uniform = domain.length, 1 / max(domain.length, 1)
        self._domain = domain
        self._xp = xp = array_namespace(operands[0])
        self._device = operands[0].device
        self._real = getattr(xp, domain.working)
        self._integer = xp.int32 if domain.working == "float32" else xp.int64
        self._given = list(zip(parameters, operands, strict=True))
        self._operands = [None if x is None else self._align(it, x) for it, x in self._given]
        self._checks: list[_Check] = []
        self.count = self._array(math.prod(domain.batch))

    def run(self, function: Callable[..., Any], options: dict[str, Any]) -> Any:
        results = function(self, *self._operands, **options)
        return (
            tuple(map(self._result, results))
            if isinstance(results, tuple)
            else self._result(results)
        )

    def any_rejected(self) -> Array | None:
        """A boolean that is still on the device, or None if there was nothing to check."""
        found = [self._xp.any(check.rejected) for check in self._checks]
        return self._xp.any(self._xp.stack(found)) if found else None

    def raise_if_rejected(self) -> None:
        if not self.any_rejected():
            return
        check = next(check for check in self._checks if self._xp.any(check.rejected))
        found = (to_numpy(self.per_row(x)) for x in (check.rejected, check.shown))
        rejected, shown = np.broadcast_arrays(*found)
        first = tuple(map(int, np.argwhere(rejected)[0]))
        noun = "entry" if self._domain.axis is None else "row"
        complaint = check.message.format(shown[first].item())
        raise ValueError(f"{place(noun, first, check.name)} {complaint}")

    def where(self, condition: Value, chosen: Value, otherwise: Value) -> Value:
        return self._xp.where(condition, self._array(chosen), self._array(otherwise))

    def fma(self, a: Value, b: Value, c: Value) -> Value:
        return a * b + c

    def cross_difference(self, a: Value, b: Value, c: Value, d: Value) -> Value:
        (first, first_rest), (second, second_rest) = self._product(a, b), self._product(c, d)
        return first - second + (first_rest - second_rest)

    def exp(self, x: Value) -> Value:
        return self._xp.exp(x)

    def log(self, x: Value) -> Value:
        return self._xp.log(x)

    def log1p(self, x: Value) -> Value:
        return self._xp.log1p(x)

    def xlogy(self, p: Value, q: Value, *, q_may_rule_out: bool) -> Value:
        return p * self.log(self.where(p == 0, 1.0, q))

    def bits(self, x: Value) -> Value:
        return self._array(x).view(self._integer)

    def from_bits(self, bits: Value) -> Value:
        return bits.view(self._real)

    def high_word(self, integer: Value) -> Value:
        return self._xp.astype(integer >> 8 * (integer.itemsize - 4), self._real)

    def sum(self, x: Value) -> Value:
        return self._xp.sum(self._whole(x), axis=self._domain.axis, keepdims=True)

    def max(self, x: Value) -> Value:
        if self.length == 0:
            return self.sum(x) - math.inf
        return self._xp.max(x, axis=self._domain.axis, keepdims=True)

    def min(self, x: Value) -> Value:
        if self.length == 0:
            return self.sum(x) + math.inf
        return self._xp.min(x, axis=self._domain.axis, keepdims=True)

    def one_hot(self, index: Value) -> Value:
        shape = tuple(self.length if axis == self._domain.axis else 1 for axis in range(index.ndim))
        return index == self._xp.reshape(self._xp.arange(self.length, device=self._device), shape)

    def keep(self, x: Value) -> Value:
        return x

    def per_row(self, x: Value) -> Value:
        return x if self._domain.axis is None else self._xp.squeeze(x, axis=self._domain.axis)

    def total(self, x: Value, divisor: Value = None) -> Value:
        total = self._xp.sum(x)
        return total if divisor is None else total / self._xp.reshape(divisor, ())

    def reject(self, rejected: Value, operand: Value, message: str, shown: Value) -> None:
        self._checks.append(_Check(rejected, self._origin(operand)[0].name, message, shown))

    def epsilon(self, operand: Value) -> float:
        return EPSILONS.get(type_name(self._origin(operand)[1]), 0.0)

    def _product(self, a: Value, b: Value) -> tuple[Value, Value]:
        """a·b, rounded, and what rounding took. Dekker's halves of the digits multiply exactly.

        A GPU's compiler would fuse a bare a·b into each sum that uses it, and so skip the rounding
        that is being corrected. Clearing the product's last bit keeps it from that.
        """
        rounded = self._truncated(a * b, 1)
        a_high, b_high = (self._truncated(x, (self.precision.digits + 2) // 2) for x in (a, b))
        a_low, b_low = a - a_high, b - b_high
        return rounded, a_high * b_high - rounded + a_high * b_low + a_low * b_high + a_low * b_low

    def _truncated(self, x: Value, bits: int) -> Value:
        return self.from_bits(self.bits(x) & -(1 << bits))

    def _result(self, value: Array) -> Array:
        dtype = getattr(self._xp, self._domain.result, self._real)  # NumPy has no bfloat16.
        return self._xp.astype(value, dtype, copy=False)[()]

    def _origin(self, operand: Array) -> tuple[FormulaParameter, Array]:
        return next(it for it, x in zip(self._given, self._operands, strict=True) if x is operand)

    def _array(self, value: Value) -> Array:
        if isinstance(value, (int, float)):
            return self._xp.full((), value, dtype=self._real, device=self._device)
        return value

    def _whole(self, x: Array) -> Array:
        """`x` with its rows at full length, if they were to be broadcast."""
        shape = [self.length if axis == self._domain.axis else n for axis, n in enumerate(x.shape)]
        return self._xp.broadcast_to(x, tuple(shape))

    def _align(self, parameter: FormulaParameter, operand: Array) -> Array:
        """`operand` in the working type, with a dimension for each of the domain's."""
        xp, axis = self._xp, self._domain.axis
        if isinstance(operand, np.ndarray) and type_name(operand) == "bfloat16":
            operand = (operand.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
        dtype = xp.int64 if parameter.role is Role.INDEX else self._real
        shape = [1] * (len(self._domain.shape) - operand.ndim) + list(operand.shape)
        if axis is not None and not parameter.runs_along:
            shape = [*shape[1 : axis + 1], 1, *shape[axis + 1 :]]
        return xp.reshape(xp.astype(operand, dtype, copy=False), tuple(shape))
