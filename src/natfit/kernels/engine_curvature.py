"""Small loops behind the curvature of a linear model."""

import numpy as np

from natfit.kernels.jit import loop


@loop
def pair_products(left: np.ndarray, right: np.ndarray, offset: int, out: np.ndarray) -> None:
    """For each row, left[i] · right[j] over j ≥ i + `offset`, in the order of `triu_indices`."""
    width = left.shape[1]
    for row in range(len(left)):
        at = 0
        for first in range(width):
            factor, start = left[row, first], first + offset
            for step in range(width - start):
                out[row, np.uintp(at + step)] = factor * right[row, np.uintp(start + step)]
            at += width - start


@loop
def draw(importance: np.ndarray, wanted: float, rows: np.ndarray, boosts: np.ndarray) -> int:
    """Fill in a systematic sample in proportion to `importance`, and return its size.

    A row's boost is the inverse of its chance.
    """
    total = 1e-300
    for value in importance:
        total += value
    count, level = 0, 0.5
    for row in range(len(importance)):
        chance = min(importance[row] * (wanted / total), 1.0)
        level += chance
        if level >= 1:
            rows[count], boosts[count] = row, 1 / chance
            count, level = count + 1, level - 1
    return count
