"""CSV and its relatives, as batches of text cells.

Polars splits the blocks that are tidy. It misreads or rejects a stray quote and fills short rows
without a word, so any other block goes through the standard library's reader, row by row.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import chain
from typing import TextIO

import numpy as np
import polars as pl

from natfit.cells.batch import CellBatch, row_numbers
from natfit.cells.hints import Hints
from natfit.cells.names import counted
from natfit.files import limits
from natfit.files.dialect import Dialect, find_dialect, split
from natfit.files.header import COMMENT, Grid
from natfit.files.source import read_line, read_lines

BLOCK_CHARACTERS = 2**22
_CHARACTERS_PER_COLUMN = 500  # Each column of each block has a fixed cost.


def read_delimited(text: TextIO, wanted: Collection[str], hints: Hints) -> Grid:
    dialect = find_dialect(text, wanted, hints)
    text.seek(0)
    batches = _Body(text, dialect, hints).batches()
    grid = Grid(dialect.header, batches, typed_by_hand=True, separator=dialect.separator)
    if dialect.has_row_names:
        grid.notes.append("The header is one name short, so the first column names the rows.")
    if len(dialect.header.cells) == 1:
        grid.doubt = "nothing seems to separate its cells, so say what does with --separator"
    return grid


class _Body:
    """The rows below the header."""

    def __init__(self, text: TextIO, dialect: Dialect, hints: Hints) -> None:
        self.text, self.dialect, self.hints = text, dialect, hints
        self.separator, header = dialect.separator, dialect.header
        self.names = header.names()
        self.schema = dict.fromkeys(map(str, range(len(self.names))), pl.String)
        named = [position for position, cell in enumerate(header.cells, 1) if cell]
        self.least_cells = max(named, default=len(self.names))
        self.row = 0

    def batches(self) -> Iterator[CellBatch]:
        while self.row < min(self.dialect.comments, self.dialect.header.row):
            read_line(self.text)
            self.row += 1
        while self.row < self.dialect.header.row:
            list(self._records(self._read_line() or "\n"))
        size = max(BLOCK_CHARACTERS, _CHARACTERS_PER_COLUMN * len(self.names))
        # The blank line keeps Polars from taking the block's start for a compressed file's.
        while (block := read_lines(self.text, size, start=b"\n")) != b"\n":
            if self.dialect.is_from_r:
                block = self.dialect.standard(block.decode()).encode()
            frame = self._split_tidy(block)
            if frame is None:
                yield self._split_by_rows(block[1:].decode())
            else:
                yield CellBatch.of(self.names, frame, row_numbers(self.row + 1, frame.height))
                self.row += frame.height

    def _read_line(self) -> str:
        return self.dialect.standard(read_line(self.text))

    def _split_by_rows(self, block: str) -> CellBatch:
        rows = {}
        for cells in self._records(block):
            if not "".join(cells).strip() or self.hints.skips(self.row):
                continue
            if (
                len(cells) == len(self.names)
                or self.hints.keeps(self.row)
                or not _is_comment(cells)
            ):
                rows[self.row] = self._fitted(cells)
        frame = pl.DataFrame(list(rows.values()), self.schema, orient="row")
        return CellBatch.of(self.names, frame, pl.Series(list(rows), dtype=pl.Int64))

    def _split_tidy(self, block: bytes) -> pl.DataFrame | None:
        """The block's cells, if its quotes are in order and every row has the header's length."""
        codes, width, has_quotes = np.frombuffer(block, np.uint8), len(self.names), b'"' in block
        mostly_blank = np.count_nonzero(codes == ord("\n")) * width > 2 * len(block)
        is_aligned = self.separator == " " and (b"  " in block or b"\n " in block)
        if mostly_blank or is_aligned or (has_quotes and not self._quotes_pair(block)):
            return None
        try:
            frame = pl.read_csv(
                block, has_header=False, skip_lines=1, separator=self.separator, schema=self.schema
            )
        except pl.exceptions.PolarsError:
            return None
        surplus = np.count_nonzero(codes == ord(self.separator)) - frame.height * (width - 1)
        if has_quotes:
            inside = pl.all().str.count_matches(self.separator, literal=True).sum()
            surplus -= sum(frame.select(inside).row(0))
        return None if surplus else frame

    def _quotes_pair(self, block: bytes) -> bool:
        separator = re.escape(self.separator)
        cell = f'(?:"(?:[^"]|"")*"|[^"\n{separator}]*)'
        return pl.Series([block.decode()]).str.contains(f"^(?:{cell}[\n{separator}])*{cell}$")[0]

    def _records(self, block: str) -> Iterator[list[str]]:
        """The block's rows. The last one reads on in the file, if it ends inside a quote."""
        pending = io.StringIO(block)
        taken: list[str] = []

        def lines() -> Iterator[str]:
            for line in chain(pending, iter(self._read_line, "")):
                taken.append(line)
                yield line

        reader = split(lines(), self.separator)
        while pending.tell() < len(block):
            self.row += 1
            taken.clear()
            try:
                cells = next(reader)
                if len(taken) > 1:  # Either a cell of several lines, or a quote left open.
                    next(split(taken, self.separator, strict=True))
            except csv.Error:
                raise ValueError(
                    f'row {self.row} opens a quote (") that is never closed, or has a cell past '
                    f"the limit of {limits.CELL_CHARACTERS:,} characters"
                ) from None
            yield cells

    def _fitted(self, cells: list[str]) -> list[str]:
        """The row at the header's length. Only blanks may be cut off."""
        width = len(self.names)
        if len(cells) == width:
            return cells
        too_long = "".join(cells[width:]).strip()
        if too_long or (len(cells) < self.least_cells and not self.hints.keeps(self.row)):
            remedy = (
                f"put quotes around a cell that holds {self.separator!r}"
                if too_long
                else f"pass --keep-rows {self.row} (or 'all') if its last cells are gaps"
            )
            raise ValueError(
                f"row {self.row} has {counted(len(cells), 'cell')}, but the table has "
                f"{counted(width, 'column')}; {remedy}, or leave it out with --skip-rows {self.row}"
            )
        return (cells + [""] * width)[:width]


def _is_comment(cells: list[str]) -> bool:
    """`# 12` is how some write a row's number."""
    return bool(COMMENT.match(cells[0])) and not cells[0].strip("# ").isdecimal()
