"""CSV and its relatives, as batches of text cells.

Polars splits the blocks that are tidy. It misreads or rejects a stray quote and fills short rows
without a word, so any other block goes through the standard library's reader, row by row.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import TextIO

import numpy as np
import polars as pl

from natfit.cells.batch import CellBatch, row_numbers
from natfit.cells.hints import Hints
from natfit.cells.names import counted
from natfit.files import limits
from natfit.files.header import ROWS_SEARCHED, Grid, Header, count_wanted, find_header
from natfit.files.source import read_line, read_lines

# Rarest inside cells first, which settles ties.
_SEPARATORS = "\t;|,"
_SAMPLE_CHARACTERS = 2**16
BLOCK_CHARACTERS = 2**22
_CHARACTERS_PER_COLUMN = 500  # Each column of each block has a fixed cost.


def read_delimited(text: TextIO, wanted: Collection[str], hints: Hints) -> Grid:
    csv.field_size_limit(limits.CELL_CHARACTERS)
    sample = read_lines(text, _SAMPLE_CHARACTERS).decode() + read_line(text)
    sample += "".join(read_line(text) for _ in range((hints.header or 0) - sample.count("\n")))
    separator = hints.separator or max(_SEPARATORS, key=lambda s: _merit(sample, s, wanted))
    top = _top_rows(sample, separator, max(ROWS_SEARCHED, hints.header or 0))
    header = find_header(top, wanted, hints)
    text.seek(0)
    batches = _Body(text, separator, header, hints).batches()
    return Grid(header, batches, typed_by_hand=True, separator=separator)


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _top_rows(sample: str, separator: str, count: int = ROWS_SEARCHED) -> list[list[str]]:
    # No cell of the sample is too long, so that a wrong separator is no reason to refuse a file.
    limit = csv.field_size_limit(len(sample) + 1)
    try:
        return list(islice(_split(io.StringIO(sample), separator), count))
    finally:
        csv.field_size_limit(limit)


def _merit(sample: str, separator: str, wanted: Collection[str]) -> tuple[int, int, int]:
    """The right separator reveals the wanted names, and gives rows of one length."""
    rows = _top_rows(sample, separator)
    found = count_wanted(rows, wanted)
    lengths = Counter(len(row) for row in rows if len(row) > (0 if found else 1))
    beside_others = count_wanted([row for row in rows if len(row) > 1], wanted)
    return found, beside_others, max(lengths.values(), default=0)


class _Body:
    """The rows below the header."""

    def __init__(self, text: TextIO, separator: str, header: Header, hints: Hints) -> None:
        self.text, self.separator, self.header, self.hints = text, separator, header, hints
        self.names = header.names()
        self.schema = dict.fromkeys(map(str, range(len(self.names))), pl.String)
        named = [position for position, cell in enumerate(header.cells, 1) if cell]
        self.least_cells = max(named, default=len(self.names))
        self.row = 0

    def batches(self) -> Iterator[CellBatch]:
        for _ in range(self.header.row):
            list(self._records(read_line(self.text) or "\n"))
        size = max(BLOCK_CHARACTERS, _CHARACTERS_PER_COLUMN * len(self.names))
        # The blank line keeps Polars from taking the block's start for a compressed file's.
        while (block := read_lines(self.text, size, start=b"\n")) != b"\n":
            frame = self._split_tidy(block)
            if frame is None:
                yield self._split_by_rows(block[1:].decode())
            else:
                yield CellBatch.of(self.names, frame, row_numbers(self.row + 1, frame.height))
                self.row += frame.height

    def _split_by_rows(self, block: str) -> CellBatch:
        rows = {}
        for cells in self._records(block):
            if "".join(cells).strip() and not self.hints.skips(self.row):
                rows[self.row] = self._fitted(cells)
        frame = pl.DataFrame(list(rows.values()), self.schema, orient="row")
        return CellBatch.of(self.names, frame, pl.Series(list(rows), dtype=pl.Int64))

    def _split_tidy(self, block: bytes) -> pl.DataFrame | None:
        """The block's cells, if its quotes are in order and every row has the header's length."""
        codes, width, has_quotes = np.frombuffer(block, np.uint8), len(self.names), b'"' in block
        mostly_blank = np.count_nonzero(codes == ord("\n")) * width > 2 * len(block)
        if mostly_blank or self.separator == " " or (has_quotes and not self._quotes_pair(block)):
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
            for line in chain(pending, iter(lambda: read_line(self.text), "")):
                taken.append(line)
                yield line

        reader = _split(lines(), self.separator)
        while pending.tell() < len(block):
            self.row += 1
            taken.clear()
            try:
                cells = next(reader)
                if len(taken) > 1:  # Either a cell of several lines, or a quote left open.
                    next(_split(taken, self.separator, strict=True))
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
