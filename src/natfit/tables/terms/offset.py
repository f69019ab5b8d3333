"""A column that is added to a model's output as it stands, with no weight to fit."""

from dataclasses import dataclass

import numpy as np

from natfit.schema import stored
from natfit.tables.inputs import Vector
from natfit.tables.terms.base import Term


@stored("offset_term", "columns is_exposure factor")
@dataclass(frozen=True)
class Offset(Term):
    """An exposure's logarithm is added. `factor` brings it to the scale of the outputs."""

    is_exposure: bool = False
    factor: float = 1.0

    def offsets(self, *cells: Vector) -> np.ndarray:
        column = self.columns[0]
        values = column.values(*cells)
        usable = np.isfinite(values) & (values > 0 if self.is_exposure else True)
        if not usable.all():
            row = int(usable.argmin())
            role, wanted = ("exposure", " above zero") if self.is_exposure else ("offset", "")
            found = "a gap" if np.isnan(values[row]) else f"{values[row]:g}"
            raise ValueError(
                f"the {role} {column.name!r} must be a number{wanted}, but row {row} is {found}"
            )
        return self.factor * (np.log(values) if self.is_exposure else values)
