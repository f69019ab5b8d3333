"""Finding the few cells of a table that lie outside their columns' ranges."""

import numpy as np

from natfit.kernels.jit import loop


@loop
def any_outside(values: np.ndarray, tests: np.ndarray) -> bool:
    """For whole rows end to end. `tests` has rows of lows, of highs, and of stand-ins for gaps.

    It spans several rows of the table, so that the loop vectorises however few the columns are.
    """
    low, high, stand_ins = tests[0], tests[1], tests[2]
    for start in range(0, len(values), len(low)):
        block, found = values[start : start + len(low)], 0
        # Every operand is read before any choice is made, or the loop would not vectorise.
        for at in range(len(block)):
            value, stand_in, least, most = block[at], stand_ins[at], low[at], high[at]
            value = value if value == value else stand_in
            found += 1 - ((value >= least) & (value <= most))
        if found:
            return True
    return False


def cells_outside(
    numbers: np.ndarray, edges: np.ndarray, complete: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the cells that are not between their column's two `edges`.

    A gap counts only in a column that is `complete`.
    """
    outside = np.empty(numbers.shape, bool)
    _mark_outside(numbers, edges, complete, outside)
    return np.divmod(np.flatnonzero(outside), numbers.shape[1])


@loop
def _mark_outside(
    numbers: np.ndarray, edges: np.ndarray, complete: np.ndarray, outside: np.ndarray
) -> None:
    for row in range(len(numbers)):
        for column in range(numbers.shape[1]):
            value = numbers[row, column]
            gap = (value != value) & complete[column]
            outside[row, column] = (value < edges[0, column]) | (value > edges[1, column]) | gap
