"""Counting the rows that have a far value or a new gap, to tell the user of them."""

import inspect
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from natfit.cells.names import counted, quoted
from natfit.predictor.ranges import OddCells
from natfit.tables.encoding import Encoding, Gaps
from natfit.tables.table import Table

_PACKAGE = str(Path(__file__).parents[1])
_MOST_NAMES = 8


class UnfamiliarRowsWarning(UserWarning):
    """Some rows have a value far outside the training range, or a gap where training had none.

    Their predictions are still made, and are less sure. Correct the values, or filter this warning.

    Examples
    --------
    >>> import warnings
    >>> from natfit import LinearRegressor
    >>> model = LinearRegressor().fit([[x] for x in range(50)], [x % 7 for x in range(50)])
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     means = model.predict([[-99999]])
    >>> caught[0].category.__name__
    'UnfamiliarRowsWarning'
    """


@dataclass
class Tally:
    """How many rows were unfamiliar, and how many of them in each column."""

    rows: int = 0
    far: Counter[str] = field(default_factory=Counter)
    gaps: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Tally") -> None:
        self.rows += other.rows
        self.far += other.far
        self.gaps += other.gaps

    def notes(self) -> list[str]:
        kinds = (
            ("a value far outside the training range", self.far),
            ("a gap where training had none", self.gaps),
        )
        found = ", or ".join(f"{kind} in {_listed(counts)}" for kind, counts in kinds if counts)
        verb = "has" if self.rows == 1 else "have"
        return [f"{counted(self.rows, 'row')} {verb} {found}."] if self.rows else []


def _listed(counts: Counter[str]) -> str:
    named = [f"{quoted(name)} ({rows:,})" for name, rows in counts.most_common(_MOST_NAMES)]
    rest = len(counts) - len(named)
    return ", ".join(named) + (f" and {counted(rest, 'other column')}" if rest else "")


@dataclass(slots=True)
class Watch:
    """What one prediction finds."""

    encoding: Encoding
    gaps: Gaps = field(default_factory=dict)  # In text columns.
    cells: dict[int, OddCells] = field(default_factory=dict)  # By their chunk's first row.

    def table(self, X: Any) -> Table:
        return self.encoding.table(X, self.gaps)

    def tally(self) -> Tally:
        of_numbers = self.encoding.number_columns()
        far, gaps = [], [(rows, np.full(len(rows), at)) for at, rows in self.gaps.items()]
        for start, cells in self.cells.items():
            rows, columns = start + cells.rows, of_numbers[cells.numbers]
            far.append((rows[cells.far], columns[cells.far]))
            gaps.append((rows[cells.gap], columns[cells.gap]))
        count = len(np.unique(np.concatenate([rows for rows, _ in far + gaps])))
        return Tally(count, self._by_column(far), self._by_column(gaps))

    def _by_column(self, cells: list[tuple[np.ndarray, np.ndarray]]) -> Counter[str]:
        names, counts = [column.name for column in self.encoding.columns], Counter[str]()
        for rows, columns in cells:
            # A date is several numbers, and one cell.
            found = np.unique_counts(np.unique(rows * len(names) + columns) % len(names))
            counts.update({names[at]: int(own) for at, own in zip(*found, strict=True)})
        return counts


@contextmanager
def watching(encoding: Encoding, tally: Tally | None = None) -> Iterator[Watch]:
    """What is found goes into `tally` or, with none, into one warning."""
    yield (watch := Watch(encoding))
    if not (watch.cells or watch.gaps):
        return
    if tally is None:
        warnings.warn(watch.tally().notes()[0], UnfamiliarRowsWarning, stacklevel=_depth())
    else:
        tally.add(watch.tally())


def _depth() -> int:
    """The caller's stack level that points at the first line outside the package."""
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(inspect.currentframe())]
    return max(at for at, name in enumerate(files) if name.startswith(_PACKAGE)) + 1
