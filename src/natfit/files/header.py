"""Finding the row that names the columns, under whatever title stands above it."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import polars as pl

from natfit.cells.batch import CellBatch
from natfit.cells.hints import Hints
from natfit.cells.names import name_key, tidy_name
from natfit.files import limits

Row = Sequence[str | None]
ROWS_SEARCHED = 200


@dataclass(frozen=True)
class Header:
    row: int  # 0 where there is none
    cells: Row

    def names(self) -> list[str]:
        """A distinct name for each column. An unnamed one is called after its position."""
        limits.check(len(self.cells), limits.COLUMNS, "columns")
        names: dict[str, None] = {}
        for position, cell in enumerate(self.cells, 1):
            name = tidy_name(cell or "") or f"column {position}"
            limits.check(len(name), limits.CELL_CHARACTERS, "characters in a column's name")
            while name in names:
                name = f"{name} ({position})"
            names[name] = None
        return list(names)

    def repeated(self) -> set[str]:
        counts = Counter(tidy_name(cell or "") for cell in self.cells)
        return {name for name, count in counts.items() if name and count > 1}

    def is_restated(self, batch: CellBatch) -> pl.Series:
        """The rows that repeat the header, as they do where files were joined end to end."""
        same = pl.repeat(self.row > 0, len(batch), eager=True)
        for cell, values in zip(self.cells, batch.columns.values(), strict=False):
            if cell and same.any():
                same &= values.eq_missing(cell)
        return same


@dataclass
class Grid:
    """What the reader of one format hands over."""

    header: Header
    batches: Iterator[CellBatch]
    typed_by_hand: bool = False  # so that it may hold empty rows and totals
    separator: str | None = None
    height: int | None = None  # where the format states it
    notes: list[str] = field(default_factory=list)


def find_header(rows: Sequence[Row], wanted: Collection[str], hints: Hints) -> Header:
    """The first well-filled row that names the most of the `wanted` columns."""
    widths = [len(_filled(row)) for row in rows]
    if not any(widths):
        raise ValueError("the file is empty")
    if hints.header == 0:
        return Header(0, [None] * max(map(len, rows)))
    if hints.header is not None:
        if hints.header > len(rows) or not widths[hints.header - 1]:
            raise ValueError(f"--header {hints.header}: that row is empty")
        return Header(hints.header, rows[hints.header - 1])
    usual = max(Counter(filter(None, widths)).items(), key=lambda pair: pair[0] * pair[1])[0]
    keys = set(map(name_key, wanted))

    def merit(index: int) -> tuple[int, bool]:
        if hints.skips(index + 1) or 2 * widths[index] < usual:
            return -1, False
        return len(keys.intersection(map(name_key, _filled(rows[index])))), (
            2 * widths[index] > usual or not rows[index][0]  # The corner may be left blank.
        )

    best = max(range(len(rows)), key=merit)
    return Header(best + 1, rows[best])


def count_wanted(rows: Sequence[Row], wanted: Collection[str]) -> int:
    """The most of the `wanted` names that any one row holds."""
    keys = set(map(name_key, wanted))
    return max((len(keys.intersection(map(name_key, _filled(row)))) for row in rows), default=0)


def _filled(row: Row) -> list[str]:
    return [cell for cell in row if cell and not cell.isspace()]
