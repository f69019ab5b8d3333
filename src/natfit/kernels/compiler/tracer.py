"""The backend that records a formula, with the elementary functions spelled out."""

import math

import numpy as np

from natfit.kernels.backend import Backend, Value
from natfit.kernels.compiler.graph import Node, as_node, node
from natfit.kernels.logarithm import log_ratio
from natfit.kernels.precision import EPSILONS, LN2, PRECISIONS

INT64, FLOAT64 = np.dtype(np.int64), np.dtype(np.float64)


class Tracer(Backend):
    def __init__(self, working: str, column_type: str = "int32") -> None:
        self.precision = PRECISIONS[working]
        self.real = np.dtype(working)
        self.length = node("length", INT64)
        self.uniform = 1 / self.length.astype(self.real)
        self.count = node("count", INT64).astype(self.real)
        self.rejections: list[Node] = []
        self._integer = np.dtype(f"i{self.real.itemsize}")
        self._column_type = np.promote_types(column_type, self._integer)
        self._epsilons: dict[Node, float] = {}

    def operand(self, position: int, stored: str, *, along: bool, index: bool) -> Node:
        """Read an operand that is `stored` in any type, as a float or as an index."""
        dtype = np.dtype({"bfloat16": "uint16", "bool": "uint8"}.get(stored, stored))
        value = node("operand", dtype, detail=position, along=along)
        if stored == "bfloat16":
            value = (value.astype(np.int32) << 16).view(np.float32)
        elif stored == "bool":
            value = self.where(value == 0, value, 1)
        value = value.astype(INT64 if index else self.real)
        self._epsilons[value] = EPSILONS.get(stored, 0.0)
        return value

    def stored_as(self, value: Node, stored: str) -> Node:
        if stored == "float64":
            return value.astype(FLOAT64)
        single = value.astype(np.float32)
        if stored != "bfloat16":
            return single.astype(stored)
        bits = single.view(np.int32)
        to_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
        return self.where(single == single, to_even, 0x7FC0).astype(np.uint16)

    def where(self, condition: Value, chosen: Value, otherwise: Value) -> Value:
        dtype = next((x.dtype for x in (chosen, otherwise) if isinstance(x, Node)), self.real)
        return node("where", dtype, condition, as_node(chosen, dtype), as_node(otherwise, dtype))

    def fma(self, a: Value, b: Value, c: Value) -> Value:
        return node("fmuladd", self.real, *(as_node(x, self.real) for x in (a, b, c)))

    def cross_difference(self, a: Value, b: Value, c: Value, d: Value) -> Value:
        rounded = c * d  # Kahan's method.
        return node("fma", self.real, a, b, -rounded) - node("fma", self.real, c, d, -rounded)

    def exp(self, x: Value) -> Value:
        """eˣ = 2ⁿ·eʳ with |r| ≤ ½ ln 2."""
        digits, bias = self.precision.digits, self.precision.bias
        # 2ⁿ is built too large and eʳ too small, so that their product underflows gradually.
        spare = digits + 2
        x = self.maximum(x, -(bias + spare) * LN2)
        # Adding this rounds to a whole number, and leaves 2ⁿ's exponent in the lowest bits.
        rounder = 1.5 * 2**digits + bias + spare
        rounded = self.fma(x, 1 / LN2, rounder)
        n, r = rounded - rounder, x
        for part in self.precision.ln2:
            r = self.fma(n, -part, r)
        series = [term * 2.0**-spare for term in (1.0, *self.precision.exp)]
        return self.polynomial(series, r) * self.from_bits(self.bits(rounded) << digits)

    def log(self, x: Value) -> Value:
        scale = self.where(x < 1, self.precision.lift, 0.125)
        inside = self.where(x < math.inf, log_ratio(self, x * scale, scale), x)
        return self.where(x == 0, -math.inf, inside)

    def log1p(self, x: Value) -> Value:
        return log_ratio(self, 1 + x, as_node(1.0, self.real), x)

    def xlogy(self, p: Value, q: Value, *, q_may_rule_out: bool) -> Value:
        lift = as_node(self.precision.lift, self.real)
        log = log_ratio(self, self.fma(q, lift, self.precision.smallest), lift)
        return p * (self.where((q == 0) & (p > 0), -math.inf, log) if q_may_rule_out else log)

    def bits(self, x: Value) -> Value:
        return x.view(self._integer)

    def from_bits(self, bits: Value) -> Value:
        return bits.view(self.real)

    def high_word(self, integer: Value) -> Value:
        high = integer >> 8 * (integer.dtype.itemsize - 4)  # AVX2 cannot convert 64-bit integers.
        return high.astype(np.int32).astype(self.real)

    def sum(self, x: Value) -> Value:
        return node("sum", x.dtype, x)

    def max(self, x: Value) -> Value:
        return node("max", x.dtype, x)

    def min(self, x: Value) -> Value:
        return node("min", x.dtype, x)

    def one_hot(self, index: Value) -> Value:
        # A visit's first column, and each lane's distance from it, which is a constant.
        first, lane = (node(op, self._column_type, along=True) for op in ("column", "lane"))
        return lane == index.astype(self._column_type) - first

    def keep(self, x: Value) -> Value:
        return node("keep", x.dtype, x)

    def per_row(self, x: Value) -> Value:
        return x

    def total(self, x: Value, divisor: Value = None) -> Value:
        wide = x.astype(FLOAT64)
        if divisor is not None:
            wide = wide * (1 / divisor.astype(FLOAT64))
        return node("total", FLOAT64, wide)

    def reject(self, rejected: Value, operand: Value, message: str, shown: Value) -> None:
        # The kernel only notices a fault. The portable backend then finds and describes it.
        self.rejections.append(rejected)

    def epsilon(self, operand: Value) -> float:
        return self._epsilons[operand]
