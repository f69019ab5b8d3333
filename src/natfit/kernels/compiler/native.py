"""What kernels need and Numba lacks: Python objects by address, and atomics."""

import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import NativeValue, box, intrinsic, models, register_model, unbox

from natfit.kernels.compiler.instructions import INT64, Arithmetic
from natfit.kernels.compiler.memory import BYTES

_X86 = platform.machine().lower() in ("x86_64", "amd64")
SPINS = 4096 if _X86 else 1 << 17  # Turns of a waiting loop that take about 100 µs.
FIRST_ITEM = tuple.__basicsize__ // 8  # The word at which a tuple's items begin.


class Object(types.Opaque):
    """A Python object, passed as it is. One kernel then serves arrays of any rank and flags.

    The label tells Numba's cache which variant of a kernel is meant.
    """

    def __init__(self, label: str) -> None:
        self.label = label
        super().__init__(f"Object({label})")


register_model(Object)(models.OpaqueModel)

OBJECT, INTEGER, CELLS = Object(""), types.int64, types.int64[::1]
OUTCOME = types.Tuple([types.boolean, types.float64])  # Whether a row was faulty, and the total.


@unbox(Object)
def _unbox(kind: Any, value: Any, context: Any) -> Any:
    return NativeValue(context.builder.bitcast(value, BYTES))


@box(Object)
def _box(kind: Any, value: Any, context: Any) -> Any:
    return context.builder.bitcast(value, context.pyapi.pyobj)


def array_data(builder: Any, array: Any) -> Any:
    """NumPy's ABI puts an array's data pointer straight after the header that all objects have."""
    return _field(builder, array, INT64(object.__basicsize__), BYTES)


def tuple_item(builder: Any, items: Any, index: Any) -> Any:
    """As CPython's PyTuple_GET_ITEM."""
    offset = builder.add(INT64(tuple.__basicsize__), builder.mul(index, INT64(tuple.__itemsize__)))
    return _field(builder, items, offset, BYTES)


def _field(builder: Any, base: Any, offset: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(base, [offset]), kind.as_pointer()))


def _primitive(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(context, builder, *arguments)` callable from a kernel."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            result = emit(
                context, builder, *cgutils.unpack_tuple(builder, args[0], len(signature.args))
            )
            return context.get_dummy_value() if result is None else result

        def typer(typing_context: Any, *args: Any) -> Any:
            return signature.return_type(types.StarArgTuple.from_types(signature.args)), generate

        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return decorate


def _cell(context: Any, builder: Any, cells: Any, index: Any) -> Any:
    return builder.gep(context.make_array(CELLS)(context, builder, cells).data, [index])


@_primitive(INTEGER(OBJECT))
def address(context: Any, builder: Any, value: Any) -> Any:
    return builder.ptrtoint(value, INT64)


@_primitive(OBJECT(INTEGER))
def as_object(context: Any, builder: Any, address: Any) -> Any:
    """A kernel that returns it hands over a reference."""
    return builder.inttoptr(address, BYTES)


@_primitive(INTEGER(OBJECT))
def length(context: Any, builder: Any, items: Any) -> Any:
    return _field(builder, items, INT64(object.__basicsize__), INT64)


@_primitive(INTEGER(INTEGER, INTEGER))
def word(context: Any, builder: Any, words: Any, index: Any) -> Any:
    return builder.load(builder.gep(builder.inttoptr(words, INT64.as_pointer()), [index]))


@_primitive(INTEGER(INTEGER, INTEGER, INTEGER))
def put(context: Any, builder: Any, words: Any, index: Any, value: Any) -> Any:
    """Returns the next index."""
    builder.store(value, builder.gep(builder.inttoptr(words, INT64.as_pointer()), [index]))
    return builder.add(index, INT64(1))


@_primitive(INTEGER(INTEGER))
def on_stack(context: Any, builder: Any, count: Any) -> Any:
    """The address of `count` words, which last until the calling kernel returns."""
    return builder.ptrtoint(builder.alloca(INT64, count), INT64)


@_primitive(OUTCOME(*[INTEGER] * 6))
def call(context: Any, builder: Any, entry: Any, *args: Any) -> Any:
    """Call the kernel at an address, with the addresses of its objects."""
    kinds = (INTEGER, INTEGER, OBJECT, OBJECT, OBJECT)
    function = builder.inttoptr(
        entry, context.call_conv.get_function_type(OUTCOME, kinds).as_pointer()
    )
    values = (*args[:2], *(builder.inttoptr(it, BYTES) for it in args[2:]))
    return context.call_conv.call_function(builder, function, OUTCOME, kinds, values)[1]


@_primitive(INTEGER(CELLS, INTEGER))
def peek(context: Any, builder: Any, cells: Any, index: Any) -> Any:
    return builder.load_atomic(_cell(context, builder, cells, index), "seq_cst", 8)


@_primitive(INTEGER(CELLS, INTEGER, INTEGER))
def swap(context: Any, builder: Any, cells: Any, index: Any, value: Any) -> Any:
    """Returns the old value."""
    return builder.atomic_rmw("xchg", _cell(context, builder, cells, index), value, "seq_cst")


@_primitive(INTEGER(CELLS, INTEGER))
def decrement(context: Any, builder: Any, cells: Any, index: Any) -> Any:
    """Returns the new value."""
    old = builder.atomic_rmw("sub", _cell(context, builder, cells, index), INT64(1), "seq_cst")
    return builder.sub(old, INT64(1))


@intrinsic
def pause(typing_context: Any) -> Any:
    """Leave a shared core to its other thread for a moment."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        if _X86:
            Arithmetic(builder, 1).call("x86.sse2.pause", ir.VoidType())
        return context.get_dummy_value()

    return types.none(), generate
