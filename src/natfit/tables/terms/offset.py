"""A column that is added to a model's output as it stands, with no weight to fit."""

from dataclasses import dataclass

import numpy as np

from natfit.schema import stored
from natfit.tables.expressions import Expression, spelled
from natfit.tables.inputs import Vector
from natfit.tables.terms.base import Term
from natfit.tables.terms.product import NamedCells


@stored("offset_term", "columns is_exposure factor expression")
@dataclass(frozen=True)
class Offset(Term):
    """An exposure's logarithm is added. `factor` brings it to the scale of the outputs."""

    is_exposure: bool = False
    factor: float = 1.0
    expression: Expression | None = None  # From a formula, to add in place of the column.

    def offsets(self, *cells: Vector) -> np.ndarray:
        if self.expression is not None:
            values = NamedCells(self.columns, cells).values(self.expression)
            name = spelled(self.expression)
        else:
            values, name = self.columns[0].values(*cells), self.columns[0].name
        usable = np.isfinite(values) & (values > 0 if self.is_exposure else True)
        if not usable.all():
            row = int(usable.argmin())
            role, wanted = ("exposure", " above zero") if self.is_exposure else ("offset", "")
            found = "a gap" if np.isnan(values[row]) else f"{values[row]:g}"
            raise ValueError(
                f"the {role} {name!r} must be a number{wanted}, but row {row} is {found}"
            )
        return self.factor * (np.log(values) if self.is_exposure else values)
