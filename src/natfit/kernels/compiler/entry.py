"""The bridge to Numba, which compiles, caches and calls each variant."""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from numba.core.registry import cpu_target
from numba.extending import intrinsic

from natfit.kernels.compiler.instructions import INT64
from natfit.kernels.compiler.job import Variant
from natfit.kernels.compiler.native import INTEGER, OBJECT, OUTCOME, Object, array_data, tuple_item
from natfit.kernels.compiler.walks import WALKS
from natfit.kernels.jit import kernel

_variants: dict[str, Variant] = {}


class Entry(NamedTuple):
    """A kernel: `(stage, slots, job, operands, outputs) -> (faulty, total)`.

    It runs every stage, or just one, on slots at the address given. It checks nothing:
    the arrays in the two tuples must have the types and layouts that the job describes.
    """

    call: Callable[..., tuple[bool, float]]
    address: int


@cache
def entry_of(variant: Variant) -> Entry:
    function, *rest = variant.recipe
    description = repr((function.__module__, function.__qualname__, rest, variant[1:]))
    label = hashlib.sha256(description.encode()).hexdigest()[:32]
    _variants[label] = variant
    signature = (INTEGER, INTEGER, Object(label), OBJECT, OBJECT)
    call = _kernel.compile(signature)
    compiled = _kernel.overloads[signature]
    return Entry(call, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@cache
def converts_float16() -> bool:
    """Whether the processor has the instructions that LLVM needs for that."""
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    return "+f16c" in features or triple.startswith(("arm64", "aarch64"))


@intrinsic
def _walk(
    typing_context: Any, stage: Any, slots: Any, job: Any, operands: Any, outputs: Any
) -> Any:
    variant = _variants[job.label]
    first_output = len(variant.recipe.parameters)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def data(number: int) -> Any:
            group, index = (
                (args[3], number) if number < first_output else (args[4], number - first_output)
            )
            return array_data(builder, tuple_item(builder, group, INT64(index)))

        addresses = {number: data(number) for number, _ in variant.accesses}
        walk = WALKS[variant.direction](
            builder, variant, args[0], args[1], array_data(builder, args[2]), addresses
        )
        return context.make_tuple(builder, OUTCOME, walk.kernel())

    return OUTCOME(stage, slots, job, operands, outputs), generate


def _call(stage: int, slots: int, job: Any, operands: Any, outputs: Any) -> Any:
    return _walk(stage, slots, job, operands, outputs)


_kernel = kernel(_call, exact=True)
