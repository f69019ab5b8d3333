"""Cells as they stand in a file, each knowing its row and column, so that messages can too."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

_INVISIBLE = "\ufeff\u200b\x00"


@dataclass(frozen=True)
class Cells:
    """One column of a batch."""

    name: str
    values: pl.Series
    rows: pl.Series

    def first(self, where: pl.Series) -> tuple[int, str]:
        """The row and the content of the first cell that `where` marks."""
        index = where.arg_true()[0]
        return self.rows[index], str(self.values[index]).strip()

    def filter(self, kept: pl.Series) -> "Cells":
        if kept.all():
            return self
        return Cells(self.name, self.values.filter(kept), self.rows.filter(kept))

    def locate(self, where: pl.Series) -> str:
        row, content = self.first(where)
        return f"row {row}, column {quoted(self.name)}: {quoted(content)}"


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of a table.

    The series carry no names, since Polars reads a name such as `^a$` as a pattern.
    """

    columns: dict[str, pl.Series]
    rows: pl.Series

    @classmethod
    def of(cls, names: Iterable[str], columns: Iterable[pl.Series], rows: pl.Series) -> "Batch":
        return cls({n: c.alias("") for n, c in zip(names, columns, strict=False)}, rows)

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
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

    def without(self, rows: pl.Series) -> "Batch":
        if not rows.any():
            return self
        kept = ~rows
        columns = {name: values.filter(kept) for name, values in self.columns.items()}
        return Batch(columns, self.rows.filter(kept))


def row_numbers(first: int, count: int) -> pl.Series:
    return pl.int_range(first, first + count, eager=True)


def tidy(text: pl.Series) -> pl.Series:
    """Text without the differences that nobody can see."""
    return (
        text.str.normalize("NFC")
        .str.replace_all(f"[{_INVISIBLE}]", "")
        .str.replace_all(r"\p{Zs}", " ")
        .str.strip_chars()
    )


def tidy_name(name: str) -> str:
    """A column's name on one line, although a spreadsheet may have wrapped it."""
    return " ".join(unicodedata.normalize("NFC", name).strip(_INVISIBLE).split())


def name_key(name: str) -> str:
    return tidy_name(name).casefold()


def words_of(name: str) -> str:
    """A name as plain words: "order no" for `Order#` or `order_no`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).replace("#", " no ")
    return " ".join(re.findall(r"[^\W_]+", spaced.lower())) or name


def natural_order(name: object) -> str:
    """A sort key that puts part 9 before part 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(name))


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


def quoted(text: object) -> str:
    text = str(text)
    return repr(text if len(text) <= 60 else f"{text[:59]}…")


def listed(names: Iterable[object], most: int = 8) -> str:
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
