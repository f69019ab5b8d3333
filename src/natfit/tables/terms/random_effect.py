"""An effect for each level of a group, with weight decay toward the population's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from natfit.model.operators import Sparse
from natfit.schema import stored
from natfit.tables.columns import Column
from natfit.tables.inputs import Vector
from natfit.tables.terms.base import OwnPrior, Term
from natfit.tables.terms.product import NamedCells, Product


@stored("random_term", "columns group combinations slopes slope_names mixing")
@dataclass(frozen=True)
class RandomEffects(Term):
    """The first `group` of its columns make the levels. The effects within a level are correlated.

    The last level stands for any new one. No training row has it, so its posterior is the prior:
    it predicts the population's mean, with the group's variance.
    """

    group: int
    combinations: np.ndarray | None  # Where several columns make the levels, their sorted codes.
    slopes: tuple[Product | None, ...]  # None is the intercept.
    slope_names: tuple[str, ...]
    # The features are the slopes' columns times this. They are then of unit size and uncorrelated,
    # so that the search for their covariance does not depend on the columns' units.
    mixing: np.ndarray

    @property
    def group_name(self) -> str:
        return ":".join(column.name for column in self.columns[: self.group])

    @cached_property
    def level_names(self) -> list[str]:
        columns = self.columns[: self.group]
        each = [["(gap)" if own is None else own for own in column.levels] for column in columns]
        if self.combinations is None:
            return each[0]
        codes = np.unravel_index(self.combinations, [len(own) for own in each])
        named = (np.array(own, object)[at] for own, at in zip(each, codes, strict=True))
        return list(map(":".join, zip(*named, strict=True)))

    @cached_property
    def sparse_names(self) -> Sequence[str]:
        levels, group = [*self.level_names, "(new)"], self.group_name
        return [f"{slope} | {group}={level}" for level in levels for slope in self.slope_names]

    @property
    def precisions(self) -> Any:
        return 0.0

    def own_priors(self, optional: bool) -> Sequence[OwnPrior]:
        features = np.arange(len(self.sparse_names)).reshape(-1, len(self.slope_names))
        return [OwnPrior(features, by_level=True)]

    def sparse(self, *cells: Vector) -> Sparse | np.ndarray:
        new = len(self.level_names)
        codes = combined_codes(self.columns[: self.group], cells[: self.group])
        if (known := self.combinations) is not None:
            places = np.minimum(np.searchsorted(known, codes), new - 1)
            codes = np.where(known[places] == codes, places, -1)
        levels = np.where(codes < 0, new, codes).astype(np.int32)
        if self.slopes == (None,):
            return levels
        rest = NamedCells(self.columns[self.group :], cells[self.group :])
        values = slope_columns(self.slopes, rest, len(levels)) @ self.mixing
        count = len(self.slope_names)
        columns = levels[:, None] * count + np.arange(count, dtype=np.int32)
        starts = np.arange(len(levels) + 1) * count
        return Sparse(starts, columns.ravel(), values.ravel(), (new + 1) * count)


def combined_codes(columns: Sequence[Column], cells: Sequence[Vector]) -> np.ndarray:
    """A number for each combination of the columns' levels, or −1 if one of them is new."""
    codes = np.array([column.codes(own) for column, own in zip(columns, cells, strict=True)])
    combined = np.ravel_multi_index(tuple(np.maximum(codes, 0)), [len(c.levels) for c in columns])
    return np.where((codes < 0).any(axis=0), -1, combined)


def slope_columns(slopes: Sequence[Product | None], cells: NamedCells, rows: int) -> np.ndarray:
    each = ([np.ones(rows)] if own is None else own.of(cells, fill_gaps=True) for own in slopes)
    return np.column_stack([column for columns in each for column in columns])
