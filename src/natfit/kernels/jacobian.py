"""The softmax Jacobian, diag(s) − s·sᵀ, for rows along the last axis.

Where one s is nearly 1, its diagonal entry s(1 − s) takes 1 − s from the sum of the others.
"""

import math

import numpy as np

from natfit.arrays import Array, namespace
from natfit.kernels.compiler.geometry import task_count
from natfit.kernels.compiler.launch import ranges
from natfit.kernels.formulas.softmax import softmax
from natfit.kernels.jit import kernel
from natfit.kernels.threads import map_threads


def softmax_jacobian(logits: Array) -> Array:
    compiled = isinstance(logits, np.ndarray) and logits.dtype in (np.float32, np.float64)
    return _compiled(logits) if compiled else _portable(logits)


def _portable(logits: Array) -> Array:
    xp = namespace(logits)
    s = softmax.map(logits)
    dominant = s > 0.75
    others = xp.sum(xp.where(dominant, xp.zeros_like(s), s), axis=-1, keepdims=True)
    diagonal = s * xp.where(dominant, others, 1 - s)
    on_diagonal = xp.eye(s.shape[-1], dtype=xp.bool, device=s.device)
    return xp.where(on_diagonal, diagonal[..., None], -s[..., None] * s[..., None, :])


def _compiled(logits: np.ndarray) -> np.ndarray:
    *batch, length = logits.shape
    count = math.prod(batch)
    rows, out = logits.reshape(count, length), np.empty((count, length, length), logits.dtype)

    def fill(part: tuple[tuple[int, int], tuple[int, int]]) -> None:
        (first, last), (top, bottom) = part
        _fill(np.ascontiguousarray(softmax.map(rows[first:last])), out[first:last], top, bottom)

    if (tasks := task_count(out.size // 16)) == 1:
        fill(((0, count), (0, length)))
    else:
        bands = ranges(length, max(tasks // count, 1))
        map_threads(fill, [(some, band) for some in ranges(count, tasks) for band in bands])
    return out.reshape(*batch, length, length)


@kernel
def _fill(softmaxes: np.ndarray, out: np.ndarray, top: int, bottom: int) -> None:
    count, length = softmaxes.shape
    for n in range(count):
        for i in range(np.uint64(top), np.uint64(bottom)):
            s = softmaxes[n, i]
            for j in range(length):
                out[n, i, j] = -s * softmaxes[n, j]
            complement = 1.0 - s
            if s > 0.75:
                complement = 0.0
                for j in range(length):
                    complement += softmaxes[n, j] if softmaxes[n, j] < 0.5 else 0.0
            out[n, i, i] = s * complement
