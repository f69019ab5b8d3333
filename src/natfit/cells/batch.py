"""Cells as they stand in a file, each knowing its row and column, so that messages can too."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from natfit.cells.names import INVISIBLE, quoted


@dataclass(frozen=True)
class Cells:
    """One column of a batch."""

    name: str
    values: pl.Series
    rows: pl.Series
    in_frame: bool = False  # They came from Python, whose user has no command-line options.

    def first(self, where: pl.Series) -> tuple[int, str]:
        """The row and the content of the first cell that `where` marks."""
        index = where.arg_true()[0]
        return self.rows[index], str(self.values[index]).strip()

    def filter(self, kept: pl.Series) -> "Cells":
        if kept.all():
            return self
        return replace(self, values=self.values.filter(kept), rows=self.rows.filter(kept))

    def locate(self, where: pl.Series) -> str:
        row, content = self.first(where)
        place = "" if row is None else f"row {row}, "
        return f"{place}column {quoted(self.name)}: {quoted(content)}"

    def remedy(self, for_a_file: str, for_a_frame: str) -> str:
        return for_a_frame if self.in_frame else for_a_file


@dataclass(frozen=True)
class CellBatch:
    """Consecutive rows of a table.

    The series carry no names, since Polars reads a name such as `^a$` as a pattern.
    """

    columns: dict[str, pl.Series]
    rows: pl.Series

    @classmethod
    def of(cls, names: Iterable[str], columns: Iterable[pl.Series], rows: pl.Series) -> "CellBatch":
        return cls({n: c.alias("") for n, c in zip(names, columns, strict=False)}, rows)

    @classmethod
    def join(cls, batches: Sequence["CellBatch"]) -> "CellBatch":
        if len(batches) == 1:
            return batches[0]
        names = dict.fromkeys(name for batch in batches for name in batch.columns)
        columns = {name: pl.concat(batch[name].values for batch in batches) for name in names}
        return cls(columns, pl.concat(batch.rows for batch in batches))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> Cells:
        values = self.columns.get(name)
        if values is None:  # JSON records may leave a key out.
            values = pl.Series(dtype=pl.String).extend_constant(None, len(self))
        return Cells(name, values, self.rows)

    def without(self, rows: pl.Series) -> "CellBatch":
        if not rows.any():
            return self
        kept = ~rows
        columns = {name: values.filter(kept) for name, values in self.columns.items()}
        return CellBatch(columns, self.rows.filter(kept))


def row_numbers(first: int, count: int) -> pl.Series:
    return pl.int_range(first, first + count, eager=True)


def tidy(text: pl.Series) -> pl.Series:
    """Text without the differences that nobody can see."""
    return (
        text.str.normalize("NFC")
        .str.replace_all(f"[{INVISIBLE}]", "")
        .str.replace_all(r"\p{Zs}", " ")
        .str.strip_chars()
    )


def by_distinct(values: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`convert(values)`, at the cost of converting each distinct value once, if that is less."""
    distinct = values.unique()
    if len(distinct) > len(values) / 2:
        return convert(values)
    converted = convert(distinct)
    if converted.equals(distinct, check_dtypes=True):
        return values
    return values.replace_strict(distinct, converted, return_dtype=converted.dtype)


def thinned(values: pl.Series, count: int) -> pl.Series:
    """About `count` of the values, evenly spaced, since files are often sorted."""
    return values.gather_every(max(1, len(values) // count))


def by_turns(classes: pl.Series) -> np.ndarray:
    """Positions that take each class in turn, so that a rare one is among the first."""
    turns = classes.to_frame("class").select(pl.int_range(pl.len()).over("class")).to_series()
    return turns.to_numpy().argsort(kind="stable")
