"""Products with a matrix in compressed sparse row form. Each adds into `out`."""

from functools import partial

import numpy as np

from natfit.kernels.jit import loop


# Free to reorder a row's sum, LLVM uses gathers, which were 3x slower on rows of a dozen entries.
@partial(loop, exact=True)
def product(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, matrix: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(starts) - 1):
        if out.shape[1] == 1:
            total = out[row, 0]
            for entry in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
                total += values[entry] * matrix[np.uintp(columns[entry]), 0]
            out[row, 0] = total
            continue
        # Four entries at a time, so that the sums are read and written less often.
        own, rest = out[row], starts[row + 1] - (starts[row + 1] - starts[row]) % 4
        for entry in range(starts[row], rest, 4):
            at, x = columns[entry:], values[entry:]
            a, b, c, d = matrix[at[0]], matrix[at[1]], matrix[at[2]], matrix[at[3]]
            xa, xb, xc, xd = x[0], x[1], x[2], x[3]
            for k in range(len(own)):
                own[k] += xa * a[k] + xb * b[k] + xc * c[k] + xd * d[k]
        for entry in range(rest, starts[row + 1]):
            value, line = values[entry], matrix[columns[entry]]
            for k in range(len(own)):
                own[k] += value * line[k]


@loop
def transposed_product(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, matrix: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(starts) - 1):
        if out.shape[1] == 1:
            factor = matrix[row, 0]
            for entry in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
                out[np.uintp(columns[entry]), 0] += values[entry] * factor
            continue
        for entry in range(starts[row], starts[row + 1]):
            value, column = values[entry], np.uintp(columns[entry])
            for output in range(out.shape[1]):
                out[column, output] += value * matrix[row, output]


@loop
def half_grams(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out[:, :, m]` so that it plus its transpose is Xᵀ diag(weights[:, m]) X."""
    for row in range(len(starts) - 1):
        for first in range(starts[row], starts[row + 1]):
            left = np.uintp(columns[first])
            if weights.shape[1] == 1:
                factor = values[first] * weights[row, 0]
                out[left, left, 0] += 0.5 * factor * values[first]
                for second in range(np.uintp(first + 1), np.uintp(starts[row + 1])):
                    out[left, np.uintp(columns[second]), 0] += factor * values[second]
                continue
            for second in range(first, starts[row + 1]):
                right = np.uintp(columns[second])
                pair = values[first] * values[second] * (0.5 if first == second else 1.0)
                for gram in range(weights.shape[1]):
                    out[left, right, gram] += pair * weights[row, gram]


@partial(loop, exact=True)
def forms(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    matrices: np.ndarray,
    out: np.ndarray,
) -> None:
    """xᵀ `matrices[:, :, m]` x for each row x. The matrices are symmetric."""
    for row in range(len(starts) - 1):
        start, end = np.uintp(starts[row]), np.uintp(starts[row + 1])
        for form in range(out.shape[1]):
            half = 0.0
            for first in range(start, end):
                line = matrices[np.uintp(columns[first]), :, form]
                total = 0.5 * values[first] * line[np.uintp(columns[first])]
                for second in range(first + np.uintp(1), end):
                    total += values[second] * line[np.uintp(columns[second])]
                half += values[first] * total
            out[row, form] += 2 * half


@loop
def column_sums(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each column's weight of entries that are not 0, sum of squares, and weight of non-ones.

    If `weights` is empty, each is 1.
    """
    for row in range(len(starts) - 1):
        weight = weights[row] if len(weights) else 1.0
        for entry in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            value, column = np.float64(values[entry]), np.uintp(columns[entry])
            if value != 0:
                out[0, column] += weight
                if value != 1:
                    out[1, column] += weight * value * value
                    out[2, column] += weight
                else:
                    out[1, column] += weight


@loop
def from_codes(
    codes: np.ndarray, firsts: np.ndarray, starts: np.ndarray, columns: np.ndarray
) -> None:
    """The pattern of indicators, from `codes` as (terms, rows) and each term's first column."""
    at = starts[0] = 0
    for row in range(codes.shape[1]):
        for term in range(len(codes)):
            if codes[term, row] >= 0:
                columns[np.uintp(at)] = firsts[term] + codes[term, row]
                at += 1
        starts[row + 1] = at


@loop
def append_column(starts: np.ndarray, columns: np.ndarray, last: int, out: np.ndarray) -> None:
    """Each row's columns, and then `last`."""
    for row in range(len(starts) - 1):
        for entry in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            out[entry + np.uintp(row)] = columns[entry]
        out[starts[row + 1] + row] = last


@loop
def take(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    out_columns: np.ndarray,
    out_values: np.ndarray,
) -> None:
    """Copy the entries of `rows`, end to end."""
    at = 0
    for row in rows:
        for entry in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            out_columns[np.uintp(at)], out_values[np.uintp(at)] = columns[entry], values[entry]
            at += 1
