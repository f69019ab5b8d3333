"""A linear model's posterior variances, straight from a table's own numbers."""

from functools import partial

import numpy as np

from natfit.kernels.jit import kernel

TILE = 4  # A tile's 16 entries stay in registers while a block of rows passes.
_BLOCK = 128  # Rows. Fewer would not repay loading a tile, and more would leave the nearest cache.


@kernel
def projected_lengths(
    numbers: np.ndarray,
    shifts: np.ndarray,
    scales: np.ndarray,
    directions: np.ndarray,
    triangle: np.ndarray,
    out: np.ndarray,
) -> None:
    """‖`triangle` (d ⊗ x)‖² in single precision, for each row's direction d and inputs x.

    x is the row's `numbers`, standardised, and then a 1. `triangle` is upper triangular, and
    padded with zeros to whole tiles. Each vector holds one entry of several rows.
    """
    width, size = numbers.shape[1], len(triangle)
    inputs, products = (
        np.ones((width + 1, _BLOCK), np.float32),
        np.zeros((size, _BLOCK), np.float32),
    )
    sums, lengths = np.empty((TILE, _BLOCK), np.float32), np.empty(_BLOCK, np.float32)
    factors = np.zeros(_BLOCK, np.float32)
    for start in range(0, len(out), _BLOCK):
        block, own = numbers[start : start + _BLOCK], directions[start : start + _BLOCK]
        for column in range(width):
            shift, scale = shifts[column], scales[column]
            for row in range(len(block)):
                inputs[column, row] = (block[row, column] - shift) * scale
        for output in range(own.shape[1]):
            for row in range(len(own)):
                factors[row] = own[row, output]
            for column in range(width + 1):
                product = products[output * (width + 1) + column]
                for row in range(_BLOCK):
                    product[row] = factors[row] * inputs[column, row]
        lengths[:] = 0
        for top in range(0, size, TILE):
            sums[:] = 0
            for left in range(top, size, TILE):
                part = products[left : left + TILE]
                t0, t1, t2, t3 = (
                    _four(triangle[top], left),
                    _four(triangle[top + 1], left),
                    _four(triangle[top + 2], left),
                    _four(triangle[top + 3], left),
                )
                for row in range(_BLOCK):
                    a, b, c, d = part[0, row], part[1, row], part[2, row], part[3, row]
                    sums[0, row] += t0[0] * a + t0[1] * b + t0[2] * c + t0[3] * d
                    sums[1, row] += t1[0] * a + t1[1] * b + t1[2] * c + t1[3] * d
                    sums[2, row] += t2[0] * a + t2[1] * b + t2[2] * c + t2[3] * d
                    sums[3, row] += t3[0] * a + t3[1] * b + t3[2] * c + t3[3] * d
            for line in range(TILE):
                for row in range(_BLOCK):
                    lengths[row] += sums[line, row] * sums[line, row]
        for row in range(len(block)):
            out[start + row] = lengths[row]


@kernel
def _four(values: np.ndarray, first: int) -> tuple[float, float, float, float]:
    at = values[first:]
    return at[0], at[1], at[2], at[3]


@partial(kernel, exact=True)  # As with `engine_sparse.product`, gathers would be slower.
def add_moments(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    slopes: np.ndarray,
    variances: np.ndarray,
    outputs: np.ndarray,
    spreads: np.ndarray,
) -> None:
    """For sparse rows X, add X `slopes` to `outputs`, and X² `variances` to `spreads`."""
    for row in range(len(starts) - 1):
        for output in range(outputs.shape[1]):
            mean, spread = outputs[row, output], spreads[row, output]
            for entry in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
                value, column = values[entry], np.uintp(columns[entry])
                mean += value * slopes[column, output]
                spread += value * value * variances[column, output]
            outputs[row, output], spreads[row, output] = mean, spread
