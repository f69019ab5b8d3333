"""The bridge to Numba, which compiles, caches and calls each variant."""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.core.registry import cpu_target
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from natfit.kernels.compiler.job import Variant
from natfit.kernels.compiler.memory import BYTES, Memory
from natfit.kernels.compiler.program import trace
from natfit.kernels.compiler.walks import WALKS
from natfit.kernels.jit import kernel

_variants: dict[str, Variant] = {}


@cache
def entry_point(variant: Variant) -> Callable[..., Any]:
    """`call(job, operands, outputs) -> (faulty, *totals)`.

    The call checks nothing: the arrays must have the types and layouts that `job` describes.
    """
    function, *rest = variant.recipe
    description = repr((function.__module__, function.__qualname__, rest, variant[1:]))
    label = hashlib.sha256(description.encode()).hexdigest()[:32]
    _variants[label] = variant
    sizes = (len(variant.recipe.parameters), len(trace(variant.recipe).outputs))
    return _call.compile((_Object(label), *(types.Tuple([_Object("")] * n) for n in sizes)))


@cache
def converts_float16() -> bool:
    """Whether the processor has the instructions that LLVM needs for that."""
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    return "+f16c" in features or triple.startswith(("arm64", "aarch64"))


class _Object(types.Opaque):
    """A Python object, passed as it is. One kernel then serves arrays of any rank and flags.

    The label of the job's type tells Numba's cache which variant is meant.
    """

    def __init__(self, label: str) -> None:
        self.label = label
        super().__init__(f"Object({label})")


register_model(_Object)(models.OpaqueModel)


@unbox(_Object)
def _unbox(kind: Any, value: Any, context: Any) -> Any:
    return NativeValue(context.builder.bitcast(value, BYTES))


@intrinsic
def _walk(typing_context: Any, job: Any, operands: Any, outputs: Any) -> Any:
    variant = _variants[job.label]
    returned = types.Tuple([types.boolean, *(types.float64 for _ in trace(variant.recipe).totals)])

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        emit = Memory(builder, variant.lanes)

        def data(array: Any) -> Any:
            # NumPy's ABI puts an array's data pointer straight after the header of any object.
            return emit.read(emit.offset(array, 1, object.__basicsize__), BYTES)

        arrays = [
            builder.extract_value(group, position)
            for group, kind in zip(args[1:], (operands, outputs), strict=True)
            for position in range(len(kind))
        ]
        addresses = {number: data(arrays[number]) for number, _ in variant.accesses}
        walk = WALKS[variant.direction](builder, variant, data(args[0]), addresses)
        return context.make_tuple(builder, returned, walk.kernel())

    return returned(job, operands, outputs), generate


def _call(job: Any, operands: Any, outputs: Any) -> Any:
    return _walk(job, operands, outputs)


_call = kernel(_call, exact=True)
