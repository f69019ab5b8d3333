"""From a table's numbers to features. NaN is a gap. `rows` picks the rows to work on.

The arithmetic is in double precision whatever is stored, so that centring 2020/2021 loses nothing.
"""

from typing import Any

import numpy as np

from natfit.kernels.jit import inlined, loop


@loop
def moments(numbers: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Fill the rows of `out`: weight, mean, squared deviations, least, most, gaps' weight.

    If `weights` is empty, each is 1.
    """
    width, total = numbers.shape[1], 0.0
    sums, origin, squares, low, high, missing = out[0], out[1], out[2], out[3], out[4], out[5]
    for column in range(width):
        sums[column] = origin[column] = squares[column] = missing[column] = 0
        low[column], high[column] = np.inf, -np.inf
        for row in range(len(numbers)):
            if abs(numbers[row, column]) < np.inf and (len(weights) == 0 or weights[row] > 0):
                origin[column] = numbers[row, column]
                break
    for row in range(len(numbers)):
        weight = weights[row] if len(weights) else 1.0
        if weight == 0:
            continue
        total += weight
        # Every operand is read before any choice is made, or the loops would not vectorise.
        for column in range(width):
            deviation = numbers[row, column] - origin[column]
            missing[column] += weight * (deviation != deviation)
            deviation = deviation if deviation == deviation else 0.0
            sums[column] += weight * deviation
            squares[column] += weight * deviation * deviation
        for column in range(width):
            value, least, most = np.float64(numbers[row, column]), low[column], high[column]
            low[column] = min(least, value)
            high[column] = max(most, value)
    for column in range(width):
        present = total - missing[column] if low[column] <= high[column] else 0.0
        drift = sums[column] / present if present > 0 else 0.0
        squares[column] -= drift * sums[column]
        out[0, column], out[1, column] = present, origin[column] + drift


@loop
def standardise(
    numbers: np.ndarray,
    rows: np.ndarray,
    sources: np.ndarray,
    shifts: np.ndarray,
    scales: np.ndarray,
    clip: float,
    out: np.ndarray,
) -> int:
    """Fill the first columns of `out`, softly clipped at ±`clip`. Count the infinities."""
    width, infinities = len(sources), 0
    softness, one = out.dtype.type(1 / (clip * clip)), out.dtype.type(1)
    bound = one / (softness * softness * softness * softness)
    for row in range(len(rows)):
        source = np.uintp(rows[row])
        if width == numbers.shape[1]:
            for column in range(width):
                value = numbers[source, column]
                infinities += abs(value) == np.inf
                scaled = (value - shifts[column]) * scales[column]
                out[row, column] = scaled if value == value else 0.0
        else:
            for column in range(numbers.shape[1]):
                infinities += abs(numbers[source, column]) == np.inf
            for column in range(width):
                value = numbers[source, np.uintp(sources[column])]
                scaled = (value - shifts[column]) * scales[column]
                out[row, column] = scaled if value == value else 0.0
        if softness > 0:
            for column in range(width):
                bounded = min(max(out[row, column], -bound), bound)
                out[row, column] = bounded / np.sqrt(one + softness * bounded * bounded)
    return infinities


@loop
def ramps(
    numbers: np.ndarray,
    rows: np.ndarray,
    sources: np.ndarray,
    shapes: np.ndarray,
    first: int,
    out: np.ndarray,
) -> None:
    """Features that climb from 0 to 1. The rows of `shapes`: foot, slope, mean, value at a gap."""
    for row in range(len(rows)):
        for ramp in range(len(sources)):
            value = np.float64(numbers[np.uintp(rows[row]), np.uintp(sources[ramp])])
            height = min(max((value - shapes[0, ramp]) * shapes[1, ramp], 0.0), 1.0)
            feature = height - shapes[2, ramp] if value == value else shapes[3, ramp]
            out[row, np.uintp(first + ramp)] = feature


@loop
def hats(
    numbers: np.ndarray,
    sources: np.ndarray,
    knots: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    out_starts: np.ndarray,
    out_columns: np.ndarray,
    out_values: np.ndarray,
) -> None:
    """Sparse rows of the two hats around each number, and then the row's own sparse entries.

    A source has a hat for each of its `knots`, and one more for a gap.
    """
    count, taken = knots.shape[1], 0
    for row in range(len(numbers)):
        at = out_starts[row]
        for place in range(len(sources)):
            value, own, below = np.float64(numbers[row, sources[place]]), knots[place], 0
            for knot in range(1, count - 1):
                below += own[knot] <= value
            share = min(max((value - own[below]) / (own[below + 1] - own[below]), 0.0), 1.0)
            below, share = (below, share) if value == value else (count - 1, 1.0)
            out_columns[at], out_values[at] = place * (count + 1) + below, 1 - share
            out_columns[at + 1], out_values[at + 1] = place * (count + 1) + below + 1, share
            at += 2
        for entry in range(at, out_starts[row + 1]):
            out_columns[entry] = len(sources) * (count + 1) + columns[taken]
            out_values[entry] = values[taken]
            taken += 1


@loop
def scatter(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray,
    rows: np.ndarray,
    first: int,
    out: np.ndarray,
) -> None:
    """Write sparse rows into `out`, from column `first` on."""
    for row in range(len(rows)):
        for column in range(len(scales)):
            out[row, np.uintp(first + column)] = 0
        for entry in range(starts[rows[row]], starts[rows[row] + 1]):
            out[row, first + columns[entry]] = values[entry] * scales[columns[entry]]


@loop
def part_columns(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    places: np.ndarray,
    dense: np.ndarray,
    out_starts: np.ndarray,
    out_columns: np.ndarray,
    out_values: np.ndarray,
) -> None:
    """Send each column to its place: in `dense`, past that in the sparse output, or at −1 nowhere.

    A gap in a sparse column becomes zero, its usual value.
    """
    first, at = dense.shape[1], 0
    out_starts[0] = 0
    for row in range(len(dense)):
        for entry in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            place, value = places[np.uintp(columns[entry])], values[entry]
            if 0 <= place < first:
                dense[row, np.uintp(place)] = value
            # Written either way, and kept by moving on, since a branch here is hard to foresee.
            out_columns[np.uintp(at)], out_values[np.uintp(at)] = place - first, value
            at += (place >= first) & (value == value)
        out_starts[row + 1] = at


@loop
def interleave(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray,
    rows: np.ndarray,
    dense: np.ndarray,
    constant: bool,
    out_starts: np.ndarray,
    out_columns: np.ndarray,
    out_values: np.ndarray,
) -> None:
    """Sparse rows made of a row of `dense`, a scaled sparse row and, if `constant`, a 1."""
    first = dense.shape[1]
    for row in range(len(rows)):
        at = out_starts[row]
        for column in range(first):
            out_columns[at], out_values[at] = column, dense[row, column]
            at += 1
        for entry in range(starts[rows[row]], starts[rows[row] + 1]):
            out_columns[at] = first + columns[entry]
            out_values[at] = values[entry] * scales[columns[entry]]
            at += 1
        if constant:
            out_columns[at], out_values[at] = first + len(scales), 1


@inlined
def _mixed(state: np.uint64, value: float) -> np.uint64:
    # Every NaN must give the same bits, and so must both zeros.
    bits: Any = np.float64(value).view(np.uint64) if abs(value) > 0 else np.uint64(value == 0)
    mixed = (state ^ bits) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return mixed ^ (mixed >> np.uint64(32))


@loop
def hash_rows(numbers: np.ndarray, out: np.ndarray) -> None:
    """Mix each row into its entry of `out`."""
    for row in range(len(numbers)):
        for column in range(numbers.shape[1]):
            out[row] = _mixed(out[row], np.float64(numbers[row, column]))


@loop
def hash_sparse_rows(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        for entry in range(starts[row], starts[row + 1]):
            out[row] = _mixed(
                _mixed(out[row], np.float64(columns[entry])), np.float64(values[entry])
            )
