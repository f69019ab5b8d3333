"""A date, as its day and its phases in the year, the week and the day."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from natfit.schema import stored
from natfit.tables.columns import Column
from natfit.tables.inputs import Vector
from natfit.tables.terms.base import Gather, Term

_PARTS = ("day", "year sin", "year cos", "week sin", "week cos", "weekend", "hour sin", "hour cos")
_DAYS_IN_YEAR = 365.2425


@stored("date_term", "columns")
@dataclass(frozen=True)
class Date(Term, name="date"):
    @classmethod
    def proposals(cls, columns: Sequence[Column], gather: Gather) -> Sequence[Term]:
        return [cls((column,)) for column in columns if column.kind == "date"]

    @property
    def number_names(self) -> Sequence[str]:
        return [f"{self.columns[0].name} ({part})" for part in _PARTS]

    @property
    def periods(self) -> Sequence[float]:
        return np.inf, _DAYS_IN_YEAR, _DAYS_IN_YEAR, 7, 7, 7, 1, 1

    def numbers(self, *cells: Vector) -> Sequence[np.ndarray]:
        instants = self.columns[0].values(*cells).astype("M8[us]")
        days = (instants - np.datetime64(0, "us")) / np.timedelta64(1, "D")
        weekday = (np.floor(days) + 3) % 7  # Day zero was a Thursday.
        angles = (2 * np.pi * turns for turns in (days / _DAYS_IN_YEAR, weekday / 7, days % 1))
        year, week, hour = ((np.sin(angle), np.cos(angle)) for angle in angles)
        weekend = np.where(np.isnan(days), np.nan, weekday >= 5)
        return [days, *year, *week, weekend, *hour]
