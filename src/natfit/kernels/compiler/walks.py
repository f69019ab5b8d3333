"""Three ways to sweep a pass over a tile. Each formula gets all three, from the same lines."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir

from natfit.kernels.compiler.graph import REDUCTIONS, Node, reachable
from natfit.kernels.compiler.instructions import INT64, scalar_type
from natfit.kernels.compiler.job import (
    ACROSS_BLOCK,
    ALONG_BLOCK,
    TILE_VECTORS,
    VECTOR_BYTES,
    Direction,
)
from natfit.kernels.compiler.memory import Spacing
from natfit.kernels.compiler.program import Pass
from natfit.kernels.compiler.tiles import TileWalk, View

_INT64 = np.dtype(np.int64)


class _Walk(TileWalk):
    direction: Direction

    @property
    def costly_pass(self) -> Pass:
        """The first pass of several only finds a maximum or a sum."""
        return self.program.passes[:2][-1]

    def start_sums(self, trip: Pass) -> dict[Node, Any]:
        initial = {it: self.emit.constant(REDUCTIONS[it.op], it.dtype) for it in trip.reductions}
        return {node: self.emit.variable(value) for node, value in initial.items()}

    def visit(
        self,
        trip: Pass,
        inputs: dict[Node, Any],
        sums: dict[Node, Any],
        row: Any,
        column: Any,
        count: Any,
    ) -> None:
        """Do a pass's work on one vector."""
        emit, builder, known = self.emit, self.builder, dict(inputs)
        along = self.direction is Direction.ALONG

        def place(view: View) -> tuple[Any, ...]:
            return view.dtype, view.spacing, view.column_stride if along else view.row_stride, count

        for node, number in trip.loads.items():
            view = self.views[number]
            known[node] = emit.load(self.address(view, row, column), *place(view))
        for node in reachable([*trip.reductions, *trip.stores.values()]):
            if node.op == "column":
                first = emit.splat(emit.cast(column, _INT64, node.dtype))
                known[node] = builder.add(first, emit.lane_numbers(node.dtype)) if along else first
        for node, variable in sums.items():
            so_far = builder.load(variable)
            value = emit.combine(node.op, so_far, emit.evaluate(node.args[0], known))
            if along and count is not None:
                value = builder.select(emit.mask(count), value, so_far)
            builder.store(value, variable)
        for number, node in trip.stores.items():
            view = self.views[number]
            emit.store(self.address(view, row, column), emit.evaluate(node, known), *place(view))

    def address(self, view: View, row: Any, column: Any) -> Any:
        start = self.emit.offset(view.address, row, view.row_stride)
        return self.emit.offset(start, column, view.column_stride)

    def prefetch(self, numbers: Iterable[int], row: Any, column: Any) -> None:
        for view in (self.views[number] for number in numbers):
            if view.spacing is Spacing.ADJACENT:
                self.emit.prefetch(self.address(view, row, column))

    @contextmanager
    def blocks(self, size: int) -> Iterator[tuple[Any, Any]]:
        """Stretches of columns, short enough to sum in the working precision."""
        with self.emit.loop(self.job.start, self.job.stop, size) as start:
            yield start, self.emit.smaller(self.builder.add(start, INT64(size)), self.job.stop)


class Along(_Walk):
    """For long rows."""

    direction = Direction.ALONG

    def sweep(self, trip: Pass) -> None:
        emit = self.emit
        along = [number for number, node in self.program.arrays.items() if node.along]
        with self.blocks(ALONG_BLOCK * emit.lanes) as (start, stop), emit.loop(0, self.rows) as row:
            inputs = {node: emit.splat(self._read_slot(node, row)) for node in trip.inputs}
            sums = self.start_sums(trip)

            def body(column: Any, count: Any) -> None:
                if trip is self.costly_pass and count is None:
                    # The costly pass works from the cache, so the next tile can load meanwhile.
                    self.prefetch(along, self.builder.add(row, self.job.tile_rows), column)
                self.visit(trip, inputs, sums, row, column, count)

            emit.for_vectors(start, stop, body)
            for node, variable in sums.items():
                stored, slot = self.slot_type(node), self.slot(node, row)
                value = emit.reduce_lanes(node.op, self.builder.load(variable))
                so_far = emit.read(slot, scalar_type(stored))
                emit.write(
                    slot, emit.combine(node.op, so_far, emit.cast(value, node.dtype, stored))
                )

    def _read_slot(self, node: Node, row: Any) -> Any:
        stored = self.slot_type(node)
        value = self.emit.read(self.slot(node, row), scalar_type(stored))
        return self.emit.cast(value, stored, node.dtype)


