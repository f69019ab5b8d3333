"""A table in Parquet files: in one pass, or as runs of rows that can each be read alone."""

import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

import polars as pl

from natfit.cells.batch import CellBatch, row_numbers
from natfit.cells.names import natural_order, quoted
from natfit.files import source
from natfit.files.header import Grid, Header

_POLARS_FAILURES = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_BATCH_CELLS, _FEWEST_BATCH_ROWS = 2**20, 1000
PART_CELLS = 2**22
_ROW_NUMBERS = ""  # No column of a table has this name.


@dataclass(frozen=True)
class ParquetSlice:
    """`length` rows of a file, from `offset`. They are the table's rows `first` to `last`."""

    path: str
    offset: int
    length: int
    first: int
    last: int
    numbered: bool = False  # Whether the file has the rows' numbers, because some are missing.


@dataclass(frozen=True)
class ParquetParts:
    """`separator` is that of the text file which the parts were copied from."""

    schema: dict[str, pl.DataType]
    items: list[ParquetSlice]
    separator: str | None = None

    @classmethod
    def of_parquet(cls, paths: list[str]) -> "ParquetParts":
        """The files end to end. Their columns may differ in order and in type."""
        empties, items, rows = [], [], 0
        for path in paths:
            empty, height = _outline(path)
            empties.append(empty)
            if odd := set(empty.columns) ^ set(empties[0].columns):
                raise ValueError(f"only one of {paths[0]} and {path} has {quoted(min(odd))}")
            step = max(PART_CELLS // max(empty.width, 1), 1)
            for offset in range(0, height, step):
                length = min(step, height - offset)
                # Workers have a current folder of their own.
                items.append(
                    ParquetSlice(str(Path(path).resolve()), offset, length, rows + 1, rows + length)
                )
                rows += length
        with parquet_failures("the files' columns differ in type"):
            return cls(dict(pl.concat(empties, how="diagonal_relaxed").schema), items)

    @classmethod
    def copied(
        cls, batches: Iterable[CellBatch], separator: str | None, folder: Path
    ) -> "ParquetParts":
        """Cells that can be gone through only once, copied as they stand into `folder`."""
        schema, items = {}, []
        for index, batch in enumerate(_joined(batches)):
            path = folder / f"{index}.parquet"
            with path.open("wb") as file:
                pl.DataFrame({**batch.columns, _ROW_NUMBERS: batch.rows}).write_parquet(file)
            schema.update({name: values.dtype for name, values in batch.columns.items()})
            items.append(
                ParquetSlice(str(path), 0, len(batch), batch.rows[0], batch.rows[-1], True)
            )
        return cls(schema, items, separator)

    def apart(self) -> list["ParquetParts"]:
        return [replace(self, items=[part]) for part in self.items]

    def grid(self, only: Collection[str] | None = None) -> Grid:
        """With `only`, the batches hold no other columns."""
        header = Header(0, list(self.schema))
        pairs = zip(self.schema, header.names(), strict=True)
        names = {own: name for own, name in pairs if only is None or name in only}
        batches = (self._read(part, names) for part in self.items)
        height = sum(part.length for part in self.items)
        return Grid(header, batches, separator=self.separator, height=height)

    def _read(self, part: ParquetSlice, names: dict[str, str]) -> CellBatch:
        """`names` go from the file's to the table's."""
        with parquet_failures(f"{part.path} is damaged or cut short"):
            scan = pl.scan_parquet(part.path, glob=False, hive_partitioning=False)
            # By position, since Polars reads a name such as `^a$` as a pattern.
            held = enumerate(scan.collect_schema())
            wanted = [at for at, own in held if own in names or (part.numbered and not own)]
            frame = scan.select(pl.nth(wanted)).slice(part.offset, part.length).collect()
            found = {values.name: values.alias("") for values in frame}
            columns = {
                names[own]: found[own].cast(self.schema[own]) for own in names if own in found
            }
        rows = found[_ROW_NUMBERS] if part.numbered else row_numbers(part.first, part.length)
        return CellBatch(columns, rows)


def read_parquet(stream: BinaryIO) -> Grid:
    with parquet_failures():
        scan = pl.scan_parquet(stream)
        header = Header(0, scan.collect_schema().names())
        height = scan.select(pl.len()).collect().item()
    return Grid(header, _parquet_batches(scan, header.names()), height=height)


def _parquet_batches(scan: pl.LazyFrame, names: list[str]) -> Iterator[CellBatch]:
    first, rows = 1, max(_FEWEST_BATCH_ROWS, _BATCH_CELLS // (len(names) or 1))
    with parquet_failures():
        for frame in scan.collect_batches(chunk_size=rows):
            yield CellBatch.of(names, frame, row_numbers(first, frame.height))
            first += frame.height


@contextmanager
def parquet_failures(problem: str = "the Parquet file is damaged or cut short") -> Iterator[None]:
    try:
        yield
    except _POLARS_FAILURES as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{problem} ({reason})") from None


def is_pattern(data: str) -> bool:
    return bool(re.search(r"[*?[]", data)) and not os.path.lexists(data)


def matches(data: str) -> list[str]:
    """The files that `data` stands for. They are in order, with part 9 before part 10."""
    if not is_pattern(data):
        return [data]
    found = [path for path in glob.glob(data, recursive=True) if Path(path).is_file()]  # noqa: PTH207
    if not found:
        raise ValueError(f"no file matches {data}")
    return sorted(found, key=natural_order)


def is_parquet(path: str) -> bool:
    """Whether it is a Parquet file that others can open by its name."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return source.signature(file) == b"PAR1"


def _outline(path: str) -> tuple[pl.DataFrame, int]:
    """A file's columns, with no rows, and its height."""
    if not is_parquet(path):
        raise ValueError(f"{path} is no Parquet file, and only those can be read in parts")
    with parquet_failures(f"{path} is damaged or cut short"):
        scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
        return pl.DataFrame(schema=scan.collect_schema()), scan.select(pl.len()).collect().item()


def _joined(batches: Iterable[CellBatch]) -> Iterator[CellBatch]:
    waiting: list[CellBatch] = []
    for batch in batches:
        waiting.append(batch)
        if sum(len(own) * len(own.columns) for own in waiting) >= PART_CELLS // 2:
            yield CellBatch.join(waiting)
            waiting = []
    if waiting:
        yield CellBatch.join(waiting)
