"""JSON as batches of text cells. Records are streamed, and a table in one object is read whole."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, count, islice
from typing import Any, TextIO

import polars as pl

from natfit.cells.batch import CellBatch, row_numbers
from natfit.cells.hints import Hints
from natfit.cells.names import listed, quoted
from natfit.files import limits
from natfit.files.header import Grid, Header, column_key
from natfit.files.source import read_lines

Record = dict[str, Any]
BLOCK_CHARACTERS = 2**22
_PEEKED_CHARACTERS = 2**16
_FILLER = r"(?:\s+|//[^\n]*\n|```\w*)*+"  # Comments, and the fences of text copied from Markdown.
_START = re.compile(rf'{_FILLER}(?:\[?\s*\{{\s*["}}]|\[\s*\[)')
_BETWEEN = re.compile(rf"{_FILLER},?{_FILLER}")
_LONGEST_TOKEN = len("-Infinity")  # or an escape: an error this near the end may be a mere cut
# Numbers stay as written, so that a key may hold a number in one record and text in the next.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def is_json(text: TextIO) -> bool:
    start = text.read(_PEEKED_CHARACTERS)
    text.seek(0)
    return bool(_START.match(start))


def read_json(text: TextIO, wanted: Collection[str], hints: Hints) -> Grid:
    if _has_a_record_per_line(text):
        return _streamed(_line_blocks(text, hints), wanted)
    values = _Values(text)
    blocks = values.blocks()
    start = list(islice(blocks, 2))
    items = list(chain.from_iterable(start))
    if items and isinstance(items[0], list):  # Rows, of which the first has the names.
        items = [*items, *chain.from_iterable(blocks)]
        return _whole(list(map(_as_text, items[0])), items[1:])
    if len(items) == 1 and not values.is_array:
        return _from_object(items[0], wanted)
    return _streamed(_numbered(chain(start, blocks)), wanted)


def _has_a_record_per_line(text: TextIO) -> bool:
    """Whether it is JSON Lines, even if the first line is broken."""
    lines = list(islice(filter(str.strip, text.read(_PEEKED_CHARACTERS).split("\n")), 3))
    text.seek(0)
    first, second, third = (*(_parsed(line) is not None for line in lines), False, False)[:3]
    return (first and len(lines) > 1 and not lines[1].startswith(",")) or (second and third)


def _parsed(line: str) -> Record | None:
    try:
        record = _DECODER.decode(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _line_blocks(text: TextIO, hints: Hints) -> Iterator[dict[int, Record]]:
    first = 1
    while block := read_lines(text, BLOCK_CHARACTERS).decode():
        lines, records = block.removesuffix("\n").split("\n"), {}
        for row, line in enumerate(lines, first):
            if hints.skips(row):
                continue
            if (record := _parsed(line.removesuffix(","))) is not None:
                records[row] = record
            elif not _BETWEEN.fullmatch(f"{line}\n"):
                raise ValueError(
                    f"row {row} is not one JSON object on one line, as JSON Lines requires; "
                    f"mend it, or leave it out with --skip-rows {row}"
                )
        first += len(lines)
        yield records


class _Values:
    """The items of a JSON array, or values that follow each other, however they are laid out."""

    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._lines_passed = 0
        self._is_open = self.is_array = False

    def blocks(self) -> Iterator[list[Any]]:
        pending, is_last = "", False
        while not is_last:
            # A value that outgrows a block is parsed anew each time, so the blocks grow fast.
            more = self._text.read(max(BLOCK_CHARACTERS, 8 * len(pending)))
            is_last, pending = not more, pending + more
            items, end = self._decode(pending, is_last)
            self._lines_passed += pending.count("\n", 0, end)
            pending = pending[end:]
            if items:
                yield items
        if self._is_open:
            raise ValueError("the JSON array is never closed, so the file may be cut short")

    def _decode(self, text: str, is_last: bool) -> tuple[list[Any], int]:
        """The whole values that the text starts with, and where they end."""
        items, end = [], 0
        while (start := _BETWEEN.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            if text[start] == ("]" if self._is_open else "["):
                self._is_open, self.is_array, end = not self._is_open, True, start + 1
                continue
            try:
                item, end = _DECODER.raw_decode(text, start)
            except RecursionError:
                raise ValueError("the JSON is nested too deeply to be a table") from None
            except json.JSONDecodeError as error:
                is_cut = error.pos >= len(text) - _LONGEST_TOKEN or "Unterminated" in error.msg
                if is_cut and not is_last:
                    break
                line = self._lines_passed + error.lineno
                cause = "is cut short" if is_cut else f"is broken ({error.msg.removesuffix(' at')})"
                raise ValueError(f"the JSON {cause} on line {line}") from None
            items.append(item)
        return items, end


def _numbered(blocks: Iterable[list[Any]]) -> Iterator[dict[int, Record]]:
    rows = count(1)
    for block in blocks:
        records = {row: item for item, row in zip(block, rows, strict=False) if item is not None}
        for row, record in records.items():
            if not isinstance(record, dict):
                raise ValueError(f"item {row} of the JSON is not an object, as a record must be")
        yield records


def _from_object(table: Record, wanted: Collection[str]) -> Grid:
    """One record, records under a key, or any layout that pandas' `to_json` has."""
    keys, parts = set(map(column_key, wanted)), list(table.values())
    names_wanted = bool(keys & set(map(column_key, table)))
    if isinstance(table.get("columns"), list) and isinstance(table.get("data"), list):
        return _whole(list(map(_as_text, table["columns"])), table["data"], table.get("index"))
    if parts and all(isinstance(part, dict) for part in parts):
        inner = list(dict.fromkeys(chain.from_iterable(parts)))
        limits.check(len(inner) * len(parts) - sum(map(len, parts)), limits.SPARSE_CELLS, "gaps")
        if not names_wanted and keys & set(map(column_key, inner[: limits.COLUMNS])):
            return _whole(inner, [list(map(part.get, inner)) for part in parts], list(table))
        if names_wanted or not _lists_of_records(table):
            return _of_columns([None, *table], [inner, *(map(part.get, inner) for part in parts)])
    if not names_wanted and (lists := _lists_of_records(table)):
        fitting = [path for path, own in lists.items() if keys & set(map(column_key, own[0]))]
        if len(fitting) > 1:
            raise ValueError(f"the records could be those under any of {listed(fitting)}")
        records = lists[fitting[0]] if fitting else max(lists.values(), key=len)
        return _streamed(_numbered([records]), wanted)
    if parts and all(isinstance(part, list) for part in parts):
        if len(set(map(len, parts))) > 1:
            raise ValueError("the JSON has a list for each column, but they differ in length")
        return _of_columns(list(table), parts)
    return _streamed(_numbered([[table]]), wanted)


