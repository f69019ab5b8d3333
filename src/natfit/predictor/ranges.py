"""Where each of a table's numbers lay in training, and what to put in place of one far outside."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from natfit.kernels.engine_ranges import any_outside, cells_outside
from natfit.schema import stored
from natfit.tables.table import InfiniteValue

# In multiples of the distance from a column's edge to where its values count as far. Between the
# two, a value turns from an extreme that may be real into a mistake that says nothing.
_FADE = (1.0, 3.0)
# In standard deviations, where a gap has 1: the doubt about a value that has faded. A wild cell
# may have been a real extreme, but it should not give a wild interval.
_FADED_DOUBT = 2.0
# So many standard deviations beyond the training range, the predictive variance has doubled.
_DOUBLING_DISTANCE = 2
_BLOCK = 256  # Cells compared in one loop. Their limits should stay in the nearest cache.


class OddCells(NamedTuple):
    """Each field has an entry for each cell that is a new gap, or outside its column's edges."""

    rows: np.ndarray
    numbers: np.ndarray
    values: np.ndarray  # What the members should see.
    moved: np.ndarray  # Whether that differs from what was given.
    doubts: np.ndarray  # How far the truth may be from that, in the column's standard deviations.
    excess: np.ndarray  # The variance that a bend could add, as a multiple of the usual.
    gap: np.ndarray
    far: np.ndarray


@stored("ranges", "edges far typical scales complete reach holds")
@dataclass(frozen=True)
class Ranges:
    """Arrays have an entry for each number. `edges`, `holds` and `far` have a low and a high row.

    Outside the `edges`, a network is free to bend, and no training row says how. Its posterior
    misses this, because a bend out there would need units that it does not have. So the variance
    grows, for up to `reach` standard deviations. Values are held within `holds`, and those beyond
    `far` are reported. Further still, a value that is held fades to the `typical` one.
    """

    edges: np.ndarray
    far: np.ndarray
    typical: np.ndarray
    scales: np.ndarray  # Inverse standard deviations.
    complete: np.ndarray  # Whether it had no gap.
    reach: np.ndarray
    holds: np.ndarray | None = None

    def odd_cells(self, numbers: np.ndarray, first_row: int) -> OddCells | None:
        if not numbers.size or self._surely_inside(numbers):
            return None
        rows, columns = cells_outside(numbers, self.edges, self.complete)
        if not len(rows):
            return None
        given = numbers[rows, columns].astype(np.float64)
        if len(infinite := np.flatnonzero(np.isinf(given))):
            raise InfiniteValue(first_row + int(rows[infinite[0]]), int(columns[infinite[0]]))
        gap, typical, scales = np.isnan(given), self.typical[columns], self.scales[columns]
        side = (given > self.edges[1, columns]).astype(np.intp), columns
        held = given if self.holds is None else np.clip(given, *self.holds[:, columns])
        with np.errstate(all="ignore"):
            beyond = np.where(gap, 0, abs(given - self.edges[side]))
            lost = np.interp(beyond / abs(self.far[side] - self.edges[side]), _FADE, (0, 1))
            moved = held != given
            values = np.where(gap, typical, held + np.where(moved, lost * (typical - held), 0))
            # The truth may be what was given or, if that was a mistake, a typical value.
            if_mistaken = np.maximum(abs(values - typical) * scales, _FADED_DOUBT)
            doubts = np.where(gap, 1, np.minimum(abs(given - values) * scales, if_mistaken))
            excess = (np.minimum(beyond * scales, self.reach[columns]) / _DOUBLING_DISTANCE) ** 2
        far = (given < self.far[0, columns]) | (given > self.far[1, columns])
        return OddCells(rows, columns, values, moved, doubts, excess, gap, far)

    def _surely_inside(self, numbers: np.ndarray) -> bool:
        if numbers.flags.c_contiguous:
            return not any_outside(numbers.reshape(-1), self._tests)
        low, high = self.edges  # A frame's numbers lie column by column.
        return bool(((numbers.min(axis=0) >= low) & (numbers.max(axis=0) <= high)).all())

    @cached_property
    def _tests(self) -> np.ndarray:
        tests = np.vstack([self.edges, np.where(self.complete, np.nan, self.typical)])
        return np.tile(tests, _BLOCK // len(self.typical) + 1)

    def including(self, other: "Ranges") -> "Ranges":
        """Wide enough for the rows of both."""
        edges, far = _hull(self.edges, other.edges), _hull(self.far, other.far)
        holds = None
        if self.holds is not None and other.holds is not None:
            holds = _hull(self.holds, other.holds)
        complete, reach = self.complete & other.complete, np.maximum(self.reach, other.reach)
        return replace(self, edges=edges, far=far, holds=holds, complete=complete, reach=reach)

    def fits(self, numbers: int) -> bool:
        """Whether what the compiled kernel reads is of the right size."""
        return self.edges.shape == (2, numbers) and self.complete.shape == (numbers,)


def _hull(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.stack([np.minimum(first[0], second[0]), np.maximum(first[1], second[1])])
