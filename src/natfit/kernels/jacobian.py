"""The softmax Jacobian, diag(s) − s·sᵀ, for rows along the last axis.

Where one s is nearly 1, its diagonal entry s(1 − s) takes 1 − s from the sum of the others.
"""

import math
from functools import partial
from itertools import product

import numpy as np

from natfit.arrays import Array, namespace
from natfit.kernels import recycling
from natfit.kernels.calls import run
from natfit.kernels.compiler.launch import job_count, ranges
from natfit.kernels.formulas.softmax import softmax
from natfit.kernels.jit import inlined, loop
from natfit.kernels.threads import map_threads

DOMINANT = 0.75  # At most one entry of a row can be above this.
FEW_ENTRIES = 1 << 16  # These repay neither threads nor the time to compile an unrolled kernel.
SHORT_ROW = 16  # Each length up to this has its own, unrolled kernel. Longer rows vectorise anyway.


def softmax_jacobian(logits: Array) -> Array:
    compiled = isinstance(logits, np.ndarray) and logits.dtype in (np.float32, np.float64)
    return _compiled(logits) if compiled else _portable(logits)


def _portable(logits: Array) -> Array:
    xp = namespace(logits)
    s = run(softmax, (logits,))
    dominant = s > DOMINANT
    others = xp.sum(xp.where(dominant, xp.zeros_like(s), s), axis=-1, keepdims=True)
    diagonal = s * xp.where(dominant, others, 1 - s)
    on_diagonal = xp.eye(s.shape[-1], dtype=xp.bool, device=s.device)
    return xp.where(on_diagonal, diagonal[..., None], -s[..., None] * s[..., None, :])


def _compiled(logits: np.ndarray) -> np.ndarray:
    length, count = logits.shape[-1], math.prod(logits.shape[:-1])
    rows = logits.reshape(count, length)
    out = recycling.empty((count, length, length), logits.dtype)
    if out.size <= FEW_ENTRIES:
        _fill(np.ascontiguousarray(run(softmax, (rows,))), out, 0, length, ())
    else:
        _fill_in_threads(rows, out)
    return out.reshape(*logits.shape, length)


def _fill_in_threads(rows: np.ndarray, out: np.ndarray) -> None:
    (count, length), jobs = rows.shape, job_count(out.size)
    unrolled = (0,) * length if length <= SHORT_ROW else ()

    def fill(part: tuple[tuple[int, int], tuple[int, int]]) -> None:
        some, (top, bottom) = slice(*part[0]), part[1]
        _fill(np.ascontiguousarray(run(softmax, (rows[some],))), out[some], top, bottom, unrolled)

    bands = ranges(length, max(jobs // count, 1))
    map_threads(fill, product(ranges(count, jobs), bands))


@partial(loop, exact=True)
def _fill(s: np.ndarray, out: np.ndarray, top: int, bottom: int, unrolled: tuple[int, ...]) -> None:
    """Lines `top` to `bottom` of each matrix. A tuple's length is known when compiling."""
    length = len(unrolled) or s.shape[1]
    for n in range(len(s)):
        others = 0.0
        for j in range(length):
            others += s[n, j] * (1 - _dominance(s[n, j]))
        for i in range(np.uint64(top), np.uint64(bottom)):
            own, dominant = s[n, i], _dominance(s[n, i])
            for j in range(length):
                out[n, i, j] = -own * s[n, j]
            out[n, i, i] = own * (dominant * others + (1 - dominant) * (1 - own))


@inlined
def _dominance(s: float) -> float:
    """1 or 0. A comparison would become a branch that cannot be predicted."""
    dominance: float = np.floor(s + (1 - DOMINANT))
    return dominance
