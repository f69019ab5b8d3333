"""Keeping a column in the units that the model learned: one currency, and 50% as 50 or 0.5."""

from dataclasses import replace
from typing import cast

import polars as pl

from natfit.cells import numbers
from natfit.cells.batch import Cells
from natfit.cells.hints import Hints
from natfit.cells.spelling import Spelling

# A file's largest value is plausible from this share of training's largest up to this multiple.
# With few rows there is no lower limit, since they may all be small.
_LEAST_OF_LARGEST, _MOST_OF_LARGEST, _FEW_ROWS = 0.05, 2, 20


def with_currency(cells: Cells, column: Spelling) -> Spelling:
    """The record, with the one currency that these numbers and any earlier ones are marked with."""
    marks = numbers.currency(cells.values.cast(pl.String))
    if not marks.count():
        return column
    usual = column.currency or marks.drop_nulls().mode().sort()[0]
    if (foreign := (marks != usual).fill_null(False)).any():
        raise ValueError(
            f"{cells.locate(foreign)} is in another currency than the column's {usual}; convert "
            "the amounts" + cells.remedy(", or pass --any-currency to read them as they stand", "")
        )
    return replace(column, currency=usual)


def in_model_units(
    cells: Cells, values: pl.Series, signed: pl.Series, column: Spelling, hints: Hints
) -> tuple[pl.Series, Spelling]:
    """A percentage counts as shown, but a spreadsheet stores 50% as 0.5 and may export either."""
    percent = bool(signed.any())
    if percent:
        unsigned = ~signed & (values != 0).fill_null(False)
        fractions = unsigned.any() and _largest(values.filter(unsigned)) <= 1
        if hints.percent == "fraction":
            values = (100 * values).zip_with(unsigned, values)
        elif fractions and not hints.percent:
            raise ValueError(_percent_message(cells, unsigned))
    if not column.trained:
        return values, replace(column, percent=percent, largest=_largest(values))
    if percent != column.percent and _largest(values):
        factor = _percent_factor(cells, values * column.scale, percent, column.largest, hints)
        column = replace(column, percent=percent, scale=column.scale * factor)
    return (values if column.scale == 1 else values * column.scale), column


def _percent_factor(
    cells: Cells, values: pl.Series, percent: bool, trained: float | None, hints: Hints
) -> float:
    other = 0.01 if percent else 100.0
    if hints.percent:
        return other if hints.percent == "fraction" else 1.0
    if trained is not None:
        largest = _largest(values)
        least = _LEAST_OF_LARGEST * trained if values.count() >= _FEW_ROWS else 0
        most = _MOST_OF_LARGEST * trained
        plausible = [factor for factor in (1.0, other) if least <= largest * factor <= most]
        if len(plausible) == 1 or (plausible and largest > 1):
            return plausible[0]
    raise ValueError(_percent_message(cells, (values != 0).fill_null(False)))


def _percent_message(cells: Cells, where: pl.Series) -> str:
    remedy = cells.remedy(
        "pass --percent points if 50 means 50%, or --percent fraction if 0.5 does",
        "convert it to numbers on one scale",
    )
    fault = "this column is written both with and without a percent sign"
    return f"{cells.locate(where)}: {fault}; {remedy}"


def _largest(values: pl.Series) -> float:
    return max(abs(cast(float, bound or 0.0)) for bound in (values.min(), values.max()))
