"""A column of numbers, as it is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from natfit.schema import stored
from natfit.tables.columns import Column
from natfit.tables.inputs import Vector
from natfit.tables.terms.base import Gather, Term


@stored("number_term", "columns")
@dataclass(frozen=True)
class Number(Term, name="number"):
    @classmethod
    def proposals(cls, columns: Sequence[Column], gather: Gather) -> Sequence[Term]:
        # An empty column gives no feature, but keeps its place in `coef_`.
        return [cls((column,)) for column in columns if column.kind in ("number", "empty")]

    @property
    def number_names(self) -> Sequence[str]:
        return [self.columns[0].name]

    def numbers(self, *cells: Vector) -> Sequence[np.ndarray]:
        return [self.columns[0].values(*cells)]
