"""Four ways to work through a tile. Each formula gets them all, from the same lines."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from natfit.kernels.compiler.graph import REDUCTIONS, Node, reachable
from natfit.kernels.compiler.instructions import INT64, Arithmetic, scalar_type
from natfit.kernels.compiler.job import (
    ACROSS_BLOCK,
    ALONG_BLOCK,
    FOLDED_VECTORS,
    TILE_VECTORS,
    VECTOR_BYTES,
    Direction,
)
from natfit.kernels.compiler.memory import Memory, Spacing
from natfit.kernels.compiler.program import Pass
from natfit.kernels.compiler.tiles import TileWalk, View

_INT64 = np.dtype(np.int64)
_LIGHT_PASS = 8  # Operations on each vector. An exponential alone has more.


class _Registers(NamedTuple):
    """What a pass holds in registers while it moves along one row, or one vector of rows."""

    sweep: Pass
    first: Any
    inputs: dict[Node, Any]
    sums: dict[Node, Any]


class _Walk(TileWalk):
    along: bool

    @property
    def costly_pass(self) -> Pass:
        """The first pass of several only finds a maximum or a sum."""
        return self.program.passes[:2][-1]

    def start_sums(self, sweep: Pass) -> dict[Node, Any]:
        initial = {it: self.emit.constant(REDUCTIONS[it.op], it.dtype) for it in sweep.reductions}
        return {node: self.emit.variable(value) for node, value in initial.items()}

    def visit(self, rows: _Registers, column: Any, count: Any, vectors: int = 1) -> None:
        """Do a pass's work on a few vectors, whose instructions then interleave."""
        emit, sweep = self.emit, rows.sweep
        wide = Memory(self.builder, vectors * emit.lanes)
        memory, pieces = (wide, 1) if self.along else (emit, vectors)
        columns = [self.builder.add(column, INT64(n)) for n in range(pieces)]
        known = {node: emit.join([value] * vectors) for node, value in rows.inputs.items()}
        lanes = [n if self.along else n // emit.lanes for n in range(wide.lanes)]
        known |= _columns(wide, sweep, column, lanes)

        def places(number: int) -> Iterator[tuple[Any, ...]]:
            view = self.views[number]
            stride = view.column_stride if self.along else view.row_stride
            for it in columns:
                yield self.address(view, rows.first, it), view.dtype, view.spacing, stride, count

        for node, number in sweep.loads.items():
            known[node] = emit.join([memory.load(*place) for place in places(number)])
        for node, variable in rows.sums.items():
            so_far, term = self.builder.load(variable), node.args[0]
            if self.along and count is not None:
                real = wide.or_neutral(node.op, wide.evaluate(term, known), term.dtype, count)
                value = reduce(partial(emit.combine, node.op), emit.parts(real, emit.lanes), so_far)
            else:
                value = wide.accumulate(node.op, so_far, term, known)
            self.builder.store(value, variable)
        for number, node in sweep.stores.items():
            values = emit.parts(wide.evaluate(node, known), memory.lanes)
            for (address, *place), value in zip(places(number), values, strict=True):
                memory.store(address, value, *place)

    def prefetch(self, numbers: Iterable[int], row: Any, column: Any) -> None:
        for view in (self.views[number] for number in numbers):
            if view.spacing is Spacing.ADJACENT:
                self.emit.prefetch(self.address(view, row, column))

    @contextmanager
    def blocks(self, size: Any) -> Iterator[tuple[Any, Any]]:
        """Stretches of columns, short enough to sum in the working precision."""
        with self.emit.loop(self.job.start, self.job.stop, size) as start:
            stop = self.builder.add(start, self.emit.integer(size))
            yield start, self.emit.smaller(stop, self.job.stop)


class Along(_Walk):
    """For long rows."""

    along = True
    narrowing = 2  # Narrow sums need fewer registers.

    def emit_pass(self, sweep: Pass) -> None:
        emit, step = self.emit, 2 * self.variant.lanes
        along = [number for number, node in self.program.arrays.items() if node.along]
        columns = self.blocks(ALONG_BLOCK * self.variant.lanes)
        with columns as (start, stop), emit.loop(0, self.rows) as row:
            inputs = {node: emit.splat(self._read_slot(node, row)) for node in sweep.inputs}
            rows = _Registers(sweep, row, inputs, self.start_sums(sweep))
            whole = emit.whole_steps(start, stop, step)
            with emit.loop(start, whole, step) as column:
                if sweep is self.costly_pass:
                    # The costly pass works from the cache, so the next tile can load meanwhile.
                    for it in (column, self.builder.add(column, INT64(step // 2))):
                        self.prefetch(along, self.builder.add(row, self.job.tile_rows), it)
                self.visit(rows, column, None, vectors=step // emit.lanes)
            with emit.loop(whole, stop, step // 2) as column:
                count = emit.smaller(self.builder.sub(stop, column), INT64(step // 2))
                self.visit(rows, column, count, vectors=self.narrowing)
            for node, variable in rows.sums.items():
                stored, slot = self.slot_type(node), self.slot(node, row)
                value = emit.reduce_lanes(node.op, self.builder.load(variable))
                value = emit.cast(value, node.dtype, stored)
                emit.write(slot, emit.combine(node.op, emit.read(slot, value.type), value))

    def _read_slot(self, node: Node, row: Any) -> Any:
        stored = self.slot_type(node)
        value = self.emit.read(self.slot(node, row), scalar_type(stored))
        return self.emit.cast(value, stored, node.dtype)


class Across(_Walk):
    """For rows that lie side by side in memory, as along the first axis of a C array."""

    along = False

    def emit_pass(self, sweep: Pass) -> None:
        with self.blocks(self._block(sweep)) as (start, stop):
            self.emit.for_vectors(0, self.rows, partial(self.descend, sweep, start, stop))

    def descend(self, sweep: Pass, start: Any, stop: Any, row: Any, count: Any) -> None:
        emit = self.emit
        inputs = {node: self.read_slots(emit, node, row) for node in sweep.inputs}
        rows = _Registers(sweep, row, inputs, self.start_sums(sweep))
        whole = start
        if count is None:
            whole = emit.whole_steps(start, stop, 2)
            with emit.loop(start, whole, 2) as column:
                for it in (column, self.builder.add(column, INT64(1))):
                    self.look_ahead(sweep, row, it)
                self.visit(rows, column, None, vectors=2)
        with emit.loop(whole, stop) as column:
            self.visit(rows, column, count)
        for node, variable in rows.sums.items():
            stored, slot = self.slot_type(node), self.slot(node, row)
            value = self.builder.load(variable)
            if count is not None:  # In a folded array, the lanes beyond the end are real rows.
                value = emit.or_neutral(node.op, value, node.dtype, count)
            value = emit.cast(value, node.dtype, stored)
            if self.long_rows:
                value = emit.combine(node.op, emit.read(slot, value.type), value)
            emit.write(slot, value)

    def look_ahead(self, sweep: Pass, row: Any, column: Any) -> None:
        """The hardware cannot follow so many short streams."""
        self.prefetch(sweep.arrays, row, self.builder.add(column, self._block(sweep)))

    def _block(self, sweep: Pass) -> Any:
        """In a wide array each column is a stream of its own, and too many at once are slow."""
        is_wide = self.builder.icmp_signed(">", self.rows, INT64(FOLDED_VECTORS * self.emit.lanes))
        few = ACROSS_BLOCK if len(sweep.arrays) == 1 else ACROSS_BLOCK // 2
        return self.builder.select(is_wide, INT64(few), INT64(ACROSS_BLOCK))


class Packed(Across):
    """For short rows, which would leave most of a vector idle."""

    long_rows = False

    def emit_pass(self, sweep: Pass) -> None:
        with self.emit.loop(0, self.rows, self.emit.lanes) as row:
            self.descend(sweep, 0, self.job.length, row, None)

    def look_ahead(self, sweep: Pass, row: Any, column: Any) -> None:
        if sweep is self.costly_pass and not self._is_light:
            for array in self._originals.values():
                self._ask_ahead(array, row, column)

    def _ask_ahead(self, array: View, row: Any, column: Any) -> None:
        """One cache line of the next tile for each vector of this one."""
        start = self.address(array, self.builder.add(row, self.job.tile_rows), 0)
        self.emit.prefetch(self.emit.offset(start, column, VECTOR_BYTES))

    @cached_property
    def _is_light(self) -> bool:
        """Whether the passes end too soon to fetch the next tile, so that the copies must."""
        sweep = self.costly_pass
        roots = [*(it.args[0] for it in sweep.reductions), *sweep.stores.values()]
        steps = reachable(roots, stop=lambda it: not it.along)
        return sum(it.along for it in steps) <= _LIGHT_PASS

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
        emit, packed, length = self.emit, self.views[number], self.job.length
        whole = emit.whole_steps(0, self.rows, emit.lanes)
        move = self._pack if inward else self._unpack
        for start, stop, height, piece in (
            (0, whole, emit.lanes, self.accesses[number].piece),
            (whole, self.rows, 1, 1),
        ):
            with emit.loop(start, stop, height) as row, emit.loop(0, length, piece) as column:
                # The last piece overlaps the one before.
                left = emit.smaller(column, self.builder.sub(length, INT64(piece)))
                corner, top = self.address(array, row, left), self.address(packed, row, left)
                rows = [emit.offset(corner, n, array.row_stride) for n in range(height)]
                columns = [emit.offset(top, n, packed.column_stride) for n in range(piece)]
                for n in range(piece if height > 1 and self._is_light else 0):
                    self._ask_ahead(array, row, self.builder.add(left, INT64(n)))
                move(rows, columns, scalar_type(array.dtype))

    def _pack(self, rows: list[Any], columns: list[Any], scalar: Any) -> None:
        emit, piece = self.emit, len(columns)
        values = [emit.read(row, ir.VectorType(scalar, piece)) for row in rows]
        squares = [emit.join(values[n::piece]) for n in range(piece)]
        for column, value in zip(columns, emit.transpose(squares), strict=True):
            emit.write(column, value)

    def _unpack(self, rows: list[Any], columns: list[Any], scalar: Any) -> None:
        emit, piece = self.emit, len(columns)
        values = [emit.read(column, ir.VectorType(scalar, len(rows))) for column in columns]
        for n, squares in enumerate(emit.transpose(values)):
            for row, value in zip(rows[n::piece], emit.parts(squares, piece), strict=True):
                emit.write(row, value)


class Unrolled(TileWalk):
    """For rows so short that they stay in registers, and need neither passes nor slots."""

    def finish(self, total: Any, row: Any, count: Any, known: dict[Node, Any]) -> None:
        emit, program = self.by_row, self.program
        columns: list[dict[Node, Any]] = [{} for _ in range(self.variant.unrolled_length)]
        for number, node in program.operands.items():
            if node.along:
                for values, value in zip(columns, self._load(number, row, count), strict=True):
                    values[node] = value
        for sweep in program.passes:
            inputs = {node: self.row_value(node, row, count, known) for node in sweep.inputs}
            for column, values in enumerate(columns):
                values |= inputs | _columns(emit, sweep, INT64(0), [column] * emit.lanes)
            for node in sweep.reductions:
                known[node] = emit.evaluate(node.args[0], columns[0])
                for values in columns[1:]:
                    known[node] = emit.accumulate(node.op, known[node], node.args[0], values)
        for number, node in program.outputs.items():
            if node.along:
                self._store(number, row, count, [emit.evaluate(node, it) for it in columns])
        super().finish(total, row, count, known)

    def _load(self, number: int, row: Any, count: Any) -> list[Any]:
        memory, places = self._places(number, row, count)
        piece = self.accesses[number].piece
        return [
            memory.pick(block, range(column, memory.lanes, piece))
            for block in (memory.load(*place) for place in places)
            for column in range(piece)
        ]

    def _store(self, number: int, row: Any, count: Any, columns: list[Any]) -> None:
        memory, places = self._places(number, row, count)
        piece, lanes = self.accesses[number].piece, self.by_row.lanes
        order = [column * lanes + lane for lane in range(lanes) for column in range(piece)]
        for n, (address, *place) in enumerate(places):
            memory.store(address, memory.pick(memory.join(columns[n : n + piece]), order), *place)

    def _places(self, number: int, row: Any, count: Any) -> tuple[Memory, list[tuple[Any, ...]]]:
        """Rows without gaps move as one block. Others move a column at a time."""
        view, piece = self.views[number], self.accesses[number].piece
        count = None if count is None else self.builder.mul(count, INT64(piece))
        return Memory(self.builder, self.by_row.lanes * piece), [
            (self.address(view, row, column), view.dtype, view.spacing, view.row_stride, count)
            for column in range(0, self.variant.unrolled_length, piece)
        ]


def _columns(emit: Arithmetic, sweep: Pass, first: Any, lanes: list[int]) -> dict[Node, Any]:
    """The values that tell each lane which column it holds."""
    known = {}
    for node in reachable([*sweep.reductions, *sweep.stores.values()]):
        if node.op == "column":
            known[node] = emit.splat(emit.cast(first, _INT64, node.dtype))
        elif node.op == "lane":
            known[node] = emit.type(node.dtype)(lanes)
    return known


WALKS = {
    Direction.ALONG: Along,
    Direction.ACROSS: Across,
    Direction.PACKED: Packed,
    Direction.UNROLLED: Unrolled,
}
