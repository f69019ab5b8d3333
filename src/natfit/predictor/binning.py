"""A table's rows as the bytes that trees split on."""

from dataclasses import dataclass

import numpy as np

from natfit.kernels import engine_bins
from natfit.schema import stored
from natfit.tables.table import InfiniteValue, Table


@stored("tree_variables", "sources edges gaps places sizes")
@dataclass(frozen=True)
class Variables:
    """Each variable puts a row in one of its bins. Those of numbers come first, then sparse ones.

    A number's bin is how many of its row of `edges` lie below it. A text column's is its level,
    counted from 1, or 0 for a level that is not known.
    """

    sources: np.ndarray  # The table's number that each row of `edges` cuts.
    edges: np.ndarray
    gaps: np.ndarray  # The bin for a gap in that number.
    places: np.ndarray  # For each sparse feature: its variable, or −1, and its bin.
    sizes: np.ndarray  # How many bins each variable has.

    def bins(self, table: Table) -> np.ndarray:
        """As (variables, rows)."""
        bins, sparse = np.zeros((len(self.sizes), len(table)), np.int32), table.sparse
        if engine_bins.bin_numbers(table.numbers, self.sources, self.edges, self.gaps, bins):
            raise InfiniteValue.first_in(table.numbers, np.arange(len(table)))
        if sparse is not None:
            engine_bins.bin_levels(sparse.starts, sparse.columns, sparse.values, self.places, bins)
        return bins

    def fits(self, numbers: int, sparse: int) -> bool:
        count = len(self.sources)
        return (
            self.sources.shape == self.gaps.shape == self.edges.shape[:-1] == (count,)
            and self.edges.shape[-1] > 0
            and self.places.shape == (sparse, 2)
            and count <= len(self.sizes)
            and are_indices(self.sources, 0, numbers)
            and are_indices(self.places[:, 0], -1, len(self.sizes))
        )


@stored("tree_lookups", "variables starts keys values")
@dataclass(frozen=True)
class Lookups:
    """Features that are read from tables, by a row's bins in up to three `variables`.

    The tables lie end to end, from `starts`. Each begins with the key −1, for all that it lacks.
    """

    variables: np.ndarray
    starts: np.ndarray
    keys: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.variables)

    def fill(self, bins: np.ndarray, codes: np.ndarray) -> None:
        engine_bins.look_up(bins, self.variables, self.starts, self.keys, self.values, codes)

    def fits(self, variables: int) -> bool:
        return (
            self.variables.ndim == 2
            and self.starts.shape == (len(self) + 1,)
            and self.keys.shape == self.values.shape == (self.starts[-1],)
            and are_indices(self.variables, -1, variables)
            and are_indices(self.starts, 0, len(self.keys) + 1)
            and bool((np.diff(self.starts) > 0).all())
        )


def are_indices(values: np.ndarray, low: int, end: int) -> bool:
    return values.dtype.kind == "i" and bool(((values >= low) & (values < end)).all())
