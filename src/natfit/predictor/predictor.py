"""A fitted model: from rows of X to predictive distributions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from natfit.arrays import Array, empty_on, to_numpy
from natfit.data.blas import serial_blas
from natfit.kernels.threads import map_threads
from natfit.model.network import Trace
from natfit.posterior import predictive
from natfit.posterior.predictive import ClassPredictive, RealPredictive
from natfit.predictor.member import Member, NoPosterior
from natfit.predictor.targets import Classes, Noise, Quantity, Territory, Unseen
from natfit.tables.encoding import Encoding, explain
from natfit.tables.table import InfiniteValue, Table

_CHUNK_ENTRIES = 1 << 19
_SMALL_PRODUCT = 1 << 20  # Too little work to wake BLAS's threads.
_MANY_ROWS = 200_000
_WIDEST_LOG_SPREAD = 3.0  # Beyond this, a log-normal's moments say nothing useful.


@dataclass(slots=True)
class Chunk:
    """Some rows of a table, and an empty array in the precision and device to predict in."""

    table: Table
    rows: np.ndarray
    template: Array
    dtype: Any

    def traces(self, members: list[Member]) -> Iterator[tuple[Member, Trace]]:
        features = None
        for member in members:
            if member.features is not features:
                features = member.features
                inputs = features(self.table, self.rows, self.dtype)
            yield member, member.forward(inputs, self.template)


@dataclass
class Predictor:
    """Outputs are base + Σ share · (member's outputs − base). `notes` is any JSON."""

    encoding: Encoding
    target: Classes | Quantity
    members: list[Member]
    noise: Noise | None = None
    territory: Territory | None = None
    unseen: Unseen | None = None
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def task(self) -> str:
        return "classify" if isinstance(self.target, Classes) else "regress"

    @property
    def classes(self) -> np.ndarray | None:
        return self.target.labels if isinstance(self.target, Classes) else None

    def describe(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"members": [member.describe() for member in self.members]}
        if isinstance(self.target, Quantity) and self.target.log:
            facts["target_transform"] = "log"
        return facts

    def predictive(self, X: Any, device: str = "cpu") -> Any:
        """A `ClassPredictive` or a `RealPredictive`."""
        return self.on_table(self.encoding.table(X), device)

    def on_table(self, table: Table, device: str = "cpu") -> ClassPredictive | RealPredictive:
        return self.distribution(self.parameters(table, device))

    def parameters(self, table: Table, device: str = "cpu") -> np.ndarray:
        """Each row's logits, or its locations and then its spreads."""
        compute = self._logits if isinstance(self.target, Classes) else self._location_and_spread
        return self._map(table, device, compute)

    def distribution(self, parameters: np.ndarray) -> ClassPredictive | RealPredictive:
        if isinstance(self.target, Classes):
            return ClassPredictive(parameters, self.target.multilabel)
        assert self.noise is not None
        location, spread = (
            half[:, 0] if self.target.flat else half for half in np.hsplit(parameters, 2)
        )
        return RealPredictive(location, spread, self.noise.shape, self.target.log)

    def probabilities(self, X: Any, device: str = "cpu") -> np.ndarray:
        """`predictive(X).probabilities`, finished while each chunk is in cache."""
        multilabel = isinstance(self.target, Classes) and self.target.multilabel
        return self._map(
            self.encoding.table(X),
            device,
            lambda chunk: predictive.probabilities(self._logits(chunk), multilabel),
        )

    def mean(self, X: Any, device: str = "cpu") -> np.ndarray:
        """`predictive(X).mean`, which needs no posterior."""
        assert isinstance(self.target, Quantity)
        if self.target.log:
            return self.predictive(X, device).mean
        return self.target.restore(self.outputs(self.encoding.table(X), device))

    @cached_property
    def _offset(self) -> np.ndarray | None:
        left = 1 - sum(member.share for member in self.members)
        return left * self.target.base if left else None

    @cached_property
    def _entries_per_row(self) -> int:
        def entries(member: Member) -> int:
            features, network = member.features, member.network
            held = features.width if features.dense else features.numeric_width + 32
            if member.moderation and member.covariance is not None:
                held += member.covariance.entries_per_row(features.dense)
            return held + 3 * (sum(network.hidden) + network.outputs)

        return max(map(entries, self.members))

    def _map(self, table: Table, device: str, compute: Callable[[Chunk], np.ndarray]) -> np.ndarray:
        count, single = len(table), table.numbers.dtype == np.float32 and self.task == "classify"
        stored = np.float32 if single else np.float64
        # Networks were trained in single precision, which is twice as fast where that shows.
        dtype = np.float32 if count >= _MANY_ROWS and self.members[-1].network.hidden else stored
        template, step = empty_on(device, dtype), _CHUNK_ENTRIES // self._entries_per_row + 256
        step *= 1 if device == "cpu" else 64

        def run(start: int, size: int) -> np.ndarray:
            rows = np.arange(start, min(start + size, count))
            return compute(Chunk(table, rows, template, dtype))

        def fill(start: int) -> None:
            results[start : start + step] = run(start, step)

        try:
            if count * self._entries_per_row**2 <= _SMALL_PRODUCT or count == 1:
                return run(0, count)
            with serial_blas():
                if count <= step:
                    return run(0, count)
                results = np.empty((count, run(0, 1).shape[1]), stored)
                map_threads(fill, range(0, count, step))
        except InfiniteValue as error:
            raise explain(error, self.encoding) from None
        return results

    def _pool(self, outputs: list[np.ndarray]) -> np.ndarray:
        if self._offset is None and len(outputs) == 1:
            return outputs[0]
        pooled: Any = sum(m.share * own for m, own in zip(self.members, outputs, strict=True))
        return pooled if self._offset is None else (pooled + self._offset).astype(outputs[0].dtype)

    def _plain(self, chunk: Chunk) -> np.ndarray:
        if len(self.members) == 1 and chunk.template.dtype is chunk.table.numbers.dtype:
            outputs = self.members[0].shortcut(chunk.table, chunk.rows)
            if outputs is not None:
                return self._pool([outputs])
        return self._pool([to_numpy(trace.outputs) for _, trace in chunk.traces(self.members)])

    def outputs(self, table: Table, device: str = "cpu") -> np.ndarray:
        """The pooled outputs, not moderated."""
        return self._map(table, device, self._plain)

    def outputs_and_doubts(self, table: Table) -> np.ndarray:
        """The first member's raw outputs, and then their posterior variances, for calibration."""

        def compute(chunk: Chunk) -> np.ndarray:
            member, trace = next(chunk.traces(self.members))
            doubts = np.broadcast_to(self._doubt(member, trace), trace.outputs.shape)
            return np.concatenate([trace.outputs, doubts], axis=1)

        return self._map(table, "cpu", compute)

    def _logits(self, chunk: Chunk) -> np.ndarray:
        if not any(member.moderation for member in self.members):
            return self._plain(chunk)
        outputs = []
        for member, trace in chunk.traces(self.members):
            logits = to_numpy(trace.outputs)
            if member.moderation:
                logits = predictive.moderate(logits, member.moderation * self._doubt(member, trace))
            outputs.append(logits)
        return self._pool(outputs)

    def _doubt(self, member: Member, trace: Trace) -> np.ndarray:
        """The posterior variance of each independent output, or of softmax's leading class."""
        softmax = isinstance(self.target, Classes) and not self.target.multilabel
        if not softmax or member.network.outputs == 1:
            return member.output_variances(trace)
        logits = to_numpy(trace.outputs)
        direction = predictive.odds_direction(logits, logits.argmax(axis=1))
        return member.variance(trace, direction)[:, None]

    def _location_and_spread(self, chunk: Chunk) -> np.ndarray:
        target, noise = self.target, self.noise
        if noise is None:
            raise NoPosterior
        assert isinstance(target, Quantity)
        mean, variance = self._mean_and_variance(chunk, noise)
        location, near = mean * target.scale + target.shift, np.sqrt(variance) * target.scale
        spread = np.sqrt(variance + self._strangeness(chunk, noise, variance)) * target.scale
        if target.log:
            # Doubt about a strange row widens its distribution, but must not raise its mean.
            widest = _WIDEST_LOG_SPREAD / max(noise.shape.spreads)
            near, spread = np.minimum(near, widest), np.minimum(spread, widest)
            location += noise.shape.log_mean_exp(near) - noise.shape.log_mean_exp(spread)
        return np.concatenate([location, spread], axis=1)

    def _mean_and_variance(self, chunk: Chunk, noise: Noise) -> tuple[np.ndarray, np.ndarray]:
        outputs, doubt = [], np.zeros((len(chunk.rows), 1))
        for member, trace in chunk.traces(self.members):
            outputs.append(to_numpy(trace.outputs))
            if member.moderation:
                doubt = doubt + member.moderation * self._doubt(member, trace)
        mean = self._pool(outputs)
        logs = sum(m.share * to_numpy(trace.outputs) for m, trace in chunk.traces(noise.members))
        variance = noise.variance * (np.exp(np.clip(logs + noise.trend_at(mean), -15, 15)) + doubt)
        if len(outputs) == 1:
            return mean, variance
        shares = [member.share + 1e-12 for member in self.members]
        between = np.average((outputs - np.average(outputs, 0, shares)) ** 2, 0, shares)
        return mean, np.maximum(variance, noise.dissent * between)

    def _strangeness(self, chunk: Chunk, noise: Noise, variance: np.ndarray) -> np.ndarray:
        """The variance to add for numbers beyond the training ranges, and for new levels."""
        added, table = np.zeros_like(variance), chunk.table
        if self.territory is not None:
            novelty = self.territory.novelty(table.numbers[chunk.rows])
            added += novelty * np.maximum(noise.variance, variance)
        if self.unseen is not None and table.sparse is not None:
            added += self.unseen.variance(table.sparse.take(chunk.rows))
        return added
