"""A text column, as an indicator for each level."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from natfit.schema import stored
from natfit.tables.columns import Column
from natfit.tables.inputs import Vector
from natfit.tables.terms.base import Gather, Term


@stored("factor_term", "columns")
@dataclass(frozen=True)
class Factor(Term, name="factor"):
    is_factor = True

    @classmethod
    def proposals(cls, columns: Sequence[Column], gather: Gather) -> Sequence[Term]:
        return [cls((column,)) for column in columns if column.levels]

    @cached_property
    def sparse_names(self) -> Sequence[str]:
        (column,) = self.columns
        return [f"{column.name}={'(gap)' if own is None else own}" for own in column.levels]

    def sparse(self, *cells: Vector) -> np.ndarray:
        return self.columns[0].codes(*cells)
