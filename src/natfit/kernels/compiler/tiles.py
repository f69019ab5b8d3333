"""Every kernel's outer loops: on each tile of rows, per-row arithmetic alternates with passes."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count as naturals
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from natfit.kernels.compiler.graph import BOOLEAN, REDUCTIONS, Node, reachable
from natfit.kernels.compiler.instructions import INT64
from natfit.kernels.compiler.job import ALL_STAGES, ROW_VECTORS, SLOT_BYTES, TILE_ROWS, Job, Variant
from natfit.kernels.compiler.memory import BYTES, Memory, Spacing
from natfit.kernels.compiler.program import Pass, trace
from natfit.kernels.compiler.tracer import FLOAT64


class View(NamedTuple):
    """An array, or a tile of it."""

    address: Any
    dtype: np.dtype
    spacing: Spacing
    column_stride: Any
    row_stride: Any


class TileWalk:
    """Emits a kernel. A subclass says how one pass sweeps over one tile."""

    long_rows = True  # Their sums are made block by block, and carried in double precision.
    narrowing = 1  # A pass's vectors are this many times narrower than the variant's.

    def __init__(self, builder: Any, variant: Variant, job: Any, addresses: dict[int, Any]) -> None:
        self.builder = builder
        self.emit = Memory(builder, variant.lanes // self.narrowing)
        self.by_row = Memory(builder, ROW_VECTORS * variant.lanes)
        self.variant, self.program = variant, trace(variant.specialization)
        self.passes = [] if variant.unrolled_length else self.program.passes
        self.accesses = dict(variant.accesses)
        numbers = (self.emit.read(self.emit.offset(job, n, 8), INT64) for n in naturals())
        self.job = Job(*(next(numbers) for _ in Job._fields))
        self._outer_sizes = [next(numbers) for _ in range(variant.outer_dimensions)]
        self._arrays, self._outer_strides = {}, {}
        for number, access in variant.accesses:
            dtype, strides = self.program.arrays[number].dtype, [next(numbers), next(numbers)]
            if access.unit_stride is not None:  # A constant needs no register.
                strides[access.unit_stride] = INT64(dtype.itemsize)
            self._arrays[number] = View(addresses[number], dtype, access.spacing, *strides)
            self._outer_strides[number] = [next(numbers) for _ in self._outer_sizes]

    def kernel(self) -> list[Any]:
        """Returns whether a row was rejected, and the total."""
        emit, builder, passes = self.by_row, self.builder, self.passes
        self._rejected = emit.variable(emit.constant(0, BOOLEAN))
        total = emit.variable(emit.constant(0, FLOAT64))
        with emit.loop(self.job.first_tile, self.job.last_tile) as index:
            self._locate(index)
            with self.tile():
                for stage, sweep in enumerate(passes):
                    with self._in_stage(stage):
                        self._for_rows(partial(self._prepare, sweep))
                        self.emit_pass(sweep)
            with self._in_stage(len(passes)):
                self._conclude(total)
        flags = builder.bitcast(builder.load(self._rejected), ir.IntType(emit.lanes))
        rejected = builder.icmp_unsigned("!=", flags, flags.type(0))
        return [rejected, emit.reduce_lanes("sum", builder.load(total))]

    @contextmanager
    def tile(self) -> Iterator[None]:
        """Surrounds the passes over one tile."""
        yield

    def emit_pass(self, sweep: Pass) -> None:
        raise NotImplementedError

    def address(self, view: View, row: Any, column: Any) -> Any:
        start = self.emit.offset(view.address, row, view.row_stride)
        return self.emit.offset(start, column, view.column_stride)

    def slot_type(self, node: Node) -> np.dtype:
        if node.dtype == BOOLEAN:
            return np.dtype(f"i{np.dtype(self.program.specialization.working).itemsize}")
        return FLOAT64 if node.op in REDUCTIONS and self.long_rows else node.dtype

    def slot(self, node: Node, row: Any) -> Any:
        start = self.emit.offset(self._slots, self.program.slots[node] * SLOT_BYTES, self.job.width)
        return self.emit.offset(start, row, self.slot_type(node).itemsize)

    def read_slots(self, emit: Memory, node: Node, row: Any) -> Any:
        stored = self.slot_type(node)
        vector = emit.read(self.slot(node, row), emit.type(stored))
        return emit.cast(vector, stored, node.dtype)

    def _locate(self, index: Any) -> None:
        """Point `views` at a tile, and set `rows` to its height."""
        emit, builder, job = self.emit, self.builder, self.job
        block, outer = index, []
        if self._outer_sizes:
            block, rest = (op(index, job.tiles_per_run) for op in (builder.urem, builder.udiv))
            for size in self._outer_sizes:
                outer.append(builder.urem(rest, size))
                rest = builder.udiv(rest, size)
        first = builder.mul(block, job.tile_rows)
        self.rows = emit.smaller(job.tile_rows, builder.sub(job.rows, first))
        self.views = {}
        for number, array in self._arrays.items():
            address = emit.offset(array.address, first, array.row_stride)
            for position, stride in zip(outer, self._outer_strides[number], strict=True):
                address = emit.offset(address, position, stride)
            self.views[number] = array._replace(address=address)
        size = len(self.program.slots) * SLOT_BYTES
        lasting = emit.offset(
            builder.inttoptr(job.slots, BYTES), builder.mul(index, job.width), size
        )
        self._slots = builder.select(
            self._is_stage(ALL_STAGES), emit.scratch(size * TILE_ROWS), lasting
        )

    def _is_stage(self, stage: int) -> Any:
        return self.builder.icmp_signed("==", self.job.stage, INT64(stage))

    def _in_stage(self, stage: int) -> Any:
        wanted = self.builder.or_(self._is_stage(ALL_STAGES), self._is_stage(stage))
        return self.builder.if_then(wanted)

    def _for_rows(self, body: Any) -> None:
        """Emit `body(row, count, known)` over the tile's rows, a vector of them at a time."""
        emit = self.by_row
        # Values common to all rows are read once, so that LLVM hoists whatever depends on them.
        common = {
            node: emit.load(self.views[number].address, node.dtype, Spacing.REPEATED, None, None)
            for number, node in self.program.operands.items()
            if not node.along and self.views[number].spacing is Spacing.REPEATED
        }
        emit.for_vectors(0, self.rows, lambda row, count: body(row, count, dict(common)))

    def row_value(self, root: Node, row: Any, count: Any, known: dict[Node, Any]) -> Any:
        for node in reachable([root], stop=lambda it: it.op in REDUCTIONS):
            if node in known:
                continue
            if node.op in REDUCTIONS:
                known[node] = self.read_slots(self.by_row, node, row)
            elif node.op in ("length", "count"):
                known[node] = self.by_row.splat(getattr(self.job, node.op))
            elif node.op == "operand":
                address, dtype, spacing, _, stride = self.views[node.detail]
                address = self.by_row.offset(address, row, stride)
                known[node] = self.by_row.load(address, dtype, spacing, stride, count)
        return self.by_row.evaluate(root, known)

    def _prepare(self, sweep: Pass, row: Any, count: Any, known: dict[Node, Any]) -> None:
        """Fill the slots that a pass reads, and reset those that it adds to."""
        emit = self.by_row
        for node in sweep.inputs:
            if node.op not in REDUCTIONS:
                value = self.row_value(node, row, count, known)
                emit.write(self.slot(node, row), emit.cast(value, node.dtype, self.slot_type(node)))
        for node in sweep.reductions if self.long_rows else ():
            emit.write(
                self.slot(node, row), emit.constant(REDUCTIONS[node.op], self.slot_type(node))
            )

    def _conclude(self, total: Any) -> None:
        """Write each row's results. A subtotal for each tile keeps chains of additions short."""
        subtotal = self.by_row.variable(self.by_row.constant(0, FLOAT64))
        self._for_rows(partial(self.finish, subtotal))
        self.builder.store(self.builder.fadd(*map(self.builder.load, (total, subtotal))), total)

    def finish(self, total: Any, row: Any, count: Any, known: dict[Node, Any]) -> None:
        emit, builder, program = self.by_row, self.builder, self.program
        if program.total is not None:
            self.row_value(program.total, row, count, known)  # Loads what it needs into `known`.
            summed = emit.accumulate("sum", builder.load(total), program.total, known)
            emit.update(total, count, summed)
        if program.rejected is not None:
            rejected = self.row_value(program.rejected, row, count, known)
            emit.update(self._rejected, count, builder.or_(builder.load(self._rejected), rejected))
        for number, node in program.outputs.items():
            if not node.along:
                address, dtype, spacing, _, stride = self.views[number]
                value = self.row_value(node, row, count, known)
                emit.store(emit.offset(address, row, stride), value, dtype, spacing, stride, count)
