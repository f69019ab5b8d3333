"""The formats that programs write, whose columns come named: Parquet and JSON Lines."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, BinaryIO, TextIO

import polars as pl

from natfit.cells.batch import CellBatch, row_numbers
from natfit.cells.hints import Hints
from natfit.files import limits
from natfit.files.header import Grid, Header
from natfit.files.source import read_lines

_POLARS_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_BATCH_CELLS = 2**20
BLOCK_CHARACTERS = 2**22


def read_parquet(stream: BinaryIO) -> Grid:
    with parquet_failures():
        scan = pl.scan_parquet(stream)
        header = Header(0, scan.collect_schema().names())
        height = scan.select(pl.len()).collect().item()
    return Grid(header, _parquet_batches(scan, header.names()), height=height)


def _parquet_batches(scan: pl.LazyFrame, names: list[str]) -> Iterator[CellBatch]:
    first = 1
    with parquet_failures():
        for frame in scan.collect_batches(chunk_size=max(1000, _BATCH_CELLS // (len(names) or 1))):
            yield CellBatch.of(names, frame, row_numbers(first, frame.height))
            first += frame.height


@contextmanager
def parquet_failures(problem: str = "the Parquet file is damaged or cut short") -> Iterator[None]:
    try:
        yield
    except _POLARS_FAILURES as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{problem} ({reason})") from None


def read_json_lines(text: TextIO, hints: Hints) -> Grid:
    batches = _json_batches(text, hints)
    first = next(batches)
    return Grid(Header(0, list(first.columns)), chain([first], batches))


def _json_batches(text: TextIO, hints: Hints) -> Iterator[CellBatch]:
    # Numbers stay as written, so that a key may hold a number in one record and text in the next.
    decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
    first = 1
    while block := read_lines(text, BLOCK_CHARACTERS).decode():
        lines = block.removesuffix("\n").split("\n")
        records = {
            row: _record(decoder, line, row)
            for row, line in enumerate(lines, first)
            if line.strip() and not hints.skips(row)
        }
        first += len(lines)
        keys = dict.fromkeys(chain.from_iterable(records.values()))
        limits.check(len(keys), limits.COLUMNS, "columns")
        limits.check(len(keys) * len(records), limits.SPARSE_CELLS, "keys left out of records")
        columns = (
            pl.Series([_as_text(record.get(key)) for record in records.values()], dtype=pl.String)
            for key in keys
        )
        yield CellBatch.of(
            Header(0, list(keys)).names(), columns, pl.Series(list(records), dtype=pl.Int64)
        )


def _record(decoder: json.JSONDecoder, line: str, row: int) -> dict[str, Any]:
    try:
        record = decoder.decode(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise ValueError(
            f"row {row} is not one JSON object on one line, as JSON Lines requires; "
            f"mend it, or leave it out with --skip-rows {row}"
        )
    return record


def _as_text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else json.dumps(value)
