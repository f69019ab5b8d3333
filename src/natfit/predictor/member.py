"""One fitted linear model or network."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from natfit.arrays import Array, like, to_numpy
from natfit.model.network import Network, Trace
from natfit.model.operators import Dense, Operator
from natfit.objective.covariance import Covariance
from natfit.tables.features import FeatureMap
from natfit.tables.table import Table

_SHORTCUT_ROWS = 256


class NoPosterior(ValueError, AttributeError):
    """Also an AttributeError, so that `hasattr(model, "covariance_")` answers."""

    def __init__(self) -> None:
        super().__init__("this needs the posterior, which was not kept: fit with uncertainty=True")


@dataclass(frozen=True)
class Member:
    """`share` is its weight in a blend. `moderation` scales its posterior variances."""

    features: FeatureMap
    network: Network
    weights: np.ndarray
    covariance: Covariance | None = None
    share: float = 1.0
    moderation: float = 0.0
    facts: dict[str, Any] = field(default_factory=dict)

    def forward(self, inputs: Operator, template: Array) -> Trace:
        if not isinstance(template, np.ndarray) and isinstance(inputs, Dense):
            inputs = Dense(like(inputs.values, template))
        return self.network.forward(like(self.weights, template), inputs)

    def shortcut(self, table: Table, rows: np.ndarray) -> np.ndarray | None:
        """A linear model's outputs for consecutive `rows`, straight from the user's own numbers.

        None means that they need features after all: for a gap, say, or to keep their digits.
        """
        features, numbers = self.features, table.numbers
        plain = features.numeric_width == len(features.sources) == numbers.shape[1]
        floats = numbers.dtype.kind == "f"
        if self.network.hidden or not (plain and floats) or len(rows) < _SHORTCUT_ROWS:
            return None
        offsets = features.shifts * features.scales
        if abs(offsets).max(initial=0) > np.finfo(numbers.dtype).eps ** -0.125:
            return None
        matrix, span = self.weights.reshape(features.width, -1), slice(rows[0], rows[-1] + 1)
        slopes = matrix[: len(offsets)]
        with np.errstate(invalid="ignore", over="ignore"):
            outputs = numbers[span] @ like(slopes * features.scales[:, None], numbers)
            outputs += like(matrix[-1] * features.constant - offsets @ slopes, numbers)
            if table.sparse is not None:
                outputs += table.sparse.take(span).product(self._sparse_slopes)
        return outputs if np.isfinite(outputs).all() else None

    @cached_property
    def _sparse_slopes(self) -> np.ndarray:
        features, scales = self.features, self.features.sparse_scales
        matrix = self.weights.reshape(features.width, -1)
        return matrix[features.numeric_width :][: len(scales)] * scales[:, None]

    def variance(self, trace: Trace, direction: np.ndarray) -> np.ndarray:
        """Each row's posterior variance of `direction` · outputs, to first order, at unit noise."""
        if self.covariance is None:
            raise NoPosterior
        errors = self.network.backward(trace, like(direction, trace.outputs))
        return to_numpy(self.covariance.variance(trace.inputs, errors))

    def output_variances(self, trace: Trace) -> np.ndarray:
        rows, outputs = trace.outputs.shape
        units = (np.tile(unit, (rows, 1)) for unit in np.eye(outputs))
        return np.stack([self.variance(trace, unit) for unit in units], axis=1)

    def describe(self) -> dict[str, Any]:
        network = self.network
        shape = {"hidden": list(network.hidden), "activation": network.activation}
        return {
            "kind": "network" if network.hidden else "linear",
            "share": self.share,
            "features": network.inputs - self.features.constant,
            **(shape if network.hidden else {}),
            "weights": network.size,
            **self.facts,
        }
