"""What one column of a frame means, and how it becomes numbers."""

import datetime
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np

from natfit.schema import stored
from natfit.tables.inputs import Cells, Coded, level

MOST_LEVELS = 10_000
_MANY_LEVELS = 100  # Beyond this, or where most rows have their own, a level seen once is an ID.
_DATE_PARTS = (
    *("day", "year sin", "year cos", "week sin", "week cos"),
    *("weekend", "hour sin", "hour cos"),
)


@stored("column", "name kind levels")
@dataclass(frozen=True)
class Column:
    """`kind` is "number", "date", "text" or "empty". A gap in text is the level None."""

    name: str
    kind: str = "number"
    levels: tuple[str | None, ...] = ()

    @property
    def number_names(self) -> list[str]:
        if self.kind == "date":
            return [f"{self.name} ({part})" for part in _DATE_PARTS]
        return [] if self.kind == "text" else [self.name]

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        return {name: code for code, name in enumerate(self.levels)}

    def codes(self, cells: Cells) -> np.ndarray:
        """Each row's level, or −1 for one that training did not keep."""
        coded = _coded(cells)
        names = [*map(level, coded.values), None]
        return np.array([self._codes.get(name, -1) for name in names], np.int32)[coded.codes]

    def numbers(self, cells: Cells) -> list[np.ndarray]:
        if self.kind == "empty":
            return [np.full(len(cells.codes if isinstance(cells, Coded) else cells), np.nan)]
        values = self._converted(cells) if isinstance(cells, Coded) else cells
        if (values.dtype.kind == "M") == (self.kind == "date"):
            return _date_parts(values) if self.kind == "date" else [values]
        if np.isnan(values).all():
            return [np.full(len(values), np.nan)] * len(self.number_names)
        found = "dates" if self.kind == "number" else "numbers"
        raise ValueError(f"column {self.name!r} holds {found}, but held {self.kind}s in training")

    def _converted(self, cells: Coded) -> np.ndarray:
        converted: list[Any] = []
        for code, value in enumerate(cells.values):
            try:
                converted.append(_number(value) if self.kind == "number" else _instant(value))
            except (TypeError, ValueError):
                row = int(np.argmax(cells.codes == code))
                raise ValueError(
                    f"column {self.name!r} held {self.kind}s in training, "
                    f"but row {row} is {value!r}"
                ) from None
        dtype = float if self.kind == "number" else "M8[us]"
        return np.array([*converted, None], dtype)[cells.codes]


@dataclass
class Survey:
    """What some rows say about a column. Surveys of different rows add up."""

    kinds: set[str] = field(default_factory=set)
    counts: Counter[str | None] = field(default_factory=Counter)
    categories: tuple[str, ...] = ()  # In the order that the user declared.

    @classmethod
    def of(cls, cells: Cells, weights: np.ndarray | None, categorical: bool) -> "Survey":
        if not categorical and not isinstance(cells, Coded):
            if np.isnan(cells[:1]).all() and np.isnan(cells).all():
                return cls()
            return cls({"date" if cells.dtype.kind == "M" else "number"})
        coded = _coded(cells)
        survey = cls({"text"})
        if coded.categories is not None:
            survey.categories = tuple(map(level, coded.categories))
        elif not categorical:
            survey.kinds = set(map(_kind, set(map(type, coded.values))))
        totals = np.bincount(coded.codes + 1, weights, len(coded.values) + 1)
        for code in np.argsort(-totals, kind="stable")[: 5 * MOST_LEVELS]:
            if totals[code] > 0:
                survey.counts[level(coded.values[code - 1]) if code else None] += totals[code]
        return survey

    def __add__(self, other: "Survey") -> "Survey":
        agreed = self.categories if self.categories == other.categories else ()
        return Survey(self.kinds | other.kinds, self.counts + other.counts, agreed)

    def column(self, name: str, open_ended: bool = False) -> Column:
        if self.kinds in ({"date"}, {"number"}, set()):
            return Column(name, next(iter(self.kinds), "empty"))
        if open_ended and 0 < len(self.categories) < MOST_LEVELS:
            return Column(name, "text", (*dict.fromkeys(self.categories), None))
        names = self._ordered_levels()
        rare = 1.5 * min([1, *self.counts.values()])
        singles = sum(count for count in self.counts.values() if count <= rare)
        if len(names) > _MANY_LEVELS or (len(names) > 8 and singles > self.counts.total() / 2):
            commonest = sorted(names, key=lambda name: -self.counts[name])[:MOST_LEVELS]
            kept = {name for name in commonest if self.counts[name] > rare}
            names = [name for name in names if name in kept]
        return Column(name, "text", tuple(names))

    def _ordered_levels(self) -> list[str | None]:
        """As declared, or else by number or by alphabet. The first is a summary's reference."""
        names = [name for name in dict.fromkeys(self.categories) if name in self.counts]
        if not names:
            names = sorted(name for name in self.counts if name is not None)
            with suppress(ValueError):
                names = sorted(names, key=float)
        return [*names, None] if None in self.counts else [*names]


def _kind(type_: type) -> str:
    if issubclass(type_, Number | np.bool_ | datetime.timedelta):
        return "number"
    return "date" if issubclass(type_, datetime.date | np.datetime64) else "text"


def _coded(cells: Cells) -> Coded:
    if isinstance(cells, Coded):
        return cells
    values, codes = np.unique(cells, return_inverse=True)
    return Coded(list(values), np.where(np.isnan(cells), -1, codes))


def _number(value: Any) -> float:
    return value.total_seconds() if isinstance(value, datetime.timedelta) else float(value)


def _instant(value: Any) -> np.datetime64:
    """A date as the local clock showed it, which is what daily and weekly habits follow."""
    local = value.replace(tzinfo=None) if getattr(value, "tzinfo", None) else value
    return np.datetime64(local, "us")


def _date_parts(instants: np.ndarray) -> list[np.ndarray]:
    days = (instants.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    weekday = (np.floor(days) + 3) % 7  # Day zero was a Thursday.
    angles = (2 * np.pi * turns for turns in (days / 365.2425, weekday / 7, days % 1))
    year, week, hour = ((np.sin(angle), np.cos(angle)) for angle in angles)
    weekend = np.where(np.isnan(days), np.nan, weekday >= 5)
    return [days, *year, *week, weekend, *hour]
