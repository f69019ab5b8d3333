"""Activations, with their first and second derivatives."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np

from natfit import kernels
from natfit.arrays import Array, namespace
from natfit.kernels import engine_activations

ACTIVATIONS: dict[str, "Activation"] = {}


class Activation(ABC):
    """A function applied to each unit's weighted sum. Subclasses register under `name`."""

    compiled: ClassVar[Any] = None

    def __init_subclass__(cls, name: str) -> None:
        ACTIVATIONS[name] = cls()

    @abstractmethod
    def value_and_slope(self, sums: Array) -> tuple[Array, Array]:
        """f(a) and f′(a)."""

    @abstractmethod
    def bend(self, sums: Array) -> Array:
        """f″(a)."""

    def forward(self, sums: Array) -> tuple[Array, Array]:
        """The next layer's inputs, which end in a column of ones for its bias, and the slopes."""
        if self.compiled is not None and isinstance(sums, np.ndarray):
            values = np.empty((sums.shape[0], sums.shape[1] + 1), sums.dtype)
            slopes = np.empty_like(sums)
            self.compiled(sums, values, slopes)
            return values, slopes
        xp = namespace(sums)
        values, slopes = self.value_and_slope(sums)
        return xp.concat([values, xp.ones_like(sums[:, :1])], axis=1), slopes


class ReLU(Activation, name="relu"):
    compiled = staticmethod(engine_activations.relu)

    def value_and_slope(self, sums: Array) -> tuple[Array, Array]:
        slopes = namespace(sums).astype(sums > 0, sums.dtype)
        return sums * slopes, slopes

    def bend(self, sums: Array) -> Array:
        return namespace(sums).zeros_like(sums)


class Tanh(Activation, name="tanh"):
    def value_and_slope(self, sums: Array) -> tuple[Array, Array]:
        values = namespace(sums).tanh(sums)
        return values, 1 - values * values

    def bend(self, sums: Array) -> Array:
        values, slopes = self.value_and_slope(sums)
        return -2 * values * slopes


class Sigmoid(Activation, name="sigmoid"):
    def value_and_slope(self, sums: Array) -> tuple[Array, Array]:
        values = kernels.sigmoid(sums)
        return values, values * (1 - values)

    def bend(self, sums: Array) -> Array:
        values, slopes = self.value_and_slope(sums)
        return slopes * (1 - 2 * values)


class SiLU(Activation, name="silu"):
    compiled = staticmethod(engine_activations.silu)

    def value_and_slope(self, sums: Array) -> tuple[Array, Array]:
        gates = kernels.sigmoid(sums)
        return sums * gates, gates * (1 + sums * (1 - gates))

    def bend(self, sums: Array) -> Array:
        gates = kernels.sigmoid(sums)
        return gates * (1 - gates) * (2 + sums * (1 - 2 * gates))
