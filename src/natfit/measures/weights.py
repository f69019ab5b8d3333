"""Sample weights, reductions and class indices, as every loss takes them."""

import math

import numpy as np

from natfit.arrays import Array, namespace, to_numpy
from natfit.kernels.operands import is_real, place, type_name

REDUCTIONS = ("mean", "sum", "none")


def weight_and_divisor(
    weight: Array, batch: tuple[int, ...], reduction: str
) -> tuple[Array, Array]:
    """`weight` lined up with the first axes of `batch`, and the total that a mean divides by."""
    if reduction not in REDUCTIONS:
        raise ValueError(f"reduction must be one of {REDUCTIONS}, not {reduction!r}")
    if weight is None:
        return None, None
    weight = lined_up(weight, batch)
    return weight, total_weight(weight, batch) if reduction == "mean" else None


def lined_up(weight: Array, batch: tuple[int, ...]) -> Array:
    """Samples come first, so a weight of shape (n,) is for the rows of an (n, m) batch."""
    shape = tuple(weight.shape) + (1,) * (len(batch) - weight.ndim)
    if not stretches_to(shape, batch):
        raise ValueError(
            f"sample_weight has shape {tuple(weight.shape)}, but the samples have {tuple(batch)}"
        )
    return weight.reshape(shape)


def total_weight(weight: Array, batch: tuple[int, ...]) -> Array:
    xp = namespace(weight)
    repeats = math.prod(batch) // max(math.prod(weight.shape), 1)
    narrow = type_name(weight) in ("float16", "bfloat16")
    return xp.sum(weight, dtype=xp.float32 if narrow else None) * repeats


def stretches_to(shape: tuple[int, ...], full: tuple[int, ...]) -> bool:
    return len(shape) <= len(full) and all(
        a in (1, b) for a, b in zip(shape[::-1], full[::-1], strict=False)
    )


def as_indices(array: Array, name: str) -> Array:
    """Whole numbers held as floats, as a table often holds them, become integers."""
    if not is_real(array):
        return array
    xp = namespace(array)
    whole = (array == xp.round(array)) & xp.isfinite(array)
    if not xp.all(whole):
        row = tuple(map(int, np.argwhere(~to_numpy(whole))[0]))
        value = float(array[row])
        raise ValueError(
            f"{place('row', row, name)} is {value:.6g}, which is not the index of a class"
        )
    with np.errstate(invalid="ignore"):  # A float too large to cast is out of range either way.
        return xp.astype(array, xp.int64)
