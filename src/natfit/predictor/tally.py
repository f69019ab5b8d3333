"""Counting the rows that have a far value or a new gap, to tell the user of them."""

import inspect
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import numpy as np

from natfit.cells.names import counted, quoted
from natfit.predictor.ranges import OddCells
from natfit.tables.encoding import Encoding

Found: TypeAlias = dict[int, OddCells]  # For each chunk that has any, by its first row.

_PACKAGE = str(Path(__file__).parents[1])
_MOST_NAMES = 8


class UnfamiliarRowsWarning(UserWarning):
    """Some rows have a value far outside the training range, or a gap where training had none.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("error", UnfamiliarRowsWarning)  # doctest: +SKIP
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

    def count(self, cells: OddCells, encoding: Encoding) -> None:
        columns, names = encoding.number_columns()[cells.numbers], encoding.columns
        self.rows += len(np.unique(cells.rows[cells.far | cells.gap]))
        for counts, own in ((self.far, cells.far), (self.gaps, cells.gap)):
            # A date is several numbers, and one cell.
            distinct = np.unique(cells.rows[own] * len(names) + columns[own]) % len(names)
            for column, rows in zip(*np.unique_counts(distinct), strict=True):
                counts[names[column].name] += int(rows)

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


@contextmanager
def watching(encoding: Encoding, tally: Tally | None) -> Iterator[Found]:
    """What is found goes into `tally` or, with none, into one warning."""
    found: Found = {}
    yield found
    own = Tally() if tally is None else tally
    for cells in found.values():
        own.count(cells, encoding)
    if tally is None and own.rows:
        warnings.warn(own.notes()[0], UnfamiliarRowsWarning, stacklevel=_depth())


def _depth() -> int:
    """The caller's stack level that points at the first line outside the package."""
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(inspect.currentframe())]
    return max(at for at, name in enumerate(files) if name.startswith(_PACKAGE)) + 1
