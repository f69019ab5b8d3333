"""Loops, loads and stores. Nothing here touches a byte outside the lanes that it is given."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from natfit.kernels.compiler.graph import REDUCTIONS
from natfit.kernels.compiler.instructions import INT32, INT64, Arithmetic, scalar_type

BYTES = ir.IntType(8).as_pointer()
_INT32 = np.dtype(np.int32)


class Spacing(Enum):
    """How the elements that share a vector lie in memory."""

    ADJACENT = "adjacent"
    REPEATED = "repeated"
    STRIDED = "strided"


class Memory(Arithmetic):
    """A `count` is how many leading lanes are real, or None if all are."""

    def integer(self, value: Any) -> Any:
        return INT64(value) if isinstance(value, int) else value

    def smaller(self, a: Any, b: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed("<", a, b), a, b)

    def offset(self, address: Any, index: Any, stride: Any) -> Any:
        distance = self.builder.mul(self.integer(index), self.integer(stride))
        return self.builder.gep(address, [distance])

    def variable(self, initial: Any) -> Any:
        return cgutils.alloca_once_value(self.builder, initial)

    def update(self, variable: Any, count: Any, value: Any) -> None:
        """Set the real lanes of a variable."""
        if count is not None:
            value = self.builder.select(self.mask(count), value, self.builder.load(variable))
        self.builder.store(value, variable)

    def or_neutral(self, op: str, value: Any, dtype: np.dtype, count: Any) -> Any:
        """The real lanes of `value`, and in the others what leaves a reduction as it is."""
        return self.builder.select(self.mask(count), value, self.constant(REDUCTIONS[op], dtype))

    def scratch(self, size: int) -> Any:
        """Bytes on the stack, not cleared."""
        with self.builder.goto_entry_block():
            space = self.builder.alloca(ir.ArrayType(ir.IntType(8), size))
        space.align = 64
        return self.builder.bitcast(space, BYTES)

    @contextmanager
    def loop(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Any]:
        bounds = map(self.integer, (start, stop, step))
        with cgutils.for_range_slice(self.builder, *bounds) as (index, _):
            yield index
            body = self.builder.block
        # Vectors are already several registers wide. Unrolling would only slow compilation.
        body.terminator.set_metadata("llvm.loop", self._no_unrolling())

    def for_vectors(self, start: Any, stop: Any, body: Callable[[Any, Any], None]) -> None:
        """Emit `body(index, count)` twice: for whole vectors, and for what is left over."""
        builder, whole = self.builder, self.whole_steps(start, stop, self.lanes)
        left = builder.sub(stop, whole)
        with self.loop(start, whole, self.lanes) as index:
            body(index, None)
        with builder.if_then(builder.icmp_signed(">", left, INT64(0))):
            body(whole, left)

    def whole_steps(self, start: Any, stop: Any, step: int) -> Any:
        """How far steps of a power of two get without passing `stop`."""
        distance = self.builder.sub(stop, self.integer(start))
        return self.builder.sub(stop, self.builder.and_(distance, INT64(step - 1)))

    def mask(self, count: Any) -> Any:
        limit = self.splat(self.builder.trunc(count, INT32))
        return self.builder.icmp_signed("<", self.lane_numbers(_INT32), limit)

    def read(self, address: Any, kind: Any) -> Any:
        return self.builder.load(self.builder.bitcast(address, kind.as_pointer()), align=1)

    def write(self, address: Any, value: Any) -> None:
        self.builder.store(value, self.builder.bitcast(address, value.type.as_pointer()), align=1)

    def load(self, address: Any, dtype: np.dtype, spacing: Spacing, stride: Any, count: Any) -> Any:
        vector, scalar = self.type(dtype), scalar_type(dtype)
        if spacing is Spacing.REPEATED:
            return self.splat(self.read(address, scalar))
        if spacing is Spacing.ADJACENT and count is None:
            return self.read(address, vector)
        if spacing is Spacing.ADJACENT:
            pointer = self.builder.bitcast(address, vector.as_pointer())
            name = f"masked.load.{self.suffix(dtype)}.p0"
            return self.call(name, vector, pointer, INT32(1), self.mask(count), vector(None))
        gathered = self.variable(vector(None))
        for lane, element in self._elements(address, stride, count):
            value = self.read(element, scalar)
            so_far = self.builder.load(gathered)
            self.builder.store(self.builder.insert_element(so_far, value, lane), gathered)
        return self.builder.load(gathered)

    def store(
        self, address: Any, value: Any, dtype: np.dtype, spacing: Spacing, stride: Any, count: Any
    ) -> None:
        if spacing is not Spacing.ADJACENT:
            for lane, element in self._elements(address, stride, count):
                self.write(element, self.builder.extract_element(value, lane))
        elif count is None:
            self.write(address, value)
        else:
            self._store_some(address, value, dtype, count)

    def prefetch(self, address: Any) -> None:
        """Start reading a cache line. Any address is safe."""
        self.call("prefetch.p0", ir.VoidType(), address, INT32(0), INT32(2), INT32(1))

    def _store_some(self, address: Any, value: Any, dtype: np.dtype, count: Any) -> None:
        """One store for each bit of `count`, since AMD's masked stores take dozens of cycles."""
        builder, spilled = self.builder, self.scratch(self.lanes * dtype.itemsize)
        self.write(spilled, value)
        for size in (1 << bit for bit in range(self.lanes.bit_length())):
            with builder.if_then(cgutils.is_true(builder, builder.and_(count, INT64(size)))):
                start = builder.and_(count, INT64(-2 * size))
                kind = ir.VectorType(scalar_type(dtype), size)
                piece = self.read(self.offset(spilled, start, dtype.itemsize), kind)
                self.write(self.offset(address, start, dtype.itemsize), piece)

    def _elements(self, address: Any, stride: Any, count: Any) -> Iterator[tuple[Any, Any]]:
        """Each real lane with its address: unrolled for a whole vector, else in a loop."""
        if count is None:
            yield from ((INT32(n), self.offset(address, n, stride)) for n in range(self.lanes))
        else:
            with self.loop(0, count) as lane:
                yield lane, self.offset(address, lane, stride)

    def _no_unrolling(self) -> Any:
        module = self.builder.module
        # LLVM requires a loop's description to begin with a reference to itself.
        description = ir.MDValue(module, [], name=str(len(module.metadata)))
        description.operands = (description, module.add_metadata(["llvm.loop.unroll.disable"]))
        return description
