"""Deciding, from a training file, whether a column holds numbers, dates or text."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from natfit.cells import dates, elapsed, numbers, words
from natfit.cells.batch import Cells, by_distinct, thinned
from natfit.cells.hints import Style
from natfit.cells.names import quoted, words_of
from natfit.cells.spelling import Spelling
from natfit.cells.values import (
    as_text,
    plain_numbers,
    read_dates,
    read_numbers,
    read_text,
    stray_message,
)

_PROBED = 300  # Cells that suggest a kind, before all of them are held to it.
_MANY_ROWS = 10_000  # From here on, trying the top of a column first saves time.
# Up to this many distinct numbers lose little as levels, so "1, 2, 3, 4+" is simply text.
_FEW_NUMBERS = 12
_LIKELY_DAYS = (25_569, 62_093)  # 1970 to 2069
# Words among the values are slips, and no reason to take the column as text, up to these limits.
# Among many distinct values: a share of the cells, or any number of cells with so few spellings.
_SLIPS_AMONG_MANY, _SPELLINGS_OF_SLIPS = 0.2, 3
_SLIPS_AMONG_FEW, _STRAY_CELLS = 0.05, 2  # Among few: a share of the cells, or so many.
_SPELLINGS_OF_FLAGS = 6  # true, True and TRUE, and the same for false.


def infer(cells: Cells, style: Style, kind: str | None = None) -> tuple[pl.Series, Spelling]:
    """A column's values and its record. `kind` is "number" or "text" where the user has said."""
    is_elapsed = cells.values.dtype in (pl.Duration, pl.Time)
    column = Spelling(cells.name, "number", missing=style.hints.missing, elapsed=is_elapsed)
    if kind == "text" or (kind is None and cells.values.dtype == pl.Boolean):
        return _infer_text(cells, column)
    if cells.values.dtype in (pl.Date, pl.Datetime):
        return read_dates(cells, replace(column, kind="date"), style)
    # The top of a long column of text spares reading the rest as numbers.
    top = replace(cells, values=cells.values.head(_PROBED))
    is_wordy = len(cells.values) > _MANY_ROWS and plain_numbers(top, column.missing) is None
    plain = None if is_wordy else plain_numbers(cells, column.missing)
    if kind == "number":
        return _forced_numbers(cells, column, style, plain)
    if plain is None:
        kind = _kind_of_text(cells, column.missing)
    elif cells.values.dtype == pl.String and dates.are_epoch_milliseconds(plain):
        kind = "date"
    else:
        kind = "date" if _are_day_numbers(cells.name, plain) else _kind_of_digits(cells)
    if kind == "number":
        return read_numbers(cells, column, style, plain)
    if kind == "date":
        return read_dates(cells, replace(column, kind="date"), style)
    return _infer_text(cells, column)


def as_feature(values: pl.Series, column: Spelling) -> tuple[pl.Series, Spelling]:
    """True and false become 1 and 0, as they do when a frame in Python holds them."""
    if not column.flag:
        return values, column
    return (values.str.to_lowercase() == "true").cast(pl.Float64), replace(column, kind="number")


def _forced_numbers(
    cells: Cells, column: Spelling, style: Style, plain: pl.Series | None
) -> tuple[pl.Series, Spelling]:
    filled = 0 if plain is not None else words.without_gaps(as_text(cells), column.missing).count()
    values, column = read_numbers(cells, replace(column, forgiving=True), style, plain)
    if filled and not values.count():
        raise ValueError(f"--numeric {quoted(cells.name)}: that column holds no number")
    return values, replace(column, forgiving=values.count() < filled)


def _are_day_numbers(name: str, values: pl.Series) -> bool:
    """Whether a spreadsheet has exported a column of dates as its counts of days."""
    is_named_date = "date" in words_of(name).split()
    return is_named_date and values.count() > 0 and values.is_between(*_LIKELY_DAYS).all()


def _kind_of_digits(cells: Cells) -> str:
    """Digits of one length may be codes, such as 02134, or dates, such as 20240131."""
    if cells.values.dtype != pl.String and not cells.values.dtype.is_integer():
        return "number"
    probe = thinned(cells.values, _PROBED).cast(pl.String)
    probe = probe.filter(probe.str.contains("[0-9]"))
    if probe.str.len_bytes().n_unique() != 1 or not probe.str.contains("^[0-9]{2,}$").all():
        return "number"
    if probe.str.starts_with("0").any():
        return "text"
    return "date" if len(probe[0]) == len("20240131") and dates.is_date(probe).all() else "number"


def _kind_of_text(cells: Cells, missing: tuple[str, ...]) -> str:
    text = as_text(cells)
    probe = words.without_gaps(thinned(text.unique(maintain_order=True), _PROBED), missing)
    probe = probe.drop_nulls()
    if not probe.str.contains("[0-9]").any():
        return "text"
    tests: dict[str, Callable[[pl.Series], pl.Series]] = {
        "number": elapsed.is_elapsed if elapsed.outruns_a_clock(probe) else numbers.is_number,
        "date": dates.is_date,
    }
    # A long column may have only a few times past 24 hours, which the probe would miss.
    if elapsed.is_elapsed(probe).all() and elapsed.outruns_a_clock(text):
        return "number"
    for kind, test in tests.items():
        if not (probed := test(probe)).any():
            continue
        if probed.all():
            return kind
        filled = by_distinct(text, lambda t: words.without_gaps(t, missing))
        fits = by_distinct(filled, test).fill_null(False)
        strays = filled.is_not_null() & ~fits
        if _are_slips(filled.filter(fits), filled.filter(strays)):
            raise ValueError(stray_message(cells, strays, f"a {kind}", training=True))
    return "text"


def _are_slips(values: pl.Series, strays: pl.Series) -> bool:
    """Whether the words among the values are too few for the column to be taken as text."""
    total = len(values) + len(strays)
    if values.n_unique() > _FEW_NUMBERS:
        return len(strays) <= _SLIPS_AMONG_MANY * total or strays.n_unique() <= _SPELLINGS_OF_SLIPS
    return len(values) > len(strays) and len(strays) <= max(_STRAY_CELLS, _SLIPS_AMONG_FEW * total)


def _infer_text(cells: Cells, column: Spelling) -> tuple[pl.Series, Spelling]:
    column = replace(column, kind="text")
    values = read_text(cells, column)
    levels = values.unique().drop_nulls()
    if words.are_places(levels):
        column = replace(column, real=("NA",))
        return read_text(cells, column), column
    is_few = 0 < len(levels) <= _SPELLINGS_OF_FLAGS
    if is_few and levels.str.to_lowercase().is_in(["true", "false"]).all():
        # True and TRUE are one value, unlike the genotypes Aa and AA.
        spellings = {level.lower(): level for level in sorted(levels)}
        values = by_distinct(values, words.Levels(spellings.values()).respell)
        column = replace(column, flag=True)
    return values, column
