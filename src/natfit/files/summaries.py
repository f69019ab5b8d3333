"""Rows that describe the data instead of being data: units at the top, totals at the bottom."""

import re
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import polars as pl

from natfit.cells import numbers, words
from natfit.cells.batch import CellBatch, Cells, tidy
from natfit.cells.hints import Hints
from natfit.cells.names import quoted

_TOTAL = re.compile(
    r"(?:(?:grand |sub[- ]?)?totals?|sum|summe|somme|gesamt|totaa?le?|average|avg|mean|median)"
    r"(?::|\s*\(.*\))?",
    re.IGNORECASE,
)
_SUBTOTAL = r"(?i)^\s*(?:grand |sub[- ]?)totals?\b"
_FEWEST_ROWS = 4  # In a batch, for one of them to stand out.
_FEWEST_TERMS = 8  # With fewer, the last number may be the sum of the others by chance.
_SUM_TOL = 1e-6  # Relative. A total may have been rounded.
_ROWS_UNDER_UNITS = 50  # The top rows, whose numbers show that the first is not like them.


def checked(
    batches: Iterator[CellBatch], names: Collection[str], hints: Hints, levels: Collection[str] = ()
) -> Iterator[CellBatch]:
    """The batches, unless a row of units over the columns `names`, or of totals, stops them.

    A model's own `levels` are never taken for the label of a total.
    """
    for index, (batch, is_last) in enumerate(_long_enough(batches)):
        if index == 0:
            _refuse_units(batch, names, hints)
        ends = [0] * (index == 0) + [-3, -2, -1] * is_last
        _refuse_totals(batch, ends, hints, levels)
        yield batch


def _long_enough(batches: Iterator[CellBatch]) -> Iterator[tuple[CellBatch, bool]]:
    """Batches with enough rows to be judged on their own, and whether each is the last."""
    held = next(batches)
    for batch in batches:
        if min(len(held), len(batch)) < _FEWEST_ROWS:
            held = CellBatch.join([held, batch])
        else:
            yield held, False
            held = batch
    yield held, True


def _refuse_units(batch: CellBatch, names: Iterable[str], hints: Hints) -> None:
    """Stop at a first row that has words, and no number, where the rows below have numbers."""
    row = batch.rows[0]
    top = pl.Series([values[0] for values in batch.columns.values()], dtype=pl.String)
    tidied = tidy(top).replace("", None)
    top = tidied if (tidied == "-").all() else words.without_gaps(top, hints.missing)
    if hints.keeps(row) or len(batch) < _FEWEST_ROWS or numbers.is_number(top).any():
        return
    worded = dict(zip(batch.columns, top, strict=True))
    for name in filter(worded.get, names):
        below = batch.columns[name][1:_ROWS_UNDER_UNITS]
        below = words.without_gaps(below, hints.missing).drop_nulls()
        if len(below) > 1 and numbers.is_number(below).all():
            raise ValueError(
                f"row {row} looks like units or a second header, with {quoted(worded[name])} in "
                f"column {quoted(name)}; pass --skip-rows {row} to leave it out, --header {row} "
                f"if it names the columns, or --keep-rows {row} if it is data"
            )


def _refuse_totals(
    batch: CellBatch, ends: list[int], hints: Hints, levels: Collection[str]
) -> None:
    """Stop at a subtotal anywhere, or at a total or a remark in the rows at the table's `ends`."""
    leftmost = batch[next(iter(batch.columns))]
    for index in leftmost.values.str.contains(_SUBTOTAL).fill_null(False).arg_true():
        if leftmost.values[index].strip() not in levels:
            _refuse(leftmost, index, hints, "a totals row")
    for index in ends if len(batch) >= _FEWEST_ROWS else ():
        filled = [name for name, values in batch.columns.items() if (values[index] or "").strip()]
        cells = batch[filled[0]]
        label = cells.values[index]
        if _TOTAL.fullmatch(label.strip()):
            what = "a totals row"
        elif index and len(filled) == 1 < len(batch.columns) and _is_remark(batch, index, label):
            what = "a remark under the table"
        else:
            continue
        if label.strip() not in levels and (cells.values == label).sum() == 1:
            _refuse(cells, index, hints, what)


def _is_remark(batch: CellBatch, index: int, label: str) -> bool:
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
        # Signed values can cancel out to any one of them by chance.
        total = np.nan if (values < 0).any() else float(values.sum())
        self._sums[name] = self._sums.get(name, 0.0) + total
        if self._terms.setdefault(name, 0) <= _FEWEST_TERMS:
            self._terms[name] += int((values > 0).sum())
        self._last[name] = cells, values[-1]

    def refuse_total(self, hints: Hints) -> None:
        for name, (cells, last) in sorted(self._last.items()):  # Threads add in any order.
            is_sum = last and np.isclose(2 * last, self._sums[name], _SUM_TOL, 0)
            if is_sum and self._terms[name] > _FEWEST_TERMS:
                _refuse(cells, -1, hints, "the sum of the rows above")
