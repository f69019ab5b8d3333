"""The formulas' exponential, for kernels that are written as Numba loops."""

import math
from typing import Any

from numba import types
from numba.extending import intrinsic, overload

from natfit.kernels.compiler.instructions import Arithmetic
from natfit.kernels.compiler.tracer import Tracer


def exp(x: float) -> float:
    """eˣ in the precision of `x`. In a kernel it inlines, and the loop around it vectorises."""
    return math.exp(x)


# A caller's fast-math flags would undo the rounding trick inside.
@overload(exp, jit_options={"fastmath": False, "forceinline": True})
def _overload_exp(x: Any) -> Any:
    def implementation(x: Any) -> Any:
        return _exp(x)

    return implementation if isinstance(x, types.Float) else None


@intrinsic
def _exp(typing_context: Any, x: Any) -> Any:
    xp = Tracer(x.name)
    argument = xp.operand(0, x.name, along=False, index=False)
    # The square overflows to infinity where it should, which the formulas' own need not.
    root = xp.exp(xp.minimum(0.5 * argument, xp.precision.bias / 2))

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return Arithmetic(builder, lanes=1).evaluate(root * root, {argument: args[0]})

    return x(x), generate
