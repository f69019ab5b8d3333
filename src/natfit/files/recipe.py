"""How a model's training file was read, and the reading of later files in the same way."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, pairwise
from typing import Any

import polars as pl

from natfit.files import summaries
from natfit.files.cells import Batch, Cells, counted, quoted
from natfit.files.column import Column
from natfit.files.table import Table
from natfit.files.values import Style, plain_numbers, read_dates, read_numbers, read_text
from natfit.files.words import Levels


@dataclass(frozen=True)
class Recipe:
    features: tuple[Column, ...]
    target: Column | None = None
    weight: Column | None = None
    separator: str | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Recipe":
        def column(fields: Mapping[str, Any]) -> Column:
            column = Column(**fields)
            return replace(column, missing=tuple(column.missing), real=tuple(column.real))

        target, weight = (saved[role] and column(saved[role]) for role in ("target", "weight"))
        return cls(tuple(map(column, saved["features"])), target, weight, saved["separator"])


class Reader:
    """Reads the columns that a model knows from another file, batch by batch."""

    def __init__(
        self,
        table: Table,
        columns: Sequence[Column],
        levels: Mapping[str, Collection[str]],
        separator: str | None,
    ) -> None:
        self._table = table
        self._sources = {column.name: table.find(column.name) for column in columns}
        self._levels = {name: Levels(known) for name, known in levels.items()}
        self._columns = {
            column.name: replace(
                column,
                trained=True,
                missing=(*column.missing, *table.hints.missing),
                # Another separator means another program or locale, with its own decimal mark.
                decimal=column.decimal if table.separator == separator else None,
            )
            for column in columns
        }
        self._sums = summaries.Sums()
        self.unseen: dict[str, tuple[int, str]] = {}  # How many values, and where the first is.

    def batches(self) -> Iterator[tuple[Batch, Batch]]:
        """Each batch as it stands in the file, and as the model's columns."""
        style = None
        for batch, following in pairwise(chain(self._table.batches(), [None])):
            assert batch is not None
            if self._table.typed_by_hand:
                self._refuse_summaries(batch, is_first=style is None, is_last=following is None)
            style = style or self._style(batch)
            columns = {
                name: self._read(name, batch[source], style)
                for name, source in self._sources.items()
            }
            if following is None and self._table.typed_by_hand:
                self._sums.refuse_total(self._table.hints)
            yield batch, Batch(columns, batch.rows)

    def _style(self, batch: Batch) -> Style:
        """Only the model's own numbers may overrule its record, and no extra column."""
        names = (name for name, column in self._columns.items() if column.kind == "number")
        return Style.of(self._table, (batch[self._sources[name]].values for name in names))

    def _refuse_summaries(self, batch: Batch, is_first: bool, is_last: bool) -> None:
        if is_first:
            summaries.refuse_units(batch, self._sources.values(), self._table.hints)
        known = set().union(*(levels.known for levels in self._levels.values()))
        summaries.refuse_totals(batch, is_last, self._table.hints, known)

    def _read(self, name: str, cells: Cells, style: Style) -> pl.Series:
        column = self._columns[name]
        if column.kind == "empty":
            values = pl.Series(dtype=pl.Float64).extend_constant(None, len(cells.values))
        elif column.kind == "date":
            values, self._columns[name] = read_dates(cells, column, style)
        elif column.kind == "number":
            plain = plain_numbers(cells, column.missing)
            values, self._columns[name] = read_numbers(cells, column, style, plain)
            self._sums.add(cells, values)
        else:
            values = read_text(cells, column, self._levels[name])
            unseen = ~values.is_in(list(self._levels[name].known)).fill_null(True)
            if unseen.any():
                self.count_unseen({name: (int(unseen.sum()), cells.locate(unseen))})
        return values

    def count_unseen(self, later: Mapping[str, tuple[int, str]]) -> None:
        for name, (count, place) in later.items():
            earlier, first = self.unseen.get(name, (0, place))
            self.unseen[name] = earlier + count, first

    def notes(self) -> list[str]:
        return self._table.notes + [
            f"The model has no level for {counted(count, 'value')} of {quoted(name)}; "
            f"the first is at {first}."
            for name, (count, first) in self.unseen.items()
        ]
