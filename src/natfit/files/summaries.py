"""Rows that describe the data instead of being data: units at the top, totals at the bottom."""

import re
from collections.abc import Collection, Iterable

import numpy as np
import polars as pl

from natfit.files import numbers, words
from natfit.files.cells import Batch, Cells, quoted, tidy
from natfit.files.hints import Hints

_TOTAL = re.compile(
    r"(?:(?:grand |sub[- ]?)?totals?|sum|summe|somme|gesamt|totaa?le?|average|avg|mean|median)"
    r"(?::|\s*\(.*\))?",
    re.IGNORECASE,
)
_SUBTOTAL = r"(?i)^\s*(?:grand |sub[- ]?)totals?\b"
_FEWEST_ROWS = 4


def refuse_units(batch: Batch, names: Iterable[str], hints: Hints) -> None:
    """Stop at a first row that has words, and no number, where the rows below have numbers."""
    row = batch.rows[0]
    top = pl.Series([values[0] for values in batch.columns.values()], dtype=pl.String)
    tidied = tidy(top).replace("", None)
    top = tidied if (tidied == "-").all() else words.without_gaps(top, hints.missing)
    if hints.keeps(row) or len(batch) < _FEWEST_ROWS or numbers.is_number(top).any():
        return
    worded = dict(zip(batch.columns, top, strict=True))
    for name in filter(worded.get, names):
        below = words.without_gaps(batch.columns[name][1:50], hints.missing).drop_nulls()
        if len(below) > 1 and numbers.is_number(below).all():
            raise ValueError(
                f"row {row} looks like units or a second header, with {quoted(worded[name])} in "
                f"column {quoted(name)}; pass --skip-rows {row} to leave it out, --header {row} "
                f"if it names the columns, or --keep-rows {row} if it is data"
            )


def refuse_totals(batch: Batch, is_last: bool, hints: Hints, levels: Collection[str] = ()) -> None:
    """Stop at a row that is labelled as a total. The model's own `levels` are no such labels."""
    leftmost = batch[next(iter(batch.columns))]
    for index in leftmost.values.str.contains(_SUBTOTAL).fill_null(False).arg_true():
        if leftmost.values[index].strip() not in levels:
            _refuse(leftmost, index, hints, "a totals row")
    if not is_last or len(batch) < _FEWEST_ROWS:
        return
    for index in (0, *range(len(batch) - 3, len(batch))):
        filled = [name for name, values in batch.columns.items() if (values[index] or "").strip()]
        cells = batch[filled[0]]
        label = cells.values[index]
        if label.strip() in levels or (cells.values == label).sum() > 1:
            continue
        if _TOTAL.fullmatch(label.strip()):
            _refuse(cells, index, hints, "a totals row")
        if index and len(filled) == 1 < len(batch.columns) and _is_remark(batch, index, label):
            _refuse(cells, index, hints, "a remark under the table")


def _is_remark(batch: Batch, index: int, label: str) -> bool:
    """A lone cell is a remark if it stands apart from the table, or reads as a phrase."""
    apart = batch.rows[index] > batch.rows[index - 1] + 1
    return apart or (len(batch.columns) > 2 and (len(label.split()) > 2 or ":" in label))


def _refuse(cells: Cells, index: int, hints: Hints, what: str) -> None:
    row = cells.rows[index]
    if not hints.keeps(row):
        raise ValueError(
            f"row {row} looks like {what}, with {quoted(cells.values[index].strip())} in column "
            f"{quoted(cells.name)}; pass --skip-rows {row} to leave it out, or --keep-rows {row} "
            "if it is data"
        )


class Sums:
    """Running sums of the number columns, which give away a totals row that has no label."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self._terms: dict[str, int] = {}
        self._last: dict[str, tuple[Cells, float | None]] = {}

    def add(self, cells: Cells, values: pl.Series) -> None:
        name = cells.name
        self._sums[name] = self._sums.get(name, 0.0) + float(values.sum())
        self._terms[name] = self._terms.get(name, 0) + int((values > 0).sum())
        if (values < 0).any():  # Signed values can cancel out to any one of them by chance.
            self._sums[name] = np.nan
        self._last[name] = cells, values[-1]

    def refuse_total(self, hints: Hints) -> None:
        for name, (cells, last) in self._last.items():
            if last and self._terms[name] > 8 and np.isclose(2 * last, self._sums[name], 1e-6, 0):
                _refuse(cells, -1, hints, "the sum of the rows above")
