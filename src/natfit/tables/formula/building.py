"""From a formula's effects and the training rows to terms."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np

from natfit.tables.columns import Column
from natfit.tables.expressions import Expression, names_in, spelled
from natfit.tables.formula.parsing import (
    Effect,
    Interaction,
    OffsetEffect,
    RandomEffect,
    SmoothEffect,
    Variable,
)
from natfit.tables.inputs import Vector
from natfit.tables.statistics import Moments
from natfit.tables.terms import Date, Factor, Gather, Number, Offset, Term, Text
from natfit.tables.terms.product import LevelPart, NamedCells, NumericPart, Product
from natfit.tables.terms.random_effect import RandomEffects, combined_codes, slope_columns
from natfit.tables.terms.smooth import Smooth, SplineBasis

_SIZES = {1: 10, 2: 5}  # mgcv's sizes of basis, for each margin of a smooth of one column or two.
_WIDEST_PRODUCT = 2000  # An interaction's columns are held densely.
_MOST_CURVES = 100  # For s(x, by=group), since each has a basis and a prior of its own.
_MOST_SLOPES = 20


@dataclass
class TermBuilder:
    """`columns` are by name. A text column that the formula names comes to keep every level."""

    columns: dict[str, Column]
    gather: Gather
    _as_text: dict[str, Column] = field(default_factory=dict)

    def terms(self, effects: list[Effect]) -> Iterator[Term]:
        for effect in effects:
            if isinstance(effect, SmoothEffect):
                yield from self._smooths(effect)
            elif isinstance(effect, RandomEffect):
                yield from self._random_effects(effect)
            elif isinstance(effect, OffsetEffect):
                yield Offset(self._numeric_columns(effect.expression), expression=effect.expression)
            elif len(effect) == 1 and not effect[0].degree and effect[0].expression[0] == "column":
                yield from self._main_effect(effect[0])
            elif effect:
                yield self._product(effect, effects)

    def _main_effect(self, variable: Variable) -> list[Term]:
        column = self.columns[variable.expression[1]]
        if variable.as_levels:
            return [Factor((self._text(column.name),), is_fixed=True)]
        if column.is_free_text:
            return list(Text.proposals([column], self.gather))
        if column.kind == "text":
            return [Factor((column,), is_fixed=True)] if column.levels else []
        return [Date((column,)) if column.kind == "date" else Number((column,))]

    def _product(self, interaction: Interaction, effects: Sequence[Effect]) -> Product:
        """As in R, a factor loses its first level if the model has the interaction without it."""
        present = {frozenset(own) for own in effects if isinstance(own, tuple)}
        parts, columns = [], {}
        for variable in interaction:
            part, own = self._part(variable, frozenset(interaction) - {variable} in present)
            parts.append(part)
            columns.update({column.name: column for column in own})
        if (width := math.prod(len(part.names) for part in parts)) > _WIDEST_PRODUCT:
            raise ValueError(
                f"the interaction of {' and '.join(columns)} has {width:,} coefficients, and the "
                f"limit is {_WIDEST_PRODUCT:,}. Make it a random effect, such as (1 | a:b)"
            )
        return Product(tuple(columns.values()), tuple(parts))

    def _part(self, variable: Variable, contrasted: bool) -> tuple[Any, tuple[Column, ...]]:
        kind, name, *_ = variable.expression
        is_text = kind == "column" and self.columns[name].kind == "text" and not variable.degree
        if variable.as_levels or is_text:
            column = self._text(name)
            return LevelPart(name, column.levels, int(contrasted)), (column,)
        columns = self._numeric_columns(variable.expression)
        each = self.gather(partial(_moments, variable.expression, columns), *columns)
        moments: Moments = reduce(add, each)
        part = NumericPart(variable.expression, float(moments.mean[0]), float(moments.std[0]) or 1)
        if variable.degree:
            part = replace(part, polynomials=self._polynomials(part, variable.degree, columns))
        return part, columns

    def _polynomials(self, part: NumericPart, degree: int, columns: Sequence[Column]) -> np.ndarray:
        """Orthonormal over the training rows, as R's are."""
        if len(self._distinct(part.expression)) <= degree:
            raise ValueError(f"poly({part.names[0]}, {degree}) needs over {degree} distinct values")
        powers = Product(tuple(columns), (replace(part, polynomials=np.eye(degree + 1)),))
        gram = sum(self.gather(partial(_gram, (powers,), columns), *columns))
        return np.linalg.inv(np.linalg.cholesky(gram)).T[:, 1:]

    def _smooths(self, effect: SmoothEffect) -> list[Smooth]:
        size = effect.size or _SIZES[len(effect.expressions)]
        margins = [SplineBasis.thin_plate(e, self._distinct(e), size) for e in effect.expressions]
        columns = self._numeric_columns(*effect.expressions)
        smooth = Smooth(columns, tuple(margins))
        sums, weight, gaps = map(
            sum, zip(*self.gather(partial(_sums, smooth), *columns), strict=True)
        )
        smooth = replace(smooth, means=np.divide(sums, weight), flags_gaps=bool(gaps))
        if effect.by is None:
            return [smooth]
        by, more = self._part(effect.by, contrasted=False)
        smooth = replace(smooth, columns=tuple(dict.fromkeys((*columns, *more))))
        if isinstance(by, NumericPart):
            return [replace(smooth, by=by, means=None)]
        if len(by.levels) > _MOST_CURVES:
            raise ValueError(
                f"by={by.name} has over {_MOST_CURVES} levels, too many for a curve each"
            )
        return [replace(smooth, by=replace(by, first=level)) for level in range(len(by.levels))]

    def _random_effects(self, effect: RandomEffect) -> Iterator[RandomEffects]:
        group = tuple(map(self._text, effect.group))
        combinations = None
        if len(group) > 1:
            seen = self.gather(partial(_combinations, group), *group)
            combinations = np.unique(np.concatenate(seen))
        if len(group[0].levels if combinations is None else combinations) < 2:
            raise ValueError(
                f"a random effect needs two levels of {':'.join(effect.group)} at least"
            )
        slopes = tuple(self._product(own, effect.slopes) if own else None for own in effect.slopes)
        names = [name for own in slopes for name in (own.number_names if own else ["intercept"])]
        if len(names) > _MOST_SLOPES:
            raise ValueError(f"a random effect may have up to {_MOST_SLOPES} coefficients a level")
        columns = tuple({c.name: c for own in slopes if own for c in own.columns}.values())
        term = partial(RandomEffects, (*group, *columns), len(group), combinations, slopes)
        if not columns:
            yield term(("intercept",), np.ones((1, 1)))
            return
        gram = np.sum(self.gather(partial(_gram, slopes, columns), *columns), axis=0)
        gram /= self._weight(group[0])
        if effect.correlated:
            yield term(tuple(names), _whitening(gram, names))
            return
        for at, name in enumerate(names):
            scale = _whitening(gram[at : at + 1, at : at + 1], [name])
            yield term((name,), np.eye(len(names))[:, [at]] * scale)

    def _text(self, name: str) -> Column:
        if name not in self._as_text:
            column = self.columns[name]
            blank = column if column.kind == "text" else Column(name, "text")
            found = set().union(*self.gather(partial(_level_names, blank), column))
            named = sorted(own for own in found if own is not None)
            with suppress(ValueError):
                named = sorted(named, key=float)
            # The levels that were already kept may be in an order that the user declared.
            order = [*filter(None, blank.levels)] if found <= set(blank.levels) else named
            levels = (*dict.fromkeys([*order, *named]), *[None] * (None in found))
            self._as_text[name] = replace(blank, levels=levels, is_free_text=False)
            if column.kind == "text":
                self.columns[name] = self._as_text[name]
        return self._as_text[name]

    def _numeric_columns(self, *expressions: Expression) -> tuple[Column, ...]:
        names = {name: own for own in expressions for name in names_in(own)}
        for name, expression in names.items():
            if self.columns[name].kind in ("text", "empty"):
                held = "text" if self.columns[name].kind == "text" else "nothing"
                raise ValueError(f"{spelled(expression)} needs numbers, but {name!r} holds {held}")
        return tuple(self.columns[name] for name in names)

    def _distinct(self, expression: Expression) -> np.ndarray:
        columns = self._numeric_columns(expression)
        each = self.gather(partial(_distinct_values, expression, columns), *columns)
        return each[0] if len(each) == 1 else np.unique(np.concatenate(each))

    def _weight(self, column: Column) -> float:
        return sum(self.gather(lambda own, cells: len(cells) if own is None else own.sum(), column))


