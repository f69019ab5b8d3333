"""Row kernels. Each is one formula, compiled for the CPU or run as array code elsewhere.

`run` and `run_into` take any formula. The rest are those that training needs, ready to call.
docs/kernels.md follows one formula from its source to machine code.
"""

from natfit.kernels.blocks import (
    binary_cross_entropy,
    leader_direction,
    log_softmax,
    powered_exponential,
    sigmoid,
    softmax,
    softmax_cross_entropy,
)
from natfit.kernels.calls import run, run_into

__all__ = [
    "binary_cross_entropy",
    "leader_direction",
    "log_softmax",
    "powered_exponential",
    "run",
    "run_into",
    "sigmoid",
    "softmax",
    "softmax_cross_entropy",
]
