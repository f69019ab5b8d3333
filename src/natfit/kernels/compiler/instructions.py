"""The LLVM instructions for a graph's arithmetic, on vectors of any width."""

from collections.abc import Sequence
from functools import partial, reduce
from itertools import zip_longest
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from natfit.kernels.compiler.graph import Node

INT32, INT64 = ir.IntType(32), ir.IntType(64)
_FLOATS = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}
_ON_FLOATS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "neg": "fneg"}
_ON_INTEGERS = {"add": "add", "sub": "sub", "and": "and_", "or": "or_", "shl": "shl", "shr": "ashr"}
_INTRINSICS = {"abs": "fabs", "fma": "fma", "fmuladd": "fmuladd"}


def scalar_type(dtype: np.dtype) -> Any:
    if dtype.kind == "f":
        return _FLOATS[dtype.itemsize]
    return ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)


class Arithmetic:
    """No instruction carries a fast-math flag, so a formula rounds exactly as it is written."""

    def __init__(self, builder: Any, lanes: int) -> None:
        self.builder = builder
        self.lanes = lanes

    def type(self, dtype: np.dtype) -> Any:
        scalar = scalar_type(dtype)
        return ir.VectorType(scalar, self.lanes) if self.lanes > 1 else scalar

    def constant(self, value: Any, dtype: np.dtype) -> Any:
        return self.splat(scalar_type(dtype)(float(value) if dtype.kind == "f" else value))

    def splat(self, scalar: Any) -> Any:
        if self.lanes == 1:
            return scalar
        lone = self.builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, INT32(0))
        return self.builder.shuffle_vector(lone, lone, ir.VectorType(INT32, self.lanes)(None))

    def shuffle(self, first: Any, second: Any, picks: Any) -> Any:
        mask = ir.VectorType(INT32, len(picks))(list(picks))
        return self.builder.shuffle_vector(first, second, mask)

    def join(self, vectors: list[Any]) -> Any:
        """Vectors of one width, laid end to end."""
        width = sum(it.type.count for it in vectors)
        while len(vectors) > 1:
            both = range(2 * vectors[0].type.count)
            pairs = zip_longest(vectors[::2], vectors[1::2], fillvalue=vectors[0])
            vectors = [self.shuffle(a, b, both) for a, b in pairs]
        return self.pick(vectors[0], range(width))

    def pick(self, vector: Any, lanes: Sequence[int]) -> Any:
        return self.shuffle(vector, vector, lanes)

    def parts(self, vector: Any, width: int) -> list[Any]:
        return [self.pick(vector, range(n, n + width)) for n in range(0, vector.type.count, width)]

    def transpose(self, vectors: list[Any]) -> list[Any]:
        """Transpose each of the squares that lie side by side in 2ⁿ vectors, by n riffles."""
        side, width = len(vectors), vectors[0].type.count
        half = side // 2
        low = [n - n % side + n % side // 2 + n % 2 * width for n in range(width)]
        for _ in range(half.bit_length()):
            vectors = [
                self.shuffle(a, b, [lane + shift for lane in low])
                for a, b in zip(vectors[:half], vectors[half:], strict=True)
                for shift in (0, half)
            ]
        return vectors

    def lane_numbers(self, dtype: np.dtype) -> Any:
        return self.type(dtype)(list(range(self.lanes)))

    def evaluate(self, node: Node, known: dict[Node, Any]) -> Any:
        """The value of `node`, given those of its leaves. Adds to `known` as it goes."""
        if node not in known:
            known[node] = self._apply(node, [self.evaluate(arg, known) for arg in node.args])
        return known[node]

    def combine(self, op: str, so_far: Any, value: Any) -> Any:
        """One step of a reduction."""
        if op == "sum":
            return self.builder.fadd(so_far, value)
        better = self.builder.fcmp_ordered(">" if op == "max" else "<", value, so_far)
        return self.builder.select(better, value, so_far)

    def accumulate(self, op: str, so_far: Any, term: Node, known: dict[Node, Any]) -> Any:
        """Reduce `term` into `so_far`, which may be narrower. Narrow sums spare registers."""
        width, combine = so_far.type.count, partial(self.combine, op)
        if op != "sum" or term.op != "mul":
            return combine(so_far, reduce(combine, self.parts(self.evaluate(term, known), width)))
        left, right = (self.parts(self.evaluate(it, known), width) for it in term.args)
        pairs = list(zip(left, right, strict=True))
        name = f"fmuladd.{Arithmetic(self.builder, width).suffix(term.dtype)}"
        apart = len(pairs) > 2  # A long chain of additions would be slower and less exact.
        total = self.builder.fmul(*pairs.pop()) if apart else so_far
        for a, b in pairs:
            total = self.call(name, so_far.type, a, b, total)
        return combine(so_far, total) if apart else total

    def reduce_lanes(self, op: str, vector: Any) -> Any:
        while (width := vector.type.count) > 1:
            vector = self.combine(op, *self.parts(vector, width // 2))
        return self.builder.extract_element(vector, INT32(0))

    def cast(self, value: Any, old: np.dtype, new: np.dtype) -> Any:
        signed = old.kind in "ib"  # True is all ones, as a vector comparison leaves it.
        if new.kind == "b":
            return self.builder.icmp_signed("<", value, value.type(None))
        if old.kind != "f" and new.kind == "f":
            name = "sitofp" if signed else "uitofp"
        elif old.itemsize == new.itemsize:
            return value
        elif old.itemsize > new.itemsize:
            name = "fptrunc" if old.kind == "f" else "trunc"
        else:
            name = "fpext" if old.kind == "f" else "sext" if signed else "zext"
        vector = isinstance(value.type, ir.VectorType)
        return getattr(self.builder, name)(value, self.type(new) if vector else scalar_type(new))

    def call(self, name: str, returned: Any, *args: Any) -> Any:
        signature = ir.FunctionType(returned, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}")
        return self.builder.call(function, args)

    def suffix(self, dtype: np.dtype) -> str:
        """How the name of an intrinsic spells the type it works on."""
        element = f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
        return f"v{self.lanes}{element}" if self.lanes > 1 else element

    def _apply(self, node: Node, args: list[Any]) -> Any:
        builder, op, dtype = self.builder, node.op, node.dtype
        match op:
            case "constant":
                return self.constant(node.detail, dtype)
            case "keep":
                return args[0]
            case "where":
                return builder.select(*args)
            case "view":
                return builder.bitcast(args[0], self.type(dtype))
            case "cast":
                return self.cast(args[0], node.args[0].dtype, dtype)
            case "<" | "<=" | ">" | ">=" | "==":
                floats = node.args[0].dtype.kind == "f"
                return (builder.fcmp_ordered if floats else builder.icmp_signed)(op, *args)
            case _ if op in _INTRINSICS:
                return self.call(f"{_INTRINSICS[op]}.{self.suffix(dtype)}", args[0].type, *args)
        return getattr(builder, (_ON_FLOATS if dtype.kind == "f" else _ON_INTEGERS)[op])(*args)
