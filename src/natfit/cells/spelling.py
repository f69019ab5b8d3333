"""The record of how a column is read, which a model file keeps."""

import re
from dataclasses import dataclass

from natfit.schema import stored

FIRST_SHORT_YEAR = 1950  # Two digits stand for the hundred years from this one, as in Excel.


@stored(
    "spelling",
    "name kind missing real flag forgiving decimal percent currency scale largest order first_year "
    "trained zone elapsed",
)
@dataclass(frozen=True)
class Spelling:
    name: str
    kind: str  # "number", "text", "date", or "empty" for one that a model ignores
    missing: tuple[str, ...] = ()  # gaps beyond the usual words
    real: tuple[str, ...] = ()  # levels that look like gaps
    flag: bool = False  # true and false, as 1 and 0
    forgiving: bool = False  # any word among the numbers is a gap
    decimal: str | None = None
    percent: bool = False  # the numbers carry a percent sign
    currency: str | None = None
    scale: float = 1.0  # from the numbers as shown to the model's
    largest: float | None = None  # in training, to tell 50 from 0.5 where a sign comes or goes
    order: str | None = None  # of day, month and year
    first_year: int = FIRST_SHORT_YEAR  # of the hundred that two digits stand for
    trained: bool = False  # a model has been fitted to it, so its kind is settled
    zone: str | None = None  # that timestamps are converted to
    elapsed: bool = False  # the numbers are seconds, and may be written as 1:30:00

    def sentinels(self) -> list[float]:
        """The numbers that stand for a gap."""
        return [float(word) for word in self.missing if re.fullmatch(r"[-+]?\d+\.?\d*", word)]

    def describe(self) -> str:
        traits = {
            "decimal comma": self.decimal == "comma",
            "in percent": self.percent,
            f"in {self.currency}": bool(self.currency),
            "words are gaps": self.forgiving,
            "day first": self.order == "dmy",
            "month first": self.order == "mdy",
            f"years from {self.first_year}": self.first_year != FIRST_SHORT_YEAR,
            "NA is a place": "NA" in self.real,
        }
        kind = "true or false" if self.flag else self.kind
        return ", ".join([kind, *(trait for trait, holds in traits.items() if holds)])
