"""Time zones. A zone is kept as text: a name such as "Asia/Tokyo", or an offset such as "+09:00".

Timestamps are read by the clock of the zone that a model was trained in, which is the clock that
daily and weekly habits follow.
"""

import datetime
import re

import numpy as np

# zoneinfo and pytz print a zone's name, and dateutil prints the path of its file.
_NAMED = re.compile(r"(?:tzfile\('(?:.*zoneinfo/)?)?([\w/+-]+)(?:'\))?")


def name_of(zone: datetime.tzinfo | None) -> str | None:
    """None for a zone that does not tell its name, such as the computer's own."""
    if zone is None:
        return None
    if (offset := zone.utcoffset(None)) is not None:
        return offset_name(offset)
    return named[1] if (named := _NAMED.fullmatch(str(zone))) else None


def offset_name(offset: datetime.timedelta) -> str:
    minutes = round(offset.total_seconds() / 60)
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"


def shown_in(zone: str, instants: np.ndarray) -> np.ndarray:
    """What the zone's clocks showed at these instants, which are in UTC."""
    if zone[0] in "+-":
        minutes = 60 * int(zone[:3]) + int(zone[0] + zone[4:])
        return instants + np.timedelta64(minutes, "m")
    import polars as pl

    zoned = pl.Series(instants).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return zoned.dt.replace_time_zone(None).to_numpy()


def converted(shown: np.ndarray, offsets: np.ndarray, zone: str | None) -> np.ndarray:
    """Times that are so far ahead of UTC, by the clock of `zone`. Those with no offset stay."""
    if zone is None or (unzoned := np.isnat(offsets)).all():
        return shown
    return np.where(unzoned, shown, shown_in(zone, shown - offsets))
