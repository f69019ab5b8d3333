"""The sheet of an xlsx workbook that holds the table, as text cells."""

import datetime
import re
import zipfile
import zlib
from collections.abc import Collection, Sequence
from typing import Any, BinaryIO

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from natfit.cells.batch import CellBatch, row_numbers
from natfit.cells.hints import Hints
from natfit.cells.names import listed, name_key, quoted
from natfit.files import limits, source
from natfit.files.header import ROWS_SEARCHED, Grid, count_wanted, find_header

_STATED_CORNER = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')
_PREAMBLE_BYTES = 2**13  # A sheet states its corner within so many.
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*>')
# Where a time of a day or more has a clock's format, it is given as a date soon after this one.
_NO_DAY = datetime.datetime(1899, 12, 31)
_LONGEST_ON_A_CLOCK = datetime.timedelta(days=59)  # Then sheets count a 29 February 1900.


def read_workbook(stream: BinaryIO, wanted: Collection[str], hints: Hints) -> Grid:
    try:
        _check_size(stream)
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        sheet = _choose_sheet(book, wanted, hints.sheet)
    except (CalamineError, zipfile.BadZipFile, zlib.error):
        raise ValueError(
            "this is a damaged xlsx workbook, or a zip file that holds more than one table"
        ) from None
    rows = _rows(sheet)
    top = rows[: max(ROWS_SEARCHED, hints.header or 0)]
    header = find_header([_as_text(row).to_list() for row in top], wanted, hints)
    columns = map(_column_as_text, zip(*rows[header.row :], strict=True))
    batch = CellBatch.of(
        header.names(), columns, row_numbers(header.row + 1, len(rows) - header.row)
    )
    grid = Grid(header, iter([batch] if len(batch) else []), typed_by_hand=True, height=len(batch))
    if others := [name for name in book.sheet_names if name != sheet.name]:
        grid.notes.append(f"Read the sheet {quoted(sheet.name)}.")
        grid.doubt = f"that is the sheet {quoted(sheet.name)}, and --sheet reads {listed(others)}"
    return grid


def _rows(sheet: CalamineSheet, count: int | None = None) -> list[list[Any]]:
    """The rows from A1. A cell that is merged down a column has its value in each of its rows."""
    rows = sheet.to_python(skip_empty_area=False, nrows=count, empty_as_none=True)
    for (first, column), (last, _) in sheet.merged_cell_ranges:
        if first < len(rows) and column < len(rows[first]):
            for row in rows[first + 1 : last + 1]:
                row[column] = rows[first][column]
    return rows


def _as_text(values: Sequence[Any]) -> pl.Series:
    """Each number with all its digits, each date as in ISO 8601, each elapsed time as in pandas."""
    kinds = set(map(type, values))
    if kinds & {datetime.timedelta, datetime.datetime, datetime.date}:
        values = list(map(_time_as_text, values))
    text = pl.Series(values, dtype=pl.String, strict=False)
    if float not in kinds:
        return text
    whole = text.str.strip_suffix(".0")
    if str not in kinds:
        return whole
    return whole.zip_with(pl.Series([type(value) is float for value in values]), text)


def _time_as_text(value: Any) -> Any:
    if isinstance(value, datetime.timedelta):
        clock = (_NO_DAY + value % datetime.timedelta(days=1)).time()
        return f"{value.days} days {'+' * (value.days < 0)}{clock}"
    if type(value) is datetime.date:
        return f"{value} 00:00:00"
    return str(value) if isinstance(value, datetime.datetime) else value


def _column_as_text(values: Sequence[Any]) -> pl.Series:
    """Clock times are elapsed times, if some of them run on past 24 hours."""
    if datetime.time in set(map(type, values)):
        elapsed = [_as_elapsed(value) for value in values]
        if any(isinstance(it, datetime.timedelta) and it.days for it in elapsed):
            values = elapsed
    return _as_text(values)


def _as_elapsed(value: Any) -> Any:
    if isinstance(value, datetime.time):
        return datetime.datetime.combine(_NO_DAY, value) - _NO_DAY
    if isinstance(value, datetime.date):
        elapsed = datetime.datetime.fromisoformat(value.isoformat()) - _NO_DAY
        return elapsed if abs(elapsed) <= _LONGEST_ON_A_CLOCK else value
    return value


def _check_size(stream: BinaryIO) -> None:
    """The reader lays out a sheet's whole rectangle, however few of its cells are filled."""
    size = source.size(stream)
    with zipfile.ZipFile(stream) as archive:
        limits.check_unpacked(sum(part.file_size for part in archive.infolist()), size)
        for part in archive.infolist():
            if "worksheets/" not in part.filename:
                continue
            allowed = max(limits.SPARSE_CELLS, part.file_size)  # A filled cell takes many bytes.
            with archive.open(part) as sheet:
                stated = _STATED_CORNER.findall(sheet.read(_PREAMBLE_BYTES))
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
    book: CalamineWorkbook, wanted: Collection[str], asked: str | None
) -> CalamineSheet:
    """The sheet asked for, or else the only one that names the wanted columns."""
    best: list[str] = []
    best_merit, best_sheet = (-1, False, False), None
    for about in book.sheets_metadata:
        is_asked = not asked or name_key(asked) == name_key(about.name)
        if about.typ != SheetTypeEnum.WorkSheet or not is_asked:
            continue
        sheet = book.get_sheet_by_name(about.name, load_merged_cells=True)
        top = [_as_text(row).to_list() for row in _rows(sheet, ROWS_SEARCHED)]
        found, is_visible = count_wanted(top, wanted), about.visible == SheetVisibleEnum.Visible
        merit = found, min(sheet.height, sheet.width) > 1, is_visible
        if merit > best_merit:
            best, best_merit, best_sheet = [about.name], merit, sheet
        elif merit == best_merit and found:
            best.append(about.name)
    if best_sheet is None:
        raise ValueError(
            f"no sheet is called {quoted(asked)}; there are {listed(book.sheet_names)}"
        )
    if len(best) > 1:
        raise ValueError(f"the table could be on any of {listed(best)}; choose with --sheet")
    return best_sheet
