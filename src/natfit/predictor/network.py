"""A fitted network as a member. A linear model is a network with no hidden layer."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from natfit.arrays import like, to_numpy
from natfit.model.activations import ACTIVATIONS
from natfit.model.likelihoods.base import Variance
from natfit.model.network import Network, Trace
from natfit.objective.covariance import Covariance
from natfit.predictor.chunks import Chunk
from natfit.predictor.member import Member, NoPosterior
from natfit.predictor.records import FitStatistics
from natfit.predictor.unshrunk import Inference
from natfit.schema import stored
from natfit.tables.encoding import Encoding
from natfit.tables.features import FeatureMap

_DIRECT_ROWS = 256  # With fewer, rescaling the weights costs more than scaling the rows would.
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

    def outputs(self, chunk: Chunk) -> np.ndarray:
        direct = self._direct_outputs(chunk)
        return to_numpy(self._forward(chunk).outputs) if direct is None else direct

    def posterior(self, chunk: Chunk) -> tuple[np.ndarray, Variance]:
        if self.covariance is None:
            raise NoPosterior
        trace = self._forward(chunk)
        return to_numpy(trace.outputs), partial(self._variance, self.covariance, trace)

    def _forward(self, chunk: Chunk) -> Trace:
        weights = like(self.weights, chunk.template)
        return self.network.forward(weights, chunk.features(self.features))

    def _variance(self, covariance: Covariance, trace: Trace, direction: np.ndarray) -> np.ndarray:
        errors = self.network.backward(trace, like(direction, trace.outputs))
        return to_numpy(covariance.variance(trace.inputs, errors))

    def _direct_outputs(self, chunk: Chunk) -> np.ndarray | None:
        """A linear model's outputs, straight from the user's own numbers.

        None means that they need features after all: for a gap, say, or to keep their digits.
        """
        features, table, rows = self.features, chunk.table, chunk.rows
        numbers = table.numbers
        plain = features.numeric_width == len(features.sources) == numbers.shape[1]
        usable = plain and chunk.template.dtype is numbers.dtype and len(rows) >= _DIRECT_ROWS
        if self.network.hidden or not usable or table.offsets is not None:
            return None
        offsets = features.shifts * features.scales
        # Columns far from zero would cancel, and lose more than an eighth of their digits.
        if abs(offsets).max(initial=0) > np.finfo(numbers.dtype).eps ** -0.125:
            return None
        matrix, span = self.weights.reshape(features.width, -1), slice(rows[0], rows[-1] + 1)
        slopes = matrix[: len(offsets)]
        with np.errstate(invalid="ignore", over="ignore"):
            outputs = numbers[span] @ like(slopes * features.scales[:, None], numbers)
            outputs += like(matrix[-1] * features.constant - offsets @ slopes, numbers)
            if table.sparse is not None:
                outputs += table.sparse.take(span).product(self.sparse_slopes)
        return outputs if np.isfinite(outputs).all() else None

    @cached_property
    def sparse_slopes(self) -> np.ndarray:
        """A linear model's weights for the table's sparse columns, as they are before scaling."""
        features, scales = self.features, self.features.sparse_scales
        matrix = self.weights.reshape(features.width, -1)
        return matrix[features.numeric_width :][: len(scales)] * scales[:, None]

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
