"""Eliminating the block-diagonal part of a matrix [[D, B], [Bᵀ, A]].

D has a q × q block for each level. B is held by level, in compressed sparse row form with sorted
columns, and with the level's q values for each entry.
"""

from functools import partial

import numpy as np

from natfit.kernels.jit import inlined, loop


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


@partial(loop, exact=True)  # As with `engine_sparse.product`, gathers are slow.
def row_forms(
    rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    places: np.ndarray,
    blocks: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    border: np.ndarray,
    corner: np.ndarray,
    spare: tuple[np.ndarray, np.ndarray],
    out: np.ndarray,
) -> None:
    """xᵀMx for each sparse row x, where M is known in `blocks`, on the `border`, and in `corner`.

    A feature has a place in the corner or, if that is negative, at −1 − place in the blocks.
    `spare` has room for the places and the values of a row's entries in the corner.
    """
    row_starts, features, values = rows
    inner, amounts = spare
    for row in range(len(out)):
        first, last = np.uintp(row_starts[row]), np.uintp(row_starts[row + 1])
        count, total = 0, 0.0
        for entry in range(first, last):
            place, value = places[np.uintp(features[entry])], np.float64(values[entry])
            if place >= 0:
                line = corner[place]
                half = 0.5 * value * line[place]
                for at in range(count):
                    half += amounts[at] * line[inner[at]]
                inner[count], amounts[count] = place, value
                total, count = total + 2 * value * half, count + 1
        for entry in range(first, last):
            place, own = places[np.uintp(features[entry])], 0.0
            if place >= 0:
                continue
            level, effect = divmod(-1 - place, blocks.shape[1])
            for at in range(count):
                found = _find(columns, starts[level], starts[level + 1], np.intp(inner[at]))
                own += 2 * amounts[at] * border[found, effect] if found >= 0 else 0.0
            for second in range(first, last):
                other = places[np.uintp(features[second])]
                if other < 0:
                    own += values[second] * blocks[level, effect, (-1 - other) % blocks.shape[1]]
            total += values[entry] * own
        out[row] = total


@inlined
def _find(columns: np.ndarray, start: int, end: int, column: int) -> int:
    """Its place between `start` and `end`, or −1.

    A level with many rows has nearly every column, so the search goes back from the latest place.
    """
    at, step = min(start + column, end - 1), 1
    while at >= start and columns[at] > column:
        step = step if at - step >= start and columns[at - step] >= column else 1
        at, step = at - step, 2 * step
    return at if at >= start and columns[at] == column else -1
