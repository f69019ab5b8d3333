"""A term from outside the package: a bearing in degrees, as a point on the circle."""

from dataclasses import dataclass

import numpy as np

from natfit.schema import stored
from natfit.tables.terms import Term


@stored("compass_term", "columns")
@dataclass(frozen=True)
class Compass(Term, name="compass"):
    @classmethod
    def proposals(cls, columns, gather):
        return [cls((column,)) for column in columns if column.name.endswith("_degrees")]

    @property
    def number_names(self):
        return [f"{self.columns[0].name} ({side})" for side in ("north", "east")]

    @property
    def precisions(self):
        return 0  # The prior leaves them alone.

    def numbers(self, cells):
        angles = np.radians(self.columns[0].values(cells))
        return np.cos(angles), np.sin(angles)