class Across(_Walk):
    """For rows that lie side by side in memory, as along the first axis of a C array."""

    direction = Direction.ACROSS

    def sweep(self, trip: Pass) -> None:
        with self.blocks(ACROSS_BLOCK) as (start, stop):
            self.emit.for_vectors(0, self.rows, partial(self.descend, trip, start, stop))

    def descend(self, trip: Pass, start: Any, stop: Any, row: Any, count: Any) -> None:
        emit = self.emit
        inputs = {node: self.read_slots(node, row) for node in trip.inputs}
        sums = self.start_sums(trip)
        with emit.loop(start, stop) as column:
            self.look_ahead(trip, row, column)
            self.visit(trip, inputs, sums, row, column, count)
        for node, variable in sums.items():
            stored, slot = self.slot_type(node), self.slot(node, row)
            value = self.builder.load(variable)
            if count is not None:  # In a folded array, the lanes beyond the end are real rows.
                value = self.builder.select(
                    emit.mask(count), value, emit.constant(REDUCTIONS[node.op], node.dtype)
                )
            value = emit.cast(value, node.dtype, stored)
            if self.long_rows:
                value = emit.combine(node.op, emit.read(slot, value.type), value)
            emit.write(slot, value)

    def look_ahead(self, trip: Pass, row: Any, column: Any) -> None:
        """The hardware cannot follow so many short streams."""
        self.prefetch(trip.loads.values(), row, self.builder.add(column, INT64(ACROSS_BLOCK)))


class Packed(Across):
    """For short rows, which would leave most of a vector idle."""

    long_rows = False

    def sweep(self, trip: Pass) -> None:
        with self.emit.loop(0, self.rows, self.emit.lanes) as row:
            self.descend(trip, 0, self.job.length, row, None)

    def look_ahead(self, trip: Pass, row: Any, column: Any) -> None:
        """One cache line of the next tile for each vector of this one."""
        if trip is self.costly_pass:
            for array in self._originals.values():
                start = self.address(array, self.builder.add(row, self.job.tile_rows), 0)
                self.emit.prefetch(self.emit.offset(start, column, VECTOR_BYTES))

    @contextmanager
    def tile(self) -> Iterator[None]:
        arrays = self._originals = {
            n: self.views[n] for n, node in self.program.arrays.items() if node.along
        }
        for number, array in arrays.items():
            size = array.dtype.itemsize
            scratch = self.emit.scratch(TILE_VECTORS * self.emit.lanes * size)
            stride = self.builder.mul(self.job.width, INT64(size))
            self.views[number] = View(scratch, array.dtype, Spacing.ADJACENT, stride, size)
            if number in self.program.operands:
                self._copy(number, array, inward=True)
        yield
        for number, array in arrays.items():
            if number in self.program.outputs:
                self._copy(number, array, inward=False)

    def _copy(self, number: int, array: View, *, inward: bool) -> None:
        """Transpose between an array and its scratch space, in small blocks."""
        emit, builder, piece = self.emit, self.builder, self.accesses[number].piece
        tall = emit.lanes // 2
        whole = builder.and_(self.rows, INT64(-tall))
        last = builder.sub(self.job.length, INT64(piece))
        for start, stop, height in ((0, whole, tall), (whole, self.rows, 1)):
            with (
                emit.loop(0, self.job.length, piece) as column,
                emit.loop(start, stop, height) as row,
            ):
                left = emit.smaller(column, last)  # The last piece overlaps the one before.
                corner, packed = (self.address(it, row, left) for it in (array, self.views[number]))
                rows = [emit.offset(corner, n, array.row_stride) for n in range(height)]
                stride = self.views[number].column_stride
                columns = [emit.offset(packed, n, stride) for n in range(piece)]
                sources, targets = (rows, columns) if inward else (columns, rows)
                kind = ir.VectorType(scalar_type(array.dtype), len(targets))
                block = emit.transpose([emit.read(source, kind) for source in sources])
                for target, value in zip(targets, block, strict=True):
                    emit.write(target, value)


WALKS = {Direction.ALONG: Along, Direction.ACROSS: Across, Direction.PACKED: Packed}
