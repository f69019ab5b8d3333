"""Compiled twins of the two activations that training spends its time in.

Each fills `values`, whose extra last column is the next layer's constant input, and `slopes`.
"""

import numpy as np

from natfit.kernels.elementary import exp
from natfit.kernels.jit import loop


@loop
def relu(sums: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> None:
    zero, one = sums.dtype.type(0), sums.dtype.type(1)
    for row in range(sums.shape[0]):
        for unit in range(sums.shape[1]):
            slope = one if sums[row, unit] > zero else zero
            values[row, unit] = sums[row, unit] * slope
            slopes[row, unit] = slope
        values[row, sums.shape[1]] = one


@loop
def silu(sums: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> None:
    # The floor keeps subnormal numbers, which are slow on many processors, out of the products.
    one, floor = sums.dtype.type(1), sums.dtype.type(-40)
    for row in range(sums.shape[0]):
        for unit in range(sums.shape[1]):
            total = floor if sums[row, unit] < floor else sums[row, unit]
            gate = one / (one + exp(-total))
            values[row, unit] = total * gate
            slopes[row, unit] = gate * (one + total * (one - gate))
        values[row, sums.shape[1]] = one
