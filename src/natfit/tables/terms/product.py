"""A formula's transformed columns and interactions: products of numbers and indicators."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from natfit.schema import stored
from natfit.tables.columns import Column
from natfit.tables.expressions import Expression, finite_values, spelled
from natfit.tables.inputs import Vector
from natfit.tables.terms.base import Term


class NamedCells:
    """The cells of a term's columns, by name."""

    def __init__(self, columns: Sequence[Column], cells: Sequence[Vector]) -> None:
        self._pairs = {own.name: (own, vector) for own, vector in zip(columns, cells, strict=True)}

    def values(self, expression: Expression) -> np.ndarray:
        return finite_values(expression, self._numbers)

    def codes(self, name: str) -> np.ndarray:
        column, vector = self._pairs[name]
        return column.codes(vector)

    def _numbers(self, name: str) -> np.ndarray:
        column, vector = self._pairs[name]
        values = column.values(vector)
        if column.kind == "date":
            return (values.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
        return values


@stored("numeric_part", "expression mean std polynomials")
@dataclass(frozen=True)
class NumericPart:
    """`polynomials` has a column of coefficients for each, on the standardised values."""

    expression: Expression
    mean: float
    std: float
    polynomials: np.ndarray | None = None

    @property
    def names(self) -> list[str]:
        name = spelled(self.expression, self.expression[0] in ("column", "log", "sqrt"))
        if self.polynomials is None:
            return [name]
        degree = self.polynomials.shape[1]
        return [f"poly({name}, {degree}){power + 1}" for power in range(degree)]

    def columns(self, cells: NamedCells, fill_gaps: bool) -> list[np.ndarray]:
        values = cells.values(self.expression)
        values = np.where(np.isnan(values), self.mean, values) if fill_gaps else values
        if self.polynomials is None:
            return [values]
        standard = (values - self.mean) / self.std
        return list(np.polynomial.polynomial.polyval(standard, self.polynomials))


@stored("level_part", "name levels first")
@dataclass(frozen=True)
class LevelPart:
    """An indicator for each level from `first` on. A new level has an equal share of them all."""

    name: str
    levels: tuple[str | None, ...]
    first: int

    @property
    def names(self) -> list[str]:
        return [
            f"{self.name}={'(gap)' if own is None else own}" for own in self.levels[self.first :]
        ]

    def columns(self, cells: NamedCells, fill_gaps: bool) -> list[np.ndarray]:
        codes, count = cells.codes(self.name), len(self.levels)
        return [np.where(codes < 0, 1 / count, codes == own) for own in range(self.first, count)]


@stored("product_term", "columns parts")
@dataclass(frozen=True)
class Product(Term):
    parts: tuple[NumericPart | LevelPart, ...]

    @cached_property
    def number_names(self) -> Sequence[str]:
        return [":".join(own) for own in itertools.product(*(part.names for part in self.parts))]

    def numbers(self, *cells: Vector) -> Sequence[np.ndarray]:
        # A gap gets a flag in each number that has it, and several flags for one gap are aliased.
        return self.of(
            NamedCells(self.columns, cells),
            fill_gaps=len(self.number_names) > 1 or len(self.parts) > 1,
        )

    def of(self, cells: NamedCells, fill_gaps: bool) -> list[np.ndarray]:
        each = (part.columns(cells, fill_gaps) for part in self.parts)
        return [reduce(np.multiply, own) for own in itertools.product(*each)]
