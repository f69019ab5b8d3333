"""Eliminating the block-diagonal part of a matrix [[D, B], [Bᵀ, A]].

D has a q × q block for each level. B is held by level, in compressed sparse row form with sorted
columns, and with the level's q values for each entry.
"""

import numpy as np

from natfit.kernels.jit import loop


@loop
def subtract_products(
    starts: np.ndarray, columns: np.ndarray, left: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    """Take leftᵀ right, which is symmetric, from the lower triangle of `out`."""
    for level in range(len(starts) - 1):
        for effect in range(left.shape[1]):
            for first in range(starts[level], starts[level + 1]):
                line, value = out[columns[first]], left[first, effect]
                for second in range(np.uintp(starts[level]), np.uintp(first + 1)):
                    line[np.uintp(columns[second])] -= value * right[second, effect]


@loop
def products_on_pattern(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, matrix: np.ndarray, out: np.ndarray
) -> None:
    """The sparse matrix times the symmetric `matrix`, only where the first has an entry."""
    for level in range(len(starts) - 1):
        for effect in range(values.shape[1]):
            for first in range(starts[level], starts[level + 1]):
                line, total = matrix[columns[first]], 0.0
                for second in range(np.uintp(starts[level]), np.uintp(starts[level + 1])):
                    total += values[second, effect] * line[np.uintp(columns[second])]
                out[first, effect] = total


@loop
def row_forms(
    row_starts: np.ndarray,
    places: np.ndarray,
    values: np.ndarray,
    blocks: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    border: np.ndarray,
    corner: np.ndarray,
    out: np.ndarray,
) -> None:
    """xᵀMx for each sparse row x, where M is known in `blocks`, on the `border`, and in `corner`.

    A row's entry has a place in the corner or, if that is negative, at −1 − place in the blocks.
    """
    size = blocks.shape[1]
    for row in range(len(out)):
        total = 0.0
        for first in range(row_starts[row], row_starts[row + 1]):
            place = places[first]
            level, effect = divmod(-1 - place, size)
            for second in range(row_starts[row], row_starts[row + 1]):
                other, product = places[second], values[first] * values[second]
                if place >= 0:
                    total += product * corner[place, other] if other >= 0 else 0.0
                elif other < 0:
                    total += product * blocks[level, effect, (-1 - other) % size]
                else:
                    start, end = starts[level], starts[level + 1]
                    entry = start + np.searchsorted(columns[start:end], other)
                    if entry < end and columns[entry] == other:
                        total += 2 * product * border[entry, effect]
        out[row] = total
