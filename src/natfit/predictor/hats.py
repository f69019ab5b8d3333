"""A network's first layer, rewritten so that a row has few inputs that are not zero.

A number's ramps add up to a broken line. So do *hats*, of which each is 1 at its own knot and falls
to 0 at the next on either side. A row then needs only the two hats around its value.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from natfit.kernels import engine_features
from natfit.model.operators import Operator, Sparse
from natfit.tables.features import FeatureMap
from natfit.tables.table import InfiniteValue, Table

_SPARSE_COST = 4  # An entry of a sparse product takes as long as so many of a dense one.


@dataclass(frozen=True)
class Hats:
    """The features of `ramped`, with hats in place of the ramps, as sparse rows.

    Each of the numbers at `sources` has a row of `knots`, padded with infinity. It has a hat for
    each knot, and then one for a gap.
    """

    ramped: FeatureMap
    plain: FeatureMap  # It takes the hats as more sparse columns.
    sources: np.ndarray
    knots: np.ndarray

    @classmethod
    def of(cls, ramped: FeatureMap) -> "Hats":
        sources, counts = np.unique(ramped.ramp_sources, return_counts=True)
        feet, slopes = ramped.ramp_shapes[:2]
        tops = feet + np.divide(1, slopes, out=np.ones(len(feet)), where=slopes > 0)
        knots = np.full((len(sources), counts.max(initial=0) + 1), np.inf)
        for row, source in zip(knots, sources, strict=True):
            own = (ramped.ramp_sources == source) & (slopes > 0)  # A gap's flag never climbs.
            row[: own.sum() + 1] = *feet[own], tops[own][-1] if own.any() else 0
        scales = np.append(np.ones(knots.size + len(knots)), ramped.sparse_scales)
        no_ramps: Any = {"ramp_sources": sources[:0], "ramp_shapes": np.empty((4, 0))}
        plain = replace(ramped, sparse_scales=scales, dense=False, **no_ramps)
        return cls(ramped, plain, sources, knots)

    def pays(self, table: Table) -> bool:
        levels = 0 if table.sparse is None else table.sparse.entries / len(table)
        entries = self.plain.numeric_width + 2 * len(self.sources) + levels
        if self.ramped.dense:
            return _SPARSE_COST * entries < self.ramped.width
        return 2 * len(self.sources) < len(self.ramped.ramp_sources)

    def weights(self, matrix: np.ndarray) -> np.ndarray:
        """From a first layer's `matrix` for the ramps, the one that gives the same sums here."""
        ramped, first = self.ramped, self.plain.numeric_width
        places = np.searchsorted(self.sources, ramped.ramp_sources)
        points = np.vstack(
            [np.nan_to_num(self.knots.T, posinf=0), np.full(len(self.knots), np.nan)]
        )
        heights = np.empty((len(points), len(places)))
        engine_features.ramps(
            points, np.arange(len(points)), places, ramped.ramp_shapes, 0, heights
        )
        ramps = matrix[first : ramped.numeric_width]
        hats = (heights[:, places == at] @ ramps[places == at] for at in range(len(self.sources)))
        return np.vstack(
            [matrix[:first], *hats, matrix[ramped.numeric_width :]], dtype=matrix.dtype
        )

    def __call__(self, table: Table, rows: np.ndarray, dtype: Any) -> Operator:
        own, count = table.take(rows), len(rows)
        none = np.zeros(count + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32)
        levels = own.sparse or Sparse(*none, 0)
        starts = levels.starts + 2 * len(self.sources) * np.arange(count + 1)
        entries = starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], dtype)
        engine_features.hats(
            own.numbers, self.sources, self.knots, levels.columns, levels.values, *entries
        )
        sparse = Sparse(*entries, len(self.plain.sparse_scales))
        try:
            return self.plain(Table(own.numbers, sparse), np.arange(count), dtype)
        except InfiniteValue:
            raise InfiniteValue.first_in(table.numbers, rows) from None
