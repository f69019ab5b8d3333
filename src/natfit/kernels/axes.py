"""Rows that span several axes, as in SciPy, reshaped to lie along one."""

import math
from typing import TypeAlias

from numpy.lib.array_utils import normalize_axis_tuple

from natfit.arrays import Array, namespace

Axes: TypeAlias = int | tuple[int, ...] | None


def sorted_axes(axes: Axes, rank: int) -> tuple[int, ...]:
    """None stands for them all."""
    return tuple(range(rank) if axes is None else sorted(normalize_axis_tuple(axes, rank, "axis")))


class JoinedAxes:
    """Axes gathered at the place of the first. Neighbours in memory need no copy."""

    def __init__(self, shape: tuple[int, ...], axes: Axes) -> None:
        self._shape, self._axes = shape, sorted_axes(axes, len(shape))
        self.axis = min(self._axes, default=0)
        self._gathered = tuple(range(self.axis, self.axis + len(self._axes)))
        row = [shape[axis] for axis in self._axes]
        batch = [size for axis, size in enumerate(shape) if axis not in self._axes]
        self._apart = (*batch[: self.axis], *row, *batch[self.axis :])
        self._joined = (*batch[: self.axis], math.prod(row), *batch[self.axis :])

    def join(self, operand: Array) -> Array:
        xp = namespace(operand)
        whole = xp.broadcast_to(operand, self._shape)
        return xp.moveaxis(whole, self._axes, self._gathered).reshape(self._joined)

    def part(self, result: Array) -> Array:
        """A result with one number for each row has nothing to part."""
        if result.ndim < len(self._joined):
            return result
        return namespace(result).moveaxis(result.reshape(self._apart), self._gathered, self._axes)