def _lists_of_records(table: Record, path: str = "") -> dict[str, list[Record]]:
    found: dict[str, list[Record]] = {}
    for key, part in table.items():
        if isinstance(part, dict):
            found |= _lists_of_records(part, f"{path}{key}.")
        elif isinstance(part, list) and part and isinstance(part[0], dict):
            found[path + key] = part
    return found


def _whole(names: list[Any], rows: list[Any], index: list[Any] | None = None) -> Grid:
    for number, row in enumerate(rows, 1):
        if not isinstance(row, list) or len(row) != len(names):
            raise ValueError(f"row {number} of the JSON does not have one value for each column")
    columns = list(zip(*rows, strict=True))
    if isinstance(index, list) and len(index) == len(rows):
        return _of_columns([None, *names], [index, *columns])
    return _of_columns(names, columns)


def _of_columns(names: list[Any], columns: Iterable[Iterable[Any]]) -> Grid:
    header, series = Header(0, names), list(map(_as_series, columns))
    height = len(series[0]) if series else 0
    batch = CellBatch.of(header.names(), series, row_numbers(1, height))
    return Grid(header, iter([batch]), height=height)


def _streamed(blocks: Iterator[dict[int, Record]], wanted: Collection[str]) -> Grid:
    first = next(blocks, {})
    batch = _batch(first)
    grid = Grid(Header(0, list(batch.columns)), chain([batch], map(_batch, blocks)))
    for key, value in next(iter(first.values()), {}).items():
        if isinstance(value, dict) and value.keys() & wanted:
            grid.doubt = f"it is nested in {quoted(key)}, and only a record's own keys are columns"
    return grid


def _batch(records: dict[int, Record]) -> CellBatch:
    keys = dict.fromkeys(chain.from_iterable(records.values()))
    limits.check(len(keys), limits.COLUMNS, "columns")
    gaps = len(keys) * len(records) - sum(map(len, records.values()))
    limits.check(gaps, limits.SPARSE_CELLS, "keys left out of records")
    columns = (_as_series(record.get(key) for record in records.values()) for key in keys)
    rows = pl.Series(list(records), dtype=pl.Int64)
    return CellBatch.of(Header(0, list(keys)).names(), columns, rows)


def _as_series(values: Iterable[Any]) -> pl.Series:
    return pl.Series(list(map(_as_text, values)), dtype=pl.String)


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)
