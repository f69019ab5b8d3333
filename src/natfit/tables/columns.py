"""What one column of a frame means to a model, and how its cells are read."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from natfit.cells import zones
from natfit.cells.spelling import Spelling
from natfit.schema import stored
from natfit.tables.inputs import Vector
from natfit.tables.values import (
    Coded,
    Zoned,
    as_instants,
    as_number,
    distinct,
    is_elapsed,
    kind_of,
    level_names,
    values_of,
)

if TYPE_CHECKING:
    from natfit.cells.words import Levels

_UNSEEN, NEW_GAP = -1, -2


@stored("column", "name kind levels spelling is_free_text")
@dataclass(frozen=True)
class Column:
    """`kind` is "number", "date", "text" or "empty". A gap in text is the level None.

    `spelling` says how its text cells and time zones are read. Without one, text is matched letter
    for letter, and a timestamp keeps its own clock. Free text has no levels: its words are read.
    """

    name: str
    kind: str = "number"
    levels: tuple[str | None, ...] = ()
    spelling: Spelling | None = None
    is_free_text: bool = False

    @cached_property
    def sentinels(self) -> list[float]:
        """The numbers that stand for a gap."""
        return self._spelling.sentinels()

    @cached_property
    def _spelling(self) -> Spelling:
        return self.spelling or Spelling(self.name, self.kind)

    @cached_property
    def _codes(self) -> dict[str | None, int]:
        return {name: code for code, name in enumerate(self.levels)}

    @cached_property
    def _known(self) -> "Levels":
        from natfit.cells.words import Levels

        return Levels(level for level in self.levels if level is not None)

    def codes(self, vector: Vector) -> np.ndarray:
        """Each row's level, or a negative code for a value or a gap that training did not keep."""
        names, codes = self.names(vector)
        own = [self._codes.get(name, NEW_GAP if name is None else _UNSEEN) for name in names]
        return np.array(own, np.int32)[codes]

    def names(self, vector: Vector) -> tuple[list[str | None], np.ndarray]:
        """The distinct cells of a text column as its levels spell them, and each row's index."""
        coded = distinct(vector)
        own = level_names(coded.values, self._spelling.zone)
        names: list[str | None] = [*own, None]
        strangers = [at for at, name in enumerate(own) if name not in self._codes]
        if self.spelling is None:
            for at in strangers:
                names[at] = self._literally(coded.values[at], own[at])
        elif strangers:
            from natfit.tables import text

            respelled = text.respelled([own[at] for at in strangers], self.spelling, self._known)
            for at, name in zip(strangers, respelled, strict=True):
                names[at] = name
        return names, coded.codes

    def _literally(self, value: Any, name: str) -> str | None:
        """Without a spelling, a level is named after whichever type carried it in training."""
        if isinstance(value, str | float):
            return name
        if type(value) is int:
            return level_names([float(value)])[0]
        return str(value) if str(value) in self._codes else self._known.match(name)

    def values(self, vector: Vector) -> np.ndarray:
        """The floats of a number column, or the datetime64 of a date column."""
        if self.kind == "empty":
            return np.full(len(vector), np.nan)
        values = values_of(vector)
        if self.kind == "date" and isinstance(values, np.ndarray) and is_elapsed(vector, values):
            raise ValueError(f"column {self.name!r} holds durations, but held dates in training")
        if isinstance(values, Zoned):
            values = zones.shown_in(self._spelling.zone or values.zone, values.instants)
        if isinstance(values, np.ndarray) and (values.dtype.kind == "M") != (self.kind == "date"):
            if self.kind == "number" and not np.isnat(values).all():
                raise ValueError(f"column {self.name!r} holds dates, but held numbers in training")
            values = distinct(values)  # Numbers may spell dates, as 20240131 does.
        if isinstance(values, Coded):
            values = self._from_objects(values)
        if self.kind == "number" and self.sentinels:
            return np.where(np.isin(values, self.sentinels), np.nan, values)
        return values

    def _from_objects(self, coded: Coded) -> np.ndarray:
        """Objects of the column's own kind stand for themselves. The others are read as text."""
        objects = np.fromiter(coded.values, object, len(coded.values))
        types = {type_: kind_of(type_) == self.kind for type_ in set(map(type, coded.values))}
        is_own = np.array([types[type(value)] for value in coded.values], bool)
        own, others = np.flatnonzero(is_own), np.flatnonzero(~is_own)
        read = np.full(len(objects) + 1, None, float if self.kind == "number" else "M8[us]")
        if self.kind == "number":
            read[own] = list(map(as_number, objects[own]))
        else:
            read[own] = as_instants(objects[own].tolist(), self._spelling.zone)
        if len(others):
            from natfit.tables import text

            first_rows = np.full(len(read), len(coded.codes))
            np.minimum.at(first_rows, coded.codes, np.arange(len(coded.codes)))
            cells = level_names(objects[others].tolist())
            read[others] = text.read(cells, first_rows[others], self._spelling)
        return read[coded.codes]
