"""One fitted linear model or network."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from natfit.arrays import Array, like, to_numpy
from natfit.model.network import Network, Trace
from natfit.model.operators import Dense, Operator
from natfit.objective.covariance import Covariance
from natfit.tables.features import FeatureMap


class NoPosterior(ValueError, AttributeError):
    """Also an AttributeError, so that `hasattr(model, "covariance_")` answers."""

    def __init__(self) -> None:
        super().__init__("this needs the posterior, which was not kept: fit with uncertainty=True")


@dataclass(frozen=True)
class Member:
    """`share` is its weight in a blend. `moderation` scales its posterior variances; 0 ignores them."""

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
