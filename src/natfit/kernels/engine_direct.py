"""A linear model's posterior variances, straight from the user's own numbers.

The dense kernels take a block of rows at a time, in single precision. They hold it as *lines*, end
to end, each with one number for every row, so that a vector holds one entry of several rows.
"""

import math
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from natfit.kernels.jit import inlined, loop

TILE = 4  # A tile's 16 entries stay in registers while a block of rows passes.
_BLOCK = 128  # Rows. Fewer would not repay loading a tile, and more would leave the nearest cache.
_CACHE_LINE = 64  # Bytes. Vectors that straddle two take 40% longer.


def tiled(matrix: np.ndarray) -> np.ndarray:
    """As (bands of rows, bands of columns, a tile's entries), padded with zeros."""
    padded = np.pad(matrix, [(0, -size % TILE) for size in matrix.shape]).astype(np.float32)
    tiles = padded.reshape(len(padded) // TILE, TILE, -1, TILE).swapaxes(1, 2)
    return np.ascontiguousarray(tiles).reshape(*tiles.shape[:2], -1)


def squared_lengths(
    numbers: np.ndarray, shifts: np.ndarray, scales: np.ndarray, triangle: np.ndarray
) -> np.ndarray:
    """‖`triangle` x‖², where x is a row's `numbers`, standardised, and then a 1."""
    size = len(triangle) * TILE
    out, inputs, whitened = _lines(math.ceil(len(numbers) / _BLOCK), size, size)
    _add_lengths(numbers, shifts, scales, triangle, inputs, whitened, out)
    return out[: len(numbers)]


def contrast_variances(
    numbers: np.ndarray,
    shifts: np.ndarray,
    scales: np.ndarray,
    triangle: np.ndarray,
    forms: np.ndarray,
    directions: np.ndarray,
) -> np.ndarray:
    """The variance of d · logits, for each row's direction d, whose entries sum to zero.

    That is −Σ dᵢ dⱼ Var(logit i − logit j), over i < j. `forms` gives each of these variances from
    the products of two entries of `triangle` x. Both kinds of pair are in `triu_indices`' order.
    """
    size, blocks = len(triangle) * TILE, math.ceil(len(numbers) / _BLOCK)
    out, *spare = _lines(blocks, size, size, TILE, len(forms) * TILE, directions.shape[1])
    _add_contrasts(numbers, shifts, scales, triangle, forms, directions, tuple(spare), out)
    return out[: len(numbers)]


def _lines(*counts: int) -> list[np.ndarray]:
    """Arrays of so many lines of zeros."""
    spare = np.zeros(sum(counts) * _BLOCK + _CACHE_LINE, np.float32)
    first = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
    ends = accumulate((count * _BLOCK for count in counts), initial=first)
    return [spare[start:end] for start, end in pairwise(ends)]


@loop
def _add_lengths(
    numbers: np.ndarray,
    shifts: np.ndarray,
    scales: np.ndarray,
    triangle: np.ndarray,
    inputs: np.ndarray,
    whitened: np.ndarray,
    out: np.ndarray,
) -> None:
    for start in range(0, len(numbers), _BLOCK):
        _whiten(numbers[start : start + _BLOCK], shifts, scales, triangle, inputs, whitened)
        sums = out[start:]
        for line in range(numbers.shape[1] + 1):
            own = whitened[line * _BLOCK :]
            for row in range(_BLOCK):
                sums[row] += own[row] * own[row]


@loop
def _add_contrasts(
    numbers: np.ndarray,
    shifts: np.ndarray,
    scales: np.ndarray,
    triangle: np.ndarray,
    forms: np.ndarray,
    directions: np.ndarray,
    spare: tuple[np.ndarray, ...],
    out: np.ndarray,
) -> None:
    inputs, whitened, products, variances, along = spare
    width, classes = numbers.shape[1] + 1, directions.shape[1]
    for start in range(0, len(numbers), _BLOCK):
        _whiten(numbers[start : start + _BLOCK], shifts, scales, triangle, inputs, whitened)
        _fill(variances, 0)
        pair = 0
        for first in range(width):
            for second in range(first, width):
                a, b = whitened[first * _BLOCK :], whitened[second * _BLOCK :]
                own = products[pair % TILE * _BLOCK :]
                for row in range(_BLOCK):
                    own[row] = a[row] * b[row]
                if pair % TILE == TILE - 1 or first == width - 1:
                    for top in range(len(forms)):
                        tile = forms[top, pair // TILE]
                        _add_product(tile, products, variances[top * TILE * _BLOCK :])
                pair += 1
        block, sums, own = directions[start : start + _BLOCK], out[start:], variances
        for first in range(classes):
            a = along[first * _BLOCK :]
            for row in range(len(block)):
                a[row] = block[row, first]
        for first in range(classes):
            for second in range(first + 1, classes):
                a, b = along[first * _BLOCK :], along[second * _BLOCK :]
                for row in range(_BLOCK):
                    sums[row] -= a[row] * b[row] * own[row]
                own = own[_BLOCK:]


@inlined
def _whiten(
    block: np.ndarray,
    shifts: np.ndarray,
    scales: np.ndarray,
    triangle: np.ndarray,
    inputs: np.ndarray,
    whitened: np.ndarray,
) -> None:
    for column in range(block.shape[1]):
        shift, scale, own = shifts[column], scales[column], inputs[column * _BLOCK :]
        for row in range(len(block)):
            own[row] = (block[row, column] - shift) * scale
    _fill(inputs[block.shape[1] * _BLOCK :][:_BLOCK], 1)
    _fill(whitened, 0)
    band = TILE * _BLOCK
    for top in range(len(triangle)):
        for left in range(top, len(triangle)):
            _add_product(triangle[top, left], inputs[left * band :], whitened[top * band :])


@inlined
def _fill(lines: np.ndarray, value: int) -> None:
    for at in range(len(lines)):
        lines[at] = value


@inlined
def _add_product(tile: np.ndarray, lines: np.ndarray, sums: np.ndarray) -> None:
    """Add a tile's product with four `lines` to four lines of `sums`."""
    t0, t1 = (tile[0], tile[1], tile[2], tile[3]), (tile[4], tile[5], tile[6], tile[7])
    t2, t3 = (tile[8], tile[9], tile[10], tile[11]), (tile[12], tile[13], tile[14], tile[15])
    for row in range(_BLOCK):
        a, b = lines[row], lines[_BLOCK + row]
        c, d = lines[2 * _BLOCK + row], lines[3 * _BLOCK + row]
        sums[row] += t0[0] * a + t0[1] * b + t0[2] * c + t0[3] * d
        sums[_BLOCK + row] += t1[0] * a + t1[1] * b + t1[2] * c + t1[3] * d
        sums[2 * _BLOCK + row] += t2[0] * a + t2[1] * b + t2[2] * c + t2[3] * d
        sums[3 * _BLOCK + row] += t3[0] * a + t3[1] * b + t3[2] * c + t3[3] * d


@loop
def are_plain(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    limits: np.ndarray,
    safe: tuple[float, float],
) -> bool:
    """Whether each sparse row's columns ascend, and each value is within its column's `limits`.

    Nothing about the rows is trusted. The `safe` limits lie within every column's.
    """
    falls, first, last = 0, starts[0], starts[-1]
    for row in range(len(starts) - 1):
        start, end = starts[row], starts[row + 1]
        if not 0 <= start <= end <= len(columns):
            return False
        if first < start < end:  # From one row to the next, the columns may fall.
            falls -= columns[start] <= columns[start - 1]
    columns, values, strays, large = columns[first:last], values[first:last], 0, 0
    for at in range(len(columns) - 1):
        falls += columns[at + 1] <= columns[at]
    for at in range(len(columns)):
        strays += (columns[at] < 0) | (columns[at] >= len(limits))
        large += 1 - ((values[at] >= safe[0]) & (values[at] <= safe[1]))
    if falls or strays:
        return False
    for at in range(len(columns) if large else 0):
        value, column = values[at], np.uintp(columns[at])
        strays += 1 - ((value >= limits[column, 0]) & (value <= limits[column, 1]))
    return not strays


@partial(loop, exact=True)  # As with `engine_sparse.product`, gathers are slow.
def add_moments(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    factors: np.ndarray,
    means: np.ndarray,
    spreads: np.ndarray,
) -> None:
    """For each sparse entry x, add m·x to its row's `means`, and a·x + b·x² to its `spreads`.

    `factors` holds m, a and b, as (outputs, columns × 3).
    """
    for row in range(len(starts) - 1):
        for output in range(len(factors)):
            mean, spread, own = means[row, output], spreads[row, output], factors[output]
            for entry in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
                x, at = np.float64(values[entry]), np.uintp(3) * np.uintp(columns[entry])
                mean += x * own[at]
                spread += x * (own[at + np.uintp(1)] + x * own[at + np.uintp(2)])
            means[row, output], spreads[row, output] = mean, spread
