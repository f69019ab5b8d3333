"""Finding the row that names the columns, under whatever titles and comments stand above it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

import polars as pl

from natfit.cells.batch import CellBatch
from natfit.cells.hints import Hints
from natfit.cells.names import name_key, tidy_name
from natfit.files import limits
from natfit.files.stacked import Rows, is_number, names_by_column, one_name_each, stack_around

Row = Sequence[str | None]
ROWS_SEARCHED = 200
# Only the first is surely a comment. `#name` may be a header, and `#N/A` and `#123` are data.
COMMENT = re.compile(r"\s*(?:#+|//)(?:\s|$)")
MAYBE_COMMENT = re.compile(r"\s*(?:#|//)")
_MARK = re.compile(r"^\s*#+\s*(?=[^\s#])")
_INDEX_NAME = re.compile(r"__index_level_\d+__|__null_dask_index__|_row")  # pandas, Dask and R


@dataclass(frozen=True)
class Header:
    row: int  # The data start below it.
    cells: Row
    top: Sequence[Row] = ()  # the rows that it was found among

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

    def unnamed(self) -> set[str]:
        """The columns that stand among named ones with no name of their own, as an index does."""
        pairs = zip(self.names(), self.cells, strict=True) if any(self.cells) else ()
        return {name for name, cell in pairs if not _filled([cell]) or _INDEX_NAME.fullmatch(name)}

    def is_restated(self, batch: CellBatch) -> pl.Series:
        """The rows that repeat the header, as they do where files were joined end to end."""
        same = pl.repeat(any(self.cells), len(batch), eager=True)
        for cell, values in zip(self.cells, batch.columns.values(), strict=False):
            if cell and same.any():
                same &= values.eq_missing(cell) | values.eq_missing(f"# {cell}")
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
    doubt: str | None = None  # what may be the cause, should a column not be found


def column_key(name: str) -> str:
    """Names match in any letter case, and with or without the `#` that NumPy puts first."""
    return _MARK.sub("", name_key(name))


def find_header(top: Sequence[Row], wanted: Collection[str], hints: Hints) -> Header:
    """The first well-filled row that names the most of the `wanted` columns."""
    widths = [len(_filled(row)) for row in top]
    if not any(widths):
        raise ValueError("the file is empty")
    comments = count_comments(top)
    counts = Counter(filter(None, widths[comments:] or widths))
    usual = max(counts, key=lambda width: width * counts[width])
    if hints.header == 0:
        are_comments = (len(row) < usual or COMMENT.match(row[0] or "") for row in top[:comments])
        skipped = len(list(takewhile(bool, are_comments)))
        return Header(skipped, [None] * max(map(len, top[skipped:] or top)))
    if hints.header is not None:
        if hints.header > len(top) or not widths[hints.header - 1]:
            raise ValueError(f"--header {hints.header}: that row is empty")
        return Header(hints.header, _without_mark(top[hints.header - 1]), top)
    keys = set(map(column_key, wanted))
    rows = _squared([() if hints.skips(number) else row for number, row in enumerate(top, 1)])
    widest = max(map(len, top[comments:] or top))
    starts_with_data = any(map(is_number, rows[comments])) if 0 < comments < len(rows) else False

    def merit(index: int) -> tuple[int, bool, int]:
        if not any(rows[index]) or 2 * widths[index] < usual:
            return -1, False, 0
        found = keys & _keys_at(rows, index)
        if index < comments:  # The last comment that fits is the header, if the table has none.
            fits = 2 * widths[index] > usual and widths[index] <= widest
            return len(found), fits and (bool(found) or starts_with_data), index - comments
        if found and _is_data(rows, index, found, usual):
            return 0, False, 0
        is_full = 2 * widths[index] > usual or not rows[index][0]  # The corner may be left blank.
        return len(found), is_full and (bool(found) or not starts_with_data), 0

    stack = stack_around(rows, max(range(len(rows)), key=merit))
    if len(stack) == 1:
        return Header(stack.stop, _without_mark(top[stack.start]), top)
    columns = names_by_column(rows[stack.start : stack.stop])
    columns = columns[: max(len(top[index]) for index in stack)]
    return Header(stack.stop, one_name_each(columns, lambda name: column_key(name) in keys), top)


def count_comments(rows: Iterable[Row]) -> int:
    """How many rows at the top start as a comment does, with the blank rows among them."""
    firsts = ((row[0] or "") if _filled(row) else None for row in rows)
    cells = list(takewhile(lambda cell: cell is None or MAYBE_COMMENT.match(cell), firsts))
    return len(cells) if any(cells) else 0


def count_wanted(top: Sequence[Row], wanted: Collection[str]) -> int:
    """The most of the `wanted` names that any one row holds."""
    keys, rows = set(map(column_key, wanted)), _squared(top)
    return max((len(keys & _keys_at(rows, index)) for index in range(len(rows))), default=0)


def _keys_at(rows: Rows, index: int) -> set[str]:
    """Each name that a column would go by, if this row were in the header."""
    names = rows[index]
    if any(names) and len(stack := stack_around(rows, index)) > 1:
        columns = names_by_column(rows[stack.start : stack.stop])
        names = [name for own in columns for name in (*own, " ".join(own))]
    return set(map(column_key, filter(None, names)))


def _is_data(rows: Rows, index: int, found: set[str], usual_width: int) -> bool:
    """Whether the names `found` in a row are only values, in a table that starts further up."""
    row, below = rows[index], rows[index + 1 :]
    if not index or len(_filled(rows[index - 1])) < usual_width:
        return False
    if len(stack_around(rows, index)) > 1:
        return False
    numbers = list(map(is_number, row))
    if any(numbers) and numbers == list(map(is_number, rows[index - 1])):
        return True
    if 2 * len(set(row[1:])) < len(_filled(row)):
        return True
    places = [at for at, cell in enumerate(row) if column_key(cell) in found]
    alike = (other for other in below if other != row and list(map(is_number, other)) == numbers)
    return any(all(other[at] == row[at] for at in places) for other in alike)


def _without_mark(row: Row) -> Row:
    """numpy.savetxt writes its header as a comment. `# of rooms` is a name as it stands."""
    name = _MARK.sub("", row[0] or "")
    return row if not name or name in row or name.startswith("of ") else [name, *row[1:]]


def _squared(rows: Sequence[Row]) -> Rows:
    rows = [row[: limits.COLUMNS] for row in rows]
    width = max(map(len, rows), default=0)
    return [[(cell or "").strip() for cell in row] + [""] * (width - len(row)) for row in rows]


def _filled(row: Row) -> list[str]:
    return [cell for cell in row if cell and not cell.isspace()]
