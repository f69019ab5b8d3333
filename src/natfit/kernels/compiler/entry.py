"""The bridge to Numba, which compiles, caches and calls each variant."""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from natfit.kernels.compiler.job import Arrays, Variant
from natfit.kernels.compiler.memory import BYTES
from natfit.kernels.compiler.walks import WALKS
from natfit.kernels.jit import loop

# A kernel takes a job, the operands and the outputs. It returns the formula's total, or None if a
# row was rejected. It checks nothing: the arrays must be laid out as the job says.
Entry = Callable[[np.ndarray, Arrays, Arrays], float | None]

_OUTCOME = types.Tuple([types.boolean, types.float64])
_variants: dict[int, Variant] = {}


def entry_point(variant: Variant, operands: Arrays, outputs: Arrays) -> Entry:
    """The kernel for arrays of the same ranks as these."""
    groups = (types.Tuple([_numba_type(x) for x in group]) for group in (operands, outputs))
    entry: Entry = _dispatcher(variant).compile((types.int64[::1], *groups))
    return entry


@cache
def converts_float16() -> bool:
    """Whether the processor has the instructions that LLVM needs for that."""
    triple, _, features = cpu_target.target_context.codegen().magic_tuple()
    return "+f16c" in features or triple.startswith(("arm64", "aarch64"))


def _numba_type(array: np.ndarray | None) -> Any:
    """Only the size of an element is declared, since Numba has no half-precision types."""
    if array is None:
        return types.none
    return types.Array(from_dtype(np.dtype(f"u{array.itemsize}")), array.ndim, "A")


@cache
def _dispatcher(variant: Variant) -> Any:
    function, *rest = variant.specialization
    description = repr((function.__module__, function.__qualname__, rest, variant[1:]))
    label = int(hashlib.sha256(description.encode()).hexdigest()[:15], 16)
    _variants[label] = variant

    def call(job: np.ndarray, operands: Arrays, outputs: Arrays) -> float | None:
        rejected, total = _walk(label, job, operands, outputs)
        return None if rejected else total

    # Numba names a kernel's symbols and its cache files after the function.
    call.__qualname__ = f"{function.__name__}_{label:x}"
    return loop(call, exact=True)


@intrinsic(prefer_literal=True)
def _walk(typing_context: Any, label: Any, job: Any, operands: Any, outputs: Any) -> Any:
    variant = _variants[label.literal_value]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def address(kind: Any, array: Any) -> Any:
            return builder.bitcast(context.make_array(kind)(context, builder, array).data, BYTES)

        kinds = [*operands, *outputs]
        arrays = [it for group in args[2:] for it in cgutils.unpack_tuple(builder, group)]
        addresses = {n: address(kinds[n], arrays[n]) for n, _ in variant.accesses}
        walk = WALKS[variant.direction](builder, variant, address(job, args[1]), addresses)
        return context.make_tuple(builder, _OUTCOME, walk.kernel())

    return _OUTCOME(label, job, operands, outputs), generate
