"""Finding the few cells of a table that lie outside their columns' ranges."""

import numpy as np

from natfit.kernels.jit import kernel


@kernel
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


@kernel
def cells_outside(numbers: np.ndarray, edges: np.ndarray, complete: np.ndarray) -> np.ndarray:
    """The rows, over the columns, of the cells that are not between their column's two `edges`.

    A gap counts only in a column that is `complete`.
    """
    count, width = numbers.shape
    low, high = edges[0], edges[1]
    # Nearly every row is ordinary. Counting vectorises, so only the others are read cell by cell.
    counts = np.zeros(count, np.int32)
    for row in range(count):
        found = 0
        for column in range(width):
            value = numbers[row, column]
            gap = (value != value) & complete[column]
            found += (value < low[column]) | (value > high[column]) | gap
        counts[row] = found
    cells, at = np.empty((2, counts.sum()), np.intp), 0
    for row in range(count):
        for column in range(width if counts[row] else 0):
            value = numbers[row, column]
            gap = (value != value) & complete[column]
            if (value < low[column]) | (value > high[column]) | gap:
                cells[0, at], cells[1, at] = row, column
                at += 1
    return cells
