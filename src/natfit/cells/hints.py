"""What a user may say about a file, and what the file as a whole shows, of its spelling."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hints:
    """Each field is the command line's option of that name. Rows count from 1, as in a sheet."""

    header: int | None = None  # 0 says that the columns have no names
    skip_rows: tuple[range, ...] = ()
    keep_rows: tuple[range, ...] = ()
    missing: tuple[str, ...] = ()
    decimal: str | None = None  # "point" or "comma"
    dates: str | None = None  # "dmy", "mdy" or "ymd"
    percent: str | None = None  # 50% is 50 "points", or the "fraction" 0.5
    any_currency: bool = False
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None

    def skips(self, row: int) -> bool:
        return any(row in rows for rows in self.skip_rows)

    def keeps(self, row: int) -> bool:
        return any(row in rows for rows in self.keep_rows)


@dataclass(frozen=True)
class Style:
    """What is known of a whole file's or frame's spelling."""

    hints: Hints = Hints()
    separator: str | None = None
    decimal: str | None = None
