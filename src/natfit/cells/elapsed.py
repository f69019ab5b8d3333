"""Elapsed times, as `30:00:01` or, in pandas' spelling, `1 days 06:00:01`."""

import polars as pl

from natfit.cells.dates import DAY_SECONDS

_PATTERN = (
    r"^(?:(?<days>-?[0-9]+) days?,? \+?)?(?<sign>-)?(?<hours>[0-9]+):(?<minutes>[0-5][0-9])"
    r"(?::(?<seconds>[0-5][0-9](?:\.[0-9]+)?))?$"
)
_BEYOND_A_CLOCK = r"day|^-|^0*(?:2[4-9]|[3-9][0-9]|[1-9][0-9]{2,}):"


def is_elapsed(text: pl.Series) -> pl.Series:
    return text.str.contains(_PATTERN)


def outruns_a_clock(text: pl.Series) -> bool:
    """Whether some of the texts can only be elapsed times, and not times of day."""
    return bool((is_elapsed(text) & text.str.contains(_BEYOND_A_CLOCK)).any())


def seconds(text: pl.Series) -> pl.Series:
    """The length of each tidy text, and null for anything else."""
    # pandas leaves the clock out of a column of whole days.
    text = text.str.replace(r"^(-?[0-9]+ days?)$", "${1} 0:00")
    parts = text.str.extract_groups(_PATTERN).struct.unnest()
    days, minutes, rest = (
        pl.col(name).cast(pl.Float64).fill_null(0) for name in ("days", "minutes", "seconds")
    )
    clock = 3600 * pl.col("hours").cast(pl.Float64) + 60 * minutes + rest
    signed = pl.when(pl.col("sign").is_null()).then(clock).otherwise(-clock)
    return parts.select(DAY_SECONDS * days + signed).to_series().alias("")
