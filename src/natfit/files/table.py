"""A file of any format as named columns and batches of data rows."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

import polars as pl

from natfit.cells import numbers
from natfit.cells.batch import CellBatch
from natfit.cells.hints import Hints, Style
from natfit.cells.names import quoted, tidy_name
from natfit.files import limits, source
from natfit.files.delimited import read_delimited
from natfit.files.header import Grid, column_key
from natfit.files.not_found import why_not_found
from natfit.files.parquet import ParquetParts, is_pattern, matches, read_parquet
from natfit.files.records import is_json, read_json
from natfit.kernels.threads import read_ahead


class TableFile:
    """An open file. Its rows can be gone through once."""

    def __init__(
        self, grid: Grid, hints: Hints, stream: BinaryIO | None = None, size: int = 0
    ) -> None:
        self._grid, self._stream, self._size = grid, stream, size
        self._repeated = grid.header.repeated()
        self._rows_read = 0
        self.hints = hints
        self.separator = grid.separator
        self.typed_by_hand = grid.typed_by_hand
        self.names_are_final = grid.typed_by_hand or grid.height is not None
        self.notes = grid.notes
        self._take_names(grid.header.names())
        self.unnamed = grid.header.unnamed()
        if grid.header.row > 1 and any(grid.header.cells):
            self.notes.append(f"The column names are on row {grid.header.row}.")

    def _take_names(self, names: list[str]) -> None:
        self.names = names
        self._by_key: dict[str, list[str]] = {}
        for name in names:
            self._by_key.setdefault(column_key(name), []).append(name)

    def has(self, name: str) -> bool:
        return column_key(name) in self._by_key

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        matches = self._by_key.get(column_key(name), [])
        if tidy_name(name) in matches:
            matches = [tidy_name(name)]
        if not matches:
            raise ValueError(why_not_found(name, self.names, self._grid))
        if len(matches) > 1 or matches[0] in self._repeated:
            raise ValueError(f"more than one column is called {quoted(name)}; rename one of them")
        return matches[0]

    def find_each(self, names: str) -> list[str]:
        """The columns that a name, or several with commas between, could stand for."""
        if not self.has(names) and "," in names:
            return [found for name in names.split(",") for found in self.find_each(name)]
        if tidy_name(names) in self._repeated:
            pattern = re.escape(tidy_name(names)) + r"(?: \(\d+\))*"
            return [name for name in self.names if re.fullmatch(pattern, name)]
        return [self.find(names)]

    def style(self, witnesses: Iterable[pl.Series]) -> Style:
        """The file's spelling, as far as these of its columns show it."""
        decimal = self.hints.decimal or numbers.shared_decimal(witnesses)
        return Style(self.hints, self.separator, decimal)

    def fraction_read(self) -> float:
        if self._grid.height:
            return self._rows_read / self._grid.height
        return self._stream.tell() / self._size if self._stream else 0

    def bytes_to_fit(self) -> int:
        """About how much memory it would take to read the table whole, and fit to it."""
        if self._grid.height is None:
            return self._size * limits.MEMORY_PER_CHARACTER
        return self._grid.height * len(self.names) * limits.MEMORY_PER_CELL

    def batches(self) -> Iterator[CellBatch]:
        """The data rows: none that is empty, repeats the header or was to be skipped."""
        is_bare = True
        for batch in self._grid.batches:
            self._rows_read += len(batch)
            for rows in self.hints.skip_rows:
                batch = batch.without(batch.rows.is_between(rows.start, rows.stop, "left"))
            if self.typed_by_hand:
                batch = batch.without(_is_empty(batch) | self._grid.header.is_restated(batch))
            if len(batch):
                _check_cell_lengths(batch)
                is_bare = False
                yield batch
        if is_bare:
            raise ValueError("the file has no rows of data")

    def whole(self) -> CellBatch:
        what = "cells to hold in memory"
        limits.check((self._grid.height or 0) * len(self.names), limits.CELLS_IN_MEMORY, what)
        batches = []
        for batch in self.batches():
            limits.check(self._rows_read * len(batch.columns), limits.CELLS_IN_MEMORY, what)
            batches.append(batch)
        whole = CellBatch.join(batches)
        self._take_names(list(whole.columns))
        return whole


@contextmanager
def open_table(path: str, wanted: Collection[str], hints: Hints) -> Iterator[TableFile]:
    """The table in a file, or on standard input if `path` is "-", or in several Parquet files.

    The content tells the format, whatever the name. The names of the `wanted` columns pick out
    the sheet, the separator and the header.
    """
    if is_pattern(path):
        yield TableFile(ParquetParts.of_parquet(matches(path)).grid(), hints)
        return
    with ExitStack() as files:
        stream = files.enter_context(source.open_bytes(path))
        size, signature = source.size(stream), source.signature(stream)
        if signature == b"PAR1":
            grid = read_parquet(stream)
        elif signature == b"PK\x03\x04":
            from natfit.files.workbook import read_workbook

            grid = read_workbook(stream, wanted, hints)
        elif signature == b"\xd0\xcf\x11\xe0":
            raise ValueError(
                "this is an xls or a password-protected workbook; save it as plain xlsx"
            )
        else:
            text = files.enter_context(source.open_text(stream, hints.encoding))
            grid = (read_json if is_json(text) else read_delimited)(text, wanted, hints)
            if not text.encoding.lower().startswith("utf") and not hints.encoding:
                grid.notes.append(f"Read the text as {text.encoding}; --encoding names another.")
                if not "".join(wanted).isascii():
                    grid.doubt = f"it was read as {text.encoding}, and --encoding names another"
        grid.batches = files.enter_context(read_ahead(grid.batches))
        yield TableFile(grid, hints, stream, size)


def _is_empty(batch: CellBatch) -> pl.Series:
    # A row is full if its first cell begins with a visible ASCII character. Few rows are left.
    first = next(iter(batch.columns.values()))
    empty = ~((first >= "!") & (first < "~")).fill_null(False)
    for values in batch.columns.values():
        if not empty.any():
            break
        empty = empty.scatter(empty.arg_true(), _is_blank(values.filter(empty)))
    return empty


def _is_blank(text: pl.Series) -> pl.Series:
    return ~text.str.contains(r"\S").fill_null(False)


def _check_cell_lengths(batch: CellBatch) -> None:
    for name, values in batch.columns.items():
        if values.dtype != pl.String or values.estimated_size() <= limits.CELL_CHARACTERS:
            continue
        if (values.str.len_bytes() > limits.CELL_CHARACTERS).any():  # Quicker than characters.
            lengths = values.str.len_chars()
            longest = lengths.arg_max() or 0
            what = f"characters in the cell at row {batch.rows[longest]}, column {quoted(name)}"
            limits.check(lengths[longest], limits.CELL_CHARACTERS, what)
