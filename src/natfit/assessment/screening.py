"""Finding the column, if any, whose repeated levels may let a model recognise a row's owner.

If rows of one level have much the same target, a model that has seen some of them can look up the
rest: by the level itself, or by anything else that they share.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from natfit.data.rows import Block
from natfit.tables.encoding import Encoding
from natfit.tables.table import Table
from natfit.training.preparing.dataset import Dataset, sample

FEWEST_LEVELS = 20  # That repeat. Fewer are kinds of row, which new rows will be too.
# The pairs of rows that share a level grow as the square of the sample, so it grows as a root.
_ROWS_PER_ROOT_ROW, _FEWEST_ROWS, _MOST_CELLS = 40, 3000, 1 << 21
_FEWEST_WIDE_ROWS = 500  # However many cells they have.
_SURE = 3.5  # Standard errors. Among a hundred idle columns, one passes in about 2% of tables.
_LEAST_SHARE = 0.3  # Of the model's own squared error. A level that knows less cannot matter.
# A measurement that is constant for each person divides the rows as their code does. These factors
# break such ties in favour of the code.
_WHOLE, _FRACTIONAL = 0.9, 0.7


class Suspect(NamedTuple):
    name: str
    levels: np.ndarray  # A number for each row of X, or NaN for a row that has no level.


def suspect_among(
    dataset: Dataset, error: float, others: Mapping[str, np.ndarray], effort: float
) -> Suspect | None:
    """`error` is the model's mean squared error, on the scale of the encoded targets.

    `others` has codes for columns that are no features. `effort` is a factor on the sample.
    """
    encoding, width = dataset.encoding, dataset.encoding.width + len(others)
    most = effort * max(_ROWS_PER_ROOT_ROW * len(dataset.used) ** 0.5, _FEWEST_ROWS)
    rng = np.random.default_rng(0)
    rows = sample(dataset.used, int(min(most, max(_MOST_CELLS / width, _FEWEST_WIDE_ROWS))), rng)
    order = rng.permutation(len(rows))  # So that neighbours in the file are not paired.
    table, targets = table_at(dataset, rows), dataset.truth(rows)[0][order]
    candidates = [*_columns(encoding, table), *((k, v[rows], True) for k, v in others.items())]
    best: Any = None  # A position in X, or a name among the others.
    most_known = _LEAST_SHARE * error
    for key, values, ordered in candidates:
        if (known := _known_by_level(values[order], ordered, targets)) > most_known:
            best, most_known = key, known
    if best is None:
        return None
    if isinstance(best, str):
        return Suspect(best, others[best])

    def levels(part: Block[Table]) -> np.ndarray:
        return _values(encoding, part.inputs, best)

    return Suspect(encoding.columns[best].name, dataset.column(levels))


def table_at(dataset: Dataset, rows: np.ndarray) -> Table:
    return Table.stack(dataset.on_rows(rows, lambda table: table))


def _columns(encoding: Encoding, table: Table) -> Iterator[tuple[int, np.ndarray, bool]]:
    """Each candidate's position in X, its values, and whether they are numbers."""
    plain = np.flatnonzero(encoding.periods() == 0)
    ordered = np.sort(table.numbers[:, plain].T)
    ties = ordered[:, 1:] == ordered[:, :-1]
    repeated = (ties[:, 1:] & ~ties[:, :-1]).sum(axis=1) + ties[:, :1].sum(axis=1)
    for number in plain[repeated >= FEWEST_LEVELS]:
        yield int(encoding.number_columns()[number]), table.numbers[:, number], True
    levels = np.bincount(encoding.sparse_columns()[encoding.factors() >= 0])
    for column in np.flatnonzero(levels >= FEWEST_LEVELS).tolist():
        yield column, _values(encoding, table, column), False


def _values(encoding: Encoding, table: Table, column: int) -> np.ndarray:
    if len(numbers := np.flatnonzero(encoding.number_columns() == column)):
        return table.numbers[:, numbers[0]].astype(np.float64)
    sparse, values = table.sparse, np.full(len(table), np.nan)
    assert sparse is not None
    levels = (encoding.sparse_columns() == column) & (encoding.factors() >= 0)
    own = np.flatnonzero(levels[sparse.columns])
    values[np.searchsorted(sparse.starts, own, "right") - 1] = sparse.columns[own]
    return values


def _known_by_level(values: np.ndarray, ordered: bool, targets: np.ndarray) -> float:
    """The variance of the target that a level tells, and that the next level does not.

    For a quantity such as age, the next value tells as much. For a code, it tells nothing.
    """
    rows = np.flatnonzero(~np.isnan(values))
    levels, codes = np.unique(values[rows], return_inverse=True)
    if not ordered:
        codes = np.random.default_rng(0).permutation(len(levels))[codes]
    counts = np.bincount(codes)
    if np.count_nonzero(counts > 1) < FEWEST_LEVELS:
        return 0.0
    rows, codes = rows[np.argsort(codes, kind="stable")], np.sort(codes)
    firsts = counts.cumsum() - counts
    own = np.flatnonzero((counts[codes] > 1) & (codes < len(levels) - 1))
    codes, places = codes[own], own - firsts[codes[own]] + 1
    within, between = (
        _distances(targets, rows[own], rows[firsts[level] + places % counts[level]])
        for level in (codes, codes + 1)
    )
    # A common value, such as zero, must not speak for all the levels.
    weights = np.minimum(np.median(counts[counts > 1]) / counts[codes], 1)
    weights /= weights.sum()
    known = weights @ (between - within)
    if known < _SURE * np.linalg.norm(weights * (between - within - known)):
        return 0.0
    return known * (1 if not ordered else _FRACTIONAL if (levels % 1).any() else _WHOLE)


def _distances(targets: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Half the squared distance within each pair of rows, whose mean is a variance."""
    if targets.ndim == 1:
        return (targets[first] != targets[second]).astype(float)
    return ((targets[first] - targets[second]) ** 2).sum(axis=1) / 2
