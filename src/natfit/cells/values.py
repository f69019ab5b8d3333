"""Reading a column's cells as the numbers, dates or text that its record says they are.

Training and prediction read through the same functions. Each returns the record too, with what
these cells showed of their spelling: a model keeps it, and the next batch starts from it.
"""

from dataclasses import replace
from math import isfinite

import polars as pl

from natfit.cells import dates, elapsed, numbers, units, words, zones
from natfit.cells.batch import Cells, by_distinct
from natfit.cells.hints import Style
from natfit.cells.names import quoted
from natfit.cells.spelling import Spelling


def read(cells: Cells, column: Spelling, style: Style) -> tuple[pl.Series, Spelling]:
    """A column of numbers or of dates."""
    if column.kind == "date":
        return read_dates(cells, column, style)
    return read_numbers(cells, column, style, plain_numbers(cells, column.missing))


def read_text(cells: Cells, column: Spelling) -> pl.Series:
    return by_distinct(as_text(cells), lambda t: words.as_levels(t, column.missing, column.real))


def read_levels(
    cells: Cells, column: Spelling, levels: words.Levels
) -> tuple[pl.Series, pl.Series]:
    """Text in the spelling of the known `levels`, and where it matches none of them."""
    text = as_text(cells)
    odd = levels.lacks(text)
    if not odd.any():
        return text, odd
    column = replace(column, real=(*column.real, *levels.gap_words()))
    matched = by_distinct(read_text(cells.filter(odd), column), levels.respell)
    text = text.clone().scatter(odd.arg_true(), matched)
    return text, levels.lacks(text)


def as_text(cells: Cells) -> pl.Series:
    values = cells.values
    if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Object):
        raise ValueError(
            f"column {quoted(cells.name)} holds {values.dtype.base_type()} values, not numbers, "
            "text or dates; leave it out with --drop"
        )
    if values.dtype == pl.Duration:
        return values.dt.to_string()
    text = values.cast(pl.String)
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


def plain_numbers(cells: Cells, missing: tuple[str, ...]) -> pl.Series | None:
    """The cells as numbers, if each is a gap or written as a program would write it."""
    values = cells.values
    if values.dtype == pl.Time:
        values = values.cast(pl.Duration("ns"))
    if values.dtype == pl.Duration:
        return values.dt.total_seconds(fractional=True)
    if not (values.dtype.is_numeric() or values.dtype == pl.Boolean):
        values = as_text(cells)
    read = values.cast(pl.Float64, strict=False)
    if read.null_count() == values.null_count() and isfinite(read.sum()):
        return read
    odd = ~read.is_finite().fill_null(False)
    worded = words.without_gaps(values.filter(odd).unique().cast(pl.String), missing).count()
    return None if worded else read.set(odd, None)


def read_numbers(
    cells: Cells, column: Spelling, style: Style, plain: pl.Series | None
) -> tuple[pl.Series, Spelling]:
    """`plain` is the result of `plain_numbers`, which spares most columns the rest."""
    if style.decimal != "point" and _has_points(cells):
        plain = None
    elif plain is None and style.decimal == "comma" and not column.missing:
        pointed = as_text(cells).str.replace(",", ".", literal=True)
        plain = plain_numbers(replace(cells, values=pointed), column.missing)
    if plain is not None:
        values, signed = plain, pl.Series([False])
        column = replace(column, decimal=style.decimal or column.decimal)
    else:
        values, signed, column = _read_spelled(cells, column, style)
    if sentinels := column.sentinels():
        values = values.set(values.is_in(sentinels).fill_null(False), None)
    return units.in_model_units(cells, values, signed, column, style.hints)


def _has_points(cells: Cells) -> bool:
    """Whether the text has points, which might be separators of thousands."""
    return cells.values.dtype == pl.String and cells.values.str.contains(".", literal=True).any()


def _read_spelled(
    cells: Cells, column: Spelling, style: Style
) -> tuple[pl.Series, pl.Series, Spelling]:
    text = as_text(cells)
    digits = by_distinct(text, lambda t: numbers.bare(words.without_gaps(t, column.missing)))
    if column.trained:
        digits = digits.str.replace("(?i)^true$", "1").str.replace("(?i)^false$", "0")
    decimal = _decimal(cells, digits, column, style)
    values = by_distinct(digits, lambda d: numbers.parse(d, decimal or "point"))
    if values.count() < digits.count() and (column.elapsed or not column.trained):
        seconds = elapsed.seconds(digits)
        values = values.fill_null(seconds)
        column = replace(column, elapsed=column.elapsed or seconds.count() > 0)
    strays = values.is_null() & digits.is_not_null()
    if strays.any() and not column.forgiving:
        raise ValueError(stray_message(cells, strays, "a number", not column.trained))
    if not style.hints.any_currency:
        column = units.with_currency(cells.filter(values.is_not_null()), column)
    signed = text.str.contains("%", literal=True).fill_null(False) & values.is_not_null()
    return values, signed, replace(column, decimal=decimal)