def _whitening(gram: np.ndarray, names: list[str]) -> np.ndarray:
    try:
        return np.linalg.inv(np.linalg.cholesky(gram)).T
    except np.linalg.LinAlgError:
        raise ValueError(f"the random slopes {', '.join(names)} are constant or aliased") from None


# What follows runs on each part of the training rows, wherever that lives.


def _used(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return values if weights is None else values[weights > 0]


def _moments(
    expression: Expression, columns: Sequence[Column], weights: Any, *cells: Vector
) -> Moments:
    return Moments.of(NamedCells(columns, cells).values(expression)[:, None], weights)


def _distinct_values(
    expression: Expression, columns: Sequence[Column], weights: Any, *cells: Vector
) -> np.ndarray:
    values = np.unique(_used(NamedCells(columns, cells).values(expression), weights))
    return values[~np.isnan(values)]


def _gram(slopes: Any, columns: Sequence[Column], weights: Any, *cells: Vector) -> np.ndarray:
    values = slope_columns(slopes, NamedCells(columns, cells), len(cells[0]))
    return values.T @ (values if weights is None else values * weights[:, None])


def _sums(smooth: Smooth, weights: Any, *cells: Vector) -> tuple[np.ndarray, float, int]:
    """The weighted sums of its splines, their weight, and the count of gaps."""
    splines = smooth.numbers(*cells)
    known = ~np.isnan(splines[0])
    gaps = int(_used(~known, weights).sum())
    if not known.all():
        splines, weights = (
            [own[known] for own in splines],
            weights if weights is None else weights[known],
        )
    sums = [own.sum() if weights is None else own @ weights for own in splines]
    return np.array(sums), float(known.sum() if weights is None else weights.sum()), gaps


def _level_names(column: Column, weights: Any, cells: Vector) -> set[str | None]:
    names, codes = column.names(cells)
    present = np.bincount(_used(codes, weights) % len(names), minlength=len(names))
    return {names[at] for at in np.flatnonzero(present)}


def _combinations(group: Sequence[Column], weights: Any, *cells: Vector) -> np.ndarray:
    return np.unique(_used(combined_codes(group, cells), weights))
