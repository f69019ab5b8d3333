"""A smooth function of one column or two, with weight decay on its roughness."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from natfit.kernels import engine_splines
from natfit.schema import stored
from natfit.tables.expressions import Expression, spelled
from natfit.tables.inputs import Vector
from natfit.tables.terms.base import OwnPrior, Term
from natfit.tables.terms.product import LevelPart, NamedCells, NumericPart

# The basis is found on at most so many of a column's values. More would change its shape by less
# than the width of a plotted line, for any size of basis that is allowed.
_MOST_KNOTS = 200
_KNOT_GRID = 1000  # Steps over the range. Knots are rounded to them, so as to copy no row's value.


@stored("spline_basis", "expression knots heights roughness")
@dataclass(frozen=True)
class SplineBasis:
    """Natural cubic splines, by their `heights` at the knots: a constant, a line, and then waves.

    They are orthonormal over the knots, and `roughness` is each one's integral of f″².
    """

    expression: Expression
    knots: np.ndarray
    heights: np.ndarray
    roughness: np.ndarray

    @classmethod
    def thin_plate(cls, expression: Expression, values: np.ndarray, size: int) -> "SplineBasis":
        """Wood's thin plate regression spline, mgcv's default, on the distinct `values`."""
        if len(values) < 3:
            raise ValueError(f"s({spelled(expression)}) needs three distinct values at least")
        places = np.linspace(0, len(values) - 1, min(len(values), _MOST_KNOTS)).round().astype(int)
        knots, step = values[places], (values[-1] - values[0]) / _KNOT_GRID
        rounded = values[0] + step * np.unique(np.round((knots - values[0]) / step))
        knots = rounded if len(rounded) >= min(size, len(knots)) else knots
        unit = (knots - knots[0]) / (knots[-1] - knots[0])
        line = np.linalg.qr(np.stack([np.ones(len(unit)), unit], axis=1))[0]
        energies, vectors = np.linalg.eigh(abs(unit - unit[:, None]) ** 3 / 12)
        leading = np.argsort(-abs(energies))[:size]
        energies, vectors = energies[leading], vectors[:, leading]
        # A natural spline's coefficients are orthogonal to every line.
        free = np.linalg.qr(vectors.T @ line, mode="complete")[0][:, 2:]
        waves = (vectors * energies) @ free
        waves, factor = np.linalg.qr(waves - line @ (line.T @ waves))
        back = free @ np.linalg.inv(factor)
        roughness, rotation = np.linalg.eigh(back.T @ (energies[:, None] * back))
        heights = np.hstack([line, waves @ rotation]) * len(unit) ** 0.5
        # Signs are LAPACK's choice, and should not differ between machines.
        heights *= np.where(heights[-1] < 0, -1, 1)
        return cls(expression, knots, heights, np.append([0, 0], roughness / roughness[0]))

    @cached_property
    def _pieces(self) -> tuple[np.ndarray, np.ndarray]:
        from scipy.interpolate import CubicSpline

        spline = CubicSpline(self.knots, self.heights, bc_type="natural")
        # Beyond each end it goes on as a straight line.
        span = self.knots[-1] - self.knots[0]
        for end, start in ((self.knots[-1], self.knots[-1]), (self.knots[0], self.knots[0] - span)):
            height, slope = spline(end), spline(end, 1)
            piece = np.stack([0 * slope, 0 * slope, slope, height + (start - end) * slope])
            spline.extend(piece[:, None], np.array([start + span * (start == end)]))
        return spline.x, np.ascontiguousarray(spline.c.swapaxes(0, 1))

    def at(self, values: np.ndarray) -> np.ndarray:
        """A row for each spline."""
        heights = np.empty((self.heights.shape[1], len(values)))
        engine_splines.cubics(np.ascontiguousarray(values, np.float64), *self._pieces, heights)
        return heights


@stored("smooth_term", "columns margins by means flags_gaps")
@dataclass(frozen=True)
class Smooth(Term):
    """The products of its margins' splines, less their `means` over the training rows.

    With `by`, it is multiplied by a number, or by the indicator of one level. A smooth that varies
    with a number keeps its constant, and is not centred.
    """

    margins: tuple[SplineBasis, ...]
    by: NumericPart | LevelPart | None = None
    means: np.ndarray | None = None
    flags_gaps: bool = False  # Whether training had gaps, which then get an effect of their own.

    @property
    def label(self) -> str:
        name = f"s({', '.join(spelled(margin.expression) for margin in self.margins)})"
        return name if self.by is None else f"{name}:{self.by.names[0]}"

    @cached_property
    def size(self) -> int:
        return len(self._roughness[0])

    @cached_property
    def number_names(self) -> Sequence[str]:
        splines = [f"{self.label}.{index + 1}" for index in range(self.size)]
        return splines + [f"{self.label} (gap)"] * self.flags_gaps

    @property
    def precisions(self) -> Any:
        return np.append(np.zeros(self.size), [1.0] * self.flags_gaps)

    def own_priors(self, optional: bool) -> Sequence[OwnPrior]:
        """One for each margin's direction."""
        rough = (np.flatnonzero(own) for own in self._roughness)
        pairs = zip(rough, self._roughness, strict=True)
        return [OwnPrior(at[:, None], own[at, None]) for at, own in pairs]

    def numbers(self, *cells: Vector) -> Sequence[np.ndarray]:
        named = NamedCells(self.columns, cells)
        splines = self.splines([named.values(margin.expression) for margin in self.margins])
        if self.flags_gaps:
            splines = np.vstack([np.nan_to_num(splines), np.isnan(splines[0])])
        if isinstance(self.by, LevelPart):
            splines *= named.codes(self.by.name) == self.by.first
        elif self.by is not None:
            splines *= self.by.columns(named, fill_gaps=True)[0]
        return list(splines)

    def splines(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """A row for each weight, from the values of each margin."""
        each = (margin.at(own) for margin, own in zip(self.margins, values, strict=True))
        products = reduce(lambda a, b: (a[:, None] * b).reshape(len(a) * len(b), -1), each)
        products = products[self._first :]
        if self.means is not None:
            products -= self.means[:, None]
        return products

    @property
    def _first(self) -> int:
        return 0 if isinstance(self.by, NumericPart) else 1

    @cached_property
    def _roughness(self) -> list[np.ndarray]:
        grids = np.meshgrid(*(margin.roughness for margin in self.margins), indexing="ij")
        return [grid.ravel()[self._first :] for grid in grids]
