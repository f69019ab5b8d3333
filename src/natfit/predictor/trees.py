"""A forest of symmetric trees as a member."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from natfit.kernels import engine_trees
from natfit.predictor.binning import Lookups, Variables, are_indices
from natfit.predictor.chunks import Chunk
from natfit.predictor.member import Member
from natfit.schema import stored
from natfit.tables.encoding import Encoding
from natfit.tables.table import InfiniteValue


@stored("tree_member", "variables direct lookups splits leaves base")
@dataclass(frozen=True)
class TreeMember(Member):
    """The trees' features are the bins of the `direct` variables, and then the `lookups`.

    `splits` is (trees, depth, 3), and `leaves` is (trees, 2 ** depth, outputs).
    """

    variables: Variables
    direct: np.ndarray
    lookups: Lookups
    splits: np.ndarray
    leaves: np.ndarray
    base: np.ndarray

    def outputs(self, chunk: Chunk) -> np.ndarray:
        try:
            bins = self.variables.bins(chunk.table.take(chunk.span))
        except InfiniteValue:
            raise InfiniteValue.first_in(chunk.table.numbers, chunk.rows) from None
        codes = np.empty((len(self.direct) + len(self.lookups), bins.shape[1]), np.uint8)
        codes[: len(self.direct)] = bins[self.direct]
        self.lookups.fill(bins, codes[len(self.direct) :])
        sums = engine_trees.forest_outputs(codes, self.splits, self.leaves)
        return chunk.plus_offsets(self.base + sums)

    def entries_per_row(self, with_posterior: bool) -> int:
        return len(self.variables.sizes) + 2 * len(self.base)

    def describe(self) -> dict[str, Any]:
        trees, depth = self.splits.shape[:2]
        features = len(np.unique(self.splits[..., 0]))
        return {"kind": "trees", "features": features, "trees": trees, "depth": depth}

    def fits(self, encoding: Encoding) -> bool:
        if self.splits.shape[2:] != (3,):
            return False
        (trees, depth, _), count = self.splits.shape, len(self.variables.sizes)
        return (
            self.variables.fits(len(encoding.number_columns()), len(encoding.sparse_columns()))
            and self.lookups.fits(count)
            and are_indices(self.direct, 0, count)
            and are_indices(self.splits[..., 0], 0, len(self.direct) + len(self.lookups))
            and self.leaves.shape == (trees, 1 << depth, len(self.base))
        )
