"""A text column, as an indicator for each level."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from natfit.schema import stored
from natfit.tables.columns import Column
from natfit.tables.inputs import Vector
from natfit.tables.terms.base import Gather, OwnPrior, Term

# With more levels than this, the data can tell how much they differ, and they get a prior of their
# own. With fewer, that variance is too uncertain to beat the one that all the columns share.
_FEW_LEVELS = 20


@stored("factor_term", "columns is_fixed")
@dataclass(frozen=True)
class Factor(Term, name="factor"):
    is_fixed: bool = False  # Whether a formula has asked for fixed effects, however many.

    is_factor = True

    @classmethod
    def proposals(cls, columns: Sequence[Column], gather: Gather) -> Sequence[Term]:
        return [cls((column,)) for column in columns if column.levels]

    @cached_property
    def sparse_names(self) -> Sequence[str]:
        (column,) = self.columns
        return [f"{column.name}={'(gap)' if own is None else own}" for own in column.levels]

    def own_priors(self, optional: bool) -> Sequence[OwnPrior]:
        count = len(self.sparse_names)
        is_random = optional and count > _FEW_LEVELS and not self.is_fixed
        return [OwnPrior(np.arange(count)[:, None], by_level=True)] * is_random

    def sparse(self, *cells: Vector) -> np.ndarray:
        return self.columns[0].codes(*cells)
