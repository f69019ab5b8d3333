"""The sheet of an xlsx workbook that holds the table, as text cells."""

import io
import re
import zipfile
import zlib
from collections.abc import Collection
from typing import BinaryIO

import fastexcel
import polars as pl

from natfit.cells.batch import CellBatch, row_numbers
from natfit.cells.hints import Hints
from natfit.cells.names import listed, name_key, quoted
from natfit.files import limits
from natfit.files.header import ROWS_SEARCHED, Grid, count_wanted, find_header

_STATED_CORNER = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*>')


def read_workbook(stream: BinaryIO, wanted: Collection[str], hints: Hints) -> Grid:
    content = stream.read()
    try:
        _check_size(content)
        book = fastexcel.read_excel(content)
        name, cells = _choose_sheet(book, wanted, hints.sheet)
        numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error):
        raise ValueError("this is a damaged xlsx workbook, or another kind of zip file") from None
    header = find_header(cells.head(max(ROWS_SEARCHED, hints.header or 0)).rows(), wanted, hints)
    columns = map(_with_all_digits, cells[header.row :], numbers[header.row :])
    rows = row_numbers(header.row + 1, cells.height - header.row)
    batch = CellBatch.of(header.names(), columns, rows)
    notes = [f"Read the sheet {quoted(name)}."] if len(book.sheet_names) > 1 else []
    return Grid(header, iter([batch]), typed_by_hand=True, height=len(batch), notes=notes)


def _check_size(content: bytes) -> None:
    """The reader lays out a sheet's whole rectangle, however few of its cells are filled."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        limits.check_unpacked(sum(part.file_size for part in archive.infolist()), len(content))
        for part in archive.infolist():
            if "worksheets/" not in part.filename:
                continue
            allowed = max(limits.SPARSE_CELLS, part.file_size)  # A filled cell takes many bytes.
            with archive.open(part) as sheet:
                stated = _STATED_CORNER.findall(sheet.read(2**13))
            # The stated corner also takes in cells that are only formatted, which do no harm.
            if not stated or _extent(stated)[0] > allowed:
                area, corner = _extent(_FILLED_CELL.findall(archive.read(part)))
                what = f"empty cells in a sheet, which reaches to {corner}"
                limits.check(area if area > allowed else 0, limits.SPARSE_CELLS, what)


def _extent(cells: list[tuple[bytes, bytes]]) -> tuple[int, str]:
    """The area of the rectangle from A1 that holds these cells, and its far corner."""
    letters = max((column for column, _ in cells), key=lambda c: (len(c), c), default=b"A")
    height = max((int(row) for _, row in cells), default=1)
    width = sum(26**place * (letter - ord("@")) for place, letter in enumerate(letters[::-1]))
    return width * height, f"{letters.decode()}{height}"


def _choose_sheet(
    book: fastexcel.ExcelReader, wanted: Collection[str], asked: str | None
) -> tuple[str, pl.DataFrame]:
    """The sheet asked for, or else the only one that names the wanted columns."""
    names = [n for n in book.sheet_names if asked is None or name_key(n) == name_key(asked)]
    if not names:
        raise ValueError(
            f"no sheet is called {quoted(asked)}; there are {listed(book.sheet_names)}"
        )
    best: list[str] = []
    best_merit, best_cells = (-1, False, False), pl.DataFrame()
    for name in names:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        cells = sheet.to_polars()
        found = count_wanted(cells.head(ROWS_SEARCHED).rows(), wanted)
        merit = (found, min(cells.shape) > 1, sheet.visible == "visible")
        if merit > best_merit:
            best, best_merit, best_cells = [name], merit, cells
        elif merit == best_merit and found:
            best.append(name)
    if len(best) > 1:
        raise ValueError(f"the table could be on any of {listed(best)}; choose with --sheet")
    return best[0], best_cells


def _with_all_digits(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel rounds a number to nine decimals when it gives it as text."""
    rounded = text.cast(pl.Float64, strict=False) != numbers
    return numbers.cast(pl.String).zip_with(rounded.fill_null(False), text)
