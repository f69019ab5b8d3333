"""Encoded rows with their targets, ready to fit any model to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from natfit.arrays import Array, like, namespace, to_numpy
from natfit.data.rows import Block, Rows, localise, masks, unpack
from natfit.data.shards import Shards, add
from natfit.predictor.targets import Classes, Quantity, Territory
from natfit.tables.encoding import Encoding, explain, learn_encoding
from natfit.tables.features import FeatureMap
from natfit.tables.source import SPARE_BYTES, source, warn_if_left_on_host
from natfit.tables.statistics import Moments, Statistics
from natfit.tables.table import InfiniteValue, Table
from natfit.training.examples import Examples
from natfit.training.settings import Settings
from natfit.training.targets import Weighting, encode, learn_target

_SAMPLE_ROWS = 4096


@dataclass(frozen=True)
class Part:
    table: Table
    targets: np.ndarray
    weights: np.ndarray | None


@dataclass(frozen=True)
class _Summary:
    """All that one pass can tell, because a pass over partitions on disk is dear."""

    sizes: list[int]
    weight: float
    weighted: bool
    statistics: Statistics

    @classmethod
    def of(cls, encoding: Encoding, part: Part) -> "_Summary":
        with _naming(encoding):
            statistics = Statistics.of(part.table, part.weights)
        size, weights = len(part.table), part.weights
        return cls(
            [size], size if weights is None else weights.sum(), weights is not None, statistics
        )

    def __add__(self, other: "_Summary") -> "_Summary":
        statistics = self.statistics + other.statistics
        return _Summary(
            self.sizes + other.sizes, self.weight + other.weight, self.weighted, statistics
        )


@dataclass(frozen=True)
class Dataset:
    """Rows are known by their position in the user's X. Those of weight zero take no part."""

    parts: Shards[Part]
    encoding: Encoding
    target: Classes | Quantity
    weighting: Weighting

    @classmethod
    def learn(
        cls, examples: Shards[Examples], settings: Settings, soft: Any = None, declared: Any = None
    ) -> "Dataset":
        target, weighting = learn_target(examples, settings, soft, declared)
        weighted = examples.map(partial(_weighted, weighting.factor))
        encoding = learn_encoding(weighted, settings.categorical)
        return cls.encode(examples, encoding, target, weighting)

    @classmethod
    def encode(
        cls, examples: Shards[Examples], encoding: Encoding, target: Any, weighting: Weighting
    ) -> "Dataset":
        parts = examples.map(partial(_part, encoding, target, weighting))
        return cls(parts.keep(), encoding, target, weighting)

    @cached_property
    def _summary(self) -> _Summary:
        return self.parts.reduce(partial(_Summary.of, self.encoding), add)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array(self._summary.sizes)

    @property
    def weight(self) -> float:
        return self._summary.weight

    @cached_property
    def used(self) -> np.ndarray:
        """The positions of the rows that have weight."""
        if not self._summary.weighted:
            return np.arange(self.sizes.sum())
        return np.flatnonzero(self.column(lambda part: part.weights))

    @property
    def statistics(self) -> Statistics:
        return self._summary.statistics

    @cached_property
    def ordered_sample(self) -> np.ndarray:
        """The numbers of some rows, with each column sorted: the source of quantiles."""
        count = min(_SAMPLE_ROWS, (1 << 20) // (len(self.statistics.numbers.mean) + 1) + 256)
        rows = sample(self.used, count, np.random.default_rng(0))
        numbers = np.concatenate(self.at(rows, lambda part, own: part.table.numbers[own]))
        return np.sort(np.asfortranarray(numbers), axis=0).astype(np.float64)

    @property
    def outputs(self) -> int:
        return len(self.target.base)

    def territory(self) -> Territory:
        return Territory(*self.statistics.numbers.box)

    def column(self, function: Callable[[Part], Any]) -> np.ndarray:
        """One value for every row, brought here."""
        return np.concatenate(self.parts.gather(function))

    def at(self, rows: np.ndarray, function: Callable[[Part, np.ndarray], Any]) -> list[Any]:
        """`function` of each part and its own share of the sorted `rows`, brought here."""
        own = localise(rows, self.sizes)
        wanted = [index for index, piece in enumerate(own) if len(piece)] or [0]
        results = self.parts.select(wanted).map(function, [own[index] for index in wanted])
        return results.gather(lambda result: result)

    def truth(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The targets and weights of the sorted `rows`."""
        pairs = self.at(rows, _truth)
        return np.concatenate([t for t, _ in pairs]), np.concatenate([w for _, w in pairs])

    def only(self, rows: np.ndarray) -> "Dataset":
        """The same rows, but with weight only on the sorted `rows`."""
        return replace(self, parts=self.parts.map(_only, masks(rows, self.sizes)))

    def logged(self) -> "Dataset | None":
        """With the logarithm as its target, if the target is positive enough for that to differ."""
        plain = self.target
        assert isinstance(plain, Quantity)
        moments = self.parts.reduce(lambda part: Moments.of(part.targets, part.weights), add)
        low, high = (
            end[0] * plain.scale[0] + plain.shift[0] for end in (moments.low, moments.high)
        )
        # Standardising has rounded the target, so an exact zero may have come back as a speck.
        if not 1e-12 * high < low < high / 1.5:
            return None

        def logs(part: Part) -> np.ndarray:
            return np.log(np.maximum(part.targets * plain.scale + plain.shift, low))

        moments = self.parts.reduce(lambda part: Moments.of(logs(part), part.weights), add)
        shift, scale = moments.mean, moments.std
        parts = self.parts.map(lambda part: replace(part, targets=(logs(part) - shift) / scale))
        return replace(self, parts=parts, target=Quantity(shift, scale, plain.flat, log=True))

    def retargeted(self, rows: np.ndarray, targets: np.ndarray) -> "Dataset":
        """The same rows, with other `targets` at the sorted `rows`, and zeros elsewhere."""
        own = localise(rows, self.sizes)
        pieces = np.split(targets, np.cumsum([len(piece) for piece in own])[:-1])
        return replace(self, parts=self.parts.map(_retargeted, own, pieces))

    def predict(self, rows: np.ndarray, method: Callable[[Table], np.ndarray]) -> np.ndarray:
        """`method` on the table of the sorted `rows`."""
        return np.concatenate(self.at(rows, lambda part, own: method(part.table.take(own))))

    def all_rows(self, features: FeatureMap, template: Array) -> Rows:
        """Every row, by its position, for the caller to pick from."""
        return Rows(self._blocks(features, template).keep(), template)

    def rows(self, features: FeatureMap, template: Array) -> Rows:
        return Rows(self._blocks(features, template).map(_weighted_only).keep(), template)

    def _blocks(self, features: FeatureMap, template: Array) -> Shards[Block]:
        warn_if_left_on_host(features, template)
        starts = (np.cumsum(self.sizes) - self.sizes).tolist()
        spare = SPARE_BYTES // len(self.sizes)
        return self.parts.map(partial(_block, self.encoding, features, template, spare), starts)


def sample(rows: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """At most `most` of `rows`, in order."""
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


@contextmanager
def _naming(encoding: Encoding) -> Iterator[None]:
    """Give an infinite value its column's name."""
    try:
        yield
    except InfiniteValue as error:
        raise explain(error, encoding) from None


def _weighted(factor: float, part: Examples) -> tuple[Any, np.ndarray | None]:
    return part.X, None if part.weights is None else part.weights * factor


def _part(encoding: Encoding, target: Any, weighting: Weighting, examples: Examples) -> Part:
    return Part(encoding.table(examples.X), *encode(target, weighting, examples))


def _truth(part: Part, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return part.targets[rows], np.ones(len(rows)) if part.weights is None else part.weights[rows]


def _only(part: Part, mask: np.ndarray) -> Part:
    rows, weights = unpack(mask), np.zeros(len(part.table))
    weights[rows] = _truth(part, rows)[1]
    return replace(part, weights=weights)


def _retargeted(part: Part, rows: np.ndarray, values: np.ndarray) -> Part:
    targets = np.zeros((len(part.table), values.shape[1]))
    targets[rows] = values
    return replace(part, targets=targets)


def _block(
    encoding: Encoding, features: FeatureMap, template: Array, spare: int, part: Part, start: int
) -> Block:
    if part.targets.ndim == 1:
        targets = namespace(template).asarray(part.targets, device=template.device)
    else:
        targets = like(np.ascontiguousarray(part.targets), template)
    weights = None if part.weights is None else like(part.weights, template)
    with _naming(encoding):
        inputs = source(part.table, features, template, spare)
    return Block(inputs, targets, weights, position=start)


def _weighted_only(block: Block) -> Block:
    if block.weights is None or block.weights.all():
        return block
    return block.subset(np.flatnonzero(to_numpy(block.weights)))
