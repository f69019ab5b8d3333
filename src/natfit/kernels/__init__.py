"""Row kernels. Each is one formula, compiled for the CPU or run as array code elsewhere."""

from natfit.kernels.blocks import (
    binary_cross_entropy,
    log_softmax,
    sigmoid,
    softmax,
    softmax_cross_entropy,
)

__all__ = ["binary_cross_entropy", "log_softmax", "sigmoid", "softmax", "softmax_cross_entropy"]
