"""Elementary functions that inline into a kernel and vectorise."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload


def exp(x: float) -> float:
    """e to the power x."""
    return math.exp(x)


@overload(exp, jit_options={"fastmath": {"contract"}, "forceinline": True})
def _exp(x: Any) -> Any:
    single = x == types.float32
    real, integer = (np.float32, np.int32) if single else (np.float64, np.int64)
    digits, bias, degree = (23, 127, 7) if single else (52, 1023, 13)
    limit = real(150 if single else 1000)
    terms = tuple(real(1 / math.factorial(k)) for k in range(degree, -1, -1))

    def implementation(x: Any) -> Any:
        x = limit if x > limit else -limit if x < -limit else x
        n = np.rint(x * real(1 / math.log(2)))
        r = x - n * real(0.693359375) - n * real(-2.1219444005469057e-4)
        total = real(0)
        for term in terms:
            total = total * r + term
        half = np.int32(n) >> 1
        first = integer((half + bias) << digits).view(real)
        second = integer((np.int32(n) - half + bias) << digits).view(real)
        return total * first * second

    return implementation
