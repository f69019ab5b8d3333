"""A table's cells as small whole numbers, and sums over the rows that share them."""

import numpy as np

from natfit.kernels.jit import kernel

KEY_BITS = 21  # For each of the three variables whose bins make up a key.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, for Fibonacci hashing.


@kernel
def _count_below(ordered: np.ndarray, value: float) -> int:
    """A binary search with no branch to mispredict. `ordered` may not be empty."""
    start, size = 0, len(ordered)
    while size > 1:
        half = size >> 1
        start += half * (ordered[np.uintp(start + half - 1)] < value)
        size -= half
    return start + (ordered[np.uintp(start)] < value)


@kernel
def bin_numbers(
    numbers: np.ndarray, sources: np.ndarray, edges: np.ndarray, gaps: np.ndarray, bins: np.ndarray
) -> bool:
    """Fill the first rows of `bins`, and return whether any number is infinite."""
    infinite = False
    for variable in range(len(sources)):
        own, source, gap = edges[variable], sources[variable], gaps[variable]
        for row in range(len(numbers)):
            value = np.float64(numbers[row, source])
            infinite |= np.isinf(value)
            bins[variable, row] = _count_below(own, value) if value == value else gap
    return infinite


@kernel
def bin_levels(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    places: np.ndarray,
    bins: np.ndarray,
) -> None:
    """`places` has each sparse column's variable, or −1, and its bin."""
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            variable = places[columns[at], 0]
            if variable >= 0 and values[at] != 0:
                bins[variable, row] = places[columns[at], 1]


@kernel
def keys_of(bins: np.ndarray, variables: np.ndarray) -> np.ndarray:
    """One number for each row's bins in the `variables`, of which a negative one is none."""
    keys = np.zeros(bins.shape[1], np.int64)
    for variable in variables:
        for row in range(len(keys) if variable >= 0 else 0):
            keys[row] = (keys[row] << KEY_BITS) + bins[variable, row]
    return keys


@kernel
def look_up(
    bins: np.ndarray,
    variables: np.ndarray,
    starts: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Each feature's sorted `keys` begin with −1, whose value serves for all that are missing."""
    for feature in range(len(variables)):
        own, known = keys_of(bins, variables[feature]), keys[starts[feature] : starts[feature + 1]]
        for row in range(len(own)):
            at = min(_count_below(known, own[row]), len(known) - 1)
            codes[feature, row] = values[starts[feature] + at * (known[at] == own[row])]


@kernel
def numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in the order of their first rows, and each row's place among them."""
    bits = 1
    while 1 << bits < 2 * len(keys):
        bits += 1
    slots, shift = np.zeros(1 << bits, np.uint32), np.uint64(64 - bits)
    distinct, places, count = np.empty_like(keys), np.empty(len(keys), np.uint32), 0
    for row in range(len(keys)):
        slot = np.int64((np.uint64(keys[row]) * _GOLDEN) >> shift)
        while slots[slot] and distinct[slots[slot] - 1] != keys[row]:
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            distinct[count] = keys[row]
            slots[slot] = count = count + 1
        places[row] = slots[slot] - 1
    return distinct[:count], places


@kernel
def _tally(levels: np.ndarray, terms: np.ndarray, sign: float, totals: np.ndarray) -> None:
    for row in range(len(levels)):
        for part in range(3):
            totals[levels[row], part] += sign * terms[row, part]


@kernel
def out_of_block(
    levels: np.ndarray, count: int, terms: np.ndarray, starts: np.ndarray, forward: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the sums of three `terms` over its level's rows in the other blocks.

    The blocks are runs of rows, from `starts`. If `forward`, only the earlier ones count. Each of
    the `count` levels' sums over all the rows come second.
    """
    totals, sums = np.zeros((count, 3)), np.empty((len(levels), 3), np.float32)
    if not forward:
        _tally(levels, terms, 1.0, totals)
    for block in range(len(starts) - 1):
        start, end = starts[block], starts[block + 1]
        own, out = levels[start:end], sums[start:end]
        if not forward:
            _tally(own, terms[start:end], -1.0, totals)
        for row in range(len(own)):
            for part in range(3):
                out[row, part] = totals[own[row], part]
        _tally(own, terms[start:end], 1.0, totals)
    return sums, totals
