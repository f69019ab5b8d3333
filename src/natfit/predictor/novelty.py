"""Rows unlike those in training: what the members see of them, and the doubt that they add.

A new gap, an unseen level, a far value and a later date are all cells that the members cannot be
trusted with. Each is replaced by one that they can, and the outputs' variance grows by what
training showed such a replacement to cost.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from natfit.model.likelihoods import Likelihood
from natfit.model.likelihoods.base import Variance
from natfit.predictor.chunks import Chunk
from natfit.predictor.drift import Drift
from natfit.predictor.ranges import OddCells, Ranges
from natfit.predictor.tally import Watch
from natfit.schema import stored

_Places: TypeAlias = tuple[np.ndarray, np.ndarray]


@stored("ignorance", "numbers levels texts variances together")
@dataclass(frozen=True)
class Ignorance:
    """The variance that the outputs gain when a column is unknown.

    Columns are measured in groups, which in all but a wide table hold one column each.
    """

    numbers: np.ndarray  # The group of each number.
    levels: np.ndarray  # That of each sparse feature, or −1 if it is no level that a row had.
    texts: np.ndarray  # How many text columns each group has.
    variances: np.ndarray  # (groups, outputs)
    together: Any = 0.0  # With every column unknown.

    def added(
        self, cells: OddCells | None, levels: _Places | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The rows in which a column is in doubt, and the variance of each."""
        rows, groups = levels or (np.arange(0), np.arange(0))
        doubts = np.ones(len(rows))
        if cells is not None:
            rows = np.append(rows, cells.rows[cells.moved])
            groups = np.append(groups, self.numbers[cells.numbers[cells.moved]])
            doubts = np.append(doubts, cells.doubts[cells.moved])
        rows, places = np.unique(rows, return_inverse=True)
        matrix = np.zeros((len(rows), len(self.variances)))
        np.maximum.at(matrix, (places, groups), doubts)
        # Columns that say the same thing err in step, though by no more than all of them together.
        in_step = np.minimum((matrix @ np.sqrt(self.variances)) ** 2, self.together)
        return rows, np.maximum(matrix**2 @ self.variances, in_step)

    def unknown_levels(self, chunk: Chunk) -> _Places | None:
        """The row and the group of each text cell that has no level of its own."""
        if chunk.table.sparse is None or not len(self.levels):
            return None
        levels = chunk.table.sparse.take(chunk.span)
        known = levels.product(self._is_level)
        rows = np.flatnonzero(known[:, 0] < self.texts.sum())
        if not len(rows):
            return None
        lacking = levels.take(rows)
        groups = self.levels[lacking.columns]
        places = np.repeat(np.arange(len(rows)), np.diff(lacking.starts)) * len(self.texts) + groups
        counts = np.bincount(places[groups >= 0], minlength=len(rows) * len(self.texts))
        places, groups = np.nonzero(counts.reshape(len(rows), len(self.texts)) < self.texts)
        return rows[places], groups

    def mixed_with(self, earlier: "Ignorance | None", share: float) -> "Ignorance":
        """With that `share` of its own variances, if the `earlier` has the same groups."""
        if earlier is None or earlier.variances.shape != self.variances.shape:
            return self
        variances = share * self.variances + (1 - share) * earlier.variances
        together = share * self.together + (1 - share) * earlier.together
        return replace(self, variances=variances, together=together)

    @cached_property
    def _is_level(self) -> np.ndarray:
        return (self.levels >= 0)[:, None].astype(np.float32)

    def fits(self, levels: int, outputs: int) -> bool:
        sized = self.variances.shape == (len(self.texts), outputs)
        return sized and self.levels.shape in ((0,), (levels,))


@dataclass(slots=True)
class Screened:
    """Some rows as the members should see them, and what was unfamiliar in those that came."""

    chunk: Chunk
    cells: OddCells | None = None
    # For each drift that bears on them: the rows, and how many days past its edge each is.
    later: list[tuple[Drift, np.ndarray, np.ndarray]] = field(default_factory=list)

    def shifted(self, outputs: np.ndarray) -> np.ndarray:
        """The members' `outputs`, with the trends carried on."""
        outputs = outputs.copy() if self.later else outputs
        for drift, rows, ahead in self.later:
            outputs[rows] += drift.shift(ahead)
        return outputs


@stored("novelty", "ranges ignorance drifts")
@dataclass(frozen=True)
class Novelty:
    ranges: Ranges | None = None
    ignorance: Ignorance | None = None
    drifts: tuple[Drift, ...] = ()

    def screen(self, chunk: Chunk, watch: Watch | None = None) -> Screened:
        """Ordinary rows are only compared, and not copied. What to report goes into `watch`."""
        if self.ranges is None or not len(chunk.rows):
            return Screened(chunk)
        cells = self.ranges.odd_cells(chunk.table.numbers[chunk.span], chunk.span.start)
        if cells is None:
            return Screened(chunk)
        if watch is not None and (reported := cells.far | cells.gap).any():
            watch.cells[chunk.span.start] = OddCells(*(own[reported] for own in cells))
        later = []
        for drift in self.drifts:
            ahead = drift.days_ahead(cells.values)
            if (own := (cells.numbers == drift.number) & (ahead > 0)).any():
                later.append((drift, cells.rows[own], ahead[own]))
        if not (later or cells.moved.any()):
            return Screened(chunk, cells)
        table = chunk.table.take(chunk.span)
        numbers = table.numbers.astype(np.result_type(table.numbers, np.float32), "C")
        numbers[cells.rows, cells.numbers] = cells.values
        for drift, rows, _ in later:
            numbers[np.ix_(rows, drift.held)] = drift.values
        table, rows = replace(table, numbers=numbers), np.arange(len(table))
        return Screened(Chunk(table, rows, chunk.template, chunk.dtype), cells, later)

    def variances(self, screened: Screened, outputs: np.ndarray, usual: Any = 1.0) -> Any:
        """The variance to add to `outputs`, whose predictive variance is otherwise `usual`.

        Log odds and log rates have no noise to set that, and 1 is their natural unit.
        """
        cells, chunk, ignorance = screened.cells, screened.chunk, self.ignorance
        levels = ignorance.unknown_levels(chunk) if ignorance else None
        if cells is None and levels is None:
            return 0.0
        added = np.zeros(outputs.shape)
        if cells is not None:
            added += np.bincount(cells.rows, cells.excess, len(outputs))[:, None] * usual
        if ignorance is not None:
            rows, variances = ignorance.added(cells, levels)
            added[rows] += variances
        for drift, rows, ahead in screened.later:
            added[rows] += drift.variance(ahead)
        return added

    def moderated(
        self, screened: Screened, likelihood: Likelihood, outputs: np.ndarray
    ) -> tuple[np.ndarray, Any]:
        """For a likelihood with no noise: the outputs that allow for the variance, and that."""
        added = self.variances(screened, outputs)
        if not np.any(added):
            return outputs, added
        rows = np.flatnonzero(added.any(axis=1))
        own, outputs = outputs[rows], outputs.copy()
        variances = likelihood.output_variances(own, along(added[rows]))
        outputs[rows] = likelihood.moderate(own, variances)
        return outputs, added

    def fits(self, numbers: int, levels: int, outputs: int) -> bool:
        ranges = self.ranges is None or self.ranges.fits(numbers)
        return ranges and (self.ignorance is None or self.ignorance.fits(levels, outputs))


def along(variances: np.ndarray) -> Variance:
    """The variance in any direction, of outputs that err independently with these `variances`."""
    return lambda direction: np.vecdot(direction**2, variances)
