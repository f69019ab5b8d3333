"""How a model's training file was read, and the reading of later files in the same way."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import polars as pl

from natfit.cells.batch import CellBatch, Cells
from natfit.cells.hints import Hints, Style
from natfit.cells.names import counted, quoted
from natfit.cells.spelling import Spelling
from natfit.cells.values import read, read_levels, read_text
from natfit.cells.words import Levels
from natfit.files import summaries
from natfit.files.table import TableFile
from natfit.schema import stored

# For each text column: how many values match no level, and the row and content of the first.
UnseenCounts = dict[str, tuple[int, int, str]]


@stored("file_recipe", "features target weight separator")
@dataclass(frozen=True)
class FileRecipe:
    features: tuple[Spelling, ...]
    target: Spelling | None = None
    weight: Spelling | None = None
    separator: str | None = None


class Reader:
    """Reads the columns that a model knows from another file, batch by batch."""

    def __init__(
        self,
        table: TableFile,
        columns: Sequence[Spelling],
        levels: Mapping[str, Collection[str]],
        separator: str | None,
    ) -> None:
        self._table = table
        self._sources = {column.name: table.find(column.name) for column in columns}
        gaps = set(table.hints.missing)
        self._levels = {name: Levels({*known} - gaps) for name, known in levels.items()}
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
        self.unseen: UnseenCounts = {}

    def batches(self) -> Iterator[tuple[CellBatch, CellBatch]]:
        """Each batch as it stands in the file, and as the model's columns."""
        table, batches, style = self._table, self._table.batches(), None
        if table.typed_by_hand:
            known = set().union(*(levels.known for levels in self._levels.values()))
            batches = summaries.checked(batches, self._sources.values(), table.hints, known)
        for batch, following in pairwise(chain(batches, [None])):
            assert batch is not None
            is_first, style = style is None, style or self._style(batch)
            columns = {}
            for name, source in self._sources.items():
                cells, before = batch[source], self._columns[name]
                columns[name], self._columns[name] = self._read(cells, before, style)
                if not is_first:
                    _refuse_respelling(cells, before, self._columns[name], table.hints)
            if following is None:
                self._sums.refuse_total(table.hints)
            yield batch, CellBatch(columns, batch.rows)

    def _style(self, batch: CellBatch) -> Style:
        """Only the model's own numbers may overrule its record, and no extra column."""
        names = (name for name, column in self._columns.items() if column.kind == "number")
        return self._table.style(batch[self._sources[name]].values for name in names)

    def _read(self, cells: Cells, column: Spelling, style: Style) -> tuple[pl.Series, Spelling]:
        if column.kind == "empty":
            return pl.Series(dtype=pl.Float64).extend_constant(None, len(cells.values)), column
        if column.kind != "text":
            values, column = read(cells, column, style)
            if column.kind == "number" and self._table.typed_by_hand:
                self._sums.add(cells, values)
            return values, column
        if column.name not in self._levels:
            return read_text(cells, column), column
        values, unseen = read_levels(cells, column, self._levels[column.name])
        if unseen.any():
            self.count_unseen({column.name: (int(unseen.sum()), *cells.first(unseen))})
        return values, column

    def count_unseen(self, later: UnseenCounts) -> None:
        for name, (count, row, value) in later.items():
            earlier, row, value = self.unseen.get(name, (0, row, value))
            self.unseen[name] = earlier + count, row, value

    def notes(self) -> list[str]:
        return self._table.notes + [
            f"In {quoted(name)}, the model has no level for {counted(count, 'value')}, such as "
            f"{quoted(value)} in row {row}."
            for name, (count, row, value) in self.unseen.items()
        ]


def _refuse_respelling(cells: Cells, before: Spelling, after: Spelling, hints: Hints) -> None:
    """The earlier batches have been read one way already, and may have been misread."""
    for option, said, old, new in (
        ("--dates", hints.dates, before.order, after.order),
        ("--decimal", hints.decimal, before.decimal, after.decimal),
    ):
        if not said and old not in (None, new):
            raise ValueError(
                f"column {quoted(cells.name)} turns out to need {option} {new} after row "
                f"{cells.rows[0] - 1}, but the rows before were read as {old}; pass that option"
            )