def _decimal(cells: Cells, digits: pl.Series, column: Spelling, style: Style) -> str | None:
    """By the column's own evidence, the file's, the model's record, or the separator's custom."""
    decimal = numbers.evident_decimal(digits.unique()) or style.decimal or column.decimal
    two_way = numbers.is_two_way(digits)
    if decimal or not two_way.any():
        return decimal
    all_pointed = digits.str.contains(".", literal=True).all()
    if style.separator in (",", None) or (style.separator != ";" and all_pointed):
        return "point"
    raise ValueError(
        f"{cells.locate(two_way)} could have decimals or thousands; name the decimal mark with "
        "--decimal point or --decimal comma"
    )


def read_dates(cells: Cells, column: Spelling, style: Style) -> tuple[pl.Series, Spelling]:
    """By the clock of the training zone. Without one, each timestamp keeps its own clock."""
    values = cells.values
    if isinstance(values.dtype, pl.Datetime) and (zone := values.dtype.time_zone):
        column = column if column.trained else replace(column, zone=zone)
        instants = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None).cast(dates.DTYPE)
        return pl.Series(zones.shown_in(column.zone or zone, instants.to_numpy())), column
    if values.dtype in (pl.Date, pl.Datetime):
        return values.cast(dates.DTYPE), column
    shown, column = _read_spelled_dates(cells, column, style)
    if column.trained and column.zone is None:
        return shown, column
    offsets = dates.offsets(as_text(cells).str.strip_chars())
    if not column.trained:
        # Several offsets are several places, or summer and winter time in a zone with no name.
        known = offsets.drop_nulls().unique()
        return shown, replace(column, zone=zones.offset_name(known[0]) if len(known) == 1 else None)
    return pl.Series(zones.converted(shown.to_numpy(), offsets.to_numpy(), column.zone)), column


def _read_spelled_dates(cells: Cells, column: Spelling, style: Style) -> tuple[pl.Series, Spelling]:
    if not column.missing and (moments := dates.timestamps(as_text(cells))) is not None:
        return moments, column
    text = by_distinct(as_text(cells), lambda t: words.without_gaps(t, column.missing))
    order = style.hints.dates or _order(cells, text, column.order)
    if not column.trained:
        column = replace(column, first_year=dates.first_short_year(text, order or "ymd"))
    values = by_distinct(text, lambda t: dates.parse(t, order or "ymd", column.first_year))
    if values.count() < text.count():
        counts = text.cast(pl.Float64, strict=False)
        values = values.fill_null(dates.from_serial(counts)).fill_null(dates.from_epoch(counts))
        values = values.fill_null(dates.from_elapsed(elapsed.seconds(text)))
    strays = values.is_null() & text.is_not_null()
    if strays.any():
        raise ValueError(stray_message(cells, strays, "a date like the others", not column.trained))
    return values, replace(column, order=order)


def _order(cells: Cells, text: pl.Series, recorded: str | None) -> str | None:
    """The recorded order, unless the dates themselves rule it out."""
    orders, telling = dates.best_orders(text, recorded)
    if not orders or recorded in orders:
        return recorded
    if not telling.any():
        return orders[0]
    remedy = cells.remedy(
        f"say so with {' or '.join(f'--dates {order}' for order in orders)}",
        "convert the column to dates first, as pd.to_datetime(..., dayfirst=) does",
    )
    raise ValueError(
        f"{cells.locate(telling)} does not show which is the day and which the month; {remedy}"
    )


def stray_message(cells: Cells, strays: pl.Series, expected: str, training: bool) -> str:
    row, content = cells.first(strays)
    if cells.in_frame:
        as_levels = f", or pass categorical=[{cells.name!r}] to read it as text" * training
        return f"{cells.locate(strays)} is not {expected}; replace it with a gap{as_levels}"
    remedies = [f"--missing {quoted(content)} to read it as a gap"]
    if training:
        remedies.append(f"--categorical {quoted(cells.name)} to read the column as text")
    return (
        f"{cells.locate(strays)} is not {expected}; pass {', '.join(remedies)}, or "
        f"--skip-rows {row} to leave the row out"
    )
