"""A table's cells as small whole numbers, and sums over the rows that share them."""

import numpy as np

from natfit.kernels.jit import inlined, loop

KEY_BITS = 21  # For each of the three variables whose bins make up a key.
_BLOCK = 512  # Rows whose numbers stay in cache while each column is binned.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio, for Fibonacci hashing.


@inlined
def _count_below(ordered: np.ndarray, values: np.ndarray, counts: np.ndarray) -> None:
    """A binary search for each value. They take each step together, so none has a branch to guess.

    `ordered` may not be empty.
    """
    for row in range(len(values)):
        counts[row] = 0
    size = len(ordered)
    while size:
        half = max(size >> 1, 1)
        middles = ordered[half - 1 :]
        for row in range(len(values)):
            counts[row] += half * (middles[np.uintp(counts[row])] < values[row])
        size -= half


def bin_numbers(
    numbers: np.ndarray, sources: np.ndarray, edges: np.ndarray, gaps: np.ndarray, bins: np.ndarray
) -> bool:
    """Fill the first rows of `bins`, and return whether any number is infinite."""
    return _bin_numbers(numbers, sources, edges, gaps, np.empty(_BLOCK), bins)


@loop
def _bin_numbers(
    numbers: np.ndarray,
    sources: np.ndarray,
    edges: np.ndarray,
    gaps: np.ndarray,
    spare: np.ndarray,
    bins: np.ndarray,
) -> bool:
    infinite = False
    for start in range(0, len(numbers), _BLOCK):
        block = numbers[start : start + _BLOCK]
        values = spare[: len(block)]
        for variable in range(len(sources)):
            source, gap, own = sources[variable], gaps[variable], bins[variable, start:]
            for row in range(len(block)):
                values[row] = block[row, source]
            _count_below(edges[variable], values, own)
            for row in range(len(block)):
                infinite |= np.isinf(values[row])
                own[row] = own[row] if values[row] == values[row] else gap
    return infinite


@loop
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


@inlined
def _fill_keys(bins: np.ndarray, variables: np.ndarray, keys: np.ndarray) -> None:
    """One number for each row's bins in the `variables`, of which a negative one is none."""
    for row in range(len(keys)):
        keys[row] = 0
    for variable in variables:
        for row in range(len(keys) if variable >= 0 else 0):
            keys[row] = (keys[row] << KEY_BITS) + bins[variable, row]


def look_up(
    bins: np.ndarray,
    variables: np.ndarray,
    starts: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    codes: np.ndarray,
) -> None:
    """Each feature's sorted `keys` begin with −1, whose value serves for all that are missing."""
    _look_up(bins, variables, starts, keys, values, np.empty((2, bins.shape[1]), np.int64), codes)


@loop
def _look_up(
    bins: np.ndarray,
    variables: np.ndarray,
    starts: np.ndarray,
    keys: np.ndarray,
    values: np.ndarray,
    spare: np.ndarray,
    codes: np.ndarray,
) -> None:
    sought, places = spare[0], spare[1]
    for feature in range(len(variables)):
        own, known = variables[feature], keys[starts[feature] : starts[feature + 1]]
        _fill_keys(bins, own, sought)
        _count_below(known, sought, places)
        for row in range(len(sought)):
            at = min(places[row], len(known) - 1)
            codes[feature, row] = values[starts[feature] + at * (known[at] == sought[row])]


def numbered(bins: np.ndarray, variables: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct keys in the order of their first rows, and each row's place among them."""
    rows = bins.shape[1]
    bits = max(2 * rows - 1, 1).bit_length()
    distinct, places = np.empty(rows, np.int64), np.empty(rows, np.uint32)
    slots = np.zeros(1 << bits, np.uint32)
    count = _number(bins, np.array(variables), slots, 64 - bits, distinct, places)
    return distinct[:count], places


@loop
def _number(
    bins: np.ndarray,
    variables: np.ndarray,
    slots: np.ndarray,
    shift: int,
    distinct: np.ndarray,
    places: np.ndarray,
) -> int:
    _fill_keys(bins, variables, distinct)  # A new key moves back, to a place that has been read.
    count = 0
    for row in range(len(places)):
        key = distinct[row]
        slot = np.int64((np.uint64(key) * _GOLDEN) >> np.uint64(shift))
        while slots[slot] and distinct[slots[slot] - 1] != key:
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            distinct[count] = key
            slots[slot] = count = count + 1
        places[row] = slots[slot] - 1
    return count


def out_of_block(
    levels: np.ndarray, count: int, terms: np.ndarray, starts: np.ndarray, forward: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the sums of three `terms` over its level's rows in the other blocks.

    The blocks are runs of rows, from `starts`. If `forward`, only the earlier ones count. Each of
    the `count` levels' sums over all the rows come second.
    """
    totals, sums = np.zeros((count, 3)), np.empty((len(levels), 3), np.float32)
    _sum_out_of_block(levels, terms, starts, forward, sums, totals)
    return sums, totals


@loop
def _sum_out_of_block(
    levels: np.ndarray,
    terms: np.ndarray,
    starts: np.ndarray,
    forward: bool,
    sums: np.ndarray,
    totals: np.ndarray,
) -> None:
    if not forward:
        _tally(levels, terms, 0, len(levels), 1.0, totals)
    for block in range(len(starts) - 1):
        start, end = starts[block], starts[block + 1]
        if not forward:
            _tally(levels, terms, start, end, -1.0, totals)
        for row in range(np.uintp(start), np.uintp(end)):
            for part in range(3):
                sums[row, part] = totals[levels[row], part]
        _tally(levels, terms, start, end, 1.0, totals)


@loop
def _tally(
    levels: np.ndarray, terms: np.ndarray, start: int, end: int, sign: float, totals: np.ndarray
) -> None:
    for row in range(np.uintp(start), np.uintp(end)):
        for part in range(3):
            totals[levels[row], part] += sign * terms[row, part]
