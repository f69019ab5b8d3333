"""A table whose parts are each read by a Dask task."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import polars as pl

from natfit.cells.batch import thinned
from natfit.data.shards import Shards
from natfit.files import CellBatch, FileExamples, FileRecipe, Hints, Reader, Roles, TableFile
from natfit.files.examples import read_sampled_examples, resolve
from natfit.files.parquet import ParquetParts, matches
from natfit.training.preparing import examples as training

Result = TypeVar("Result")

_SAMPLED_PARTS = 64
_SAMPLED_CELLS, _FEWEST_SAMPLED_ROWS = 2**22, 1000


@dataclass(frozen=True)
class PartitionedTable:
    """A table's parts, each of which is read where its work is done."""

    parts: list[ParquetParts]
    hints: Hints

    @classmethod
    def of(cls, parts: ParquetParts, hints: Hints) -> "PartitionedTable":
        def is_skipped(own: ParquetParts) -> bool:
            return all(map(hints.skips, range(own.items[0].first, own.items[0].last + 1)))

        if wanted := [own for own in parts.apart() if not is_skipped(own)]:
            return cls(wanted, hints)
        raise ValueError("the file has no rows of data")

    @classmethod
    def of_parquet(cls, data: str, hints: Hints) -> "PartitionedTable":
        return cls.of(ParquetParts.of_parquet(matches(data)), hints)

    def _shards(self, start: int = 0, stop: int | None = None) -> Shards[ParquetParts]:
        from natfit.data.partitioned import Partitioned

        return Partitioned.of(self.parts[start:stop])

    def each(self, function: Callable[[TableFile], Result]) -> Iterator[Result]:
        """`function` of each part, in order. Few results are held at a time."""
        from natfit.data.schedulers import Scheduler

        step = 2 * Scheduler.current().cores
        for start in range(0, len(self.parts), step):
            opened = partial(_on_table, function, self.hints)
            yield from self._shards(start, start + step).gather(opened)

    def examples(self, roles: Roles, notes: list[str]) -> FileExamples:
        """The target and the like are read whole. The features are judged on a sample."""
        table = TableFile(replace(self.parts[0].grid(), notes=notes), self.hints)
        roles, count = resolve(table, roles), len(self.parts)
        sampled = set(np.linspace(0, count - 1, _SAMPLED_PARTS).round().tolist())
        rows = max(_SAMPLED_CELLS // len(table.names), _FEWEST_SAMPLED_ROWS) // len(sampled) + 1
        whole = {roles.target, roles.weight, roles.group, roles.time} - {None}
        shares = [rows * (index in sampled) for index in range(count)]
        surveys = self._shards().map(partial(_survey, self.hints, whole), shares)
        pairs = surveys.gather(lambda pair: pair)
        samples = [sample for _, sample in pairs if sample is not None]
        batches = CellBatch.join([columns for columns, _ in pairs]), CellBatch.join(samples)
        return read_sampled_examples(table, roles, *batches)

    def training_rows(self, examples: FileExamples) -> Shards[training.Examples]:
        from natfit.training.preparing.partitions import RAW_SHARE

        spans, weights = self._spans(examples.rows), examples.weights
        return (
            self._features(examples.recipe, examples.rows)
            .map(
                partial(training.Examples.of, numeric=examples.task == "regress"),
                [examples.target[span] for span in spans],
                [None if weights is None else weights[span] for span in spans],
            )
            .keep(RAW_SHARE)
        )

    def features_at(self, recipe: FileRecipe, rows: np.ndarray) -> pl.DataFrame:
        """The features of the rows that have the numbers `rows`, brought here."""
        rows, order = np.unique(rows, return_inverse=True)
        wanted = [index for index, span in enumerate(self._spans(rows)) if len(rows[span])]
        return pl.concat(self._features(recipe, rows).select(wanted).gather(pl.DataFrame))[order]

    def _features(self, recipe: FileRecipe, rows: np.ndarray) -> Shards[pl.DataFrame]:
        # Most often a part gives every row, and a range says so in a few bytes.
        picks = [_as_range(rows[span]) for span in self._spans(rows)]
        return self._shards().map(partial(_read_features, recipe, self.hints), picks)

    def _spans(self, rows: np.ndarray) -> list[slice]:
        """Where each part's rows lie among the sorted row numbers `rows`."""
        ends = [(own.items[0].first, own.items[0].last + 1) for own in self.parts]
        return [slice(*pair) for pair in np.searchsorted(rows, ends).tolist()]


def _on_table(function: Callable[[TableFile], Result], hints: Hints, part: ParquetParts) -> Result:
    return function(TableFile(part.grid(), hints))


def _survey(
    hints: Hints, whole: set[Any], part: ParquetParts, rows: int
) -> tuple[CellBatch, CellBatch | None]:
    """The `whole` columns, and about so many `rows` of all the columns."""
    (batch,) = TableFile(part.grid(None if rows else whole), hints).batches()
    columns = replace(batch, columns={name: batch[name].values for name in whole})
    if not rows:
        return columns, None
    sample = {name: thinned(values, rows) for name, values in batch.columns.items()}
    return columns, CellBatch(sample, thinned(batch.rows, rows))


def _read_features(recipe: FileRecipe, hints: Hints, part: ParquetParts, rows: Any) -> pl.DataFrame:
    names = [column.name for column in recipe.features]
    reader = Reader(TableFile(part.grid(names), hints), recipe.features, {}, recipe.separator)
    ((_, batch),) = reader.batches()
    frame = pl.DataFrame(batch.columns)
    if isinstance(rows, range):
        return frame.slice(batch.rows.search_sorted(rows.start), len(rows))
    return frame[np.searchsorted(batch.rows.to_numpy(), rows)]


def _as_range(rows: np.ndarray) -> range | np.ndarray:
    return range(rows[0], rows[-1] + 1) if len(rows) and (np.diff(rows) == 1).all() else rows
