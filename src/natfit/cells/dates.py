"""Dates and times in their usual spellings."""

import re

import polars as pl

from natfit.cells.batch import by_distinct
from natfit.cells.spelling import FIRST_SHORT_YEAR

ORDERS = ("dmy", "mdy", "ymd")
DTYPE = pl.Datetime("us")

# Python's own month names follow the locale.
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {"sept": 9} | {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3])
}
_MONTH = "|".join(_MONTH_NUMBERS)
_CLOCK = r"(?i)(?:^|T|,? +(?:at )?)[0-9]{1,2}:[0-9]{2}.*$"
_CLOCK_PARTS = (
    r"^(?:t|,? +(?:at )?)?(?<hour>[01]?[0-9]|2[0-3]):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))? ?(?:(?<half>[ap])\.?m\.?)? ?(?:z|utc|gmt)?"
    r"(?:[-+][0-9]{2}:?(?:[0-9]{2})?)?$"
)
_WEEKDAY = r"^(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\.?,? "
OPENING_WORD = f"{_MONTH}|{_WEEKDAY}|t[0-9]"  # Of any date that begins with a letter.
_LONG_YEAR = "(?<year>[12][0-9]{3})"
_YEAR = "(?<year>[12][0-9]{3}|[0-9]{2})"
_DAY, _BY_NUMBER, _BY_NAME = "(?<day>[0-9]{1,2})", "(?<month>[0-9]{1,2})", f"(?<month>{_MONTH})"

# Spellings that can be read one way only, and then those that need an order. A space between
# two fields stands for any punctuation.
_PLAIN = (
    f"{_LONG_YEAR}[-/.]{_BY_NUMBER}[-/.]{_DAY}",
    f"{_DAY} {_BY_NAME} {_YEAR}",
    f"{_BY_NAME} {_DAY}[-/, ]+{_YEAR}",
    f"{_LONG_YEAR} {_BY_NAME} {_DAY}",
    f"{_BY_NAME} {_LONG_YEAR}",
    "(?<year>(?:19|20)[0-9]{2})[-/](?<month>0[1-9]|1[0-2])",
    f"{_BY_NUMBER}/(?<year>(?:19|20)[0-9]{{2}})",
    "(?<year>(?:19|20)[0-9]{2})(?<month>[01][0-9])(?<day>[0-3][0-9])",
)
_ORDERED = {
    "dmy": f"{_DAY}[-/.]{_BY_NUMBER}[-/.]{_YEAR}",
    "mdy": f"{_BY_NUMBER}[-/.]{_DAY}[-/.]{_YEAR}",
    "ymd": f"{_YEAR}[-/.]{_BY_NUMBER}[-/.]{_DAY}",
}
_TIMESTAMP = r"^[12][0-9]{3}-[0-9-]{5}[T ][0-9:]{8}(?:\.[0-9]+)?Z?$"
_OFFSET = r"(?i):[0-9]{2}(?:[.,][0-9]+)? ?(z|utc|gmt|(?:utc|gmt)?[-+][0-9]{2}:?(?:[0-9]{2})?)$"
_NEEDS_ORDER = r"(?:^|[^0-9])[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4}$"
_VERSION = r"^(?:[0-9]\.[0-9]{1,2}|[0-9]{1,2}\.[0-9])\.[0-9]{2}$"  # 1.2.10 is no date.
_YEARS_OF_A_RUN = 10  # Years this close to each other are taken to belong together.
DAY_SECONDS = 86_400
_DAY_MILLISECONDS = 1000 * DAY_SECONDS
# Three years from 1970, past most elapsed times, and the 292 years that pandas' dates reach.
_LEAST_MILLISECONDS, _MOST_MILLISECONDS = 1e11, 9.3e12
_LIKELY_MILLISECONDS = (631_152e6, 2_524_608e6)  # 1990 to 2049
# Spreadsheets count days from the first, and put a time that has no date on the second.
_SERIAL_ORIGIN, _NO_DAY = "1899-12-30", "1899-12-31"
_SERIAL_DAYS = (10_000, 80_000)  # 1927 to 2118


def parse(text: pl.Series, order: str, first_year: int = FIRST_SHORT_YEAR) -> pl.Series:
    """The moment that each tidy text names, by the local clock that habits follow, or null."""
    clocks = text.str.extract(_CLOCK, 0)
    days = by_distinct(_days(text), lambda days: _parse_days(days, order, first_year))
    return days + by_distinct(clocks.fill_null("0:00"), _parse_clocks)


def timestamps(text: pl.Series) -> pl.Series | None:
    """The moments, if each is as a program writes it: far quicker than `parse`."""
    if not text.str.contains(_TIMESTAMP).all():
        return None
    local = text.str.replace("T", " ", literal=True).str.strip_suffix("Z")
    moments = local.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
    return moments if moments.null_count() == text.null_count() else None


