"""A fitted network as a member. A linear model is a network with no hidden layer."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from natfit.arrays import like, to_numpy
from natfit.model.activations import ACTIVATIONS
from natfit.model.likelihoods.base import Variance
from natfit.model.network import Network, Trace, join
from natfit.objective.covariance import Covariance
from natfit.predictor.chunks import Chunk
from natfit.predictor.direct import DirectLinear
from natfit.predictor.hats import Hats
from natfit.predictor.member import Member, NoPosterior
from natfit.predictor.records import FitStatistics
from natfit.predictor.unshrunk import Inference
from natfit.schema import field_names, stored
from natfit.tables.encoding import Encoding
from natfit.tables.features import FeatureMap

_SPARSE_ENTRIES = 32  # A guess at the non-zero features in a sparse row, to size chunks by.


@stored("network_member", "features network weights covariance statistics holds_rows inference")
@dataclass(frozen=True)
class NetworkMember(Member):
    features: FeatureMap
    network: Network
    weights: np.ndarray
    covariance: Covariance | None = None
    statistics: FitStatistics | None = None
    holds_rows: bool = False
    inference: Inference | None = None  # What a linear model's summary rests on.

    @property
    def single_precision(self) -> bool:  # type: ignore[override]
        return bool(self.network.hidden)

    def __getstate__(self) -> dict[str, Any]:
        """What is cached for prediction is quickly made again, and would double the weights."""
        return {name: getattr(self, name) for name in field_names(NetworkMember)}

    def outputs(self, chunk: Chunk) -> np.ndarray:
        if self.network.hidden and chunk.is_of_many and self._hats.pays(chunk.table):
            network, weights = self._on_hats
            inputs = chunk.features(self.features, self._hats)
            return network.forward(like(weights, chunk.template), inputs).outputs
        direct = None if self.network.hidden else self.direct.outputs(chunk)
        return to_numpy(self._forward(chunk).outputs) if direct is None else direct

    def posterior(self, chunk: Chunk) -> tuple[np.ndarray, Variance]:
        if self.covariance is None:
            raise NoPosterior
        if not self.network.hidden and (direct := self.direct.posterior(chunk)):
            return direct
        trace = self._forward(chunk)
        return to_numpy(trace.outputs), partial(self._variance, self.covariance, trace)

    def _forward(self, chunk: Chunk) -> Trace:
        weights = like(self.weights, chunk.template)
        return self.network.forward(weights, chunk.features(self.features))

    def _variance(self, covariance: Covariance, trace: Trace, direction: np.ndarray) -> np.ndarray:
        errors = self.network.backward(trace, like(direction, trace.outputs))
        return to_numpy(covariance.variance(trace.inputs, errors))

    @cached_property
    def direct(self) -> DirectLinear:
        """A linear model's weights and covariance, for the table's own numbers."""
        matrix = self.weights.reshape(self.features.width, -1)
        return DirectLinear(self.features, matrix, self.covariance)

    @cached_property
    def _hats(self) -> Hats:
        return Hats.of(self.features)

    @cached_property
    def _on_hats(self) -> tuple[Network, np.ndarray]:
        first, *later = self.network.split(self.weights)
        first = self._hats.weights(first)
        return replace(self.network, inputs=len(first)), join([first, *later])

    def entries_per_row(self, with_posterior: bool) -> int:
        features, network = self.features, self.network
        held = features.width if features.dense else features.numeric_width + _SPARSE_ENTRIES
        if with_posterior and self.covariance is not None:
            held += self.covariance.entries_per_row(features.dense)
        return held + 3 * (sum(network.hidden) + network.outputs)

    def describe(self) -> dict[str, Any]:
        network = self.network
        shape = {"hidden": list(network.hidden), "activation": network.activation}
        return {
            "kind": "network" if network.hidden else "linear",
            "features": network.inputs - self.features.constant,
            **(shape if network.hidden else {}),
            "weights": network.size,
            **(self.statistics.describe() if self.statistics else {}),
        }

    def fits(self, encoding: Encoding) -> bool:
        network = self.network
        sized = network.inputs == self.features.width and self.weights.shape == (network.size,)
        numbers, sparse = len(encoding.number_columns()), len(encoding.sparse_columns())
        return self.features.fits(numbers, sparse) and sized and network.activation in ACTIVATIONS
