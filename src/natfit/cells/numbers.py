"""Numbers as people write them: `1.234,5`, `$1,200`, `12 %`, `(300)`."""

from collections.abc import Iterable

import polars as pl

from natfit.cells.batch import by_distinct

DECIMALS = ("point", "comma")
_MARKS = {"point": (".", ","), "comma": (",", ".")}
_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|kr\.?|zł|Kč|Rs\.?"
ASCII_CURRENCY = _CURRENCY.replace(r"\p{Sc}", r"\$")  # For Python's own expressions.
_UNIT = rf"^([-+(]?) ?(?:{_CURRENCY}) ?| ?(?:{_CURRENCY}|%)([-)]?)$"
_AS_ASCII = dict(zip("−–－，．％０１２３４５６７８９", "---,.%0123456789", strict=True))
_SIGNS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹", "Rs": "₹"}
# A leading zero rules out thousands. India groups the higher digits in twos.
_GROUPED = r"[1-9][0-9]{{0,2}}(?:{0}[0-9]{{3}})+|[1-9][0-9]?(?:{0}[0-9]{{2}})+{0}[0-9]{{3}}"
_CELLS_JUDGED, _FEWEST_ROWS_JUDGED = 20_000, 10  # For a whole file's decimal mark.


def _pattern(decimal: str) -> str:
    mark, other = _MARKS[decimal]
    whole = "[0-9]+|" + _GROUPED.format(f"[{other} '’]")
    return rf"^[-+]?(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?$"


def bare(text: pl.Series) -> pl.Series:
    """Tidy text without its currency or percent sign, and with any minus in front."""
    if text.str.contains(r"[^-+0-9.,]|-$").any():
        text = text.str.replace_many(_AS_ASCII)
        text = text.str.replace(_UNIT, "${1}${2}")
        text = text.str.replace(r"([0-9])[.,]-$", "${1}")  # 4,- is 4.
        text = text.str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}")
    return text


def currency(text: pl.Series) -> pl.Series:
    """The currency that each number is marked with, as a sign where it has a well-known one."""
    marks = text.str.strip_chars("0123456789.,-+() ")  # Few distinct ones are left to look at.
    marks = by_distinct(marks, lambda own: own.str.extract(_CURRENCY, 0).str.strip_suffix("."))
    return marks.replace(_SIGNS)


def parse(digits: pl.Series, decimal: str) -> pl.Series:
    """The value of each `bare` number, and null for anything else."""
    mark, other = _MARKS[decimal]
    plain = digits.str.replace_many([other, " ", "'", "’", mark], ["", "", "", "", "."])
    values = plain.cast(pl.Float64, strict=False)
    valid = digits.str.contains(_pattern(decimal)) & values.is_finite()
    return values.set(~valid.fill_null(False), None)


def is_number(text: pl.Series) -> pl.Series:
    return bare(text).str.contains("|".join(map(_pattern, DECIMALS)))


def evident_decimal(digits: pl.Series) -> str | None:
    """The decimal mark that most of the `bare` numbers that can be read only one way have."""
    point, comma = _telling_counts(digits)
    return None if point == comma == 0 else "point" if point >= comma else "comma"


def shared_decimal(columns: Iterable[pl.Series]) -> str | None:
    """The decimal mark of a file, if the top of each of its text columns agrees on one."""
    text = [values for values in columns if values.dtype == pl.String]
    if not text:
        return None
    rows = max(_FEWEST_ROWS_JUDGED, _CELLS_JUDGED // len(text))
    tops = pl.concat(values.head(rows) for values in text).unique()
    point, comma = _telling_counts(bare(tops.str.replace_all(r"\s", " ").str.strip_chars()))
    return None if bool(point) == bool(comma) else "point" if point else "comma"


def _telling_counts(digits: pl.Series) -> tuple[int, int]:
    point, comma = (digits.str.contains(_pattern(decimal)) for decimal in DECIMALS)
    return int((point & ~comma).sum()), int((comma & ~point).sum())


def is_two_way(digits: pl.Series) -> pl.Series:
    """The `bare` numbers, such as `1.234`, whose value depends on the decimal mark."""
    return digits.str.contains(r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$").fill_null(False)
