"""The softmax Jacobian, diag(s) − s·sᵀ, for rows along the last axis.

Where one s is nearly 1, its diagonal entry s(1 − s) takes 1 − s from the sum of the others.
"""

import math
from functools import partial

import numpy as np

from natfit.arrays import Array, namespace
from natfit.kernels import recycling
from natfit.kernels.compiler.geometry import task_count
from natfit.kernels.compiler.launch import ranges
from natfit.kernels.formulas.softmax import softmax
from natfit.kernels.jit import kernel
from natfit.kernels.threads import map_threads

DOMINANT = 0.75  # At most one entry of a row can be above this.
SHORT_ROW, BLOCK = 8, 32


def softmax_jacobian(logits: Array) -> Array:
    compiled = isinstance(logits, np.ndarray) and logits.dtype in (np.float32, np.float64)
    return _compiled(logits) if compiled else _portable(logits)


def _portable(logits: Array) -> Array:
    xp = namespace(logits)
    s = softmax.map(logits)
    dominant = s > DOMINANT
    others = xp.sum(xp.where(dominant, xp.zeros_like(s), s), axis=-1, keepdims=True)
    diagonal = s * xp.where(dominant, others, 1 - s)
    on_diagonal = xp.eye(s.shape[-1], dtype=xp.bool, device=s.device)
    return xp.where(on_diagonal, diagonal[..., None], -s[..., None] * s[..., None, :])


def _compiled(logits: np.ndarray) -> np.ndarray:
    *batch, length = logits.shape
    count = math.prod(batch)
    rows, out = (
        logits.reshape(count, length),
        recycling.empty((count, length, length), logits.dtype),
    )

    def fill(part: tuple[tuple[int, int], tuple[int, int]]) -> None:
        (first, last), (top, bottom) = part
        _fill(np.ascontiguousarray(softmax.map(rows[first:last])), out[first:last], top, bottom)

    if (tasks := task_count(out.size // 16)) == 1:
        fill(((0, count), (0, length)))
    else:
        bands = ranges(length, max(tasks // count, 1))
        map_threads(fill, [(some, band) for some in ranges(count, tasks) for band in bands])
    return out.reshape(*batch, length, length)


@partial(kernel, exact=True)
def _fill(s: np.ndarray, out: np.ndarray, top: int, bottom: int) -> None:
    """Lines `top` to `bottom` of each matrix, a block of matrices at a time."""
    count, length = s.shape
    lines = range(np.uint64(top), np.uint64(bottom))
    others = np.empty(BLOCK)
    for first in range(0, count, BLOCK):
        rows, into = s[first : first + BLOCK], out[first : first + BLOCK]
        if length < SHORT_ROW:  # The innermost loop should be a long one.
            for i in lines:
                for j in range(length):
                    for n in range(len(rows)):
                        into[n, i, j] = -rows[n, i] * rows[n, j]
        else:
            for n in range(len(rows)):
                for i in lines:
                    negated = -rows[n, i]
                    for j in range(length):
                        into[n, i, j] = negated * rows[n, j]
        others[:] = 0
        for j in range(length):
            for n in range(len(rows)):
                others[n] += rows[n, j] * (1 - _dominance(rows[n, j]))
        for i in lines:
            for n in range(len(rows)):
                dominant = _dominance(rows[n, i])
                into[n, i, i] = rows[n, i] * (
                    dominant * others[n] + (1 - dominant) * (1 - rows[n, i])
                )


@kernel
def _dominance(s: float) -> float:
    """1 or 0. A comparison would become a branch that cannot be predicted."""
    dominance: float = np.floor(s + (1 - DOMINANT))
    return dominance