def offsets(text: pl.Series) -> pl.Series:
    """How far ahead of UTC each text says that its clock is, or null."""

    def parse_offsets(marks: pl.Series) -> pl.Series:
        digits = marks.str.replace_all("[^0-9]", "").str.pad_end(4, "0").cast(pl.Int64)
        sign = 1 - 2 * marks.str.contains("-", literal=True).cast(pl.Int64)
        return _after((sign * (digits // 100 * 3600 + digits % 100 * 60)).cast(pl.Float64))

    return by_distinct(text.str.extract(_OFFSET), parse_offsets)


def from_elapsed(seconds: pl.Series) -> pl.Series:
    """The moments that a spreadsheet takes these elapsed times for."""
    return _after(seconds) + pl.Series([_NO_DAY]).str.to_datetime()


def are_clock_times(moments: pl.Series) -> bool:
    """Whether they are times of day that came with no date."""
    return bool((moments.dt.date().cast(pl.String) == _NO_DAY).all())


def _days(text: pl.Series) -> pl.Series:
    return text.str.replace(_CLOCK, "")


def first_short_year(text: pl.Series, order: str) -> int:
    """Where two-digit years start: not amid a run of them, which would put 49 long after 50."""
    days = _days(text).unique()
    short = days.filter(days.str.contains("[0-9]") & ~days.str.contains("[0-9]{4}"))
    years = _parse_days(short, order).dt.year().drop_nulls().unique().sort()
    if len(years) < 2 or (usual_gap := years[0] + 100 - years[-1]) > _YEARS_OF_A_RUN:
        return FIRST_SHORT_YEAR
    gaps = years.diff().fill_null(0)
    widest = gaps.arg_max() or 0
    middle = years[widest] - gaps[widest] // 2
    return 1900 + middle % 100 if gaps[widest] > usual_gap else FIRST_SHORT_YEAR


def is_date(text: pl.Series) -> pl.Series:
    found = pl.repeat(False, len(text), eager=True)
    for order in reversed(ORDERS):
        found |= parse(text, order).is_not_null()
        if found.all() or not _days(text).str.contains(_NEEDS_ORDER).any():
            break
    return found


def best_orders(text: pl.Series, recorded: str | None) -> tuple[list[str], pl.Series]:
    """The orders that read the most of these dates, and the dates on which those disagree.

    There are none where no date needs an order.
    """
    all_days = _days(text)
    days = all_days.filter(all_days.str.contains(_NEEDS_ORDER)).unique()
    if days.is_empty():
        return [], pl.Series([False])
    read = {order: _parse_days(days, order) for order in ORDERS}
    most = max(values.count() for values in read.values())
    orders = [order for order in ORDERS if most and read[order].count() == most]
    # Year first is rare with two digits, so it must at least give fewer years than its rival.
    is_rival = recorded != "ymd" and "ymd" in orders[1:]
    if is_rival and _years(read["ymd"]) >= _years(read[orders[0]]):
        orders.remove("ymd")
    disputed = [days.filter(read[order].ne_missing(read[orders[0]])) for order in orders[1:]]
    return orders, all_days.is_in([day for days in disputed for day in days]).fill_null(False)


def _years(dates: pl.Series) -> int:
    return dates.dt.year().n_unique()


def from_serial(numbers: pl.Series) -> pl.Series:
    """The dates behind a spreadsheet's day counts, and null for an unlikely one."""
    days = numbers.set(~numbers.is_between(*_SERIAL_DAYS).fill_null(False), None)
    return _after(days * DAY_SECONDS, digits=0) + pl.Series([_SERIAL_ORIGIN]).str.to_datetime()


def are_epoch_milliseconds(numbers: pl.Series) -> bool:
    """Whether these are dates as pandas writes them in JSON, and not merely large amounts."""
    ends = pl.Series([numbers.min(), numbers.max()], dtype=pl.Float64)
    if not (ends.abs() > _LEAST_MILLISECONDS).any():
        return False
    are_recent = numbers.is_between(*_LIKELY_MILLISECONDS).all() and (numbers % 1000 == 0).all()
    return are_recent or (numbers % _DAY_MILLISECONDS == 0).all()


def from_epoch(numbers: pl.Series) -> pl.Series:
    """The dates behind counts of milliseconds since 1970, and null for a small stray number."""
    fits = (numbers.abs() > _LEAST_MILLISECONDS) | (numbers % _DAY_MILLISECONDS == 0)
    fits &= (numbers.abs() < _MOST_MILLISECONDS) & numbers.ne(0).any()
    return _after(numbers.set(~fits.fill_null(False), None) / 1000).to_physical().cast(DTYPE)


def _after(seconds: pl.Series, digits: int = 6) -> pl.Series:
    return (seconds.round(digits) * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))


def _parse_days(text: pl.Series, order: str, first_year: int = FIRST_SHORT_YEAR) -> pl.Series:
    text = (
        text.str.to_lowercase()
        .str.replace(_WEEKDAY, "")
        .str.replace(r"([0-9])(?:st|nd|rd|th)\b(?: of)?", "${1}")
        .str.replace(_VERSION, "version")
        .replace("", _NO_DAY)
    )
    days = pl.Series(dtype=DTYPE).extend_constant(None, len(text))
    for spelling in (*_PLAIN, _ORDERED[order]):
        pattern = "^" + re.sub(r"(?<=\)) (?=\()", "[-/., ]*", spelling) + "$"
        if text.str.contains(pattern).any():
            parts = text.str.extract_groups(pattern).struct.unnest()
            days = days.fill_null(_assemble(parts, first_year))
            if days.count() == text.count():
                break
    return days


def _assemble(parts: pl.DataFrame, first_year: int) -> pl.Series:
    year = pl.col("year").cast(pl.Int32)
    year = pl.when(year < 100).then(first_year + (year - first_year) % 100).otherwise(year)
    month = pl.col("month").replace({name: str(n) for name, n in _MONTH_NUMBERS.items()})
    day = pl.col("day") if "day" in parts.columns else pl.lit("1")
    iso = pl.concat_str(year, month, day, separator="-")
    return parts.select(iso.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)).to_series()


def _parse_clocks(text: pl.Series) -> pl.Series:
    def number(part: str) -> pl.Expr:
        return pl.col(part).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    hour, half = pl.col("hour").cast(pl.Float64), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p"))
    parts = text.str.to_lowercase().str.extract_groups(_CLOCK_PARTS).struct.unnest()
    return _after(parts.select(3600 * hour + 60 * number("minute") + number("second")).to_series())
